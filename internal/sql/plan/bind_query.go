package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
)

// bindQuery binds a query. Only the outermost, which sets the plan's columns, can be ordered and limited.
func (p *planner) bindQuery(query *syntax.Query, with named, outermost bool) (node, error) {
	if !outermost && (query.OrderBy != nil || query.Limit != nil || query.Offset != nil) {
		return nil, syntax.Errorf(query.Pos, "ORDER BY, LIMIT and OFFSET are supported only at the end of a SELECT whose rows are returned")
	}
	with = slices.Concat(with, query.With)
	var s *selection
	var err error
	if query.First.Select != nil && query.Unions == nil {
		s, err = p.bindSelect(query.First.Select, with, query.OrderBy)
	} else {
		s, err = p.bindUnion(query, with)
	}
	if err != nil {
		return nil, err
	}
	if outermost {
		p.plan.Columns, p.plan.order = fieldsOf(s.result.columns()[:s.visible]), s.order
		if err := cmp.Or(readCount(query.Limit, &p.plan.Limit), readCount(query.Offset, &p.plan.Offset)); err != nil {
			return nil, err
		}
	}
	return s.result, nil
}

// selection is a query's rows. Columns that only ORDER BY needs follow the visible ones.
type selection struct {
	result  node
	visible int
	order   []sortKey
}

// fieldsOf numbers the columns that repeat a name, so that each can be a member of one object.
func fieldsOf(columns []*expr.Column) (fields []value.Field) {
	taken, next := map[string]bool{}, map[string]int{}
	for _, column := range columns {
		name := column.Name
		for taken[name] {
			name = column.Name + strconv.Itoa(next[column.Name])
			next[column.Name]++
		}
		taken[name], fields = true, append(fields, value.Field{Name: name, Type: column.Type})
	}
	return fields
}

func readCount(written *syntax.Count, into *int64) (err error) {
	if written != nil {
		if *into, err = strconv.ParseInt(written.Digits, 10, 62); err != nil {
			return syntax.Errorf(written.Pos, "%.40s is not a count of rows", written.Digits)
		}
	}
	return nil
}

func (p *planner) bindTerm(term *syntax.Term, with named) (node, error) {
	switch {
	case term.Query != nil:
		return p.bindQuery(term.Query, with, false)
	case term.Values != nil:
		return p.bindValues(term.Values)
	}
	s, err := p.bindSelect(term.Select, with, nil)
	if err != nil {
		return nil, err
	}
	return s.result, nil
}

func (p *planner) bindValues(tuples []*syntax.Tuple) (node, error) {
	if err := p.count(tuples[0].Pos); err != nil {
		return nil, err
	}
	b, l := binder{planner: p, place: "VALUES"}, &literal{}
	for _, tuple := range tuples {
		if len(tuple.Items) != len(tuples[0].Items) || len(tuple.Items) > maxColumns {
			return nil, syntax.Errorf(tuple.Pos, "this row has %d values and the first has %d; all must have as many, up to %d", len(tuple.Items), len(tuples[0].Items), maxColumns)
		}
		var row []*expr.Expr
		for _, item := range tuple.Items {
			e, err := b.expression(item)
			if err != nil {
				return nil, err
			}
			row = append(row, e)
		}
		l.tuples = append(l.tuples, row)
	}
	types, err := unifyColumns(l.tuples)
	for i, t := range types {
		l.outputs = append(l.outputs, &expr.Column{Name: unnamed(i), Type: t})
	}
	return l, at(tuples[0].Pos, err)
}

func unnamed(index int) string { return fmt.Sprintf("EXPR$%d", index) }

// unifyColumns converts, in place, each column of some rows of expressions to one type.
func unifyColumns(table [][]*expr.Expr) (types []value.Type, err error) {
	column := make([]*expr.Expr, len(table))
	for i := range table[0] {
		for k, row := range table {
			column[k] = row[i]
		}
		common, err := expr.Unify(column)
		if err != nil {
			return nil, fmt.Errorf("in column %d, %w", i+1, err)
		}
		for k, row := range table {
			row[i] = column[k]
		}
		types = append(types, common)
	}
	return types, nil
}

