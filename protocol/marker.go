package protocol

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A marker's key is a version and one of these types. Its value is a version and the coordinator's epoch.
const (
	abortMarkerType  = 0
	commitMarkerType = 1

	markerKeyBytes   = 4
	markerValueBytes = 6
)

// Marker ends a producer's transaction in one partition.
type Marker struct {
	ProducerID       int64 `json:"producerId"`
	ProducerEpoch    int16 `json:"producerEpoch"`
	Commit           bool  `json:"commit"`
	CoordinatorEpoch int32 `json:"coordinatorEpoch"`
}

// MarkerBatch returns the control batch that holds a marker.
func MarkerBatch(marker Marker, nowMs int64) Batch {
	key := []byte{0, 0, 0, abortMarkerType}
	if marker.Commit {
		key[3] = commitMarkerType
	}
	value := binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(marker.CoordinatorEpoch))
	batch := NewBatch([]Record{{Timestamp: nowMs, Key: key, Value: value}})
	batch.putInt16(attributesAt, controlFlag)
	batch.MakeTransactional(marker.ProducerID, marker.ProducerEpoch)
	return batch
}

// MakeTransactional puts a whole batch in a producer's transaction. It leaves the sequence number as it is.
func (b Batch) MakeTransactional(producerID int64, producerEpoch int16) {
	b.putInt16(attributesAt, b.attributes()|transactionalFlag)
	b.putInt64(producerIDAt, producerID)
	b.putInt16(producerEpochAt, producerEpoch)
	b.seal()
}

// Marker reads a whole control batch. It fails on one that compaction has emptied.
func (b Batch) Marker() (Marker, error) {
	marker, found := Marker{ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch()}, false
	err := b.EachRecord(func(record Record) bool {
		if len(record.Key) >= markerKeyBytes && len(record.Value) >= markerValueBytes {
			kind := binary.BigEndian.Uint16(record.Key[2:])
			marker.Commit, marker.CoordinatorEpoch = kind == commitMarkerType, int32(binary.BigEndian.Uint32(record.Value[2:]))
			found = b.IsControl() && kind <= commitMarkerType
		}
		return false
	})
	if err == nil && !found {
		err = Errorf(kerr.CorruptMessage, "The batch holds no transaction marker.")
	}
	return marker, err
}
