package value

import (
	"encoding/binary"
	"errors"
	"iter"
)

// A value is stored as its kind, then its scale, number or length and bytes, as far as it has them. A row is its
// length and its values. The name of a pipeline's codec carries this format's version.

// BinaryFormat names the stored form of values.
const BinaryFormat = "sql-1"

const typicalBytes = 10

// ErrMalformed is stored data that cannot be read.
var ErrMalformed = errors.New("the stored row is malformed")

// Append appends the value's stored form.
func (v Value) Append(dst []byte) []byte {
	dst = append(dst, byte(v.kind))
	switch {
	case v.kind == Null:
		return dst
	case v.kind == Double:
		return binary.LittleEndian.AppendUint64(dst, uint64(v.n))
	case v.kind >= String || v.kind == Failed:
		return append(binary.AppendVarint(dst, int64(len(v.s))), v.s...)
	case v.kind == Decimal:
		dst = append(dst, v.scale)
	}
	return binary.AppendVarint(dst, v.n)
}

// Cut reads the first stored value of data. The value points into data.
func Cut(data string) (v Value, rest string, ok bool) {
	if data == "" || Kind(data[0]) > Map {
		return Value{}, "", false
	}
	v.kind, data = Kind(data[0]), data[1:]
	switch v.kind {
	case Null:
		return v, data, true
	case Double:
		if len(data) < 8 {
			return Value{}, "", false
		}
		v.n = int64(binary.LittleEndian.Uint64([]byte(data[:8])))
		return v, data[8:], true
	case Decimal:
		if data == "" || data[0] > MaxScale {
			return Value{}, "", false
		}
		v.scale, data = data[0], data[1:]
	}
	n, data, ok := cutVarint(data)
	if v.kind < String && v.kind != Failed {
		v.n = n
		return v, data, ok
	}
	if !ok || n < 0 || n > int64(len(data)) {
		return Value{}, "", false
	}
	v.s = data[:n]
	return v, data[n:], true
}

func cutVarint(data string) (n int64, rest string, ok bool) {
	var zigzag uint64
	for i := 0; i < len(data) && i < binary.MaxVarintLen64; i++ {
		zigzag |= uint64(data[i]&0x7f) << (7 * i)
		if data[i] < 0x80 {
			return int64(zigzag>>1) ^ -int64(zigzag&1), data[i+1:], true
		}
	}
	return 0, "", false
}

// Parts yields what OfParts was given.
func (v Value) Parts() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		for i, rest := 0, v.s; ; i++ {
			part, after, ok := Cut(rest)
			if !ok || !yield(i, part) {
				return
			}
			rest = after
		}
	}
}

// Part returns one of Parts, or NULL if there are too few.
func (v Value) Part(index int) Value {
	for i, part := range v.Parts() {
		if i == index {
			return part
		}
	}
	return Value{}
}

// AppendBinary appends the row's stored form.
func (r Row) AppendBinary(dst []byte) ([]byte, error) {
	dst = binary.AppendVarint(dst, int64(len(r)))
	for _, v := range r {
		dst = v.Append(dst)
	}
	return dst, nil
}

// UnmarshalBinary reads a stored row, and copies data.
func (r *Row) UnmarshalBinary(data []byte) (err error) {
	*r, err = ParseRow(string(data))
	return err
}

// DecodeRow reads a stored row. It keeps data, which must not change.
func DecodeRow(data []byte) (Row, error) { return ParseRow(view(data)) }

// ParseRow reads a stored row.
func ParseRow(data string) (Row, error) {
	length, data, ok := cutVarint(data)
	if !ok || length < 0 || length > int64(len(data)) {
		return nil, ErrMalformed
	}
	row := make(Row, length)
	for i := range row {
		if row[i], data, ok = Cut(data); !ok {
			return nil, ErrMalformed
		}
	}
	if data != "" {
		return nil, ErrMalformed
	}
	return row, nil
}

// Stored returns the row's stored form, which is the same for rows that SQL would put in one group.
func (r Row) Stored() string {
	var buffer [128]byte
	data, _ := r.AppendBinary(buffer[:0])
	return string(data)
}
