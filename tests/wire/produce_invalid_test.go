package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func wantRefused(t *testing.T, result produced, want *kerr.Error) {
	t.Helper()
	wantCode(t, "produce", result.ErrorCode, want)
	equal(t, "base offset", result.BaseOffset, -1)
	equal(t, "append time", result.LogAppendTime, -1)
}

func flipLastBit(data []byte) []byte {
	data[len(data)-1] ^= 1
	return data
}

func withLength(data []byte, length int32) []byte {
	binary.BigEndian.PutUint32(data[batchLengthEnd-4:], uint32(length))
	return data
}

// legacyMessage is a valid message set in the format before batches.
func legacyMessage() []byte {
	message := kmsg.MessageV1{Magic: 1, Timestamp: recent, Value: bytes.Repeat([]byte("old"), 30)}
	data := message.AppendTo(nil)
	binary.BigEndian.PutUint32(data[batchLengthEnd:], crc32.ChecksumIEEE(data[batchLengthEnd+4:]))
	return withLength(data, int32(len(data)-batchLengthEnd))
}

type badRecords struct {
	data []byte
	want *kerr.Error
}

func refuseAll(t *testing.T, cases map[string]badRecords) {
	p := newPartition(t)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			conn := dial(t, p.leader)
			response := send[*kmsg.ProduceResponse](t, conn, p.produceRequest(9, c.data)).await(t)
			wantRefused(t, onlyProduced(t, response), c.want)
			conn.wantUsable(t)
		})
	}
	p.append(t, values("good"))
	p.wantValues(t, "good")
}

func TestProduceRefusesBadBatches(t *testing.T) {
	t.Parallel()
	good := values("a", "b", "c")
	edited := func(edit func(*batch)) []byte { return good.with(edit).bytes() }
	refuseAll(t, map[string]badRecords{
		"empty":                {[]byte{}, kerr.InvalidRecord},
		"half a header":        {good.bytes()[:30], kerr.InvalidRecord},
		"cut short":            {good.bytes()[:len(good.bytes())-1], kerr.InvalidRecord},
		"huge length":          {withLength(good.bytes(), 1<<30), kerr.InvalidRecord},
		"negative length":      {withLength(good.bytes(), -1), kerr.CorruptMessage},
		"tiny length":          {withLength(good.bytes(), 5), kerr.CorruptMessage},
		"two batches":          {slices.Concat(good.bytes(), good.bytes()), kerr.InvalidRecord},
		"bad checksum":         {flipLastBit(good.bytes()), kerr.CorruptMessage},
		"legacy format":        {legacyMessage(), kerr.InvalidRecord},
		"future format":        {edited(func(b *batch) { b.Magic = 3 }), kerr.CorruptMessage},
		"control batch":        {edited(func(b *batch) { b.Attributes |= controlBit }), kerr.InvalidRecord},
		"base offset":          {edited(func(b *batch) { b.FirstOffset = 7 }), kerr.InvalidRecord},
		"no records":           {edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil }), kerr.InvalidRecord},
		"negative count":       {edited(func(b *batch) { b.NumRecords = -1 }), kerr.InvalidRecord},
		"last delta too large": {edited(func(b *batch) { b.LastOffsetDelta = 9 }), kerr.InvalidRecord},
		"last delta too small": {edited(func(b *batch) { b.LastOffsetDelta = 0 }), kerr.InvalidRecord},
		"negative sequence":    {good.from(newProducerID(t), 0, -5).bytes(), kerr.InvalidRecord},
	})
}

func TestProduceRefusesBadRecordsInEveryCodec(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		edited := func(edit func(*batch)) badRecords {
			return badRecords{values("a", "b", "c").with(edit).compressed(c).bytes(), kerr.InvalidRecord}
		}
		refuseAll(t, map[string]badRecords{
			"fewer than counted":    edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta = 4, 3 }),
			"more than counted":     edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta = 2, 1 }),
			"billions counted":      edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta = math.MaxInt32, math.MaxInt32-1 }),
			"last one cut short":    edited(func(b *batch) { b.Records = b.Records[:len(b.Records)-2] }),
			"key beyond record":     edited(func(b *batch) { b.Records[4] = 100 }),
			"negative header count": edited(func(b *batch) { b.Records[len(b.Records)-1] = 1 }),
		})
	})
}

// Kafka fails on these with an internal error, or stores them for consumers to
// trip over.
func TestProduceRefusesMalformedRecordsThatKafkaMishandles(t *testing.T) {
	t.Parallel()
	type mishandled struct {
		batch batch
		kafka *kerr.Error
	}
	three, long := values("a", "b", "c"), values(strings.Repeat("compress me ", 100))
	cases := map[string]mishandled{
		"unknown codec": {three.with(func(b *batch) { b.Attributes = 5 }), kerr.UnknownServerError},
	}
	for name, c := range codecs {
		overlong := three.with(func(b *batch) { b.Records[0] += 2 }).compressed(c)
		if c.id == uncompressed.id {
			cases["wrong record length"] = mishandled{overlong, kerr.InvalidRecord}
			continue
		}
		cases[name+", wrong record length"] = mishandled{overlong, nil}
		cases[name+", garbage"] = mishandled{long.compressed(c).with(func(b *batch) { b.Records = []byte(" this is not compressed at all") }), kerr.UnknownServerError}
		cases[name+", cut short"] = mishandled{long.compressed(c).with(func(b *batch) { b.Records = b.Records[:len(b.Records)/2] }), kerr.UnknownServerError}
	}
	p := newPartition(t)
	for name, c := range cases {
		wantCode(t, name, p.produce(t, c.batch).ErrorCode, strictBatches.choose(t, kerr.InvalidRecord, c.kafka))
	}
}

