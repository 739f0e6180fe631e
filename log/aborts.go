package log

import (
	"encoding/binary"
	"slices"
	"sort"

	"github.com/sillage-io/sillage/storage"
)

const (
	abortBytes    = 32 + entryChecksumBytes
	abortsPerRead = 128
)

// Abort is an aborted transaction. Each segment lists those whose markers it holds, in a file of their own.
type Abort struct {
	ProducerID   int64
	FirstOffset  int64
	MarkerOffset int64
	// StableOffset is the last stable offset just after the marker: no later abort began before it.
	StableOffset int64
}

func (a *Abort) fields() [4]*int64 {
	return [...]*int64{&a.ProducerID, &a.FirstOffset, &a.MarkerOffset, &a.StableOffset}
}

func (a Abort) appendTo(dst []byte) []byte {
	start := len(dst)
	for _, field := range a.fields() {
		dst = binary.BigEndian.AppendUint64(dst, uint64(*field))
	}
	return sealEntry(dst, start)
}

func decodeAbort(encoded []byte) (abort Abort) {
	for i, field := range abort.fields() {
		*field = int64(binary.BigEndian.Uint64(encoded[8*i:]))
	}
	return abort
}

// RecordAbort lists an abort whose marker is the last batch appended.
func (l *Log) RecordAbort(abort Abort) error {
	active := &l.state.segments[len(l.state.segments)-1]
	if err := l.writeAt(l.path(*active, abortsSuffix), abort.appendTo(nil), active.aborts*abortBytes); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	active.addAbort(abort)
	return nil
}

func (s *segment) addAbort(abort Abort) {
	if s.aborts == 0 || abort.FirstOffset < s.firstAborted {
		s.firstAborted = abort.FirstOffset
	}
	s.aborts++
	s.lastAbortMarker = abort.MarkerOffset
}

// ReadStable is ReadBefore with the aborted transactions that overlap the batches. Asked for apart, the batches
// could come from before a cleaning and the aborts from after it, and aborted records would pass for committed.
func (l *Log) ReadStable(offset, limit int64, maxBytes int, atLeastOne bool) (Range, []Abort, error) {
	for {
		swaps := l.swaps.Load()
		batches, err := l.ReadBefore(offset, limit, maxBytes, atLeastOne)
		if err != nil || batches.Len() == 0 {
			return batches, nil, err
		}
		aborts, err := l.Aborted(offset, batches.Next)
		if err == nil && l.swaps.Load() == swaps {
			return batches, aborts, nil
		}
		if batches.Release(); err != nil {
			return Range{}, nil, err
		}
	}
}

// Aborted returns the aborted transactions that overlap the offsets from from up to to, in the order of their markers.
func (l *Log) Aborted(from, to int64) ([]Abort, error) {
	lists, err := l.pinAborts(from, to)
	defer func() {
		for _, list := range lists {
			list.file.release()
		}
	}()
	var found []Abort
	for _, list := range lists {
		if err == nil {
			found, err = list.appendOverlapping(found, from, to)
		}
	}
	return found, missingIsCorrupt(err)
}

// abortList is a segment's file of aborts, pinned.
type abortList struct {
	file  *handle
	count int64
}

func (l *Log) pinAborts(from, to int64) (lists []abortList, _ error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if from < l.state.Start {
		return nil, ErrOutOfRange
	}
	first := sort.Search(len(l.state.segments), func(i int) bool { return l.state.segmentEnd(i) > from })
	for _, seg := range l.state.segments[first:] {
		if seg.aborts == 0 || seg.lastAbortMarker < from || seg.firstAborted >= to {
			continue
		}
		file, err := l.files.acquire(l.path(seg, abortsSuffix), storage.Existing)
		if err != nil {
			return lists, l.files.suspectAfter(l.path(seg, abortsSuffix), err)
		}
		lists = append(lists, abortList{file, seg.aborts})
	}
	return lists, nil
}

// read fills entries from the one at first.
func (list abortList) read(entries []byte, first int64) error {
	if err := readFull(list.file, list.file.path, entries, first*abortBytes); err != nil {
		return err
	}
	for entry := range slices.Chunk(entries, abortBytes) {
		if !entryOK(entry) {
			return list.file.cache.corrupt(list.file.path, "an entry fails its checksum")
		}
	}
	return nil
}

func (list abortList) appendOverlapping(found []Abort, from, to int64) ([]Abort, error) {
	var buffer [abortsPerRead * abortBytes]byte
	next := int64(0)
	for high := list.count; high-next > abortsPerRead; {
		middle := (next + high) / 2
		if err := list.read(buffer[:abortBytes], middle); err != nil {
			return nil, err
		}
		if decodeAbort(buffer[:]).MarkerOffset < from {
			next = middle + 1
		} else {
			high = middle
		}
	}
	for ; next < list.count; next += abortsPerRead {
		chunk := buffer[:min(list.count-next, abortsPerRead)*abortBytes]
		if err := list.read(chunk, next); err != nil {
			return nil, err
		}
		for encoded := range slices.Chunk(chunk, abortBytes) {
			abort := decodeAbort(encoded)
			if abort.MarkerOffset >= from && abort.FirstOffset < to {
				found = append(found, abort)
			}
			if abort.StableOffset >= to {
				return found, nil
			}
		}
	}
	return found, nil
}
