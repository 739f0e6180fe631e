package log

import (
	"context"
	"fmt"
	"math"

	"github.com/sillage-io/sillage/protocol"
)

// Verify checks a log's segments against their checksums and digests, and compares their offsets,
// leader epochs, indexes and aborts with what the batches imply. epochAt says in which epoch an offset was written, if
// that is known. Verify returns the number of records in the sound batches, and fails only when ctx ends.
func Verify(ctx context.Context, segments []StoredSegment, epochAt func(offset int64) (int32, bool), report func(Damage)) (records int64, _ error) {
	v := verifier{epochAt: epochAt, report: report, open: openTransactions{}, completeFrom: math.MaxInt64}
	for _, s := range segments {
		if err := v.verify(ctx, s); err != nil {
			return v.records, err
		}
	}
	return v.records, nil
}

type verifier struct {
	epochAt func(int64) (int32, bool)
	report  func(Damage)
	records int64
	open    openTransactions
	// completeFrom is the offset since which neither cleaning nor damage has taken a batch away.
	completeFrom int64
}

// A seenMarker is a control batch, and what the batches before it imply for its entry among the aborts.
type seenMarker struct {
	producerID, offset int64
	mayAbort, aborts   bool
	// first is the transaction's first record that is still there, or -1. stable bounds Abort.StableOffset.
	first, stable int64
}

func (v *verifier) verify(ctx context.Context, s StoredSegment) error {
	if v.completeFrom = min(v.completeFrom, s.BaseOffset); s.Cleaned {
		v.completeFrom = s.End
	}
	rebuilt, next, sound, stampsOK := newSegment(s.BaseOffset, 0), s.BaseOffset, true, true
	var index []IndexEntry
	var markers []seenMarker
	err := s.Walk(ctx, func(batch protocol.Batch, position int64) error {
		if epoch, known := v.epochAt(batch.BaseOffset()); known && epoch != batch.LeaderEpoch() {
			stampsOK = false
			problem := fmt.Sprintf("a batch has leader epoch %d, and was written in %d", batch.LeaderEpoch(), epoch)
			v.report(Damage{s.Path, position, batch.BaseOffset(), batch.LastOffset(), problem, position + int64(len(batch))})
		}
		if rebuilt.add(batch, batch.BaseOffset(), batch.LeaderEpoch()) {
			index = append(index, rebuilt.lastEntry.exported())
		}
		if s.Cleaned && (batch.BaseOffset() > next || batch.RecordCount() == 0 && !batch.IsTransactional()) {
			clear(v.open) // A repair may have given up a marker here.
		}
		next = batch.LastOffset() + 1
		if marker, isMarker := v.open.follow(batch); isMarker {
			markers = append(markers, marker)
		} else {
			v.records += int64(batch.RecordCount())
		}
		return nil
	}, func(damage Damage) {
		sound = false
		v.report(damage)
	})
	if err != nil {
		return err
	}
	if sound && stampsOK && rebuilt.digest != s.segment.digest {
		sound = false
		v.report(s.whole(batchesSuffix, 0, "%v", errBadDigest))
	}
	storedIndex, aborts := s.Index(v.report), s.Aborts(v.report)
	if !sound { // There is nothing to compare the other files with.
		v.completeFrom = s.End
		clear(v.open)
		return nil
	}
	if int64(len(storedIndex)) == s.Indexed {
		v.compareIndex(s, storedIndex, index)
	}
	if int64(len(aborts)) == s.AbortCount {
		v.compareAborts(s, aborts, markers)
	}
	return nil
}

// openTransactions holds, by producer, the first record seen of a transaction that has no marker yet.
type openTransactions map[int64]int64

// follow takes a log's batches in order.
func (open openTransactions) follow(batch protocol.Batch) (_ seenMarker, isMarker bool) {
	if !batch.IsControl() {
		if _, begun := open[batch.ProducerID()]; !begun && batch.IsTransactional() && batch.RecordCount() > 0 {
			open[batch.ProducerID()] = batch.BaseOffset()
		}
		return seenMarker{}, false
	}
	marker, emptied := batch.Marker()
	seen := seenMarker{producerID: batch.ProducerID(), offset: batch.BaseOffset(), first: -1, stable: batch.BaseOffset() + 1}
	seen.mayAbort = emptied != nil || !marker.Commit
	if first, begun := open[seen.producerID]; begun {
		seen.first, seen.aborts = first, emptied == nil && !marker.Commit
		delete(open, seen.producerID)
	}
	for _, first := range open {
		seen.stable = min(seen.stable, first)
	}
	return seen, true
}

// compareIndex reports one stretch, from the first wrong entry to the last.
func (v *verifier) compareIndex(s StoredSegment, stored, rebuilt []IndexEntry) {
	if int64(len(rebuilt)) != s.Indexed {
		v.report(s.whole(indexSuffix, 0, "the checkpoint counts %d entries, and the batches need %d", s.Indexed, len(rebuilt)))
		return
	}
	var damage *Damage
	for i, entry := range stored {
		if entry == rebuilt[i] {
			continue
		}
		if damage == nil {
			damage = &Damage{Path: s.pathOf(indexSuffix), Position: int64(i) * indexEntryBytes, FirstOffset: rebuilt[i].Offset, Problem: "the index does not match the batches"}
		}
		if damage.LastOffset = s.End - 1; i+1 < len(rebuilt) {
			damage.LastOffset = rebuilt[i+1].Offset - 1
		}
	}
	if damage != nil {
		v.report(*damage)
	}
}

// compareAborts reports the first fault, after which the two lists cannot be told to match.
func (v *verifier) compareAborts(s StoredSegment, aborts []Abort, markers []seenMarker) {
	next := 0
	for _, m := range markers {
		listed, first := next < len(aborts) && aborts[next].MarkerOffset == m.offset, m.first
		if first < 0 {
			first = m.offset
		}
		if listed && !v.explains(aborts[next], m, first) || !listed && m.aborts {
			v.report(Damage{s.pathOf(abortsSuffix), int64(next) * abortBytes, first, m.offset, "the list of aborted transactions does not match the batches", 0})
			return
		}
		if listed {
			next++
		}
	}
	if next < len(aborts) {
		v.report(s.whole(abortsSuffix, int64(next)*abortBytes, "an aborted transaction is listed that has no marker"))
	}
}

func (v *verifier) explains(abort Abort, m seenMarker, first int64) bool {
	beganOutOfSight := abort.FirstOffset >= 0 && abort.FirstOffset < min(first, v.completeFrom)
	return m.mayAbort && abort.ProducerID == m.producerID && (abort.FirstOffset == first || beganOutOfSight) &&
		abort.StableOffset >= 0 && abort.StableOffset <= m.stable
}
