package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/backup"
	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/protocol"
)

const batchesPerRestoreRequest = 1000

var errWrittenByOthers = errors.New("it has records that this restore did not write")

// restorePartition writes what the partition lacks of the backup.
func (c *client) restorePartition(ctx context.Context, dir, topic string, index int32, saved backup.Partition) error {
	if saved.End == 0 {
		return nil
	}
	link := c.linkTo(topic, index)
	var end int64
	err := link.call(ctx, func(leader *kgo.Broker) (err error) {
		end, err = link.end(ctx, leader)
		return err
	})
	if err != nil {
		return err
	}
	if end > saved.End {
		return errWrittenByOthers
	}
	var chunk []protocol.Batch
	size := 0
	for batch, err := range saved.Batches(dir, end) {
		if err != nil {
			return err
		}
		if len(chunk) == batchesPerRestoreRequest || size+len(batch) > copyChunkBytes {
			if err := link.store(ctx, chunk); err != nil {
				return err
			}
			chunk, size = nil, 0
		}
		chunk, size = append(chunk, batch), size+len(batch)
	}
	return link.store(ctx, chunk)
}

func (l *leaderLink) end(ctx context.Context, leader *kgo.Broker) (int64, error) {
	const latest = -1
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = l.partition, latest
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: l.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, leader)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return 0, errors.New("the broker's answer leaves out the partition")
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// store sends consecutive batches. The broker takes each only at its own offset, so sending one again does no harm.
func (l *leaderLink) store(ctx context.Context, batches []protocol.Batch) error {
	unsure := false // whether an attempt may have stored more than it reported
	return l.call(ctx, func(leader *kgo.Broker) error {
		for len(batches) > 0 {
			stored, err := l.send(ctx, leader, batches)
			batches = batches[stored:]
			if !errors.Is(err, kerr.OffsetOutOfRange) {
				unsure = unsure || err != nil
				return err
			}
			end, endErr := l.end(ctx, leader)
			if endErr != nil {
				return endErr
			}
			last := slices.IndexFunc(batches, func(batch protocol.Batch) bool { return batch.LastOffset()+1 == end })
			if !unsure || last < 0 {
				return fmt.Errorf("%w: %w", errWrittenByOthers, err)
			}
			batches = batches[last+1:]
		}
		return nil
	})
}

// send returns how many of the batches were stored before the first failure.
func (l *leaderLink) send(ctx context.Context, leader *kgo.Broker, batches []protocol.Batch) (int, error) {
	topic := kmsg.ProduceRequestTopic{Topic: l.name, TopicID: l.topic.ID}
	for _, batch := range batches {
		topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: l.partition, Records: batch})
	}
	request := kmsg.ProduceRequest{Acks: -1, TimeoutMillis: int32(l.client.Timeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{topic}}
	request.UnknownTags.Set(protocol.RestoreTag, []byte{protocol.RestoreVersion})
	response, err := request.RequestWith(ctx, leader)
	if err != nil {
		return 0, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != len(batches) {
		return 0, errors.New("the broker's answer leaves out a batch")
	}
	for i, answer := range response.Topics[0].Partitions {
		if err := inspect.BrokerError(answer.ErrorCode, answer.ErrorMessage); err != nil {
			return i, err
		}
	}
	return len(batches), nil
}
