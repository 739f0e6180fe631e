package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

const (
	left = iota
	right
)

// join has the columns of both its sides.
type join struct {
	pos        syntax.Pos
	kind       stream.JoinKind
	sides      [2]node
	has        [2]columnSet
	outputs    []*expr.Column
	conditions []*expr.Expr
	// lookup is the right side of FOR SYSTEM_TIME AS OF. asOf is nil for its current rows.
	lookup *scan
	asOf   *expr.Expr

	// The rest is set by resolve.
	keys     [2][]*expr.Expr
	residual []*expr.Expr
	when     [2]timing
	lines    [2]string
	// within says that a match's right time is from earliest to latest milliseconds after its left.
	within           bool
	earliest, latest int64

	kept [2][]*expr.Column
	step string
}

func newJoin(pos syntax.Pos, kind stream.JoinKind, l, r node) *join {
	return &join{
		pos: pos, kind: kind, sides: [2]node{l, r},
		has: [2]columnSet{setOf(l.columns()), setOf(r.columns())}, outputs: slices.Concat(l.columns(), r.columns()),
	}
}

// keeps says that a side's rows are emitted even with no match.
func (j *join) keeps(side int) bool {
	return j.kind == stream.OuterJoin || j.kind == [...]stream.JoinKind{stream.LeftJoin, stream.RightJoin}[side]
}

// reads says that an expression has a column of one side.
func (j *join) reads(e *expr.Expr, side int) bool {
	return e.Find(func(c *expr.Column) bool { return j.has[side][c] }) != nil
}

func (j *join) pushTo(side int, condition *expr.Expr) bool {
	if j.reads(condition, 1-side) || side == right && j.lookup != nil {
		return false
	}
	j.sides[side] = filtered(j.sides[side], condition)
	return true
}

// push takes a condition on the join's result, if it can be applied earlier.
func (j *join) push(condition *expr.Expr) bool {
	if !j.keeps(right) && j.pushTo(left, condition) || !j.keeps(left) && j.pushTo(right, condition) {
		return true
	}
	if j.kind == stream.InnerJoin {
		j.conditions = append(j.conditions, condition)
	}
	return j.kind == stream.InnerJoin
}

// on adds a condition for a match.
func (j *join) on(condition *expr.Expr) {
	if (j.keeps(left) || !j.pushTo(left, condition)) && (j.keeps(right) || !j.pushTo(right, condition)) {
		j.conditions = append(j.conditions, condition)
	}
}

// resolve picks the keys and the kind of step, once WHERE has added its conditions.
func (j *join) resolve(p *planner) error {
	for _, condition := range j.conditions {
		if l, r, found := j.operands(condition); found && condition.Op == "=" {
			j.keys[left], j.keys[right] = append(j.keys[left], l), append(j.keys[right], r)
		} else {
			j.residual = append(j.residual, condition)
		}
	}
	if j.lookup != nil {
		return j.resolveLookup(p)
	}
	if j.sides[left].updates() == "" && j.sides[right].updates() == "" {
		j.findBounds(p)
	}
	if p.Bounded && !j.within && j.kind != stream.InnerJoin {
		// With one time for all rows, those with no match wait for the end instead of being retracted.
		epoch := timing{at: expr.Const(value.OfTimestamp(0), value.TimestampType)}
		j.when, j.within = [2]timing{epoch, epoch}, true
	}
	return nil
}

// operands returns a comparison's expression of the left side, and that of the right, if it has one of each.
func (j *join) operands(condition *expr.Expr) (l, r *expr.Expr, found bool) {
	if _, compares := mirrored[condition.Op]; !compares {
		return nil, nil, false
	}
	l, r = condition.Args[0], condition.Args[1]
	if j.reads(l, right) {
		l, r = r, l
	}
	return l, r, j.reads(l, left) && !j.reads(l, right) && j.reads(r, right) && !j.reads(r, left)
}

