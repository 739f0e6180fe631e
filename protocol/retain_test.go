package protocol

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestRetainKeepsRecordsAsTheyWere(t *testing.T) {
	for codec := range Zstd + 1 {
		for _, horizonMs := range []int64{NoHorizon, testNow + 86_400_000, math.MaxInt64} {
			batch := compressed(t, NewBatch(sampleRecords()), codec)
			retained, err := batch.Retain([]bool{true, false, true}, horizonMs)
			if err != nil {
				t.Fatal(err)
			}
			want := slices.Delete(consumed(t, batch), 1, 2)
			if !reflect.DeepEqual(consumed(t, retained), want) || !reflect.DeepEqual(visited(t, retained), want) {
				t.Errorf("codec %d, horizon %d: the records changed", codec, horizonMs)
			}
			if retained.Codec() != codec || retained.DeleteHorizon() != horizonMs || retained.LastOffset() != 2 || retained.MaxTimestamp() != testNow-5 {
				t.Errorf("codec %d, horizon %d: the header is %x", codec, horizonMs, retained[:BatchHeaderSize])
			}
			empty := retained.Emptied()
			if len(consumed(t, empty)) > 0 || !empty.ChecksumOK() || empty.LastOffset() != 2 || empty.Codec() != Uncompressed || empty.DeleteHorizon() != NoHorizon {
				t.Errorf("codec %d, horizon %d: emptied, it is %x", codec, horizonMs, empty)
			}
		}
	}
}

func TestRetainKeepsHeadersAndAppendTime(t *testing.T) {
	record := kmsg.Record{Key: []byte("k"), Headers: []kmsg.Header{{Key: "name", Value: []byte("text")}}}
	batch := withPayload(NewBatch(make([]Record, 1)), Uncompressed, appendNullable(nil, record.AppendTo(nil)[1:]))
	(&Rules{LogAppendTime: true, NowMs: testNow}).stamp(batch, 0)
	retained, err := batch.Retain([]bool{true}, testNow+1)
	if err == nil {
		err = record.ReadFrom(retained[BatchHeaderSize:])
	}
	if err != nil || len(record.Headers) != 1 || string(record.Headers[0].Value) != "text" || consumed(t, retained)[0].Timestamp != testNow {
		t.Fatalf("got %+v, %v", record, err)
	}
}

func TestRetainGivesNoHorizonThatWouldInflateTooFar(t *testing.T) {
	overhead := len(NewBatch([]Record{{Key: make([]byte, 1<<21)}})) - BatchHeaderSize - 1<<21
	batch := compressed(t, NewBatch([]Record{{Key: make([]byte, maxInflatedBytes-overhead)}}), LZ4)
	retained, err := batch.Retain([]bool{true}, testNow)
	if err != nil || !bytes.Equal(retained, batch) {
		t.Fatalf("the batch changed: %v", err)
	}
}
