package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/kafka"
	"github.com/sillage-io/sillage/stream/internal/store"
)

// State is what a worker is doing.
type State string

// The states, which package stream describes.
const (
	stateStarting  State = "starting"
	stateWaiting   State = "waiting"
	stateRestoring State = "restoring"
	stateRunning   State = "running"
	stateRetrying  State = "retrying"
	stateFinished  State = "finished"
	stateStopped   State = "stopped"
	stateFailed    State = "failed"
)

// Report is a worker as of its last commit.
type Report struct {
	State    State
	Err      error
	Commits  int64
	Restored int64
	Tasks    []TaskReport
	// Moved has the last reports of the tasks that it has had, and no longer has.
	Moved []TaskReport
}

// TaskReport has a task's steps, in the order of its stage's Nodes.
type TaskReport struct {
	Stage     *flow.Stage
	Partition int
	Steps     []StepReport
}

// StepReport is one step of one task.
type StepReport struct {
	Counts flow.Counts
	Mark   flow.Mark
	// Senders are the marks that a repartition has been sent.
	Senders     []flow.Mark
	Offset, Lag int64
	Paused      bool
	// Absent says that the step is a source with no partition for this task.
	Absent bool
}

type taskKey struct {
	stage     *flow.Stage
	partition int
}

func reportTask(stage *flow.Stage, partition int, engine *flow.Task, inlets []*inlet) TaskReport {
	report := TaskReport{Stage: stage, Partition: partition, Steps: make([]StepReport, len(stage.Nodes))}
	for i, step := range engine.Steps() {
		r := &report.Steps[i]
		if r.Counts, r.Mark = step.Counts, step.Mark(); step.Node.Stateful {
			r.Mark.At = step.Watermark
		}
		for _, input := range engine.Inputs() {
			if input.Step == step {
				r.Senders, r.Absent = slices.Clone(input.Senders()), input.Absent
			}
		}
		for _, in := range inlets {
			if in.input.Step == step && in.pump == nil {
				r.Offset, r.Lag, r.Paused = in.position(), in.lag(), in.lead != nil && in.lead.tooFar
			}
		}
	}
	return report
}

// view is the committed state that lookups may read.
type view struct {
	shape flow.Shape
	// states has the worker's tasks. One that is being restored is nil.
	states map[taskKey]*store.State
	// held says that the tasks are still the worker's.
	held func() bool
}

// monitor is all that other goroutines see of a worker.
type monitor struct {
	plan *flow.Plan

	mu     sync.Mutex
	report Report
	// latest has the last report of each task that the worker has run.
	latest map[taskKey]TaskReport

	// viewLock is a readers' and writer's lock that a context can give up on.
	viewLock *semaphore.Weighted
	view     *view // nil while tasks are changing hands
}

const writerWeight = math.MaxInt32

func newMonitor(plan *flow.Plan) *monitor {
	return &monitor{plan: plan, report: Report{State: stateStarting}, latest: map[taskKey]TaskReport{}, viewLock: semaphore.NewWeighted(writerWeight)}
}

// Report implements Runner.
func (m *monitor) Report() Report {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.report
}

func (m *monitor) update(change func(*Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.report)
}

func (m *monitor) setState(state State, err error) (changed bool) {
	m.update(func(r *Report) { changed, r.State, r.Err = r.State != state, state, err })
	return changed
}

func (m *monitor) setTasks(tasks []TaskReport) {
	m.update(func(r *Report) {
		moved := maps.Clone(m.latest)
		for _, task := range tasks {
			key := taskKey{task.Stage, task.Partition}
			m.latest[key] = task
			delete(moved, key)
		}
		r.Tasks, r.Moved = tasks, slices.Collect(maps.Values(moved))
	})
}

// carryCounts starts a task that is made again from the counts of its last commit in this worker.
func (m *monitor) carryCounts(stage *flow.Stage, partition int, engine *flow.Task) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i, step := range m.latest[taskKey{stage, partition}].Steps {
		engine.Steps()[i].Counts = step.Counts
	}
}

func (m *monitor) addCommit() { m.update(func(r *Report) { r.Commits++ }) }
func (m *monitor) addRestored(records int) {
	m.update(func(r *Report) { r.Restored += int64(records) })
}

// conclude sets the last state, and returns the run's result.
func (m *monitor) conclude(err error, finished bool, ifStopped error) error {
	switch {
	case err != nil:
		m.setState(stateFailed, err)
		return err
	case finished:
		m.setState(stateFinished, nil)
		return nil
	}
	m.setState(stateStopped, nil)
	return ifStopped
}

// changeState keeps lookups out while change runs. If that fails, the state may be behind, and stays hidden.
func (m *monitor) changeState(change func() error) error {
	_ = m.viewLock.Acquire(context.Background(), writerWeight) // only a context fails it
	defer m.viewLock.Release(writerWeight)
	err := change()
	if err != nil {
		m.view = nil
	}
	return err
}

func (m *monitor) offer(v *view) {
	_ = m.changeState(func() error { m.view = v; return nil })
}

var errUnsettled = errors.New("the tasks are changing hands")

// Lookup implements Runner.
func (m *monitor) Lookup(ctx context.Context, node *flow.Node, collection string, key []byte) ([]byte, bool, error) {
	i := slices.IndexFunc(m.plan.Stages, func(stage *flow.Stage) bool { return slices.Contains(stage.Nodes, node) })
	if i < 0 {
		return nil, false, fmt.Errorf("%v is of another pipeline", node)
	}
	for {
		if err := m.viewLock.Acquire(ctx, 1); err != nil {
			return nil, false, err
		}
		value, found, err := m.view.lookup(m.plan.Stages[i], node, collection, key)
		m.viewLock.Release(1)
		if !errors.Is(err, errUnsettled) {
			return value, found, err
		}
		if state := m.Report().State; state == stateFinished || state == stateStopped || state == stateFailed {
			return nil, false, fmt.Errorf("the job has %s, so its state cannot be looked up", state)
		}
		if err := kafka.Sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, false, fmt.Errorf("%w: %w", errUnsettled, err)
		}
	}
}

func (v *view) lookup(stage *flow.Stage, node *flow.Node, collection string, key []byte) (value []byte, found bool, err error) {
	if v == nil {
		return nil, false, errUnsettled
	}
	first, end := 0, v.shape.Tasks[stage]
	if hashed(node) {
		first = kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: append([]byte{}, key...)}, end)
		end = first + 1
	}
	var doubt error
	for partition := first; partition < end && !found && err == nil; partition++ {
		switch state, own := v.states[taskKey{stage, partition}]; {
		case state != nil:
			value, found, err = state.Lookup(slices.Concat(flow.Prefix(node, collection), key))
		case own:
			doubt = errUnsettled
		case doubt == nil:
			doubt = ErrOtherWorker
		}
	}
	if !v.held() { // asked last, as the process can be paused at any point before
		return nil, false, errUnsettled
	}
	if found || err != nil {
		return value, found, err
	}
	return nil, false, doubt
}

// hashed says that every key of a node is in the task that its hash names, as a repartition put it there.
func hashed(node *flow.Node) bool {
	if node.Receives != nil {
		return node.Receives.Routing == flow.Keyed
	}
	rekeyed := node.Source != nil || node.Kind == "key by"
	return !rekeyed && !slices.ContainsFunc(node.Inputs, func(input flow.Port) bool { return !hashed(input.Node) })
}
