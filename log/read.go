package log

import (
	"errors"
	"io"
	"math"
	"slices"

	"github.com/sillage-io/sillage/protocol"
)

// Range is a run of whole batches. It stays readable until Release, whatever happens to the log.
// The zero Range is empty.
type Range struct {
	file     *handle
	position int64
	length   int64
	copied   []byte // in place of file, when too many files are pinned
	// Next is the offset to read from after these batches.
	Next int64
	// More reports that the log held batches after these, and before the read's limit.
	More bool
}

// Len is the size of the batches in bytes.
func (r Range) Len() int { return int(r.length) }

// CopiedBytes is how much of the batches is held in memory.
func (r Range) CopiedBytes() int { return len(r.copied) }

// SendTo writes the batches to w, with sendfile when w is a socket.
func (r Range) SendTo(w io.Writer) error {
	if r.file == nil {
		_, err := w.Write(r.copied)
		return err
	}
	return r.file.SendTo(w, r.position, r.length)
}

// AppendTo appends the batches to dst.
func (r Range) AppendTo(dst []byte) ([]byte, error) {
	if r.file == nil {
		return append(dst, r.copied...), nil
	}
	grown := slices.Grow(dst, r.Len())[:len(dst)+r.Len()]
	if err := readFull(r.file, r.file.path, grown[len(dst):], r.position); err != nil {
		return dst, err
	}
	return grown, nil
}

// Release unpins the file. Call it once.
func (r Range) Release() {
	if r.file != nil {
		r.file.release()
	}
}

// Read returns the batches of one segment, from the first that reaches offset, that fit in maxBytes.
// With atLeastOne, the first batch is returned however large it is. Empty batches come alone only when no records follow.
func (l *Log) Read(offset int64, maxBytes int, atLeastOne bool) (Range, error) {
	return l.ReadBefore(offset, math.MaxInt64, maxBytes, atLeastOne)
}

// ReadBefore is Read that leaves out the batches that begin at or after limit.
func (l *Log) ReadBefore(offset, limit int64, maxBytes int, atLeastOne bool) (Range, error) {
	view, err := l.viewAt(offset)
	if view == nil {
		return Range{Next: offset}, err
	}
	l.noteRead(offset)
	first, excluded, err := view.span(offset, limit, int64(maxBytes), atLeastOne)
	_, end := l.Bounds()
	again := errors.Is(err, errReplaced)
	if err == nil && first.sizeBytes == protocol.BatchHeaderSize {
		// Some consumers move on only by records, and would ask for the same empty batches for ever.
		var filled located
		filled, err = view.find(
			func(entry indexEntry) bool { return entry.position <= first.position },
			func(header protocol.Batch, position int64) bool {
				return position > first.position && header.RecordCount() > 0
			})
		if again = errors.Is(err, errReplaced); err == nil && filled.position >= excluded.position && filled.baseOffset < min(end, limit) {
			offset, again = filled.baseOffset, true
		}
	}
	if again {
		view.file.release()
		return l.ReadBefore(offset, limit, maxBytes, atLeastOne)
	}
	batches := Range{file: view.file, position: first.position, length: excluded.position - first.position, Next: max(offset, excluded.baseOffset)}
	batches.More = batches.Next < min(end, limit)
	if err == nil && batches.length > 0 && !l.files.crowded() {
		return batches, nil
	}
	defer view.file.release()
	if err != nil {
		return Range{}, err
	}
	copied, err := batches.AppendTo(nil)
	return Range{length: int64(len(copied)), copied: copied, Next: batches.Next, More: batches.More}, err
}

// span returns the first batch of a read, and the first that it leaves out.
func (v *segmentView) span(offset, limit, maxBytes int64, atLeastOne bool) (first, excluded located, err error) {
	first, err = v.find(
		func(entry indexEntry) bool { return entry.offset <= offset },
		func(header protocol.Batch, _ int64) bool { return header.LastOffset() >= offset })
	maxPosition := first.position + maxBytes
	switch {
	case err != nil || max(offset, first.baseOffset) >= limit || first.sizeBytes > maxBytes && !atLeastOne:
		return first, first, err
	case first.sizeBytes > maxBytes:
		return first, located{position: first.position + first.sizeBytes, baseOffset: first.lastOffset + 1}, nil
	case maxPosition >= v.sizeBytes && limit >= v.end:
		return first, located{position: v.sizeBytes, baseOffset: v.end}, nil
	}
	excluded, err = v.find(
		func(entry indexEntry) bool { return entry.position <= maxPosition && entry.offset <= limit },
		func(header protocol.Batch, position int64) bool {
			return position+int64(header.Size()) > maxPosition || header.BaseOffset() >= limit
		})
	return first, excluded, err
}
