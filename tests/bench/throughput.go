package main

import (
	"context"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const minSegmentBytes = 1 << 20

func produceForTime(s shape) runner {
	return func(ctx context.Context, t *trial) ([]figure, error) {
		topic, err := t.connectedTopic(ctx, s)
		if err != nil {
			return nil, err
		}
		return t.produceFlatOut(ctx, topic, forTime(t.duration))
	}
}

// produceWithRetention rolls each partition's segment twice in a run. Retention keeps a little more
// than one run, so it deletes the run before while every record of this one can still be checked.
func produceWithRetention(ctx context.Context, t *trial) ([]figure, error) {
	s := kilobyte
	share := t.bytes / int64(s.partitions)
	s.configs = map[string]*string{
		"segment.bytes":   new(strconv.FormatInt(max(share/2, minSegmentBytes), 10)),
		"retention.bytes": new(strconv.FormatInt(share+share/10+minSegmentBytes, 10)),
	}
	topic, err := t.connectedTopic(ctx, s)
	if err != nil {
		return nil, err
	}
	before, err := topic.offsets(ctx, (*kadm.Client).ListStartOffsets)
	if err != nil {
		return nil, err
	}
	figures, err := t.produceFlatOut(ctx, topic, forBytes(t.bytes))
	if err != nil {
		return nil, err
	}
	after, err := topic.offsets(ctx, (*kadm.Client).ListStartOffsets)
	deleted := (total(after) - total(before)) * kilobyteRecord
	return append(figures, figure{"deleted by retention", "MB", float64(deleted) / megabyte}), err
}

func (t *trial) produceFlatOut(ctx context.Context, topic *topic, enough func(time.Duration, int64) bool) ([]figure, error) {
	return topic.countingLeaderChanges(ctx, func() ([]figure, error) {
		_, before := topic.sent()
		spent, err := t.measure(ctx, func() error { return topic.produce(ctx, enough) })
		if err != nil {
			return nil, err
		}
		_, after := topic.sent()
		return append([]figure{rate(produceRate, after-before, spent.elapsed)}, spent.figures(after-before, 0)...), topic.checker.readBack(ctx)
	})
}
