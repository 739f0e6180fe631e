package log

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sort"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/protocol"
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
	// rolledAt is what End was at the last Roll. While it still is, the last segment is full.
	rolledAt int64
	// cleanedTo is where the records begin that no cleaning has mapped. Like the cleaned segments, it differs between replicas.
	cleanedTo int64
	segments  []segment
}

// segment describes a file of record batches, which is never empty, its sparse index and its list of aborts.
// Cleaning leaves gaps between its batches, but the last one always ends where the segment does.
type segment struct {
	baseOffset   int64
	cleaning     int64 // the random part of its files' names, or 0 while it is as it was appended
	sizeBytes    int64
	maxTimestamp int64 // negative when no batch has one
	firstMs      int64 // the first batch's timestamp, or when it was written
	writtenMs    int64 // when the last batch was written
	indexed      int64 // entries in the index file
	lastEntry    indexEntry

	aborts          int64 // entries in the file of aborts
	firstAborted    int64 // the lowest first offset among them
	lastAbortMarker int64

	expiresMs int64 // the first delete horizon that a cleaning has seen in it, or 0

	digest       int64 // of what the batches' checksums leave out
	largestBatch int64 // in bytes, so that a damaged length takes no more memory than a sound one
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

// add accounts for one more batch, and reports whether lastEntry now points at it.
func (s *segment) add(batch protocol.Batch, baseOffset int64, leaderEpoch int32) (indexed bool) {
	if indexed = s.sizeBytes-s.lastEntry.position >= indexIntervalBytes; indexed {
		s.lastEntry = indexEntry{baseOffset, s.sizeBytes, s.maxTimestamp}
	}
	s.sizeBytes += int64(len(batch))
	s.digest, s.largestBatch = digestWith(s.digest, batch, baseOffset, leaderEpoch), max(s.largestBatch, int64(len(batch)))
	s.maxTimestamp = max(s.maxTimestamp, batch.MaxTimestamp())
	return indexed
}

func (s segment) newestMs() int64 {
	if s.maxTimestamp < 0 {
		return s.writtenMs
	}
	return s.maxTimestamp
}

// extent is a file of a log, and how many of its bytes count.
type extent struct {
	name      string
	sizeBytes int64
	// A file has either entries of one size, or batches.
	entryBytes           int64
	digest, largestBatch int64
}

func (s segment) extents() []extent {
	extents := []extent{{name: s.name(batchesSuffix), sizeBytes: s.sizeBytes, digest: s.digest, largestBatch: s.largestBatch}}
	if s.indexed > 0 {
		extents = append(extents, extent{name: s.name(indexSuffix), sizeBytes: s.indexed * indexEntryBytes, entryBytes: indexEntryBytes})
	}
	if s.aborts > 0 {
		extents = append(extents, extent{name: s.name(abortsSuffix), sizeBytes: s.aborts * abortBytes, entryBytes: abortBytes})
	}
	return extents
}

// name stands for the same bytes on every replica that has it.
func (s segment) name(suffix string) string {
	if s.cleaning == 0 {
		return fmt.Sprintf("%020d%s", s.baseOffset, suffix)
	}
	return fmt.Sprintf("%020d-%016x%s", s.baseOffset, s.cleaning, suffix)
}

// names includes the index file even if no entry counts yet.
func (s segment) names() []string {
	names := []string{s.name(batchesSuffix), s.name(indexSuffix)}
	if s.aborts > 0 {
		names = append(names, s.name(abortsSuffix))
	}
	return names
}

// parseFileName returns a segment with only the fields that make its name.
func parseFileName(name string) (named segment, ok bool) {
	suffix := filepath.Ext(name)
	baseOffset, cleaning, cleaned := strings.Cut(name[:len(name)-len(suffix)], "-")
	var err error
	if named.baseOffset, err = strconv.ParseInt(baseOffset, 10, 64); err == nil && cleaned {
		named.cleaning, err = strconv.ParseInt(cleaning, 16, 64)
	}
	return named, err == nil && (suffix == batchesSuffix || suffix == indexSuffix || suffix == abortsSuffix)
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

// firstFrom returns the index of the first segment that begins at or after offset.
func (s State) firstFrom(offset int64) int {
	return sort.Search(len(s.segments), func(i int) bool { return s.segments[i].baseOffset >= offset })
}

// fullSegments returns those that take no more batches.
func (s State) fullSegments() []segment {
	if s.rolledAt == s.End || len(s.segments) == 0 {
		return s.segments
	}
	return s.segments[:len(s.segments)-1]
}

func (s *segment) fields() [16]*int64 {
	return [...]*int64{
		&s.baseOffset, &s.sizeBytes, &s.maxTimestamp, &s.firstMs, &s.writtenMs, &s.indexed,
		&s.lastEntry.offset, &s.lastEntry.position, &s.lastEntry.maxTimestampBefore,
		&s.aborts, &s.firstAborted, &s.lastAbortMarker, &s.cleaning, &s.expiresMs, &s.digest, &s.largestBatch,
	}
}

// AppendTo encodes s. The record that holds it carries the format version.
func (s State) AppendTo(dst []byte) []byte {
	dst = kbin.AppendVarlong(kbin.AppendVarlong(dst, s.Start), s.End)
	dst = kbin.AppendVarlong(kbin.AppendVarlong(dst, s.rolledAt), s.cleanedTo)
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
	s := State{Start: r.Varlong(), End: r.Varlong(), rolledAt: r.Varlong(), cleanedTo: r.Varlong()}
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
		err = fmt.Errorf("%w: %s ends before byte %d", storage.ErrCorrupt, path, position+int64(len(p)))
	}
	if pinned, ok := file.(*handle); ok {
		return pinned.cache.suspectAfter(path, err)
	}
	return err
}