func TestProduceOfWrongOffsetDeltas(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		p, want := newPartition(t), []int64{0, 1, 2}
		result := p.produce(t, batchOf(record{Timestamp: recent}, record{Offset: 5, Timestamp: recent}, record{Offset: 2, Timestamp: recent}).compressed(c))
		var wantErr *kerr.Error
		switch {
		case strictBatches.applies(t):
		case c.id == uncompressed.id:
			want = []int64{0, 5, 2}
		default:
			want, wantErr = nil, kerr.UnknownServerError
		}
		wantCode(t, "produce", result.ErrorCode, wantErr)
		var offsets []int64
		for _, r := range recordsIn(t, p.stored(t)...) {
			offsets = append(offsets, r.Offset)
		}
		equal(t, "offsets", offsets, want)
	})
}

func TestProduceOfNullRecords(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	request := send[*kmsg.ProduceResponse](t, dial(t, p.leader), p.produceRequest(9, nil))
	if strictBatches.applies(t) {
		wantRefused(t, onlyProduced(t, request.await(t)), kerr.InvalidRecord)
	} else {
		request.conn.wantHeld(t)
	}
}

func TestProduceCannotClaimLogAppendTime(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		claim := values("a").with(func(b *batch) { b.Attributes |= logAppendTimeBit }).compressed(c)
		wantRefused(t, newPartition(t, "message.timestamp.type=LogAppendTime").produce(t, claim), kerr.InvalidTimestamp)
		p := newPartition(t)
		p.append(t, claim)
		equal(t, "attributes on a CreateTime topic", only(t, p.stored(t)).Attributes, c.id)
	})
}

func wantBlamed(t *testing.T, result produced, want ...int32) {
	t.Helper()
	var blamed []int32
	for _, culprit := range result.ErrorRecords {
		blamed = append(blamed, culprit.RelativeOffset)
		wantMessage(t, culprit.ErrorMessage)
	}
	equal(t, "records at fault", blamed, want)
	wantMessage(t, result.ErrorMessage)
}

func TestProduceNeedsKeysOnACompactedTopic(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		p := newPartition(t, "cleanup.policy=compact")
		result := p.produce(t, batchOf(assorted()...).compressed(c))
		wantRefused(t, result, kerr.InvalidRecord)
		wantBlamed(t, result, 1)
		p.append(t, batchOf(record{Timestamp: recent, Key: []byte{}, Value: []byte("empty key")}).compressed(c))
		p.wantValues(t, "empty key")
	})
}

func TestProduceEnforcesTimestampBounds(t *testing.T) {
	t.Parallel()
	now, hour := time.Now().UnixMilli(), time.Hour.Milliseconds()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		p := newPartition(t, "message.timestamp.before.max.ms=7200000") // and an hour ahead by default
		result := p.produce(t, stamped(now, now+2*hour, now, now-3*hour).compressed(c))
		wantRefused(t, result, kerr.InvalidTimestamp)
		wantBlamed(t, result, 1, 3)
		equal(t, "base offset within the bounds", p.produce(t, stamped(now-hour, now+hour/2).compressed(c)).BaseOffset, 0)
	})
}

func TestProduceEnforcesTheBatchSizeLimit(t *testing.T) {
	t.Parallel()
	fits := values(strings.Repeat("x", 1000))
	limit := "max.message.bytes=" + show(len(fits.bytes()))
	p := newPartition(t, limit)
	p.append(t, fits)
	wantRefused(t, p.produce(t, values(strings.Repeat("x", 1001))), kerr.MessageTooLarge)

	squeezed := values(strings.Repeat("x", 50_000)).compressed(codecs["zstd"])
	p.append(t, squeezed) // the limit is on the stored size
	wantRefused(t, newPartition(t, limit, "compression.type=uncompressed").produce(t, squeezed), kerr.MessageTooLarge)
}

func TestProduceOfLargeBatches(t *testing.T) {
	t.Parallel()
	large := values(strings.Repeat("x", 3<<20))
	wantRefused(t, newPartition(t).produce(t, large), kerr.MessageTooLarge)
	wantRefused(t, newPartition(t, "max.message.bytes=4000000", "segment.bytes=1048576").produce(t, large), kerr.RecordListTooLarge)

	p := newPartition(t, "max.message.bytes=4000000")
	p.append(t, large)
	equal(t, "the stored records", only(t, p.stored(t)).Records, large.Records)
}

func TestProduceEnforcesTheTopicsDecompressedLimit(t *testing.T) {
	t.Parallel()
	p, gzip := newPartition(t, "max.decompressed.message.bytes=10000"), codecs["gzip"]
	wantRefused(t, p.produce(t, values(strings.Repeat("x", 20_000)).compressed(gzip)), kerr.InvalidRecord)
	// The limit is on each record, and only on those that arrive compressed.
	p.append(t, values(strings.Repeat("x", 9000), strings.Repeat("x", 9000)).compressed(gzip))
	p.append(t, values(strings.Repeat("x", 20_000)))
}

func TestProduceRefusesTransactionalBatchesOutsideATransaction(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	b := values("x").from(newProducerID(t), 0, 0).with(func(b *batch) { b.Attributes |= transactionalBit })
	wantRefused(t, p.produce(t, b), kerr.TransactionalIDAuthorizationFailed)
	p.wantValues(t, "")
}
