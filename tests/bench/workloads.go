package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// workload is a row of the benchmark. It gets a new topic in each run.
type workload struct {
	name        string
	partitions  int
	recordBytes int
	run         func(context.Context, *topic, plan) ([]figure, error)
	ownCluster  bool // it harms or fills the brokers, so it has new ones
}

var workloads = []workload{
	{name: "throughput-3", partitions: 3, recordBytes: 1024, run: countingLeaderChanges(produceThenConsume)},
	{name: "throughput-100", partitions: 100, recordBytes: 1024, run: countingLeaderChanges(produceThenConsume)},
	{name: "latency-3", partitions: 3, recordBytes: 1024, run: produceAtFixedRate},
	{name: "latency-100", partitions: 100, recordBytes: 1024, run: produceAtFixedRate},
	{name: "txn-1", partitions: 3, recordBytes: 1024, run: commitBackToBack(1)},
	{name: "txn-32", partitions: 3, recordBytes: 1024, run: commitBackToBack(32)},
	{name: "kill-10", partitions: 10, recordBytes: 100, run: failOver((*harness.Broker).Kill), ownCluster: true},
	{name: "kill-10000", partitions: 10_000, recordBytes: 100, run: failOver((*harness.Broker).Kill), ownCluster: true},
	{name: "cut-10", partitions: 10, recordBytes: 100, run: failOver((*harness.Broker).Pause), ownCluster: true},
	{name: "cut-10000", partitions: 10_000, recordBytes: 100, run: failOver((*harness.Broker).Pause), ownCluster: true},
	{name: "idle-10", partitions: 10, recordBytes: 100, run: stayIdle, ownCluster: true},
	{name: "idle-10000", partitions: 10_000, recordBytes: 100, run: stayIdle, ownCluster: true},
}

func (w workload) String() string { return w.name }

func (w workload) needsOwnCluster() bool { return w.ownCluster }

// Reading is so much faster than writing that one pass is too short to measure.
const consumePasses = 2

func produceThenConsume(ctx context.Context, t *topic, p plan) ([]figure, error) {
	producer, err := t.newProducer(ctx)
	if err != nil {
		return nil, err
	}
	defer producer.close()
	count := p.bytes / int64(t.recordBytes)
	producing, err := measure(t.brokers, func() error {
		for range count {
			producer.send(ctx, nil)
		}
		return producer.flush(ctx)
	})
	if err != nil {
		return nil, err
	}

	consuming, err := measure(t.brokers, func() error {
		for range consumePasses {
			if err := t.readBack(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return append(producing.figures("produce", count*int64(t.recordBytes)),
		consuming.figures("consume", consumePasses*t.sent*int64(t.recordBytes))...), nil
}

// 10,000 records a second: far below either broker's limit, where latency would only measure a queue.
const (
	pacingTick     = time.Millisecond
	recordsPerTick = 10
)

// produceAtFixedRate times each record from when it was due, not from when it was
// sent, so that a stall counts against every record that it holds up.
func produceAtFixedRate(ctx context.Context, t *topic, p plan) ([]figure, error) {
	producer, err := t.newProducer(ctx, kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer producer.close()
	latencies := make([]float64, p.duration/pacingTick*recordsPerTick)
	flushDirtyPages()
	start := time.Now()
	for i := range latencies {
		due := start.Add(time.Duration(i/recordsPerTick) * pacingTick)
		time.Sleep(time.Until(due))
		producer.send(ctx, func() { latencies[i] = milliseconds(time.Since(due)) })
	}
	if err := producer.flush(ctx); err != nil {
		return nil, err
	}
	return []figure{
		{"ack p50", "ms", median(latencies)},
		{"ack p99", "ms", percentile(latencies, 99)},
	}, t.readBack(ctx)
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
