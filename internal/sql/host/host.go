// Package host runs one broker's share of the SQL jobs, and its console's queries, each in a child process that it
// limits and connects. It is not offered to other programs.
package host

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/sql/catalog"
)

// Config is what a Host needs.
type Config struct {
	// Command has the arguments that make this program a worker. With none, no job runs here.
	Command []string
	// Dir holds a folder for each job. It is made when there is one.
	Dir    string
	Logger *slog.Logger
	Broker int32
	// Seed is the address at which workers find this broker.
	Seed        string
	MemoryBytes func() int64
	MaxQueries  func() int
	MinSession  time.Duration
	// Connect serves socket with the job's rights, and takes it over unless it fails.
	Connect func(ctx context.Context, job *catalog.Job, address string, socket net.Conn) error
}

// Host keeps a supervisor for each job. With no jobs it has no goroutine.
type Host struct {
	config  Config
	swept   sync.Once
	running sync.WaitGroup
	// open ends when the host is closed.
	open  context.Context
	close context.CancelFunc

	mu          sync.Mutex
	queries     int
	supervisors map[string]*supervisor // by the job's id
}

// New returns a host that must be closed.
func New(config Config) *Host {
	h := &Host{config: config, supervisors: map[string]*supervisor{}}
	h.open, h.close = context.WithCancel(context.Background())
	h.remove(queriesFolder)
	return h
}

var errEmbedded = errors.New("a broker inside another program cannot run jobs, as each needs a process of the broker's own binary: use `broker serve`")

// Unable says why no job can run here, or is nil.
func (h *Host) Unable() error {
	if len(h.config.Command) == 0 {
		return errEmbedded
	}
	return nil
}

// Follow brings the workers in line with the catalog's jobs. It does not wait for them.
func (h *Host) Follow(jobs []*catalog.Job) {
	h.swept.Do(func() { h.sweep(jobs) })
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open.Err() != nil {
		return
	}
	for id, s := range h.supervisors {
		if !slices.ContainsFunc(jobs, func(job *catalog.Job) bool { return job.ID == id }) {
			s.steer(catalog.Dropping)
		}
	}
	for _, job := range jobs {
		if s := h.supervisors[job.ID]; s != nil {
			s.steer(job.Wanted)
		} else if job.Wanted != catalog.Dropping {
			h.start(job)
		}
	}
}

func (h *Host) start(job *catalog.Job) {
	s := newSupervisor(h, job)
	h.supervisors[job.ID] = s
	h.running.Go(func() {
		if s.run() == catalog.Dropping {
			h.remove(job.Prefix())
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.supervisors, job.ID)
	})
}

// sweep removes the state of jobs that were dropped while this broker was away.
func (h *Host) sweep(jobs []*catalog.Job) {
	folders, _ := os.ReadDir(h.config.Dir) // Most brokers have none.
	for _, folder := range folders {
		name := folder.Name()
		if catalog.IsPrefix(name) && !slices.ContainsFunc(jobs, func(job *catalog.Job) bool { return job.Prefix() == name && job.Wanted != catalog.Dropping }) {
			h.remove(name)
		}
	}
}

func (h *Host) remove(folder string) {
	if err := os.RemoveAll(filepath.Join(h.config.Dir, folder)); err != nil {
		h.config.Logger.Warn("cannot remove the state of a dropped job or a query", "error", err)
	}
}

// Workers describes this broker's part in each job, by the job's id.
func (h *Host) Workers() map[string]catalog.Worker {
	workers := map[string]catalog.Worker{}
	h.each(func(job *catalog.Job, worker catalog.Worker) { workers[job.ID] = worker })
	return workers
}

func (h *Host) each(visit func(*catalog.Job, catalog.Worker)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.supervisors {
		visit(s.job, s.describe())
	}
}

// Close stops the workers and waits for them. Their state stays.
func (h *Host) Close() {
	h.mu.Lock()
	h.close()
	for _, s := range h.supervisors {
		s.steer(closing)
	}
	h.mu.Unlock()
	h.running.Wait()
}
