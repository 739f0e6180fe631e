package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// brokerState is what a workload runs on.
type brokerState int

const (
	warm  brokerState = iota // the shared brokers, after unmeasured runs
	used                     // the shared brokers, as they are
	fresh                    // new brokers for each run
	none
)

type runner func(context.Context, *trial) ([]figure, error)

type workload struct {
	name         string
	run          runner
	brokers      brokerState
	maxRuns      int  // below -runs, for a cross-check
	warmups      int  // times -warmup, where Kafka has much code to compile that no other workload runs
	alsoFlushing bool // Kafka runs it with flush.messages=1 too
	optional     bool // it runs only when named
	needsCluster bool
}

func (w workload) String() string { return w.name }

// They run in this order. The backlog's fill is also Kafka's first warm-up, and the restart leaves it cold.
var workloads = []workload{
	{name: "start", run: startEmpty, brokers: fresh},
	{name: "backlog", run: drainBacklog},
	{name: "1kb", run: produceWithRetention},
	{name: "latency", run: produceToConsume, alsoFlushing: true},
	{name: "json-lz4", run: produceForTime(jsonWith(kgo.Lz4Compression()))},
	{name: "json-zstd", run: produceForTime(jsonWith(kgo.ZstdCompression().WithLevel(1)))},
	{name: "kafka-tools", run: runKafkaTools, brokers: used, maxRuns: 3},
	{name: "keyed", run: produceForTime(keyed), alsoFlushing: true, warmups: 3},
	{name: "restart", run: restartAfterKill, brokers: used},
	{name: "ceiling", run: socketToSyncedFile, brokers: none, maxRuns: 3},

	{name: "txn-1", run: commitBackToBack(1), optional: true},
	{name: "txn-32", run: commitBackToBack(32), optional: true},
	{name: "kill-10", run: failOver(10, (*harness.Broker).Kill), brokers: fresh, optional: true, needsCluster: true},
	{name: "kill-10000", run: failOver(10_000, (*harness.Broker).Kill), brokers: fresh, optional: true, needsCluster: true},
	{name: "cut-10", run: failOver(10, (*harness.Broker).Pause), brokers: fresh, optional: true, needsCluster: true},
	{name: "cut-10000", run: failOver(10_000, (*harness.Broker).Pause), brokers: fresh, optional: true, needsCluster: true},
	{name: "idle-10", run: stayIdle(10), brokers: fresh, optional: true},
	{name: "idle-10000", run: stayIdle(10_000), brokers: fresh, optional: true},
}

const kilobyteRecord = 1024

var (
	// The window is the 32 MB that Kafka's Java producer buffers.
	kilobyte = shape{partitions: 3, values: randomValues(kilobyteRecord), window: 32 << 10, linger: 10 * time.Millisecond}
	// With fewer records in flight than partitions, batches stay small however far a broker is behind.
	keyed = shape{partitions: 1000, values: randomValues(200), producers: 50, window: 256, linger: time.Millisecond}
)

func jsonWith(codec kgo.CompressionCodec) shape {
	s := kilobyte
	s.values, s.codec = jsonValues, codec
	return s
}

func sparse(partitions int) shape {
	return shape{partitions: partitions, values: randomValues(100), window: partitions}
}
