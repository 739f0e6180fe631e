package main

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// With 1 KB records, this is the 32 MB that Kafka's Java producer buffers.
const bufferedRecords = 32 << 10

// producer is idempotent and waits for all replicas, as franz-go does by default.
type producer struct {
	topic   *topic
	client  *kgo.Client
	spare   sync.Pool // of *kgo.Record
	failure atomic.Pointer[error]
	promise func(*kgo.Record, error)
}

// newProducer returns once each partition has acknowledged a record, so that
// connecting and creating partitions are not measured.
func (t *topic) newProducer(ctx context.Context, options ...kgo.Opt) (*producer, error) {
	client, err := t.newClient(append([]kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(bufferedRecords),
	}, options...)...)
	if err != nil {
		return nil, err
	}
	p := &producer{topic: t, client: client, spare: sync.Pool{New: func() any { return new(kgo.Record) }}}
	p.promise = p.acknowledged // made once, as a method value is an allocation
	for range t.partitions {
		p.send(ctx, nil)
	}
	if err := p.flush(ctx); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// send queues the topic's next record. onAck may be nil.
func (p *producer) send(ctx context.Context, onAck func()) {
	t := p.topic
	r := p.spare.Get().(*kgo.Record)
	*r = kgo.Record{Topic: t.name, Partition: int32(t.sent % t.partitions), Value: t.value(t.sent)}
	t.sent++
	promise := p.promise
	if onAck != nil {
		promise = func(r *kgo.Record, err error) {
			onAck()
			p.acknowledged(r, err)
		}
	}
	p.client.Produce(ctx, r, promise)
}

func (p *producer) acknowledged(r *kgo.Record, err error) {
	if err != nil {
		p.failure.CompareAndSwap(nil, new(err))
	}
	p.spare.Put(r)
}

// flush waits for every acknowledgement, and returns the first error.
func (p *producer) flush(ctx context.Context) error {
	err := p.client.Flush(ctx)
	if failure := p.failure.Load(); failure != nil {
		return *failure
	}
	return err
}

func (p *producer) close() { p.client.Close() }
