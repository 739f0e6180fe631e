package protocol

import (
	"encoding/binary"
	"slices"
)

// NoHorizon stands in for the delete horizon of a batch that has none.
const NoHorizon = -1

// DeleteHorizon is the time from which compaction may drop the batch's tombstones or its marker, or NoHorizon.
// It takes the place of the base timestamp.
func (b Batch) DeleteHorizon() int64 {
	if b.attributes()&deleteHorizonFlag == 0 {
		return NoHorizon
	}
	return b.int64At(baseTimestampAt)
}

// Emptied returns a batch without records that still covers b's offsets and sequence numbers.
func (b Batch) Emptied() Batch {
	empty := slices.Clone(b[:BatchHeaderSize])
	empty.putInt16(attributesAt, b.attributes()&^(codecMask|deleteHorizonFlag))
	empty.putInt64(baseTimestampAt, noTimestamp)
	empty.putInt32(recordCountAt, 0)
	empty.seal()
	return empty
}

// Retain returns a new batch with the records of b whose place in kept is true, in the same codec. It still covers all of
// b's offsets and sequence numbers. It gets a delete horizon, unless that is NoHorizon or would make it inflate too far.
// EachRecord must have read all of b.
func (b Batch) Retain(kept []bool, horizonMs int64) (retained Batch, _ error) {
	err := b.withPlainRecords(func(plain []byte) (err error) {
		header := slices.Clone(b[:BatchHeaderSize])
		records := NewBuffer(len(plain))
		defer records.Release()
		if horizonMs != NoHorizon {
			header.putInt16(attributesAt, b.attributes()|deleteHorizonFlag)
			header.putInt64(baseTimestampAt, horizonMs)
		}
		// Times that count from the horizon take more bytes.
		if records.Bytes = b.appendKept(records.Bytes, header, plain, kept); len(records.Bytes) > max(len(plain), maxInflatedBytes) {
			copy(header, b)
			records.Bytes = b.appendKept(records.Bytes[:0], header, plain, kept)
		}
		retained, err = rebuild(header, records.Bytes, b.Codec())
		return err
	})
	return retained, err
}

// appendKept appends records with their times counted from header's base timestamp, and makes header describe them.
func (b Batch) appendKept(dst []byte, header Batch, plain []byte, kept []bool) []byte {
	count, maxTimestamp := int32(0), int64(noTimestamp)
	var head []byte
	records := fieldReader{rest: plain}
	for _, keep := range kept {
		body := records.nullable()
		if !keep {
			continue
		}
		fields := fieldReader{rest: body[1:]}
		timestamp := b.int64At(baseTimestampAt) + fields.varlong()
		head = binary.AppendVarint(append(head[:0], body[0]), timestamp-header.int64At(baseTimestampAt))
		dst = binary.AppendVarint(dst, int64(len(head)+len(fields.rest)))
		dst = append(append(dst, head...), fields.rest...)
		count, maxTimestamp = count+1, max(maxTimestamp, timestamp)
	}
	header.putInt32(recordCountAt, count)
	if b.attributes()&logAppendTimeFlag == 0 {
		header.putInt64(maxTimestampAt, maxTimestamp)
	}
	return dst
}
