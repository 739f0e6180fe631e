package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Batch is news of a partition: that Records are all the committed ones from From up to Next, and that it ends at End.
type Batch struct {
	Partition       Partition
	Records         []*kgo.Record
	From, Next, End int64
}

// fetchRetrying reads committed records with one request, which does not wait. It reads at least a batch, if there is one.
func (c *Conn) fetchRetrying(ctx context.Context, partition Partition, from int64, maxBytes int32) (batch Batch, err error) {
	err = retry(ctx, func() error {
		batch, err = c.fetch(ctx, partition, from, maxBytes)
		return err
	})
	return batch, Failed(err, "reading %v", partition)
}

func (c *Conn) fetch(ctx context.Context, partition Partition, from int64, maxBytes int32) (Batch, error) {
	topics, err := c.describe(ctx, []string{partition.Topic})
	if err != nil {
		return Batch{}, err
	}
	topic := topics[partition.Topic]
	if int(partition.Index) >= len(topic.Leaders) {
		return Batch{}, kerr.UnknownTopicOrPartition
	}
	leader := topic.Leaders[partition.Index]
	if leader < 0 {
		return Batch{}, kerr.LeaderNotAvailable
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition.Index, from, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel, request.MaxBytes, request.MaxWaitMillis = 1, maxBytes, 0
	request.Topics = []kmsg.FetchRequestTopic{{Topic: partition.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, c.Client.Broker(int(leader)))
	if err != nil {
		return Batch{}, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return Batch{}, kerr.ThrottlingQuotaExceeded // a throttled fetch is answered with nothing
	}
	fetched, next := kgo.ProcessFetchPartition(
		kgo.ProcessFetchPartitionOpts{Topic: partition.Topic, Partition: partition.Index, Offset: from, IsolationLevel: kgo.ReadCommitted()},
		&response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	return Batch{Partition: partition, Records: fetched.Records, From: from, Next: next, End: fetched.HighWatermark}, fetched.Err
}

// Scan visits the committed records from an offset to the partition's end, and returns where it stopped. It waits for
// open transactions.
func (c *Conn) Scan(ctx context.Context, partition Partition, from int64, visit func(*kgo.Record) error) (int64, error) {
	for stalls := 0; ; {
		batch, err := c.fetchRetrying(ctx, partition, from, 1<<20)
		if err != nil {
			return from, err
		}
		for _, record := range batch.Records {
			if err := visit(record); err != nil {
				return record.Offset, err
			}
		}
		if from = batch.Next; from >= batch.End {
			return from, nil
		}
		if batch.Next == batch.From {
			stalls++
			if err := Sleep(ctx, Backoff(stalls)); err != nil {
				return from, Failed(err, "waiting for a transaction in %v", partition)
			}
		}
	}
}
