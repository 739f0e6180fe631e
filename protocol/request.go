package protocol

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxRequestEntries limits the topics, partitions and other array entries of one request.
const MaxRequestEntries = 1 << 18

// FirstVersionWithTopicIDs is where both Produce and Fetch stop naming topics.
const FirstVersionWithTopicIDs = 13

// RequestHeader is what every request starts with.
type RequestHeader struct {
	Key           kmsg.Key
	Version       int16
	CorrelationID int32
	// ClientID points into the frame.
	ClientID []byte
}

// ParseRequestHeader returns a frame's header and what follows it, which DecodeRequest takes.
func ParseRequestHeader(frame []byte) (header RequestHeader, rest []byte, err error) {
	r := wireReader{rest: frame}
	header = RequestHeader{Key: kmsg.Key(r.int16()), Version: r.int16(), CorrelationID: r.int32()}
	if size := r.int16(); size > 0 {
		header.ClientID = r.Span(int(size))
	}
	if r.failed {
		return header, nil, malformedf("the header is cut short")
	}
	return header, r.rest, nil
}

// DecodeRequest fills request, whose version is set, from what follows the
// header. Its byte slices point into rest. Bytes after the body are ignored.
func DecodeRequest(request kmsg.Request, rest []byte) error {
	r := wireReader{rest: rest, flexible: request.IsFlexible()}
	r.skipTags()
	body := r.rest
	if produce, ok := request.(*kmsg.ProduceRequest); ok {
		return r.decodeProduce(produce)
	}
	key, version := kmsg.Key(request.Key()), request.GetVersion()
	if len(body) > MaxRequestEntries { // An entry takes at least a byte.
		if _, err := CountEntries(key, version, rest); err != nil {
			return err
		}
	}
	if r.failed || request.ReadFrom(body) != nil {
		return errCutShort(key, version)
	}
	return nil
}

func errCutShort(key kmsg.Key, version int16) error {
	return malformedf("%s v%d is cut short", key.Name(), version)
}

func errTooManyEntries(key kmsg.Key, version int16) error {
	return malformedf("%s v%d has more than %d entries", key.Name(), version, MaxRequestEntries)
}

// decodeProduce stands in for kmsg, which allocates whatever entries a frame
// has room for: gigabytes, at the size that a Produce frame may have.
func (r *wireReader) decodeProduce(request *kmsg.ProduceRequest) error {
	if id := r.nullableString(); id != nil {
		request.TransactionID = new(string(id))
	}
	request.Acks, request.TimeoutMillis = r.int16(), r.int32()
	request.Topics = make([]kmsg.ProduceRequestTopic, r.arrayLength())
	for i := range request.Topics {
		topic := &request.Topics[i]
		if request.Version >= FirstVersionWithTopicIDs {
			copy(topic.TopicID[:], r.Span(len(topic.TopicID)))
		} else {
			topic.Topic = string(r.Span(r.stringLength()))
		}
		topic.Partitions = make([]kmsg.ProduceRequestTopicPartition, r.arrayLength())
		for j := range topic.Partitions {
			topic.Partitions[j].Partition = r.int32()
			if size := r.length(); size >= 0 {
				topic.Partitions[j].Records = r.Span(size)
			}
			r.skipTags()
		}
		r.skipTags()
	}
	r.readRestoreTag(request)
	switch {
	case r.entries > MaxRequestEntries:
		return errTooManyEntries(kmsg.Produce, request.Version)
	case r.failed:
		return errCutShort(kmsg.Produce, request.Version)
	}
	return nil
}

// wireReader reads the fields of a request. After a failure it returns zero values.
type wireReader struct {
	rest     []byte
	flexible bool
	failed   bool
	entries  int
}

func (r *wireReader) fail() { r.rest, r.failed = nil, true }

// Ok, Span and Uvarint make a kmsg.TagReader.
func (r *wireReader) Ok() bool { return !r.failed }

func (r *wireReader) Span(size int) []byte {
	if size < 0 || size > len(r.rest) {
		r.fail()
		return nil
	}
	span := r.rest[:size:size]
	r.rest = r.rest[size:]
	return span
}

func (r *wireReader) Uvarint() uint32 {
	value, size := binary.Uvarint(r.rest)
	if size <= 0 || value > math.MaxInt32 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return uint32(value)
}

func (r *wireReader) int16() int16 {
	if span := r.Span(2); span != nil {
		return int16(binary.BigEndian.Uint16(span))
	}
	return 0
}

func (r *wireReader) int32() int32 {
	if span := r.Span(4); span != nil {
		return int32(binary.BigEndian.Uint32(span))
	}
	return 0
}

// length reads the length of an array or of bytes, which is negative for null.
func (r *wireReader) length() int {
	if r.flexible {
		return int(r.Uvarint()) - 1
	}
	return int(r.int32())
}

func (r *wireReader) stringLength() int {
	if !r.flexible {
		return int(r.int16())
	}
	size := r.length()
	if size > math.MaxInt16 {
		r.fail()
	}
	return size
}

func (r *wireReader) nullableString() []byte {
	if size := r.stringLength(); size >= 0 {
		return r.Span(size)
	}
	return nil
}

func (r *wireReader) arrayLength() int {
	count := r.length()
	if count < 0 {
		r.fail()
	}
	return r.count(count)
}

func (r *wireReader) skipTags() {
	if r.flexible {
		kmsg.SkipTags(r)
	}
}
