package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

const maxWindowsPerRow = 10_000

// windowing is TUMBLE, HOP or SESSION. It repeats each row for each of its windows, unless a grouping takes it over.
type windowing struct {
	input    node
	function string
	when     timing
	// In milliseconds. Only a session has a gap.
	size, every, offset, gap int64
	partition                []*expr.Column
	// bounds are window_start, window_end and window_time.
	bounds []*expr.Column
	ticks  clock
	kept   []*expr.Column
	step   string
}

var boundNames = []string{"window_start", "window_end", "window_time"}

func (p *planner) bindWindow(call *syntax.Window, input node) (*windowing, error) {
	w := &windowing{input: input, function: strings.ToUpper(call.Function.Text)}
	if err := w.readSpans(p, call); err != nil {
		return nil, err
	}
	if cause := input.updates(); cause != "" {
		return nil, syntax.Errorf(call.Function.Pos, "%s is not supported over rows that can change, and these come from %s", w.function, cause)
	}
	inputs := scopeOf("", input.columns())
	for _, name := range append([]syntax.Name{call.Time}, call.PartitionBy...) {
		e, err := inputs.resolve(name.Pos, "", name.Text)
		if err != nil {
			return nil, err
		}
		if w.when.at == nil {
			w.when.at = e
		} else if w.partition = append(w.partition, e.Column); e.Type.HasMap() {
			return nil, syntax.Errorf(name.Pos, "PARTITION BY cannot tell one MAP from another")
		}
	}
	c := p.clockOf(input, w.when.at.Column)
	switch {
	case w.when.at.Type.Kind != value.Timestamp:
		return nil, syntax.Errorf(call.Time.Pos, "a window needs a TIMESTAMP, and %q is %v", call.Time.Text, w.when.at.Type)
	case c == nil || c.offsetMillis != 0:
		return nil, syntax.Errorf(call.Time.Pos, "a window of a running query closes by a watermark, and %q has none: use the column of the table's WATERMARK FOR, or a window_time", call.Time.Text)
	}
	c.use()
	w.ticks = clock{line: p.number("window"), window: true, sources: c.sources}
	for _, name := range boundNames {
		if slices.ContainsFunc(input.columns(), func(c *expr.Column) bool { return c.Name == name }) {
			return nil, syntax.Errorf(call.Function.Pos, "the input of %s already has a column %s: give that one another name", w.function, name)
		}
		w.bounds = append(w.bounds, &expr.Column{Name: name, Type: value.TimestampType})
	}
	return w, nil
}

func (w *windowing) readSpans(p *planner, call *syntax.Window) error {
	var spans []*int64
	var usage string
	switch w.function {
	case "TUMBLE":
		spans, usage = []*int64{&w.size, &w.offset}, "TUMBLE(TABLE t, DESCRIPTOR(time), size [, offset])"
	case "HOP":
		spans, usage = []*int64{&w.every, &w.size, &w.offset}, "HOP(TABLE t, DESCRIPTOR(time), slide, size [, offset])"
	case "SESSION":
		spans, usage = []*int64{&w.gap}, "SESSION(TABLE t [PARTITION BY columns], DESCRIPTOR(time), gap)"
	default:
		return syntax.Errorf(call.Function.Pos, "the table function %.40s is not supported: use TUMBLE, HOP or SESSION", w.function)
	}
	if n := len(call.Intervals); n > len(spans) || n < max(1, len(spans)-1) || call.PartitionBy != nil && w.function != "SESSION" {
		return syntax.Errorf(call.Function.Pos, "write %s", usage)
	}
	for i, written := range call.Intervals {
		e, err := (&binder{planner: p, place: w.function}).expression(written)
		if err != nil {
			return err
		}
		if !isSpan(e) || e.Value.Int() <= 0 && spans[i] != &w.offset {
			return syntax.Errorf(written.Pos, "%s needs an INTERVAL of 1 millisecond to 36500 days; months and years are not supported, as they vary", w.function)
		}
		*spans[i] = e.Value.Int()
	}
	if w.function == "TUMBLE" {
		w.every = w.size
	}
	if w.size > w.every*maxWindowsPerRow {
		return syntax.Errorf(call.Function.Pos, "HOP would put each row in more than %d windows: make the slide longer", maxWindowsPerRow)
	}
	return nil
}

