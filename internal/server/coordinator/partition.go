package coordinator

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/protocol"
)

const (
	// batchBytes is how far the records of separate steps are gathered into one batch.
	batchBytes = 512 << 10
	// gatheredBytes is how far separate batches are gathered into one append, at framingBytes more for each record.
	gatheredBytes, framingBytes = 256 << 10, 96
	// maxQueuedBytes is the backlog of a partition at which requests wait before they run.
	maxQueuedBytes = 4 << 20
)

// Partition is one loading of one partition. Once unloaded it refuses every request.
type Partition[M Machine] struct {
	tenure   *tenure[M]
	loaded   chan struct{}
	unloaded chan struct{}
	refusal  error // set before unloaded is closed

	mu          sync.Mutex
	machine     M
	broken      error     // why the machine may no longer be used
	alarm       time.Time // when serve will next tick by itself
	queue       []*write  // not yet handed to the log
	queuedBytes int
	// caughtUp is closed once everything written so far has committed.
	caughtUp <-chan struct{}
}

// write is the records of one batch.
type write struct {
	records     []protocol.Record
	bytes       int
	transaction *Transaction // nil for records that count at once
	committed   chan struct{}
}

func (w *write) batch() Batch {
	batch := Batch{Batch: protocol.NewBatch(w.records)}
	if t := w.transaction; t != nil {
		batch.MakeTransactional(t.ProducerID, t.ProducerEpoch)
		batch.Guard = t.Guard
	}
	return batch
}

func newPartition[M Machine](t *tenure[M]) *Partition[M] {
	p := &Partition[M]{tenure: t, loaded: make(chan struct{}), unloaded: make(chan struct{})}
	p.caughtUp = p.loaded
	return p
}

// Do runs op on the machine, and returns once all that op wrote or may have seen has committed.
// After an error, op's results must not reach a client, and its writes may or may not commit.
func (p *Partition[M]) Do(ctx context.Context, op func(machine M, now time.Time)) error {
	return p.DoInTransaction(ctx, nil, op)
}

// DoInTransaction is Do, with what op writes as part of a transaction. If the log refuses it, the partition is loaded afresh.
func (p *Partition[M]) DoInTransaction(ctx context.Context, transaction *Transaction, op func(machine M, now time.Time)) error {
	if err := p.run(ctx, transaction, op); err != nil {
		return err
	}
	return p.settle(ctx)
}

// Park is Do for a request that a later step may answer, by calling reply once.
func Park[M Machine, R any](ctx context.Context, p *Partition[M], op func(machine M, now time.Time, reply func(R))) (R, error) {
	var none R
	replies := make(chan R, 1)
	err := p.run(ctx, nil, func(machine M, now time.Time) {
		op(machine, now, func(response R) { replies <- response })
	})
	if err != nil {
		return none, err
	}
	select {
	case response := <-replies:
		// settle takes the lock, so it sees all the records of the step that replied.
		if err := p.settle(ctx); err != nil {
			return none, err
		}
		return response, nil
	case <-p.unloaded:
	case <-p.tenure.config.Stopping:
	case <-ctx.Done():
	}
	return none, kerr.NotCoordinator
}

// Barrier confirms that no other broker had taken over when it was called, so that a read which
// follows misses no acknowledged write.
func (p *Partition[M]) Barrier(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.tenure.config.CommitTimeout)
	defer cancel()
	if p.tenure.log.Barrier(ctx) != nil {
		return kerr.NotCoordinator
	}
	return nil
}

