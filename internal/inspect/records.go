package inspect

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FetchCommitted asks a partition's leader for about maxBytes of batches. A larger first batch is sent all the same.
func FetchCommitted(ctx context.Context, leader kmsg.Requestor, topic kadm.TopicDetail, partition int32, offset int64, maxBytes int32) (fetched kmsg.FetchResponseTopicPartition, _ error) {
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = partition, offset, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	response, err := request.RequestWith(ctx, leader)
	if err != nil {
		return fetched, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return fetched, cmp.Or(kerr.ErrorForCode(response.ErrorCode), errors.New("the broker's answer leaves out the partition"))
	}
	fetched = response.Topics[0].Partitions[0]
	return fetched, kerr.ErrorForCode(fetched.ErrorCode)
}

// maxInflation bounds the memory of a fetch, as a multiple of its size: repetitive records inflate thousands of times.
const maxInflation = 16

var (
	decompressor   = kgo.DefaultDecompressor()
	errRationSpent = errors.New("the fetch has inflated enough")
)

// A rationedInflater inflates at least one batch. Those that it refuses are fetched again.
type rationedInflater struct{ left int }

func (r *rationedInflater) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if r.left <= 0 {
		return nil, errRationSpent
	}
	plain, err := decompressor.Decompress(compressed, codec)
	r.left -= len(plain)
	return plain, err
}

// Records yields what a read_committed consumer would get from offset up to end, and stops after an error.
func (c *Client) Records(ctx context.Context, topic kadm.TopicDetail, partition int32, offset, end int64) iter.Seq2[*kgo.Record, error] {
	const firstFetchBytes, lastFetchBytes = 16 << 10, 256 << 10 // Most callers stop early.
	leader := c.Kafka.Broker(int(topic.Partitions[partition].Leader))
	return func(yield func(*kgo.Record, error) bool) {
		for maxBytes := int32(firstFetchBytes); offset < end; maxBytes = min(4*maxBytes, lastFetchBytes) {
			answer, err := FetchCommitted(ctx, leader, topic, partition, offset, maxBytes)
			options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: topic.Topic, Partition: partition}
			fetched, next := kgo.ProcessFetchPartition(options, &answer, &rationedInflater{left: maxInflation * int(maxBytes)}, nil)
			if err = cmp.Or(err, fetched.Err); err != nil && !errors.Is(err, errRationSpent) {
				yield(nil, err)
				return
			}
			for _, record := range fetched.Records {
				if record.Offset >= end || !yield(record, nil) {
					return
				}
			}
			if next <= offset {
				return
			}
			offset = next
		}
	}
}

// FirstRecord returns the first of Records, or nil if there are only transaction markers, aborted records and
// gaps left by compaction.
func (c *Client) FirstRecord(ctx context.Context, topic kadm.TopicDetail, partition int32, offset, end int64) (*kgo.Record, error) {
	for record, err := range c.Records(ctx, topic, partition, offset, end) {
		return record, err
	}
	return nil, nil
}
