package plan_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

const tables = `
CREATE TABLE bids (item STRING, price INT, ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL '5' SECOND) WITH ('scan.watermark.idle-timeout' = '0s');
CREATE TABLE items (item STRING, owner STRING, PRIMARY KEY (item) NOT ENFORCED);
CREATE TABLE nested (r ROW<a INT, b ARRAY<STRING>>, m MAP<STRING, INT>, ts TIMESTAMP);
CREATE TABLE totals (item STRING, total BIGINT, PRIMARY KEY (item) NOT ENFORCED);
CREATE TABLE log (item STRING, total BIGINT);
CREATE TABLE also_log (item STRING) WITH ('topic' = 'log');
`

type catalog map[string]*plan.Table

func (c catalog) Table(name string) (*plan.Table, error) { return c[name], nil }

// compile runs a script's CREATE TABLEs, each by way of the text that a catalog stores, and compiles its last statement.
func compile(t testing.TB, script string, options plan.Options) (*stream.Pipeline, *plan.Plan, error) {
	known := catalog{}
	if given, ok := options.Catalog.(catalog); ok {
		for name, table := range given {
			known[name] = table
		}
	}
	options.Catalog = known
	ended, rest := syntax.Split(script)
	for _, source := range ended {
		table, err := define(t, source, options.Registry)
		if err != nil {
			return nil, nil, err
		}
		known[table.Name] = table
	}
	statement, err := syntax.Parse(rest)
	if err != nil {
		return nil, nil, err
	}
	pipeline := stream.New("test")
	compiled, err := plan.Compile(t.Context(), pipeline, statement, options)
	return pipeline, compiled, err
}

func define(t testing.TB, source syntax.Source, registry plan.Registry) (*plan.Table, error) {
	statement, err := syntax.Parse(source)
	if err != nil {
		return nil, err
	}
	create, ok := statement.(*syntax.CreateTable)
	if !ok {
		return nil, syntax.Errorf(source.Start, "not a table")
	}
	table, err := plan.Define(t.Context(), create, registry)
	if err != nil {
		return nil, err
	}
	if statement, err = syntax.Parse(syntax.Source{Text: table.SQL()}); err != nil {
		t.Fatalf("%s\ndoes not parse: %v", table.SQL(), err)
	}
	stored, err := plan.Define(t.Context(), statement.(*syntax.CreateTable), nil)
	if err != nil || stored.SQL() != table.SQL() {
		t.Fatalf("%s\ndefines another table: %v", table.SQL(), err)
	}
	return stored, nil
}

func standard(t testing.TB) catalog {
	known := catalog{}
	ended, _ := syntax.Split(tables)
	for _, source := range ended {
		table, err := define(t, source, nil)
		if err != nil {
			t.Fatal(err)
		}
		known[table.Name] = table
	}
	return known
}

// running is a query in a stream.Driver.
type running struct {
	*stream.Driver
	t    testing.TB
	plan *plan.Plan
	now  time.Time
	bad  []string
}

type storedRows struct{}

func (storedRows) Name() string                                     { return "rows" }
func (storedRows) Append(dst []byte, row value.Row) ([]byte, error) { return row.AppendBinary(dst) }
func (storedRows) Decode(data []byte) (value.Row, error)            { return value.DecodeRow(data) }

func start(t testing.TB, script string, options plan.Options) *running {
	t.Helper()
	if options.Catalog == nil {
		options.Catalog = standard(t)
	}
	pipeline, compiled, err := compile(t, script, options)
	if err != nil {
		t.Fatal(err)
	}
	return drive(t, pipeline, compiled)
}

var valuesStep = regexp.MustCompile(`values-\d+`)

func drive(t testing.TB, pipeline *stream.Pipeline, compiled *plan.Plan) *running {
	t.Helper()
	r := &running{t: t, plan: compiled, now: time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)}
	pipeline.SkipBadRecords(func(err error) { r.bad = append(r.bad, err.Error()) })
	if compiled.Writes == "" {
		compiled.Rows.To("result", storedRows{})
	}
	r.Driver = stream.NewDriver(t, pipeline, r.now)
	// A driver reads no custom source, so each list of values is given its first row.
	chart, _ := pipeline.Mermaid()
	for _, name := range valuesStep.FindAllString(chart, -1) {
		stream.Push(r.Driver, name, stream.Record[int]{})
	}
	return r
}

func (r *running) send(topic string, documents ...string) {
	r.t.Helper()
	stream.Send(r.Driver, topic, stream.String(), documents...)
}

// tick lets changed groups be emitted, also by a step that follows another.
func (r *running) tick() {
	for range 2 {
		r.now = r.now.Add(time.Second)
		r.SetClock(r.now)
	}
}

func (r *running) text(row value.Row) string {
	var cells []string
	for i, column := range r.plan.Columns {
		cells = append(cells, row[i].Text(column.Type))
	}
	return strings.Join(cells, ", ")
}

// output returns what came since the last call: a SELECT's rows, retractions after a minus, or an INSERT's keys and values.
func (r *running) output() (lines []string) {
	if r.plan.Writes != "" {
		for _, record := range stream.Output(r.Driver, r.plan.Writes, stream.String()) {
			lines = append(lines, strings.TrimSpace(string(record.Key)+" "+record.Value))
		}
		return lines
	}
	for _, record := range stream.Output[value.Row](r.Driver, "result", storedRows{}) {
		lines = append(lines, map[bool]string{true: "- "}[record.Retraction]+r.text(record.Value))
	}
	return lines
}

func (r *running) expect(want ...string) {
	r.t.Helper()
	if got := r.output(); !slices.Equal(got, want) {
		r.t.Fatalf("got %q, want %q; bad rows: %q", got, want, r.bad)
	}
}

func (r *running) expectBad(causes ...string) {
	r.t.Helper()
	if !slices.EqualFunc(r.bad, causes, strings.Contains) {
		r.t.Fatalf("the bad rows are %q, want %q", r.bad, causes)
	}
	r.bad = nil
}
