package partition

import (
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

// rememberedBatches matches the five requests that an idempotent producer may have in flight.
const rememberedBatches = 5

// producers holds the idempotent producers that have written to a partition, by id.
type producers map[int64]*producer

type producer struct {
	epoch         int16
	writtenMs     int64
	lastTimestamp int64
	recent        []writtenBatch // of this epoch, oldest first

	transactionStart int64
	marker           lastMarker
	abortedEnd       int64 // the offset after the last marker that aborted records of it, or 0
}

func newProducer(epoch int16) *producer {
	return &producer{epoch: epoch, transactionStart: noTransaction, marker: lastMarker{coordinatorEpoch: -1, serial: NoGuard}}
}

func (known *producer) inTransaction() bool {
	return known != nil && known.transactionStart != noTransaction
}

func (known *producer) idleSince(beforeMs int64) bool {
	return known.writtenMs < beforeMs && !known.inTransaction()
}

func (known *producer) lastSequence() int32 {
	if len(known.recent) == 0 {
		return -1
	}
	return known.recent[len(known.recent)-1].lastSequence
}

func errOldEpoch(id int64, epoch, current int16) error {
	return protocol.Errorf(kerr.InvalidProducerEpoch, "producer %d wrote with epoch %d, and is at epoch %d", id, epoch, current)
}

func errOutOfOrder(id int64, sequence, expected int32) error {
	return protocol.Errorf(kerr.OutOfOrderSequenceNumber, "producer %d wrote sequence %d, and %d comes next", id, sequence, expected)
}

type writtenBatch struct {
	firstSequence, lastSequence int32
	baseOffset, maxTimestamp    int64
}

// advance adds to a sequence number, which wraps to 0 after the largest int32.
func advance(sequence, by int32) int32 { return (sequence + by) & math.MaxInt32 }

// check returns the earlier write when batch repeats one, or why batch cannot be written.
func (ps producers) check(batch protocol.Batch) (*writtenBatch, error) {
	id, epoch, sequence := batch.ProducerID(), batch.ProducerEpoch(), batch.BaseSequence()
	known := ps[id]
	if known == nil {
		return nil, nil
	}
	if epoch < known.epoch {
		return nil, errOldEpoch(id, epoch, known.epoch)
	}
	if sequence < 0 {
		return nil, nil // A coordinator writes a transaction's offsets without sequence numbers.
	}
	expected := int32(0)
	if epoch == known.epoch {
		for i, written := range known.recent {
			if written.firstSequence == sequence && written.lastSequence == advance(sequence, batch.LastOffsetDelta()) {
				return &known.recent[i], nil
			}
		}
		expected = advance(known.lastSequence(), 1)
	}
	if sequence != expected {
		return nil, errOutOfOrder(id, sequence, expected)
	}
	return nil, nil
}

// touch notes that a batch was written, and returns its producer.
func (ps *producers) touch(batch protocol.Batch, nowMs int64) *producer {
	known := (*ps)[batch.ProducerID()]
	if known == nil {
		known = newProducer(batch.ProducerEpoch())
		ps.put(batch.ProducerID(), known)
	}
	if known.epoch != batch.ProducerEpoch() {
		known.epoch, known.recent = batch.ProducerEpoch(), known.recent[:0]
	}
	known.writtenMs, known.lastTimestamp = nowMs, batch.MaxTimestamp()
	return known
}

func (ps *producers) record(batch protocol.Batch, baseOffset, nowMs int64) {
	if batch.ProducerID() < 0 {
		return
	}
	known, sequence := ps.touch(batch, nowMs), batch.BaseSequence()
	if batch.IsTransactional() && !known.inTransaction() {
		known.transactionStart = baseOffset
	}
	if sequence < 0 {
		return
	}
	if len(known.recent) == rememberedBatches {
		known.recent = slices.Delete(known.recent, 0, 1)
	}
	known.recent = append(known.recent, writtenBatch{sequence, advance(sequence, batch.LastOffsetDelta()), baseOffset, batch.MaxTimestamp()})
}

func (ps *producers) put(id int64, state *producer) {
	if *ps == nil {
		*ps = producers{}
	}
	(*ps)[id] = state
}

func (ps producers) expire(beforeMs int64) {
	maps.DeleteFunc(ps, func(_ int64, known *producer) bool { return known.idleSince(beforeMs) })
}

// HasProducerIdleSince reports whether some producer last wrote before the given time, and has no open transaction.
func (p *Partition) HasProducerIdleSince(beforeMs int64) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, known := range p.producers {
		if known.idleSince(beforeMs) {
			return true
		}
	}
	return false
}
