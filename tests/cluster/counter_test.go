//go:build faults

package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// counter writes 0, 1, 2... to every partition of the topic, one number in each transaction. Its next
// number is a group's offset, which the same transaction commits, so it is exact across restarts.
type counter struct {
	cluster *cluster
	name    string
	classic bool
	commits atomic.Int64
}

func (n *counter) newProducer() (*kgo.Client, error) {
	versions := kversion.Stable()
	if n.classic {
		versions = kversion.V3_9_0()
	}
	return kgo.NewClient(append(n.cluster.clientOptions(),
		kgo.TransactionalID(n.name), kgo.MaxVersions(versions), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))...)
}

// resume returns the next number, once the last producer is fenced.
func (n *counter) resume(ctx context.Context, producer *kgo.Client) (int64, error) {
	if _, _, err := producer.ProducerID(ctx); err != nil {
		return 0, err
	}
	offsets, err := kadm.NewClient(producer).FetchOffsets(kadm.RequireStable(ctx), n.name)
	committed, _ := offsets.Lookup(topic, 0)
	return max(committed.At, 0), errors.Join(err, committed.Err)
}

// write leaves a transaction open with a number in it.
func (n *counter) write(ctx context.Context, producer *kgo.Client, number int64) error {
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	var records []*kgo.Record
	for p := range int32(partitions) {
		records = append(records, &kgo.Record{Topic: topic, Partition: p, Key: []byte(n.name), Value: strconv.AppendInt(nil, number, 10)})
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	id, epoch, err := producer.ProducerID(ctx)
	if err != nil {
		return err
	}
	if n.classic {
		add := kmsg.AddOffsetsToTxnRequest{TransactionalID: n.name, ProducerID: id, ProducerEpoch: epoch, Group: n.name}
		if _, err := add.RequestWith(ctx, producer); err != nil {
			return err
		}
	}
	metadata, err := kadm.NewClient(producer).ListTopics(ctx, topic)
	if err != nil {
		return err
	}
	commit := kmsg.TxnOffsetCommitRequest{
		TransactionalID: n.name, ProducerID: id, ProducerEpoch: epoch, Group: n.name, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, TopicID: metadata[topic].ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: number + 1}}}},
	}
	answer, err := commit.RequestWith(ctx, producer)
	if err != nil {
		return err
	}
	code := answer.Topics[0].Partitions[0].ErrorCode
	return unless(code == 0, "committing the offset: error %d", code)
}

// count goes on until something fails. It aborts every third transaction.
func (n *counter) count(ctx context.Context) error {
	producer, err := n.newProducer()
	if err != nil {
		return err
	}
	defer producer.Close()
	next, err := n.resume(ctx, producer)
	if err == nil && next < n.commits.Load() {
		n.cluster.t.Errorf("%s resumes at %d after %d commits were acknowledged", n.name, next, n.commits.Load())
	}
	for attempt := 1; err == nil; attempt++ {
		commits := attempt%3 != 0
		if err = n.write(ctx, producer, next); err == nil {
			err = producer.EndTransaction(ctx, kgo.TransactionEndTry(commits))
		}
		if err == nil && commits {
			next++
			n.commits.Store(next)
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

// checkCounters fences the counters, and requires each partition to hold their numbers up to their groups' offsets, once and in order.
func (c *cluster) checkCounters(counters ...*counter) {
	c.t.Helper()
	counts := make([]int64, len(counters))
	for i, n := range counters {
		await(c.t, n.name+" to be fenced", func() error {
			producer, err := n.newProducer()
			must(c.t, err)
			defer producer.Close()
			counts[i], err = n.resume(c.context(askTimeout), producer)
			return err
		})
	}
	for i, n := range counters {
		must(c.t, unless(counts[i] >= n.commits.Load(), "%s is at %d after %d commits were acknowledged", n.name, counts[i], n.commits.Load()))
		var want []string
		for number := range counts[i] {
			want = append(want, strconv.FormatInt(number, 10))
		}
		for p, got := range c.readCommitted(n.name) {
			must(c.t, unless(slices.Equal(got, want), "%s is at %d, and partition %d has %v", n.name, counts[i], p, got))
		}
	}
}

// readCommitted returns a key's values up to each partition's end, which it reaches only if no transaction is left open.
func (c *cluster) readCommitted(key string) (values [partitions][]string) {
	ctx := c.context(patience)
	reader := c.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	ends, err := kadm.NewClient(reader).ListEndOffsets(ctx, topic)
	must(c.t, errors.Join(err, ends.Error()))
	var next [partitions]int64
	for p := range int32(partitions) {
		for next[p] < ends[topic][p].Offset {
			fetches := reader.PollFetches(ctx)
			must(c.t, unless(ctx.Err() == nil, "a read_committed consumer is stuck at %v, and partition %d ends at %d", next, p, ends[topic][p].Offset))
			for record := range fetches.RecordsAll() {
				if next[record.Partition] = record.Offset + 1; !record.Attrs.IsControl() && string(record.Key) == key {
					values[record.Partition] = append(values[record.Partition], string(record.Value))
				}
			}
		}
	}
	return values
}

func (c *cluster) newCounters() []*counter {
	must(c.t, c.node(1).createTopic(topic, partitions, int16(min(len(c.ids()), 3))))
	return []*counter{{cluster: c, name: "classic", classic: true}, {cluster: c, name: "version-2"}}
}
