package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/inspect"
)

// followCheckInterval is how often an idle consumer with no end checks on its topic.
const followCheckInterval = 2 * time.Second

// lookAround finds out why no records came. The client hides a lost broker by
// retrying, and says nothing when a partition ends in a gap.
func (r *consumer) lookAround(ctx context.Context) error {
	if r.out.readerGone() {
		return syscall.EPIPE
	}
	bounded := r.cursors.bounded()
	if !bounded && time.Since(r.lastContact) < followCheckInterval {
		return nil
	}
	checkCtx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	topic, err := r.Topic(checkCtx, r.topicName)
	if err == nil && bounded {
		err = r.finishExhausted(checkCtx, topic)
	}
	switch {
	case ctx.Err() != nil:
	case err == nil:
		r.lastContact, r.warned = time.Now(), false
		r.addNewPartitions(topic)
	case errors.Is(err, inspect.ErrNotFound):
		return r.errDeleted()
	case time.Since(r.lastContact) < r.Timeout:
	case bounded:
		return fmt.Errorf("lost contact with the cluster before reaching --until: %w", r.connectionCause(err))
	case !r.warned:
		r.warned = true
		r.remark("Warning: lost contact with the cluster: %v. Still trying.", r.connectionCause(err))
	}
	return nil
}

func (r *consumer) errDeleted() error { return fmt.Errorf("topic %q was deleted", r.topicName) }

// finishExhausted ends the partitions in which nothing is left to print: what
// lies before their end was aborted, compacted away or trimmed.
func (r *consumer) finishExhausted(ctx context.Context, topic kadm.TopicDetail) error {
	for partition, left := range r.cursors.unread() {
		record, err := r.FirstRecord(ctx, topic, partition, left.next, left.end)
		if errors.Is(err, kerr.OffsetOutOfRange) {
			var starts inspect.Offsets
			if starts, err = r.ListOffsets(ctx, r.Admin.ListStartOffsets, r.topicName, []int32{partition}); err == nil {
				record, err = r.FirstRecord(ctx, topic, partition, starts[partition], left.end)
			}
		}
		if err != nil {
			return fmt.Errorf("partition %d: %w", partition, err)
		}
		if record != nil {
			return nil // on its way, so the others can wait for the next lull
		}
		r.cursors.advance(partition, left.end, true)
	}
	return nil
}

// addNewPartitions follows a topic as it grows.
func (r *consumer) addNewPartitions(topic kadm.TopicDetail) {
	if r.partition.set || r.cursors.bounded() {
		return
	}
	if r.group != "" {
		r.fetcher.ForceMetadataRefresh()
		return
	}
	for partition := range topic.Partitions {
		if !r.cursors.assigned(partition) {
			r.cursors.assign([]int32{partition})
			r.cursors.place(partition, 0)
			r.fetcher.AddConsumePartitions(map[string]map[int32]kgo.Offset{r.topicName: {partition: kgo.NewOffset().AtStart()}})
		}
	}
}
