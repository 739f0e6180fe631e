// Package worker runs a pipeline's tasks against a cluster: it feeds them, commits what they do, and restores them.
// It is not offered to other programs.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// The errors that package stream offers.
var (
	ErrFinished    = errors.New("the job has finished")
	ErrRunning     = errors.New("the job has running workers")
	ErrOtherWorker = errors.New("the key belongs to another worker")
)

// Config is a pipeline, and how to run it.
type Config struct {
	Job        string
	Plan       *flow.Plan
	BadRecords flow.BadRecords

	Client         []kgo.Opt
	StateDir       string // the job's own; empty for a temporary one
	CommitInterval time.Duration
	SessionTimeout time.Duration
	InFlightBytes  int
	CacheBytes     int
	StartMillis    int64
	Bounded        bool
	AtLeastOnce    bool
	Logger         *slog.Logger
}

// fetchBytes is small, as a record takes several times its size once decoded, and three fetches can be held at once.
func (c Config) fetchBytes() int { return min(c.InFlightBytes/8, 32<<20) }

// nodes returns the plan's nodes.
func (c Config) nodes() (nodes []*flow.Node) {
	for _, stage := range c.Plan.Stages {
		nodes = append(nodes, stage.Nodes...)
	}
	return nodes
}

func (c Config) sourceTopics() (topics []string) {
	for _, node := range c.nodes() {
		if node.Source != nil && node.Source.Read == nil {
			topics = append(topics, node.Source.Topic)
		}
	}
	return topics
}

// Runner is a pipeline that is ready to run.
type Runner interface {
	// Run must be called, once. It releases all that the Runner holds.
	Run(ctx context.Context) error
	Report() Report
	// Lookup returns the committed value of a key in one of a node's collections.
	Lookup(ctx context.Context, node *flow.Node, collection string, key []byte) (value []byte, found bool, err error)
}

// stopped is the result of a run that ctx ended. Only a bounded run has then left work undone.
func (c Config) stopped(ctx context.Context) error {
	if c.Bounded {
		return ctx.Err()
	}
	return nil
}

// outlast returns a context that ends stopPatience after ctx, so that what is under way then can be written and committed.
func outlast(ctx context.Context) (context.Context, func()) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(stopPatience, cancel) })
	return lasting, func() { forget(); cancel() }
}

// alarm wakes the goroutine that waits for input.
type alarm chan struct{}

func newAlarm() alarm { return make(alarm, 1) }

func (a alarm) ring() {
	select {
	case a <- struct{}{}:
	default:
	}
}
