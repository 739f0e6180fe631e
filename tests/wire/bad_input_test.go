package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	maxRequestBytes = 100 << 20 // the default of socket.request.max.bytes
	clientIDAt      = 12        // after the length, key, version and correlation id
	headerEnd       = clientIDAt + 2 + len(clientID)
)

func int32Bytes(value int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(value)) }

func frameOf(request kmsg.Request) []byte { return formatter.AppendRequest(nil, request, 1) }

// withBody returns a frame with the request's header and another body.
func withBody(request kmsg.Request, body ...[]byte) []byte {
	frame := frameOf(request)
	header := frame[:len(frame)-len(request.AppendTo(nil))]
	return resized(slices.Concat(header, slices.Concat(body...)))
}

func patched(frame []byte, at int, patch ...byte) []byte {
	copy(frame[at:], patch)
	return frame
}

func TestMalformedFramesCloseTheConnection(t *testing.T) {
	t.Parallel()
	plain, flexible := metadataRequest(1), metadataRequest(12)
	hugeVarint := binary.AppendUvarint(nil, math.MaxInt32)
	bystander := dial(t, seed(t))
	for name, data := range map[string][]byte{
		"a negative length":            int32Bytes(-1),
		"a length of zero":             int32Bytes(0),
		"one byte over the limit":      int32Bytes(maxRequestBytes + 1),
		"the largest length":           int32Bytes(math.MaxInt32),
		"HTTP":                         []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		"TLS":                          {0x16, 0x03, 0x01, 0x02, 0x00, 0x01, 0x00, 0x01, 0xfc, 0x03, 0x03},
		"half a header":                resized(frameOf(plain)[:9]),
		"an unknown API":               patched(frameOf(plain), 4, 0x7f, 0xff),
		"a negative API":               patched(frameOf(plain), 4, 0xff, 0xff),
		"an API between brokers":       frameOf(kmsg.NewPtrLeaderAndISRRequest()),
		"a client id beyond the frame": patched(frameOf(plain), clientIDAt, 0x7f, 0xff),
		"no body":                      withBody(plain),
		"a huge array":                 withBody(plain, int32Bytes(math.MaxInt32)),
		"a huge compact array":         withBody(flexible, hugeVarint),
		"a string beyond the frame":    withBody(plain, int32Bytes(1), []byte{0x7f, 0xff, 'x'}),
		"a null topic name":            withBody(plain, int32Bytes(1), []byte{0xff, 0xff}),
		"an endless varint":            withBody(flexible, bytes.Repeat([]byte{0xff}, 20)),
		"billions of header tags":      resized(slices.Concat(frameOf(flexible)[:headerEnd], hugeVarint)),
		"billions of body tags":        withBody(flexible, []byte{1, 0, 0}, hugeVarint),
		"a tag beyond the frame":       withBody(flexible, []byte{1, 0, 0}, []byte{1, 50, 100}),
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, seed(t))
			c.write(t, data)
			c.wantClosed(t)
			bystander.wantUsable(t)
		})
	}
}

func TestEveryAPIRefusesABodyCutShort(t *testing.T) {
	t.Parallel()
	for key := range advertised {
		for _, version := range versionsOf(key) {
			request := key.Request()
			request.SetVersion(version)
			body := request.AppendTo(nil)
			if len(body) == 0 {
				continue
			}
			c := dial(t, seed(t))
			c.write(t, withBody(request, body[:len(body)-1]))
			t.Run(key.Name()+" v"+show(version), c.wantClosed)
		}
	}
}

