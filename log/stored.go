package log

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

const inspectChunkBytes = 1 << 20

// StoredSegment is a segment of a log that nothing is writing to. Reading it trusts none of its bytes.
type StoredSegment struct {
	// Path is that of its batches, of which the first SizeBytes count.
	Path                string
	SizeBytes           int64
	BaseOffset, End     int64
	MaxTimestamp        int64
	Indexed, AbortCount int64
	Cleaned             bool

	fs      storage.FS
	segment segment
}

// Damage is a part of a file that is not what was written.
type Damage struct {
	Path     string
	Position int64
	// FirstOffset and LastOffset bound the records that it affects.
	FirstOffset, LastOffset int64
	Problem                 string

	end int64 // in a file of batches, the position at which the sound ones resume
}

// IndexEntry says where in its segment the batch at an offset starts.
type IndexEntry struct{ Offset, Position, MaxTimestampBefore int64 }

// Stored returns the segments that the state counts, whose files are in dir.
func (s State) Stored(fsys storage.FS, dir string) []StoredSegment {
	stored := make([]StoredSegment, len(s.segments))
	for i, seg := range s.segments {
		stored[i] = StoredSegment{
			Path: filepath.Join(dir, seg.name(batchesSuffix)), SizeBytes: seg.sizeBytes, BaseOffset: seg.baseOffset, End: s.segmentEnd(i),
			MaxTimestamp: seg.maxTimestamp, Indexed: seg.indexed, AbortCount: seg.aborts, Cleaned: seg.cleaning != 0, fs: fsys, segment: seg,
		}
	}
	return stored
}

// Files returns the paths of the segment's files, that of the batches first.
func (s StoredSegment) Files() (paths []string) {
	for _, file := range s.segment.extents() {
		paths = append(paths, filepath.Join(filepath.Dir(s.Path), file.name))
	}
	return paths
}

func (s StoredSegment) pathOf(suffix string) string {
	return filepath.Join(filepath.Dir(s.Path), s.segment.name(suffix))
}

// whole is damage that affects every record of the segment.
func (s StoredSegment) whole(suffix string, position int64, format string, args ...any) Damage {
	return Damage{s.pathOf(suffix), position, s.BaseOffset, s.End - 1, fmt.Sprintf(format, args...), s.SizeBytes}
}

