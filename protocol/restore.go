package protocol

import (
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// RestoreTag is a tagged field of Produce that only Sillage knows. Its one byte is RestoreVersion.
// It asks that each batch be stored as it is, at the offsets that it names, or not at all.
const (
	RestoreTag     = 0x5111
	RestoreVersion = 1
)

// GapBatch returns a batch with no records that covers the offsets from from up to to, or as many as one batch can.
func GapBatch(from, to int64) Batch {
	batch := NewBatch(nil)
	batch.SetBaseOffset(from)
	batch.putInt32(lastOffsetDeltaAt, int32(min(to-from, math.MaxInt32)-1))
	batch.seal()
	return batch
}

// ForgetProducer takes a whole batch out of its transaction and from its producer, whose id means nothing to another cluster.
func (b Batch) ForgetProducer() {
	b.putInt16(attributesAt, b.attributes()&^transactionalFlag)
	b.putInt64(producerIDAt, -1)
	b.putInt16(producerEpochAt, -1)
	b.putInt32(baseSequenceAt, -1)
	b.seal()
}

// CheckRestored checks a batch from SingleBatch that is to be stored as it is. Its offsets may have gaps.
func CheckRestored(batch Batch) error {
	switch {
	case !batch.ChecksumOK():
		return Errorf(kerr.CorruptMessage, "The batch does not match its checksum.")
	case batch.IsControl() || batch.IsTransactional() || batch.ProducerID() != -1:
		return Errorf(kerr.InvalidRecord, "A restored batch belongs to no producer or transaction.")
	case batch.BaseOffset() < 0 || batch.BaseOffset() > math.MaxInt64/2 || batch.LastOffsetDelta() < 0 || batch.RecordCount() < 0:
		return Errorf(kerr.InvalidRecord, "A batch cannot have %d records from offset %d to %d.", batch.RecordCount(), batch.BaseOffset(), batch.LastOffset())
	}
	next, fits := batch.BaseOffset(), true
	err := batch.EachRecord(func(record Record) bool {
		fits = next <= record.Offset && record.Offset <= batch.LastOffset() && record.Timestamp <= batch.MaxTimestamp()
		next = record.Offset + 1
		return fits
	})
	if err == nil && !fits {
		err = Errorf(kerr.InvalidRecord, "The record at offset %d is out of order, or outside its batch's offsets or timestamps.", next-1)
	}
	return err
}

// readRestoreTag reads a Produce request's own tagged fields, and keeps only RestoreTag.
func (r *wireReader) readRestoreTag(request *kmsg.ProduceRequest) {
	if !r.flexible {
		return
	}
	for count := r.Uvarint(); count > 0 && !r.failed; count-- {
		if tag, value := r.Uvarint(), r.Span(int(r.Uvarint())); tag == RestoreTag {
			request.UnknownTags.Set(tag, value)
		}
	}
}
