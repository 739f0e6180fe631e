package stream

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Driver runs a pipeline in a test, with no broker and a clock that only the test moves. Each call returns once all
// its effects have been committed, and fails the test if the pipeline does. Sources have one partition.
type Driver struct {
	t       TestingT
	local   *flow.Local
	now     int64
	offsets map[string]int64
	written map[string][]*kgo.Record
}

// TestingT is the part of *testing.T that a [Driver] uses.
type TestingT interface {
	Helper()
	Fatalf(format string, args ...any)
}

// NewDriver starts a pipeline with the clock at now. Custom sinks are written to; custom sources are not read, but fed by [Push].
func NewDriver(t TestingT, p *Pipeline, now time.Time) *Driver {
	t.Helper()
	return newDriver(t, p, now, false)
}

func newDriver(t TestingT, p *Pipeline, now time.Time, bounded bool) *Driver {
	t.Helper()
	d := &Driver{t: t, now: now.UnixMilli(), offsets: map[string]int64{}, written: map[string][]*kgo.Record{}}
	plan, err := p.graph.Plan()
	d.check(err)
	topics := map[string]int{}
	for _, node := range p.graph.Nodes {
		if node.Source != nil {
			topics[node.Source.Topic] = 1
		}
	}
	d.local, err = flow.NewLocal(flow.LocalConfig{
		Plan: plan, Topics: topics, Bounded: bounded, BadRecords: p.badRecords,
		Write: func(record *kgo.Record) { d.written[record.Topic] = append(d.written[record.Topic], record) },
	}, d.now)
	d.check(err)
	d.resume()
	return d
}

func (d *Driver) resume() {
	d.t.Helper()
	for _, inputs := range d.local.Sources() {
		inputs[0].Loaded()
		inputs[0].SetQuiet(true)
	}
	d.settle()
}

func (d *Driver) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatalf("pipeline: %v", err)
	}
}

func (d *Driver) settle() {
	d.t.Helper()
	d.check(d.local.Settle(context.Background(), d.now))
}

func (d *Driver) source(name string) *flow.Input {
	d.t.Helper()
	inputs := d.local.Sources()[name]
	if inputs == nil {
		d.t.Fatalf("the pipeline has no source %q", name)
	}
	return inputs[0]
}

// Send appends values to a topic, with no key and the clock's time as their timestamp.
func Send[T any](d *Driver, topic string, codec Codec[T], values ...T) {
	d.t.Helper()
	for _, value := range values {
		SendRecord(d, topic, codec, Record[T]{Value: value})
	}
}

// SendRecord appends a record to a topic. A zero Time is the clock's.
func SendRecord[T any](d *Driver, topic string, codec Codec[T], record Record[T]) {
	d.t.Helper()
	value, err := codec.Append([]byte{}, record.Value)
	d.check(err)
	if record.Retraction {
		record.Headers = withRetraction(record.Headers)
	}
	d.feed(&kgo.Record{Topic: topic, Key: record.Key, Value: value, Headers: record.Headers, Timestamp: record.Time})
}

// SendTombstone appends a key with no value to a topic.
func (d *Driver) SendTombstone(topic string, key []byte) {
	d.t.Helper()
	d.feed(&kgo.Record{Topic: topic, Key: key})
}

func (d *Driver) feed(record *kgo.Record) {
	d.t.Helper()
	input := d.source(record.Topic)
	if input.Take == nil {
		d.t.Fatalf("source %q is not a topic: use Push", record.Topic)
	}
	if record.Timestamp.IsZero() {
		record.Timestamp = timeOf(d.now)
	}
	record.Offset = d.offsets[record.Topic]
	d.offsets[record.Topic]++
	d.check(input.Feed([]*kgo.Record{record}))
	d.settle()
}

// Push gives a record to the pipeline as if a custom source had emitted it.
func Push[T any](d *Driver, source string, record Record[T]) {
	d.t.Helper()
	input := d.source(source)
	if input.TakeValue == nil {
		d.t.Fatalf("source %q is a topic: use Send", source)
	}
	d.check(input.FeedValue(record, nil))
	d.settle()
}

// Output returns what the pipeline has written to a topic since the last call. A tombstone is a retraction with a zero value.
func Output[T any](d *Driver, topic string, codec Codec[T]) []Record[T] {
	d.t.Helper()
	var records []Record[T]
	for _, written := range d.written[topic] {
		meta := flow.Meta{Key: written.Key, Headers: written.Headers, Time: written.Timestamp.UnixMilli(), Retraction: written.Value == nil}
		d.check(readRetraction(&meta, true))
		var value T
		if written.Value != nil {
			var err error
			value, err = codec.Decode(written.Value)
			d.check(err)
		}
		records = append(records, recordOf(&meta, value))
	}
	delete(d.written, topic)
	return records
}

// SetClock moves the clock forward, and fires the timers that are then due.
func (d *Driver) SetClock(now time.Time) {
	d.t.Helper()
	if now.UnixMilli() < d.now {
		d.t.Fatalf("the clock is at %v, and cannot go back to %v", timeOf(d.now), now)
	}
	d.now = now.UnixMilli()
	d.settle()
}

// SetWatermark moves a source's watermark forward.
func (d *Driver) SetWatermark(source string, watermark time.Time) {
	d.t.Helper()
	d.source(source).Raise(watermark.UnixMilli())
	d.settle()
}

// End ends every source, which closes all windows.
func (d *Driver) End() {
	d.t.Helper()
	// Also in the tasks that have no partition of a source, which would stay idle.
	for _, task := range d.local.Tasks {
		for _, input := range task.Inputs() {
			if input.Step.Node.Source != nil {
				input.End()
			}
		}
	}
	d.settle()
}

// Restart drops all but the stored state, as a crash does, and sets the counts to zero. It shows whether a type survives being stored.
func (d *Driver) Restart() {
	d.t.Helper()
	d.check(d.local.Restart())
	d.resume()
}

// Dropped returns how many records were late, and how many were skipped or dead-lettered as bad.
func (d *Driver) Dropped() (late, bad int64) {
	for _, task := range d.local.Tasks {
		for _, step := range task.Steps() {
			late, bad = late+step.Counts.Late, bad+step.Counts.Bad
		}
	}
	return late, bad
}