func unreadable(err error) string {
	if errors.Is(err, fs.ErrNotExist) {
		return "the file is missing"
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return "the file cannot be read: " + err.Error()
}

// Walk visits the sound batches in order, and reports each stretch of the file that holds none.
// A batch is valid until visit returns. The error is that of visit or of ctx.
func (s StoredSegment) Walk(ctx context.Context, visit func(batch protocol.Batch, position int64) error, report func(Damage)) error {
	file, err := s.fs.Open(s.Path, storage.Existing)
	if err != nil {
		report(s.whole(batchesSuffix, 0, "%s", unreadable(err)))
		return nil
	}
	defer func() { _ = file.Close() }()
	w := walker{StoredSegment: s, file: file, next: s.BaseOffset}
	w.readable, w.err = file.Size()
	w.readable = min(w.readable, s.SizeBytes)
	position := int64(0)
	for position < s.SizeBytes && ctx.Err() == nil {
		batch, problem := w.batchAt(position, !s.Cleaned)
		if problem != "" {
			damage := Damage{s.Path, position, w.next, s.End - 1, problem, s.SizeBytes}
			if batch, position = w.resume(ctx, position); batch != nil {
				damage.LastOffset, damage.end = max(batch.BaseOffset()-1, w.next), position
			} else if w.readable < s.SizeBytes && w.err == nil {
				damage.Problem = fmt.Sprintf("the file has %d bytes, and %d were synced", w.readable, s.SizeBytes)
			}
			if report(damage); batch == nil {
				return ctx.Err()
			}
		}
		if err := visit(batch, position); err != nil {
			return err
		}
		w.next, position = batch.LastOffset()+1, position+int64(len(batch))
	}
	if w.next != s.End && ctx.Err() == nil {
		report(Damage{s.Path, position, w.next, s.End - 1, "the batches end too soon", s.SizeBytes})
	}
	return ctx.Err()
}

type walker struct {
	StoredSegment
	file     storage.File
	readable int64
	next     int64 // the offset after the last sound batch
	err      error

	chunk      []byte
	chunkStart int64
}

// at returns nil for bytes that are not all there.
func (w *walker) at(position, length int64) []byte {
	if w.err != nil || position+length > w.readable {
		return nil
	}
	if position < w.chunkStart || position+length > w.chunkStart+int64(len(w.chunk)) {
		size := int(min(max(length, inspectChunkBytes), w.readable-position))
		w.chunk, w.chunkStart = slices.Grow(w.chunk[:0], size)[:size], position
		if w.err = readFull(w.file, w.Path, w.chunk, position); w.err != nil {
			return nil
		}
	}
	return w.chunk[position-w.chunkStart:][:length]
}

// batchAt returns a sound batch, or why there is none. The checksum leaves out the offset, so that must fit in.
func (w *walker) batchAt(position int64, mustBeNext bool) (protocol.Batch, string) {
	batch := protocol.Batch(w.at(position, protocol.BatchHeaderSize))
	switch {
	case batch == nil:
	case batch.BaseOffset() < w.next || batch.BaseOffset() >= w.End || batch.LastOffset() >= w.End || mustBeNext && batch.BaseOffset() != w.next:
		return nil, "a batch has the wrong offsets"
	case batch.Size() < protocol.BatchHeaderSize || int64(batch.Size()) > w.segment.largestBatch:
		batch = nil
	default:
		batch = w.at(position, int64(batch.Size()))
	}
	switch {
	case w.err != nil:
		return nil, unreadable(w.err)
	case batch == nil:
		return nil, "a batch has the wrong length"
	case !batch.ChecksumOK():
		return nil, "a batch fails its checksum"
	}
	return batch, ""
}

// resume finds the first sound batch after damage. It tries the damaged batch's length first,
// so that a batch inside a record's value is not taken for one of the log.
func (w *walker) resume(ctx context.Context, damaged int64) (protocol.Batch, int64) {
	if header := protocol.Batch(w.at(damaged, protocol.BatchHeaderSize)); header != nil && header.Size() >= protocol.BatchHeaderSize {
		after := damaged + int64(header.Size())
		if batch, _ := w.batchAt(after, false); batch != nil || after == w.SizeBytes {
			return batch, after
		}
	}
	for position := damaged + 1; position < w.readable && w.err == nil; position++ {
		if batch, _ := w.batchAt(position, false); batch != nil {
			return batch, position
		}
		if position%inspectChunkBytes == 0 && ctx.Err() != nil {
			break
		}
	}
	return nil, w.SizeBytes
}

// readEntries returns as many sound entries of a side file as it has, up to those that count.
func readEntries[Entry any](s StoredSegment, suffix string, count, entryBytes int64, decode func([]byte) Entry, report func(Damage)) (entries []Entry) {
	if count == 0 {
		return nil
	}
	encoded, n := make([]byte, count*entryBytes), 0
	file, err := s.fs.Open(s.pathOf(suffix), storage.Existing)
	if err == nil {
		n, err = file.ReadAt(encoded, 0)
		if size, sizeErr := file.Size(); sizeErr == nil && size < int64(len(encoded)) {
			report(s.whole(suffix, size, "the file has %d bytes, and %d were synced", size, len(encoded)))
			err = nil
		}
		_ = file.Close()
	}
	if err != nil && n < len(encoded) {
		report(s.whole(suffix, int64(n), "%s", unreadable(err)))
	}
	reported := n < len(encoded)
	for entry := range slices.Chunk(encoded[:int64(n)/entryBytes*entryBytes], int(entryBytes)) {
		if entryOK(entry) {
			entries = append(entries, decode(entry))
		} else if !reported {
			reported = true
			report(s.whole(suffix, int64(len(entries))*entryBytes, "an entry fails its checksum"))
		}
	}
	return entries
}

// Index returns the entries of the segment's index, and reports a file that lacks some.
func (s StoredSegment) Index(report func(Damage)) []IndexEntry {
	return readEntries(s, indexSuffix, s.Indexed, indexEntryBytes, func(encoded []byte) IndexEntry {
		return decodeIndexEntry((*[indexEntryBytes]byte)(encoded)).exported()
	}, report)
}

func (e indexEntry) exported() IndexEntry {
	return IndexEntry{e.offset, e.position, e.maxTimestampBefore}
}

// Aborts returns the aborted transactions whose markers the segment holds, and reports a file that lacks some.
func (s StoredSegment) Aborts(report func(Damage)) []Abort {
	return readEntries(s, abortsSuffix, s.AbortCount, abortBytes, decodeAbort, report)
}