func (p *planner) bindUnion(query *syntax.Query, with named) (*selection, error) {
	result, err := p.bindTerm(query.First, with)
	for i := 0; i < len(query.Unions) && err == nil; i++ {
		var next node
		written := query.Unions[i]
		if next, err = p.bindTerm(written.Term, with); err == nil {
			result, err = unite(result, next, written.Pos)
		}
		if err == nil && !written.All {
			result, err = p.distinct(result, written.Pos)
		}
	}
	if err != nil {
		return nil, err
	}
	output := copyOf(result)
	s := &selection{result: output, visible: len(output.outputs)}
	s.order, err = bindOrder(query.OrderBy, output, &binder{planner: p, scope: scopeOf("", result.columns()), place: "the ORDER BY of a UNION"})
	return s, err
}

func copyOf(n node) *projection {
	output := &projection{input: n}
	for _, column := range n.columns() {
		output.add(column.Name, expr.Ref(column))
	}
	return output
}

func unite(first, second node, pos syntax.Pos) (node, error) {
	sides := []node{first, second}
	values := [][]*expr.Expr{refs(first.columns()), refs(second.columns())}
	if len(values[0]) != len(values[1]) {
		return nil, syntax.Errorf(pos, "UNION has %d columns before it and %d after it", len(values[0]), len(values[1]))
	}
	types, err := unifyColumns(values)
	if err != nil {
		return nil, syntax.Errorf(pos, "UNION: %w", err)
	}
	u := &union{}
	for i, column := range first.columns() {
		u.outputs = append(u.outputs, &expr.Column{Name: column.Name, Type: types[i]})
	}
	for i, side := range sides {
		if slices.ContainsFunc(values[i], func(e *expr.Expr) bool { return e.Column == nil }) {
			converted := &projection{input: side}
			for k, e := range values[i] {
				converted.add(u.outputs[k].Name, e)
			}
			side = converted
		}
		u.sides = append(u.sides, side)
	}
	return u, nil
}

func (p *planner) distinct(input node, pos syntax.Pos) (node, error) {
	g := &grouping{input: input, bounded: p.Bounded}
	for _, e := range refs(input.columns()) {
		if err := g.addKey(e, pos); err != nil {
			return nil, err
		}
	}
	return g, g.resolve(pos)
}

func (p *planner) bindSelect(written *syntax.Select, with named, orderBy []*syntax.SortKey) (*selection, error) {
	if err := p.count(written.Pos); err != nil {
		return nil, err
	}
	from, names, err := p.bindFrom(written, with)
	if err != nil {
		return nil, err
	}
	group, output := &grouping{input: from, bounded: p.Bounded}, &projection{input: from}
	b := &binder{planner: p, scope: names, group: group}
	for _, item := range written.Items {
		if err := b.addItem(output, item); err != nil {
			return nil, err
		}
	}
	s := &selection{result: output, visible: len(output.outputs)}
	for i, column := range output.outputs {
		b.aliases = append(b.aliases, entry{name: column.Name, value: output.values[i]})
	}
	var having *expr.Expr
	if written.Having != nil {
		if having, err = b.conditionIn("HAVING", written.Having); err != nil {
			return nil, err
		}
	}
	if s.order, err = bindOrder(orderBy, output, b); err != nil {
		return nil, err
	}
	if written.GroupBy != nil || having != nil || group.calls != nil {
		if err := b.groupRows(written, output, having); err != nil {
			return nil, err
		}
	}
	if written.Distinct {
		if len(output.outputs) > s.visible {
			return nil, syntax.Errorf(orderBy[0].By.Pos, "with DISTINCT, ORDER BY can use only what is selected")
		}
		s.result, err = p.distinct(output, written.Pos)
	}
	return s, err
}

func (b *binder) addItem(output *projection, item *syntax.Item) error {
	var tree *syntax.Node
	var err error
	if item.Value != nil {
		if tree, err = item.Value.Tree(); err != nil {
			return err
		}
	}
	switch {
	case item.All || item.Star:
		err = b.addStar(output, item.Pos, tree)
	default:
		var e *expr.Expr
		if e, err = b.bind(tree); err != nil {
			return err
		}
		name := unnamed(len(output.outputs))
		if item.Alias != nil {
			name = item.Alias.Text
		} else if tree.Kind == syntax.Reference || tree.Kind == syntax.FieldOf {
			name = tree.Text
		}
		output.add(name, e)
	}
	if err == nil && len(output.outputs) > maxColumns {
		return syntax.Errorf(item.Pos, "a SELECT may have %d columns", maxColumns)
	}
	return err
}

