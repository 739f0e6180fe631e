package session

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

// A summary is a job with the total of its workers.
type summary struct {
	*catalog.Status
	total catalog.Worker
}

var jobColumns = []column[summary]{
	text("name", func(j summary) string { return j.Job.Name }),
	text("state", func(j summary) string { return string(j.total.State) }),
	text("mode", func(j summary) string { return j.Job.Mode }),
	count("workers", func(j summary) int { return j.Count(catalog.Running) }),
	count("lag", func(j summary) int64 { return j.total.Lag }),
	moment("watermark", func(j summary) *int64 { return j.total.WatermarkMs }),
	count("late", func(j summary) int64 { return j.total.Late }),
	count("bad", func(j summary) int64 { return j.total.Bad }),
	text("last_error", func(j summary) string { return j.total.Error }),
}

var moreJobColumns = []column[summary]{
	moment("last_error_at", func(j summary) *int64 {
		if j.total.Error == "" {
			return nil
		}
		return &j.total.ErrorMs
	}),
	text("last_bad_row", func(j summary) string { return j.total.LastBad }),
	count("read", func(j summary) int64 { return j.total.Read }),
	count("written", func(j summary) int64 { return j.total.Written }),
	text("reads", func(j summary) string { return strings.Join(j.Job.Reads, ", ") }),
	text("writes", func(j summary) string { return j.Job.Writes }),
	text("group", func(j summary) string { return j.Job.Prefix() }),
	text("creator", func(j summary) string { return j.Job.Origin.Principal }),
	moment("created", func(j summary) *int64 { return &j.Job.Origin.CreatedMs }),
	text("sql", func(j summary) string { return j.Job.SQL }),
}

var workerColumns = []column[catalog.Worker]{
	count("broker", func(w catalog.Worker) int32 { return w.Broker }),
	text("state", func(w catalog.Worker) string { return string(w.State) }),
	count("pid", func(w catalog.Worker) int { return w.PID }),
	count("partitions", func(w catalog.Worker) int { return w.Partitions }),
	count("lag", func(w catalog.Worker) int64 { return w.Lag }),
	count("memory_bytes", func(w catalog.Worker) int64 { return w.MemoryBytes }),
	count("restarts", func(w catalog.Worker) int { return w.Restarts }),
	text("last_error", func(w catalog.Worker) string { return w.Error }),
}

func (s *Session) showJobs(ctx context.Context, out Output) error {
	reply, err := catalog.Ask(ctx, s.client, catalog.Request{Action: catalog.ListJobs})
	if err != nil {
		return err
	}
	var jobs []summary
	for i := range reply.Jobs {
		jobs = append(jobs, summary{&reply.Jobs[i], reply.Jobs[i].Total()})
	}
	if len(jobs) > 0 {
		noteSilent(jobs[0].Status, out)
	}
	return out.Rows(listing(jobs, jobColumns...))
}

func (s *Session) describeJob(ctx context.Context, name syntax.Name, out Output) error {
	status, err := s.findJob(ctx, name)
	if err != nil {
		return err
	}
	noteSilent(status, out)
	job := listing([]summary{{status, status.Total()}}, slices.Concat(jobColumns, moreJobColumns)...)
	field, workers := nested("brokers", listing(status.Workers, workerColumns...))
	job.Kind, job.Columns, job.Rows[0] = Record, append(job.Columns, field), append(job.Rows[0], workers)
	return out.Rows(job)
}

func noteSilent(status *catalog.Status, out Output) {
	for _, broker := range status.Silent {
		out.Note(fmt.Sprintf("Broker %d does not answer, so its workers are left out.", broker))
	}
}
