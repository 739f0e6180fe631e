package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// updateEvery gathers a group's changes, so that a busy one is emitted about once for each commit.
const updateEvery = 100 * time.Millisecond

func updating(w stream.Window) stream.Window {
	return w.Trigger(stream.After(updateEvery)).Retracting()
}

// grouping is GROUP BY, or DISTINCT. It closes its groups in one of three ways: by windows that it has taken over, by
// a key that is the bound of an earlier window, or at the end of its input.
type grouping struct {
	input       node
	keys        []*expr.Expr
	keyColumns  []*expr.Column
	calls       []*expr.Aggregate
	callColumns []*expr.Column
	bounded     bool

	windows *windowing
	closes  timing
	// mode is set if it makes the query's result.
	mode Mode
	step string
}

func (g *grouping) addKey(e *expr.Expr, pos syntax.Pos) error {
	if e.Type.HasMap() {
		return syntax.Errorf(pos, "rows cannot be grouped by a MAP, and %.60v has one", e)
	}
	if !slices.ContainsFunc(g.keys, e.Equal) {
		g.keys, g.keyColumns = append(g.keys, e), append(g.keyColumns, &expr.Column{Name: e.String(), Type: e.Type})
	}
	return nil
}

func (g *grouping) addCall(call *expr.Aggregate) *expr.Column {
	if i := slices.IndexFunc(g.calls, call.Equal); i >= 0 {
		return g.callColumns[i]
	}
	column := &expr.Column{Name: call.String(), Type: call.Type}
	g.calls, g.callColumns = append(g.calls, call), append(g.callColumns, column)
	return column
}

// resolve settles how groups close, once all keys and calls are known.
func (g *grouping) resolve(pos syntax.Pos) error {
	if cause := g.input.updates(); cause != "" {
		if i := slices.IndexFunc(g.calls, (*expr.Aggregate).Approximate); i >= 0 {
			return syntax.Errorf(pos, "%s is not supported over rows that can change, and these come from %s", g.calls[i].Name, cause)
		}
		return nil
	}
	if g.takeWindows() || g.bounded {
		return nil
	}
	for _, key := range g.keys {
		if c := g.keyClock(key); c != nil {
			g.closes = timing{at: key, offsetMillis: c.offsetMillis}
		}
	}
	return nil
}

// keyClock returns the clock of a key that is the bound of a window.
func (g *grouping) keyClock(key *expr.Expr) *clock {
	if key.Column == nil {
		return nil
	}
	input := g.input
	if g.windows != nil {
		input = g.windows
	}
	if c := input.clock(key.Column); c != nil && c.window {
		return c
	}
	return nil
}

// takeWindows lets the engine assign the windows of the input, if their bounds are used only as keys.
func (g *grouping) takeWindows() bool {
	input, others := g.input, g.args()
	where, isFiltered := input.(*filter)
	if isFiltered {
		input, others = where.node, append(others, where.conditions...)
	}
	w, found := input.(*windowing)
	if !found {
		return false
	}
	isBound := func(c *expr.Column) bool { return slices.Contains(w.bounds, c) }
	rest := slices.DeleteFunc(slices.Clone(g.keys), func(e *expr.Expr) bool { return isBound(e.Column) })
	if len(rest) == len(g.keys) || slices.ContainsFunc(append(others, rest...), func(e *expr.Expr) bool { return e.Find(isBound) != nil }) {
		return false
	}
	// Sessions are made of all the rows of a partition, whatever is then filtered or grouped.
	partition := setOf(w.partition)
	if w.gap > 0 && (isFiltered || len(rest) != len(partition) || slices.ContainsFunc(rest, func(e *expr.Expr) bool { return !partition[e.Column] })) {
		return false
	}
	g.windows, g.input, g.closes = w, w.input, w.when
	if isFiltered {
		g.input = &filter{w.input, where.conditions}
	}
	return true
}

func (g *grouping) args() (args []*expr.Expr) {
	for _, call := range g.calls {
		args = append(args, call.Arg)
	}
	return args
}

// bound says which of the windows' bounds a key is, or -1.
func (g *grouping) bound(key *expr.Expr) int {
	if g.windows == nil {
		return -1
	}
	return slices.Index(g.windows.bounds, key.Column)
}

// plainKeys are those that the rows are repartitioned by.
func (g *grouping) plainKeys() []*expr.Expr {
	return slices.DeleteFunc(slices.Clone(g.keys), func(key *expr.Expr) bool { return g.bound(key) >= 0 })
}

