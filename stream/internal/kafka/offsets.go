package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The times that stand for the ends of a partition. Latest is the high watermark, so it is past open transactions.
const (
	Latest   = -1
	Earliest = -2
)

// Offsets returns each partition's first offset at or after a time in milliseconds, or -1 if it has none.
func (c *Conn) Offsets(ctx context.Context, at int64, partitions []Partition) (offsets map[Partition]int64, err error) {
	err = retry(ctx, func() error {
		offsets, err = c.listOffsets(ctx, at, partitions)
		return err
	})
	return offsets, err
}

// listOffsets returns what it could learn, also with an error.
func (c *Conn) listOffsets(ctx context.Context, at int64, partitions []Partition) (map[Partition]int64, error) {
	offsets := map[Partition]int64{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	request := kmsg.NewPtrListOffsetsRequest()
	for name, indexes := range ByTopic(partitions) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for _, index := range indexes {
			partition := kmsg.NewListOffsetsRequestTopicPartition()
			partition.Partition, partition.Timestamp = index, at
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	var failure error
	for _, shard := range c.Client.RequestSharded(ctx, request) {
		if shard.Err != nil {
			failure = Failed(shard.Err, "listing offsets")
			continue
		}
		for _, topic := range shard.Resp.(*kmsg.ListOffsetsResponse).Topics {
			for _, answer := range topic.Partitions {
				partition := Partition{topic.Topic, answer.Partition}
				if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
					failure = Failed(err, "listing the offsets of %v", partition)
				} else {
					offsets[partition] = answer.Offset
				}
			}
		}
	}
	for _, partition := range partitions {
		if _, answered := offsets[partition]; !answered {
			return offsets, cmp.Or(failure, Failed(kerr.UnknownTopicOrPartition, "listing the offsets of %v", partition))
		}
	}
	return offsets, nil
}

// Span is the offsets that a partition holds: from Start up to, not including, End.
type Span struct{ Start, End int64 }

// Spans returns what each partition holds now.
func (c *Conn) Spans(ctx context.Context, partitions []Partition) (map[Partition]Span, error) {
	starts, err := c.Offsets(ctx, Earliest, partitions)
	if err != nil {
		return nil, err
	}
	ends, err := c.Offsets(ctx, Latest, partitions)
	if err != nil {
		return nil, err
	}
	spans := map[Partition]Span{}
	for partition, start := range starts {
		spans[partition] = Span{start, ends[partition]}
	}
	return spans, nil
}
