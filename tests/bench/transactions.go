package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// transactor commits one transaction after another, each with a record in every partition of its topic.
type transactor struct {
	topic     *topic
	client    *kgo.Client
	number    uint32
	committed int64
	latencies []float64
}

// commitBackToBack measures transactions a second from that many producers.
func commitBackToBack(producers int) runner {
	return func(ctx context.Context, run *trial) ([]figure, error) {
		t, err := run.system.brokers.settledTopic(ctx, kilobyte)
		if err != nil {
			return nil, err
		}
		transactors := make([]*transactor, producers)
		for i := range transactors {
			client, err := t.brokers.newClient(kgo.TransactionalID(fmt.Sprint(t.name, "-", i)), kgo.ProducerLinger(0),
				kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()))
			if err != nil {
				return nil, err
			}
			defer client.Close()
			transactors[i] = &transactor{topic: t, client: client, number: uint32(i)}
		}
		commitFor := func(duration time.Duration) error {
			running, ctx := errgroup.WithContext(ctx)
			for _, x := range transactors {
				running.Go(func() error { return x.commitUntil(ctx, time.Now().Add(duration)) })
			}
			return running.Wait()
		}
		// The first transactions find their coordinators and connect.
		if err := commitFor(0); err != nil {
			return nil, err
		}
		spent, err := run.measure(ctx, func() error { return commitFor(run.duration) })
		if err != nil {
			return nil, err
		}
		var latencies []float64
		for _, x := range transactors {
			latencies = append(latencies, x.latencies...)
		}
		count := float64(len(latencies))
		return []figure{
			{"transactions", "1/s", count / spent.elapsed.Seconds()},
			{"transaction p50", "ms", median(latencies)},
			{"transaction p99", "ms", percentile(latencies, 99)},
			{"transaction broker CPU", "ms", milliseconds(spent.brokerCPU) / count},
		}, t.readBackCommitted(ctx, transactors)
	}
}

// commitUntil commits at least one transaction.
func (x *transactor) commitUntil(ctx context.Context, end time.Time) error {
	x.latencies = nil
	for began := time.Now(); len(x.latencies) == 0 || began.Before(end); began = time.Now() {
		if err := x.commit(ctx); err != nil {
			return err
		}
		x.latencies = append(x.latencies, milliseconds(time.Since(began)))
	}
	return nil
}

func (x *transactor) commit(ctx context.Context) error {
	if err := x.client.BeginTransaction(); err != nil {
		return err
	}
	t, key := x.topic, binary.BigEndian.AppendUint32(nil, x.number)
	records := make([]*kgo.Record, t.shape.partitions)
	for i := range records {
		records[i] = &kgo.Record{Topic: t.name, Partition: int32(i), Key: key, Value: t.values.at(x.committed)}
	}
	if err := x.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	x.committed++
	return x.client.EndTransaction(ctx, kgo.TryCommit)
}

// readBackCommitted fails unless a read_committed consumer gets every transaction, once and in order, from every partition.
func (t *topic) readBackCommitted(ctx context.Context, transactors []*transactor) error {
	client, err := t.brokers.newClient(kgo.ConsumeTopics(t.name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	next, remaining := make([][]int64, len(transactors)), int64(0)
	for i, x := range transactors {
		next[i], remaining = slices.Repeat([]int64{0}, t.shape.partitions), remaining+x.committed*int64(t.shape.partitions)
	}
	for remaining > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read back, with %d records to go: %w", remaining, err)
		}
		for r := range fetches.RecordsAll() {
			number := binary.BigEndian.Uint32(r.Key)
			expected := &next[number][r.Partition]
			if *expected >= transactors[number].committed || !bytes.Equal(r.Value, t.values.at(*expected)) {
				return fmt.Errorf("offset %d of partition %d is not transaction %d of producer %d", r.Offset, r.Partition, *expected, number)
			}
			*expected++
			remaining--
		}
	}
	return nil
}
