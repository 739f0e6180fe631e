package log

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/bits"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// Every byte of a log is covered. A batch has Kafka's checksum, which leaves out its base offset, length and leader
// epoch. Those go into its segment's digest, which is part of the State. An entry of an index or of a list of aborts
// ends in a checksum of its own.

const entryChecksumBytes = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sealEntry ends the entry that begins at start.
func sealEntry(dst []byte, start int) []byte {
	return binary.BigEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli))
}

func entryOK(entry []byte) bool {
	fields := len(entry) - entryChecksumBytes
	return crc32.Checksum(entry[:fields], castagnoli) == binary.BigEndian.Uint32(entry[fields:])
}

// digestWith adds a batch to a digest. Each step can be undone, so no change to a single field goes unseen.
func digestWith(digest int64, batch protocol.Batch, baseOffset int64, leaderEpoch int32) int64 {
	const oddMultiplier = 0x9e3779b97f4a7c15
	sum := uint64(digest)
	for _, field := range [...]uint64{uint64(baseOffset), uint64(len(batch))<<32 | uint64(uint32(leaderEpoch)), uint64(batch.Checksum())} {
		sum = bits.RotateLeft64((sum^field)*oddMultiplier, 29)
	}
	return int64(sum)
}

// progress is how far a file has been checked.
type progress struct{ position, digest int64 }

func (e extent) whole() progress { return progress{e.sizeBytes, e.digest} }

var (
	errBadChecksum = errors.New("a checksum fails")
	// errBadDigest casts doubt on all that was read of the file.
	errBadDigest = errors.New("the batches' offsets or leader epochs are not those that were written")
)

// readChecked returns some whole batches or entries of a file, from at on. An error of source comes back as it is.
func (e extent) readChecked(source Source, at progress) (sound []byte, after progress, _ error) {
	var data []byte
	readTo := func(length int64) error {
		for int64(len(data)) < length {
			part, err := source(e.name, at.position+int64(len(data)), int(min(copyChunkBytes, length-int64(len(data)))))
			if err != nil {
				return err
			}
			if data == nil {
				data = part
			} else {
				data = append(data, part...)
			}
		}
		return nil
	}
	left := e.sizeBytes - at.position
	if err := readTo(min(copyChunkBytes, left)); err != nil {
		return nil, at, err
	}
	checked, digest := int64(0), at.digest
	for checked < int64(len(data)) {
		length := e.entryBytes
		if length == 0 {
			if err := readTo(min(checked+protocol.BatchHeaderSize, left)); err != nil {
				return nil, at, err
			}
			if checked+protocol.BatchHeaderSize > left {
				break
			}
			if length = int64(protocol.Batch(data[checked:]).Size()); length < protocol.BatchHeaderSize || length > e.largestBatch {
				break
			}
		}
		if checked+length > left {
			break
		}
		if err := readTo(checked + length); err != nil {
			return nil, at, err
		}
		unit := protocol.Batch(data[checked : checked+length])
		if e.entryBytes == 0 && unit.ChecksumOK() {
			digest = digestWith(digest, unit, unit.BaseOffset(), unit.LeaderEpoch())
		} else if e.entryBytes == 0 || !entryOK(unit) {
			break
		}
		checked += length
	}
	switch {
	case checked == 0:
		return nil, at, &storage.DamagedSourceError{Name: e.name, Position: at.position, Cause: errBadChecksum}
	case checked == left && digest != e.digest:
		return nil, at, &storage.DamagedSourceError{Name: e.name, Cause: errBadDigest}
	}
	return data[:checked], progress{at.position + checked, digest}, nil
}
