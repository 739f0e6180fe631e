package main

import (
	"context"
	"errors"
	"time"
)

// fillAndRest writes a record to each partition, so that all exist on disk, and leaves the brokers alone for a while.
func (t *topic) fillAndRest(ctx context.Context, rest time.Duration) error {
	if _, err := t.awaitSettled(ctx); err != nil {
		return err
	}
	producer, err := t.newProducer(ctx)
	if err != nil {
		return err
	}
	producer.close()
	flushDirtyPages()
	time.Sleep(rest)
	return nil
}

// stayIdle reports the busiest and the largest broker while no client is connected.
func stayIdle(ctx context.Context, t *topic, p plan) ([]figure, error) {
	if err := t.fillAndRest(ctx, p.warmup); err != nil {
		return nil, err
	}
	before := make([]time.Duration, len(t.brokers))
	for i, broker := range t.brokers {
		var err error
		if before[i], err = cpuTime(broker.PID()); err != nil {
			return nil, err
		}
	}
	start := time.Now()
	time.Sleep(p.idle)
	var busiest time.Duration
	var largest int64
	for i, broker := range t.brokers {
		after, cpuErr := cpuTime(broker.PID())
		resident, memoryErr := memory(broker.PID(), residentNow)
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
