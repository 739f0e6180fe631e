package protocol

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// maxRecordFaults is the most records of one batch that an error names.
const maxRecordFaults = 1000

// minLegacyBatchLength is the least that the length field says in any format.
const minLegacyBatchLength = 14

// Rules are what a topic demands of a produced batch.
type Rules struct {
	MaxBatchBytes int
	// MaxInflatedRecordBytes limits each record of a compressed batch.
	MaxInflatedRecordBytes int
	RequireKeys            bool
	// Compression is compression.type. With "producer", a batch keeps its codec.
	Compression string
	// LogAppendTime stamps batches with NowMs, in place of checking their timestamps against it.
	LogAppendTime                             bool
	NowMs                                     int64
	TimestampBeforeMaxMs, TimestampAfterMaxMs int64
}

// A RecordFault says why one record made its batch fail.
type RecordFault struct {
	Index   int32
	Message string
}

// RecordsError is a batch's failure because of particular records.
type RecordsError struct {
	Err    error
	Faults []RecordFault
}

func (e *RecordsError) Error() string { return e.Err.Error() }

func (e *RecordsError) Unwrap() error { return e.Err }

// SingleBatch returns the one batch that a Produce request may hold for a
// partition. As in Kafka, an incomplete batch after it is ignored.
func SingleBatch(records []byte, zstdAllowed bool) (Batch, error) {
	batch, err := leadingBatch(records)
	switch {
	case err != nil:
		return nil, err
	case batch == nil:
		return nil, Errorf(kerr.InvalidRecord, "A partition's records must hold one whole batch.")
	case batch[magicAt] != currentMagic:
		return nil, Errorf(kerr.InvalidRecord, "Only record batches with magic 2 are accepted, not %d.", batch[magicAt])
	case len(batch) < BatchHeaderSize:
		return nil, Errorf(kerr.CorruptMessage, "A batch of %d bytes is shorter than its header.", len(batch))
	case batch.Codec() == Zstd && !zstdAllowed:
		return nil, Errorf(kerr.UnsupportedCompressionType, "Batches compressed with zstd need Produce version 7 or later.")
	}
	second, err := leadingBatch(records[len(batch):])
	if second != nil {
		err = Errorf(kerr.InvalidRecord, "A partition's records must hold only one batch.")
	}
	return batch, err
}

// leadingBatch returns the batch, of any format, that records start with, or nil if it is incomplete.
func leadingBatch(records Batch) (Batch, error) {
	switch {
	case len(records) < leaderEpochAt:
		return nil, nil
	case records.int32At(lengthAt) < minLegacyBatchLength:
		return nil, Errorf(kerr.CorruptMessage, "A batch cannot have a length of %d.", records.int32At(lengthAt))
	case len(records) > magicAt && records[magicAt] > currentMagic:
		return nil, Errorf(kerr.CorruptMessage, "A batch cannot have magic %d.", records[magicAt])
	case records.Size() > len(records):
		return nil, nil
	}
	return records[:records.Size()], nil
}

// Admit checks a batch from SingleBatch and returns it as it is to be stored.
// That is the same memory, perhaps with its header changed, unless its records
// had to be renumbered or recompressed.
func (r *Rules) Admit(batch Batch) (Batch, error) {
	if err := r.checkHeader(batch); err != nil {
		return nil, err
	}
	stored := batch
	var found findings
	err := batch.withPlainRecords(func(plain []byte) (err error) {
		if found, err = r.checkRecords(batch, plain); err != nil {
			return err
		}
		codec, fixed := codecsByName[r.Compression]
		if !fixed {
			codec = batch.Codec()
		}
		if found.misnumbered {
			plain = renumber(plain)
		}
		if found.misnumbered || codec != batch.Codec() {
			stored, err = rebuild(batch, plain, codec)
		}
		return err
	})
	if err == nil {
		err = r.checkSize(stored)
	}
	if err != nil {
		return nil, err
	}
	r.stamp(stored, found.maxTimestamp)
	return stored, nil
}

func (r *Rules) checkSize(batch Batch) error {
	if len(batch) > r.MaxBatchBytes {
		return Errorf(kerr.MessageTooLarge, "A batch of %d bytes is larger than max.message.bytes (%d).", len(batch), r.MaxBatchBytes)
	}
	return nil
}

func (r *Rules) checkHeader(batch Batch) error {
	if batch.BaseOffset() != 0 {
		return Errorf(kerr.InvalidRecord, "A produced batch must have base offset 0, not %d.", batch.BaseOffset())
	}
	if err := r.checkSize(batch); err != nil {
		return err
	}
	switch count := batch.RecordCount(); {
	case !batch.ChecksumOK():
		return Errorf(kerr.CorruptMessage, "The batch does not match its checksum.")
	case count <= 0 || batch.LastOffsetDelta() != count-1:
		return Errorf(kerr.InvalidRecord, "A batch of %d records cannot have a last offset delta of %d.", count, batch.LastOffsetDelta())
	case batch.IsControl():
		return Errorf(kerr.InvalidRecord, "Clients may not write control batches.")
	case batch.ProducerID() >= 0 && batch.BaseSequence() < 0:
		return Errorf(kerr.InvalidRecord, "A batch with a producer id cannot have sequence %d.", batch.BaseSequence())
	}
	return nil
}

