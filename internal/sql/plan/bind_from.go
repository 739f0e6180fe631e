package plan

import (
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/stream"
)

// named is the queries of the WITHs around a place. Each can use those before it.
type named []*syntax.NamedQuery

// bindFrom returns the rows of a SELECT's FROM and WHERE, and the names of their columns.
func (p *planner) bindFrom(s *syntax.Select, with named) (from node, names scope, err error) {
	from = &literal{tuples: [][]*expr.Expr{nil}}
	if s.From != nil {
		if s.From.AsOf != nil {
			return nil, nil, syntax.Errorf(s.From.AsOf.Pos, "FOR SYSTEM_TIME AS OF belongs to the right side of a JOIN")
		}
		if from, names, err = p.bindRelation(s.From, with); err != nil {
			return nil, nil, err
		}
	}
	var joins []*join
	for _, written := range s.Joins {
		var j *join
		if j, names, err = p.bindJoin(written, from, names, with); err != nil {
			return nil, nil, err
		}
		from, joins = j, append(joins, j)
	}
	if s.Where != nil {
		where, err := (&binder{planner: p, scope: names, place: "WHERE; use HAVING"}).conditionIn("WHERE", s.Where)
		if err != nil {
			return nil, nil, err
		}
		for _, condition := range where.Conjuncts() {
			from = filtered(from, condition)
		}
	}
	for _, j := range joins {
		if err := j.resolve(p); err != nil {
			return nil, nil, err
		}
	}
	return from, names, nil
}

func (p *planner) count(pos syntax.Pos) error {
	if p.relations++; p.relations > maxRelations {
		return syntax.Errorf(pos, "the query has more than %d tables, subqueries and SELECTs", maxRelations)
	}
	return nil
}

func (p *planner) bindRelation(r *syntax.Relation, with named) (n node, names scope, err error) {
	table := ""
	switch {
	case r.Window != nil:
		if n, err = p.bindInput(r.Window.Table, r.Window.Query, with); err == nil {
			n, err = p.bindWindow(r.Window, n)
		}
	case r.Table != nil:
		table = r.Table.Text
		fallthrough
	default:
		n, err = p.bindInput(r.Table, r.Query, with)
	}
	if err != nil {
		return nil, nil, err
	}
	if r.Alias != nil {
		table = r.Alias.Text
	}
	names = scopeOf(table, n.columns())
	if r.Columns != nil && len(r.Columns) != len(names) {
		return nil, nil, syntax.Errorf(r.Alias.Pos, "%q has %d columns, but %d names are given", table, len(names), len(r.Columns))
	}
	for i, name := range r.Columns {
		names[i].name, names[i].value.Column.Name = name.Text, name.Text
	}
	return n, names, p.spend(len(names), r.Pos)
}

// bindInput binds a subquery, or else what a name stands for.
func (p *planner) bindInput(name *syntax.Name, query *syntax.Query, with named) (node, error) {
	if query != nil {
		return p.bindQuery(query, with, false)
	}
	if err := p.count(name.Pos); err != nil {
		return nil, err
	}
	for i, entry := range slices.Backward(with) {
		if entry.Name.Text == name.Text {
			return p.bindQuery(entry.Query, with[:i], false)
		}
	}
	return p.scan(*name)
}

var joinKinds = map[string]stream.JoinKind{
	"": stream.InnerJoin, ",": stream.InnerJoin, "CROSS": stream.InnerJoin, "LEFT": stream.LeftJoin, "RIGHT": stream.RightJoin, "FULL": stream.OuterJoin,
}

func (p *planner) bindJoin(written *syntax.Join, from node, leftNames scope, with named) (*join, scope, error) {
	added, rightNames, err := p.bindRelation(written.Relation, with)
	if err != nil {
		return nil, nil, err
	}
	kind := strings.ToUpper(written.Kind)
	j := newJoin(written.Pos, joinKinds[kind], from, added)
	names := slices.Concat(leftNames, rightNames)
	switch table := rightNames[0].table; {
	case table != "" && leftNames.hasTable(table):
		return nil, nil, syntax.Errorf(written.Relation.Pos, "FROM has %q twice: give one of them another name with AS", table)
	case len(names) > maxColumns:
		return nil, nil, syntax.Errorf(written.Pos, "the join has more than %d columns", maxColumns)
	case (kind == "," || kind == "CROSS") != (written.On == nil && written.Using == nil):
		return nil, nil, syntax.Errorf(written.Pos, "a JOIN needs ON or USING, and a comma or a CROSS JOIN takes neither")
	}
	qualifyShared(leftNames, rightNames)
	qualifyShared(rightNames, leftNames)
	if written.Relation.AsOf != nil {
		if err := p.bindAsOf(j, written.Relation.AsOf, leftNames); err != nil {
			return nil, nil, err
		}
	}
	if written.On != nil {
		on, err := (&binder{planner: p, scope: names, place: "ON"}).conditionIn("ON", written.On)
		if err != nil {
			return nil, nil, err
		}
		for _, condition := range on.Conjuncts() {
			j.on(condition)
		}
	}
	var merged scope
	for _, name := range written.Using {
		e, err := j.using(name, leftNames, rightNames)
		if err != nil {
			return nil, nil, err
		}
		merged = append(merged, entry{name: name.Text, value: e})
	}
	for i := range names {
		names[i].merged = names[i].merged || merged.has(names[i].name)
	}
	return j, slices.Concat(merged, names), nil
}

func qualifyShared(names, others scope) {
	for _, e := range names {
		if e.table != "" && others.has(e.name) {
			e.value.Column.Qualifier = e.table + "."
		}
	}
}

// using matches a column of each side, and returns the one that stands for both.
func (j *join) using(name syntax.Name, leftNames, rightNames scope) (*expr.Expr, error) {
	l, err := leftNames.resolve(name.Pos, "", name.Text)
	if err != nil {
		return nil, err
	}
	r, err := rightNames.resolve(name.Pos, "", name.Text)
	if err != nil {
		return nil, err
	}
	equal, err := expr.Call("=", l, r)
	if err != nil {
		return nil, at(name.Pos, err)
	}
	j.on(equal)
	switch j.kind {
	case stream.RightJoin:
		return r, nil
	case stream.OuterJoin:
		return expr.Call("COALESCE", l, r)
	}
	return l, nil
}

func (p *planner) bindAsOf(j *join, written *syntax.Expression, leftNames scope) error {
	table, isTable := j.sides[right].(*scan)
	if !isTable {
		return syntax.Errorf(written.Pos, "FOR SYSTEM_TIME AS OF needs a table, not a query")
	}
	e, err := (&binder{planner: p, scope: leftNames, place: "AS OF"}).expression(written)
	if err != nil {
		return err
	}
	if j.lookup = table; e.Op != "PROCTIME" && !isProctime(j.sides[left], e.Column) {
		j.asOf = new(*e)
		j.asOf.Pos = written.Pos
	}
	return nil
}

// isProctime says that a column is, or is a copy of, one that is computed AS PROCTIME().
func isProctime(n node, column *expr.Column) bool {
	i := slices.Index(n.columns(), column)
	if i < 0 {
		return false
	}
	switch n := n.(type) {
	case *scan:
		return n.source.table.columns[i].proctime
	case *projection:
		return n.values[i].Op == "PROCTIME" || isProctime(n.input, n.values[i].Column)
	}
	return slices.ContainsFunc(n.inputs(), func(input node) bool { return isProctime(input, column) })
}
