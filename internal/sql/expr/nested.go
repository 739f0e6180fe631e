package expr

import (
	"errors"
	"fmt"

	"github.com/sillage-io/sillage/internal/sql/value"
)

// maxTypeSize bounds a type that ROW builds, which could double with each subquery.
const maxTypeSize = 1000

func nestedFunctions() map[string]function {
	return map[string]function{
		"[]": {2, 2, bindIndex}, "CARDINALITY": {1, 1, bindCardinality}, "ARRAY_CONTAINS": {2, 2, bindContains},
		"ROW": {1, many, bindRow}, "ARRAY": {1, many, bindArray}, "MAP": {2, many, bindMap},
	}
}

// Field reads a part of a ROW.
func Field(e *Expr, name string) (*Expr, error) {
	if e.Type.Kind != value.Struct {
		return nil, fmt.Errorf("%.60v has no field %q, as its type is %v and not a ROW", e, name, e.Type)
	}
	var names []string
	for i, field := range e.Type.Fields {
		if field.Name == name {
			part := strict(".", field.Type, []*Expr{e}, func(row, _, _ value.Value) value.Value { return row.Part(i) })
			if !part.Constant() {
				part.field = i
			}
			return part, nil
		}
		names = append(names, field.Name)
	}
	return nil, fmt.Errorf("%.60v has no field %q%s", e, name, Suggest(name, names))
}

func bindIndex(name string, args []*Expr) (*Expr, error) {
	switch t := args[0].Type; t.Kind {
	case value.Array:
		return simple(*t.Element, 0, func(array, index, _ value.Value) value.Value { return array.Part(int(index.Int()) - 1) }, t, value.BigIntType).bind(name, args)
	case value.Map:
		return simple(*t.Element, 0, lookUp, t, value.StringType).bind(name, args)
	}
	return nil, fmt.Errorf("only an ARRAY or a MAP takes [], not %v", args[0].Type)
}

func lookUp(entries, key, _ value.Value) (found value.Value) {
	matches := false
	for i, part := range entries.Parts() {
		if i%2 == 0 {
			matches = part == key
		} else if matches {
			found = part // the last wins, as in JSON
		}
	}
	return found
}

func bindCardinality(name string, args []*Expr) (*Expr, error) {
	if args[0].Type.Element == nil {
		return nil, fmt.Errorf("%s takes an ARRAY or a MAP, not %v", name, args[0].Type)
	}
	return strict(name, value.BigIntType, args, func(collection, _, _ value.Value) value.Value {
		count := int64(0)
		for i := range collection.Parts() {
			if collection.Kind() == value.Array || i%2 == 0 {
				count++
			}
		}
		return value.OfInt(count)
	}), nil
}

func bindContains(name string, args []*Expr) (*Expr, error) {
	t := args[0].Type
	if t.Kind != value.Array || t.Element.Nested() {
		return nil, fmt.Errorf("%s takes an ARRAY of plain values, not %v", name, t)
	}
	sought := *t.Element
	if sought.Kind == value.Integer {
		sought = value.BigIntType
	}
	return simple(value.BooleanType, 0, func(array, sought, _ value.Value) value.Value {
		for _, element := range array.Parts() {
			if element == sought {
				return value.OfBool(true)
			}
		}
		return value.OfBool(false)
	}, t, sought).bind(name, args)
}

func construct(name string, t value.Type, args []*Expr) (*Expr, error) {
	if t.Size(maxTypeSize) > maxTypeSize {
		return nil, fmt.Errorf("the type of this %s has more than %d parts", name, maxTypeSize)
	}
	return variadic(name, t, args, func(parts value.Row) value.Value {
		for i := 0; t.Kind == value.Map && i < len(parts); i += 2 {
			if parts[i].Absent() {
				return value.Fail("a MAP's key is NULL")
			}
		}
		return value.OfParts(t.Kind, parts)
	}), nil
}

func bindRow(name string, args []*Expr) (*Expr, error) {
	t := value.Type{Kind: value.Struct}
	for i, arg := range args {
		t.Fields = append(t.Fields, value.Field{Name: fmt.Sprintf("EXPR$%d", i), Type: arg.Type})
	}
	return construct(name, t, args)
}

func bindArray(name string, args []*Expr) (*Expr, error) {
	element, err := Unify(args)
	if err != nil {
		return nil, fmt.Errorf("in an ARRAY, %w", err)
	}
	return construct(name, value.Type{Kind: value.Array, Element: &element}, args)
}

func bindMap(name string, args []*Expr) (*Expr, error) {
	var values []*Expr
	for i := 0; i < len(args); i += 2 {
		if i+1 == len(args) || args[i].Type.Kind != value.String {
			return nil, errors.New("a MAP takes STRING keys and their values in turn")
		}
		values = append(values, args[i+1])
	}
	element, err := Unify(values)
	if err != nil {
		return nil, fmt.Errorf("in a MAP, %w", err)
	}
	for i, v := range values {
		args[2*i+1] = v
	}
	return construct(name, value.Type{Kind: value.Map, Element: &element}, args)
}
