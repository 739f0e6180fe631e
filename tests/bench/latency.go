package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const pacingTick = time.Millisecond

// schedule sends records evenly, in a group at each tick.
type schedule struct {
	start   time.Time
	perTick float64
}

func (s schedule) due(record int64) time.Time {
	return s.start.Add(time.Duration(float64(record)/s.perTick) * pacingTick)
}

// produceToConsume times each record from when it was due, not from when it was
// sent, so that a stall counts against every record that it holds up.
func produceToConsume(ctx context.Context, t *trial) ([]figure, error) {
	offered, err := t.latencyRate()
	if err != nil {
		return nil, err
	}
	s := kilobyte
	s.linger = 0
	topic, err := t.connectedTopic(ctx, s)
	if err != nil {
		return nil, err
	}
	reader, err := topic.tail(ctx)
	if err != nil {
		return nil, err
	}
	defer reader.client.Close()

	pace := schedule{perTick: offered * megabyte / kilobyteRecord * pacingTick.Seconds()}
	first, count := topic.checker.records, max(1, int64(pace.perTick*float64(t.duration/pacingTick)))
	latencies := slices.Repeat([]float64{-1}, int(count)) // Its pages are touched before the run.
	spent, err := t.measure(ctx, func() error {
		pace.start = time.Now()
		running, ctx := errgroup.WithContext(ctx)
		running.Go(func() error { return topic.produceOnSchedule(ctx, pace, count) })
		running.Go(func() error {
			return reader.readUpTo(ctx, first+count, func(n int64, arrived time.Time) {
				if n-first < count { // The read-back reports a record too many.
					latencies[n-first] = milliseconds(arrived.Sub(pace.due(n - first)))
				}
			})
		})
		return running.Wait()
	})
	if err != nil {
		return nil, err
	}
	bytes := count * kilobyteRecord
	return append([]figure{
		{latencyP99, "ms", percentile(latencies, 99)},
		{"p50", "ms", median(latencies)},
		{offeredRate, "MB/s", offered},
		rate("delivered", bytes, spent.elapsed),
	}, spent.figures(bytes, bytes)...), topic.checker.readBack(ctx)
}

// latencyRate is in MB/s.
func (p *plan) latencyRate() (float64, error) {
	if p.rate > 0 {
		return p.rate, nil
	}
	var maxima []float64
	for _, c := range contenders {
		if measured := p.results.find(seriesKey{p.brokers, "1kb", c.name}).samples(produceRate); measured != nil {
			maxima = append(maxima, median(measured.Values))
		}
	}
	if len(maxima) == 0 {
		return 0, errors.New("there is no maximum to take half of: run 1kb too, name its results with -out, or give -rate")
	}
	return slices.Min(maxima) / 2, nil
}

// tail returns a consumer that has just had a record from each partition, and so is connected and waiting.
func (t *topic) tail(ctx context.Context) (*consumer, error) {
	err := t.eachProducer(ctx, func(ctx context.Context, p *producer) error { return p.send(ctx, t.shape.partitions) })
	if err != nil {
		return nil, err
	}
	reader, err := t.checker.newConsumer()
	if err != nil {
		return nil, err
	}
	sent, _ := t.sent()
	if err := reader.readUpTo(ctx, sent, nil); err != nil {
		reader.client.Close()
		return nil, err
	}
	return reader, nil
}

func (t *topic) produceOnSchedule(ctx context.Context, pace schedule, count int64) error {
	return t.eachProducer(ctx, func(ctx context.Context, p *producer) error {
		for next := int64(0); next < count; {
			from, due := next, pace.due(next)
			for next < count && pace.due(next).Equal(due) {
				next++
			}
			time.Sleep(time.Until(due))
			if err := p.send(ctx, int(next-from)); err != nil {
				return err
			}
		}
		return nil
	})
}
