// Package expr checks the types of SQL's expressions and aggregates, and compiles them to functions of a row. It is
// not offered to other programs.
//
// An expression that has no result, such as 1/0, gives a value.Failed, which passes through operators as NULL does.
// Whoever needs the result makes the row a bad one.
package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
)

// Column is a column of some step of a query. Its address is its identity.
type Column struct {
	Name string
	Type value.Type
	// Qualifier, if set, tells it from another of its name in EXPLAIN.
	Qualifier string
	// Use, if set, is told which parts of the column are read.
	Use *value.Use
}

// Expr is an expression whose types fit. It is never changed.
type Expr struct {
	// Op is an operator or a function. It is empty for a Column or a constant Value.
	Op     string
	Args   []*Expr
	Column *Column
	Value  value.Value
	Type   value.Type
	// Pos is where a Column was named.
	Pos syntax.Pos
	// Volatile says that it reads the clock.
	Volatile bool
	// Size counts its parts.
	Size int

	field int // for the Op "."
	build builder
}

// Eval computes an expression. It is safe for concurrent use.
type Eval func(value.Row) value.Value

type builder func(args []Eval) Eval

// Ref reads a column.
func Ref(column *Column) *Expr { return &Expr{Column: column, Type: column.Type, Size: 1} }

// Const is a constant.
func Const(v value.Value, t value.Type) *Expr { return &Expr{Value: v, Type: t, Size: 1} }

// Constant says that the expression is its Value.
func (e *Expr) Constant() bool { return e.Op == "" && e.Column == nil }

// maxFoldedBytes keeps long constants out of a plan.
const maxFoldedBytes = 4096

// derive makes an operation, or its result if that is constant.
func derive(op string, t value.Type, args []*Expr, build builder) *Expr {
	e := &Expr{Op: op, Args: args, Type: t, Size: 1, build: build}
	constant := true
	for _, arg := range args {
		e.Size, e.Volatile, constant = e.Size+arg.Size, e.Volatile || arg.Volatile, constant && arg.Constant()
	}
	if constant {
		if v := e.Compile(nil)(nil); len(v.Str()) <= maxFoldedBytes {
			return Const(v, t)
		}
	}
	return e
}

// Compile returns the expression as a function of rows that have the columns of layout.
func (e *Expr) Compile(layout []*Column) Eval {
	switch {
	case e.Column != nil:
		index := slices.Index(layout, e.Column)
		return func(row value.Row) value.Value { return row[index] }
	case e.Constant():
		constant := e.Value
		return func(value.Row) value.Value { return constant }
	}
	return e.build(CompileAll(e.Args, layout))
}

// CompileAll compiles each expression.
func CompileAll(exprs []*Expr, layout []*Column) []Eval {
	evals := make([]Eval, len(exprs))
	for i, e := range exprs {
		evals[i] = e.Compile(layout)
	}
	return evals
}

// Equal says that two expressions are written alike.
func (e *Expr) Equal(other *Expr) bool {
	return e.Op == other.Op && e.Column == other.Column && e.Value == other.Value && e.field == other.field && e.Size == other.Size &&
		e.Type.Equal(other.Type) && slices.EqualFunc(e.Args, other.Args, (*Expr).Equal)
}

// Find returns the first reference to a column that passes a test, or nil.
func (e *Expr) Find(test func(*Column) bool) *Expr {
	if e.Column != nil && test(e.Column) {
		return e
	}
	for _, arg := range e.Args {
		if found := arg.Find(test); found != nil {
			return found
		}
	}
	return nil
}

// Need adds the columns that the expression reads to a set, and marks their Use.
func (e *Expr) Need(columns map[*Column]bool) {
	var path []int
	for ; e.Op == "."; e = e.Args[0] {
		path = append(path, e.field)
	}
	if e.Column != nil {
		if columns[e.Column] = true; e.Column.Use != nil {
			slices.Reverse(path)
			e.Column.Use.Mark(path)
		}
	}
	for _, arg := range e.Args {
		arg.Need(columns)
	}
}

// Replace returns the expression with each part that equals from[i] reading to[i] instead.
func (e *Expr) Replace(from []*Expr, to []*Column) *Expr {
	if i := slices.IndexFunc(from, e.Equal); i >= 0 && !e.Constant() {
		return Ref(to[i])
	}
	replaced := *e
	replaced.Args = nil
	for _, arg := range e.Args {
		replaced.Args = append(replaced.Args, arg.Replace(from, to))
	}
	return &replaced
}

// Conjuncts returns the conditions that are joined by AND.
func (e *Expr) Conjuncts() []*Expr {
	if e.Op != "AND" {
		return []*Expr{e}
	}
	var all []*Expr
	for _, arg := range e.Args {
		all = append(all, arg.Conjuncts()...)
	}
	return all
}

var infix = []string{"+", "-", "*", "/", "%", "=", "<>", "<", "<=", ">", ">=", "AND", "OR", "||", "IS NOT DISTINCT FROM"}

// String is for EXPLAIN.
func (e *Expr) String() string {
	switch {
	case e.Column != nil:
		return e.Column.Qualifier + e.Column.Name
	case e.Constant() && (e.Value.Kind() == value.String || e.Value.Kind() == value.Timestamp || e.Value.Kind() == value.Date):
		return syntax.QuoteText(e.Value.Text(e.Type))
	case e.Constant():
		return e.Value.Text(e.Type)
	case e.Op == ".":
		return e.Args[0].String() + "." + e.Args[0].Type.Fields[e.field].Name
	case e.Op == "[]":
		return fmt.Sprintf("%v[%v]", e.Args[0], e.Args[1])
	case e.Op == "CAST" || e.Op == "TRY_CAST":
		return fmt.Sprintf("%s(%v AS %v)", e.Op, e.Args[0], e.Type)
	case len(e.Args) > 1 && slices.Contains(infix, e.Op):
		return "(" + Join(e.Args, " "+e.Op+" ") + ")"
	case strings.HasPrefix(e.Op, "IS "):
		return fmt.Sprintf("(%v %s)", e.Args[0], e.Op)
	}
	return e.Op + "(" + Join(e.Args, ", ") + ")"
}

// Join lists things with a separator.
func Join[T fmt.Stringer](items []T, separator string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, separator)
}

func (c *Column) String() string { return c.Name }
