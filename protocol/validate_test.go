package protocol

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const testNow = 1_700_000_000_000

func lenientRules() Rules {
	return Rules{
		MaxBatchBytes: 1 << 20, MaxInflatedRecordBytes: math.MaxInt32, Compression: "producer",
		NowMs: testNow, TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: 3_600_000,
	}
}

func sampleRecords() []Record {
	return []Record{
		{Offset: 0, Timestamp: testNow - 5, Key: []byte("a"), Value: bytes.Repeat([]byte("value "), 20_000)},
		{Offset: 1, Timestamp: testNow + 9, Key: nil, Value: []byte{}},
		{Offset: 2, Timestamp: testNow - 70, Key: []byte{}, Value: nil},
	}
}

func compressed(t testing.TB, batch Batch, codec Codec) Batch {
	t.Helper()
	rebuilt, err := rebuild(batch, batch[BatchHeaderSize:], codec)
	if err != nil {
		t.Fatal(err)
	}
	return rebuilt
}

// withPayload returns a sealed copy of batch with other bytes after its header.
func withPayload(batch Batch, codec Codec, payload []byte) Batch {
	changed := slices.Concat(batch[:BatchHeaderSize], payload)
	changed.putInt16(attributesAt, int16(codec))
	changed.seal()
	return changed
}

func admit(rules Rules, records []byte) (Batch, error) {
	batch, err := SingleBatch(records, true)
	if err != nil {
		return nil, err
	}
	return rules.Admit(batch)
}

// consumed is what an independent client reads from a stored batch.
func consumed(t *testing.T, batch Batch) (records []Record) {
	t.Helper()
	partition := kmsg.NewFetchResponseTopicPartition()
	partition.RecordBatches = batch
	fetched, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &partition, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil {
		t.Fatal(fetched.Err)
	}
	for _, r := range fetched.Records {
		records = append(records, Record{Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value})
	}
	return records
}

