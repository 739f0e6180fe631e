package inspect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// Offsets holds an offset for each of a topic's partitions.
type Offsets map[int32]int64

func (o Offsets) Partitions() []int32 { return slices.Sorted(maps.Keys(o)) }

type OffsetLister func(context.Context, ...string) (kadm.ListedOffsets, error)

// ListOffsets fails unless every one of partitions answers.
func (c *Client) ListOffsets(ctx context.Context, list OffsetLister, topic string, partitions []int32) (Offsets, error) {
	found := Offsets{}
	var cause error
	err := c.Await(ctx, "an answer", func() (bool, error) {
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
			if cause = fmt.Errorf("partition %d: %w", partition, Refusal(answer.Err, "")); kerr.IsRetriable(answer.Err) {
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

// Extent is where each partition's records start, and the offset after its last.
type Extent struct{ Start, End Offsets }

func (c *Client) Extent(ctx context.Context, listEnds OffsetLister, topic string, partitions []int32) (Extent, error) {
	start, err := c.ListOffsets(ctx, c.Admin.ListStartOffsets, topic, partitions)
	if err != nil {
		return Extent{}, err
	}
	end, err := c.ListOffsets(ctx, listEnds, topic, partitions)
	return Extent{start, end}, err
}

// OffsetsAt returns where each partition's records reach a time, which is its end if none does.
func (c *Client) OffsetsAt(ctx context.Context, topic string, at time.Time, partitions []int32) (Offsets, error) {
	list := func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return c.Admin.ListOffsetsAfterMilli(ctx, at.UnixMilli(), topics...)
	}
	return c.ListOffsets(ctx, list, topic, partitions)
}
