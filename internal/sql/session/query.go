package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/syntax"
	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

const (
	pipelineName   = "sql"
	redrawInterval = 250 * time.Millisecond
	// warningInterval spaces the counts of dropped rows while a statement is followed.
	warningInterval = 2 * time.Second
	maxBadRowsShown = 3
)

var errLimitReached = errors.New("the LIMIT is reached")

func (s *Session) compile(ctx context.Context, pipeline *stream.Pipeline, statement syntax.Statement) (*plan.Plan, error) {
	if job, isJob := statement.(*syntax.CreateJob); isJob {
		return compileJob(ctx, pipeline, job, s.tables(ctx), s.registry)
	}
	options := plan.Options{Catalog: s.tables(ctx), Registry: s.registry, Bounded: !s.Follow}
	if s.Follow {
		options.Mode = s.Mode
	}
	return plan.Compile(ctx, pipeline, statement, options)
}

func (s *Session) explain(ctx context.Context, statement syntax.Statement, out Output) error {
	planned, err := s.compile(ctx, stream.New(pipelineName), statement)
	if err != nil {
		return err
	}
	return out.Text(planned.Explain())
}

// A run is a SELECT or an INSERT at work in this process.
type run struct {
	plan   *plan.Plan
	follow bool
	stop   context.CancelCauseFunc

	mu  sync.Mutex // Tasks deliver at once.
	out Output
	// held is nil if rows can be shown as they come.
	held       *plan.Result
	stale      bool
	seen       int64
	shownBad   int
	warned     catalog.Counts
	lastWarned time.Time
}

func (s *Session) query(ctx context.Context, statement syntax.Statement, out Output) error {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pipeline := stream.New(pipelineName)
	planned, err := s.compile(running, pipeline, statement)
	if err == nil {
		err = s.prepareTopics(ctx, planned, out)
	}
	if err != nil {
		return err
	}
	r := &run{plan: planned, follow: s.Follow, stop: stop, out: out}
	pipeline.SkipBadRecords(r.noteBad)
	if planned.Writes == "" {
		if err := r.attach(); err != nil {
			return err
		}
	}
	options := []stream.RunOption{stream.ClientOptions(s.options...), stream.Standalone(), stream.Logger(slog.New(slog.DiscardHandler))}
	if !s.Follow {
		options = append(options, stream.Bounded())
	}
	job, err := pipeline.Start(running, options...)
	if err == nil {
		err = r.watch(job)
	}
	switch cause := context.Cause(running); {
	case errors.Is(cause, errLimitReached), ctx.Err() != nil && s.Follow:
		return nil
	case cause != nil:
		return cause
	case err != nil:
		return err
	}
	return r.finish()
}

func (r *run) attach() error {
	limited := r.plan.Limit >= 0 || r.plan.Offset > 0
	r.plan.Rows.ToSink("result", stream.SinkFunc[value.Row](r.take))
	if r.plan.Ordered || r.follow && (r.plan.Mode == plan.Complete || r.plan.Mode == plan.Update && limited) {
		r.held, r.stale = r.plan.NewResult(), true
		return nil
	}
	return r.out.Rows(r.newBatch())
}

func (r *run) newBatch() Batch {
	if r.follow && r.plan.Mode == plan.Update {
		return Batch{Kind: Changed, Columns: r.plan.Columns}
	}
	return Batch{Kind: Appended, Columns: r.plan.Columns}
}

// take stops the run where it could fail it: a sink that fails is given the same rows again.
func (r *run) take(_ context.Context, records []stream.Record[value.Row]) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	deliver := r.show
	if r.held != nil {
		deliver = r.hold
	}
	if err := deliver(records); err != nil {
		r.stop(err)
	}
	return nil
}

func (r *run) hold(records []stream.Record[value.Row]) error {
	r.stale = true
	for _, record := range records {
		if err := r.held.Apply(record.Value, record.Retraction); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) show(records []stream.Record[value.Row]) error {
	batch := r.newBatch()
	full := func() bool { return r.plan.Limit >= 0 && r.seen-r.plan.Offset >= r.plan.Limit }
	for _, record := range records {
		if full() {
			break
		}
		if r.seen++; r.seen > r.plan.Offset {
			batch.Rows, batch.Withdrawn = append(batch.Rows, record.Value), append(batch.Withdrawn, record.Retraction)
		}
	}
	if err := r.out.Rows(batch); err != nil || !full() {
		return err
	}
	return errLimitReached
}

// watch returns the job's outcome, having said how many rows it dropped.
func (r *run) watch(job *stream.Job) error {
	ended := make(chan error, 1)
	go func() { ended <- job.Wait() }()
	ticker := time.NewTicker(redrawInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-ended:
			r.warn(job.Status())
			return err
		case <-ticker.C:
		}
		if !r.follow {
			continue
		}
		if err := r.redraw(); err != nil {
			r.stop(err)
		}
		if time.Since(r.lastWarned) > warningInterval {
			r.warn(job.Status())
		}
	}
}

func (r *run) redraw() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held == nil || !r.stale {
		return nil
	}
	r.stale = false
	batch := Batch{Kind: Appended, Columns: r.plan.Columns, Rows: r.held.Rows()}
	if r.follow {
		batch.Kind = Redrawn
	}
	return r.out.Rows(batch)
}

func (r *run) finish() error {
	if r.plan.Writes != "" {
		r.out.Note(fmt.Sprintf("Wrote %s to topic %s.", rows(r.warned.Written), r.plan.Writes))
	}
	return r.redraw()
}

func (r *run) noteBad(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shownBad++; r.shownBad <= maxBadRowsShown {
		r.out.Note(fmt.Sprintf("Skipped a %.1000v", cmp.Or(errors.Unwrap(err), err))) // without the step, which SQL does not show
	}
}

func (r *run) warn(status stream.Status) {
	counts := Measure(status).Counts
	r.mu.Lock()
	defer r.mu.Unlock()
	if counts.Late > r.warned.Late {
		r.lastWarned = time.Now()
		r.out.Note(fmt.Sprintf("Dropped %s as late. A longer delay in the table's WATERMARK would wait for more.", rows(counts.Late)))
	}
	if counts.Bad > r.warned.Bad {
		r.lastWarned = time.Now()
		r.out.Note(fmt.Sprintf("Dropped %s that could not be read or computed.", rows(counts.Bad)))
	}
	r.warned = counts
}

func rows(count int64) string {
	if count == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", count)
}
