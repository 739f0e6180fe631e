package group

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
)

// kmsg has no types for the records of server-assigned groups, so they are written field by
// field. A key is a type and plain strings. A value is a version and fields in Kafka's flexible
// encoding, in which every struct ends with its tagged fields.
const flexibleVersion = 0

// recordKey makes the key of a record. No part may be longer than maxStringBytes.
func recordKey(keyType int16, parts ...string) []byte {
	key := kbin.AppendInt16(nil, keyType)
	for _, part := range parts {
		key = kbin.AppendString(key, part)
	}
	return key
}

// readKey reads the strings that follow a key's type.
func readKey(key []byte, parts ...*string) error {
	r := kbin.Reader{Src: key}
	r.Int16()
	for _, part := range parts {
		*part = r.String()
	}
	if err := r.Complete(); err != nil {
		return fmt.Errorf("damaged key: %w", err)
	}
	return nil
}

// fieldWriter builds a value, or the content of a tagged field.
type fieldWriter struct{ bytes []byte }

func newValue() *fieldWriter { return &fieldWriter{kbin.AppendInt16(nil, flexibleVersion)} }

func (w *fieldWriter) int8(v int8)     { w.bytes = kbin.AppendInt8(w.bytes, v) }
func (w *fieldWriter) int32(v int32)   { w.bytes = kbin.AppendInt32(w.bytes, v) }
func (w *fieldWriter) int64(v int64)   { w.bytes = kbin.AppendInt64(w.bytes, v) }
func (w *fieldWriter) uuid(v [16]byte) { w.bytes = kbin.AppendUuid(w.bytes, v) }
func (w *fieldWriter) string(v string) { w.bytes = kbin.AppendCompactString(w.bytes, v) }
func (w *fieldWriter) nullableString(v *string) {
	w.bytes = kbin.AppendCompactNullableString(w.bytes, v)
}
func (w *fieldWriter) blob(v []byte)     { w.bytes = kbin.AppendCompactBytes(w.bytes, v) }
func (w *fieldWriter) arrayLength(n int) { w.bytes = kbin.AppendCompactArrayLen(w.bytes, n) }

func (w *fieldWriter) strings(values []string) {
	w.arrayLength(len(values))
	for _, v := range values {
		w.string(v)
	}
}

func (w *fieldWriter) int32s(values []int32) {
	w.arrayLength(len(values))
	for _, v := range values {
		w.int32(v)
	}
}

// end closes a struct that has no tagged field, and returns all that has been written.
func (w *fieldWriter) end() []byte {
	w.bytes = append(w.bytes, 0)
	return w.bytes
}

// endWithTag is end for a struct with a field of tag 0, the only tag that these records use.
func (w *fieldWriter) endWithTag(write func(field *fieldWriter)) []byte {
	var field fieldWriter
	write(&field)
	w.bytes = kbin.AppendUvarint(append(w.bytes, 1, 0), uint32(len(field.bytes)))
	w.bytes = append(w.bytes, field.bytes...)
	return w.bytes
}

// fieldReader reads what fieldWriter writes. Once it runs out of bytes it gives zero values.
type fieldReader struct{ kbin.Reader }

// readValue passes read the fields of a value that is not a tombstone. What read gathers counts
// only if no error is returned.
func readValue(value []byte, read func(r *fieldReader)) error {
	if len(value) < 2 {
		return errors.New("value has no version")
	}
	if version := binary.BigEndian.Uint16(value); version > flexibleVersion {
		return fmt.Errorf("value of version %d: %w", version, errNewerFormat)
	}
	r := &fieldReader{kbin.Reader{Src: value[2:]}}
	read(r)
	if err := r.Complete(); err != nil {
		return fmt.Errorf("damaged value: %w", err)
	}
	return nil
}

// readArray returns nil for an array that is null or empty.
func readArray[T any](r *fieldReader, element func() T) []T {
	var elements []T
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		elements = append(elements, element())
	}
	return elements
}

func (r *fieldReader) strings() []string { return readArray(r, r.CompactString) }

func (r *fieldReader) int32s() []int32 { return readArray(r, r.Int32) }

// end skips the tagged fields that close a struct.
func (r *fieldReader) end() { r.endWithTag(func(*fieldReader) {}) }

// endWithTag is end, but calls read if the struct has a field of tag 0.
func (r *fieldReader) endWithTag(read func(field *fieldReader)) {
	for n := r.Uvarint(); n > 0 && r.Ok(); n-- {
		tag := r.Uvarint()
		field := &fieldReader{kbin.Reader{Src: r.Span(int(r.Uvarint()))}}
		if tag == 0 {
			read(field)
		}
		if !field.Ok() {
			r.Span(-1) // marks r as damaged too
		}
	}
}
