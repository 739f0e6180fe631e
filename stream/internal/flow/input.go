package flow

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Source is where records enter a pipeline, and how its watermark is made.
type Source struct {
	// Topic is empty for a custom source, which is read by the stage's first task.
	Topic string
	// Read reads a custom source from a position, nil at first, and returns nil at its end. It runs on a goroutine of
	// its own, and what it emits is for Input.FeedValue.
	Read func(ctx context.Context, position []byte, emit func(value any, position []byte) error) error

	DelayMillis     int64 // of the watermark, behind the latest time
	IdleAfterMillis int64 // 0 is never
	MaxAheadMillis  int64 // how far past the clock a time may be, and still move the watermark
	FollowClock     bool  // while idle
	ProcessingTime  bool  // the watermark is the clock
	Table           bool  // it is read from its start, and never held back
}

func (s *Source) partitions(topics map[string]int) int {
	if s.Read != nil {
		return 1
	}
	return topics[s.Topic]
}

// Input is a task's partition of a source or a repartition.
type Input struct {
	Step *Step
	// Topic is empty for a custom source.
	Topic string
	// Absent says that the source has no partition of the task's number. Nothing is to be fed or reported.
	Absent bool

	// Take decodes a record of a topic and emits it. TakeValue does so for a custom source. A source's Build sets one.
	Take      func(*kgo.Record)
	TakeValue func(any)

	receiver   *receiver
	stored     *Cells[progress] // nil if nothing depends on it
	progress   progress
	changed    bool
	quiet      bool
	justHeard  bool // since the last Advance
	heardAt    int64
	causeMeta  Meta
	sourceRule *Source
}

// progress is what a source's partition remembers.
type progress struct {
	watermark int64
	loaded    bool
	position  []byte
}

func appendProgress(dst []byte, p progress) ([]byte, error) {
	dst = binary.AppendVarint(dst, p.watermark)
	if p.loaded {
		return AppendBytes(append(dst, 1), p.position), nil
	}
	return AppendBytes(append(dst, 0), p.position), nil
}

func decodeProgress(data []byte) (progress, error) {
	r := Reader{Data: data}
	p := progress{watermark: r.Int(), loaded: r.Byte() == 1, position: r.Bytes()}
	return p, r.Close()
}

// NewInput is called by a source's Build.
func NewInput(step *Step) *Input {
	config, source := step.task.config, step.Node.Source
	in := &Input{
		Step: step, Topic: source.Topic, Absent: config.Partition >= source.partitions(config.Topics),
		sourceRule: source, progress: progress{watermark: Never}, heardAt: step.task.now,
	}
	if slices.Contains(config.Stage.Stored, step.Node) {
		in.stored = NewCells(step, "#progress", appendProgress, decodeProgress)
		if stored, found := in.stored.Get(nil); found {
			in.progress = stored
		}
		step.Deliver = in.save
	}
	step.input = in
	return in
}

func (in *Input) save(context.Context) error {
	if in.changed {
		in.stored.Put(nil, in.progress)
		in.changed = false
	}
	return nil
}

// Feed processes records of the input's partition, in order.
func (in *Input) Feed(records []*kgo.Record) (err error) {
	task := in.Step.task
	defer task.finish(&err)
	for _, record := range records {
		if task.failure != nil {
			break
		}
		if in.receiver != nil {
			in.receiver.take(record)
			continue
		}
		in.causeMeta = Meta{Key: record.Key, Headers: record.Headers}
		task.cause = cause{record: record, meta: &in.causeMeta, value: record.Value}
		in.heard()
		in.Take(record)
	}
	return nil
}

// FeedValue processes what a custom source emitted. It keeps position.
func (in *Input) FeedValue(value any, position []byte) (err error) {
	task := in.Step.task
	defer task.finish(&err)
	task.cause = cause{}
	in.heard()
	in.progress.position, in.changed = position, true
	in.TakeValue(value)
	return nil
}

func (in *Input) heard() {
	in.Step.Counts.Read++
	in.justHeard = true
}

// Position is where a custom source resumes.
func (in *Input) Position() []byte { return in.progress.position }

// Loaded reports that the partition has been read to where it ended when the task began, or further.
func (in *Input) Loaded() {
	if !in.progress.loaded {
		in.progress.loaded, in.changed = true, true
	}
}

// SetQuiet reports whether the partition is known to be read to its end. Only a quiet one can become idle.
func (in *Input) SetQuiet(quiet bool) { in.quiet = quiet }

// End reports that no record will follow. A repartition's input ends by itself, when its senders have.
func (in *Input) End() { in.Raise(Ended) }

// Ended says that no record will follow.
func (in *Input) Ended() bool { return in.mark().At == Ended }

// Observe moves the watermark to the source's delay behind a record's time.
func (in *Input) Observe(at int64) { in.Propose(at, in.sourceRule.DelayMillis) }

// Propose moves the watermark to a delay behind a time from the data, unless that time is too far ahead to believe.
func (in *Input) Propose(at, delayMillis int64) {
	if at-in.Step.task.now > in.sourceRule.MaxAheadMillis {
		in.Step.Counts.Ahead++
		return
	}
	in.Raise(at - delayMillis)
}

// Raise moves the watermark, which never falls.
func (in *Input) Raise(watermark int64) {
	if watermark > in.progress.watermark {
		in.progress.watermark, in.changed = watermark, true
	}
}

// Senders returns the marks of the tasks that feed a repartition, by their partition, and nil for a source.
func (in *Input) Senders() []Mark {
	if in.receiver == nil {
		return nil
	}
	return in.receiver.marks
}

// followStepMillis keeps a job that follows the clock from committing ten times a second.
const followStepMillis = 1000

func (in *Input) mark() Mark {
	if in.receiver != nil {
		return in.receiver.mark()
	}
	task, rule := in.Step.task, in.sourceRule
	// Dated here, since a record is fed at the clock of the Advance before it, which a stall can leave far behind.
	if in.justHeard {
		in.justHeard, in.heardAt = false, task.now
	}
	switch {
	case in.Absent && (task.config.Bounded || rule.Read != nil), in.progress.watermark == Ended:
		return Mark{At: Ended}
	case in.Absent: // the topic may gain the partition
		return Mark{At: Never, Idle: true}
	case task.config.Bounded:
		return unheard
	case rule.ProcessingTime:
		return Mark{At: task.now, Loading: !in.progress.loaded}
	}
	mark := Mark{At: in.progress.watermark, Loading: !in.progress.loaded}
	mark.Idle = in.quiet && rule.IdleAfterMillis > 0 && task.now-in.heardAt >= rule.IdleAfterMillis
	if mark.Idle && rule.FollowClock {
		mark.At = max(mark.At, task.now/followStepMillis*followStepMillis-rule.DelayMillis)
	}
	return mark
}

// CheckTime refuses an event time that windows could not be added to.
func CheckTime(at int64) error {
	if at < -MaxTime || at > MaxTime {
		return fmt.Errorf("the time is %d ms from 1970, and may be %d", at, MaxTime)
	}
	return nil
}
