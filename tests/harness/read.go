package harness

import (
	"context"
	"errors"
	"maps"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ReadTopic visits the records that a topic has now, each partition's in order.
func ReadTopic(ctx context.Context, brokers []string, topic string, isolation kgo.IsolationLevel, visit func(*kgo.Record)) error {
	// The last offset of a partition may be a marker's.
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(isolation),
		kgo.KeepControlRecords(), kgo.AlwaysRetryEOF())
	if err != nil {
		return err
	}
	defer client.Close()
	list := kadm.NewClient(client).ListCommittedOffsets
	if isolation == kgo.ReadUncommitted() {
		list = kadm.NewClient(client).ListEndOffsets
	}
	listed, err := list(ctx, topic)
	if err = errors.Join(err, listed.Error()); err != nil {
		return err
	}
	ends := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	maps.DeleteFunc(ends, func(_ int32, end int64) bool { return end == 0 })
	for len(ends) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset < ends[record.Partition] && !record.Attrs.IsControl() {
				visit(record)
			}
			if record.Offset >= ends[record.Partition]-1 {
				delete(ends, record.Partition)
			}
		}
	}
	return nil
}
