package log

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// A cleaning maps the keys of the dirty records to their latest offsets, as far as its memory lasts. It then
// rewrites the segments up to there, oldest first, and swaps each result in as it is done. In that order every
// state on the way is sound: a tombstone or a marker goes only after the records that it ended.
//
// Each replica cleans when it sees fit, so a cleaned segment's files have a random part in their names.

// Cleaning is one pass over a log's full segments. It runs beside appends, and one at a time.
type Cleaning struct {
	Compaction
	NowMs int64
	// End comes from Need.
	End      int64
	MapBytes int64
	// LastBatches holds the base offsets of the producers' last batches, which are kept even when they are empty.
	LastBatches map[int64]struct{}
	// Pace is called before each read and write, and may wait. An error ends the cleaning.
	Pace func(bytes int, writing bool) error
	// Guard runs the creation of a file, or refuses to.
	Guard func(create func() error) error
	// Swap runs a change to the log in the writer's place, or refuses to. The change returns names as Trim does.
	Swap func(change func() (unneeded []string)) error
}

// Cleaned is what a cleaning did.
type Cleaned struct {
	// End is short of Cleaning.End when the keys did not all fit in memory.
	End                     int64
	BytesBefore, BytesAfter int64
	// MapBytes is the memory that the keys took, which is garbage by now.
	MapBytes int64
}

type cleaner struct {
	Cleaning
	log    *Log
	state  State // as the cleaning began
	result Cleaned

	keys   *keyMap
	window []byte
	kept   []bool
	// unended holds the producers that have a batch left of the transaction that is being read.
	unended map[int64]struct{}
}

// Clean drops the records before End that a later one replaces or that were aborted, and the tombstones and markers whose
// time is up. An error leaves the log sound, and is ErrOutOfRange when a trim has overtaken the cleaning.
func (l *Log) Clean(cleaning Cleaning) (Cleaned, error) {
	c := &cleaner{Cleaning: cleaning, log: l, state: l.State(), keys: newKeyMap(cleaning.MapBytes), unended: map[int64]struct{}{}}
	// A crash may have left the files of an earlier cleaning.
	strays, err := l.files.Strays(l.dir, c.state)
	if err == nil && len(strays) > 0 {
		err = c.Swap(func() []string { return strays })
	}
	if err == nil {
		err = c.mapKeys()
	}
	if err == nil {
		err = c.rewrite()
	}
	c.result.MapBytes = int64(len(c.keys.slots)) * keySlotBytes
	return c.result, err
}

var errMapFull = errors.New("the map of keys is full")