var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// findBounds looks for conditions that hold the two sides' event times within a range of each other.
func (j *join) findBounds(p *planner) {
	type bounds struct {
		when             [2]timing
		clocks           [2]*clock
		earliest, latest int64
	}
	found := map[[2]string]*bounds{}
	for _, condition := range j.conditions {
		l, r, compares := j.operands(condition)
		if !compares {
			continue
		}
		leftColumn, leftShift := shiftedColumn(l)
		rightColumn, rightShift := shiftedColumn(r)
		clocks := [2]*clock{p.clockOf(j.sides[left], leftColumn), p.clockOf(j.sides[right], rightColumn)}
		if clocks[left] == nil || clocks[right] == nil {
			continue
		}
		lines := [2]string{clocks[left].line, clocks[right].line}
		if p.Bounded {
			lines = [2]string{fmt.Sprintf("%p", leftColumn), fmt.Sprintf("%p", rightColumn)}
		}
		b := found[lines]
		if b == nil {
			b = &bounds{clocks: clocks, earliest: math.MinInt64, latest: math.MaxInt64, when: [2]timing{
				{expr.Ref(leftColumn), clocks[left].offsetMillis, true}, {expr.Ref(rightColumn), clocks[right].offsetMillis, true},
			}}
			found[lines] = b
		}
		// The condition is now: the right time less the left, operator, difference.
		operator, difference := condition.Op, leftShift+clocks[left].offsetMillis-rightShift-clocks[right].offsetMillis
		if l == condition.Args[0] {
			operator = mirrored[operator]
		}
		if operator[0] != '<' {
			b.earliest = max(b.earliest, difference)
		}
		if operator[0] != '>' {
			b.latest = min(b.latest, difference)
		}
		if b.earliest >= -2*maxSpanMillis && b.latest <= 2*maxSpanMillis && max(b.earliest, -b.latest) <= 2*maxSpanMillis {
			// Bounds that leave no room match nothing either way, as the conditions are also tested.
			j.within, j.earliest, j.latest, j.when, j.lines = true, min(b.earliest, b.latest), b.latest, b.when, lines
			b.clocks[left].use()
			b.clocks[right].use()
		}
	}
}

func (j *join) resolveLookup(p *planner) error {
	table := j.lookup.source.table
	switch cause := j.sides[left].updates(); {
	case table.PrimaryKey == nil:
		return syntax.Errorf(j.pos, "FOR SYSTEM_TIME AS OF needs a table with a PRIMARY KEY, and %q has none", table.Name)
	case j.keeps(right):
		return syntax.Errorf(j.pos, "FOR SYSTEM_TIME AS OF needs JOIN or LEFT JOIN")
	case cause != "":
		return syntax.Errorf(j.pos, "FOR SYSTEM_TIME AS OF is not supported for rows that can change, and these come from %s: use a plain JOIN", cause)
	}
	var probe []*expr.Expr
	for _, part := range j.lookup.key() {
		i := slices.IndexFunc(j.keys[right], func(e *expr.Expr) bool { return e.Column == part[0] })
		if i < 0 {
			return syntax.Errorf(j.pos, "FOR SYSTEM_TIME AS OF needs the PRIMARY KEY of %q: ON must set %s equal to a %v of the left side", table.Name, part[0].Name, part[0].Type)
		}
		probe = append(probe, j.keys[left][i])
	}
	// With every condition tested, a NULL matches nothing, not even a key that is NULL.
	j.keys, j.residual = [2][]*expr.Expr{left: probe}, j.conditions
	if j.asOf == nil {
		return nil
	}
	c := p.clockOf(j.sides[left], j.asOf.Column)
	if c == nil || c.offsetMillis != 0 {
		return syntax.Errorf(j.asOf.Pos, "AS OF takes the left side's event time, which has a WATERMARK, or PROCTIME() for the table's current rows")
	}
	if table.watermark == nil {
		return syntax.Errorf(j.asOf.Pos, "the table %q needs a WATERMARK to say when each row was true; AS OF PROCTIME() joins its current rows", table.Name)
	}
	c.use()
	j.when[left], j.lines[left], j.lookup.source.timed = timing{at: j.asOf}, c.line, true
	return nil
}

