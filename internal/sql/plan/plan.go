// Package plan checks SQL statements against their tables, and compiles queries to pipelines of package stream. It is
// not offered to other programs.
//
// A query is first bound to a tree of nodes. Each node is then told which of its columns are needed, and adds its steps
// to the pipeline. Steps are numbered in that order, so one statement always gives the same names.
//
// A bounded query sees no watermark before its input ends. So it can take any TIMESTAMP as the event time, and every
// node can wait for its final rows: none retracts.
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
	"github.com/sillage-io/sillage/stream"
)

// Limits on a query, with each use of a WITH counted anew.
const (
	maxRelations = 100
	maxExprParts = 200_000
	maxColumns   = 2000
)

// Catalog finds tables.
type Catalog interface {
	// Table returns nil if there is none of that name.
	Table(name string) (*Table, error)
}

// Mode says which rows a running query emits.
type Mode string

// The modes.
const (
	Append   Mode = "append"   // each row once, when it is final
	Update   Mode = "update"   // also rows that may change, and their retractions
	Complete Mode = "complete" // as Update, but the result's windows never close
)

// ParseMode reads a mode's name. An empty one leaves the choice to Compile.
func ParseMode(name string) (Mode, error) {
	switch mode := Mode(strings.ToLower(name)); mode {
	case "", Append, Update, Complete:
		return mode, nil
	}
	return "", fmt.Errorf("the output mode %.40q is unknown: use %s, %s or %s", name, Append, Update, Complete)
}

// Options are what Compile needs beside the statement.
type Options struct {
	Catalog  Catalog
	Registry Registry
	// Bounded promises that the pipeline is run with stream.Bounded.
	Bounded bool
	// Mode may be empty. It means nothing to a bounded query.
	Mode Mode
	// Parallelism is the tasks after each repartition, or 0 for as many as before it.
	Parallelism int
}

// Plan is a compiled query.
type Plan struct {
	Columns []value.Field
	// Tables are all that the statement names.
	Tables []*Table
	// Reads and Writes are topics. Writes is empty for a SELECT.
	Reads  []string
	Writes string
	// Compacted says that Writes has a key for each row.
	Compacted bool
	Mode      Mode
	// Key has the Columns that tell a result's rows apart. It is nil if none are known to.
	Key []int

	// Rows is a SELECT's output, before ORDER BY, OFFSET and LIMIT, which NewResult applies. Values that only
	// ORDER BY needs follow the Columns.
	Rows          stream.Stream[value.Row]
	Ordered       bool
	Limit, Offset int64 // Limit is -1 if there is none

	order   []sortKey
	root    node
	bounded bool
}

// planner holds what the nodes of one statement share.
type planner struct {
	Options
	ctx      context.Context
	pipeline *stream.Pipeline
	plan     *Plan
	now      time.Time

	sources          []*source
	relations, parts int
	numbers          map[string]int
}

// Compile adds a *syntax.Query or a *syntax.Insert to an empty pipeline. The pipeline asks the registry under ctx.
func Compile(ctx context.Context, pipeline *stream.Pipeline, statement syntax.Statement, options Options) (*Plan, error) {
	p := &planner{
		Options: options, ctx: ctx, pipeline: pipeline, now: time.Now(), numbers: map[string]int{},
		plan: &Plan{Limit: -1, bounded: options.Bounded},
	}
	var err error
	switch statement := statement.(type) {
	case *syntax.Query:
		err = p.compileSelect(statement)
	case *syntax.Insert:
		err = p.compileInsert(statement)
	default:
		err = fmt.Errorf("only a SELECT or an INSERT has a plan")
	}
	if err != nil {
		return nil, err
	}
	return p.plan, nil
}

func (p *planner) compileSelect(query *syntax.Query) error {
	result, err := p.bindQuery(query, nil, true)
	if err != nil {
		return err
	}
	if err := p.chooseMode(result, Complete, query.Pos); err != nil {
		return err
	}
	if p.plan.Ordered = len(p.plan.order) > 0; p.plan.Ordered && !p.Bounded && p.plan.Mode != Complete {
		if p.Mode != "" {
			return syntax.Errorf(query.OrderBy[0].By.Pos, "ORDER BY needs the whole result: use the output mode complete")
		}
		p.Mode = Complete
		_ = p.chooseMode(result, Complete, query.Pos) // only Append can be refused
	}
	visible := result.columns()[:len(p.plan.Columns)]
	if key, known := keyWithin(result, visible); known {
		p.plan.Key = key
	}
	built, err := p.build(result, query.Pos)
	p.plan.Rows = built.stream
	return err
}

