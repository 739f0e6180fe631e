package wire

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
)

func newClient(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seed(t)), kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
	}, options...)...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func patientContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// produceNumbers writes count records, spread by key, and returns where each went.
func produceNumbers(t *testing.T, client *kgo.Client, topic string, count int) map[string]string {
	t.Helper()
	var records []*kgo.Record
	for i := range count {
		number := []byte(show(i))
		records = append(records, &kgo.Record{
			Topic: topic, Key: number, Value: fmt.Appendf(nil, "%0100d", i), Headers: []kgo.RecordHeader{{Key: "number", Value: number}},
		})
	}
	must(t, client.ProduceSync(patientContext(t), records...).FirstErr())
	return contentsOf(records)
}

func contentsOf(records []*kgo.Record) map[string]string {
	contents := map[string]string{}
	for _, r := range records {
		contents[fmt.Sprint(r.Partition, "/", r.Offset)] = fmt.Sprintf("%s %s %s %d", r.Key, r.Value, r.Headers, r.Timestamp.UnixMilli())
	}
	return contents
}

func consume(t *testing.T, client *kgo.Client, count int) []*kgo.Record {
	t.Helper()
	ctx := patientContext(t)
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollRecords(ctx, count-len(records))
		must(t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func TestClientRoundTrip(t *testing.T) {
	t.Parallel()
	eachCase(t, map[string][]kgo.Opt{
		"uncompressed":          {kgo.ProducerBatchCompression(kgo.NoCompression())},
		"gzip":                  {kgo.ProducerBatchCompression(kgo.GzipCompression())},
		"snappy":                {kgo.ProducerBatchCompression(kgo.SnappyCompression())},
		"lz4":                   {kgo.ProducerBatchCompression(kgo.Lz4Compression())},
		"zstd":                  {kgo.ProducerBatchCompression(kgo.ZstdCompression())},
		"acks=1":                {kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite()},
		"read committed":        {kgo.FetchIsolationLevel(kgo.ReadCommitted())},
		"no fetch sessions":     {kgo.DisableFetchSessions()},
		"small fetches":         {kgo.FetchMaxBytes(10_000), kgo.FetchMaxPartitionBytes(5000)},
		"versions of Kafka 2.1": {kgo.MaxVersions(kversion.V2_1_0())},
		"versions of Kafka 2.8": {kgo.MaxVersions(kversion.V2_8_0())},
	}, func(t *testing.T, options []kgo.Opt) {
		const count = 2000
		topic := newTopic(t, 5)[0].topic
		client := newClient(t, append(options, kgo.ProducerBatchMaxBytes(8000), kgo.ConsumeTopics(topic), kgo.ConsumerGroup(newGroup(t).name))...)
		want := produceNumbers(t, client, topic, count)
		equal(t, "distinct offsets", len(want), count)
		equal(t, "records", contentsOf(consume(t, client, count)), want)
		must(t, client.CommitUncommittedOffsets(patientContext(t)))
	})
}

func TestClientCreatesATopicByProducing(t *testing.T) {
	t.Parallel()
	topic := uniqueName(t)
	deleteAfterTest(t, topic)
	want := produceNumbers(t, newClient(t, kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1)), topic, 3)
	equal(t, "records", contentsOf(consume(t, newClient(t, kgo.ConsumeTopics(topic)), 3)), want)
}

func TestClientResumesFromItsGroupsOffsets(t *testing.T) {
	t.Parallel()
	topic, g := newTopic(t, 3)[0].topic, newGroup(t)
	want := produceNumbers(t, newClient(t), topic, 300)
	var records []*kgo.Record
	for range 3 {
		client := newClient(t, kgo.ConsumeTopics(topic), kgo.ConsumerGroup(g.name), kgo.DisableAutoCommit())
		polled := consume(t, client, 100)
		must(t, client.CommitRecords(patientContext(t), polled...))
		client.Close()
		records = append(records, polled...)
	}
	equal(t, "records", contentsOf(records), want)
}

// ownership follows which consumer of a group holds which partition.
type ownership struct {
	t            *testing.T
	topic, group string

	mu      sync.Mutex
	owners  map[int32]string
	revoked map[string]int
}

func newOwnership(t *testing.T, partitions int32) *ownership {
	return &ownership{
		t: t, topic: newTopic(t, partitions)[0].topic, group: newGroup(t).name,
		owners: map[int32]string{}, revoked: map[string]int{},
	}
}

func (o *ownership) startConsumer(name string, options ...kgo.Opt) *kgo.Client {
	assigned := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, index := range topics[o.topic] {
			if owner, taken := o.owners[index]; taken {
				o.t.Errorf("partition %d went to %s while %s held it", index, name, owner)
			}
			o.owners[index] = name
		}
	}
	revoked := func(_ context.Context, _ *kgo.Client, topics map[string][]int32) {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, index := range topics[o.topic] {
			delete(o.owners, index)
			o.revoked[name]++
		}
	}
	return newClient(o.t, append(options, kgo.ConsumeTopics(o.topic), kgo.ConsumerGroup(o.group), kgo.HeartbeatInterval(50*time.Millisecond),
		kgo.OnPartitionsAssigned(assigned), kgo.OnPartitionsRevoked(revoked), kgo.OnPartitionsLost(revoked))...)
}

// await waits until each consumer holds so many partitions. It returns who
// holds which, and how many each consumer has had to give up.
func (o *ownership) await(want map[string]int) (owners map[int32]string, revoked map[string]int) {
	o.t.Helper()
	eventually(o.t, "partitions by consumer", want, func() map[string]int {
		o.mu.Lock()
		defer o.mu.Unlock()
		owners, revoked = maps.Clone(o.owners), maps.Clone(o.revoked)
		held := map[string]int{}
		for _, name := range owners {
			held[name]++
		}
		return held
	})
	return owners, revoked
}

func TestClientsRebalance(t *testing.T) {
	t.Parallel()
	type style struct {
		balancer kgo.GroupBalancer
		givenUp  int
	}
	eachCase(t, map[string]style{
		"eager":       {kgo.RangeBalancer(), 6},
		"cooperative": {kgo.CooperativeStickyBalancer(), 3},
	}, func(t *testing.T, s style) {
		o, balancer := newOwnership(t, 6), kgo.Balancers(s.balancer)
		first := o.startConsumer("first", balancer)
		o.await(map[string]int{"first": 6})
		o.startConsumer("second", balancer)
		_, revoked := o.await(map[string]int{"first": 3, "second": 3})
		equal(t, "partitions given up", revoked, map[string]int{"first": s.givenUp})
		o.startConsumer("third", balancer)
		o.await(map[string]int{"first": 2, "second": 2, "third": 2})
		first.Close()
		o.await(map[string]int{"second": 3, "third": 3})
	})
}

func TestStaticClientRestartsWithoutDisturbingTheOther(t *testing.T) {
	t.Parallel()
	o, eager, both := newOwnership(t, 4), kgo.Balancers(kgo.RangeBalancer()), map[string]int{"steady": 2, "restarting": 2}
	o.startConsumer("steady", eager, kgo.InstanceID("steady"))
	o.await(map[string]int{"steady": 4})
	restarting := o.startConsumer("restarting", eager, kgo.InstanceID("restarting"))
	ownersBefore, revokedBefore := o.await(both)
	restarting.Close()
	o.await(map[string]int{"steady": 2})
	o.startConsumer("restarting", eager, kgo.InstanceID("restarting"))
	owners, revoked := o.await(both)
	equal(t, "owners", owners, ownersBefore)
	equal(t, "partitions that the other gave up", revoked["steady"], revokedBefore["steady"])
}
