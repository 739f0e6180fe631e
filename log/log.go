// Package log keeps one partition's committed record batches in segment files.
//
// A log never syncs. Its owner stores a State once the files behind it are
// synced, and after a crash repeats the appends that followed. The same appends
// give the same bytes in the same files on every replica, so a replica catches
// up by copying the ends of files. Cleaning is each replica's own affair: it
// replaces full segments with files of new names.
//
// It is not offered to other programs.
package log

import (
	"encoding/binary"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// stampBytes covers the fields of a batch header that the log assigns, which the checksum leaves out.
const stampBytes = 16

// Log is one partition's segments. One goroutine changes it while any number read.
type Log struct {
	files *Files
	dir   string

	// mu guards state and pending against readers; the writer reads them without it.
	mu      sync.RWMutex
	state   State
	pending []indexEntry // of the last segment, not yet in its index file

	activePath  string // empty until the files have been cut back to state
	changedFrom int64  // the End of the last Capture
	tail        *tail
	stamp       [stampBytes]byte

	swaps   atomic.Int64 // how often a cleaning has replaced segments
	renamed bool         // whether it has since the last Capture

	oldBefore  atomic.Int64 // records before this offset are not among the newest bytes, which stay in the page cache
	lateReadAt atomic.Pointer[time.Time]
}

// Placement says where and when a batch is appended.
type Placement struct {
	LeaderEpoch  int32
	NowMs        int64
	SegmentBytes int32
	SegmentMs    int64
}

// Open returns the log in dir as state describes it. It touches no file.
func Open(files *Files, dir string, state State) *Log {
	state.segments = slices.Clone(state.segments)
	return &Log{files: files, dir: dir, state: state, changedFrom: state.End}
}

// Bounds returns the first offset and the offset that the next record gets.
func (l *Log) Bounds() (start, end int64) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.state.Start, l.state.End
}

// State returns the log as far as its files hold it.
func (l *Log) State() State {
	l.mu.RLock()
	defer l.mu.RUnlock()
	state := l.state
	state.segments = slices.Clone(state.segments)
	return state
}

// Append writes batch at the end and returns its first offset. It leaves batch unchanged.
func (l *Log) Append(batch protocol.Batch, at Placement) (int64, error) {
	if l.activePath == "" {
		if err := l.cutToState(); err != nil {
			return 0, err
		}
	}
	baseOffset := l.state.End
	batchMs := batch.MaxTimestamp()
	if batchMs < 0 {
		batchMs = at.NowMs
	}
	active, continues := l.activeFor(len(batch), batchMs, at)
	mode := storage.Existing
	if !continues {
		if err := l.FlushIndex(); err != nil {
			return 0, err
		}
		active, mode = newSegment(baseOffset, batchMs), storage.Create
		l.activePath = l.path(active, batchesSuffix)
	}

	if err := l.write(batch, baseOffset, at.LeaderEpoch, active.sizeBytes, mode); err != nil {
		return 0, err
	}
	l.noteWritten(active.sizeBytes, active.sizeBytes+int64(len(batch)), baseOffset)

	l.mu.Lock()
	if active.add(batch, baseOffset, at.LeaderEpoch) {
		l.pending = append(l.pending, active.lastEntry)
	}
	active.writtenMs = at.NowMs
	if continues {
		l.state.segments[len(l.state.segments)-1] = active
	} else {
		l.state.segments = append(l.state.segments, active)
	}
	l.state.End = baseOffset + int64(batch.LastOffsetDelta()) + 1
	l.mu.Unlock()

	if len(l.pending) >= maxPendingEntries {
		return baseOffset, l.FlushIndex()
	}
	return baseOffset, nil
}

// write puts a batch in the last segment, with its offset and leader epoch.
func (l *Log) write(batch protocol.Batch, baseOffset int64, leaderEpoch int32, position int64, mode storage.Mode) error {
	stamp := l.stamp[:]
	copy(stamp, batch)
	binary.BigEndian.PutUint64(stamp, uint64(baseOffset))
	binary.BigEndian.PutUint32(stamp[12:], uint32(leaderEpoch))
	if mode == storage.Existing {
		if gathered, err := l.gather(stamp, batch[stampBytes:], position); gathered || err != nil {
			return err
		}
	}
	return l.files.with(l.activePath, mode, func(file storage.File) error {
		return file.WriteVectorAt([][]byte{stamp, batch[stampBytes:]}, position)
	})
}

