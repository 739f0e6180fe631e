package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// node is one relational operation. Its String is its line in EXPLAIN, once it is built.
type node interface {
	fmt.Stringer
	inputs() []node
	columns() []*expr.Column
	// exprs are all that it evaluates.
	exprs() []*expr.Expr
	// updates names what makes it retract rows, and is empty if it never does.
	updates() string
	// clock says how a column follows the watermark, or is nil if it does not.
	clock(*expr.Column) *clock
	// key has, for each part of a unique key, the columns that can stand for it. It is nil if no key is known.
	key() [][]*expr.Column
	// need tells it which of its columns are read. The set is its to change.
	need(columnSet)
	// build adds its steps. The rows have at least the needed columns.
	build(*planner) rows
}

type columnSet = map[*expr.Column]bool

func setOf(columns []*expr.Column) columnSet {
	set := columnSet{}
	for _, column := range columns {
		set[column] = true
	}
	return set
}

func needAll(set columnSet, exprs []*expr.Expr) columnSet {
	for _, e := range exprs {
		e.Need(set)
	}
	return set
}

func refs(columns []*expr.Column) []*expr.Expr {
	exprs := make([]*expr.Expr, len(columns))
	for i, column := range columns {
		exprs[i] = expr.Ref(column)
	}
	return exprs
}

// among returns the columns that are in a set, in their order.
func among(columns []*expr.Column, set columnSet) []*expr.Column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *expr.Column) bool { return !set[c] })
}

// keyWithin returns the indexes of some columns that are a unique key of a node, if they hold one.
func keyWithin(n node, columns []*expr.Column) (indexes []int, found bool) {
	parts := n.key()
	indexes = []int{}
	for _, part := range parts {
		i := slices.IndexFunc(columns, func(c *expr.Column) bool { return slices.Contains(part, c) })
		if i < 0 {
			return nil, false
		}
		indexes = append(indexes, i)
	}
	return indexes, parts != nil
}

// clock says that a TIMESTAMP column, less an offset, is an event time that the stream's watermark holds for.
type clock struct {
	// line is the same for the clocks that give a row the same event time.
	line         string
	offsetMillis int64
	// window says that the time is a window's last millisecond, so that a group of such rows can close.
	window bool
	// sources make the watermark.
	sources []*source
}

// clockOf is node.clock, but knows that any time will do in a bounded query.
func (p *planner) clockOf(n node, column *expr.Column) *clock {
	if column == nil || column.Type.Kind != value.Timestamp || !slices.Contains(n.columns(), column) {
		return nil
	}
	if p.Bounded {
		return &clock{}
	}
	return n.clock(column)
}

// use makes the sources tell event time. Until then they need not read it, and a row may lack it.
func (c *clock) use() {
	for _, source := range c.sources {
		source.timed = true
	}
}

// timing is where a step takes each row's event time from. The zero timing leaves it as it is.
type timing struct {
	at           *expr.Expr
	offsetMillis int64
	// optional lets a row have none.
	optional bool
}

func (t timing) exprs() []*expr.Expr {
	if t.at == nil {
		return nil
	}
	return []*expr.Expr{t.at}
}

// eventTime is never the zero time, which package stream reads as none. The nanosecond is dropped again.
func eventTime(millis int64) time.Time { return time.UnixMilli(millis).Add(time.Nanosecond) }

// rows is a stream, and which column is where in its rows.
type rows struct {
	stream stream.Stream[value.Row]
	layout []*expr.Column
}

type record = stream.Record[value.Row]

// compute makes a row of some expressions from each, and drops its key and headers.
func (r rows) compute(exprs []*expr.Expr, when timing) stream.Stream[value.Row] {
	evals := expr.CompileAll(exprs, r.layout)
	var at expr.Eval
	if when.at != nil {
		at = when.at.Compile(r.layout)
	}
	return stream.MapRecord(r.stream, func(in record) (out record, err error) {
		if at != nil {
			switch v := at(in.Value); {
			case !v.Absent():
				out.Time = eventTime(v.Int() - when.offsetMillis)
			case !when.optional:
				return out, fmt.Errorf("it has no event time: %v is %s", when.at, v.Text(when.at.Type))
			}
		}
		out.Value, err = evaluate(evals, in.Value)
		return out, err
	})
}

func evaluate(evals []expr.Eval, in value.Row) (value.Row, error) {
	out := make(value.Row, len(evals))
	for i, eval := range evals {
		if out[i] = eval(in); out[i].Kind() == value.Failed {
			return nil, out[i].Err()
		}
	}
	return out, nil
}

// exactly returns rows with just these columns, in this order.
func (r rows) exactly(columns []*expr.Column) rows {
	if slices.Equal(r.layout, columns) {
		return r
	}
	return rows{r.compute(refs(columns), timing{}), columns}
}

// rowCodec stores the start of a row. What follows it is a key, which travels beside the value.
type rowCodec struct {
	name  string
	width int
}

func codecOf(exprs []*expr.Expr) rowCodec {
	types := make([]value.Type, len(exprs))
	for i, e := range exprs {
		types[i] = e.Type
	}
	return rowCodec{fmt.Sprintf("%s(%s)", value.BinaryFormat, expr.Join(types, ", ")), len(exprs)}
}

func (c rowCodec) Name() string                          { return c.name }
func (c rowCodec) Decode(data []byte) (value.Row, error) { return value.DecodeRow(data) }
func (c rowCodec) Append(dst []byte, row value.Row) ([]byte, error) {
	return row[:c.width].AppendBinary(dst)
}

// keyed has a value.Row.Stored as each key.
type keyed = stream.Keyed[string, value.Row]

// keyBy repartitions rows of some values by some keys.
func (p *planner) keyBy(r rows, name string, values, keys []*expr.Expr, when timing) keyed {
	return p.keyByTail(r.compute(slices.Concat(values, keys), when), name, codecOf(values), value.Row.Stored)
}

// keyByTail repartitions rows by what follows the part that codec stores.
func (p *planner) keyByTail(s stream.Stream[value.Row], name string, codec rowCodec, key func(value.Row) string) keyed {
	options := []stream.RepartitionOption{stream.WithCodec[value.Row](codec)}
	if p.Parallelism != 0 {
		options = append(options, stream.Parallelism(p.Parallelism))
	}
	return stream.KeyBy(s, name, func(row value.Row) string { return key(row[codec.width:]) }, options...)
}