// findings are what a batch's header should have said about its records.
type findings struct {
	maxTimestamp int64
	misnumbered  bool
}

func (r *Rules) checkRecords(batch Batch, plain []byte) (findings, error) {
	found := findings{maxTimestamp: noTimestamp}
	maxRecordBytes := len(plain)
	if batch.Codec() != Uncompressed {
		maxRecordBytes = r.MaxInflatedRecordBytes
	}
	claimsAppendTime := batch.attributes()&logAppendTimeFlag != 0
	var (
		index, faultCount int32
		faults            []RecordFault
		code              = kerr.InvalidRecord
	)
	err := batch.walk(plain, maxRecordBytes, func(record Record) bool {
		found.maxTimestamp = max(found.maxTimestamp, record.Timestamp)
		found.misnumbered = found.misnumbered || record.Offset != int64(index)
		if fault := r.judge(record, claimsAppendTime); fault != noFault {
			if fault != missingKey {
				code = kerr.InvalidTimestamp
			}
			if faultCount++; faultCount <= maxRecordFaults {
				faults = append(faults, RecordFault{Index: index, Message: r.explain(fault, record)})
			}
		}
		index++
		return true
	})
	if err == nil && faultCount > 0 {
		err = &RecordsError{Faults: faults, Err: Errorf(code,
			"%d of the batch's records were rejected. Record %d: %s", faultCount, faults[0].Index, faults[0].Message)}
	}
	return found, err
}

type faultKind int

const (
	noFault faultKind = iota
	missingKey
	timestampOutOfRange
	appendTimeClaimed
)

func (r *Rules) judge(record Record, claimsAppendTime bool) faultKind {
	switch age := r.NowMs - record.Timestamp; {
	case r.RequireKeys && record.Key == nil:
		return missingKey
	case r.LogAppendTime || record.Timestamp == noTimestamp:
		if claimsAppendTime {
			return appendTimeClaimed
		}
	case age > r.TimestampBeforeMaxMs || -age > r.TimestampAfterMaxMs:
		return timestampOutOfRange
	}
	return noFault
}

func (r *Rules) explain(fault faultKind, record Record) string {
	switch {
	case fault == missingKey:
		return "A compacted topic needs a key in every record."
	case fault == appendTimeClaimed:
		return "A producer may not set the timestamp type to LogAppendTime."
	case record.Timestamp > r.NowMs:
		return fmt.Sprintf("Timestamp %d is more than message.timestamp.after.max.ms (%d) ahead of the broker's %d.",
			record.Timestamp, r.TimestampAfterMaxMs, r.NowMs)
	}
	return fmt.Sprintf("Timestamp %d is more than message.timestamp.before.max.ms (%d) behind the broker's %d.",
		record.Timestamp, r.TimestampBeforeMaxMs, r.NowMs)
}

// stamp sets the timestamp type and the maximum timestamp, which some producers leave at -1.
func (r *Rules) stamp(batch Batch, maxTimestamp int64) {
	attributes := batch.attributes() &^ logAppendTimeFlag
	if r.LogAppendTime {
		attributes, maxTimestamp = attributes|logAppendTimeFlag, r.NowMs
	}
	if attributes != batch.attributes() || maxTimestamp != batch.MaxTimestamp() {
		batch.putInt16(attributesAt, attributes)
		batch.putInt64(maxTimestampAt, maxTimestamp)
		batch.seal()
	}
}

// renumber returns a copy of well-formed records whose offset deltas count from 0.
func renumber(plain []byte) []byte {
	renumbered := make([]byte, 0, len(plain))
	var head []byte
	records := fieldReader{rest: plain}
	for index := int64(0); len(records.rest) > 0; index++ {
		body := records.nullable()
		fields := fieldReader{rest: body[1:]}
		head = binary.AppendVarint(append(head[:0], body[0]), fields.varlong())
		head = binary.AppendVarint(head, index)
		fields.varint()
		renumbered = binary.AppendVarint(renumbered, int64(len(head)+len(fields.rest)))
		renumbered = append(append(renumbered, head...), fields.rest...)
	}
	return renumbered
}

// rebuild returns a new batch with the header of original and the records in plain.
func rebuild(original Batch, plain []byte, codec Codec) (Batch, error) {
	bytes, err := appendCompressed(slices.Clone(original[:BatchHeaderSize]), plain, codec)
	if err != nil {
		return nil, fmt.Errorf("compressing a batch: %w", err)
	}
	batch := Batch(bytes)
	batch.putInt16(attributesAt, batch.attributes()&^codecMask|int16(codec))
	batch.seal()
	return batch, nil
}