func (w *windowing) inputs() []node          { return []node{w.input} }
func (w *windowing) columns() []*expr.Column { return slices.Concat(w.input.columns(), w.bounds) }
func (w *windowing) exprs() []*expr.Expr     { return append(refs(w.partition), w.when.at) }
func (w *windowing) updates() string         { return "" }
func (w *windowing) key() [][]*expr.Column   { return nil }

func (w *windowing) String() string {
	if w.gap > 0 {
		return fmt.Sprintf("%s: assign to %s for each (%s)", w.step, w.shape(), expr.Join(w.partition, ", "))
	}
	return "assign to " + w.shape()
}

func (w *windowing) shape() string {
	text := fmt.Sprintf("windows of %v", millis(w.size))
	switch {
	case w.gap > 0:
		text = fmt.Sprintf("sessions with a gap of %v", millis(w.gap))
	case w.every != w.size:
		text += fmt.Sprintf(" every %v", millis(w.every))
	}
	if w.offset != 0 {
		text += fmt.Sprintf(" offset by %v", millis(w.offset))
	}
	return fmt.Sprintf("%s on %v", text, w.when.at)
}

func (w *windowing) window() stream.Window {
	if w.gap > 0 {
		return stream.Sessions(millis(w.gap))
	}
	return stream.Hopping(millis(w.size), millis(w.every)).Offset(millis(w.offset))
}

func (w *windowing) clock(column *expr.Column) *clock {
	i := slices.Index(w.bounds, column)
	if i < 0 || i == 0 && w.gap > 0 {
		return nil
	}
	c := w.ticks
	c.offsetMillis = [...]int64{1 - w.size, 1, 0}[i]
	return &c
}

func boundsOf(start, end int64) (bounds [3]value.Value, err error) {
	bounds = [3]value.Value{value.OfTimestamp(start), value.OfTimestamp(end), value.OfTimestamp(end - 1)}
	if bounds[0].Absent() || bounds[1].Absent() {
		err = fmt.Errorf("the window is not in the years 1 to 9999")
	}
	return bounds, err
}

func (w *windowing) need(needed columnSet) {
	w.kept = among(w.input.columns(), needed)
	w.input.need(needAll(setOf(w.kept), w.exprs()))
}

func (w *windowing) build(p *planner) rows {
	in := w.input.build(p)
	if w.gap > 0 {
		return rows{w.buildSessions(p, in), slices.Concat(w.kept, w.bounds)}
	}
	width := len(w.kept)
	timed := in.compute(append(refs(w.kept), w.when.at), w.when)
	return rows{stream.FlatMap(timed, func(row value.Row, emit func(value.Row)) error {
		at := row[width].Int()
		for start := value.Floor(at-w.offset, w.every) + w.offset; start > at-w.size; start -= w.every {
			bounds, err := boundsOf(start, start+w.size)
			if err != nil {
				return err
			}
			emit(append(row[:width:width], bounds[:]...))
		}
		return nil
	}), slices.Concat(w.kept, w.bounds)}
}

func (w *windowing) buildSessions(p *planner, in rows) stream.Stream[value.Row] {
	w.step = p.number("sessions")
	all := collect(p, "all rows", func(stored value.Row) (value.Row, error) { return slices.Clone(stored), nil })
	sessions := stream.Aggregate(p.keyBy(in, w.step, refs(w.kept), refs(w.partition), w.when), w.step, w.window(), all)
	return stream.FlatMap(sessions, func(pane stream.Pane[string, value.Row], emit func(value.Row)) error {
		bounds, err := boundsOf(pane.Start.UnixMilli(), pane.End.UnixMilli())
		for i := 0; i < len(pane.Value) && err == nil; i++ {
			var row value.Row
			if row, err = value.ParseRow(pane.Value[i].Str()); err == nil {
				emit(append(row, bounds[:]...))
			}
		}
		return err
	})
}
