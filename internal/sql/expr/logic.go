package expr

import (
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/internal/sql/value"
)

func logicFunctions() map[string]function {
	return map[string]function{
		"AND": connective(false), "OR": connective(true),
		"NOT": simple(value.BooleanType, 0, func(a, _, _ value.Value) value.Value { return value.OfBool(!a.True()) }, value.BooleanType),

		"=": comparison(false, true, false), "<>": comparison(true, false, true),
		"<": comparison(true, false, false), "<=": comparison(true, true, false),
		">": comparison(false, false, true), ">=": comparison(false, true, true),
		"IN": {2, many, bindIn},

		"IS NULL": is(value.Value{}), "IS TRUE": is(value.OfBool(true)), "IS FALSE": is(value.OfBool(false)),
		"IS NOT DISTINCT FROM": {2, 2, bindNotDistinct},

		"CASE": {3, many, bindCase}, "IF": {3, 3, bindCase},
		"COALESCE": {1, many, bindCoalesce}, "IFNULL": {2, 2, bindCoalesce}, "NULLIF": {2, 2, bindNullIf},
		"GREATEST": extreme(1), "LEAST": extreme(-1),
	}
}

// And joins conditions, and is TRUE of none.
func And(conditions []*Expr) *Expr {
	if len(conditions) == 1 {
		return conditions[0]
	}
	return connect("AND", false, conditions)
}

func connective(decisive bool) function {
	return function{2, many, func(name string, args []*Expr) (*Expr, error) {
		if err := coerceArgs(name, args, value.BooleanType); err != nil {
			return nil, err
		}
		return connect(name, decisive, args), nil
	}}
}

// connect lets a decisive argument win over one that fails, so that their order does not matter.
func connect(name string, decisive bool, args []*Expr) *Expr {
	return derive(name, value.BooleanType, args, func(args []Eval) Eval {
		return func(row value.Row) value.Value {
			result := value.OfBool(!decisive)
			for _, arg := range args {
				switch v := arg(row); {
				case !v.Absent() && v.True() == decisive:
					return v
				case v.Absent() && result.Kind() != value.Failed:
					result = v
				}
			}
			return result
		}
	})
}

func comparison(less, equal, greater bool) function {
	outcomes := [3]bool{less, equal, greater}
	return function{2, 2, func(name string, args []*Expr) (*Expr, error) {
		if _, err := unifyComparable(name, args); err != nil {
			return nil, err
		}
		return strict(name, value.BooleanType, args, func(a, b, _ value.Value) value.Value {
			return value.OfBool(outcomes[value.Compare(a, b)+1])
		}), nil
	}}
}

func bindIn(name string, args []*Expr) (*Expr, error) {
	if _, err := unifyComparable(name, args); err != nil {
		return nil, err
	}
	constants := map[value.Value]bool{}
	var others []int
	for i, arg := range args[1:] {
		if arg.Constant() && !arg.Value.Absent() {
			constants[arg.Value] = true
		} else {
			others = append(others, i+1)
		}
	}
	return derive(name, value.BooleanType, args, func(args []Eval) Eval {
		return func(row value.Row) value.Value {
			sought := args[0](row)
			if sought.Absent() {
				return sought
			}
			result := value.OfBool(constants[sought])
			for i := 0; i < len(others) && !result.True(); i++ {
				if v := args[others[i]](row); v == sought {
					result = value.OfBool(true)
				} else if v.Absent() && result.Kind() != value.Failed {
					result = v
				}
			}
			return result
		}
	}), nil
}

// lenient makes a call of two arguments that may be NULL.
func lenient(name string, result value.Type, args []*Expr, apply func(a, b value.Value) value.Value) *Expr {
	return derive(name, result, args, func(args []Eval) Eval {
		return func(row value.Row) value.Value {
			a, b := args[0](row), args[1](row)
			switch value.Failed {
			case a.Kind():
				return a
			case b.Kind():
				return b
			}
			return apply(a, b)
		}
	})
}

func is(wanted value.Value) function {
	return function{1, 1, func(name string, args []*Expr) (*Expr, error) {
		if wanted.Kind() == value.Boolean {
			if err := coerceArgs(name, args, value.BooleanType); err != nil {
				return nil, err
			}
		}
		return derive(name, value.BooleanType, args, func(args []Eval) Eval {
			return func(row value.Row) value.Value {
				v := args[0](row)
				if v.Kind() == value.Failed {
					return v
				}
				return value.OfBool(v == wanted)
			}
		}), nil
	}}
}

func bindNotDistinct(name string, args []*Expr) (*Expr, error) {
	if _, err := unifyComparable("IS DISTINCT FROM", args); err != nil {
		return nil, err
	}
	return lenient(name, value.BooleanType, args, func(a, b value.Value) value.Value { return value.OfBool(a == b) }), nil
}

func bindNullIf(name string, args []*Expr) (*Expr, error) {
	common, err := unifyComparable(name, args)
	if err != nil {
		return nil, err
	}
	return lenient(name, common, args, func(a, b value.Value) value.Value {
		if a == b {
			return value.Value{}
		}
		return a
	}), nil
}

// bindCase takes conditions and results in turn, then the result if no condition holds.
func bindCase(name string, args []*Expr) (_ *Expr, err error) {
	last := len(args) - 1
	var results []*Expr
	for i := 0; i < last; i += 2 {
		if args[i], err = Coerce(args[i], value.BooleanType); err != nil {
			return nil, fmt.Errorf("a condition of %s: %w", name, err)
		}
		results = append(results, args[i+1])
	}
	results = append(results, args[last])
	common, err := Unify(results)
	if err != nil {
		return nil, fmt.Errorf("among the results of %s, %w", name, err)
	}
	for i, result := range results {
		args[min(2*i+1, last)] = result
	}
	return derive(name, common, args, func(args []Eval) Eval {
		return func(row value.Row) value.Value {
			for i := 0; i < last; i += 2 {
				if condition := args[i](row); condition.True() {
					return args[i+1](row)
				} else if condition.Kind() == value.Failed {
					return condition
				}
			}
			return args[last](row)
		}
	}), nil
}

func bindCoalesce(name string, args []*Expr) (*Expr, error) {
	common, err := Unify(args)
	if err != nil {
		return nil, fmt.Errorf("in %s, %w", name, err)
	}
	return derive(name, common, args, func(args []Eval) Eval {
		return func(row value.Row) (v value.Value) {
			for i := 0; i < len(args) && v.Kind() == value.Null; i++ {
				v = args[i](row)
			}
			return v
		}
	}), nil
}

// variadic makes a call of any number of arguments, none of which has failed.
func variadic(name string, result value.Type, args []*Expr, apply func(value.Row) value.Value) *Expr {
	return derive(name, result, args, func(args []Eval) Eval {
		return func(row value.Row) value.Value {
			values := make(value.Row, len(args))
			for i, arg := range args {
				if values[i] = arg(row); values[i].Kind() == value.Failed {
					return values[i]
				}
			}
			return apply(values)
		}
	})
}

func extreme(sign int) function {
	return function{1, many, func(name string, args []*Expr) (*Expr, error) {
		common, err := unifyComparable(name, args)
		if err != nil {
			return nil, err
		}
		return variadic(name, common, args, func(values value.Row) value.Value {
			if slices.ContainsFunc(values, value.Value.Absent) {
				return value.Value{}
			}
			return slices.MaxFunc(values, func(a, b value.Value) int { return sign * value.Compare(a, b) })
		}), nil
	}}
}
