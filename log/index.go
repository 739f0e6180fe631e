package log

import (
	"encoding/binary"
	"fmt"

	"github.com/sillage-io/sillage/storage"
)

const (
	// indexIntervalBytes bounds the bytes between a batch's start and the entry before it.
	indexIntervalBytes = 8 << 10
	indexEntryBytes    = 24 + entryChecksumBytes
	// maxPendingEntries bounds the entries that a log holds before it writes them.
	maxPendingEntries = 128
)

// indexEntry points at the start of a batch. Each field only grows along a
// segment, so one index serves lookups by offset, by position and by time.
type indexEntry struct {
	offset             int64
	position           int64
	maxTimestampBefore int64
}

func encodeIndex(entries []indexEntry) []byte {
	encoded := make([]byte, 0, len(entries)*indexEntryBytes)
	for _, entry := range entries {
		encoded = binary.BigEndian.AppendUint64(encoded, uint64(entry.offset))
		encoded = binary.BigEndian.AppendUint64(encoded, uint64(entry.position))
		encoded = binary.BigEndian.AppendUint64(encoded, uint64(entry.maxTimestampBefore))
		encoded = sealEntry(encoded, len(encoded)+entryChecksumBytes-indexEntryBytes)
	}
	return encoded
}

func decodeIndexEntry(encoded *[indexEntryBytes]byte) indexEntry {
	return indexEntry{
		offset:             int64(binary.BigEndian.Uint64(encoded[0:])),
		position:           int64(binary.BigEndian.Uint64(encoded[8:])),
		maxTimestampBefore: int64(binary.BigEndian.Uint64(encoded[16:])),
	}
}

// floor returns the last entry that is notPast the target, or the segment's start.
func (v *segmentView) floor(notPast func(indexEntry) bool) (indexEntry, error) {
	if notPast(v.lastEntry) {
		return v.lastEntry, nil
	}
	for i := len(v.pending) - 1; i >= 0; i-- {
		if notPast(v.pending[i]) {
			return v.pending[i], nil
		}
	}
	found := v.firstEntry()
	if v.indexed == 0 {
		return found, nil
	}
	path := v.log.path(v.segment, indexSuffix)
	var encoded [indexEntryBytes]byte
	for low, high := int64(0), v.indexed; low < high; {
		middle := (low + high) / 2
		if err := v.log.files.ReadAt(path, encoded[:], middle*indexEntryBytes); err != nil {
			return found, err
		}
		if !entryOK(encoded[:]) {
			return found, fmt.Errorf("%w: entry %d of %s fails its checksum", storage.ErrCorrupt, middle, path)
		}
		if entry := decodeIndexEntry(&encoded); notPast(entry) {
			found, low = entry, middle+1
		} else {
			high = middle
		}
	}
	return found, nil
}
