// Package worker is the process that runs one broker's share of a SQL job, or a query of its console.
// It is not offered to other programs.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/internal/sql/host"
	"github.com/sillage-io/sillage/internal/sql/plan"
	"github.com/sillage-io/sillage/internal/sql/session"
	"github.com/sillage-io/sillage/stream"
)

const (
	reportInterval  = 250 * time.Millisecond
	shortestSession = 2 * time.Second
	registryTimeout = 10 * time.Second
	// The shares of the memory limit that the cache of state, and records on their way, are given.
	cacheShare, inFlightShare = 8, 16
	maxInFlightBytes          = 32 << 20
)

// Run does what the broker that started this process orders, until ctx ends or the job fails.
func Run(ctx context.Context) error {
	parent, err := host.Attach()
	if err != nil {
		return err
	}
	w := &worker{parent: parent}
	if err = w.run(ctx); err != nil {
		w.report.Failure = err.Error()
	}
	return errors.Join(err, parent.Tell(w.report))
}

type worker struct {
	parent  *host.Parent
	report  host.Report
	lastBad atomic.Pointer[string]
}

func (w *worker) run(ctx context.Context) error {
	order := &w.parent.Order
	registry, err := sr.NewClient(sr.URLs("http://"+host.RegistryAddress), sr.HTTPClient(&http.Client{
		Transport: &http.Transport{DialContext: w.parent.Dial}, Timeout: registryTimeout,
	}))
	if err != nil {
		return err
	}
	schemas := serde.New(registry)
	connected := func() (*serde.Registry, error) { return schemas, nil }
	if order.Query != nil {
		err = w.runQuery(ctx, connected)
		w.report.Finished = err == nil
		return err
	}
	return w.runJob(ctx, connected)
}

func (w *worker) clientOptions(clientID string) []kgo.Opt {
	return []kgo.Opt{kgo.Dialer(w.parent.Dial), kgo.ClientID(clientID), kgo.AlwaysRetryEOF()}
}

func (w *worker) runJob(ctx context.Context, registry plan.Registry) error {
	order := &w.parent.Order
	pipeline := stream.New(order.Job.Prefix())
	if _, err := session.CompileJob(ctx, pipeline, &order.Job, registry); err != nil {
		return err
	}
	pipeline.SkipBadRecords(func(err error) { w.lastBad.Store(new(err.Error())) })
	job, err := pipeline.Start(ctx,
		stream.Brokers(order.Seed),
		stream.ClientOptions(w.clientOptions("sillage-sql-"+order.Job.Name)...),
		stream.StateDir(order.Dir), stream.CacheSize(int(order.MemoryBytes/cacheShare)), stream.MaxInFlight(min(int(order.MemoryBytes/inFlightShare), maxInFlightBytes)),
		stream.SessionTimeout(max(order.MinSession, shortestSession)), stream.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	defer w.measure(job)
	return reportDuring(job.Wait, func() error {
		w.measure(job)
		return w.parent.Tell(w.report)
	})
}

// reportDuring calls report at intervals, until work ends or a report fails.
func reportDuring(work, report func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		select {
		case err := <-ended:
			return err
		case <-ticker.C:
		}
		if err := report(); err != nil {
			return err
		}
	}
}

func (w *worker) measure(job *stream.Job) {
	status := job.Status()
	w.report = host.Report{Progress: session.Measure(status), Working: status.State == "running"}
	if status.State == "retrying" {
		w.report.Trouble = status.Error
	}
	if lastBad := w.lastBad.Load(); lastBad != nil {
		w.report.LastBad = *lastBad
	}
}
