package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Batches are built and read here with franz-go alone, so that a mistake in the
// broker's own protocol package cannot cancel itself out.

const (
	batchLengthEnd = 12 // the length counts what follows it
	batchCRCEnd    = 21 // and so does the checksum

	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20

	noTimestamp int64 = -1
)

// recent is a time that no retention or timestamp rule minds.
var recent = time.Now().Add(-time.Minute).UnixMilli()

type record struct {
	Offset, Timestamp int64
	Key, Value        []byte
	Headers           []kmsg.Header
}

func (r record) String() string {
	return fmt.Sprintf("{%d at %d: %s=%.40s %v}", r.Offset, r.Timestamp, show(r.Key), show(r.Value), r.Headers)
}

type codec struct {
	id       int16
	compress func([]byte) []byte
}

var (
	uncompressed = codec{0, func(data []byte) []byte { return data }}
	codecs       = map[string]codec{
		"none":          uncompressed,
		"gzip":          {1, compressWith(kgo.GzipCompression())},
		"snappy":        {2, compressWith(kgo.SnappyCompression())},
		"framed snappy": {2, func(data []byte) []byte { return xerial.Encode(nil, data) }},
		"lz4":           {3, compressWith(kgo.Lz4Compression())},
		"zstd":          {4, compressWith(kgo.ZstdCompression())},
	}
	decompressor = kgo.DefaultDecompressor()
)

func compressWith(kind kgo.CompressionCodec) func([]byte) []byte {
	compressor, err := kgo.DefaultCompressor(kind)
	if err != nil {
		panic(err)
	}
	return func(data []byte) []byte {
		compressed, _ := compressor.Compress(new(bytes.Buffer), data)
		return compressed
	}
}

// batch is a record batch to send. Its methods return changed copies.
type batch struct{ kmsg.RecordBatch }

// batchOf keeps each record's Offset as its delta, so that it can be wrong.
func batchOf(records ...record) batch {
	b := batch{kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: records[0].Timestamp, MaxTimestamp: noTimestamp,
		NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1),
	}}
	for _, r := range records {
		b.MaxTimestamp = max(b.MaxTimestamp, r.Timestamp)
		encoded := kmsg.Record{
			TimestampDelta64: r.Timestamp - b.FirstTimestamp, OffsetDelta: int32(r.Offset),
			Key: r.Key, Value: r.Value, Headers: r.Headers,
		}
		encoded.Length = int32(len(encoded.AppendTo(nil)) - 1) // a length of 0 takes one byte
		b.Records = encoded.AppendTo(b.Records)
	}
	return b
}

// values makes a batch with one record for each value.
func values(texts ...string) batch {
	var records []record
	for i, text := range texts {
		records = append(records, record{Offset: int64(i), Timestamp: recent, Value: []byte(text)})
	}
	return batchOf(records...)
}

// stamped makes a batch with one record for each timestamp.
func stamped(timestamps ...int64) batch {
	var records []record
	for i, timestamp := range timestamps {
		records = append(records, record{Offset: int64(i), Timestamp: timestamp, Value: []byte("stamped")})
	}
	return batchOf(records...)
}

func (b batch) compressed(c codec) batch {
	b.Attributes |= c.id
	b.Records = c.compress(b.Records)
	return b
}

func (b batch) from(producerID int64, epoch int16, sequence int32) batch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = producerID, epoch, sequence
	return b
}

func (b batch) with(edit func(*batch)) batch {
	b.Records = bytes.Clone(b.Records)
	edit(&b)
	return b
}

// bytes encodes the batch with a true length and checksum.
func (b batch) bytes() []byte {
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[batchLengthEnd-4:], uint32(len(data)-batchLengthEnd))
	binary.BigEndian.PutUint32(data[batchCRCEnd-4:], checksum(data))
	return data
}

func checksum(batch []byte) uint32 {
	return crc32.Checksum(batch[batchCRCEnd:], crc32.MakeTable(crc32.Castagnoli))
}

// parseBatches checks and returns the whole batches in a fetch's records. Like
// every client, it ignores a last batch that the size limit cut short.
func parseBatches(t *testing.T, data []byte) []batch {
	t.Helper()
	var batches []batch
	for len(data) >= batchLengthEnd {
		size := batchLengthEnd + int(binary.BigEndian.Uint32(data[batchLengthEnd-4:]))
		if size > len(data) {
			break
		}
		var b batch
		must(t, b.ReadFrom(data[:size]))
		if uint32(b.CRC) != checksum(data[:size]) {
			t.Fatalf("the batch at offset %d has a wrong checksum", b.FirstOffset)
		}
		batches, data = append(batches, b), data[size:]
	}
	return batches
}

func recordsIn(t *testing.T, batches ...batch) []record {
	t.Helper()
	var records []record
	for _, b := range batches {
		data, err := decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
		must(t, err)
		for range b.NumRecords {
			var r kmsg.Record
			must(t, r.ReadFrom(data))
			length, width := binary.Varint(data)
			data = data[width+int(length):]
			timestamp := b.FirstTimestamp + r.TimestampDelta64
			if b.Attributes&logAppendTimeBit != 0 {
				timestamp = b.MaxTimestamp
			}
			records = append(records, record{b.FirstOffset + int64(r.OffsetDelta), timestamp, r.Key, r.Value, r.Headers})
		}
	}
	return records
}

// valuesIn returns the values in a fetch's records, joined by spaces.
func valuesIn(t *testing.T, data []byte) string {
	t.Helper()
	var texts [][]byte
	for _, r := range recordsIn(t, parseBatches(t, data)...) {
		texts = append(texts, r.Value)
	}
	return string(bytes.Join(texts, []byte(" ")))
}