func visited(t *testing.T, batch Batch) (records []Record) {
	t.Helper()
	err := batch.EachRecord(func(r Record) bool {
		r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
		records = append(records, r)
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return records
}

func requireRecords(t *testing.T, batch Batch, want []Record) {
	t.Helper()
	if !reflect.DeepEqual(consumed(t, batch), want) {
		t.Error("a client reads other records")
	}
	if !reflect.DeepEqual(visited(t, batch), want) {
		t.Error("EachRecord visits other records")
	}
}

func TestEveryCodecBecomesEveryOther(t *testing.T) {
	for fromName, from := range codecsByName {
		for toName, to := range codecsByName {
			t.Run(fromName+" to "+toName, func(t *testing.T) {
				rules := lenientRules()
				rules.Compression = toName
				stored, err := admit(rules, compressed(t, NewBatch(sampleRecords()), from))
				if err != nil || stored.Codec() != to {
					t.Fatalf("got error %v, or the wrong codec", err)
				}
				requireRecords(t, stored, sampleRecords())
			})
		}
	}
}

func TestBatchesFromAClientsCompressorsAreStoredUntouched(t *testing.T) {
	plain := NewBatch(sampleRecords())
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, err := kgo.DefaultCompressor(codec)
		if err != nil {
			t.Fatal(err)
		}
		payload, number := compressor.Compress(new(bytes.Buffer), plain[BatchHeaderSize:])
		batch := withPayload(plain, Codec(number), payload)
		stored, err := admit(lenientRules(), bytes.Clone(batch))
		if err != nil || !bytes.Equal(stored, batch) {
			t.Fatalf("codec %d: changed or refused: %v", number, err)
		}
		requireRecords(t, stored, sampleRecords())
	}
}

func TestRefusedBatches(t *testing.T) {
	good := NewBatch(sampleRecords())
	payload := good[BatchHeaderSize:]
	edited := func(edit func(Batch)) Batch {
		batch := slices.Clone(good)
		edit(batch)
		batch.seal()
		return batch
	}
	counted := func(n int32) Batch {
		return edited(func(b Batch) { b.putInt32(recordCountAt, n); b.putInt32(lastOffsetDeltaAt, n-1) })
	}
	lz4Frame := compressed(t, good, LZ4)[BatchHeaderSize:]
	emptyLZ4Frame := compressed(t, good[:BatchHeaderSize], LZ4)[BatchHeaderSize:]
	// Nine bytes of "a" between a record's other fields. The second copy has offset 0, which only S2 reads as "the same again".
	run := NewBatch([]Record{{Timestamp: testNow, Value: []byte("aaaaaaaaa")}})
	repeatExtension := slices.Concat([]byte{16, 6 << 2}, run[BatchHeaderSize:][:7], []byte{1, 1, 1, 0, 0, 0})
	if lenient, err := snappy.Decode(nil, repeatExtension); err != nil || !bytes.Equal(lenient, run[BatchHeaderSize:]) {
		t.Fatalf("the S2 block decodes to %q, %v", lenient, err)
	}
	cases := map[string]struct {
		records []byte
		rules   func(*Rules)
		want    *kerr.Error
	}{
		"nothing":                 {nil, nil, kerr.InvalidRecord},
		"cut short":               {good[:len(good)-1], nil, kerr.InvalidRecord},
		"two batches":             {slices.Concat(good, good), nil, kerr.InvalidRecord},
		"zero length":             {make([]byte, 80), nil, kerr.CorruptMessage},
		"flipped bit":             {append(slices.Clone(good[:len(good)-1]), 1), nil, kerr.CorruptMessage},
		"old magic":               {edited(func(b Batch) { b[magicAt] = 1 }), nil, kerr.InvalidRecord},
		"future magic":            {edited(func(b Batch) { b[magicAt] = 3 }), nil, kerr.CorruptMessage},
		"base offset":             {edited(func(b Batch) { b.SetBaseOffset(4) }), nil, kerr.InvalidRecord},
		"control":                 {edited(func(b Batch) { b.putInt16(attributesAt, controlFlag) }), nil, kerr.InvalidRecord},
		"producer, no sequence":   {edited(func(b Batch) { b.putInt64(producerIDAt, 7) }), nil, kerr.InvalidRecord},
		"delta against count":     {edited(func(b Batch) { b.putInt32(lastOffsetDeltaAt, 9) }), nil, kerr.InvalidRecord},
		"no records":              {NewBatch(nil), nil, kerr.InvalidRecord},
		"too few records":         {counted(math.MaxInt32), nil, kerr.InvalidRecord},
		"too many records":        {counted(2), nil, kerr.InvalidRecord},
		"unknown codec":           {withPayload(good, 6, payload), nil, kerr.InvalidRecord},
		"not gzip":                {withPayload(good, Gzip, payload), nil, kerr.InvalidRecord},
		"not zstd":                {withPayload(good, Zstd, payload), nil, kerr.InvalidRecord},
		"s2 as snappy":            {withPayload(run, Snappy, repeatExtension), nil, kerr.InvalidRecord},
		"two lz4 frames":          {withPayload(good, LZ4, slices.Concat(emptyLZ4Frame, lz4Frame)), nil, kerr.InvalidRecord},
		"over max.message.bytes":  {good, func(r *Rules) { r.MaxBatchBytes = len(good) - 1 }, kerr.MessageTooLarge},
		"over it once inflated":   {compressed(t, good, Zstd), func(r *Rules) { r.MaxBatchBytes, r.Compression = 9999, "uncompressed" }, kerr.MessageTooLarge},
		"record inflates too far": {compressed(t, good, Gzip), func(r *Rules) { r.MaxInflatedRecordBytes = 9999 }, kerr.InvalidRecord},
		"claims append time":      {edited(func(b Batch) { b.putInt16(attributesAt, logAppendTimeFlag) }), func(r *Rules) { r.LogAppendTime = true }, kerr.InvalidTimestamp},
	}
	for name, c := range cases {
		rules := lenientRules()
		if c.rules != nil {
			c.rules(&rules)
		}
		if _, err := admit(rules, c.records); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %s", name, err, c.want.Message)
		}
	}
	if _, err := SingleBatch(compressed(t, good, Zstd), false); !errors.Is(err, kerr.UnsupportedCompressionType) {
		t.Errorf("zstd at an old version: got %v", err)
	}
}

