package value

import (
	"math"
	"strconv"
	"unicode/utf8"
)

// Convertible says that CAST is allowed between two types. It can still fail for a value.
func Convertible(from, to Type) bool {
	times := func(t Type) bool { return t.Kind == Date || t.Kind == Timestamp }
	numbers := func(t Type) bool { return t.Numeric() || t.Kind == Boolean }
	switch {
	case from.Kind == Null, to.Kind == String, from.Kind == String, times(from) && times(to), numbers(from) && numbers(to):
		return true
	case from.Kind != to.Kind || len(from.Fields) != len(to.Fields):
		return false
	case from.Element != nil:
		return Convertible(*from.Element, *to.Element)
	}
	for i, field := range from.Fields {
		if !Convertible(field.Type, to.Fields[i].Type) {
			return false
		}
	}
	return true
}

// Convert is CAST, between types that are Convertible.
func Convert(v Value, from, to *Type) Value {
	switch {
	case v.Absent():
		return v
	case v.kind == String && to.Nested():
		return parseNested(v.s, newShape(to, nil))
	case v.kind == String:
		return Parse(v.s, to)
	case v.kind == Bytes && to.Kind == String:
		if !utf8.ValidString(v.s) {
			return Fail("the bytes are not UTF-8")
		}
		return OfString(v.s)
	case to.Nested():
		return convertParts(v, from, to)
	}
	converted, fits := v, true
	switch to.Kind {
	case String:
		converted = OfString(v.Text(*from))
	case Boolean:
		converted = OfBool(v.n != 0)
	case Integer:
		converted, fits = v.toInteger(to.Bits)
	case Decimal:
		if v.kind == Double {
			converted, fits = parseDecimal(strconv.FormatFloat(v.Float(), 'f', -1, 64), to)
		} else {
			converted, fits = fitDecimal(v.n, int(v.scale), to)
		}
	case Double:
		if v.kind != Double {
			converted = OfDouble(float64(v.n) / math.Pow10(int(v.scale)))
		}
	case Date:
		converted = Value{kind: Date, n: Floor(v.n, DayMillis)}
	case Timestamp:
		converted.kind = Timestamp
	}
	if !fits {
		return Fail("%s does not fit in %v", v.Text(*from), *to)
	}
	return converted
}

// Floor rounds down to a multiple of step.
func Floor(n, step int64) int64 { return n - (n%step+step)%step }

// toInteger drops any fraction.
func (v Value) toInteger(bits int) (Value, bool) {
	if v.kind != Double {
		n := v.n / Pow10(int(v.scale))
		return OfInt(n), fitsBits(n, bits)
	}
	f := v.Float()
	return OfInt(int64(f)), f >= -(1<<63) && f < 1<<63 && fitsBits(int64(f), bits)
}

func convertParts(v Value, from, to *Type) Value {
	var parts Row
	for i, part := range v.Parts() {
		switch {
		case v.kind == Struct:
			part = Convert(part, &from.Fields[i].Type, &to.Fields[i].Type)
		case v.kind == Array || i%2 == 1:
			part = Convert(part, from.Element, to.Element)
		}
		parts = append(parts, part)
	}
	return OfParts(v.kind, parts)
}
