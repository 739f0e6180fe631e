package expr

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/value"
)

func numberFunctions() map[string]function {
	return map[string]function{
		"+": {1, 2, bindArithmetic}, "-": {1, 2, bindArithmetic}, "*": {2, 2, bindArithmetic}, "/": {2, 2, bindArithmetic},
		"%": {2, 2, bindArithmetic}, "MOD": {2, 2, func(_ string, args []*Expr) (*Expr, error) { return bindArithmetic("%", args) }},

		"ABS":   sameType(math.Abs, func(n, _ int64) (int64, bool) { return max(n, -n), n != math.MinInt64 }),
		"SIGN":  sameType(func(f float64) float64 { return float64(cmp.Compare(f, 0)) }, func(n, one int64) (int64, bool) { return int64(cmp.Compare(n, 0)) * one, true }),
		"FLOOR": orOfTime(floor, false), "CEIL": orOfTime(ceil, true), "CEILING": orOfTime(ceil, true),
		"ROUND": {1, 2, bindRound},

		"SQRT": ofDouble("SQRT", math.Sqrt), "EXP": ofDouble("EXP", math.Exp),
		"LN": ofDouble("LN", math.Log), "LOG10": ofDouble("LOG10", math.Log10), "LOG2": ofDouble("LOG2", math.Log2),
		"POWER": simple(value.DoubleType, 0, func(a, b, _ value.Value) value.Value {
			return finite("POWER", math.Pow(a.Float(), b.Float()))
		}, value.DoubleType, value.DoubleType),
	}
}

var (
	floor = sameType(math.Floor, func(n, one int64) (int64, bool) { return value.Floor(n, one), value.Floor(n, one) <= n })
	ceil  = sameType(math.Ceil, func(n, one int64) (int64, bool) { return -value.Floor(-n, one), -value.Floor(-n, one) >= n })

	divisionByZero = value.Fail("division by zero")
)

// Number reads a number as a statement writes it.
func Number(text string) (*Expr, error) {
	t := value.BigIntType
	if strings.ContainsAny(text, ".eE") {
		t = value.DoubleType
	}
	v := value.Parse(text, &t)
	if v.Absent() {
		return nil, fmt.Errorf("the number %.40s does not fit in %v", text, t)
	}
	return Const(v, t), nil
}

func finite(name string, f float64) value.Value {
	if math.Abs(f) <= math.MaxFloat64 {
		return value.OfDouble(f)
	}
	return value.Fail("the result of %s is not a finite number", name)
}

func ofDouble(name string, apply func(float64) float64) function {
	return simple(value.DoubleType, 0, func(a, _, _ value.Value) value.Value { return finite(name, apply(a.Float())) }, value.DoubleType)
}

// exactType is the result of arithmetic on an integer or a decimal.
func exactType(t value.Type) value.Type {
	if t.Kind == value.Decimal {
		return value.DecimalType(t.Scale)
	}
	return value.BigIntType
}

func exact(name string, t *value.Type, n int64, fits bool) value.Value {
	switch {
	case !fits:
		return value.Fail("the result of %s overflows 64 bits", name)
	case t.Kind == value.Decimal:
		return value.OfDecimal(n, t.Scale)
	}
	return value.OfInt(n)
}

func checkNumeric(name string, e *Expr) error {
	if !e.Type.Numeric() && e.Type.Kind != value.Null {
		return fmt.Errorf("%s takes a number, not %v", name, e.Type)
	}
	return nil
}

// sameType declares a function of one number of any type. onExact gets its digits, and those of 1.
func sameType(onDouble func(float64) float64, onExact func(n, one int64) (int64, bool)) function {
	return function{1, 1, func(name string, args []*Expr) (*Expr, error) {
		if err := checkNumeric(name, args[0]); err != nil {
			return nil, err
		}
		if args[0].Type.Kind == value.Double {
			return strict(name, value.DoubleType, args, func(a, _, _ value.Value) value.Value { return value.OfDouble(onDouble(a.Float())) }), nil
		}
		t := exactType(args[0].Type)
		one := value.Pow10(t.Scale)
		return strict(name, t, args, func(a, _, _ value.Value) value.Value {
			n, fits := onExact(a.Int(), one)
			return exact(name, &t, n, fits)
		}), nil
	}}
}