func TestFaultyRecordsAreNamed(t *testing.T) {
	for _, c := range []struct {
		rules func(*Rules)
		code  *kerr.Error
		want  []int32
	}{
		{func(r *Rules) { r.RequireKeys = true }, kerr.InvalidRecord, []int32{1}},
		{func(r *Rules) { r.TimestampAfterMaxMs = 8 }, kerr.InvalidTimestamp, []int32{1}},
		{func(r *Rules) { r.TimestampAfterMaxMs, r.TimestampBeforeMaxMs = 9, 5 }, kerr.InvalidTimestamp, []int32{2}},
		{func(r *Rules) { r.RequireKeys, r.TimestampBeforeMaxMs = true, 4 }, kerr.InvalidTimestamp, []int32{0, 1, 2}},
	} {
		rules := lenientRules()
		c.rules(&rules)
		_, err := admit(rules, NewBatch(sampleRecords()))
		failure, ok := errors.AsType[*RecordsError](err)
		if !ok || ErrorCode(err) != c.code.Code {
			t.Fatalf("got %v, want %s", err, c.code.Message)
		}
		var got []int32
		for _, fault := range failure.Faults {
			got = append(got, fault.Index)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%v names records %v, want %v", err, got, c.want)
		}
	}
}

func TestMissingMaxTimestampIsRepaired(t *testing.T) {
	batch := NewBatch(sampleRecords())
	batch.putInt64(maxTimestampAt, noTimestamp)
	batch.seal()
	stored, err := admit(lenientRules(), batch)
	if err != nil || !bytes.Equal(stored, NewBatch(sampleRecords())) {
		t.Fatalf("not repaired: %v", err)
	}
}

func TestLogAppendTimeReplacesEveryTimestamp(t *testing.T) {
	rules := lenientRules()
	rules.LogAppendTime, rules.TimestampBeforeMaxMs = true, 0
	stored, err := admit(rules, compressed(t, NewBatch(sampleRecords()), LZ4))
	if err != nil {
		t.Fatal(err)
	}
	want := sampleRecords()
	for i := range want {
		want[i].Timestamp = testNow
	}
	requireRecords(t, stored, want)
}

func TestOffsetDeltasAreRenumbered(t *testing.T) {
	want := []Record{{0, testNow, nil, []byte("x")}, {1, testNow, nil, []byte("x")}}
	single := NewBatch(want[:1])[BatchHeaderSize:]
	bothAtZero := withPayload(NewBatch(want), Uncompressed, slices.Concat(single, single))
	for _, codec := range codecsByName {
		stored, err := admit(lenientRules(), compressed(t, bothAtZero, codec))
		if err != nil {
			t.Fatal(err)
		}
		requireRecords(t, stored, want)
	}
}

func TestInflationStopsAtTheLimit(t *testing.T) {
	const recordOverhead = 13
	rules := lenientRules()
	rules.MaxBatchBytes = maxInflatedBytes
	zeros := make([]byte, maxInflatedBytes)
	atLimit := NewBatch([]Record{{Timestamp: testNow, Value: zeros[recordOverhead:]}})
	if size := len(atLimit) - BatchHeaderSize; size != maxInflatedBytes {
		t.Fatalf("the test's batch holds %d bytes", size)
	}
	overLimit := append(atLimit, 0)
	for _, codec := range []Codec{Gzip, Snappy, LZ4, Zstd} {
		if _, err := admit(rules, compressed(t, atLimit, codec)); err != nil {
			t.Errorf("codec %d at the limit: %v", codec, err)
		}
		if _, err := admit(rules, compressed(t, overLimit, codec)); !errors.Is(err, ErrInflatesTooFar) {
			t.Errorf("codec %d over the limit: %v", codec, err)
		}
	}
}