func (j *join) inputs() []node          { return j.sides[:] }
func (j *join) key() [][]*expr.Column   { return nil }
func (j *join) exprs() []*expr.Expr     { return j.conditions }
func (j *join) columns() []*expr.Column { return j.outputs }

func (j *join) String() string {
	text := fmt.Sprintf("%s: %s join on %v", j.step, j.kind, expr.And(j.conditions))
	switch {
	case j.lookup != nil && j.asOf == nil:
		return text + ", with the table as it is"
	case j.lookup != nil:
		return fmt.Sprintf("%s, with the table as of %v", text, j.asOf)
	case j.within && j.when[left].at.Column != nil:
		return fmt.Sprintf("%s, keeping rows for %v", text, millis(max(j.latest, -j.earliest)))
	}
	return text + ", keeping every row"
}

func (j *join) updates() string {
	switch {
	case j.lookup != nil || j.within:
		return ""
	case j.kind != stream.InnerJoin:
		return "an outer join with no bound on time"
	}
	return cmp.Or(j.sides[left].updates(), j.sides[right].updates())
}

func (j *join) clock(column *expr.Column) *clock {
	side := left
	if j.has[right][column] {
		side = right
	}
	c := j.sides[side].clock(column)
	current := j.lookup != nil && j.asOf == nil
	if c == nil || j.keeps(1-side) || c.line != j.lines[side] && !current {
		return nil
	}
	return c
}

func (j *join) need(needed columnSet) {
	needAll(needed, j.residual)
	for side, input := range j.sides {
		j.kept[side] = among(input.columns(), needed)
		input.need(needAll(setOf(j.kept[side]), slices.Concat(j.keys[side], j.when[side].exprs())))
	}
}

func (j *join) build(p *planner) rows {
	layout := slices.Concat(j.kept[left], j.kept[right])
	var options []stream.JoinOption
	if j.residual != nil {
		test := expr.And(j.residual).Compile(layout)
		options = append(options, stream.Matching(func(l, r value.Row) (bool, error) {
			v := test(slices.Concat(l, r))
			return v.True(), v.Err()
		}))
	}
	leftRows := j.sides[left].build(p)
	var pairs stream.Keyed[string, stream.Pair[value.Row, value.Row]]
	if j.lookup != nil {
		table, step := j.lookup.latest(p), stream.JoinTableAsOf[string, value.Row, value.Row]
		if j.step = p.number("join"); j.asOf == nil {
			step = stream.JoinTable
		}
		pairs = step(p.keyBy(leftRows, j.step+"-left", refs(j.kept[left]), j.keys[left], j.when[left]), table, j.step, j.kind, options...)
	} else {
		rightRows := j.sides[right].build(p)
		j.step = p.number("join")
		l, r := j.keySide(p, leftRows, left), j.keySide(p, rightRows, right)
		if j.within {
			pairs = stream.JoinWithin(l, r, j.step, j.kind, millis(-j.earliest), millis(j.latest), options...)
		} else {
			pairs = stream.Join(l, r, j.step, j.kind, options...)
		}
	}
	width := len(j.kept[left])
	return rows{stream.Map(pairs.Stream(), func(pair stream.Pair[value.Row, value.Row]) value.Row {
		row := make(value.Row, len(layout))
		copy(row, pair.Left)
		copy(row[width:], pair.Right)
		return row
	}), layout}
}

// keySide repartitions one side. A NULL equals nothing, so a key with one is dropped, or made unlike the other side's.
func (j *join) keySide(p *planner, in rows, side int) keyed {
	values := refs(j.kept[side])
	s := in.compute(slices.Concat(values, j.keys[side]), j.when[side])
	if !j.keeps(side) {
		s = s.Filter(func(row value.Row) bool { return !slices.ContainsFunc(row[len(values):], value.Value.Absent) })
	}
	name := [...]string{"left", "right"}[side]
	return p.keyByTail(s, j.step+"-"+name, codecOf(values), func(key value.Row) string {
		if slices.ContainsFunc(key, value.Value.Absent) {
			return key.Stored() + name
		}
		return key.Stored()
	})
}
