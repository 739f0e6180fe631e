package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/sql/expr"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
)

// Table describes a topic. It is never changed.
type Table struct {
	Name, Topic, Format string
	PrimaryKey          []string

	columns   []tableColumn
	watermark *syntax.Watermark
	// timeColumn is the column of the WATERMARK or else of PROCTIME(), or -1.
	timeColumn int
	delay      time.Duration
	options    tableOptions
}

type tableColumn struct {
	value.Field
	notNull bool
	// A column with neither of these is a member of each record's value.
	metadata string
	computed *syntax.Expression
	virtual  bool
	proctime bool
}

func (c *tableColumn) physical() bool { return c.metadata == "" && c.computed == nil }
func (c *tableColumn) writable() bool { return c.computed == nil && !c.virtual }

// The parts of a record that a METADATA column can have.
const (
	keyMetadata       = "key"
	timestampMetadata = "timestamp"
	headersMetadata   = "headers"
)

// Define checks a table's definition. It asks the registry only if no member of the value is listed.
func Define(ctx context.Context, statement *syntax.CreateTable, registry Registry) (*Table, error) {
	t := &Table{Name: statement.Name.Text, timeColumn: -1}
	fromRegistry := !slices.ContainsFunc(statement.Elements, func(e *syntax.Element) bool {
		return e.Column != nil && e.Column.Type != nil && !e.Column.Metadata
	})
	if err := t.readOptions(statement, fromRegistry); err != nil {
		return nil, err
	}
	if fromRegistry && t.usesRegistry() {
		if err := t.takeColumns(ctx, registry); err != nil {
			return nil, syntax.Errorf(statement.Name.Pos, "the table lists no columns, and cannot take them from the registry: %w", err)
		}
	}
	for _, step := range []func(*syntax.CreateTable) error{t.readColumns, t.typeComputed, t.readKey, t.readWatermark, t.checkFormat} {
		if err := step(statement); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *Table) index(name string) int {
	return slices.IndexFunc(t.columns, func(c tableColumn) bool { return c.Name == name })
}

func (t *Table) find(name syntax.Name) (int, error) {
	if i := t.index(name.Text); i >= 0 {
		return i, nil
	}
	var names []string
	for _, column := range t.columns {
		names = append(names, column.Name)
	}
	return 0, syntax.Errorf(name.Pos, "the table %q has no column %q%s", t.Name, name.Text, expr.Suggest(name.Text, names))
}

func (t *Table) readColumns(statement *syntax.CreateTable) (err error) {
	for _, element := range statement.Elements {
		written := element.Column
		if written == nil {
			continue
		}
		if t.index(written.Name.Text) >= 0 {
			return syntax.Errorf(written.Name.Pos, "the table has two columns named %q", written.Name.Text)
		}
		column := tableColumn{Field: value.Field{Name: written.Name.Text}, notNull: written.NotNull, computed: written.Computed, virtual: written.Virtual}
		if written.Type != nil {
			if column.Type, err = value.TypeOf(written.Type); err != nil {
				return err
			}
		}
		if written.Metadata {
			if column.metadata = column.Name; written.From != nil {
				column.metadata = written.From.Value
			}
			if err := checkMetadata(column); err != nil {
				return syntax.Errorf(written.Name.Pos, "%w", err)
			}
		}
		if t.columns = append(t.columns, column); len(t.columns) > maxColumns {
			return syntax.Errorf(written.Name.Pos, "a table may have %d columns", maxColumns)
		}
	}
	return nil
}

func checkMetadata(column tableColumn) error {
	t := column.Type
	var wanted string
	var fits bool
	switch column.metadata {
	case keyMetadata:
		wanted, fits = "a type that is not nested", !t.Nested()
	case timestampMetadata:
		wanted, fits = "TIMESTAMP", t.Kind == value.Timestamp
	case headersMetadata:
		wanted, fits = "MAP<STRING, STRING> or MAP<STRING, BYTES>", t.Kind == value.Map && (t.Element.Kind == value.String || t.Element.Kind == value.Bytes)
	default:
		return fmt.Errorf("the metadata %.40q is not supported: use METADATA FROM 'key', 'timestamp' or 'headers'", column.metadata)
	}
	if !fits {
		return fmt.Errorf("the metadata '%s' needs %s, not %v", column.metadata, wanted, t)
	}
	return nil
}

// instantiate returns new columns for the table, and the expressions of those that are computed from the others.
func (t *Table) instantiate(p *planner) (columns []*expr.Column, computed []*expr.Expr, err error) {
	b := binder{planner: p, place: "a computed column"}
	for _, column := range t.columns {
		columns = append(columns, &expr.Column{Name: column.Name, Type: column.Type, Use: &value.Use{}})
		if column.computed == nil {
			b.scope = append(b.scope, entry{name: column.Name, value: expr.Ref(columns[len(columns)-1])})
		}
	}
	computed = make([]*expr.Expr, len(columns))
	for i := 0; i < len(columns) && err == nil; i++ {
		if t.columns[i].computed != nil {
			computed[i], err = b.expression(t.columns[i].computed)
		}
	}
	return columns, computed, err
}

func (t *Table) typeComputed(*syntax.CreateTable) error {
	_, computed, err := t.instantiate(&planner{})
	if err != nil {
		return err
	}
	for i, e := range computed {
		if e != nil {
			t.columns[i].Type, t.columns[i].proctime = e.Type, e.Op == "PROCTIME"
		}
	}
	return nil
}

func (t *Table) readKey(statement *syntax.CreateTable) error {
	for _, element := range statement.Elements {
		names := element.PrimaryKey
		if element.Column != nil && element.Column.PrimaryKey {
			names = []syntax.Name{element.Column.Name}
		}
		if names != nil && t.PrimaryKey != nil {
			return syntax.Errorf(element.Pos, "a table has one PRIMARY KEY: list all its columns in that one")
		}
		for _, name := range names {
			i, err := t.find(name)
			if err != nil {
				return err
			}
			if c := t.columns[i]; !c.physical() && c.metadata != keyMetadata || c.Type.Nested() || slices.Contains(t.PrimaryKey, c.Name) {
				return syntax.Errorf(name.Pos, "%q cannot be in the PRIMARY KEY, which lists plain columns of the value or the key, once each", c.Name)
			}
			t.PrimaryKey = append(t.PrimaryKey, name.Text)
		}
	}
	return nil
}

func (t *Table) readWatermark(statement *syntax.CreateTable) error {
	t.timeColumn = slices.IndexFunc(t.columns, func(c tableColumn) bool { return c.proctime })
	columns, computed, _ := t.instantiate(&planner{}) // typeComputed has seen its errors
	for _, element := range statement.Elements {
		if element.Watermark == nil {
			continue
		}
		if t.watermark != nil {
			return syntax.Errorf(element.Pos, "a table has one WATERMARK")
		}
		t.watermark = element.Watermark
		name := t.watermark.Column
		i, err := t.find(name)
		if err != nil {
			return err
		}
		isMetadata := func(c *expr.Column) bool { return t.columns[slices.Index(columns, c)].metadata != "" }
		if t.columns[i].Type.Kind != value.Timestamp || t.columns[i].metadata == keyMetadata ||
			computed[i] != nil && (computed[i].Volatile || computed[i].Find(isMetadata) != nil) {
			return syntax.Errorf(name.Pos, "a WATERMARK needs a TIMESTAMP that is in the value, is computed from it alone, or is METADATA FROM 'timestamp'")
		}
		b := binder{planner: &planner{}, place: "a WATERMARK", scope: scopeOf("", columns)}
		e, err := b.expression(t.watermark.As)
		if err != nil {
			return err
		}
		column, shift := shiftedColumn(e)
		if column != columns[i] || shift > 0 {
			return syntax.Errorf(t.watermark.As.Pos, "write the watermark as its column less a delay, as in %s - INTERVAL '5' SECOND", syntax.QuoteName(name.Text))
		}
		t.timeColumn, t.delay = i, millis(-shift)
	}
	return nil
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

// maxSpanMillis keeps sums of delays, bounds and windows within a time.Duration.
const maxSpanMillis = 36_500 * value.DayMillis

func isSpan(e *expr.Expr) bool {
	return e.Value.Kind() == value.Interval && e.Value.Int() >= -maxSpanMillis && e.Value.Int() <= maxSpanMillis
}

// shiftedColumn reads an expression as a column plus a constant span. The column is nil if it is not one.
func shiftedColumn(e *expr.Expr) (column *expr.Column, shiftMillis int64) {
	if e.Op != "+" && e.Op != "-" || !isSpan(e.Args[1]) {
		return e.Column, 0
	}
	if e.Op == "-" {
		return e.Args[0].Column, -e.Args[1].Value.Int()
	}
	return e.Args[0].Column, e.Args[1].Value.Int()
}

// SQL returns a statement that defines the table without the registry.
func (t *Table) SQL() string {
	var elements []string
	for _, c := range t.columns {
		text := syntax.QuoteName(c.Name)
		if c.computed == nil {
			text += " " + c.Type.String()
		}
		if c.notNull {
			text += " NOT NULL"
		}
		elements = append(elements, strings.TrimSpace(text+" "+c.origin()))
	}
	if t.watermark != nil {
		elements = append(elements, fmt.Sprintf("WATERMARK FOR %s AS %v", syntax.QuoteName(t.watermark.Column.Text), t.watermark.As))
	}
	if t.PrimaryKey != nil {
		names := slices.Clone(t.PrimaryKey)
		for i, name := range names {
			names[i] = syntax.QuoteName(name)
		}
		elements = append(elements, fmt.Sprintf("PRIMARY KEY (%s) NOT ENFORCED", strings.Join(names, ", ")))
	}
	return fmt.Sprintf("CREATE TABLE %s (\n  %s\n) WITH (%s)", syntax.QuoteName(t.Name), strings.Join(elements, ",\n  "), t.optionsSQL())
}

func (c *tableColumn) origin() string {
	switch {
	case c.computed != nil:
		return "AS " + c.computed.String()
	case c.virtual:
		return "METADATA FROM " + syntax.QuoteText(c.metadata) + " VIRTUAL"
	case c.metadata != "":
		return "METADATA FROM " + syntax.QuoteText(c.metadata)
	}
	return ""
}

// Describe returns the answer to DESCRIBE.
func (t *Table) Describe() ([]value.Field, []value.Row) {
	var described []value.Row
	for i, c := range t.columns {
		key, watermark := "", ""
		if slices.Contains(t.PrimaryKey, c.Name) {
			key = "PRI"
		}
		if i == t.timeColumn && t.watermark != nil {
			watermark = t.watermark.As.String()
		}
		described = append(described, value.Row{
			value.OfString(c.Name), value.OfString(c.Type.String()), value.OfBool(!c.notNull),
			value.OfString(key), value.OfString(c.origin()), value.OfString(watermark),
		})
	}
	text := func(name string) value.Field { return value.Field{Name: name, Type: value.StringType} }
	return []value.Field{text("name"), text("type"), {Name: "null", Type: value.BooleanType}, text("key"), text("extras"), text("watermark")}, described
}
