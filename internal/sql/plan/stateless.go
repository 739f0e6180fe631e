package plan

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// filter keeps the rows for which every condition is TRUE. It has its input's columns.
type filter struct {
	node
	conditions []*expr.Expr
}

// filtered applies a condition as early as it can be.
func filtered(n node, condition *expr.Expr) node {
	switch n := n.(type) {
	case *join:
		if n.push(condition) {
			return n
		}
	case *filter:
		if j, joins := n.node.(*join); !joins || !j.push(condition) {
			n.conditions = append(n.conditions, condition)
		}
		return n
	}
	return &filter{n, []*expr.Expr{condition}}
}

func (f *filter) String() string        { return "keep " + expr.Join(f.conditions, " AND ") }
func (f *filter) inputs() []node        { return []node{f.node} }
func (f *filter) exprs() []*expr.Expr   { return f.conditions }
func (f *filter) need(needed columnSet) { f.node.need(needAll(needed, f.conditions)) }

func (f *filter) build(p *planner) rows {
	in := f.node.build(p)
	test := expr.And(f.conditions).Compile(in.layout)
	return rows{stream.FlatMap(in.stream, func(row value.Row, emit func(value.Row)) error {
		v := test(row)
		if v.True() {
			emit(row)
		}
		return v.Err()
	}), in.layout}
}

// projection computes new columns.
type projection struct {
	input   node
	values  []*expr.Expr
	outputs []*expr.Column
	needed  columnSet
}

func (j *projection) add(name string, e *expr.Expr) {
	j.values, j.outputs = append(j.values, e), append(j.outputs, &expr.Column{Name: name, Type: e.Type})
}

func (j *projection) inputs() []node          { return []node{j.input} }
func (j *projection) columns() []*expr.Column { return j.outputs }
func (j *projection) exprs() []*expr.Expr     { return j.values }
func (j *projection) updates() string         { return j.input.updates() }

func (j *projection) String() string {
	var items []string
	for i, column := range j.outputs {
		if text := j.values[i].String(); j.needed[column] && text == column.Name {
			items = append(items, text)
		} else if j.needed[column] {
			items = append(items, text+" AS "+column.Name)
		}
	}
	return strings.TrimSpace("select " + strings.Join(items, ", "))
}

func (j *projection) clock(column *expr.Column) *clock {
	if i := slices.Index(j.outputs, column); i >= 0 && j.values[i].Column != nil {
		return j.input.clock(j.values[i].Column)
	}
	return nil
}

func (j *projection) key() [][]*expr.Column {
	parts := slices.Clone(j.input.key())
	for i, part := range parts {
		parts[i] = nil
		for k, e := range j.values {
			if slices.Contains(part, e.Column) {
				parts[i] = append(parts[i], j.outputs[k])
			}
		}
	}
	return parts
}

func (j *projection) used() (exprs []*expr.Expr) {
	for i, column := range j.outputs {
		if j.needed[column] {
			exprs = append(exprs, j.values[i])
		}
	}
	return exprs
}

func (j *projection) need(needed columnSet) {
	j.needed = needed
	j.input.need(needAll(columnSet{}, j.used()))
}

func (j *projection) build(p *planner) rows {
	in, exprs := j.input.build(p), j.used()
	if !slices.EqualFunc(exprs, in.layout, func(e *expr.Expr, c *expr.Column) bool { return e.Column == c }) {
		in.stream = in.compute(exprs, timing{})
	}
	return rows{in.stream, among(j.outputs, j.needed)}
}

// union is UNION ALL. Its inputs have the types of its outputs.
type union struct {
	sides   []node
	outputs []*expr.Column
	needed  columnSet
}

func (u *union) String() string          { return "union all" }
func (u *union) inputs() []node          { return u.sides }
func (u *union) columns() []*expr.Column { return u.outputs }
func (u *union) exprs() []*expr.Expr     { return nil }
func (u *union) key() [][]*expr.Column   { return nil }

func (u *union) updates() string {
	for _, side := range u.sides {
		if cause := side.updates(); cause != "" {
			return cause
		}
	}
	return ""
}

func (u *union) clock(column *expr.Column) *clock {
	index := slices.Index(u.outputs, column)
	var merged clock
	for i, side := range u.sides {
		c := side.clock(side.columns()[index])
		if c == nil || i > 0 && (c.offsetMillis != merged.offsetMillis || c.window != merged.window) {
			return nil
		}
		merged = clock{merged.line + "+" + c.line, c.offsetMillis, c.window, slices.Concat(merged.sources, c.sources)}
	}
	return &merged
}

func (u *union) used(side node) (columns []*expr.Column) {
	for i, column := range side.columns() {
		if u.needed[u.outputs[i]] {
			columns = append(columns, column)
		}
	}
	return columns
}

func (u *union) need(needed columnSet) {
	u.needed = needed
	for _, side := range u.sides {
		side.need(setOf(u.used(side)))
	}
}

func (u *union) build(p *planner) rows {
	var streams []stream.Stream[value.Row]
	for _, side := range u.sides {
		streams = append(streams, side.build(p).exactly(u.used(side)).stream)
	}
	return rows{streams[0].Merge(streams[1:]...), among(u.outputs, u.needed)}
}

// literal is rows that the statement spells out.
type literal struct {
	tuples  [][]*expr.Expr
	outputs []*expr.Column
}

func (l *literal) String() string            { return fmt.Sprintf("values: %d of them", len(l.tuples)) }
func (l *literal) inputs() []node            { return nil }
func (l *literal) columns() []*expr.Column   { return l.outputs }
func (l *literal) exprs() []*expr.Expr       { return nil }
func (l *literal) updates() string           { return "" }
func (l *literal) clock(*expr.Column) *clock { return nil }
func (l *literal) key() [][]*expr.Column     { return nil }
func (l *literal) need(columnSet)            {}

func (l *literal) build(p *planner) rows {
	tuples := make([][]expr.Eval, len(l.tuples))
	for i, tuple := range l.tuples {
		tuples[i] = expr.CompileAll(tuple, nil)
	}
	numbers := stream.FromSource(p.pipeline, p.number("values"), counter(len(tuples)))
	return rows{stream.FlatMap(numbers, func(i int, emit func(value.Row)) error {
		row, err := evaluate(tuples[i], nil)
		if err == nil {
			emit(row)
		}
		return err
	}), l.outputs}
}

// counter is a source of the numbers below it.
type counter int

func (c counter) Read(_ context.Context, position []byte, emit func(stream.Record[int], []byte) error) (err error) {
	next := 0
	if position != nil {
		next, err = strconv.Atoi(string(position))
	}
	for ; next < int(c) && err == nil; next++ {
		err = emit(stream.Record[int]{Value: next}, []byte(strconv.Itoa(next+1)))
	}
	return err
}
