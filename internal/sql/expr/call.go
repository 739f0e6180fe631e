package expr

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/agnivade/levenshtein"

	"github.com/sillage-io/sillage/internal/sql/value"
)

// function checks the arguments of an operator or a function, and makes the call.
type function struct {
	least, most int
	bind        func(name string, args []*Expr) (*Expr, error)
}

const many = math.MaxInt

var functions = func() map[string]function {
	all := map[string]function{}
	for _, group := range []map[string]function{logicFunctions(), numberFunctions(), stringFunctions(), timeFunctions(), nestedFunctions()} {
		maps.Copy(all, group)
	}
	return all
}()

// Call applies an operator, or a function named in upper case.
func Call(name string, args ...*Expr) (*Expr, error) {
	f, found := functions[name]
	if !found {
		known := slices.AppendSeq(slices.Collect(maps.Keys(functions)), maps.Keys(aggregateKinds))
		return nil, fmt.Errorf("the function %.60s is not supported%s", name, Suggest(name, known))
	}
	if err := checkCount(name, len(args), f.least, f.most); err != nil {
		return nil, err
	}
	return f.bind(name, slices.Clone(args))
}

func checkCount(name string, count, least, most int) error {
	wanted := fmt.Sprintf("%d to %d arguments", least, most)
	switch {
	case count >= least && count <= most:
		return nil
	case most == many:
		wanted = fmt.Sprintf("%d or more arguments", least)
	case most == 1 && least == 1:
		wanted = "1 argument"
	case most == least:
		wanted = fmt.Sprintf("%d arguments", least)
	}
	return fmt.Errorf("%s takes %s, not %d", name, wanted, count)
}

// Suggest returns the end of a message that names what is nearest to a mistaken name, if anything is near.
func Suggest(name string, known []string) string {
	const longest = 100
	best, bestDistance := "", min(3, (len(name)+2)/2)
	for _, candidate := range slices.Sorted(slices.Values(known)) {
		if len(name) <= longest && len(candidate) <= longest {
			if distance := levenshtein.ComputeDistance(upper(name), upper(candidate)); distance < bestDistance {
				best, bestDistance = candidate, distance
			}
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf(": did you mean %s?", best)
}

// operation is a function of up to three values, none of them absent. Those that a call leaves out are NULL.
type operation func(a, b, c value.Value) value.Value

// strict makes a call that is NULL or Failed if an argument is.
func strict(name string, result value.Type, args []*Expr, apply operation) *Expr {
	return derive(name, result, args, func(args []Eval) Eval {
		if len(args) == 2 {
			left, right := args[0], args[1]
			return func(row value.Row) value.Value {
				a := left(row)
				if a.Absent() {
					return a
				}
				b := right(row)
				if b.Absent() {
					return b
				}
				return apply(a, b, value.Value{})
			}
		}
		return func(row value.Row) value.Value {
			var values [3]value.Value
			for i, arg := range args {
				if values[i] = arg(row); values[i].Absent() {
					return values[i]
				}
			}
			return apply(values[0], values[1], values[2])
		}
	})
}

// simple declares a strict function with fixed types. Its last optional parameters may be left out.
func simple(result value.Type, optional int, apply operation, parameters ...value.Type) function {
	return function{len(parameters) - optional, len(parameters), func(name string, args []*Expr) (*Expr, error) {
		if err := coerceArgs(name, args, parameters...); err != nil {
			return nil, err
		}
		return strict(name, result, args, apply), nil
	}}
}

func coerceArgs(name string, args []*Expr, parameters ...value.Type) (err error) {
	for i, arg := range args {
		if args[i], err = Coerce(arg, parameters[min(i, len(parameters)-1)]); err != nil {
			return fmt.Errorf("argument %d of %s: %w", i+1, name, err)
		}
	}
	return nil
}

// constantText returns an argument that must be a string written in the statement.
func constantText(name, role string, arg *Expr) (string, error) {
	if !arg.Constant() || arg.Value.Kind() != value.String {
		return "", fmt.Errorf("the %s of %s must be a constant string", role, name)
	}
	return arg.Value.Str(), nil
}
