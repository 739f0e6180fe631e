package log

import (
	"io"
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
	// More reports that the log held batches after these.
	More bool
}

// Len is the size of the batches in bytes.
func (r Range) Len() int { return int(r.length) }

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

// Read returns the batches of one segment, from the one that holds offset, that fit in maxBytes.
// With atLeastOne, the first batch is returned however large it is.
func (l *Log) Read(offset int64, maxBytes int, atLeastOne bool) (Range, error) {
	view, err := l.viewAt(offset)
	if view == nil {
		return Range{}, err
	}
	batches := Range{file: view.file}
	batches.position, batches.length, err = view.span(offset, int64(maxBytes), atLeastOne)
	_, end := l.Bounds()
	batches.More = batches.position+batches.length < view.sizeBytes || view.end < end
	if err == nil && batches.length > 0 && !l.files.crowded() {
		return batches, nil
	}
	defer view.file.release()
	if err != nil {
		return Range{}, err
	}
	copied, err := batches.AppendTo(nil)
	return Range{length: int64(len(copied)), copied: copied, More: batches.More}, err
}

func (v *segmentView) span(offset, maxBytes int64, atLeastOne bool) (position, length int64, err error) {
	first, err := v.find(
		func(entry indexEntry) bool { return entry.offset <= offset },
		func(header protocol.Batch, _ int64) bool { return header.LastOffset() >= offset })
	limit := first.position + maxBytes
	switch {
	case err != nil:
		return 0, 0, err
	case first.sizeBytes > maxBytes && atLeastOne:
		return first.position, first.sizeBytes, nil
	case first.sizeBytes > maxBytes:
		return first.position, 0, nil
	case limit >= v.sizeBytes:
		return first.position, v.sizeBytes - first.position, nil
	}
	excluded, err := v.find(
		func(entry indexEntry) bool { return entry.position <= limit },
		func(header protocol.Batch, position int64) bool { return position+int64(header.Size()) > limit })
	return first.position, excluded.position - first.position, err
}