// allocatedBy returns the bytes that work allocates.
func allocatedBy(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestABombCostsLittleMoreThanTheLimit(t *testing.T) {
	header := NewBatch(sampleRecords())
	for _, codec := range []Codec{Gzip, Zstd} {
		megabyte := compressed(t, slices.Concat(header[:BatchHeaderSize], make([]byte, 1<<20)), codec)[BatchHeaderSize:]
		bomb := withPayload(header, codec, bytes.Repeat(megabyte, 400))
		var err error
		used := allocatedBy(func() { _, err = admit(lenientRules(), bomb) })
		if !errors.Is(err, ErrInflatesTooFar) || used > maxInflatedBytes*5/4 {
			t.Errorf("codec %d: %v, after allocating %d bytes", codec, err, used)
		}
	}
}

func TestOrdinaryBatchesPassWhileALargeOneIsInflated(t *testing.T) {
	large := compressed(t, NewBatch([]Record{{Value: make([]byte, ordinaryInflatedBytes)}}), Zstd)
	ordinary := compressed(t, NewBatch(sampleRecords()), Zstd)
	admitted := errors.New("not visited")
	err := large.EachRecord(func(Record) bool {
		_, admitted = admit(lenientRules(), ordinary)
		return true
	})
	if err != nil || admitted != nil {
		t.Fatal(err, admitted)
	}
}

func TestAPlainBatchIsAdmittedWithoutAllocating(t *testing.T) {
	batch, rules := NewBatch(sampleRecords()), lenientRules()
	allocations := testing.AllocsPerRun(10, func() {
		if _, err := rules.Admit(batch); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzAdmit reseals its input, so that mutations get past the checksum.
func FuzzAdmit(f *testing.F) {
	small := NewBatch([]Record{{Timestamp: testNow, Key: []byte("k"), Value: []byte("aaaaaaaaaaaaaaaaaaaaaaaa")}, {Timestamp: testNow}})
	for _, codec := range codecsByName {
		f.Add([]byte(compressed(f, small, codec)))
	}
	f.Add([]byte(withPayload(small, Snappy, snappy.Encode(nil, small[BatchHeaderSize:]))))
	f.Fuzz(func(t *testing.T, input []byte) {
		_, _ = admit(lenientRules(), bytes.Clone(input))
		if len(input) < BatchHeaderSize {
			return
		}
		batch := Batch(bytes.Clone(input))
		batch.seal()
		_, _ = batch.Marker()
		stored, err := admit(lenientRules(), batch)
		if err != nil {
			if ErrorCode(err) == kerr.UnknownServerError.Code {
				t.Fatalf("no wire code for %v", err)
			}
			return
		}
		records := visited(t, stored)
		if !stored.ChecksumOK() || len(records) != int(stored.RecordCount()) {
			t.Fatal("an admitted batch disagrees with its header")
		}
		for i, record := range records {
			if record.Offset != int64(i) || record.Timestamp > stored.MaxTimestamp() {
				t.Fatalf("record %d is %+v", i, record)
			}
		}
	})
}

func BenchmarkAdmit(b *testing.B) {
	records := make([]Record, 100)
	for i := range records {
		records[i] = Record{Timestamp: testNow, Value: bytes.Repeat(fmt.Appendf(nil, `{"trip":%07d,"ok":1}`, i*7919), 45)}
	}
	plain := NewBatch(records)
	for name, codec := range codecsByName {
		b.Run(name, func(b *testing.B) {
			batch, rules := compressed(b, plain, codec), lenientRules()
			b.SetBytes(int64(len(plain)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := rules.Admit(batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
