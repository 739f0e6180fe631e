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
	epoch     int16
	writtenMs int64
	recent    []writtenBatch // oldest first, never empty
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
		return nil, protocol.Errorf(kerr.InvalidProducerEpoch, "producer %d wrote with epoch %d, and is at epoch %d", id, epoch, known.epoch)
	}
	expected := int32(0)
	if epoch == known.epoch {
		for i, written := range known.recent {
			if written.firstSequence == sequence && written.lastSequence == advance(sequence, batch.LastOffsetDelta()) {
				return &known.recent[i], nil
			}
		}
		expected = advance(known.recent[len(known.recent)-1].lastSequence, 1)
	}
	if sequence != expected {
		return nil, protocol.Errorf(kerr.OutOfOrderSequenceNumber, "producer %d wrote sequence %d, and %d comes next", id, sequence, expected)
	}
	return nil, nil
}

func (ps *producers) record(batch protocol.Batch, baseOffset, nowMs int64) {
	id, sequence := batch.ProducerID(), batch.BaseSequence()
	if id < 0 {
		return
	}
	known := (*ps)[id]
	if known == nil || known.epoch != batch.ProducerEpoch() {
		known = &producer{epoch: batch.ProducerEpoch()}
		ps.put(id, known)
	}
	if len(known.recent) == rememberedBatches {
		known.recent = slices.Delete(known.recent, 0, 1)
	}
	known.writtenMs = nowMs
	known.recent = append(known.recent, writtenBatch{sequence, advance(sequence, batch.LastOffsetDelta()), baseOffset, batch.MaxTimestamp()})
}

func (ps *producers) put(id int64, state *producer) {
	if *ps == nil {
		*ps = producers{}
	}
	(*ps)[id] = state
}

func (ps producers) expire(beforeMs int64) {
	maps.DeleteFunc(ps, func(_ int64, known *producer) bool { return known.writtenMs < beforeMs })
}

// HasProducerIdleSince reports whether some producer last wrote before the given time.
func (p *Partition) HasProducerIdleSince(beforeMs int64) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, known := range p.producers {
		if known.writtenMs < beforeMs {
			return true
		}
	}
	return false
}
