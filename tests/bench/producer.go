package main

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// recordsPerClockRead spares the client most readings of the clock.
const recordsPerClockRead = 16

// producer is idempotent and waits for all replicas, as franz-go does by default. It has a fixed set of
// records, which come back through a ring as they are acknowledged. That is also its flow control:
// franz-go's own starts a goroutine for each wait, and cuts the linger short.
type producer struct {
	topic           *topic
	number          uint64
	sent, sentBytes int64

	client  *kgo.Client
	promise func(*kgo.Record, error)
	failure atomic.Pointer[error]

	ring          []*kgo.Record
	taken, usable int64 // places in the ring, for the sender alone
	returned      atomic.Int64
	wakeAt        atomic.Int64
	wake          chan struct{}
}

// connect returns once each producer has had a record acknowledged, and a lone one by
// every partition, so that connecting is not measured. It does nothing a second time.
func (t *topic) connect(ctx context.Context) error {
	if t.producers[0].client != nil {
		return nil
	}
	first := t.shape.partitions
	if t.keyed() {
		first = 1
	}
	return t.eachProducer(ctx, func(ctx context.Context, p *producer) error {
		if err := p.open(); err != nil {
			return err
		}
		return p.send(ctx, first)
	})
}

func (t *topic) disconnect() {
	for _, p := range t.producers {
		if p.client != nil {
			p.client.Close()
		}
		p.client = nil
	}
}

// eachProducer runs send for all producers at once, and waits for every acknowledgement.
func (t *topic) eachProducer(ctx context.Context, send func(context.Context, *producer) error) error {
	running, ctx := errgroup.WithContext(ctx)
	for _, p := range t.producers {
		running.Go(func() error {
			if err := send(ctx, p); err != nil {
				return err
			}
			if err := p.client.Flush(ctx); err != nil {
				return err
			}
			return p.failed()
		})
	}
	return running.Wait()
}

// produce sends as fast as it can until enough says so. That is given the time, and the bytes that a producer has sent.
func (t *topic) produce(ctx context.Context, enough func(time.Duration, int64) bool) error {
	start := time.Now()
	return t.eachProducer(ctx, func(ctx context.Context, p *producer) error {
		for before := p.sentBytes; p.sentBytes == before || !enough(time.Since(start), p.sentBytes-before); {
			if err := p.send(ctx, recordsPerClockRead); err != nil {
				return err
			}
		}
		return nil
	})
}

func forTime(limit time.Duration) func(time.Duration, int64) bool {
	return func(elapsed time.Duration, _ int64) bool { return elapsed >= limit }
}

func forBytes(limit int64) func(time.Duration, int64) bool {
	return func(_ time.Duration, bytes int64) bool { return bytes >= limit }
}

func (p *producer) open() (err error) {
	s := p.topic.shape
	records := make([]kgo.Record, s.window)
	p.ring = make([]*kgo.Record, s.window)
	for i := range records {
		if p.ring[i] = &records[i]; p.topic.keyed() {
			records[i].Key = make([]byte, keyBytes)
		}
	}
	p.taken, p.usable, p.wake = 0, 0, make(chan struct{}, 1)
	p.returned.Store(int64(s.window))
	p.promise = p.acknowledged // made once, as a method value is an allocation
	p.client, err = p.topic.brokers.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(s.codec), kgo.ProducerLinger(s.linger), kgo.MaxBufferedRecords(2*s.window))
	return err
}

// send queues the producer's next records.
func (p *producer) send(ctx context.Context, count int) error {
	t, now := p.topic, time.Now()
	for range count {
		if p.taken == p.usable {
			if err := p.awaitRoom(ctx); err != nil {
				return err
			}
		}
		r, key := p.ring[p.taken%int64(len(p.ring))], p.number<<sequenceBits|uint64(p.sent)
		*r = kgo.Record{Topic: t.name, Partition: t.partitionOf(key), Key: r.Key, Value: t.values.at(p.sent), Timestamp: now}
		if r.Key != nil {
			binary.BigEndian.PutUint64(r.Key, key)
		}
		p.taken, p.sent, p.sentBytes = p.taken+1, p.sent+1, p.sentBytes+int64(len(r.Value))
		p.client.Produce(ctx, r, p.promise)
	}
	return nil
}

// awaitRoom waits for a sixteenth of the window, so that the sender is not woken for each record.
func (p *producer) awaitRoom(ctx context.Context) error {
	wanted := p.taken + int64(max(1, len(p.ring)/16))
	p.wakeAt.Store(wanted)
	for p.usable = p.returned.Load(); p.usable < wanted; p.usable = p.returned.Load() {
		select {
		case <-p.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return p.failed()
}

// acknowledged is called by franz-go for one record at a time.
func (p *producer) acknowledged(r *kgo.Record, err error) {
	if err != nil {
		p.failure.CompareAndSwap(nil, new(err))
	}
	p.ring[p.returned.Load()%int64(len(p.ring))] = r
	if p.returned.Add(1) == p.wakeAt.Load() {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

func (p *producer) failed() error {
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