// activeFor returns the last segment if a batch belongs in it.
func (l *Log) activeFor(batchBytes int, batchMs int64, at Placement) (segment, bool) {
	if len(l.state.segments) == 0 || l.state.rolledAt == l.state.End {
		return segment{}, false
	}
	last := l.state.segments[len(l.state.segments)-1]
	return last, last.sizeBytes+int64(batchBytes) <= int64(at.SegmentBytes) && batchMs-last.firstMs <= at.SegmentMs
}

// FlushIndex writes the gathered batches and the pending index entries, after which the files hold all of the log.
func (l *Log) FlushIndex() error {
	if err := l.writeTail(); err != nil || len(l.pending) == 0 {
		return err
	}
	active := &l.state.segments[len(l.state.segments)-1]
	if err := l.writeAt(l.path(*active, indexSuffix), encodeIndex(l.pending), active.indexed*indexEntryBytes); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	active.indexed += int64(len(l.pending))
	l.pending = nil // Readers may still hold the old slice.
	return nil
}

// writeAt writes to a file, which it creates if need be.
func (l *Log) writeAt(path string, data []byte, position int64) error {
	return l.files.with(path, storage.Create, func(file storage.File) error {
		_, err := file.WriteAt(data, position)
		return err
	})
}

// cutToState removes what was written after the state that the log was opened with.
// It waits for the first append, so that a start does not visit every partition.
func (l *Log) cutToState() error {
	if err := l.files.fs.MkdirAll(l.dir); err != nil {
		return err
	}
	names, err := l.files.List(l.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if named, ok := parseFileName(name); ok && named.baseOffset >= l.state.End {
			if err := l.files.Remove(filepath.Join(l.dir, name)); err != nil {
				return err
			}
		}
	}
	active := segment{baseOffset: l.state.End}
	if n := len(l.state.segments); n > 0 {
		active = l.state.segments[n-1]
		for _, kept := range active.extents() {
			if err := l.cutFile(kept); err != nil {
				return err
			}
		}
	}
	l.activePath = l.path(active, batchesSuffix)
	return nil
}

// cutFile leaves a hole in a file that is short or missing, so that appends go on while it is mended.
func (l *Log) cutFile(kept extent) error {
	path := filepath.Join(l.dir, kept.name)
	return l.files.with(path, storage.Create, func(file storage.File) error {
		size, err := file.Size()
		if size < kept.sizeBytes {
			l.files.Suspect(path)
		}
		if err != nil || size <= kept.sizeBytes {
			return err
		}
		return file.Truncate(kept.sizeBytes)
	})
}

// Capture returns the current state, and adds to unsynced what has been written since the last call.
func (l *Log) Capture(unsynced *Unsynced) (State, error) {
	if err := l.FlushIndex(); err != nil {
		return State{}, err
	}
	for i := len(l.state.segments) - 1; i >= 0 && l.state.segmentEnd(i) > l.changedFrom; i-- {
		seg := l.state.segments[i]
		unsynced.addFile(l.path(seg, batchesSuffix), seg.baseOffset >= l.changedFrom)
		if seg.lastEntry.offset >= l.changedFrom && seg.indexed > 0 {
			unsynced.addFile(l.path(seg, indexSuffix), false)
			unsynced.AddDir(l.dir)
		}
		if seg.lastAbortMarker >= l.changedFrom && seg.aborts > 0 {
			unsynced.addFile(l.path(seg, abortsSuffix), false)
			unsynced.AddDir(l.dir)
		}
	}
	if l.renamed {
		unsynced.AddDir(l.dir)
	}
	l.changedFrom, l.renamed = l.state.End, false
	return l.State(), nil
}

func (l *Log) path(seg segment, suffix string) string {
	return l.dir + string(filepath.Separator) + seg.name(suffix)
}
