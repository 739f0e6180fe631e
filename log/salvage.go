package log

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// Offsets is a range, with both ends in it.
type Offsets struct{ First, Last int64 }

// salvage passes on what is sound of one segment.
type salvage struct {
	StoredSegment
	epochAt func(int64) (int32, bool)
	aborts  []Abort
	keep    func(protocol.Batch) error

	next    int64 // the offset after the last batch kept
	givenUp []Offsets
}

// Salvage replaces the segment that has the named file with one of a new name, which holds what is sound of it and ends
// at the same offset. It returns the offsets that are given up. The log must not be in use. With dryRun, nothing changes.
func (l *Log) Salvage(ctx context.Context, name string, m Mending, dryRun bool) (givenUp []Offsets, err error) {
	i := l.state.find(name)
	if i < 0 {
		return nil, nil
	}
	segments := l.state.Stored(l.files.fs, l.dir)[:i+1]
	s := &salvage{StoredSegment: segments[i], epochAt: m.EpochAt, keep: func(protocol.Batch) error { return nil }}
	if s.aborts = s.Aborts(func(Damage) {}); int64(len(s.aborts)) < s.AbortCount {
		derived, err := deriveAborts(ctx, segments)
		if err != nil {
			return nil, err
		}
		s.aborts = inMarkerOrder(derived.needed)
	}
	if dryRun {
		err = s.run(ctx)
		return s.givenUp, err
	}
	if err := l.files.fs.MkdirAll(l.dir); err != nil {
		return nil, err
	}
	out := newOutput(&cleaner{log: l, state: l.State(), Cleaning: Cleaning{Guard: m.Guard, Swap: m.Swap, Pace: func(bytes int, _ bool) error { return m.Room(bytes) }}}, s.segment)
	defer func() { err = errors.Join(err, out.close()) }()
	out.same, out.segment.writtenMs, out.segment.expiresMs = false, s.segment.writtenMs, s.segment.expiresMs
	s.keep = func(batch protocol.Batch) error { return out.add(batch, rewritten) }
	err = s.run(ctx)
	for _, abort := range s.aborts {
		err = errors.Join(err, out.addAbort(abort))
	}
	if err == nil && i == len(l.state.segments)-1 {
		err = l.Roll() // Only a segment with its first name takes appends.
	}
	if err == nil {
		err = out.swapIn(s.End, l.state.cleanedTo)
	}
	return s.givenUp, err
}

func (s *salvage) run(ctx context.Context) error {
	found, err := s.Examine(ctx, s.epochAt)
	if err != nil {
		return err
	}
	found = slices.DeleteFunc(found, func(damage Damage) bool { return filepath.Ext(damage.Path) != batchesSuffix })
	soundFrom := int64(0)
	passDamage := func(upTo int64) (err error) {
		for ; len(found) > 0 && found[0].Position <= upTo && err == nil; found = found[1:] {
			soundFrom, err = found[0].end, s.pass(found[0])
		}
		return err
	}
	err = s.Walk(ctx, func(batch protocol.Batch, position int64) error {
		if err := passDamage(position); err != nil || position < soundFrom {
			return err
		}
		return s.add(batch)
	}, func(Damage) {})
	if err == nil {
		err = passDamage(math.MaxInt64)
	}
	if err != nil || s.next == s.End {
		return err
	}
	// A segment ends in a batch with its last offset, or a reader would never get past it.
	return s.add(s.stamp(protocol.NewBatch([]protocol.Record{{Timestamp: s.MaxTimestamp}}).Emptied(), s.End-1))
}

func (s *salvage) add(batch protocol.Batch) error {
	s.next = batch.LastOffset() + 1
	return s.keep(batch)
}

func (s *salvage) stamp(batch protocol.Batch, offset int64) protocol.Batch {
	batch.SetBaseOffset(offset)
	if epoch, known := s.epochAt(offset); known {
		batch.SetLeaderEpoch(epoch)
	}
	return batch
}

// pass keeps a batch of which only the offset or the epoch was damaged, and else gives the stretch up.
func (s *salvage) pass(damage Damage) error {
	if batch := s.read(damage); batch.ChecksumOK() && batch.Size() == len(batch) && int64(batch.LastOffsetDelta()) == damage.LastOffset-damage.FirstOffset {
		return s.add(s.stamp(batch, damage.FirstOffset))
	}
	if n := len(s.givenUp); n > 0 && s.givenUp[n-1].Last+1 >= damage.FirstOffset {
		s.givenUp[n-1].Last = damage.LastOffset
	} else {
		s.givenUp = append(s.givenUp, Offsets{damage.FirstOffset, damage.LastOffset})
	}
	// Without its marker, a consumer would take the producer's next transaction for aborted too.
	for _, abort := range s.aborts {
		if abort.MarkerOffset >= damage.FirstOffset && abort.MarkerOffset <= damage.LastOffset && abort.MarkerOffset >= s.next {
			if err := s.add(s.stamp(protocol.MarkerBatch(protocol.Marker{ProducerID: abort.ProducerID}, s.MaxTimestamp), abort.MarkerOffset)); err != nil {
				return err
			}
		}
	}
	return nil
}

// read returns a damaged stretch that could be one batch, or nil.
func (s *salvage) read(damage Damage) protocol.Batch {
	if damage.end-damage.Position > s.segment.largestBatch {
		return nil
	}
	file, err := s.fs.Open(s.Path, storage.Existing)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	batch := make(protocol.Batch, damage.end-damage.Position)
	if readFull(file, s.Path, batch, damage.Position) != nil {
		return nil
	}
	return batch
}