func TestEveryAPIAnswersARequestThatNamesNothing(t *testing.T) {
	t.Parallel()
	for key := range advertised {
		t.Run(key.Name(), func(t *testing.T) {
			for _, version := range versionsOf(key) {
				request := key.Request()
				request.SetVersion(version)
				if produce, ok := request.(*kmsg.ProduceRequest); ok {
					produce.Acks = acksAll
				}
				if fetch, ok := request.(*kmsg.OffsetFetchRequest); ok {
					fetch.Topics, fetch.Groups = []kmsg.OffsetFetchRequestTopic{}, []kmsg.OffsetFetchRequestGroup{{}}
				}
				if filter, ok := request.(*kmsg.DescribeACLsRequest); ok {
					filter.ResourceType, filter.ResourcePatternType = kmsg.ACLResourceTypeAny, kmsg.ACLResourcePatternTypeAny
					filter.Operation, filter.PermissionType = kmsg.ACLOperationAny, kmsg.ACLPermissionTypeAny
				}
				if key == kmsg.AddPartitionsToTxn && version >= 4 && !noTransactions.applies(t) {
					continue
				}
				c := dial(t, seed(t))
				send[kmsg.Response](t, c, request).await(t)
				c.wantUsable(t)
			}
		})
	}
}

func TestHarmlessOdditiesAreAccepted(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	unknownTag := []byte{1, 50, 3, 'a', 'b', 'c'}
	for name, edit := range map[string]func([]byte) []byte{
		"bytes after the body": func(f []byte) []byte { return append(f, 0, 0, 1) }, // librdkafka sends some
		"a null client id":     func(f []byte) []byte { return slices.Replace(f, clientIDAt, headerEnd, 0xff, 0xff) },
		"an empty client id":   func(f []byte) []byte { return slices.Replace(f, clientIDAt, headerEnd, 0, 0) },
		"a binary client id":   func(f []byte) []byte { return patched(f, clientIDAt+2, 0xff, '\n', 0, 0x1b) },
		"a tag in the header":  func(f []byte) []byte { return slices.Replace(f, headerEnd, headerEnd+1, unknownTag...) },
		"a tag in the body":    func(f []byte) []byte { return append(f[:len(f)-1], unknownTag...) },
	} {
		c := dial(t, seed(t))
		response := sendEdited[*kmsg.MetadataResponse](t, c, metadataRequest(12, p.topic), edit).await(t)
		equal(t, name, topicNames(response), []string{p.topic})
		c.wantUsable(t)
	}
}

func TestCorrelationIDsAreOnlyEchoed(t *testing.T) {
	t.Parallel()
	c := dial(t, seed(t))
	for _, before := range []int32{-1, -1, -2, math.MaxInt32 - 1, math.MinInt32} {
		c.lastID = before
		c.wantUsable(t)
	}
}

func TestAFrameMayArriveAByteAtATime(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	c, request := dial(t, p.leader), p.produceRequest(9, values("slow").bytes())
	for _, b := range c.frame(request) {
		c.write(t, []byte{b})
		time.Sleep(100 * time.Microsecond) // so that the broker does read them apart
	}
	mustSucceed(t, "produce", onlyProduced(t, pending[*kmsg.ProduceResponse]{c, request, c.lastID}.await(t)).ErrorCode)
	p.wantValues(t, "slow")
}

func TestAnUnfinishedFrameHasNoEffect(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	frame := frameOf(p.produceRequest(9, values("unfinished").bytes()))
	for _, sent := range []int{2, 4, headerEnd, len(frame) - 1} {
		c := dial(t, p.leader)
		c.write(t, frame[:sent])
		must(t, c.socket.CloseWrite())
		c.wantClosed(t)
	}
	p.append(t, values("whole"))
	p.wantValues(t, "whole")
}

func TestRequestsBeforeABadFrameAreAnswered(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	c := dial(t, p.leader)
	good := send[*kmsg.ProduceResponse](t, c, p.produceRequest(9, values("good").bytes()))
	c.write(t, withBody(metadataRequest(1)))
	mustSucceed(t, "produce", onlyProduced(t, good.await(t)).ErrorCode)
	c.wantClosed(t)
}

