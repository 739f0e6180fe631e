package host

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/internal/wallclock"
)

const (
	firstRestartDelay, lastRestartDelay = 250 * time.Millisecond, 30 * time.Second
	// steadyAfter is how long a process must have lasted for its failure to count as a first.
	steadyAfter = time.Minute

	// closing is wanted of every supervisor when its broker stops.
	closing catalog.State = "closing"
)

// A supervisor keeps one job's process in the state that is wanted of it.
type supervisor struct {
	host   *Host
	job    *catalog.Job
	logger *slog.Logger

	mu     sync.Mutex // after Host.mu
	wanted catalog.State
	// current ends when wanted changes.
	current context.Context
	change  context.CancelFunc
	worker  catalog.Worker
	earlier catalog.Counts // of the processes that have ended
}

func newSupervisor(h *Host, job *catalog.Job) *supervisor {
	s := &supervisor{host: h, job: job, logger: h.config.Logger.With("job", job.Name), wanted: job.Wanted}
	s.worker = catalog.Worker{Broker: h.config.Broker, State: catalog.Starting}
	s.current, s.change = context.WithCancel(context.Background())
	return s
}

func (s *supervisor) steer(wanted catalog.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if wanted != s.wanted && s.wanted != catalog.Dropping {
		s.change()
		s.wanted = wanted
		s.current, s.change = context.WithCancel(context.Background())
	}
}

// run returns the state that ended it.
func (s *supervisor) run() catalog.State {
	for {
		s.mu.Lock()
		wanted, current := s.wanted, s.current
		s.mu.Unlock()
		switch wanted {
		case catalog.Dropping, closing:
			return wanted
		case catalog.Running:
			s.keepRunning(current)
		default:
			s.update(func(w *catalog.Worker) { w.State = catalog.Paused })
			<-current.Done()
		}
	}
}

func (s *supervisor) keepRunning(ctx context.Context) {
	s.update(func(w *catalog.Worker) { w.State = catalog.Starting })
	for delay := firstRestartDelay; ; delay = min(2*delay, lastRestartDelay) {
		began := time.Now()
		err := s.runProcess(ctx)
		s.update(func(w *catalog.Worker) {
			s.earlier = w.Counts
			w.PID, w.MemoryBytes, w.Partitions, w.Lag, w.WatermarkMs = 0, 0, 0, 0, nil
		})
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > steadyAfter {
			delay = firstRestartDelay
		}
		s.logger.Warn("a job has failed, and will be started again", "after", delay, "error", err)
		s.update(func(w *catalog.Worker) {
			markFailing(w, clip(err.Error()))
			w.Restarts++
		})
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return
		}
	}
}

func (s *supervisor) runProcess(ctx context.Context) error {
	p := &process{
		host: s.host, name: s.job.Name, label: "job " + s.job.Name, logger: s.logger, order: Order{Job: *s.job, Dir: s.host.config.Dir},
		connect: func(ctx context.Context, address string, socket net.Conn) error {
			return s.host.config.Connect(ctx, s.job, address, socket)
		},
		update: s.update, note: s.note,
	}
	return p.run(ctx)
}

func (s *supervisor) note(report Report) error {
	begun := false
	s.update(func(w *catalog.Worker) {
		if report.LastBad == "" {
			report.LastBad = w.LastBad
		}
		w.Progress = report.Progress
		w.Counts = s.earlier.Plus(report.Counts)
		if report.Working {
			w.State = catalog.Running
		} else if report.Trouble != "" {
			begun = w.State != catalog.Failing
			markFailing(w, report.Trouble)
		}
	})
	if begun {
		s.logger.Warn("a job is going back to its last commit", "error", report.Trouble)
	}
	return nil
}

func markFailing(w *catalog.Worker, cause string) {
	w.State, w.Error, w.ErrorMs = catalog.Failing, cause, wallclock.Now().UnixMilli()
}

func (s *supervisor) update(change func(*catalog.Worker)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.worker)
}

func (s *supervisor) describe() catalog.Worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.worker
}