var doubleOperators = map[string]func(a, b float64) float64{
	"+": func(a, b float64) float64 { return a + b }, "-": func(a, b float64) float64 { return a - b },
	"*": func(a, b float64) float64 { return a * b }, "/": func(a, b float64) float64 { return a / b }, "%": math.Mod,
}

var exactOperators = map[string]func(a, b int64) (int64, bool){
	"+": value.Add, "-": value.Subtract, "*": value.Multiply,
	"/": func(a, b int64) (int64, bool) { return a / b, a != math.MinInt64 || b != -1 },
	"%": func(a, b int64) (int64, bool) { return a % b, true },
}

func bindArithmetic(name string, args []*Expr) (*Expr, error) {
	if len(args) == 1 {
		zero := Const(value.OfInt(0), value.BigIntType)
		if isSpan(args[0].Type) {
			return timeArithmetic("*", args[0], Const(value.OfInt(map[string]int64{"+": 1, "-": -1}[name]), value.BigIntType))
		}
		args = []*Expr{zero, args[0]}
	}
	left, right := args[0].Type, args[1].Type
	if isSpan(left) || isSpan(right) || isTime(left) || isTime(right) {
		return timeArithmetic(name, args[0], args[1])
	}
	if err := cmp.Or(checkNumeric(name, args[0]), checkNumeric(name, args[1])); err != nil {
		return nil, err
	}
	divides := name == "/" || name == "%"
	common, _ := value.Common(left, right)
	if common.Kind == value.Double || common.Kind == value.Decimal && name == "/" {
		apply := doubleOperators[name]
		return simple(value.DoubleType, 0, func(a, b, _ value.Value) value.Value {
			if divides && b.Float() == 0 {
				return divisionByZero
			}
			return finite(name, apply(a.Float(), b.Float()))
		}, value.DoubleType, value.DoubleType).bind(name, args)
	}
	t := exactType(common)
	if name == "*" {
		if t.Scale = left.Scale + right.Scale; t.Scale > value.MaxScale {
			return nil, fmt.Errorf("the product would have %d digits after the point, and may have %d", t.Scale, value.MaxScale)
		}
	} else if err := coerceArgs(name, args, t); err != nil {
		return nil, err
	}
	apply := exactOperators[name]
	return strict(name, t, args, func(a, b, _ value.Value) value.Value {
		if divides && b.Int() == 0 {
			return divisionByZero
		}
		n, fits := apply(a.Int(), b.Int())
		return exact(name, &t, n, fits)
	}), nil
}

const maxRoundPlaces = 400

func bindRound(name string, args []*Expr) (*Expr, error) {
	if err := checkNumeric(name, args[0]); err != nil {
		return nil, err
	}
	places := 0
	if len(args) == 2 {
		if v := args[1].Value; v.Kind() != value.Integer || max(v.Int(), -v.Int()) > maxRoundPlaces || v.Int() == math.MinInt64 {
			return nil, errors.New("the places of ROUND must be a small constant integer")
		}
		places = int(args[1].Value.Int())
	}
	if args[0].Type.Kind == value.Double {
		return strict(name, value.DoubleType, args, func(a, _, _ value.Value) value.Value { return finite(name, round(a.Float(), places)) }), nil
	}
	t := exactType(args[0].Type)
	dropped := max(0, t.Scale-places)
	t.Scale = max(0, min(t.Scale, places))
	return strict(name, t, args, func(a, _, _ value.Value) value.Value {
		n, _ := value.Shift(a.Int(), -dropped)
		n, fits := value.Shift(n, max(0, -places))
		return exact(name, &t, n, fits)
	}), nil
}

// round works on the digits that people see, so 2.675 goes up although its nearest double is less.
func round(f float64, places int) float64 {
	mantissa, power, found := strings.Cut(strconv.FormatFloat(f, 'e', -1, 64), "e")
	if !found {
		return f
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits, _ := strconv.ParseInt(whole+fraction, 10, 64)
	exponent, _ := strconv.Atoi(power)
	dropped := len(fraction) - exponent - places
	if dropped <= 0 {
		return f
	}
	digits, _ = value.Shift(digits, -dropped)
	rounded, _ := strconv.ParseFloat(strconv.FormatInt(digits, 10)+"e"+strconv.Itoa(-places), 64) // too large is infinite
	return rounded
}