// chooseMode settles the plan's mode, and lets the last aggregates fire early if it asks for that.
func (p *planner) chooseMode(root node, ifUpdating Mode, pos syntax.Pos) error {
	cause := root.updates()
	switch {
	case p.Bounded, p.Mode == "" && cause == "":
		p.plan.Mode = Append
	case p.Mode == Append && cause != "":
		return syntax.Errorf(pos, "the output mode append needs rows that never change, and these come from %s: use update or complete", cause)
	case p.Mode == "":
		p.plan.Mode = ifUpdating
	default:
		p.plan.Mode = p.Mode
		fireEarly(root, p.Mode)
	}
	return nil
}

func fireEarly(n node, mode Mode) {
	switch n := n.(type) {
	case *grouping:
		n.mode = mode
	case *projection, *filter, *union:
		for _, input := range n.inputs() {
			fireEarly(input, mode)
		}
	}
}

// build adds the steps of a whole tree. Its rows have exactly the root's columns.
func (p *planner) build(root node, pos syntax.Pos) (rows, error) {
	p.plan.root = root
	if readsClockAfterUpdates(root) {
		return rows{}, syntax.Errorf(pos, "the current time is not supported in a step whose rows can change, as a row that is taken back must be computed again")
	}
	root.need(setOf(root.columns()))
	for _, source := range p.sources {
		if err := source.build(p); err != nil {
			return rows{}, err
		}
	}
	return root.build(p).exactly(root.columns()), nil
}

func readsClockAfterUpdates(n node) bool {
	volatile := func(e *expr.Expr) bool { return e.Volatile }
	updating := func(n node) bool { return n.updates() != "" }
	_, joins := n.(*join)
	return slices.ContainsFunc(n.exprs(), volatile) && (slices.ContainsFunc(n.inputs(), updating) || joins && updating(n)) ||
		slices.ContainsFunc(n.inputs(), readsClockAfterUpdates)
}

// number returns the next name of a kind.
func (p *planner) number(kind string) string {
	p.numbers[kind]++
	return fmt.Sprintf("%s-%d", kind, p.numbers[kind])
}

func (p *planner) table(name syntax.Name) (*Table, error) {
	if i := slices.IndexFunc(p.plan.Tables, func(t *Table) bool { return t.Name == name.Text }); i >= 0 {
		return p.plan.Tables[i], nil
	}
	table, err := p.Catalog.Table(name.Text)
	if err != nil {
		return nil, err
	}
	if table == nil {
		return nil, syntax.Errorf(name.Pos, "there is no table %q: SHOW TABLES lists them, and CREATE TABLE describes a topic as one", name.Text)
	}
	p.plan.Tables = append(p.plan.Tables, table)
	return table, nil
}

// Explain describes the plan, a step a line, each above its inputs.
func (p *Plan) Explain() string {
	var text strings.Builder
	switch {
	case p.Writes != "" && p.Compacted:
		fmt.Fprintf(&text, "write by key to the compacted topic %s", p.Writes)
	case p.Writes != "":
		fmt.Fprintf(&text, "write to the topic %s", p.Writes)
	default:
		text.WriteString("return rows")
	}
	if p.bounded {
		text.WriteString(", up to the input's current end")
	} else {
		fmt.Fprintf(&text, ", in the mode %s", p.Mode)
	}
	if p.Ordered {
		text.WriteString(", ordered by " + expr.Join(p.order, ", "))
	}
	if p.Limit >= 0 {
		fmt.Fprintf(&text, ", at most %d", p.Limit)
	}
	explain(&text, p.root, 1)
	return text.String() + "\n"
}

func explain(text *strings.Builder, n node, depth int) {
	fmt.Fprintf(text, "\n%s%v", strings.Repeat("  ", depth), n)
	for _, input := range n.inputs() {
		explain(text, input, depth+1)
	}
}
