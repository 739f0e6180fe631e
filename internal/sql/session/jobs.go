package session

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/stream"
)

const maxParallelism = 64

func jobOptions(written []*syntax.Option) (options plan.Options, err error) {
	given := map[string]bool{}
	for _, option := range written {
		key, text := option.Key.Value, option.Value.Value
		switch {
		case given[key]:
			return options, syntax.Errorf(option.Key.Pos, "the option %q is given twice", key)
		case key == "mode":
			if options.Mode, err = plan.ParseMode(text); err != nil {
				return options, syntax.Errorf(option.Value.Pos, "%w", err)
			}
		case key == "parallelism":
			if options.Parallelism, err = strconv.Atoi(text); err != nil || options.Parallelism < 1 || options.Parallelism > maxParallelism {
				return options, syntax.Errorf(option.Value.Pos, "the parallelism is a whole number from 1 to %d", maxParallelism)
			}
		default:
			return options, syntax.Errorf(option.Key.Pos, "a job has the options 'mode' and 'parallelism', and not %.100q", key)
		}
		given[key] = true
	}
	return options, nil
}

func compileJob(ctx context.Context, pipeline *stream.Pipeline, statement *syntax.CreateJob, tables finder, registry plan.Registry) (*plan.Plan, error) {
	options, err := jobOptions(statement.Options)
	if err != nil {
		return nil, err
	}
	options.Catalog, options.Registry = tables, registry
	planned, err := plan.Compile(ctx, pipeline, statement.Insert, options)
	if err == nil && len(planned.Reads) == 0 {
		return nil, syntax.Errorf(statement.Insert.Pos, "a job must read a table: run this INSERT by itself")
	}
	return planned, err
}

// CompileJob builds a job of the catalog into a pipeline, with the tables as they were when it was made.
func CompileJob(ctx context.Context, pipeline *stream.Pipeline, job *catalog.Job, registry plan.Registry) (*plan.Plan, error) {
	tables := map[string]*plan.Table{}
	for _, sql := range job.Tables {
		table, err := define(ctx, sql, registry)
		if err != nil {
			return nil, fmt.Errorf("a table of job %q: %w", job.Name, err)
		}
		tables[table.Name] = table
	}
	statement, err := parseStored[*syntax.CreateJob](job.SQL)
	if err != nil {
		return nil, fmt.Errorf("the statement of job %q: %w", job.Name, err)
	}
	return compileJob(ctx, pipeline, statement, func(name string) (*plan.Table, error) { return tables[name], nil }, registry)
}

func (s *Session) createJob(ctx context.Context, statement *syntax.CreateJob, sql string, out Output) error {
	planned, err := compileJob(ctx, stream.New(pipelineName), statement, s.tables(ctx), s.registry)
	if err != nil {
		return err
	}
	job := catalog.Job{Name: statement.Name.Text, SQL: sql, Reads: planned.Reads, Writes: planned.Writes, Mode: string(planned.Mode)}
	for _, table := range planned.Tables {
		job.Tables = append(job.Tables, table.SQL())
	}
	// A job that is refused must leave no topic behind.
	switch _, err = catalog.Ask(ctx, s.client, catalog.Request{Action: catalog.CheckJob, Job: job}); {
	case err == nil:
		err = s.prepareTopics(ctx, planned, out)
	case errors.Is(err, catalog.ErrExists):
		err = nil // The next request says so again.
	}
	if err != nil {
		return syntax.Errorf(statement.Name.Pos, "%w", err)
	}
	request := catalog.Request{Action: catalog.CreateJob, Job: job}
	return s.change(ctx, request, statement.Name, excusing(statement.IfNotExists, catalog.ErrExists), "Created job", out)
}

func (s *Session) findJob(ctx context.Context, name syntax.Name) (*catalog.Status, error) {
	reply, err := catalog.Ask(ctx, s.client, catalog.Request{Action: catalog.ListJobs, Name: name.Text})
	if err != nil {
		return nil, err
	}
	if len(reply.Jobs) == 0 {
		return nil, syntax.Errorf(name.Pos, "there is no job %q that you may see", name.Text)
	}
	return &reply.Jobs[0], nil
}

func (s *Session) explainJob(ctx context.Context, name syntax.Name, out Output) error {
	status, err := s.findJob(ctx, name)
	if err != nil {
		return err
	}
	planned, err := CompileJob(ctx, stream.New(pipelineName), &status.Job, s.registry)
	if err != nil {
		return err
	}
	return out.Text(planned.Explain())
}
