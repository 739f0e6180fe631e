package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

func (p *planner) compileInsert(insert *syntax.Insert) error {
	table, err := p.table(insert.Table)
	if err != nil {
		return err
	}
	query, err := p.bindQuery(insert.Query, nil, false)
	if err != nil {
		return err
	}
	if slices.Contains(p.plan.Reads, table.Topic) && !p.Bounded {
		return syntax.Errorf(insert.Table.Pos, "a running query cannot write the topic %s, as it would read its own rows", table.Topic)
	}
	target := newTarget(table)
	output, err := target.assign(query, insert)
	if err != nil {
		return err
	}
	if err := p.chooseMode(output, Update, insert.Query.Pos); err != nil {
		return err
	}
	if table.PrimaryKey == nil && p.plan.Mode != Append {
		reason := "the output mode is " + string(p.plan.Mode)
		if cause := query.updates(); cause != "" {
			reason = "the query's rows can change, as they come from " + cause
		}
		return syntax.Errorf(insert.Table.Pos, "the table %q needs a PRIMARY KEY (...) NOT ENFORCED: %s", table.Name, reason)
	}
	write, err := p.valueWriter(table, target.members)
	if err != nil {
		return at(insert.Table.Pos, err)
	}
	var root node = output
	var key []*expr.Column
	for _, i := range target.key {
		key = append(key, output.outputs[i])
	}
	if _, unique := keyWithin(output, key); output.updates() != "" && !unique {
		root = &upsert{node: output, by: key}
	}
	built, err := p.build(root, insert.Query.Pos)
	if err != nil {
		return err
	}
	p.plan.Columns, p.plan.Key, p.plan.Writes, p.plan.Compacted = fieldsOf(output.outputs), target.key, table.Topic, key != nil
	if records := stream.MapRecord(built.stream, target.record); p.plan.Compacted {
		records.ToCompacted(table.Topic, topicCodec{write: write})
	} else {
		records.To(table.Topic, topicCodec{write: write})
	}
	return nil
}

// target is the columns of a table that can be written, with the value's members first.
type target struct {
	table   *Table
	columns []tableColumn
	members []value.Field
	key     []int
	keyJSON *value.JSONWriter // nil for a raw key
}

func newTarget(table *Table) *target {
	t := &target{table: table}
	var metadata []tableColumn
	for _, column := range table.columns {
		if column.physical() {
			t.columns, t.members = append(t.columns, column), append(t.members, column.Field)
		} else if column.writable() || slices.Contains(table.PrimaryKey, column.Name) {
			metadata = append(metadata, column)
		}
	}
	t.columns = append(t.columns, metadata...)
	var keyFields []value.Field
	for _, name := range table.PrimaryKey {
		t.key, keyFields = append(t.key, t.index(name)), append(keyFields, t.columns[t.index(name)].Field)
	}
	if !table.hasRawKey() {
		t.keyJSON = value.NewJSONWriter(keyFields, table.options.timeStyle)
	}
	return t
}

func (t *target) index(name string) int {
	return slices.IndexFunc(t.columns, func(c tableColumn) bool { return c.Name == name })
}

// assign converts a query's columns to the target's. Those that the statement leaves out are NULL.
func (t *target) assign(query node, insert *syntax.Insert) (*projection, error) {
	var names []string
	for _, name := range insert.Columns {
		if _, err := t.table.find(name); err != nil {
			return nil, err
		}
		if t.index(name.Text) < 0 || slices.Contains(names, name.Text) {
			return nil, syntax.Errorf(name.Pos, "%q is computed, VIRTUAL or listed twice, so it cannot be written here", name.Text)
		}
		names = append(names, name.Text)
	}
	for _, column := range t.table.columns {
		if insert.Columns == nil && t.index(column.Name) >= 0 {
			names = append(names, column.Name)
		}
	}
	given := query.columns()
	if len(given) != len(names) {
		return nil, syntax.Errorf(insert.Query.Pos, "the query has %d columns, but %d are to be written: %.300s", len(given), len(names), fmt.Sprint(names))
	}
	output := &projection{input: query}
	for _, column := range t.columns {
		e := expr.Const(value.Value{}, column.Type)
		if i := slices.Index(names, column.Name); i >= 0 {
			var err error
			if e, err = assignColumn(query, i, column.Type); err != nil {
				return nil, syntax.Errorf(insert.Query.Pos, "column %d of the query, which goes to %q: %w", i+1, column.Name, err)
			}
		} else if column.notNull || slices.Contains(t.table.PrimaryKey, column.Name) {
			return nil, syntax.Errorf(insert.Table.Pos, "%q is NOT NULL or in the PRIMARY KEY, so it must be written", column.Name)
		}
		output.add(column.Name, e)
	}
	return output, nil
}

