package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/backup"
	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/protocol"
)

// copyChunkBytes is how much of a partition one request of a backup or a restore carries.
const copyChunkBytes = 4 << 20

// errOvertaken keeps a backup from mixing two topics of one name.
var errOvertaken = errors.New("the topic was deleted while it was being copied")

// A leaderLink sends requests to a partition's leader, and follows it through failovers and moves.
type leaderLink struct {
	client    *client
	name      string
	partition int32
	topic     kadm.TopicDetail
	stale     bool
}

func (c *client) linkTo(topic string, partition int32) *leaderLink {
	return &leaderLink{client: c, name: topic, partition: partition, stale: true}
}

// call repeats request until it succeeds, the broker refuses for good, or the timeout passes.
func (l *leaderLink) call(ctx context.Context, request func(*kgo.Broker) error) (failure error) {
	gaveUp := l.client.Await(ctx, "the partition's leader", func() (bool, error) {
		if l.stale {
			topic, err := l.client.Topic(ctx, l.name)
			if failure = err; err != nil {
				return false, nil
			}
			if l.topic.Topic != "" && topic.ID != l.topic.ID {
				return false, errOvertaken
			}
			l.topic = topic
		}
		failure = request(l.client.Kafka.Broker(int(l.topic.Partitions[l.partition].Leader)))
		l.stale = failure != nil
		refused, isRefusal := errors.AsType[*kerr.Error](failure)
		return failure == nil || isRefusal && !refused.Retriable, nil
	})
	return errors.Join(gaveUp, failure)
}

// savePartition copies a partition's committed batches. Its start moves on if retention overtakes the copy, and its end if compaction may have.
func (c *client) savePartition(ctx context.Context, topic string, index int32, partition *backup.Partition, file *backup.Writer) (err error) {
	defer func() { err = errors.Join(err, file.Close()) }()
	link := c.linkTo(topic, index)
	for next := partition.Start; next < partition.End; {
		fetched, err := link.fetch(ctx, next)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			if starts, _ := c.ListOffsets(ctx, c.Admin.ListStartOffsets, topic, []int32{index}); starts[index] > next {
				next = min(starts[index], partition.End)
				partition.Start = next
				continue
			}
		}
		if err != nil {
			return err
		}
		if next, err = saveCommitted(fetched, next, partition, file); err != nil {
			return err
		}
	}
	return nil
}

// fetch returns an answer that has at least one batch.
func (l *leaderLink) fetch(ctx context.Context, offset int64) (fetched kmsg.FetchResponseTopicPartition, err error) {
	err = l.call(ctx, func(leader *kgo.Broker) error {
		if fetched, err = inspect.FetchCommitted(ctx, leader, l.topic, l.partition, offset, copyChunkBytes); err != nil {
			return err
		}
		if batches := protocol.Batch(fetched.RecordBatches); !batches.Whole() || batches.LastOffset() < offset {
			return fmt.Errorf("the broker has no batch at offset %d", offset)
		}
		return nil
	})
	return fetched, err
}

// saveCommitted writes the batches from next to the partition's end that a read_committed consumer would see,
// and returns the offset to go on from.
func saveCommitted(fetched kmsg.FetchResponseTopicPartition, next int64, partition *backup.Partition, file *backup.Writer) (int64, error) {
	aborts := fetched.AbortedTransactions
	slices.SortFunc(aborts, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{}
	for rest := protocol.Batch(fetched.RecordBatches); rest.Whole(); rest = rest[rest.Size():] {
		batch := rest[:rest.Size()]
		// What replaced a missing record may lie past the end, and the backup would have no value for its key.
		if next < partition.End && (batch.BaseOffset() > next || batch.RecordCount() <= batch.LastOffsetDelta()) {
			partition.End = max(partition.End, fetched.LastStableOffset)
		}
		if batch.BaseOffset() >= partition.End {
			return partition.End, nil
		}
		next = batch.LastOffset() + 1
		for ; len(aborts) > 0 && aborts[0].FirstOffset < next; aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		switch {
		case batch.IsControl():
			if marker, err := batch.Marker(); err == nil && !marker.Commit {
				delete(aborting, batch.ProducerID())
			}
		case batch.RecordCount() == 0 || batch.IsTransactional() && aborting[batch.ProducerID()]:
		default:
			if err := file.Add(batch); err != nil {
				return 0, err
			}
		}
	}
	return next, nil
}
