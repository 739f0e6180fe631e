package log

import (
	"errors"
	"fmt"
	"io/fs"
	"sort"
	"sync"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// ErrOutOfRange reports an offset before the log's start or past its end.
var ErrOutOfRange = errors.New("the offset is outside the log")

// errReplaced tells a reader to start again, because a cleaning has taken the index of its segment away.
var errReplaced = errors.New("the segment was replaced")

// segmentView is a segment as it was at one moment, with its file pinned.
type segmentView struct {
	segment
	log     *Log
	end     int64
	swaps   int64
	pending []indexEntry
	file    *handle
	// from is where the sound batches resume, if the segment has damage before them.
	from indexEntry
}

// viewAt pins the segment that holds offset. It returns nil at the end of the log.
func (l *Log) viewAt(offset int64) (*segmentView, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if offset < l.state.Start || offset > l.state.End {
		return nil, ErrOutOfRange
	}
	if offset == l.state.End {
		return nil, nil
	}
	segments := l.state.segments
	i := sort.Search(len(segments), func(i int) bool { return l.state.segmentEnd(i) > offset })
	view := &segmentView{segment: segments[i], log: l, end: l.state.segmentEnd(i), swaps: l.swaps.Load()}
	if i == len(segments)-1 {
		view.pending = l.pending
	}
	err := view.avoidDamage(offset)
	if err != nil {
		return nil, err
	}
	if view.file, err = l.files.acquire(l.path(view.segment, batchesSuffix), storage.Existing); err != nil {
		return nil, l.files.suspectAfter(l.path(view.segment, batchesSuffix), err)
	}
	return view, nil
}

// explain tells an index that was trimmed or cleaned away under a reader from one that is lost.
func (v *segmentView) explain(err error) error {
	if start, _ := v.log.Bounds(); err != nil && start >= v.end {
		return ErrOutOfRange
	}
	if err != nil && v.log.swaps.Load() != v.swaps {
		return errReplaced
	}
	return v.log.files.suspectAfter(v.file.path, err)
}

func missingIsCorrupt(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %w", storage.ErrCorrupt, err)
	}
	return err
}

type scanBuffer [indexIntervalBytes + protocol.BatchHeaderSize]byte

var scanBuffers = sync.Pool{New: func() any { return new(scanBuffer) }}

// located is a batch's place in its segment.
type located struct {
	position, sizeBytes, baseOffset, lastOffset int64
}

// find returns the first batch that is wanted, looking from the last index entry that is notPast it.
// When there is none, the position is the segment's size.
func (v *segmentView) find(notPast func(indexEntry) bool, wanted func(header protocol.Batch, position int64) bool) (located, error) {
	entry, err := v.floor(func(entry indexEntry) bool { return entry.position < v.sizeBytes && notPast(entry) })
	if err != nil {
		return located{}, v.explain(err)
	}
	if entry.position < v.from.position {
		entry = v.from
	}
	if entry.position < 0 || entry.position >= v.sizeBytes {
		return located{}, v.badIndex(entry)
	}
	buffer := scanBuffers.Get().(*scanBuffer)
	defer scanBuffers.Put(buffer)
	var window []byte
	for position, next := entry.position, entry.offset; position < v.sizeBytes; {
		if len(window) < protocol.BatchHeaderSize {
			window = buffer[:min(int64(len(buffer)), v.sizeBytes-position)]
			if err := readFull(v.file, v.file.path, window, position); err != nil {
				return located{}, err
			}
		}
		header := protocol.Batch(window)
		if len(header) < protocol.BatchHeaderSize || header.Size() < protocol.BatchHeaderSize ||
			position+int64(header.Size()) > v.sizeBytes || header.BaseOffset() < next || v.cleaning == 0 && header.BaseOffset() > next || header.LastOffset() >= v.end {
			return located{}, v.log.files.corrupt(v.file.path, "no batch is at byte %d", position)
		}
		if position == entry.position && position > v.from.position && header.BaseOffset() != entry.offset {
			return located{}, v.badIndex(entry)
		}
		if wanted(header, position) {
			return located{position, int64(header.Size()), header.BaseOffset(), header.LastOffset()}, nil
		}
		position, next = position+int64(header.Size()), header.LastOffset()+1
		window = window[min(header.Size(), len(window)):]
	}
	return located{position: v.sizeBytes, baseOffset: v.end, lastOffset: v.end - 1}, nil
}

// badIndex reports an entry that would make a reader skip records.
func (v *segmentView) badIndex(entry indexEntry) error {
	return v.log.files.corrupt(v.file.path, "its index has offset %d at byte %d, where it is not", entry.offset, entry.position)
}
