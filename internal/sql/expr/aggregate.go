package expr

import (
	"errors"
	"fmt"
	"math"

	"github.com/sillage-io/sillage/internal/sql/value"
)

type aggregateKind int

const (
	count aggregateKind = iota
	sum
	average
	least
	greatest
	approxDistinct
	approxPercentile
)

var aggregateKinds = map[string]aggregateKind{
	"COUNT": count, "SUM": sum, "AVG": average, "MIN": least, "MAX": greatest,
	"APPROX_COUNT_DISTINCT": approxDistinct, "APPROX_PERCENTILE": approxPercentile,
}

// IsAggregate says that a function, named in upper case, is an aggregate.
func IsAggregate(name string) bool {
	_, found := aggregateKinds[name]
	return found
}

// Aggregate is a call of an aggregate function.
type Aggregate struct {
	Name string
	// Arg is what is taken from each row. Where it is NULL, the row is left out.
	Arg  *Expr
	Type value.Type

	kind     aggregateKind
	distinct bool
	quantile float64
}

// NewAggregate checks a call. COUNT(*) has the argument TRUE. filter may be nil.
func NewAggregate(name string, args []*Expr, distinct bool, filter *Expr) (_ *Aggregate, err error) {
	a := &Aggregate{Name: name, kind: aggregateKinds[name], Type: value.BigIntType}
	wanted := 1
	if a.kind == approxPercentile {
		wanted = 2
	}
	if err := checkCount(name, len(args), wanted, wanted); err != nil {
		return nil, err
	}
	if distinct && a.Approximate() {
		return nil, fmt.Errorf("%s does not take DISTINCT", name)
	}
	a.Arg, a.distinct = args[0], distinct && a.kind <= average
	if err := a.bind(args); err != nil {
		return nil, err
	}
	if filter != nil {
		a.Arg, err = bindCase("FILTER", []*Expr{filter, a.Arg, Const(value.Value{}, value.Type{})})
	}
	return a, err
}

func (a *Aggregate) bind(args []*Expr) error {
	t := a.Arg.Type
	switch a.kind {
	case count, approxDistinct:
		if t.HasMap() && (a.distinct || a.kind == approxDistinct) {
			return fmt.Errorf("%s cannot tell one MAP from another", a.Name)
		}
		return nil
	case least, greatest:
		_, err := unifyComparable(a.Name, args)
		a.Type = t
		return err
	}
	if err := checkNumeric(a.Name, a.Arg); err != nil {
		return err
	}
	if a.Type = value.DoubleType; a.kind == sum && t.Kind != value.Double {
		a.Type = exactType(t)
	}
	if a.kind == approxPercentile {
		fraction, err := Coerce(args[1], value.DoubleType)
		if err != nil || fraction.Value.Kind() != value.Double || !(fraction.Value.Float() >= 0 && fraction.Value.Float() <= 1) {
			return errors.New("the second argument of APPROX_PERCENTILE must be a constant from 0 to 1")
		}
		a.quantile = fraction.Value.Float()
		a.Arg, _ = Coerce(a.Arg, value.DoubleType) // every number can be
	}
	return nil
}

// Approximate says that the aggregate keeps a sketch, which cannot take a row back.
func (a *Aggregate) Approximate() bool { return a.kind >= approxDistinct }

// Equal says that two calls are written alike.
func (a *Aggregate) Equal(other *Aggregate) bool {
	return a.kind == other.kind && a.distinct == other.distinct && a.quantile == other.quantile && a.Arg.Equal(other.Arg)
}

func (a *Aggregate) String() string {
	switch {
	case a.distinct:
		return fmt.Sprintf("%s(DISTINCT %v)", a.Name, a.Arg)
	case a.kind == approxPercentile:
		return fmt.Sprintf("%s(%v, %v)", a.Name, a.Arg, a.quantile)
	case a.kind == count && a.Arg.Value.True():
		return "COUNT(*)"
	}
	return fmt.Sprintf("%s(%v)", a.Name, a.Arg)
}

// maxSummand leaves room for a sum of doubles, and is within what a sketch takes.
const maxSummand = 1e290

// check says why a value cannot be taken in.
func (a *Aggregate) check(v value.Value) error {
	if v.Kind() == value.Double && a.Type.Kind == value.Double && a.kind != least && a.kind != greatest && !(math.Abs(v.Float()) <= maxSummand) {
		return fmt.Errorf("%s cannot take %s", a.Name, v.Text(value.DoubleType))
	}
	return nil
}