func TestStalledClientsHoldNobodyUp(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	for range 4 {
		p.append(t, values(strings.Repeat("x", 1_000_000)))
	}
	for range 20 {
		unfinished := dial(t, p.leader)
		unfinished.write(t, slices.Concat(int32Bytes(1<<20), frameOf(metadataRequest(1))[4:]))
	}
	deaf := dial(t, p.leader)
	var unread []pending[*kmsg.FetchResponse]
	for range 8 { // more than the sockets can buffer
		unread = append(unread, send[*kmsg.FetchResponse](t, deaf, fetchRequest(12, p.at(0))))
	}
	must(t, deaf.peek(t, patience))

	p.wantOffset(t, "another client's produce", values("meanwhile"), 4)
	equal(t, "another client's fetch", valuesIn(t, p.fetch(t, 4).RecordBatches), "meanwhile")
	// An answer that has begun stays whole, even when its records are deleted.
	p.trim(t, latest)
	awaitRetentionPass(t)
	equal(t, "batches in the stalled answer", len(parseBatches(t, only(t, fetchedIn(t, unread[0].await(t))).RecordBatches)), 4)
}

// inflatingTo makes a small batch of one record with a value of so many MiB.
// Gzip members may follow each other, so the value is never held here.
func inflatingTo(mebibytes int) batch {
	gzip, size := codecs["gzip"], int64(mebibytes)<<20
	upToValue := binary.AppendVarint([]byte{0, 0, 0, 1}, size) // attributes, two deltas and a null key
	noHeaders := []byte{0}
	length := binary.AppendVarint(nil, int64(len(upToValue))+size+int64(len(noHeaders)))
	return values("").with(func(b *batch) {
		b.Attributes = gzip.id
		b.Records = slices.Concat(gzip.compress(append(length, upToValue...)),
			bytes.Repeat(gzip.compress(make([]byte, 1<<20)), mebibytes), gzip.compress(noHeaders))
	})
}

func TestABatchThatInflatesFar(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	wantCode(t, "65 MiB", p.produce(t, inflatingTo(65)).ErrorCode, inflationIsBound.choose(t, kerr.MessageTooLarge, nil))
	wantCode(t, "63 MiB", p.produce(t, inflatingTo(63)).ErrorCode, nil)
}

func TestALargeRequestThatIsNoProduce(t *testing.T) {
	t.Parallel()
	c := dial(t, seed(t))
	request := metadataRequest(12)
	frame := resized(append(c.frame(request), make([]byte, 8<<20)...))
	if requestsAreBound.applies(t) {
		c.write(t, frame[:headerEnd])
		c.wantClosed(t)
		return
	}
	c.write(t, frame)
	pending[*kmsg.MetadataResponse]{c, request, c.lastID}.await(t)
}

func TestBadInputTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	if !inflationIsBound.applies(t) || runtime.GOOS != "linux" {
		t.Skip("this measures Sillage's process, through /proc")
	}
	broker, p := useOwnBroker(t, nil), newPartition(t)
	bomb := p.produceRequest(9, inflatingTo(500).bytes())
	var bombs []pending[*kmsg.ProduceResponse]
	for range 8 {
		bombs = append(bombs, send[*kmsg.ProduceResponse](t, dial(t, p.leader), bomb))
	}
	for range 50 {
		dial(t, p.leader).write(t, slices.Concat(int32Bytes(maxRequestBytes), frameOf(bomb)[4:1000]))
		dial(t, p.leader).write(t, withBody(metadataRequest(1), int32Bytes(math.MaxInt32)))
	}
	p.append(t, values("meanwhile").compressed(codecs["gzip"]))
	for _, sent := range bombs {
		wantRefused(t, onlyProduced(t, sent.await(t)), kerr.MessageTooLarge)
	}

	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", broker.PID()))
	must(t, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	_, err = fmt.Sscan(peak, &kibibytes)
	must(t, err)
	t.Logf("peak resident memory: %d MiB", kibibytes>>10)
	if kibibytes > 400<<10 {
		t.Error("that is over 400 MiB")
	}
}
