package partition

import (
	"cmp"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
)

// NoGuard lets a transactional batch or a marker through whatever came before it.
const NoGuard = -1

// FirstGuard is a guard of 0 that also holds a producer whom the partition does not know to sequence 0.
// It suits those who start again from 0 in each transaction, and so cannot have been forgotten halfway.
const FirstGuard = -2

// noTransaction stands in for the first offset of a transaction when none is open.
const noTransaction = -1

// lastMarker is what a partition remembers of the marker that ended a producer's last transaction.
type lastMarker struct {
	end              int64 // the offset after it, or 0 when there was none
	coordinatorEpoch int32
	serial           int64
}

// Producer is what a partition knows of one producer.
type Producer struct {
	ID    int64
	Epoch int16
	// LastSequence is -1 when it has written no records in this epoch.
	LastSequence int32
	// LastTimestamp is that of its last batch.
	LastTimestamp int64
	// CoordinatorEpoch is that of its last marker, or -1.
	CoordinatorEpoch int32
	// TransactionStart is the first offset of its open transaction, or -1.
	TransactionStart int64
	// Guard changes with each marker. See Write.Guard.
	Guard int64
	// AbortedEnd is the offset after the last marker that aborted records of it, or 0. Unlike Aborted, it outlasts compaction.
	AbortedEnd int64
}

func (known *producer) describe(id int64) Producer {
	return Producer{
		ID: id, Epoch: known.epoch, LastSequence: known.lastSequence(), LastTimestamp: known.lastTimestamp,
		CoordinatorEpoch: known.marker.coordinatorEpoch, TransactionStart: known.transactionStart, Guard: known.marker.end,
		AbortedEnd: known.abortedEnd,
	}
}

// Producer describes one producer. One that the partition does not know has epoch -1.
func (p *Partition) Producer(id int64) Producer {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if known := p.producers[id]; known != nil {
		return known.describe(id)
	}
	return newProducer(-1).describe(id)
}

// Producers describes all the producers that the partition knows, by id.
func (p *Partition) Producers() []Producer {
	p.mu.RLock()
	defer p.mu.RUnlock()
	all := make([]Producer, 0, len(p.producers))
	for id, known := range p.producers {
		all = append(all, known.describe(id))
	}
	slices.SortFunc(all, func(a, b Producer) int { return cmp.Compare(a.ID, b.ID) })
	return all
}

// LastStable returns the offset before which every transaction has ended.
func (p *Partition) LastStable() int64 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	start, end := p.log.Bounds()
	if len(p.open) == 0 {
		return end
	}
	return max(start, p.open[0])
}

// Aborted is log.Log.Aborted with Kafka's errors. It is complete for offsets before LastStable.
func (p *Partition) Aborted(from, to int64) ([]log.Abort, error) {
	aborts, err := p.log.Aborted(from, to)
	return aborts, p.readError(err)
}

// transactionStarts returns the first offsets of the open transactions, in order.
func (ps producers) transactionStarts() (starts []int64) {
	for _, known := range ps {
		if known.inTransaction() {
			starts = append(starts, known.transactionStart)
		}
	}
	slices.Sort(starts)
	return starts
}

// checkTransaction says why a batch of records does not fit its producer's transaction.
func (ps producers) checkTransaction(batch protocol.Batch, guard int64) error {
	id, markerEnd := batch.ProducerID(), int64(0)
	known := ps[id]
	if known != nil {
		markerEnd = known.marker.end
	}
	switch {
	case !batch.IsTransactional() && known.inTransaction():
		return protocol.Errorf(kerr.InvalidTxnState, "producer %d has an open transaction, and wrote outside it", id)
	case guard == FirstGuard && known == nil && batch.BaseSequence() != 0:
		return errOutOfOrder(id, batch.BaseSequence(), 0)
	case batch.IsTransactional() && guard != NoGuard && max(guard, 0) != markerEnd:
		return protocol.Errorf(kerr.InvalidTxnState, "the transaction of producer %d ended before this write", id)
	}
	return nil
}

// checkMarker reports whether a marker has been written already, or why it cannot be.
func (known *producer) checkMarker(marker protocol.Marker, serial int64) (repeated bool, _ error) {
	switch {
	case known == nil:
	case serial != NoGuard && marker.CoordinatorEpoch == known.marker.coordinatorEpoch && serial <= known.marker.serial:
		return true, nil
	case marker.ProducerEpoch < known.epoch:
		return false, errOldEpoch(marker.ProducerID, marker.ProducerEpoch, known.epoch)
	case marker.CoordinatorEpoch < known.marker.coordinatorEpoch:
		return false, protocol.Errorf(kerr.TransactionCoordinatorFenced,
			"the marker comes from coordinator epoch %d, and producer %d has had one from %d", marker.CoordinatorEpoch, marker.ProducerID, known.marker.coordinatorEpoch)
	}
	return false, nil
}

// appendMarker is append for a control batch.
func (p *Partition) appendMarker(batch protocol.Batch, serial int64, at log.Placement) (Result, error) {
	marker, err := batch.Marker()
	if err != nil {
		return p.refuse(err), nil
	}
	known := p.producers[marker.ProducerID]
	switch repeated, err := known.checkMarker(marker, serial); {
	case err != nil:
		return p.refuse(err), nil
	case repeated:
		return p.written(known.marker.end-1, batch.MaxTimestamp()), nil
	}
	offset, err := p.store(batch, at, false)
	if err != nil {
		return Result{}, err
	}
	stillOpen := p.open
	if known.inTransaction() {
		i, _ := slices.BinarySearch(p.open, known.transactionStart)
		stillOpen = slices.Concat(p.open[:i], p.open[i+1:])
	}
	// The abort is listed before the last stable offset passes it.
	if known.inTransaction() && !marker.Commit {
		abort := log.Abort{ProducerID: marker.ProducerID, FirstOffset: known.transactionStart, MarkerOffset: offset, StableOffset: offset + 1}
		if len(stillOpen) > 0 {
			abort.StableOffset = stillOpen[0]
		}
		if err := p.log.RecordAbort(abort); err != nil {
			return Result{}, err
		}
	}
	p.change(func() {
		known := p.producers.touch(batch, at.NowMs)
		if known.inTransaction() && !marker.Commit {
			known.abortedEnd = offset + 1
		}
		// A marker without a serial leaves the last one in force.
		if marker.CoordinatorEpoch == known.marker.coordinatorEpoch {
			serial = max(serial, known.marker.serial)
		}
		known.transactionStart, known.marker = noTransaction, lastMarker{offset + 1, marker.CoordinatorEpoch, serial}
		p.open = stillOpen
	})
	return p.written(offset, batch.MaxTimestamp()), nil
}

// QuietestTransactionMs returns the earliest time at which an open transaction last wrote, if any is open.
func (p *Partition) QuietestTransactionMs() (writtenMs int64, open bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if len(p.open) == 0 {
		return 0, false
	}
	writtenMs = math.MaxInt64
	for _, known := range p.producers {
		if known.inTransaction() {
			writtenMs = min(writtenMs, known.writtenMs)
		}
	}
	return writtenMs, true
}
