package protocol

import (
	"encoding/binary"
	"hash/crc32"
)

// BatchHeaderSize is the length of a batch before its first record.
const BatchHeaderSize = 61

// Where each field of the header starts.
const (
	baseOffsetAt      = 0
	lengthAt          = 8
	leaderEpochAt     = 12
	magicAt           = 16
	checksumAt        = 17
	attributesAt      = 21
	lastOffsetDeltaAt = 23
	baseTimestampAt   = 27
	maxTimestampAt    = 35
	producerIDAt      = 43
	producerEpochAt   = 51
	baseSequenceAt    = 53
	recordCountAt     = 57
)

// The bits of the attributes field.
const (
	codecMask         = 0x07
	logAppendTimeFlag = 0x08
	transactionalFlag = 0x10
	controlFlag       = 0x20
	deleteHorizonFlag = 0x40
)

const (
	currentMagic = 2
	noTimestamp  = -1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is a record batch in Kafka's format 2. Its accessors need only the
// header, unless they say otherwise.
type Batch []byte

// BaseOffset is the offset of the first record.
func (b Batch) BaseOffset() int64 { return b.int64At(baseOffsetAt) }

// Size is the length of the whole batch according to its length field.
func (b Batch) Size() int { return leaderEpochAt + int(b.int32At(lengthAt)) }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() int32 { return b.int32At(leaderEpochAt) }

// LastOffsetDelta is the distance from the first offset to the last.
func (b Batch) LastOffsetDelta() int32 { return b.int32At(lastOffsetDeltaAt) }

// LastOffset is the last offset that the batch covers.
func (b Batch) LastOffset() int64 { return b.BaseOffset() + int64(b.LastOffsetDelta()) }

// MaxTimestamp is the latest timestamp of any record, in milliseconds.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID is negative unless the producer is idempotent.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch fences older holders of the producer id.
func (b Batch) ProducerEpoch() int16 { return b.int16At(producerEpochAt) }

// BaseSequence is the producer's sequence number for the first record.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// RecordCount is the number of records.
func (b Batch) RecordCount() int32 { return b.int32At(recordCountAt) }

// IsControl reports whether the batch holds a transaction marker.
func (b Batch) IsControl() bool { return b.attributes()&controlFlag != 0 }

// IsTransactional reports whether the batch is part of a transaction.
func (b Batch) IsTransactional() bool { return b.attributes()&transactionalFlag != 0 }

// Codec is how the records are compressed.
func (b Batch) Codec() Codec { return Codec(b.attributes() & codecMask) }

// SetBaseOffset changes the base offset, which the checksum does not cover.
func (b Batch) SetBaseOffset(offset int64) { b.putInt64(baseOffsetAt, offset) }

// SetLeaderEpoch changes the leader epoch, which the checksum does not cover.
func (b Batch) SetLeaderEpoch(epoch int32) { b.putInt32(leaderEpochAt, epoch) }

// Checksum is the one that the header holds.
func (b Batch) Checksum() uint32 { return uint32(b.int32At(checksumAt)) }

// ChecksumOK reports whether b starts with a whole batch that matches its checksum.
func (b Batch) ChecksumOK() bool {
	return b.Whole() && b[magicAt] == currentMagic && b.checksum() == b.Checksum()
}

// Whole reports whether b starts with all of a batch.
func (b Batch) Whole() bool {
	return len(b) >= BatchHeaderSize && b.Size() >= BatchHeaderSize && b.Size() <= len(b)
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:b.Size()], castagnoli) }

// seal makes the length field and the checksum agree with b's bytes.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-leaderEpochAt))
	b.putInt32(checksumAt, int32(b.checksum()))
}

func (b Batch) attributes() int16 { return b.int16At(attributesAt) }

func (b Batch) int16At(at int) int16 { return int16(binary.BigEndian.Uint16(b[at:])) }
func (b Batch) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b Batch) putInt16(at int, v int16) { binary.BigEndian.PutUint16(b[at:], uint16(v)) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
