package plan

import (
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
)

// entry is a name that an expression can use.
type entry struct {
	table, name string
	value       *expr.Expr
	// merged says that USING has put another entry in its place, unless its table is named.
	merged bool
}

type scope []entry

func scopeOf(table string, columns []*expr.Column) (s scope) {
	for _, column := range columns {
		s = append(s, entry{table: table, name: column.Name, value: expr.Ref(column)})
	}
	return s
}

// in returns the entries of a table, or those that need none.
func (s scope) in(table string) scope {
	return slices.DeleteFunc(slices.Clone(s), func(e entry) bool { return !e.in(table) })
}

func (e entry) in(table string) bool {
	return table == "" && !e.merged || table != "" && e.table == table
}

func (s scope) has(name string) bool {
	return slices.ContainsFunc(s, func(e entry) bool { return e.name == name })
}

func (s scope) hasTable(table string) bool {
	return slices.ContainsFunc(s, func(e entry) bool { return e.table == table })
}

func (s scope) resolve(pos syntax.Pos, table, name string) (*expr.Expr, error) {
	var found *expr.Expr
	for _, e := range s {
		if e.name == name && e.in(table) {
			if found != nil && !found.Equal(e.value) {
				return nil, syntax.Errorf(pos, "more than one column is named %q: put its table before it, or rename the others", name)
			}
			found = e.value
		}
	}
	if found == nil {
		var names []string
		for _, e := range s.in(table) {
			names = append(names, e.name)
		}
		return nil, syntax.Errorf(pos, "there is no column %q%s", strings.TrimPrefix(table+"."+name, "."), expr.Suggest(name, names))
	}
	placed := *found
	placed.Pos = pos
	return &placed, nil
}

// binder turns syntax into expressions.
type binder struct {
	*planner
	scope scope
	// aliases are the SELECT's own columns, for a name that is not in scope.
	aliases scope
	// group takes the aggregates. Without it, they are not allowed in place.
	group *grouping
	place string
}

func (b *binder) expression(written *syntax.Expression) (*expr.Expr, error) {
	tree, err := written.Tree()
	if err != nil {
		return nil, err
	}
	return b.bind(tree)
}

func (b *binder) conditionIn(clause string, written *syntax.Expression) (*expr.Expr, error) {
	e, err := b.expression(written)
	if err != nil {
		return nil, err
	}
	if e, err = expr.Coerce(e, value.BooleanType); err != nil {
		return nil, syntax.Errorf(written.Pos, "%s needs a condition: %w", clause, err)
	}
	return e, nil
}

// spend counts the work that a statement asks for.
func (p *planner) spend(parts int, pos syntax.Pos) error {
	if p.parts += parts; p.parts > maxExprParts {
		return syntax.Errorf(pos, "the query has more than %d columns and parts of expressions", maxExprParts)
	}
	return nil
}

func (b *binder) bind(n *syntax.Node) (*expr.Expr, error) {
	if err := b.spend(1, n.Pos); err != nil {
		return nil, err
	}
	switch {
	case n.Kind == syntax.Reference:
		return b.reference(n)
	case n.Kind == syntax.FieldOf && n.Args[0].Kind == syntax.Reference && b.qualifies(n.Args[0].Text, n.Text):
		return b.scope.resolve(n.Args[0].Pos, n.Args[0].Text, n.Text)
	case n.Kind == syntax.Call && expr.IsAggregate(n.Text):
		return b.aggregate(n)
	case n.Star || n.Distinct || n.Filter != nil:
		return nil, syntax.Errorf(n.Pos, "%.60s is not an aggregate that is supported, and only those take *, DISTINCT or FILTER", n.Text)
	case n.Kind == syntax.Call && unsupportedCalls[n.Text] != "":
		return nil, syntax.Errorf(n.Pos, "%s is not supported here: %s", n.Text, unsupportedCalls[n.Text])
	case n.Kind == syntax.Interval && len(n.Args) > 1:
		return nil, syntax.Errorf(n.Pos, "an INTERVAL with TO is not supported: write one unit, as in INTERVAL '90' MINUTE")
	case n.Kind == syntax.Interval:
		e, err := expr.Interval(n.Text, n.Args[0].Text)
		return e, at(n.Pos, err)
	}
	args, err := b.bindAll(n.Args)
	if err != nil {
		return nil, err
	}
	e, err := b.apply(n, args)
	return e, at(n.Pos, err)
}