// addStar selects all the columns, or those of the table or the fields of the ROW that of names.
func (b *binder) addStar(output *projection, pos syntax.Pos, of *syntax.Node) error {
	if of == nil || of.Kind == syntax.Reference && b.scope.hasTable(of.Text) {
		table := ""
		if of != nil {
			table = of.Text
		}
		if b.scope == nil {
			return syntax.Errorf(pos, "* needs a FROM")
		}
		for _, e := range b.scope.in(table) {
			placed := *e.value
			placed.Pos = pos
			output.add(e.name, &placed)
		}
		return b.spend(len(b.scope), pos)
	}
	row, err := b.bind(of)
	if err != nil {
		return err
	}
	if row.Type.Kind != value.Struct {
		return syntax.Errorf(pos, ".* follows a table or a ROW, not %v", row.Type)
	}
	for _, field := range row.Type.Fields {
		e, _ := expr.Field(row, field.Name) // which it has
		output.add(field.Name, e)
	}
	return b.spend(len(row.Type.Fields)*row.Size, pos)
}

// ordinal reads a number as the index of a selected column. It returns -1 for any other expression.
func ordinal(tree *syntax.Node, columns int) (int, error) {
	if tree.Kind != syntax.Number {
		return -1, nil
	}
	n, err := strconv.Atoi(tree.Text)
	if err != nil || n < 1 || n > columns {
		return 0, syntax.Errorf(tree.Pos, "%.40s is not the number of a selected column, from 1 to %d", tree.Text, columns)
	}
	return n - 1, nil
}

// groupRows puts the binder's grouping between a SELECT's input and its output.
func (b *binder) groupRows(written *syntax.Select, output *projection, having *expr.Expr) error {
	group := b.group
	isCall := func(c *expr.Column) bool { return slices.Contains(group.callColumns, c) }
	for _, by := range written.GroupBy {
		key, err := b.groupKey(by)
		if err != nil {
			return err
		}
		if key.Find(isCall) != nil {
			return syntax.Errorf(by.Pos, "an aggregate cannot be used in GROUP BY")
		}
		if err := group.addKey(key, by.Pos); err != nil {
			return err
		}
	}
	grouped := setOf(group.columns())
	regroup := func(e *expr.Expr) (*expr.Expr, error) {
		e = e.Replace(group.keys, group.keyColumns)
		if stray := e.Find(func(c *expr.Column) bool { return !grouped[c] }); stray != nil {
			return nil, syntax.Errorf(cmp.Or(stray.Pos, written.Pos), "%q must be in GROUP BY, or inside an aggregate", stray.Column.Name)
		}
		return e, nil
	}
	output.input = group
	for i, e := range output.values {
		var err error
		if output.values[i], err = regroup(e); err != nil {
			return err
		}
	}
	if having != nil {
		condition, err := regroup(having)
		if err != nil {
			return err
		}
		output.input = filtered(group, condition)
	}
	return group.resolve(written.Pos)
}

func (b *binder) groupKey(by *syntax.Expression) (*expr.Expr, error) {
	tree, err := by.Tree()
	if err != nil {
		return nil, err
	}
	switch i, err := ordinal(tree, len(b.aliases)); {
	case err != nil:
		return nil, err
	case i >= 0:
		return b.aliases[i].value, nil
	}
	return (&binder{planner: b.planner, scope: b.scope, aliases: b.aliases, place: "GROUP BY"}).bind(tree)
}

// bindOrder finds each key among the output's columns, or adds it to them.
func bindOrder(orderBy []*syntax.SortKey, output *projection, b *binder) (order []sortKey, err error) {
	visible := output.outputs
	for _, written := range orderBy {
		tree, err := written.By.Tree()
		if err != nil {
			return nil, err
		}
		index, err := ordinal(tree, len(visible))
		if err != nil {
			return nil, err
		}
		if tree.Kind == syntax.Reference {
			index = slices.IndexFunc(visible, func(c *expr.Column) bool { return c.Name == tree.Text })
		}
		if index < 0 {
			e, err := b.bind(tree)
			if err != nil {
				return nil, err
			}
			if index = slices.IndexFunc(output.values, e.Equal); index < 0 {
				index = len(output.values)
				output.add(e.String(), e)
			}
		}
		column := output.outputs[index]
		if column.Type.Nested() {
			return nil, syntax.Errorf(written.By.Pos, "ORDER BY cannot compare a %v: compare its parts", column.Type)
		}
		order = append(order, sortKey{column.Name, index, written.Descending, written.NullsFirst || !written.NullsLast && !written.Descending})
	}
	return order, nil
}
