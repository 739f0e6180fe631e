package stream

import (
	"context"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/manifest"
	"github.com/sillage-io/sillage/stream/internal/worker"
)

var (
	// ErrIncompatible says that a pipeline has changed in a way that would misread or lose its job's state. The error
	// that wraps it lists the differences.
	ErrIncompatible = manifest.ErrIncompatible
	// ErrFinished says that a job had read all its input before this worker started.
	ErrFinished = worker.ErrFinished
	// ErrRunning says that a job cannot be reset or deleted, as it has workers.
	ErrRunning = worker.ErrRunning
	// ErrOtherWorker says that a key was looked up in a worker that does not have its task.
	ErrOtherWorker = worker.ErrOtherWorker
)

// Run is [Pipeline.Start] and then [Job.Wait].
func (p *Pipeline) Run(ctx context.Context, options ...RunOption) error {
	job, err := p.Start(ctx, options...)
	if err != nil {
		return err
	}
	return job.Wait()
}

// Start makes this program a worker of the pipeline's job, until ctx ends. It returns once the brokers have answered,
// and the pipeline is known to fit what the job has stored. The pipeline must not be added to afterwards.
func (p *Pipeline) Start(ctx context.Context, options ...RunOption) (*Job, error) {
	plan, err := p.graph.Plan()
	if err != nil {
		return nil, err
	}
	config, err := configureRun(p.name, options)
	if err != nil {
		return nil, err
	}
	config.Plan, config.BadRecords = plan, p.badRecords
	start := worker.Start
	if config.standalone {
		start, config.StateDir = worker.StartStandalone, config.stateRoot
	}
	runner, err := start(ctx, config.Config)
	if err != nil {
		return nil, err
	}
	job := &Job{name: p.name, plan: plan, runner: runner, done: make(chan struct{})}
	go func() {
		defer close(job.done)
		job.err = runner.Run(ctx)
	}()
	return job, nil
}

// Job is this program's part in a running pipeline. Any goroutine may call its methods.
type Job struct {
	name   string
	plan   *flow.Plan
	runner worker.Runner
	done   chan struct{}
	err    error
}

// Wait returns once the worker has stopped, and released its tasks and its folder.
//
// It returns nil when every worker has finished all the input, and when the context ended and the worker committed what
// it could; a [Bounded] run that was cut short returns the context's error. The loss of a broker and [ErrUnavailable]
// are retried for ever. After any other error, nothing since the last commit counts.
func (j *Job) Wait() error {
	<-j.done
	return j.err
}

// committed returns the value of a key in one of a node's collections, as of the last commit. It waits while the key's
// task is being restored or moved, and returns ErrOtherWorker if another worker has it.
func (j *Job) committed(ctx context.Context, node *flow.Node, collection string, key []byte) (value []byte, found bool, err error) {
	return j.runner.Lookup(ctx, node, collection, key)
}

// Reset makes a job forget its state and how far it has read. Its next run, which may be of any pipeline, reads its
// sources from [StartAt] or from their start. The topics of its results are left as they are.
// It returns [ErrRunning] while the job has workers.
func Reset(ctx context.Context, job string, options ...RunOption) error {
	config, err := configureRun(job, options)
	if err != nil {
		return err
	}
	return worker.Reset(ctx, config.Config)
}

// Delete removes a job's group and internal topics, and its folder in [StateDir]. The topics of its results are left as
// they are. It returns nil if there is no such job, and [ErrRunning] while the job has workers.
func Delete(ctx context.Context, job string, options ...RunOption) error {
	config, err := configureRun(job, options)
	if err != nil {
		return err
	}
	return worker.Delete(ctx, config.Config)
}
