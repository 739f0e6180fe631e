package value

import (
	"math"

	"github.com/segmentio/encoding/json"
)

// JSONWriter writes rows as JSON objects.
type JSONWriter struct {
	fields []Field
	keys   []string // each with what comes before it
	style  TimeStyle
}

// NewJSONWriter returns a writer of rows that begin with fields.
func NewJSONWriter(fields []Field, style TimeStyle) *JSONWriter {
	w := &JSONWriter{fields: fields, style: style}
	for i, field := range fields {
		w.keys = append(w.keys, string(appendKey(nil, i, field.Name)))
	}
	return w
}

// Append appends a row as an object on one line.
func (w *JSONWriter) Append(dst []byte, row Row) []byte {
	dst = append(dst, '{')
	for i, key := range w.keys {
		dst = row[i].AppendJSON(append(dst, key...), &w.fields[i].Type, w.style)
	}
	return append(dst, '}')
}

func appendKey(dst []byte, index int, name string) []byte {
	if index > 0 {
		dst = append(dst, ',')
	}
	return append(json.AppendEscape(dst, name, 0), ':')
}

// AppendJSON appends the value as JSON. NaN and the infinities are strings.
func (v Value) AppendJSON(dst []byte, t *Type, style TimeStyle) []byte {
	switch v.kind {
	case Null, Failed:
		return append(dst, "null"...)
	case String:
		return json.AppendEscape(dst, v.s, 0)
	case Boolean, Integer, Decimal:
		return v.appendText(dst, style)
	case Double:
		if math.Abs(v.Float()) <= math.MaxFloat64 {
			return v.appendText(dst, style)
		}
	case Array, Map, Struct:
		return v.appendParts(dst, t, style)
	}
	return append(v.appendText(append(dst, '"'), style), '"')
}

func (v Value) appendParts(dst []byte, t *Type, style TimeStyle) []byte {
	brackets := "{}"
	if v.kind == Array {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i, part := range v.Parts() {
		switch {
		case v.kind == Struct:
			dst = part.AppendJSON(appendKey(dst, i, t.Fields[i].Name), &t.Fields[i].Type, style)
		case v.kind == Map && i%2 == 0:
			dst = appendKey(dst, i, part.s)
		case v.kind == Array && i > 0:
			dst = part.AppendJSON(append(dst, ','), t.Element, style)
		default:
			dst = part.AppendJSON(dst, t.Element, style)
		}
	}
	return append(dst, brackets[1])
}
