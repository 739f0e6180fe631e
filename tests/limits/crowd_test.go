//go:build faults && linux

package limits

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

var budget = flag.Int64("budget", budgetBytes, "queued.max.request.bytes; with -1 the test must fail")

const (
	patience = 3 * time.Minute

	budgetBytes  = 64 << 20
	requestBytes = 8 << 20
	idleCount    = 3000
	busyCount    = 2000
	// The bound of docs/limits.md, in which no batch is inflated.
	largestRequestBytes = 2*requestBytes + 64<<20
	heldBytes           = budgetBytes*3/2 + largestRequestBytes + (idleCount+busyCount)*24<<10 + busyCount*32<<10

	widePartitions = 64
	manyPartitions = 10_000
)

var must = expect.NoError

func residentBytes(t *testing.T, broker *harness.Broker, field string) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", broker.PID()))
	must(t, err)
	_, line, _ := strings.Cut(string(status), field+":")
	var kilobytes int64
	_, err = fmt.Sscan(line, &kilobytes)
	must(t, err)
	return kilobytes << 10
}

func frame(request kmsg.Request) []byte {
	return new(kmsg.RequestFormatter).AppendRequest(nil, request, 1)
}

func fetchOf(topic string, partitions, waitMillis int32) []byte {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MinBytes, request.MaxWaitMillis = 11, 1, waitMillis
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for index := range partitions {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.FetchRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20})
	}
	return frame(request)
}

// startOfProduce is the first sentBytes of a request of the largest size.
func startOfProduce(sentBytes int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, requestBytes), make([]byte, sentBytes)...)
}

// crowd is connections that stay open until the test ends, unless the broker closes them.
type crowd struct {
	t       *testing.T
	addr    string
	size    int
	running sync.WaitGroup
}

func (c *crowd) add(count int, act func(net.Conn)) {
	// A small window makes the broker, not the kernel, hold what a client does not take.
	dialer := net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4<<10)
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400)
		})
	}}
	for range count {
		socket, err := dialer.DialContext(c.t.Context(), "tcp", c.addr)
		must(c.t, err)
		context.AfterFunc(c.t.Context(), func() { _ = socket.Close() })
		c.running.Go(func() { act(socket) })
	}
	c.size += count
}

func sending(data []byte) func(net.Conn) {
	return func(socket net.Conn) { _, _ = socket.Write(data) }
}

func TestFiveThousandConnectionsStayWithinTheBound(t *testing.T) {
	broker, err := harness.Start(harness.Options{Settings: map[string]string{
		"queued.max.request.bytes": fmt.Sprint(*budget), "socket.request.max.bytes": fmt.Sprint(requestBytes), "group.initial.rebalance.delay.ms": "0",
	}})
	must(t, err)
	t.Cleanup(func() { must(t, broker.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	roundTrip := startHealthyClient(ctx, t, broker.Addr)
	roundTrip()
	before := residentBytes(t, broker, "VmHWM")

	c := &crowd{t: t, addr: broker.Addr}
	t.Cleanup(c.running.Wait)
	c.add(idleCount, func(socket net.Conn) {
		sending(frame(&kmsg.ApiVersionsRequest{}))(socket)
		if _, err := io.ReadFull(socket, make([]byte, 8)); err != nil {
			t.Errorf("an idle connection was not served: %v", err)
		}
	})
	c.running.Wait()
	t.Logf("%d bytes for each idle connection", (residentBytes(t, broker, "VmHWM")-before)/idleCount)

	offsets := kmsg.ListOffsetsRequestTopic{Topic: "none", Partitions: make([]kmsg.ListOffsetsRequestTopicPartition, 250_000)}
	c.add(500, sending(fetchOf("many", 10, math.MaxInt32)))
	c.add(600, sending(startOfProduce(2<<20)))
	c.add(200, sending(startOfProduce(100<<10)))
	c.add(380, sending(bytes.Repeat(fetchOf("wide", widePartitions, 0), 3)))
	c.add(100, sending(bytes.Repeat(frame(&kmsg.MetadataRequest{Version: 1}), 5)))
	c.add(10, sending(frame(&kmsg.ListOffsetsRequest{Version: 1, Topics: []kmsg.ListOffsetsRequestTopic{offsets}})))
	c.add(10, sending(frame(&kmsg.CreateTopicsRequest{Version: 7, Topics: make([]kmsg.CreateTopicsRequestTopic, 800_000)})))
	c.add(200, func(socket net.Conn) {
		for _, err := socket.Write(startOfProduce(100)); err == nil; time.Sleep(200 * time.Millisecond) {
			_, err = socket.Write([]byte{0})
		}
	})
	if c.size != idleCount+busyCount {
		t.Fatalf("the crowd has %d connections", c.size)
	}

	var slowest time.Duration
	rounds := 0
	for began := time.Now(); time.Since(began) < 8*time.Second || rounds < 20; rounds++ {
		sent := time.Now()
		roundTrip()
		slowest = max(slowest, time.Since(sent))
		time.Sleep(50 * time.Millisecond)
	}
	peak, bound := residentBytes(t, broker, "VmHWM"), before+2*heldBytes
	t.Logf("%d MiB before, a peak of %d, a bound of %d; the slowest of %d round trips took %v", before>>20, peak>>20, bound>>20, rounds, slowest)
	if peak > bound {
		t.Error("the broker passed its bound")
	}
	if log := broker.Log(); !strings.Contains(log, "closing a slow connection") {
		t.Errorf("the crowd never made memory short:\n%s", log)
	}
}

// startHealthyClient makes the topics, and returns a function that produces a large record, consumes it in a group and commits.
func startHealthyClient(ctx context.Context, t *testing.T, addr string) func() {
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ConsumerGroup("healthy"), kgo.DisableAutoCommit(),
		kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) {
			t.Error("the healthy client lost its partitions")
		}))
	must(t, err)
	t.Cleanup(client.Close)
	for name, partitions := range map[string]int32{"healthy": 1, "wide": widePartitions, "many": manyPartitions} {
		_, err := kadm.NewClient(client).CreateTopic(ctx, partitions, 1, nil, name)
		must(t, err)
	}
	var records []*kgo.Record
	for index := range int32(widePartitions) {
		records = append(records, &kgo.Record{Topic: "wide", Partition: index, Value: make([]byte, 30<<10)})
	}
	must(t, client.ProduceSync(ctx, records...).FirstErr())
	client.AddConsumeTopics("healthy")
	return func() {
		value := make([]byte, 512<<10)
		_, _ = rand.Read(value) // It never fails.
		must(t, client.ProduceSync(ctx, &kgo.Record{Topic: "healthy", Value: value}).FirstErr())
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		if got := fetches.Records(); len(got) != 1 || !bytes.Equal(got[0].Value, value) {
			t.Fatalf("got %d records, not the one that was sent", len(got))
		}
		must(t, client.CommitUncommittedOffsets(ctx))
	}
}