// assignColumn also lets a column of constant strings, as VALUES has them, be times.
func assignColumn(query node, index int, to value.Type) (*expr.Expr, error) {
	column := expr.Ref(query.columns()[index])
	constants := constantsOf(query, index)
	for _, constant := range constants {
		if _, err := expr.Assign(constant, to); err != nil {
			return nil, err
		}
	}
	if constants != nil {
		return expr.Cast(column, to, false)
	}
	return expr.Assign(column, to)
}

func constantsOf(n node, index int) (constants []*expr.Expr) {
	switch n := n.(type) {
	case *literal:
		for _, tuple := range n.tuples {
			constants = append(constants, tuple[index])
		}
	case *projection:
		e := n.values[index]
		if e.Column != nil {
			return constantsOf(n.input, slices.Index(n.input.columns(), e.Column))
		}
		if e.Constant() {
			constants = append(constants, e)
		}
	}
	return constants
}

// whenWritten becomes the worker's clock, which no timestamp may pass. With their event time, the results for old
// data would at once be past the topic's retention.
var whenWritten = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// record gives a row its key, its timestamp and its headers.
func (t *target) record(in record) (out record, err error) {
	out.Value, out.Time = in.Value, whenWritten
	for i := range t.columns {
		column, v := &t.columns[i], in.Value[i]
		switch {
		case column.notNull && v.Absent():
			return out, checkNotNull(v, column.Name)
		case column.metadata == "" || v.Absent():
		case column.metadata == keyMetadata:
			out.Key = appendRaw([]byte{}, v, column.Type)
		case column.metadata == timestampMetadata:
			out.Time = eventTime(v.Int())
		default:
			out.Headers = headersOf(v)
		}
	}
	switch {
	case t.key == nil:
	case t.keyJSON != nil:
		key := make(value.Row, len(t.key))
		for k, i := range t.key {
			key[k] = in.Value[i]
		}
		out.Key = t.keyJSON.Append(make([]byte, 0, 64), key)
	case in.Value[t.key[0]].Absent():
		return out, errors.New("its PRIMARY KEY is NULL, which a raw key cannot hold")
	default:
		out.Key = appendRaw([]byte{}, in.Value[t.key[0]], t.columns[t.key[0]].Type)
	}
	return out, nil
}

func headersOf(entries value.Value) (headers []stream.Header) {
	for i, part := range entries.Parts() {
		if i%2 == 0 {
			headers = append(headers, stream.Header{Key: part.Str()})
		} else if !part.Absent() {
			headers[len(headers)-1].Value = append([]byte{}, part.Str()...)
		}
	}
	return headers
}

// upsert brings the changes of each key of the target together. Otherwise a row's retraction in one task could
// delete the row that replaced it in another.
type upsert struct {
	node
	by   []*expr.Column
	step string
}

func (u *upsert) inputs() []node      { return []node{u.node} }
func (u *upsert) exprs() []*expr.Expr { return nil }
func (u *upsert) String() string {
	return fmt.Sprintf("%s: keep the latest row for each (%s)", u.step, expr.Join(u.by, ", "))
}

func (u *upsert) build(p *planner) rows {
	in := u.node.build(p)
	u.step = p.number("upsert")
	changes := p.keyBy(in, u.step, refs(u.columns()), refs(u.by), timing{})
	return rows{p.lastStanding(changes, u.step, updating(stream.Global())), u.columns()}
}