const useTableFunction = "write FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(time), size)) or the like, and GROUP BY window_start, window_end"

var unsupportedCalls = map[string]string{
	"TUMBLE": useTableFunction, "HOP": useTableFunction, "SESSION": useTableFunction,
	"TUMBLE_START": useTableFunction, "TUMBLE_END": useTableFunction, "HOP_START": useTableFunction, "HOP_END": useTableFunction,
	"SESSION_START": useTableFunction, "SESSION_END": useTableFunction,
	"ROLLUP": "use UNION ALL", "CUBE": "use UNION ALL",
}

// at places an error that has no place yet.
func at(pos syntax.Pos, err error) error {
	if _, placed := err.(*syntax.Error); err == nil || placed { //nolint:errorlint // only the outermost is printed first
		return err
	}
	return syntax.Errorf(pos, "%w", err)
}

// qualifies says that first.second is a table's column, rather than a ROW's field.
func (b *binder) qualifies(first, second string) bool {
	return b.scope.hasTable(first) && (!b.scope.has(first) || b.scope.in(first).has(second))
}

func (b *binder) bindAll(nodes []*syntax.Node) (args []*expr.Expr, err error) {
	args = make([]*expr.Expr, len(nodes))
	for i := 0; i < len(nodes) && err == nil; i++ {
		args[i], err = b.bind(nodes[i])
	}
	return args, err
}

func (b *binder) apply(n *syntax.Node, args []*expr.Expr) (*expr.Expr, error) {
	switch n.Kind {
	case syntax.Number:
		return expr.Number(n.Text)
	case syntax.String:
		return expr.Const(value.OfString(n.Text), value.StringType), nil
	case syntax.Constant:
		if strings.EqualFold(n.Text, "NULL") {
			return expr.Const(value.Value{}, value.Type{}), nil
		}
		return expr.Const(value.OfBool(strings.EqualFold(n.Text, "TRUE")), value.BooleanType), nil
	case syntax.FieldOf:
		return expr.Field(args[0], n.Text)
	case syntax.Cast:
		to, err := value.TypeOf(n.Type)
		if err != nil {
			return nil, err
		}
		return expr.Cast(args[0], to, n.Text == "TRY_CAST")
	}
	if n.Text == "NOW" && len(args) == 0 {
		return b.currentTime(), nil
	}
	return expr.Call(n.Text, args...)
}

// currentTime is one instant for the whole of a bounded query.
func (b *binder) currentTime() *expr.Expr {
	if b.Bounded {
		return expr.Const(value.OfTimestamp(b.now.UnixMilli()), value.TimestampType)
	}
	now, _ := expr.Call("NOW") // which takes no arguments
	return now
}

func (b *binder) reference(n *syntax.Node) (*expr.Expr, error) {
	if !b.scope.has(n.Text) {
		switch upper := strings.ToUpper(n.Text); {
		case b.aliases.has(n.Text):
			e, err := b.aliases.resolve(n.Pos, "", n.Text)
			if err != nil {
				return nil, err
			}
			return e, b.spend(e.Size, n.Pos)
		case upper == "CURRENT_TIMESTAMP" || upper == "LOCALTIMESTAMP":
			return b.currentTime(), nil
		case upper == "CURRENT_DATE":
			return expr.Cast(b.currentTime(), value.DateType, false)
		}
	}
	e, err := b.scope.resolve(n.Pos, "", n.Text)
	if err != nil {
		return nil, err
	}
	return e, b.spend(e.Size-1, n.Pos)
}

func (b *binder) aggregate(n *syntax.Node) (*expr.Expr, error) {
	if b.group == nil {
		return nil, syntax.Errorf(n.Pos, "the aggregate %s cannot be used in %s", n.Text, b.place)
	}
	inner := binder{planner: b.planner, scope: b.scope, place: "another aggregate"}
	args, err := inner.bindAll(n.Args)
	var where *expr.Expr
	if err == nil && n.Filter != nil {
		where, err = inner.bind(n.Filter)
	}
	switch {
	case err != nil:
		return nil, err
	case n.Star && n.Text != "COUNT":
		return nil, syntax.Errorf(n.Pos, "only COUNT takes *")
	case n.Star:
		args = []*expr.Expr{expr.Const(value.OfBool(true), value.BooleanType)}
	}
	call, err := expr.NewAggregate(n.Text, args, n.Distinct, where)
	if err != nil {
		return nil, at(n.Pos, err)
	}
	return expr.Ref(b.group.addCall(call)), nil
}
