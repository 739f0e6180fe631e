package flow

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ByKey is the Partition of an output that goes wherever its key belongs.
const ByKey = -1

// timersPerAdvance keeps a transaction small when a watermark closes millions of windows at once.
const timersPerAdvance = 4096

// Config is what a task gets from whatever runs it.
type Config struct {
	Plan      *Plan
	Shape     Shape
	Stage     *Stage
	Partition int
	// Topics has the partitions of each source topic, as given to Plan.Shape.
	Topics map[string]int
	// ShuffleTopic names the topic of a repartition.
	ShuffleTopic func(*Shuffle) string
	// Store has the task's committed state. It may be nil if the stage has nothing Stored.
	Store Store
	// CacheBytes bounds the state that stays decoded between commits.
	CacheBytes int
	// Write takes an output, and may keep it. Its Partition is ByKey unless it is for a repartition.
	Write func(*kgo.Record)
	// Bounded holds each source's watermark back until Input.End, so that no record is late.
	Bounded    bool
	BadRecords BadRecords
}

// Task is one partition of one stage. One goroutine uses it at a time, in rounds:
//
//	Advance until it reports no more; Input.Feed, any number of times; Advance again...
//
// Between any two calls it can be committed: Flush, commit what Write and Flush were given together with the input's
// offsets, and apply the changes to the Store before the next call. After an error, or a commit that did not succeed,
// the task is discarded and made again from its Store.
type Task struct {
	config      Config
	steps       []*Step
	inputs      []*Input
	collections []collection
	now         int64
	failure     error
	cause       cause
	budget      int
	uncommitted int

	bytes   []byte       // the unused end of a slab
	records []kgo.Record // likewise
}

// NewTask wires a stage's steps, and reads their watermarks from the store.
func NewTask(config Config, now int64) (task *Task, err error) {
	t := &Task{config: config, now: now}
	defer t.finish(&err)
	byNode := map[*Node]*Step{}
	for _, node := range config.Stage.Nodes {
		step := &Step{Node: node, Watermark: Never, task: t, mark: unheard, inputs: make([]any, len(node.Inputs))}
		for _, port := range node.Inputs {
			step.upstream = append(step.upstream, byNode[port.Node])
			step.inputMarks = append(step.inputMarks, unheard)
		}
		byNode[node] = step
		t.steps = append(t.steps, step)
	}
	for _, step := range slices.Backward(t.steps) {
		if step.Node.Stateful {
			step.stored = NewCells(step, "#watermark", appendInt, decodeInt)
			if at, found := step.stored.Get(nil); found {
				step.Watermark = at
			}
		}
		step.Node.Build(step)
	}
	for _, node := range config.Stage.Sources {
		t.inputs = append(t.inputs, byNode[node].input)
	}
	return t, nil
}

// Steps are in the order of the stage's Nodes.
func (t *Task) Steps() []*Step { return t.steps }

// Inputs are in the order of the stage's Sources.
func (t *Task) Inputs() []*Input { return t.inputs }

// Advance sets the clock, moves the watermarks and fires the timers that are due. While it reports more, call it again
// before feeding a record.
func (t *Task) Advance(now int64) (more bool, err error) {
	defer t.finish(&err)
	t.now, t.cause, t.budget = max(t.now, now), cause{}, timersPerAdvance
	for _, step := range t.steps {
		if t.failure != nil || !step.advance() {
			return true, nil
		}
	}
	return false, nil
}

// Finished says that every input has ended, and every timer that will fire has.
func (t *Task) Finished() bool {
	return !slices.ContainsFunc(t.steps, func(step *Step) bool { return step.mark.At != Ended })
}

// SetCacheBytes changes Config.CacheBytes, from the next Flush on.
func (t *Task) SetCacheBytes(bytes int) { t.config.CacheBytes = bytes }

// Uncommitted estimates the bytes of output and changed state since the last Flush.
func (t *Task) Uncommitted() int { return t.uncommitted }

// Flush writes what the steps have held back, custom sinks included, and then gives change each key of the state that
// has changed. A nil value deletes. change may keep both.
func (t *Task) Flush(ctx context.Context, change func(key, value []byte)) (err error) {
	defer t.finish(&err)
	for _, step := range t.steps {
		if step.Deliver != nil && t.failure == nil {
			if err := step.Deliver(ctx); err != nil {
				step.Fail(err)
			}
		}
	}
	cached := 0
	for _, c := range t.collections {
		if t.failure == nil {
			cached += c.flush(change)
		}
	}
	if cached > t.config.CacheBytes {
		for _, c := range t.collections {
			c.shrink(0.75 * float64(t.config.CacheBytes) / float64(cached))
		}
	}
	t.uncommitted = 0
	return nil
}

// finish turns a panic in the author's functions, or a step's failure, into the error of the call that it is deferred in.
func (t *Task) finish(err *error) {
	if cause := recover(); cause != nil && t.failure == nil {
		t.failure = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		if origin := t.cause.origin(); origin != "" {
			t.failure = fmt.Errorf("%s: %w", origin, t.failure)
		}
	}
	if t.failure != nil {
		*err = t.failure
	}
}

const (
	slabBytes   = 32 << 10
	slabRecords = 64
	// recordOverheadBytes is about what a record costs in memory beside its key and value.
	recordOverheadBytes = 200
)

// keep copies data, with one allocation for many copies.
func (t *Task) keep(data []byte) []byte {
	if len(data) == 0 || len(data) > slabBytes/8 {
		return slices.Clone(data)
	}
	if len(data) > len(t.bytes) {
		t.bytes = make([]byte, slabBytes)
	}
	kept := t.bytes[:len(data):len(data)]
	t.bytes = t.bytes[copy(kept, data):]
	return kept
}

func (t *Task) newRecord(topic string, value []byte) *kgo.Record {
	if len(t.records) == 0 {
		t.records = make([]kgo.Record, slabRecords)
	}
	record := &t.records[0]
	t.records = t.records[1:]
	record.Topic, record.Partition, record.Value, record.Timestamp = topic, ByKey, value, timestamp(t.now)
	return record
}

func (t *Task) write(record *kgo.Record) {
	if t.failure == nil {
		t.uncommitted += len(record.Key) + len(record.Value) + recordOverheadBytes
		t.config.Write(record)
	}
}

// timestamp is never before the epoch, which Kafka's format cannot hold.
func timestamp(at int64) time.Time { return time.UnixMilli(max(at, 0)) }
