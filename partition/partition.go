// Package partition is the deterministic state machine of a shard: it turns
// committed entries into offsets, producers, transactions and leader epochs. An entry
// carries all that it needs, so applying one reads no clock, setting or metadata.
//
// It is not offered to other programs.
package partition

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
)

// ID names a partition.
type ID struct {
	Topic [16]byte
	Index int32
}

func (id ID) String() string { return fmt.Sprintf("%x-%d", id.Topic, id.Index) }

// Watcher hears that a partition has grown, been trimmed, or stopped being served here.
// Changed runs on the goroutine that applies entries, and must neither block nor call the partition.
type Watcher interface {
	Changed(ID)
}

var errNotHere = protocol.Errorf(kerr.NotLeaderForPartition, "the partition is not served by this broker now")

// Partition is one replica of a partition. Its exported methods may be called from any goroutine.
type Partition struct {
	id ID
	// generation is the metadata revision that put the partition in this shard.
	generation uint64
	epochBase  int32
	arriving   bool
	log        *log.Log

	// swapping is held to put cleaned segments in, and shared by the readers that this must wait for. It comes before every other lock.
	swapping sync.RWMutex

	// mu guards the rest against readers; apply reads without it.
	mu        sync.RWMutex
	producers producers
	open      []int64 // the first offsets of the open transactions, in order
	epochs    epochs
	sealedBy  uint64 // the generation of the move that stopped writes, or 0
	closed    bool
	watchers  []Watcher
}

// ID names the partition.
func (p *Partition) ID() ID { return p.id }

// Generation is the metadata revision that put the partition in this shard.
func (p *Partition) Generation() uint64 { return p.generation }

// Epoch is the partition's leader epoch while its shard is in term.
func (p *Partition) Epoch(term uint64) int32 { return int32(term) + p.epochBase }

// Err says why the partition cannot be served, or is nil.
func (p *Partition) Err() error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.closed || p.arriving || p.sealedBy != 0 {
		return errNotHere
	}
	return nil
}

// Bounds returns the first offset and the end, which is also the high watermark.
func (p *Partition) Bounds() (start, end int64) { return p.log.Bounds() }

// SizeBytes is the size of the partition's segments.
func (p *Partition) SizeBytes() int64 { return p.log.State().SizeBytes() }

// Read is log.Log.Read with Kafka's errors.
func (p *Partition) Read(offset int64, maxBytes int, atLeastOne bool) (log.Range, error) {
	batches, err := p.log.Read(offset, maxBytes, atLeastOne)
	return batches, p.readError(err)
}

// ReadBefore is log.Log.ReadBefore with Kafka's errors.
func (p *Partition) ReadBefore(offset, limit int64, maxBytes int, atLeastOne bool) (log.Range, error) {
	batches, err := p.log.ReadBefore(offset, limit, maxBytes, atLeastOne)
	return batches, p.readError(err)
}

// ReadStable is log.Log.ReadStable with Kafka's errors.
func (p *Partition) ReadStable(offset, limit int64, maxBytes int, atLeastOne bool) (log.Range, []log.Abort, error) {
	batches, aborts, err := p.log.ReadStable(offset, limit, maxBytes, atLeastOne)
	return batches, aborts, p.readError(err)
}

// FirstAtOrAfter returns the first record whose timestamp is at least timestamp, or log.NoMoment.
func (p *Partition) FirstAtOrAfter(timestamp int64) (log.Moment, error) {
	moment, err := p.log.FirstAtOrAfter(timestamp)
	return moment, p.readError(err)
}

// Newest returns the first record with the highest timestamp, or log.NoMoment.
func (p *Partition) Newest() (log.Moment, error) {
	moment, err := p.log.Newest()
	return moment, p.readError(err)
}

