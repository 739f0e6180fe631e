package server

import (
	"hash/crc32"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

func batchOf(value string) protocol.Batch {
	return protocol.NewBatch([]protocol.Record{{Timestamp: 1, Value: []byte(value)}})
}

func newProduce(topic *metadata.Topic, index int32, value string) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 13, Acks: acksAll, Topics: []kmsg.ProduceRequestTopic{
		{TopicID: topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: batchOf(value)}}},
	}}
}

func repeated(request kmsg.Request, count int) []kmsg.Request {
	return slices.Repeat([]kmsg.Request{request}, count)
}

func produce(t testing.TB, c *testConn, request *kmsg.ProduceRequest) {
	t.Helper()
	if answer := call[*kmsg.ProduceResponse](t, c, request).Topics[0].Partitions[0]; answer.ErrorCode != 0 {
		t.Fatal(*answer.ErrorMessage)
	}
}

func TestPipelinedRequestsTakeEffectInOrder(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c := ts.createTopic(t, "trips", 1, nil), ts.dial(t)
	write, unacknowledged := newProduce(topic, 0, "v"), newProduce(topic, 0, "v")
	unacknowledged.Acks = acksNone
	const count = 3 * maxRequestsInFlight
	fetch := newFetch(topic, 0)
	c.send(t, append(repeated(write, count), unacknowledged, fetch.FetchRequest, write)...)

	for want := range int64(count) {
		if got := receive[*kmsg.ProduceResponse](t, c, write).Topics[0].Partitions[0].BaseOffset; got != want {
			t.Fatalf("write %d got offset %d", want, got)
		}
	}
	if end := receive[*kmsg.FetchResponse](t, c, fetch).Topics[0].Partitions[0].HighWatermark; end != count+1 {
		t.Errorf("the fetch saw %d records, and came after %d", end, count+1)
	}
}

func TestAFailedUnacknowledgedWriteClosesTheConnectionAfterEarlierReplies(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c := ts.createTopic(t, "trips", 1, nil), ts.dial(t)
	good, bad := newProduce(topic, 0, "v"), newProduce(topic, 7, "v")
	bad.Acks = acksNone
	c.send(t, good, bad, good)
	receive[*kmsg.ProduceResponse](t, c, good)
	c.requireClosed(t)
	if _, end := must(ts.member.Local(topic, 0)).Bounds(); end != 1 {
		t.Errorf("%d records were stored", end)
	}
}

func TestEachPartitionOfAWriteHasItsOwnOutcome(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	stamped := ts.createTopic(t, "stamped", 2, settings.Values{"message.timestamp.type": "LogAppendTime", "min.insync.replicas": "2"})
	keyed := ts.createTopic(t, "keyed", 1, settings.Values{"cleanup.policy": "compact"})
	request := newProduce(stamped, 0, "v")
	request.Topics[0].Partitions[0].Records[protocol.BatchHeaderSize]++
	for _, other := range []*kmsg.ProduceRequest{newProduce(keyed, 0, "v"), newProduce(&metadata.Topic{ID: [16]byte{9}}, 0, "v"), newProduce(stamped, 1, "v")} {
		request.Topics = append(request.Topics, other.Topics...)
	}
	topics := call[*kmsg.ProduceResponse](t, ts.dial(t), request).Topics
	for i, want := range []*kerr.Error{kerr.CorruptMessage, kerr.InvalidRecord, kerr.UnknownTopicID} {
		if got := topics[i].Partitions[0]; got.ErrorCode != want.Code || got.BaseOffset != -1 {
			t.Errorf("topic %d: got %+v, want %s", i, got, want.Message)
		}
	}
	if named := topics[1].Partitions[0].ErrorRecords; len(named) != 1 {
		t.Errorf("the record without a key is not named: %+v", named)
	}
	if got := topics[3].Partitions[0]; got.ErrorCode != 0 || got.BaseOffset != 0 || got.LogAppendTime <= 1 {
		t.Errorf("the good batch got %+v", got)
	}
}

func TestARequestFullOfBombsClosesItsConnection(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	topic, c := ts.createTopic(t, "trips", 1, nil), ts.dial(t)
	var bomb kmsg.RecordBatch
	if err := bomb.ReadFrom(batchOf("v")); err != nil {
		t.Fatal(err)
	}
	// A snappy block starts with its inflated size, here 1 GiB.
	bomb.Attributes, bomb.Records = int16(protocol.Snappy), append([]byte{0x80, 0x80, 0x80, 0x80, 0x04}, bomb.Records[5:]...)
	bomb.CRC = int32(crc32.Checksum(bomb.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	request := newProduce(topic, 0, "")
	request.Topics[0].Partitions[0].Records = bomb.AppendTo(nil)
	request.Topics = slices.Repeat(request.Topics, maxBombsPerRequest)
	for _, answered := range call[*kmsg.ProduceResponse](t, c, request).Topics {
		if code := answered.Partitions[0].ErrorCode; code != kerr.MessageTooLarge.Code {
			t.Fatalf("got %v", kerr.ErrorForCode(code))
		}
	}
	request.Topics = append(request.Topics, request.Topics[0])
	c.send(t, request)
	c.requireClosed(t)
}

func BenchmarkPipelinedProduce(b *testing.B) {
	const depth = 64
	ts := startServer(b, nil)
	write, c := newProduce(ts.createTopic(b, "trips", 1, nil), 0, string(make([]byte, 1000))), ts.dial(b)
	c.send(b, repeated(write, depth)...)
	b.SetBytes(1000)
	b.ReportAllocs()
	for b.Loop() {
		c.send(b, write)
		receive[*kmsg.ProduceResponse](b, c, write)
	}
}
