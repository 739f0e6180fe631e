package stream

import (
	"bytes"
	"encoding"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/segmentio/encoding/json"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Codec converts values to and from bytes. It must be safe for concurrent use.
type Codec[T any] interface {
	// Name stands for the format. A job refuses to read its stored state with a codec of another name.
	Name() string
	// Append appends a value's bytes to dst.
	Append(dst []byte, value T) ([]byte, error)
	// Decode may keep data, but must not change it.
	Decode(data []byte) (T, error)
}

// ErrUnavailable, wrapped in an error of a codec, a step, a source or a sink, says that the record is not at fault.
// The worker goes back to its last commit, waits, and tries again.
var ErrUnavailable = flow.ErrUnavailable

type codec[T any] struct {
	name   string
	append func([]byte, T) ([]byte, error)
	decode func([]byte) (T, error)
}

func (c codec[T]) Name() string                               { return c.name }
func (c codec[T]) Append(dst []byte, value T) ([]byte, error) { return c.append(dst, value) }
func (c codec[T]) Decode(data []byte) (T, error)              { return c.decode(data) }

// Bytes leaves values as they are.
func Bytes() Codec[[]byte] {
	return codec[[]byte]{"bytes",
		func(dst, value []byte) ([]byte, error) { return append(dst, value...), nil },
		func(data []byte) ([]byte, error) { return data, nil }}
}

// copiedBytes is Bytes for values that state may keep. One that shared a fetch's memory would keep all of that too.
func copiedBytes() Codec[[]byte] {
	return codec[[]byte]{"bytes", Bytes().Append, func(data []byte) ([]byte, error) { return bytes.Clone(data), nil }}
}

// String reads and writes a string's own bytes.
func String() Codec[string] {
	return codec[string]{"bytes",
		func(dst []byte, value string) ([]byte, error) { return append(dst, value...), nil },
		func(data []byte) (string, error) { return string(data), nil }}
}

// JSON follows the rules of encoding/json. So a field that is new reads as zero, and one that is gone is ignored.
func JSON[T any]() Codec[T] {
	return codec[T]{"json",
		func(dst []byte, value T) ([]byte, error) { return json.Append(dst, &value, json.SortMapKeys) },
		func(data []byte) (value T, err error) {
			err = unmarshalJSON(bytes.TrimPrefix(data, []byte("\ufeff")), &value)
			return value, err
		}}
}

// maxJSONDepth is encoding/json's limit. The faster decoder has none, and a deep enough record would overflow its stack.
const maxJSONDepth = 10_000

func unmarshalJSON(data []byte, value any) error {
	if len(data) > maxJSONDepth && bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxJSONDepth {
		return stdjson.Unmarshal(data, value)
	}
	return json.Unmarshal(data, value)
}

// integer writes what JSON does, faster.
func integer[T int | int32 | int64](bits int) Codec[T] {
	return codec[T]{"json",
		func(dst []byte, value T) ([]byte, error) { return strconv.AppendInt(dst, int64(value), 10), nil },
		func(data []byte) (T, error) {
			n, err := strconv.ParseInt(string(data), 10, bits)
			return T(n), err
		}}
}

// float writes what JSON does, and also the infinities and NaN.
func float() Codec[float64] {
	return codec[float64]{"json",
		func(dst []byte, value float64) ([]byte, error) {
			return strconv.AppendFloat(dst, value, 'g', -1, 64), nil
		},
		func(data []byte) (float64, error) { return strconv.ParseFloat(string(data), 64) }}
}

func marshaled[T any]() Codec[T] {
	return codec[T]{"binary",
		func(dst []byte, value T) ([]byte, error) {
			return any(&value).(encoding.BinaryAppender).AppendBinary(dst)
		},
		func(data []byte) (value T, err error) {
			err = any(&value).(encoding.BinaryUnmarshaler).UnmarshalBinary(data)
			return value, err
		}}
}

// codecFor picks how a step stores values of a type, or sends them to another task. It refuses a type that JSON would
// bring back changed. step and role name the place in that message.
func codecFor[T any](p *Pipeline, step, role string) Codec[T] {
	var chosen any
	switch any((*T)(nil)).(type) {
	case *string:
		chosen = String()
	case *[]byte:
		chosen = copiedBytes()
	case *int:
		chosen = integer[int](strconv.IntSize)
	case *int32:
		chosen = integer[int32](32)
	case *int64:
		chosen = integer[int64](64)
	case *float64:
		chosen = float()
	}
	if chosen != nil {
		return chosen.(Codec[T])
	}
	t := reflect.TypeFor[T]()
	if implements[encoding.BinaryAppender](t) && implements[encoding.BinaryUnmarshaler](t) && !implements[json.Marshaler](t) {
		return marshaled[T]()
	}
	if err := survivesJSON(t, map[reflect.Type]bool{}); err != nil {
		p.graph.Refuse("step %q cannot store its %s of type %v as JSON: %w. Change that, or give the type the methods AppendBinary and UnmarshalBinary", step, role, t, err)
	}
	return JSON[T]()
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func survivesJSON(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || implements[json.Unmarshaler](t) || implements[encoding.TextUnmarshaler](t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return errors.New("it is an interface, whose dynamic type would be lost")
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("JSON has no %v", t.Kind())
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return survivesJSON(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" {
				continue
			}
			if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
				return fmt.Errorf("field %s is not exported", field.Name)
			}
			if err := survivesJSON(field.Type, seen); err != nil {
				return fmt.Errorf("field %s: %w", field.Name, err)
			}
		}
	}
	return nil
}