func (p *Partition) readError(err error) error {
	switch {
	case err == nil:
		return nil
	case p.Err() != nil:
		return p.Err()
	case errors.Is(err, log.ErrOutOfRange):
		return protocol.Errorf(kerr.OffsetOutOfRange, "%v", err)
	}
	return protocol.Errorf(kerr.KafkaStorageError, "%v", err)
}

// RetainedStart returns where the partition starts once the segments outside keep are gone.
func (p *Partition) RetainedStart(keep log.Retention, nowMs int64) int64 {
	return p.log.RetainedStart(keep, nowMs)
}

// Watch adds a watcher, which must be comparable.
func (p *Partition) Watch(watcher Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, watcher)
}

// Unwatch undoes one call of Watch.
func (p *Partition) Unwatch(watcher Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.watchers, watcher); i >= 0 {
		p.watchers = slices.Delete(p.watchers, i, i+1)
	}
}

// Notify tells every watcher to look again.
func (p *Partition) Notify() { p.change(func() {}) }

func (p *Partition) close() { p.change(func() { p.closed = true }) }

// whileOpen keeps a late write in the background from bringing back a folder that a close has given up.
func (p *Partition) whileOpen(change func() error) error {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.closed {
		return errNotHere
	}
	return change()
}

func (p *Partition) change(mutate func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	mutate()
	for _, watcher := range p.watchers {
		watcher.Changed(p.id)
	}
}

// Result is the outcome of a write or a trim.
type Result struct {
	// BaseOffset is the first offset of the batch, also when it was a repeat, and -1 on an error.
	BaseOffset int64
	// MaxTimestamp is that of the batch as it is stored.
	MaxTimestamp int64
	LogStart     int64
	Err          error
}

// Refused is the result of an item that was not applied.
func Refused(err error) Result {
	return Result{BaseOffset: -1, MaxTimestamp: -1, LogStart: -1, Err: err}
}

func (p *Partition) refuse(err error) Result {
	result := Refused(err)
	result.LogStart, _ = p.log.Bounds()
	return result
}

func (p *Partition) written(baseOffset, maxTimestamp int64) Result {
	start, _ := p.log.Bounds()
	return Result{BaseOffset: baseOffset, MaxTimestamp: maxTimestamp, LogStart: start}
}

// append reports a refusal in the result, and a failure of the log as an error.
func (p *Partition) append(batch protocol.Batch, guard int64, at log.Placement) (Result, error) {
	if batch.IsControl() {
		return p.appendMarker(batch, guard, at)
	}
	if guard > 0 && !batch.IsTransactional() {
		if _, end := p.log.Bounds(); end+int64(batch.LastOffsetDelta())+1 != guard {
			return p.refuse(protocol.Errorf(kerr.OffsetOutOfRange, "the batch does not begin where the partition ends, at offset %d", end)), nil
		}
	}
	earlier, err := p.producers.check(batch)
	if earlier != nil {
		return p.written(earlier.baseOffset, earlier.maxTimestamp), nil
	}
	if err == nil {
		err = p.producers.checkTransaction(batch, guard)
	}
	if err != nil {
		return p.refuse(err), nil
	}
	begins := batch.IsTransactional() && batch.ProducerID() >= 0 && !p.producers[batch.ProducerID()].inTransaction()
	baseOffset, err := p.store(batch, at, begins)
	if err != nil {
		return Result{}, err
	}
	p.change(func() { p.producers.record(batch, baseOffset, at.NowMs) })
	return p.written(baseOffset, batch.MaxTimestamp()), nil
}

// store notes a batch's epoch, and the transaction that it begins, before any reader can find the batch.
func (p *Partition) store(batch protocol.Batch, at log.Placement, beginsTransaction bool) (int64, error) {
	_, end := p.log.Bounds()
	p.mu.Lock()
	p.epochs.record(at.LeaderEpoch, end)
	if beginsTransaction {
		p.open = append(p.open, end)
	}
	p.mu.Unlock()
	return p.log.Append(batch, at)
}