// mapKeys sets result.End, before which the map knows every dirty record.
func (c *cleaner) mapKeys() error {
	from := c.state.dirtyStart()
	c.result.End = max(from, c.End)
	for i, seg := range c.state.fullSegments() {
		if seg.baseOffset >= c.End || c.state.segmentEnd(i) <= from || from >= c.End {
			continue
		}
		err := c.scan(i, func(batch protocol.Batch, _ int64, abort *Abort) error {
			if batch.IsControl() || abort != nil || batch.LastOffset() < from {
				return nil
			}
			fits := true
			err := eachRecord(batch, func(record protocol.Record) bool {
				if fits = record.Offset < from || record.Key == nil || c.keys.put(record.Key, record.Offset); !fits {
					c.result.End = record.Offset
				}
				return fits
			})
			if !fits {
				return errMapFull
			}
			return err
		})
		if errors.Is(err, errMapFull) {
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func eachRecord(batch protocol.Batch, visit func(protocol.Record) bool) error {
	if err := batch.EachRecord(visit); err != nil {
		return fmt.Errorf("%w: the batch at offset %d: %w", storage.ErrCorrupt, batch.BaseOffset(), err)
	}
	return nil
}

func (c *cleaner) rewrite() error {
	sources := c.state.fullSegments()
	if past := slices.IndexFunc(sources, func(seg segment) bool { return seg.baseOffset >= c.result.End }); past >= 0 {
		sources = sources[:past]
	}
	for next := 0; next < len(sources); {
		var err error
		if next, err = c.rewriteFrom(sources, next); err != nil {
			return err
		}
	}
	return nil
}

// rewriteFrom makes one segment of sources[first] and those that fit with it, and returns the index after them.
func (c *cleaner) rewriteFrom(sources []segment, first int) (next int, err error) {
	out := newOutput(c, sources[first])
	defer func() { err = errors.Join(err, out.close()) }()
	// dropped is the latest batch, if it is gone. A segment ends in a batch with its last offset, or a reader would never get past it.
	var dropped protocol.Batch
	var droppedAt int64
	keep := func(batch protocol.Batch, position int64) error {
		if batch.IsTransactional() && !batch.IsControl() {
			c.unended[batch.ProducerID()] = struct{}{}
		}
		dropped = nil
		return out.add(batch, position)
	}
	for next = first; next < len(sources) && (next == first || out.fits(sources[next])); next++ {
		c.result.BytesBefore += sources[next].sizeBytes
		out.segment.writtenMs = sources[next].writtenMs
		err := c.scan(next, func(batch protocol.Batch, position int64, abort *Abort) error {
			left, err := c.sift(batch, abort, &out.segment)
			if err != nil {
				return err
			}
			if left == nil {
				left = batch.Emptied()
			}
			if next > first || !slices.Equal(left, batch) {
				position = rewritten
			}
			if _, last := c.LastBatches[batch.BaseOffset()]; left.RecordCount() == 0 && !last {
				dropped, droppedAt = left, position
				return nil
			}
			if abort != nil && left.IsControl() && left.RecordCount() > 0 {
				err = out.addAbort(*abort)
			}
			return errors.Join(err, keep(left, position))
		})
		if err != nil {
			return 0, err
		}
	}
	if dropped != nil {
		if err := keep(dropped, droppedAt); err != nil {
			return 0, err
		}
	}
	cleanedTo := c.state.cleanedTo
	if next == len(sources) {
		cleanedTo = c.result.End
	}
	c.result.BytesAfter += out.segment.sizeBytes
	return next, out.swapIn(c.state.segmentEnd(next-1), cleanedTo)
}

// sift returns what is left of a batch, or nil when no record is. It notes in into when that expires.
func (c *cleaner) sift(batch protocol.Batch, abort *Abort, into *segment) (protocol.Batch, error) {
	_, unended := c.unended[batch.ProducerID()]
	if batch.IsControl() {
		delete(c.unended, batch.ProducerID())
	}
	horizonMs := batch.DeleteHorizon()
	expired := horizonMs != protocol.NoHorizon && horizonMs <= c.NowMs
	switch {
	case batch.RecordCount() == 0 || batch.LastOffset() < c.state.Start:
		return nil, nil
	case batch.BaseOffset() >= c.result.End || batch.IsControl() && unended:
		return batch, nil
	case batch.IsControl() && expired, !batch.IsControl() && abort != nil:
		return nil, nil
	}

	c.kept = c.kept[:0]
	mortal, lifeMs := batch.IsControl(), c.TombstoneMs
	if batch.IsControl() {
		lifeMs = c.MarkerMs
	}
	if err := eachRecord(batch, func(record protocol.Record) bool {
		tombstone := record.Value == nil
		keep := batch.IsControl() || record.Offset >= c.result.End ||
			record.Key != nil && (!tombstone || !expired) && !c.keys.supersedes(record.Key, record.Offset)
		c.kept, mortal = append(c.kept, keep), mortal || keep && tombstone
		return true
	}); err != nil || !slices.Contains(c.kept, true) {
		return nil, err
	}
	// A tombstone's time starts only once the values before it are gone.
	mortal = mortal && batch.LastOffset() < c.result.End
	newHorizonMs := int64(protocol.NoHorizon)
	if mortal && horizonMs == protocol.NoHorizon {
		newHorizonMs = later(c.NowMs, lifeMs)
	}
	if newHorizonMs != protocol.NoHorizon || slices.Contains(c.kept, false) {
		var err error
		if batch, err = batch.Retain(c.kept, newHorizonMs); err != nil {
			return nil, err
		}
	}
	if horizonMs = batch.DeleteHorizon(); mortal && horizonMs > 0 && (into.expiresMs == 0 || horizonMs < into.expiresMs) {
		into.expiresMs = horizonMs
	}
	return batch, nil
}
