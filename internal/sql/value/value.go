// Package value has SQL's types and values, and their forms as text, as JSON and in state. It is not offered to other programs.
package value

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"unsafe"
)

// Kind is a type without its details.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	Null Kind = iota
	// Failed is the result of an expression that has none, such as 1/0. It makes its row a bad one.
	Failed
	Boolean
	Integer
	Decimal
	Double
	Date      // milliseconds since 1970, at midnight
	Timestamp // milliseconds since 1970
	Interval  // milliseconds
	Months    // an interval of years and months
	String
	Bytes
	Struct // SQL's ROW
	Array
	Map
)

// MaxBytes bounds a string, an array or a row that an expression builds.
const MaxBytes = 8 << 20

// Value is one SQL value. The zero Value is NULL. Two of one type are == if SQL would put them in one group.
type Value struct {
	kind  Kind
	scale uint8  // of a Decimal
	n     int64  // a number, or a Double's bits
	s     string // a string, a cause of failure, or the encoded parts of a Struct, an Array or a Map
}

// Row is the values of some columns.
type Row []Value

// OfInt returns an integer.
func OfInt(n int64) Value { return Value{kind: Integer, n: n} }

// OfString returns a string.
func OfString(s string) Value { return Value{kind: String, s: s} }

// OfBytes returns a string of bytes.
func OfBytes(s string) Value { return Value{kind: Bytes, s: s} }

// OfBool returns TRUE or FALSE.
func OfBool(b bool) Value {
	if b {
		return Value{kind: Boolean, n: 1}
	}
	return Value{kind: Boolean}
}

// OfDouble returns a DOUBLE. There is one zero, and one NaN.
func OfDouble(f float64) Value {
	switch {
	case f == 0:
		f = 0
	case f != f:
		f = math.NaN()
	}
	return Value{kind: Double, n: int64(math.Float64bits(f))}
}

// The years 1 to 9999.
const minMillis, maxMillis = -62135596800000, 253402300799999

// DayMillis is the length of a day.
const DayMillis = 24 * 60 * 60 * 1000

// OfTimestamp returns the time at milliseconds since 1970. It fails outside the years 1 to 9999.
func OfTimestamp(millis int64) Value {
	if millis < minMillis || millis > maxMillis {
		return Fail("the time is not in the years 1 to 9999")
	}
	return Value{kind: Timestamp, n: millis}
}

// OfInterval returns a span of milliseconds.
func OfInterval(millis int64) Value { return Value{kind: Interval, n: millis} }

// OfMonths returns a span of months.
func OfMonths(months int64) Value { return Value{kind: Months, n: months} }

// OfParts returns a Struct of its fields, an Array of its elements, or a Map of its keys and values in turn.
func OfParts(kind Kind, parts Row) Value {
	size := 0
	for _, part := range parts {
		if part.kind == Failed {
			return part
		}
		size += len(part.s)
	}
	if size > MaxBytes {
		return TooLong()
	}
	data := make([]byte, 0, size+len(parts)*typicalBytes)
	for _, part := range parts {
		data = part.Append(data)
	}
	return Value{kind: kind, s: view(data)}
}

// Fail returns a Failed value.
func Fail(format string, args ...any) Value {
	return Value{kind: Failed, s: fmt.Sprintf(format, args...)}
}

// TooLong is the failure of a value past MaxBytes.
func TooLong() Value { return Fail("the value would have more than %d bytes", MaxBytes) }

// Kind says what the value is.
func (v Value) Kind() Kind { return v.kind }

// Absent says that the value is NULL or Failed, either of which most operators pass on.
func (v Value) Absent() bool { return v.kind <= Failed }

// True says that the value is TRUE.
func (v Value) True() bool { return v.kind == Boolean && v.n != 0 }

// Int returns an integer, a Decimal's digits, or the milliseconds or months of a time or an interval.
func (v Value) Int() int64 { return v.n }

// Float returns a Double.
func (v Value) Float() float64 { return math.Float64frombits(uint64(v.n)) }

// Str returns a String or Bytes.
func (v Value) Str() string { return v.s }

// Err returns why the value is Failed, or nil.
func (v Value) Err() error {
	if v.kind != Failed {
		return nil
	}
	return errors.New(v.s)
}

// Clone returns the value in memory of its own. Others point into the batch that they were read from, and keep it alive.
func (v Value) Clone() Value {
	v.s = strings.Clone(v.s)
	return v
}

// Compare orders two values of one type. NULL is the least, and NaN the least number.
func Compare(a, b Value) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == Double:
		return cmp.Compare(a.Float(), b.Float())
	case a.kind >= String:
		return strings.Compare(a.s, b.s)
	}
	return cmp.Compare(a.n, b.n)
}

// view saves a copy of data that never changes.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
