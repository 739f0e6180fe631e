package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// storedTopic returns a topic whose replicas add up to -stored. It is filled at the first call.
func (t *trial) storedTopic(ctx context.Context) (*topic, error) {
	s := t.system
	if s.stored != nil {
		return s.stored, nil
	}
	t.progress("Filling %s with %d MB", s, t.storedBytes/megabyte)
	topic, err := s.brokers.settledTopic(ctx, kilobyte)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	if err := topic.append(ctx, t.storedBytes/int64(t.brokers)); err != nil {
		return nil, fmt.Errorf("fill: %w", err)
	}
	s.stored, s.worked = topic, s.worked+time.Since(start)
	return topic, nil
}

// append produces with a connection of its own.
func (t *topic) append(ctx context.Context, bytes int64) error {
	defer t.disconnect()
	if err := t.connect(ctx); err != nil {
		return err
	}
	return t.produce(ctx, forBytes(bytes))
}

// drainBacklog reads the stored topic from the disk, for -duration or to its end, while a producer writes to another.
func drainBacklog(ctx context.Context, t *trial) ([]figure, error) {
	backlog, err := t.storedTopic(ctx)
	if err != nil {
		return nil, err
	}
	live, err := t.connectedTopic(ctx, kilobyte)
	if err != nil {
		return nil, err
	}
	if err := t.system.brokers.evict(); err != nil {
		return nil, fmt.Errorf("evict the page cache: %w", err)
	}
	check := backlog.newChecker()
	var draining time.Duration
	_, before := live.sent()
	spent, err := t.measure(ctx, func() error {
		var drained atomic.Bool
		running, ctx := errgroup.WithContext(ctx)
		running.Go(func() (err error) {
			defer drained.Store(true)
			draining, err = check.readFor(ctx, t.duration)
			return err
		})
		running.Go(func() error { return live.produce(ctx, func(time.Duration, int64) bool { return drained.Load() }) })
		return running.Wait()
	})
	if err != nil {
		return nil, err
	}
	_, after := live.sent()
	return append([]figure{
		rate(consumeRate, check.bytes, draining),
		rate(produceRate, after-before, spent.elapsed),
		{diskReads, "B/B", float64(spent.read) / float64(check.bytes)},
	}, spent.figures(after-before, check.bytes)...), live.checker.readBack(ctx)
}
