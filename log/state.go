package log

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/storage"
)

const (
	batchesSuffix = ".log"
	indexSuffix   = ".index"
	abortsSuffix  = ".aborts"
)

// State is all that a log knows beyond the bytes in its files. It says how
// much of each file counts, so whatever a crash leaves past that is ignored.
type State struct {
	Start, End int64
	segments   []segment
}

// segment describes a file of record batches, which is never empty, its sparse index and its list of aborts.
type segment struct {
	baseOffset   int64
	sizeBytes    int64
	maxTimestamp int64 // negative when no batch has one
	firstMs      int64 // the first batch's timestamp, or when it was written
	writtenMs    int64 // when the last batch was written
	indexed      int64 // entries in the index file
	lastEntry    indexEntry

	aborts          int64 // entries in the file of aborts
	firstAborted    int64 // the lowest first offset among them
	lastAbortMarker int64
}

func newSegment(baseOffset, firstMs int64) segment {
	s := segment{baseOffset: baseOffset, maxTimestamp: -1, firstMs: firstMs}
	s.lastEntry = s.firstEntry()
	return s
}

// firstEntry points at the start of the segment. It is implied, so a small segment needs no index file.
func (s segment) firstEntry() indexEntry {
	return indexEntry{offset: s.baseOffset, maxTimestampBefore: -1}
}

// extent is a file of a log, and how many of its bytes count.
type extent struct {
	name      string
	sizeBytes int64
}

func (s segment) extents() []extent {
	extents := []extent{{fileName(s.baseOffset, batchesSuffix), s.sizeBytes}}
	if s.indexed > 0 {
		extents = append(extents, extent{fileName(s.baseOffset, indexSuffix), s.indexed * indexEntryBytes})
	}
	if s.aborts > 0 {
		extents = append(extents, extent{fileName(s.baseOffset, abortsSuffix), s.aborts * abortBytes})
	}
	return extents
}

func fileName(baseOffset int64, suffix string) string {
	return fmt.Sprintf("%020d%s", baseOffset, suffix)
}

func parseFileName(name string) (baseOffset int64, ok bool) {
	suffix := filepath.Ext(name)
	baseOffset, err := strconv.ParseInt(name[:len(name)-len(suffix)], 10, 64)
	return baseOffset, err == nil && (suffix == batchesSuffix || suffix == indexSuffix || suffix == abortsSuffix)
}

// SizeBytes is the size of all batches, those of the first segment before Start included.
func (s State) SizeBytes() int64 {
	var total int64
	for _, seg := range s.segments {
		total += seg.sizeBytes
	}
	return total
}

// segmentEnd is the offset after the last record of segment i.
func (s State) segmentEnd(i int) int64 {
	if i+1 < len(s.segments) {
		return s.segments[i+1].baseOffset
	}
	return s.End
}

func (s *segment) fields() [12]*int64 {
	return [...]*int64{
		&s.baseOffset, &s.sizeBytes, &s.maxTimestamp, &s.firstMs, &s.writtenMs, &s.indexed,
		&s.lastEntry.offset, &s.lastEntry.position, &s.lastEntry.maxTimestampBefore,
		&s.aborts, &s.firstAborted, &s.lastAbortMarker,
	}
}

// AppendTo encodes s. The record that holds it carries the format version.
func (s State) AppendTo(dst []byte) []byte {
	dst = kbin.AppendVarlong(kbin.AppendVarlong(dst, s.Start), s.End)
	dst = kbin.AppendArrayLen(dst, len(s.segments))
	for _, seg := range s.segments {
		for _, field := range seg.fields() {
			dst = kbin.AppendVarlong(dst, *field)
		}
	}
	return dst
}

// ReadState decodes what AppendTo wrote. The caller checks r for errors.
func ReadState(r *kbin.Reader) State {
	s := State{Start: r.Varlong(), End: r.Varlong()}
	for n := r.ArrayLen(); n > 0 && r.Ok(); n-- {
		var seg segment
		for _, field := range seg.fields() {
			*field = r.Varlong()
		}
		s.segments = append(s.segments, seg)
	}
	return s
}

func readFull(file storage.File, path string, p []byte, position int64) error {
	n, err := file.ReadAt(p, position)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w: %s ends before byte %d", storage.ErrCorrupt, path, position+int64(len(p)))
	}
	return err
}
