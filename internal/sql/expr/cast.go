package expr

import (
	"fmt"

	"github.com/sillage-io/sillage/internal/sql/value"
)

// Cast is CAST or, with try, TRY_CAST.
func Cast(e *Expr, to value.Type, try bool) (*Expr, error) {
	from := e.Type
	if !value.Convertible(from, to) {
		hint := ""
		if from.Kind == value.Timestamp && to.Numeric() {
			hint = ": use UNIX_TIMESTAMP"
		} else if from.Numeric() && to.Kind == value.Timestamp {
			hint = ": use TO_TIMESTAMP_LTZ"
		}
		return nil, fmt.Errorf("%v cannot be cast to %v%s", from, to, hint)
	}
	if from.Equal(to) {
		return e, nil
	}
	name := "CAST"
	if try {
		name = "TRY_CAST"
	}
	cast := strict(name, to, []*Expr{e}, func(v, _, _ value.Value) value.Value {
		if v = value.Convert(v, &from, &to); try && v.Absent() {
			return value.Value{}
		}
		return v
	})
	if e.Value.Kind() == value.String {
		return cast, cast.Value.Err()
	}
	return cast, nil
}

func timeLiteral(e *Expr, as value.Type) bool {
	return e.Value.Kind() == value.String && (as.Kind == value.Timestamp || as.Kind == value.Date)
}

// Coerce converts without being asked: to a wider type, or from a constant string to a time. It leaves what is
// alike in memory as it is.
func Coerce(e *Expr, to value.Type) (*Expr, error) {
	common, fits := value.Common(e.Type, to)
	switch {
	case e.Type.Numeric() && e.Type.Kind == to.Kind && e.Type.Scale == to.Scale && e.Type.Bits <= to.Bits && e.Type.Precision <= to.Precision:
		return e, nil
	case fits && common.Equal(to), timeLiteral(e, to):
		return Cast(e, to, false)
	}
	return nil, fmt.Errorf("expected %v, but found %v", to, e.Type)
}

// Assign converts what is written to a column. It refuses to drop a fraction or a time of day.
func Assign(e *Expr, to value.Type) (*Expr, error) {
	if !assignable(e.Type, to) && !timeLiteral(e, to) {
		return nil, fmt.Errorf("expected %v, but found %v: use CAST", to, e.Type)
	}
	return Cast(e, to, false)
}

func assignable(from, to value.Type) bool {
	switch {
	case from.Kind == value.Null, from.Kind == value.Date && to.Kind == value.Timestamp:
		return true
	case from.Numeric() && to.Numeric():
		return to.Kind != value.Integer || from.Kind == value.Integer
	case from.Kind != to.Kind || len(from.Fields) != len(to.Fields):
		return false
	}
	for i, field := range from.Fields {
		if !assignable(field.Type, to.Fields[i].Type) {
			return false
		}
	}
	return from.Element == nil || assignable(*from.Element, *to.Element)
}

// Unify converts expressions, in place, to the one type that holds them all.
func Unify(exprs []*Expr) (common value.Type, err error) {
	hasTime := false
	for _, e := range exprs {
		hasTime = hasTime || e.Type.Kind == value.Timestamp || e.Type.Kind == value.Date
	}
	for _, e := range exprs {
		t := e.Type
		if hasTime && timeLiteral(e, value.TimestampType) {
			if t = value.DateType; len(e.Value.Str()) > len("2006-01-02") {
				t = value.TimestampType
			}
		}
		wider, fits := value.Common(common, t)
		if !fits {
			return common, fmt.Errorf("%v and %v do not go together: CAST one of them", common, t)
		}
		common = wider
	}
	for i := 0; i < len(exprs) && err == nil; i++ {
		exprs[i], err = Coerce(exprs[i], common)
	}
	return common, err
}

// unifyComparable is Unify for values that are to be compared.
func unifyComparable(name string, args []*Expr) (value.Type, error) {
	common, err := Unify(args)
	switch {
	case err != nil:
		return common, fmt.Errorf("in %s, %w", name, err)
	case common.Nested():
		return common, fmt.Errorf("%s cannot compare a %v: compare its parts", name, common)
	}
	return common, nil
}
