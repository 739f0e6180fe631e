package partition

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// An entry is a format version, a kind, one int64 whose meaning depends on
// the kind, and a list of items that each begin with a partition's ID.
type entryKind int8

const (
	kindWrite entryKind = iota + 1
	kindOpen
	kindClose
	kindTrim
	kindExpireProducers
	kindSeal
	kindAdopt
	kindRoll
)

// Write is a validated batch for one partition.
type Write struct {
	ID ID
	// LeaderEpoch is the only epoch in which the write may be applied.
	LeaderEpoch  int32
	SegmentBytes int32
	SegmentMs    int64
	Batch        protocol.Batch
	// Guard keeps a delayed write out of a later transaction, unless it is NoGuard. For transactional
	// records it is Producer.Guard, read before the coordinator confirmed the transaction, and they are
	// refused if a marker has come since. For a marker it is a serial that grows with each transaction
	// within a coordinator's epoch; one that is no higher than the last is a repeat, and is dropped.
	// Other batches have a Guard of 0, or else it is the only offset at which they may end.
	Guard int64
}

// Opening puts an empty partition in a shard.
type Opening struct {
	ID         ID
	Generation uint64
	EpochBase  int32
	// Arriving opens it only to receive a move.
	Arriving bool
}

// Trim moves a partition's start forward.
type Trim struct {
	ID     ID
	Offset int64
}

const (
	entryHeaderBytes = 1 + 1 + 8 + 4
	writeHeaderBytes = 16 + 4 + 4 + 4 + 8 + 8 + 4
)

func appendEntryHeader(dst []byte, kind entryKind, argument int64, items int) []byte {
	return kbin.AppendArrayLen(kbin.AppendInt64(append(dst, formatVersion, byte(kind)), argument), items)
}

// WriteEntry encodes writes made at nowMs, copying their batches. Applying it gives a Result for each.
func WriteEntry(nowMs int64, writes []Write) []byte {
	headers := appendEntryHeader(make([]byte, 0, entryHeaderBytes+len(writes)*writeHeaderBytes), kindWrite, nowMs, len(writes))
	parts := append(make([][]byte, 0, 1+2*len(writes)), headers)
	for _, write := range writes {
		start := len(headers)
		headers = kbin.AppendInt32(appendID(headers, write.ID), write.LeaderEpoch)
		headers = kbin.AppendInt64(kbin.AppendInt32(headers, write.SegmentBytes), write.SegmentMs)
		headers = kbin.AppendInt32(kbin.AppendInt64(headers, write.Guard), int32(len(write.Batch)))
		parts = append(parts, headers[start:], write.Batch)
	}
	return bytes.Join(parts, nil) // Unlike make, Join does not zero the memory first.
}

func readWrite(r *kbin.Reader) Write {
	return Write{ID: readID(r), LeaderEpoch: r.Int32(), SegmentBytes: r.Int32(), SegmentMs: r.Int64(), Guard: r.Int64(), Batch: r.Bytes()}
}

func encodeEntry[Item any](kind entryKind, argument int64, items []Item, appendItem func([]byte, Item) []byte) []byte {
	dst := appendEntryHeader(nil, kind, argument, len(items))
	for _, item := range items {
		dst = appendItem(dst, item)
	}
	return dst
}

// OpenEntry encodes openings that the metadata called for at revision.
func OpenEntry(revision uint64, openings []Opening) []byte {
	return encodeEntry(kindOpen, int64(revision), openings, func(dst []byte, opening Opening) []byte {
		dst = kbin.AppendInt64(appendID(dst, opening.ID), int64(opening.Generation))
		return kbin.AppendBool(kbin.AppendInt32(dst, opening.EpochBase), opening.Arriving)
	})
}

func readOpening(r *kbin.Reader) Opening {
	return Opening{ID: readID(r), Generation: uint64(r.Int64()), EpochBase: r.Int32(), Arriving: r.Bool()}
}

// CloseEntry encodes the deletion of partitions that the metadata had taken from the shard at revision.
func CloseEntry(revision uint64, ids []ID) []byte {
	return encodeEntry(kindClose, int64(revision), ids, appendID)
}

// TrimEntry encodes trims. Applying it gives a Result for each.
func TrimEntry(trims []Trim) []byte {
	return encodeEntry(kindTrim, 0, trims, func(dst []byte, trim Trim) []byte {
		return kbin.AppendInt64(appendID(dst, trim.ID), trim.Offset)
	})
}

func readTrim(r *kbin.Reader) Trim { return Trim{ID: readID(r), Offset: r.Int64()} }

// ExpireProducersEntry encodes that partitions forget the producers that last wrote before beforeMs.
func ExpireProducersEntry(beforeMs int64, ids []ID) []byte {
	return encodeEntry(kindExpireProducers, beforeMs, ids, appendID)
}

// applyItems decodes the whole list before it applies any of it.
func applyItems[Item any](r *kbin.Reader, read func(*kbin.Reader) Item, apply func(Item) (Result, error)) ([]Result, error) {
	count := max(r.ArrayLen(), 0)
	items := make([]Item, 0, min(count, 1024))
	for ; count > 0 && r.Ok(); count-- {
		items = append(items, read(r))
	}
	if err := finish(r, "an entry"); err != nil {
		return nil, err
	}
	results := make([]Result, len(items))
	for i, item := range items {
		var err error
		if results[i], err = apply(item); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// Apply applies a committed entry and returns a []Result, one for each of its items.
// An error means that this replica cannot go on.
func (s *Set) Apply(term uint64, entry []byte) (any, error) {
	r, err := openVersioned(entry, "an entry")
	if err != nil {
		return nil, err
	}
	kind, argument := entryKind(r.Int8()), r.Int64()
	switch kind {
	case kindWrite:
		return applyItems(r, readWrite, func(write Write) (Result, error) { return s.write(write, term, argument) })
	case kindOpen:
		return applyItems(r, readOpening, func(opening Opening) (Result, error) { return s.open(opening, uint64(argument)), nil })
	case kindClose:
		return applyItems(r, readID, func(id ID) (Result, error) { return s.close(id, uint64(argument)), nil })
	case kindTrim:
		return applyItems(r, readTrim, func(trim Trim) (Result, error) { return s.trim(trim), nil })
	case kindExpireProducers:
		return applyItems(r, readID, func(id ID) (Result, error) { return s.expireProducers(id, argument), nil })
	case kindRoll:
		return applyItems(r, readID, s.roll)
	case kindSeal:
		return applyItems(r, readSeal, func(seal Seal) (Result, error) { return s.seal(seal, uint64(argument)) })
	case kindAdopt:
		return applyItems(r, readAdoption, func(adoption Adoption) (Result, error) { return s.adopt(adoption, term, uint64(argument)) })
	}
	return nil, fmt.Errorf("%w: an entry has the unknown kind %d", storage.ErrCorrupt, kind)
}
