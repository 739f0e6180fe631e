package protocol

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Record is one record of a batch, without its headers. A nil key or value is null.
type Record struct {
	Offset, Timestamp int64
	Key, Value        []byte
}

// NewBatch returns an uncompressed batch with no producer id. Its offsets
// count from 0, whatever the records' own are.
func NewBatch(records []Record) Batch {
	baseTimestamp, maxTimestamp := int64(noTimestamp), int64(noTimestamp)
	if len(records) > 0 {
		baseTimestamp = records[0].Timestamp
	}
	batch := make(Batch, BatchHeaderSize)
	var body []byte
	for i, record := range records {
		maxTimestamp = max(maxTimestamp, record.Timestamp)
		body = append(body[:0], 0) // attributes
		body = binary.AppendVarint(body, record.Timestamp-baseTimestamp)
		body = binary.AppendVarint(body, int64(i))
		body = appendNullable(body, record.Key)
		body = appendNullable(body, record.Value)
		body = append(body, 0) // header count
		batch = appendNullable(batch, body)
	}
	batch[magicAt] = currentMagic
	batch.SetLeaderEpoch(-1)
	batch.putInt32(lastOffsetDeltaAt, int32(len(records)-1))
	batch.putInt64(baseTimestampAt, baseTimestamp)
	batch.putInt64(maxTimestampAt, maxTimestamp)
	batch.putInt64(producerIDAt, -1)
	batch.putInt16(producerEpochAt, -1)
	batch.putInt32(baseSequenceAt, -1)
	batch.putInt32(recordCountAt, int32(len(records)))
	batch.seal()
	return batch
}

func appendNullable(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

// EachRecord calls visit with each record of a whole batch, until it returns
// false. A record's bytes are valid until visit returns. Only so many batches
// are inflated at once, so visit must not wait for another to be.
func (b Batch) EachRecord(visit func(Record) bool) error {
	if !b.Whole() {
		return Errorf(kerr.CorruptMessage, "The record batch is cut short.")
	}
	appendTime := b.attributes()&logAppendTimeFlag != 0
	return b.withPlainRecords(func(plain []byte) error {
		return b.walk(plain, len(plain), func(record Record) bool {
			if appendTime {
				record.Timestamp = b.MaxTimestamp()
			}
			return visit(record)
		})
	})
}

// walk parses plain, the inflated records of b, and visits each with its create time.
func (b Batch) walk(plain []byte, maxRecordBytes int, visit func(Record) bool) error {
	baseOffset, baseTimestamp, count := b.BaseOffset(), b.int64At(baseTimestampAt), b.RecordCount()
	records := fieldReader{rest: plain}
	for i := range count {
		fields := fieldReader{rest: records.nullable()}
		if len(fields.rest) == 0 {
			return Errorf(kerr.InvalidRecord, "The batch declares %d records, but only %d are whole.", count, i)
		}
		if len(fields.rest) > maxRecordBytes {
			return Errorf(kerr.InvalidRecord, "Record %d inflates to %d bytes, more than max.decompressed.message.bytes (%d).", i, len(fields.rest), maxRecordBytes)
		}
		fields.rest = fields.rest[1:] // attributes
		record := Record{
			Timestamp: baseTimestamp + fields.varlong(),
			Offset:    baseOffset + int64(fields.varint()),
			Key:       fields.nullable(),
			Value:     fields.nullable(),
		}
		fields.skipHeaders()
		if fields.failed || len(fields.rest) > 0 {
			return Errorf(kerr.InvalidRecord, "The fields of record %d do not add up to its length.", i)
		}
		if !visit(record) {
			return nil
		}
	}
	if len(records.rest) > 0 {
		return Errorf(kerr.InvalidRecord, "The batch declares %d records, but more bytes follow them.", count)
	}
	return nil
}

// fieldReader reads the variable-length fields of records. After a failure it returns zero values.
type fieldReader struct {
	rest   []byte
	failed bool
}

func (r *fieldReader) fail() { r.rest, r.failed = nil, true }

func (r *fieldReader) varlong() int64 {
	value, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

// varint refuses the padded encodings that Java's consumer could not read back.
func (r *fieldReader) varint() int32 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 {
		zigzag := int32(r.rest[0])
		r.rest = r.rest[1:]
		return zigzag>>1 ^ -(zigzag & 1)
	}
	value, size := binary.Varint(r.rest)
	if size <= 0 || size > binary.MaxVarintLen32 || value < math.MinInt32 || value > math.MaxInt32 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return int32(value)
}

func (r *fieldReader) nullable() []byte {
	size := int(r.varint())
	if size > len(r.rest) {
		r.fail()
	}
	if size < 0 || r.failed {
		return nil
	}
	field := r.rest[:size:size]
	r.rest = r.rest[size:]
	return field
}

func (r *fieldReader) skipHeaders() {
	count := r.varint()
	if count < 0 {
		r.fail()
	}
	for ; count > 0 && !r.failed; count-- {
		if key := r.nullable(); key == nil {
			r.fail()
		}
		r.nullable()
	}
}
