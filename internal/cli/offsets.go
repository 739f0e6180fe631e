package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// offsets holds an offset for each of a topic's partitions.
type offsets map[int32]int64

func (o offsets) partitions() []int32 { return slices.Sorted(maps.Keys(o)) }

type offsetLister func(context.Context, ...string) (kadm.ListedOffsets, error)

// listOffsets fails unless every one of partitions answers.
func (c *client) listOffsets(ctx context.Context, list offsetLister, topic string, partitions []int32) (offsets, error) {
	found := offsets{}
	var cause error
	err := c.await(ctx, "an answer", func() (bool, error) {
		listed, err := list(ctx, topic)
		for _, partition := range partitions {
			answer, ok := listed.Lookup(topic, partition)
			if ok && answer.Err == nil {
				found[partition] = answer.Offset
				continue
			}
			if !ok && err != nil {
				return false, err
			}
			if !ok {
				answer.Err = kerr.UnknownTopicOrPartition
			}
			if cause = fmt.Errorf("partition %d: %w", partition, refusal(answer.Err, "")); kerr.IsRetriable(answer.Err) {
				return false, nil
			}
			return true, nil
		}
		cause = nil
		return true, nil
	})
	if err = errors.Join(cause, err); err != nil {
		return nil, fmt.Errorf("read the offsets of topic %q: %w", topic, err)
	}
	return found, nil
}

// extent is where each partition's records start, and the offset after its last.
type extent struct{ start, end offsets }

func (c *client) extent(ctx context.Context, listEnds offsetLister, topic string, partitions []int32) (extent, error) {
	start, err := c.listOffsets(ctx, c.admin.ListStartOffsets, topic, partitions)
	if err != nil {
		return extent{}, err
	}
	end, err := c.listOffsets(ctx, listEnds, topic, partitions)
	return extent{start, end}, err
}

// resolve finds a position in each partition, moved into the extent if outside it.
func (c *client) resolve(ctx context.Context, topic string, within extent, at position) (offsets, error) {
	var byTime offsets
	if at.kind == atTime {
		list := func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return c.admin.ListOffsetsAfterMilli(ctx, at.time.UnixMilli(), topics...)
		}
		var err error
		if byTime, err = c.listOffsets(ctx, list, topic, within.end.partitions()); err != nil {
			return nil, err
		}
	}
	resolved := offsets{}
	for partition, end := range within.end {
		var offset int64
		switch at.kind {
		case atEnd:
			offset = end
		case atOffset:
			offset = at.offset
		case atTime:
			offset = byTime[partition]
		}
		resolved[partition] = max(within.start[partition], min(offset, end))
	}
	return resolved, nil
}

// firstRecord returns the first record that a consumer would get from offset
// up to end, or nil if there are only transaction markers, aborted records and
// gaps left by compaction.
func (c *client) firstRecord(ctx context.Context, topic kadm.TopicDetail, partition int32, offset, end int64) (*kgo.Record, error) {
	leader := c.kafka.Broker(int(topic.Partitions[partition].Leader))
	for offset < end {
		response, err := peekRequest(topic, partition, offset).RequestWith(ctx, leader)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err != nil {
			return nil, err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return nil, errors.New("the broker's answer leaves out the partition")
		}
		options := kgo.ProcessFetchPartitionOpts{Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: topic.Topic, Partition: partition}
		fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
		switch {
		case fetched.Err != nil:
			return nil, fetched.Err
		case len(fetched.Records) > 0 && fetched.Records[0].Offset < end:
			return fetched.Records[0], nil
		case next <= offset:
			return nil, nil
		}
		offset = next
	}
	return nil, nil
}

func peekRequest(topic kadm.TopicDetail, partition int32, offset int64) *kmsg.FetchRequest {
	const peekBytes = 16 << 10 // a larger first batch is sent all the same
	part := kmsg.NewFetchRequestTopicPartition()
	part.Partition, part.FetchOffset, part.PartitionMaxBytes = partition, offset, peekBytes
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{part}}}
	return request
}

// topicExtent looks up a topic and the extent of the partitions that --partition selects.
func (c *client) topicExtent(ctx context.Context, listEnds offsetLister, name string, only *number) (kadm.TopicDetail, extent, error) {
	topic, err := c.existingTopic(ctx, name)
	if err != nil {
		return topic, extent{}, err
	}
	partitions, err := selectPartitions(topic, only)
	if err != nil {
		return topic, extent{}, err
	}
	bounds, err := c.extent(ctx, listEnds, name, partitions)
	return topic, bounds, err
}
