package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func framed(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, request, 7)
}

func decodeFrame(frame []byte) (kmsg.Request, error) {
	header, rest, err := ParseRequestHeader(frame)
	if err != nil {
		return nil, err
	}
	request := header.Key.Request()
	if request == nil || header.Version < 0 || header.Version > request.MaxVersion() || header.Key == kmsg.Produce && header.Version < 3 {
		return nil, ErrMalformed
	}
	request.SetVersion(header.Version)
	return request, DecodeRequest(request, rest)
}

func sampleProduce(version int16, records []byte) *kmsg.ProduceRequest {
	topic := kmsg.ProduceRequestTopic{Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: 3, Records: records}, {Partition: 4}}}
	if version >= 13 {
		topic.TopicID = [16]byte{1, 2, 3}
	} else {
		topic.Topic = "trips"
	}
	return &kmsg.ProduceRequest{Version: version, TransactionID: new("t"), Acks: -1, TimeoutMillis: 9, Topics: []kmsg.ProduceRequestTopic{topic, topic}}
}

func TestProduceDecodesAtEveryVersionAndNoPrefixDoes(t *testing.T) {
	for version := int16(3); version <= 13; version++ {
		want := sampleProduce(version, []byte("records"))
		frame := framed(want)[lengthPrefixBytes:]
		if got, err := decodeFrame(append(frame, "unused"...)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("v%d: got %+v, %v", version, got, err)
		}
		for size := range frame {
			if _, err := decodeFrame(frame[:size]); !errors.Is(err, ErrMalformed) {
				t.Errorf("v%d cut to %d bytes: %v", version, size, err)
			}
		}
	}
}

func TestEntriesAreLimited(t *testing.T) {
	for _, count := range []int{MaxRequestEntries, MaxRequestEntries + 1} {
		for _, request := range []kmsg.Request{
			&kmsg.ProduceRequest{Version: 9, Topics: make([]kmsg.ProduceRequestTopic, count)},
			&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, count-1)}}},
		} {
			if _, err := decodeFrame(framed(request)[lengthPrefixBytes:]); (err != nil) != (count > MaxRequestEntries) {
				t.Errorf("%T with %d entries: %v", request, count, err)
			}
		}
	}
}

func TestClaimedCountsAllocateNothing(t *testing.T) {
	header := func(key kmsg.Key, version byte) []byte {
		return []byte{0, byte(key), 0, version, 0, 0, 0, 7, 0xff, 0xff}
	}
	huge := binary.AppendUvarint(nil, 1<<31-1)
	for name, frame := range map[string][]byte{
		"header tags":     slices.Concat(header(kmsg.Metadata, 12), huge),
		"body tags":       slices.Concat(header(kmsg.Metadata, 12), []byte{0, 1, 0, 0}, huge),
		"array":           slices.Concat(header(kmsg.Metadata, 1), []byte{0x7f, 0xff, 0xff, 0xff}),
		"backed by zeros": slices.Concat(header(kmsg.Produce, 3), make([]byte, 8), []byte{0, 0x10, 0, 0}, make([]byte, 6<<20)),
	} {
		var err error
		if used := allocatedBy(func() { _, err = decodeFrame(frame) }); !errors.Is(err, ErrMalformed) || used > 64<<10 {
			t.Errorf("%s: %v, after allocating %d bytes", name, err, used)
		}
	}
}

func TestFramesOfAnySizeArriveWhole(t *testing.T) {
	var stream []byte
	var want [][]byte
	for _, size := range []int{0, 3 << 20, 100, firstTrustedBytes, 5 << 20} {
		frame := framed(sampleProduce(9, bytes.Repeat([]byte("0123456"), size/14)))
		stream, want = append(stream, frame...), append(want, frame[lengthPrefixBytes:])
	}
	reader := NewFrameReader(iotest.HalfReader(bytes.NewReader(stream)), 8<<20)
	for i := range want {
		frame, err := reader.Next()
		if err != nil || !bytes.Equal(frame.Bytes, want[i]) {
			t.Fatalf("frame %d differs: %v", i, err)
		}
		frame.Release()
	}
	if _, err := reader.Next(); !errors.Is(err, io.EOF) {
		t.Fatalf("after the last frame: %v", err)
	}
}

func TestALengthPrefixAloneReservesLittle(t *testing.T) {
	const limit = 100 << 20
	for _, c := range []struct {
		size int32
		key  kmsg.Key
		want error
	}{
		{limit, kmsg.Produce, io.ErrUnexpectedEOF},
		{limit + 1, kmsg.Produce, ErrMalformed},
		{maxControlFrameBytes, kmsg.Metadata, io.ErrUnexpectedEOF},
		{maxControlFrameBytes + 1, kmsg.Metadata, ErrMalformed},
		{-1, kmsg.Produce, ErrMalformed},
		{0, kmsg.Produce, ErrMalformed},
	} {
		input := append(binary.BigEndian.AppendUint32(nil, uint32(c.size)), 0, byte(c.key))
		var err error
		used := allocatedBy(func() { _, err = NewFrameReader(bytes.NewReader(input), limit).Next() })
		if !errors.Is(err, c.want) || used > 64<<10 {
			t.Errorf("%s of %d bytes: %v, after allocating %d bytes", c.key.Name(), c.size, err, used)
		}
	}
}

func TestErrorsReachTheWire(t *testing.T) {
	wrapped := fmt.Errorf("appending: %w", Errorf(kerr.InvalidRecord, "%s", "x"+strings.Repeat("é", 40_000)))
	if message := *ErrorMessage(wrapped); ErrorCode(wrapped) != kerr.InvalidRecord.Code || message != "x"+strings.Repeat("é", 2047) {
		t.Errorf("got code %d and a message of %d bytes", ErrorCode(wrapped), len(message))
	}
	if ErrorCode(nil) != 0 || ErrorMessage(nil) != nil || ErrorCode(io.EOF) != kerr.UnknownServerError.Code {
		t.Error("nil or a plain error maps wrongly")
	}
}

func FuzzRequests(f *testing.F) {
	for key := range int16(kmsg.MaxKey) {
		if request := kmsg.RequestForKey(key); request != nil {
			request.SetVersion(request.MaxVersion())
			f.Add(framed(request))
		}
	}
	f.Add(slices.Concat(framed(sampleProduce(3, []byte("r"))), framed(sampleProduce(13, []byte("r")))))
	f.Fuzz(func(t *testing.T, stream []byte) {
		reader := NewFrameReader(bytes.NewReader(stream), 1<<20)
		for {
			frame, err := reader.Next()
			if err != nil {
				return
			}
			request, err := decodeFrame(frame.Bytes)
			if produce, ok := request.(*kmsg.ProduceRequest); ok && err == nil {
				if again, err := decodeFrame(framed(produce)[lengthPrefixBytes:]); err != nil || !reflect.DeepEqual(again, request) {
					t.Fatalf("%+v does not survive encoding: %v", produce, err)
				}
			}
			frame.Release()
		}
	})
}
