package cli

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sillage-io/sillage/internal/inspect"
)

// resolve finds a position in each partition, moved into the extent if outside it.
func (c *client) resolve(ctx context.Context, topic string, within inspect.Extent, at position) (inspect.Offsets, error) {
	var byTime inspect.Offsets
	if at.kind == atTime {
		var err error
		if byTime, err = c.OffsetsAt(ctx, topic, at.time, within.End.Partitions()); err != nil {
			return nil, err
		}
	}
	resolved := inspect.Offsets{}
	for partition, end := range within.End {
		var offset int64
		switch at.kind {
		case atEnd:
			offset = end
		case atOffset:
			offset = at.offset
		case atTime:
			offset = byTime[partition]
		}
		resolved[partition] = max(within.Start[partition], min(offset, end))
	}
	return resolved, nil
}

// topicExtent looks up a topic and the extent of the partitions that --partition selects.
func (c *client) topicExtent(ctx context.Context, listEnds inspect.OffsetLister, name string, only *number) (kadm.TopicDetail, inspect.Extent, error) {
	topic, err := c.existingTopic(ctx, name)
	if err != nil {
		return topic, inspect.Extent{}, err
	}
	partitions, err := selectPartitions(topic, only)
	if err != nil {
		return topic, inspect.Extent{}, err
	}
	bounds, err := c.Extent(ctx, listEnds, name, partitions)
	return topic, bounds, err
}
