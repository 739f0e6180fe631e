package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
)

var errTruncated = errors.New("the data ends too soon")

func (s *avroSchema) AppendJSON(dst, payload []byte) ([]byte, error) {
	if len(payload) > maxDocumentBytes {
		return nil, errTooLarge
	}
	d := avroDecoder{in: payload, out: dst, limit: len(dst) + maxDocumentBytes}
	if err := d.decode(s.root); err != nil {
		return nil, err
	}
	if len(d.in) > 0 {
		return nil, fmt.Errorf("%d of its bytes are left over", len(d.in))
	}
	return d.out, nil
}

// avroDecoder turns a payload into JSON. Every value adds to the output, so its limit also bounds values that take no bytes.
type avroDecoder struct {
	in, out      []byte
	limit, depth int
}

func (d *avroDecoder) decode(t *avroType) (err error) {
	switch t.kind {
	case "union":
		var branch int
		if branch, err = d.index(len(t.branches), t); err == nil {
			err = d.decode(t.branches[branch])
		}
	case "record", "array", "map":
		if d.depth++; d.depth > maxDepth {
			return errTooDeep
		}
		if t.kind == "record" {
			err = d.record(t)
		} else {
			err = d.collection(t)
		}
		d.depth--
	case "int", "long":
		err = d.integer(t)
	case "enum":
		var symbol int
		if symbol, err = d.index(len(t.symbols), t); err == nil {
			d.out = appendString(d.out, t.symbols[symbol])
		}
	default:
		err = d.sized(t)
	}
	if err == nil && len(d.out) > d.limit {
		return errTooLarge
	}
	return err
}

func (d *avroDecoder) long() (int64, error) {
	value, size := binary.Varint(d.in)
	if size == 0 {
		return 0, errTruncated
	} else if size < 0 {
		return 0, errors.New("a number has more than 64 bits")
	}
	d.in = d.in[size:]
	return value, nil
}

func (d *avroDecoder) index(count int, of *avroType) (int, error) {
	index, err := d.long()
	if err == nil && (index < 0 || index >= int64(count)) {
		err = fmt.Errorf("%s has no choice number %d", of, index)
	}
	return int(index), err
}

func (d *avroDecoder) take(size int64) ([]byte, error) {
	if size < 0 {
		return nil, errors.New("a length is negative")
	} else if size > int64(len(d.in)) {
		return nil, errTruncated
	}
	data := d.in[:size]
	d.in = d.in[size:]
	return data, nil
}

func (d *avroDecoder) prefixed() ([]byte, error) {
	size, err := d.long()
	if err != nil {
		return nil, err
	}
	return d.take(size)
}

func (d *avroDecoder) integer(t *avroType) error {
	value, err := d.long()
	if t.kind == "int" && value != int64(int32(value)) {
		return errors.New("an int has more than 32 bits")
	}
	if clock, ok := t.logical.(avroClock); ok {
		d.out = clock.appendJSON(d.out, value)
	} else {
		d.out = strconv.AppendInt(d.out, value, 10)
	}
	return err
}

var avroWidths = map[string]int{"boolean": 1, "float": 4, "double": 8}

// sized decodes the types that are a run of bytes.
func (d *avroDecoder) sized(t *avroType) (err error) {
	var data []byte
	if t.kind == "string" || t.kind == "bytes" {
		data, err = d.prefixed()
	} else {
		data, err = d.take(int64(max(t.size, avroWidths[t.kind])))
	}
	switch logical, isLogical := t.logical.(avroBinaryLogical); {
	case err != nil:
	case isLogical:
		d.out, err = logical.appendJSON(d.out, data)
	case t.kind == "string":
		d.out = appendString(d.out, string(data))
	case t.kind == "null":
		d.out = append(d.out, "null"...)
	case t.kind == "boolean" && data[0] > 1:
		err = fmt.Errorf("a boolean is %d", data[0])
	case t.kind == "boolean":
		d.out = strconv.AppendBool(d.out, data[0] == 1)
	case t.kind == "float":
		d.out = appendFloat(d.out, float64(math.Float32frombits(binary.LittleEndian.Uint32(data))), 32)
	case t.kind == "double":
		d.out = appendFloat(d.out, math.Float64frombits(binary.LittleEndian.Uint64(data)), 64)
	default:
		d.out = appendBase64(d.out, data)
	}
	return err
}

func (d *avroDecoder) record(t *avroType) error {
	d.out = append(d.out, '{')
	for _, field := range t.fields {
		d.out = appendKey(d.out, field.name)
		if err := d.decode(field.typ); err != nil {
			return inField(field.name, err)
		}
	}
	d.out = append(d.out, '}')
	return nil
}

// collection reads blocks of elements. A negative count is followed by the block's size.
func (d *avroDecoder) collection(t *avroType) error {
	brackets := "[]"
	if t.kind == "map" {
		brackets = "{}"
	}
	d.out = append(d.out, brackets[0])
	for index := 0; ; {
		count, err := d.long()
		if count < 0 {
			count = -count
			_, err = d.long()
		}
		if err != nil || count == 0 {
			d.out = append(d.out, brackets[1])
			return err
		}
		for range count {
			if err := d.element(t, index); err != nil {
				return err
			}
			index++
		}
	}
}

func (d *avroDecoder) element(collection *avroType, index int) error {
	if collection.kind == "array" {
		d.out = appendComma(d.out)
		return inItem(index, d.decode(collection.element))
	}
	data, err := d.prefixed()
	if err != nil {
		return err
	}
	key := string(data)
	d.out = appendKey(d.out, key)
	return inField(key, d.decode(collection.element))
}
