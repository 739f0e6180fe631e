package value

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/syntax"
)

// Type is a SQL type. The zero Type is that of a bare NULL.
type Type struct {
	Kind             Kind
	Bits             int     // of an Integer
	Precision, Scale int     // of a Decimal
	Fields           []Field // of a Struct
	Element          *Type   // of an Array, or of a Map, whose keys are strings
}

// Field is a column, or a part of a ROW.
type Field struct {
	Name string
	Type Type
}

// The types that have no details.
var (
	BooleanType   = Type{Kind: Boolean}
	BigIntType    = Type{Kind: Integer, Bits: 64}
	DoubleType    = Type{Kind: Double}
	StringType    = Type{Kind: String}
	BytesType     = Type{Kind: Bytes}
	DateType      = Type{Kind: Date}
	TimestampType = Type{Kind: Timestamp}
)

// DecimalType is the widest decimal with a scale.
func DecimalType(scale int) Type { return Type{Kind: Decimal, Precision: maxPrecision, Scale: scale} }

// Numeric says that the type is a number.
func (t Type) Numeric() bool { return t.Kind >= Integer && t.Kind <= Double }

// Nested says that the type is a ROW, an ARRAY or a MAP.
func (t Type) Nested() bool { return t.Kind >= Struct }

// HasMap says that a MAP is in the type. Equal maps can differ in order, so they cannot be keys.
func (t Type) HasMap() bool {
	return t.Kind == Map || t.Element != nil && t.Element.HasMap() ||
		slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Type.HasMap() })
}

// Size counts the type and those inside it, and stops soon after limit.
func (t Type) Size(limit int) int {
	size := 1
	if t.Element != nil {
		size += t.Element.Size(limit - 1)
	}
	for i := 0; i < len(t.Fields) && size <= limit; i++ {
		size += t.Fields[i].Type.Size(limit - size)
	}
	return size
}

// Equal says that two types are the same.
func (t Type) Equal(other Type) bool {
	return t.Kind == other.Kind && t.Bits == other.Bits && t.Precision == other.Precision && t.Scale == other.Scale &&
		(t.Element == nil || t.Element.Equal(*other.Element)) &&
		slices.EqualFunc(t.Fields, other.Fields, func(a, b Field) bool { return a.Name == b.Name && a.Type.Equal(b.Type) })
}

var kindNames = map[Kind]string{
	Null: "NULL", Boolean: "BOOLEAN", Double: "DOUBLE", Date: "DATE", Timestamp: "TIMESTAMP",
	Interval: "INTERVAL", Months: "INTERVAL MONTH", String: "STRING", Bytes: "BYTES",
}

var integerNames = map[int]string{8: "TINYINT", 16: "SMALLINT", 32: "INT", 64: "BIGINT"}

// String spells the type as a statement would.
func (t Type) String() string {
	switch t.Kind {
	case Integer:
		return integerNames[t.Bits]
	case Decimal:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case Array:
		return fmt.Sprintf("ARRAY<%v>", *t.Element)
	case Map:
		return fmt.Sprintf("MAP<STRING, %v>", *t.Element)
	case Struct:
		fields := make([]string, len(t.Fields))
		for i, field := range t.Fields {
			fields[i] = syntax.QuoteName(field.Name) + " " + field.Type.String()
		}
		return "ROW<" + strings.Join(fields, ", ") + ">"
	}
	return kindNames[t.Kind]
}

var namedTypes = map[string]Type{
	"BOOLEAN": BooleanType, "TINYINT": {Kind: Integer, Bits: 8}, "SMALLINT": {Kind: Integer, Bits: 16},
	"INT": {Kind: Integer, Bits: 32}, "INTEGER": {Kind: Integer, Bits: 32}, "BIGINT": BigIntType,
	"FLOAT": DoubleType, "REAL": DoubleType, "DOUBLE": DoubleType,
	"STRING": StringType, "VARCHAR": StringType, "CHAR": StringType,
	"BYTES": BytesType, "VARBINARY": BytesType, "BINARY": BytesType,
	"DATE": DateType, "TIMESTAMP": TimestampType, "TIMESTAMP_LTZ": TimestampType,
}

// TypeOf resolves a type as written.
func TypeOf(written *syntax.Type) (Type, error) {
	switch {
	case written.Element != nil:
		element, err := TypeOf(written.Element)
		return Type{Kind: Array, Element: &element}, err
	case written.Map != nil:
		if key, err := TypeOf(written.Map[0]); err != nil || key.Kind != String {
			return Type{}, syntax.Errorf(written.Map[0].Pos, "a MAP's keys must be STRING")
		}
		element, err := TypeOf(written.Map[1])
		return Type{Kind: Map, Element: &element}, err
	case written.Fields != nil:
		return structOf(written.Fields)
	}
	name := strings.ToUpper(written.Name)
	if name == "DECIMAL" || name == "DEC" || name == "NUMERIC" {
		return decimalOf(written)
	}
	if named, ok := namedTypes[name]; ok {
		return named, nil
	}
	return Type{}, syntax.Errorf(written.Pos,
		"the type %.40s is not supported: use BOOLEAN, INT, BIGINT, DECIMAL, DOUBLE, STRING, BYTES, DATE, TIMESTAMP, ROW, ARRAY or MAP", name)
}

func structOf(fields []*syntax.Field) (Type, error) {
	t, seen := Type{Kind: Struct}, map[string]bool{}
	for _, field := range fields {
		if seen[field.Name.Text] {
			return Type{}, syntax.Errorf(field.Name.Pos, "the field %q is listed twice", field.Name.Text)
		}
		seen[field.Name.Text] = true
		inner, err := TypeOf(field.Type)
		if err != nil {
			return Type{}, err
		}
		t.Fields = append(t.Fields, Field{field.Name.Text, inner})
	}
	return t, nil
}

func decimalOf(written *syntax.Type) (Type, error) {
	sizes, valid := [2]int{10, 0}, true
	for i, text := range written.Sizes {
		size, err := strconv.Atoi(text)
		sizes[i], valid = size, valid && err == nil
	}
	if !valid || sizes[0] < 1 || sizes[0] > maxPrecision || sizes[1] > min(sizes[0], MaxScale) {
		return Type{}, syntax.Errorf(written.Pos, "a DECIMAL has 1 to %d digits, up to %d of them after the point", maxPrecision, MaxScale)
	}
	return Type{Kind: Decimal, Precision: sizes[0], Scale: sizes[1]}, nil
}

// Common returns the type that holds the values of two, if there is one.
func Common(a, b Type) (Type, bool) {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a.Kind == Null, a.Equal(b), a.Numeric() && b.Kind == Double, a.Kind == Date && b.Kind == Timestamp:
		return b, true
	case a.Kind == Integer && b.Kind == Integer:
		return Type{Kind: Integer, Bits: max(a.Bits, b.Bits)}, true
	case a.Numeric() && b.Kind == Decimal:
		return DecimalType(max(a.Scale, b.Scale)), true
	case a.Kind != b.Kind || len(a.Fields) != len(b.Fields):
		return Type{}, false
	case a.Element != nil:
		element, ok := Common(*a.Element, *b.Element)
		return Type{Kind: a.Kind, Element: &element}, ok
	}
	common := Type{Kind: Struct}
	for i, field := range a.Fields {
		inner, ok := Common(field.Type, b.Fields[i].Type)
		if !ok {
			return Type{}, false
		}
		common.Fields = append(common.Fields, Field{field.Name, inner})
	}
	return common, true
}
