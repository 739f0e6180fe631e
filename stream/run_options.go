package stream

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/worker"
)

// RunOption says where and how a pipeline runs.
type RunOption func(*runConfig)

type runConfig struct {
	worker.Config
	stateRoot  string
	standalone bool
}

// Brokers gives the HOST:PORT of some of the cluster's brokers. There is no default.
func Brokers(addresses ...string) RunOption { return ClientOptions(kgo.SeedBrokers(addresses...)) }

// ClientOptions adds options to each of the worker's clients, such as those for TLS, SASL and compression. Options that
// say what to consume, or name a group or a transactional id, must not be among them.
func ClientOptions(options ...kgo.Opt) RunOption {
	return func(c *runConfig) { c.Client = append(c.Client, options...) }
}

// StateDir keeps the worker's copy of its state in a folder, under the job's name, so that a restart need not read it
// all from the cluster. Each worker of a job needs its own. The default is a temporary folder.
func StateDir(path string) RunOption { return func(c *runConfig) { c.stateRoot = path } }

// CommitInterval sets how often a worker commits, from 1 ms to 10 min. The default is 100 ms. A record waits for a commit
// at each repartition, and before a read_committed consumer sees its result.
func CommitInterval(interval time.Duration) RunOption {
	return func(c *runConfig) { c.CommitInterval = interval }
}

// AtLeastOnce writes results outside the transaction. Every consumer sees them without waiting for a commit, and may see
// them again after a failure. State still counts each record once.
func AtLeastOnce() RunOption { return func(c *runConfig) { c.AtLeastOnce = true } }

// MaxInFlight bounds the bytes of results and changed state that wait for a commit: a worker that reaches it commits
// early. An eighth of it is fetched from a broker at a time. The default is 16 MiB, and the least 64 KiB.
func MaxInFlight(bytes int) RunOption { return func(c *runConfig) { c.InFlightBytes = bytes } }

// CacheSize sets the bytes of state that a worker keeps in memory. The rest is on its disk. The default is 32 MiB.
func CacheSize(bytes int) RunOption { return func(c *runConfig) { c.CacheBytes = bytes } }

// SessionTimeout sets how long a worker may be silent before the others take its tasks. The default is 10 s. It must be
// within the brokers' group.min.session.timeout.ms, by default 6 s, and their maximum.
func SessionTimeout(timeout time.Duration) RunOption {
	return func(c *runConfig) { c.SessionTimeout = timeout }
}

// Logger receives the worker's log. The default is [slog.Default].
func Logger(logger *slog.Logger) RunOption { return func(c *runConfig) { c.Logger = logger } }

// StartAt makes a new job, or one that is given to [Reset], skip each partition's records up to the first whose
// timestamp is at or after a time. Tables are read from their start all the same. A job that has run goes on where it was.
func StartAt(at time.Time) RunOption {
	return func(c *runConfig) { c.StartMillis = max(at.UnixMilli(), 0) }
}

// Bounded runs the pipeline as a batch: to where its topics ended when the job first started, with no record late. Each
// worker stops when the whole job has finished.
func Bounded() RunOption { return func(c *runConfig) { c.Bounded = true } }

// Standalone runs the whole pipeline in this process, with no group, transactions or internal topics, so it needs no
// right but to read its sources and write its sinks. It remembers nothing, and any error ends it.
func Standalone() RunOption { return func(c *runConfig) { c.standalone = true } }

func configureRun(job string, options []RunOption) (runConfig, error) {
	c := runConfig{Config: worker.Config{
		Job: job, CommitInterval: 100 * time.Millisecond, SessionTimeout: 10 * time.Second, InFlightBytes: 16 << 20, CacheBytes: 32 << 20,
	}}
	for _, option := range options {
		option(&c)
	}
	if err := flow.CheckName(job); err != nil {
		return c, fmt.Errorf("job: %w", err)
	}
	switch {
	case c.CommitInterval < time.Millisecond || c.CommitInterval > 10*time.Minute:
		return c, fmt.Errorf("the CommitInterval is %v, and must be from 1 ms to 10 min", c.CommitInterval)
	case c.SessionTimeout < 100*time.Millisecond || c.SessionTimeout > 24*time.Hour:
		return c, fmt.Errorf("the SessionTimeout is %v, and must be from 100 ms to 24 h", c.SessionTimeout)
	case c.InFlightBytes < 64<<10:
		return c, fmt.Errorf("MaxInFlight is %d bytes, and must be at least 64 KiB", c.InFlightBytes)
	case c.CacheBytes < 0:
		return c, fmt.Errorf("the CacheSize is %d bytes, and cannot be negative", c.CacheBytes)
	}
	if c.stateRoot != "" {
		c.StateDir = filepath.Join(c.stateRoot, job)
	}
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("job", job)
	return c, nil
}
