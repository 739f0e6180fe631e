package flow

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Meta is what travels with a value. A step that is given one must neither change nor keep it, but may keep what it points to.
type Meta struct {
	Key        []byte
	Headers    []kgo.RecordHeader
	Time       int64
	Retraction bool
}

// Emit passes a record on. Failures are kept by the task, so that the path of a record has no error to check.
type Emit[T any] func(*Meta, T)

// Step is a node inside one task. Its Build sets the hooks that it needs.
type Step struct {
	Node   *Node
	Counts Counts
	// Watermark never falls. While an event timer fires, it is no later than that timer. Only stateful steps have one.
	Watermark int64

	// Watch picks the mark that drives the step from those of its inputs. The default is Combine.
	Watch func(inputs []Mark) Mark
	// HoldMillis keeps the output's watermark this far behind the step's, for a step that emits older times.
	HoldMillis int64
	// Work runs before timers. It does a bounded piece of whatever waits, and says whether more does.
	Work func(inputs []Mark) (more bool)
	// Deliver writes what the step has held back. It runs before each commit.
	Deliver func(context.Context) error
	// Shared is state that the steps which this one feeds may read, through Upstream.
	Shared any

	task        *Task
	inputs      []any // an Emit for each input
	upstream    []*Step
	inputMarks  []Mark
	mark        Mark // of the output
	eventTimers *Timers
	clockTimers *Timers
	stored      *Cells[int64] // the watermark
	input       *Input
}

// Counts are a step's totals since its task was made.
type Counts struct {
	Read       int64 // records that a source or a repartition took in
	Written    int64 // records that a sink or a repartition wrote
	Late       int64 // records dropped for being behind the watermark
	Bad        int64 // records skipped or dead-lettered
	Ahead      int64 // records dated too far ahead to move the watermark
	Tombstones int64 // records with no value that a stream's source passed over
}

// Accept sets the function that takes one of the step's inputs.
func Accept[T any](step *Step, input int, take Emit[T]) { step.inputs[input] = take }

// Output returns the function that passes a record to every step that reads one of the step's outputs.
func Output[T any](step *Step, index int) Emit[T] {
	var readers []Emit[T]
	for _, other := range step.task.steps {
		for i, port := range other.Node.Inputs {
			if port == (Port{step.Node, index}) {
				readers = append(readers, other.inputs[i].(Emit[T]))
			}
		}
	}
	if len(readers) == 1 {
		return readers[0]
	}
	return func(meta *Meta, value T) {
		for _, read := range readers {
			read(meta, value)
		}
	}
}

// Now is the processing time.
func (s *Step) Now() int64 { return s.task.now }

// Ending says that the step's input has ended, and its last timers are firing.
func (s *Step) Ending() bool { return s.watched().At == Ended }

// Mark is the mark of the step's output.
func (s *Step) Mark() Mark { return s.mark }

// InputMarks are the marks of the step's inputs, as of the last Advance.
func (s *Step) InputMarks() []Mark { return s.inputMarks }

// Upstream is the step that feeds an input. It is built after this one.
func (s *Step) Upstream(input int) *Step { return s.upstream[input] }

// Blame makes a record that has waited in the state the one that goes to the dead letters. Nil blames none.
func (s *Step) Blame(meta *Meta, value []byte) { s.task.cause = cause{meta: meta, value: value} }

// Fail stops the task. Nothing that it did since its last commit may be committed.
func (s *Step) Fail(err error) {
	if s.task.failure == nil {
		s.task.failure = fmt.Errorf("%v: %w", s.Node, err)
	}
}

// Failed says that the task has stopped, so a loop may end early.
func (s *Step) Failed() bool { return s.task.failure != nil }

// ErrUnavailable marks an error that is no fault of the record.
var ErrUnavailable = errors.New("temporarily unavailable")

// Reject deals with a record that the step cannot process, as the task's policy says.
func (s *Step) Reject(meta *Meta, err error) {
	policy, cause := s.task.config.BadRecords, s.task.cause
	if errors.Is(err, ErrUnavailable) {
		s.Fail(err)
		return
	}
	if !policy.Skip && policy.Topic == "" {
		s.Fail(&badRecordError{Origin: cause.origin(), Err: err})
		return
	}
	s.Counts.Bad++
	if policy.Notify != nil {
		policy.Notify(fmt.Errorf("%v: %w", s.Node, &badRecordError{Origin: cause.origin(), Err: err}))
	}
	if policy.Topic != "" {
		s.task.write(cause.deadLetter(policy.Topic, meta, s, err))
	}
}

// Write sends a record to the partition of its key in a topic. It copies value, and a nil one is a tombstone.
func (s *Step) Write(topic string, meta *Meta, value []byte) {
	record := s.task.newRecord(topic, s.task.keep(value))
	record.Key, record.Headers = meta.Key, meta.Headers
	// Brokers refuse timestamps far ahead, and a window's last instant can be.
	record.Timestamp = timestamp(min(meta.Time, s.task.now))
	s.task.write(record)
}

// Hold counts bytes that the step keeps until Deliver toward the task's Uncommitted.
func (s *Step) Hold(bytes int) { s.task.uncommitted += bytes }

func (s *Step) watched() Mark {
	if s.Watch != nil {
		return s.Watch(s.inputMarks)
	}
	return Combine(s.inputMarks)
}

// advance brings the step up to its inputs' marks. It returns false if the task's budget ran out first.
func (s *Step) advance() bool {
	if s.input != nil {
		s.mark = s.input.mark()
		return true
	}
	for i, upstream := range s.upstream {
		s.inputMarks[i] = upstream.mark
	}
	mark := s.watched()
	if s.Node.Stateful {
		if !s.fireDue(mark.At) {
			return false
		}
		mark.At = Shift(s.Watermark, -s.HoldMillis)
	}
	s.mark = mark
	return true
}

func (s *Step) fireDue(watermark int64) bool {
	if s.Work != nil && s.Work(s.inputMarks) {
		return false
	}
	if s.clockTimers != nil && s.Watermark != Ended && !s.clockTimers.fire(s.task.now) {
		return false
	}
	if s.eventTimers != nil && !s.eventTimers.fire(max(watermark, s.Watermark)) {
		return false
	}
	s.Raise(watermark)
	return true
}

// Raise moves the watermark. The task does so by itself once Work is done and the timers have fired.
func (s *Step) Raise(watermark int64) {
	if watermark > s.Watermark {
		s.Watermark = watermark
		s.stored.Put(nil, watermark)
	}
}

// Keep returns a copy of short-lived data, cheaply. It shares its memory with other copies, so state should not hold it.
func (s *Step) Keep(data []byte) []byte { return s.task.keep(data) }