func (p *Partition[M]) run(ctx context.Context, transaction *Transaction, op func(M, time.Time)) error {
	p.mu.Lock()
	for p.queuedBytes >= maxQueuedBytes {
		p.mu.Unlock()
		if err := p.settle(ctx); err != nil {
			return err
		}
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	p.step(nil, func(machine M, now time.Time) { machine.Tick(now) })
	p.step(transaction, op)
	if p.broken != nil || len(p.queue) > 0 || p.machine.Deadline().Before(p.alarm) {
		signal(p.tenure.wake)
	}
	if p.broken != nil {
		return kerr.NotCoordinator
	}
	return nil
}

// step runs op and queues what it wrote. A machine that panics costs a reload, not the broker.
func (p *Partition[M]) step(transaction *Transaction, op func(M, time.Time)) {
	if p.broken != nil {
		return
	}
	defer func() {
		if cause := recover(); cause != nil {
			p.broken = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	op(p.machine, wallclock.Now())
	var records []protocol.Record
	if records, p.broken = p.machine.TakeRecords(); p.broken == nil && len(records) > 0 {
		p.enqueue(transaction, records)
	}
}

func (p *Partition[M]) enqueue(transaction *Transaction, records []protocol.Record) {
	total := 0
	for _, record := range records {
		total += size(record)
	}
	p.queuedBytes += total
	atomicBytes := p.tenure.config.AtomicBytes
	var w *write
	if n := len(p.queue); n > 0 && p.queue[n-1].transaction == transaction && p.queue[n-1].bytes+total <= min(batchBytes, atomicBytes) {
		w = p.queue[n-1]
	}
	for _, record := range records {
		if w == nil || w.bytes+size(record) > atomicBytes {
			w = &write{transaction: transaction, committed: make(chan struct{})}
			p.queue, p.caughtUp = append(p.queue, w), w.committed
		}
		w.records, w.bytes = append(w.records, record), w.bytes+size(record)
	}
}

func size(record protocol.Record) int { return len(record.Key) + len(record.Value) }

// settle waits until everything written so far has committed.
func (p *Partition[M]) settle(ctx context.Context) error {
	p.mu.Lock()
	caughtUp, broken := p.caughtUp, p.broken
	p.mu.Unlock()
	if broken != nil {
		return kerr.NotCoordinator
	}
	if isClosed(caughtUp) {
		return nil
	}
	select {
	case <-caughtUp:
		return nil
	case <-p.unloaded:
	case <-ctx.Done():
	case <-time.After(p.tenure.config.CommitTimeout):
		return kerr.CoordinatorNotAvailable
	}
	return kerr.NotCoordinator
}

func (p *Partition[M]) load(ctx context.Context) error {
	log := p.tenure.log
	machine := p.tenure.config.NewMachine(log)
	if err := log.Barrier(ctx); err != nil {
		return fmt.Errorf("confirming leadership: %w", err)
	}
	err := log.Read(ctx, func(batch protocol.Batch) error { return replay(machine, batch) })
	if err != nil {
		return fmt.Errorf("reading the log: %w", err)
	}
	if err := machine.Start(ctx); err != nil {
		return err
	}
	p.machine = machine
	close(p.loaded)
	return nil
}

// serveAttended is serve with Config.Attend beside it, which has returned before the next loading begins.
func (p *Partition[M]) serveAttended(ctx context.Context) error {
	if attend := p.tenure.config.Attend; attend != nil {
		var attending sync.WaitGroup
		defer attending.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		attending.Go(func() { attend(ctx, p, p.machine) })
	}
	return p.serve(ctx)
}

// serve ticks the machine and appends its records, until something fails or ctx ends.
func (p *Partition[M]) serve(ctx context.Context) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		writes, alarm, err := p.next()
		if err != nil {
			return err
		}
		if len(writes) > 0 {
			if err := p.append(ctx, writes); err != nil {
				return fmt.Errorf("appending: %w", err)
			}
			continue
		}
		timer.Reset(time.Until(alarm))
		select {
		case <-timer.C:
		case <-p.tenure.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Partition[M]) append(ctx context.Context, writes []*write) error {
	batches := make([]Batch, len(writes))
	for i, w := range writes {
		batches[i] = w.batch()
	}
	if err := p.tenure.log.Append(ctx, batches); err != nil {
		return err
	}
	for _, w := range writes {
		close(w.committed)
	}
	return nil
}

// next ticks the machine, and returns the batches to append or else the time to sleep until.
func (p *Partition[M]) next() (writes []*write, alarm time.Time, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.step(nil, func(machine M, now time.Time) {
		machine.Tick(now)
		p.alarm = machine.Deadline()
	})
	for gathered := 0; p.broken == nil && len(p.queue) > 0; {
		w := p.queue[0]
		if gathered += w.bytes + framingBytes*len(w.records); gathered > gatheredBytes && len(writes) > 0 {
			break
		}
		p.queue[0] = nil
		writes, p.queue, p.queuedBytes = append(writes, w), p.queue[1:], p.queuedBytes-w.bytes
	}
	return writes, p.alarm, p.broken
}

func (p *Partition[M]) unload(refusal error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var none M
	p.machine, p.broken, p.refusal = none, refusal, refusal
	p.queue, p.queuedBytes = nil, 0
	close(p.unloaded)
}
