// Package session runs one user's statements. It reaches the cluster as an ordinary client with that user's rights,
// and knows nothing of where results are shown. It is not offered to other programs.
package session

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

// Session runs one statement at a time.
type Session struct {
	// Follow makes a SELECT or an INSERT go on past the topics' current end, until its context ends.
	Follow bool
	// Mode, unless empty, is the output mode of a statement that is followed.
	Mode plan.Mode

	client    *kgo.Client
	options   []kgo.Opt
	registry  plan.Registry
	temporary map[string]*plan.Table
}

// New returns a session that asks client about the catalog, and gives queries clients of their own, made with options.
func New(client *kgo.Client, options []kgo.Opt, registry plan.Registry) *Session {
	return &Session{client: client, options: options, registry: registry, temporary: map[string]*plan.Table{}}
}

// Run runs a statement. The end of ctx is no error for one that is followed.
func (s *Session) Run(ctx context.Context, source syntax.Source, out Output) error {
	statement, err := syntax.Parse(source)
	if err != nil {
		return err
	}
	switch statement := statement.(type) {
	case *syntax.Query, *syntax.Insert:
		return s.query(ctx, statement, out)
	case *syntax.Explain:
		return s.explain(ctx, statement.Statement, out)
	case *syntax.CreateTable:
		return s.createTable(ctx, statement, out)
	case *syntax.DropTable:
		return s.dropTable(ctx, statement, out)
	case *syntax.ShowTables:
		return s.showTables(ctx, out)
	case *syntax.DescribeTable:
		return s.describeTable(ctx, statement.Name, out)
	case *syntax.CreateJob:
		return s.createJob(ctx, statement, source.Text, out)
	case *syntax.ShowJobs:
		return s.showJobs(ctx, out)
	case *syntax.DescribeJob:
		return s.describeJob(ctx, statement.Name, out)
	case *syntax.ExplainJob:
		return s.explainJob(ctx, statement.Name, out)
	case *syntax.PauseJob:
		return s.change(ctx, catalog.Request{Action: catalog.PauseJob}, statement.Name, nil, "Paused job", out)
	case *syntax.ResumeJob:
		return s.change(ctx, catalog.Request{Action: catalog.ResumeJob}, statement.Name, nil, "Resumed job", out)
	case *syntax.DropJob:
		return s.change(ctx, catalog.Request{Action: catalog.DropJob}, statement.Name, excusing(statement.IfExists, catalog.ErrNotFound), "Dropped job", out)
	}
	return fmt.Errorf("a session cannot run a %T", statement)
}
