package log

import (
	"errors"

	"github.com/sillage-io/sillage/protocol"
)

// Moment is a record's place in offsets and in time.
type Moment struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// NoMoment is the answer when no record fits.
var NoMoment = Moment{Offset: -1, Timestamp: -1, LeaderEpoch: -1}

// FirstAtOrAfter returns the first record whose timestamp is at least timestamp.
func (l *Log) FirstAtOrAfter(timestamp int64) (Moment, error) {
	for from := int64(0); ; {
		offset, ok := l.firstCandidate(from, timestamp)
		if !ok {
			return NoMoment, nil
		}
		moment, next, err := l.searchBatch(offset, timestamp)
		if errors.Is(err, ErrOutOfRange) || errors.Is(err, errReplaced) {
			continue // The start moved meanwhile, or the segment was cleaned.
		}
		if err != nil || moment != NoMoment {
			return moment, err
		}
		from = next
	}
}

// Newest returns the first record that has the highest timestamp.
func (l *Log) Newest() (Moment, error) {
	highest := int64(-1)
	for _, seg := range l.State().segments {
		highest = max(highest, seg.maxTimestamp)
	}
	if highest < 0 {
		return NoMoment, nil
	}
	moment, err := l.FirstAtOrAfter(highest)
	if err != nil || moment != NoMoment {
		return moment, err
	}
	// The record was before the start, in a segment that is partly kept, or was cleaned out of its batch. Bisect for the highest one left.
	for low, high := int64(0), highest-1; low <= high; {
		middle := low + (high-low)/2
		found, err := l.FirstAtOrAfter(middle)
		switch {
		case err != nil:
			return NoMoment, err
		case found == NoMoment:
			high = middle - 1
		default:
			moment, low = found, found.Timestamp+1
		}
	}
	return moment, nil
}

// firstCandidate returns the first offset from which a segment may hold timestamp or a later one.
func (l *Log) firstCandidate(from, timestamp int64) (int64, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	from = max(from, l.state.Start)
	for i, seg := range l.state.segments {
		if seg.maxTimestamp >= timestamp && l.state.segmentEnd(i) > from {
			return max(from, seg.baseOffset), true
		}
	}
	return 0, false
}

// searchBatch looks in the first batch from offset on that reaches timestamp, and returns the offset after it.
func (l *Log) searchBatch(offset, timestamp int64) (moment Moment, next int64, err error) {
	view, err := l.viewAt(offset)
	if view == nil {
		return NoMoment, offset, err
	}
	defer view.file.release()
	found, err := view.find(
		func(entry indexEntry) bool { return entry.maxTimestampBefore < timestamp || entry.offset <= offset },
		func(header protocol.Batch, _ int64) bool {
			return header.MaxTimestamp() >= timestamp && header.LastOffset() >= offset
		})
	if err != nil || found.sizeBytes == 0 {
		return NoMoment, view.end, err
	}
	batch := make(protocol.Batch, found.sizeBytes)
	if err := readFull(view.file, view.file.path, batch, found.position); err != nil {
		return NoMoment, 0, err
	}
	if !batch.ChecksumOK() {
		return NoMoment, 0, l.files.corrupt(view.file.path, "the batch at byte %d fails its checksum", found.position)
	}
	moment = NoMoment
	err = batch.EachRecord(func(record protocol.Record) bool {
		if record.Offset >= offset && record.Timestamp >= timestamp {
			moment = Moment{record.Offset, record.Timestamp, batch.LeaderEpoch()}
		}
		return moment == NoMoment
	})
	return moment, found.lastOffset + 1, err
}
