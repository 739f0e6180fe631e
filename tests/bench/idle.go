package main

import (
	"context"
	"errors"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// fillAndRest writes a record to each partition of a new topic, so that all exist on disk, and leaves the brokers alone for a while.
func (t *trial) fillAndRest(ctx context.Context, partitions int) (*topic, error) {
	topic, err := t.connectedTopic(ctx, sparse(partitions))
	if err != nil {
		return nil, err
	}
	topic.disconnect()
	flushDirtyPages()
	time.Sleep(t.warmup)
	return topic, nil
}

// stayIdle reports the busiest and the largest broker while no client is connected.
func stayIdle(partitions int) runner {
	return func(ctx context.Context, t *trial) ([]figure, error) {
		if _, err := t.fillAndRest(ctx, partitions); err != nil {
			return nil, err
		}
		return t.system.brokers.watchIdle(t.idle)
	}
}

func (c cluster) watchIdle(period time.Duration) ([]figure, error) {
	before := make([]time.Duration, len(c))
	for i, broker := range c {
		var err error
		if before[i], err = harness.CPUTime(broker.PID()); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	time.Sleep(period)
	var busiest time.Duration
	var largest int64
	for i, broker := range c {
		after, cpuErr := harness.CPUTime(broker.PID())
		resident, memoryErr := residentNow(broker.PID())
		if err := errors.Join(cpuErr, memoryErr); err != nil {
			return nil, err
		}
		busiest, largest = max(busiest, after-before[i]), max(largest, resident)
	}
	return []figure{
		{"CPU per broker", "% of a core", 100 * busiest.Seconds() / time.Since(start).Seconds()},
		{"memory per broker", "MB", float64(largest) / megabyte},
	}, nil
}