func (g *grouping) inputs() []node          { return []node{g.input} }
func (g *grouping) columns() []*expr.Column { return slices.Concat(g.keyColumns, g.callColumns) }
func (g *grouping) exprs() []*expr.Expr {
	return slices.Concat(g.args(), g.plainKeys(), g.closes.exprs())
}

func (g *grouping) String() string {
	text := fmt.Sprintf("%s: group by (%s)", g.step, expr.Join(g.plainKeys(), ", "))
	if g.windows != nil {
		text += " in " + g.windows.shape()
	} else if g.closes.at != nil {
		text += fmt.Sprintf(" until the window of %v closes", g.closes.at)
	}
	if len(g.calls) > 0 {
		text += ", for " + expr.Join(g.calls, ", ")
	}
	return text
}

func (g *grouping) updates() string {
	switch {
	case g.bounded:
		return ""
	case g.closes.at == nil:
		return cmp.Or(g.input.updates(), "a GROUP BY, an aggregate or a DISTINCT with no window")
	case g.mode == Update || g.mode == Complete:
		return "windows that are still open"
	}
	return ""
}

func (g *grouping) clock(column *expr.Column) *clock {
	i := slices.Index(g.keyColumns, column)
	if i < 0 || g.closes.at == nil {
		return nil
	}
	c := g.keyClock(g.keys[i])
	if c != nil && g.windows == nil && c.line != g.keyClock(g.closes.at).line {
		return nil
	}
	return c
}

func (g *grouping) key() [][]*expr.Column {
	parts := [][]*expr.Column{}
	var window []*expr.Column
	for i, key := range g.keys {
		if g.bound(key) >= 0 {
			window = append(window, g.keyColumns[i])
		} else {
			parts = append(parts, g.keyColumns[i:i+1])
		}
	}
	if window != nil {
		parts = slices.Insert(parts, 0, window)
	}
	return parts
}

func (g *grouping) need(needed columnSet) {
	for i, column := range slices.Backward(g.callColumns) {
		if !needed[column] {
			g.calls, g.callColumns = slices.Delete(g.calls, i, i+1), slices.Delete(g.callColumns, i, i+1)
		}
	}
	g.input.need(needAll(columnSet{}, g.exprs()))
}

func (g *grouping) window() stream.Window {
	w := stream.Global()
	if g.windows != nil {
		w = g.windows.window()
	} else if g.closes.at != nil {
		w = stream.Fixed(time.Millisecond) // every row of an earlier window has the same time
	}
	if g.mode == Complete && g.closes.at != nil {
		w = w.Lateness(millis(2 * maxSpanMillis))
	}
	if g.updates() != "" {
		return updating(w)
	}
	return w
}

func (g *grouping) build(p *planner) rows {
	args, keys := g.args(), g.plainKeys()
	in := g.input.build(p).compute(slices.Concat(args, keys), g.closes)
	if len(g.keys) == 0 {
		// Every aggregate passes over a row of NULLs, but it makes the one group exist.
		nulls := slices.Repeat([]*expr.Expr{expr.Const(value.Value{}, value.Type{})}, len(args))
		in = in.Merge((&literal{tuples: [][]*expr.Expr{nulls}}).build(p).stream)
	}
	g.step = p.number("group")
	fold := expr.Fold{Calls: g.calls, Retracts: g.input.updates() != "", MaxKeptBytes: p.maxKeptBytes()}
	panes := stream.Aggregate(p.keyByTail(in, g.step, codecOf(args), value.Row.Stored), g.step, g.window(),
		stream.Custom(stream.Fold[value.Row, expr.Totals, value.Row]{
			Name: fold.Name(), Add: fold.Add, Retract: fold.Retract, Merge: fold.Merge, Result: fold.Result,
		}))

	layout := slices.Clone(g.callColumns)
	var windowColumns []*expr.Column
	var windowBounds []int
	for i, key := range g.keys {
		if bound := g.bound(key); bound >= 0 {
			windowColumns, windowBounds = append(windowColumns, g.keyColumns[i]), append(windowBounds, bound)
		} else {
			layout = append(layout, g.keyColumns[i])
		}
	}
	layout = append(layout, windowColumns...)
	return rows{stream.FlatMap(panes, func(pane stream.Pane[string, value.Row], emit func(value.Row)) error {
		key, err := value.ParseRow(pane.Key)
		row := append(append(make(value.Row, 0, len(layout)), pane.Value...), key...)
		if err == nil && windowBounds != nil {
			var bounds [3]value.Value
			bounds, err = boundsOf(pane.Start.UnixMilli(), pane.End.UnixMilli())
			for _, bound := range windowBounds {
				row = append(row, bounds[bound])
			}
		}
		if err == nil {
			emit(row)
		}
		return err
	}), layout}
}
