// Package batchtest makes record batches for tests.
//
// It is not offered to other programs.
package batchtest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// checksumEnd is where a batch's checksum ends and the bytes that it covers begin.
const checksumEnd = 21

// New returns a batch with one record of valueBytes for each timestamp.
func New(valueBytes int, timestamps ...int64) protocol.Batch {
	records := make([]protocol.Record, len(timestamps))
	for i, timestamp := range timestamps {
		records[i] = protocol.Record{Timestamp: timestamp, Value: bytes.Repeat([]byte{byte(timestamp) | 1}, valueBytes)}
	}
	return protocol.NewBatch(records)
}

// From returns batch as an idempotent producer sends it.
func From(producerID int64, epoch int16, sequence int32, batch protocol.Batch) protocol.Batch {
	var decoded kmsg.RecordBatch
	if err := decoded.ReadFrom(batch); err != nil {
		panic(err)
	}
	decoded.ProducerID, decoded.ProducerEpoch, decoded.FirstSequence = producerID, epoch, sequence
	encoded := decoded.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[checksumEnd-4:], crc32.Checksum(encoded[checksumEnd:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}

// Stored returns batch as a log holds it.
func Stored(batch protocol.Batch, baseOffset int64, leaderEpoch int32) protocol.Batch {
	stored := slices.Clone(batch)
	stored.SetBaseOffset(baseOffset)
	stored.SetLeaderEpoch(leaderEpoch)
	return stored
}

// Split returns the whole batches that data consists of.
func Split(data []byte) []protocol.Batch {
	var batches []protocol.Batch
	for len(data) > 0 {
		size := protocol.Batch(data).Size()
		batches, data = append(batches, data[:size:size]), data[size:]
	}
	return batches
}
