// Package stream processes topics by event time, exactly once. A program declares a [Pipeline] and runs it; any number
// of copies of that program share the work and take over from one another. It needs only the Kafka protocol.
//
// Functions that change the type of a stream take it as their first argument. Those that keep state take a name, by
// which a later version of the program finds that state. A mistake in a declaration is reported when the pipeline runs.
//
// The functions given to a pipeline may be called again for a record after a failure, and from several goroutines at
// once. They must not change the values that they are given.
package stream

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Pipeline is a graph of steps.
type Pipeline struct {
	name       string
	graph      flow.Graph
	badRecords flow.BadRecords
}

// New starts a pipeline. Its name, of up to 80 letters, digits, '_' and '-', is that of the job: programs that run
// under one name share work and state.
func New(name string) *Pipeline {
	p := &Pipeline{name: name}
	if err := flow.CheckName(name); err != nil {
		p.graph.Refuse("pipeline: %w", err)
	}
	return p
}

// SkipBadRecords makes the pipeline count and pass over a record that cannot be decoded or processed, instead of
// failing. It tells report, which may be nil.
func (p *Pipeline) SkipBadRecords(report func(error)) {
	p.badRecords.Skip, p.badRecords.Notify = true, report
}

// DeadLetters makes the pipeline write a record that cannot be decoded or processed to a topic, instead of failing.
// The headers sillage-error and sillage-origin say why, and where it was.
func (p *Pipeline) DeadLetters(topic string) {
	p.checkTopic(topic)
	p.badRecords.Topic = topic
}

// Header is a header of a record.
type Header = kgo.RecordHeader

// Record is a value with all that travels with it.
type Record[T any] struct {
	Key     []byte
	Value   T
	Headers []Header
	// Time is the event time, in whole milliseconds.
	Time time.Time
	// Retraction says that the record withdraws an earlier one with the same value.
	Retraction bool
}

func recordOf[T any](meta *flow.Meta, value T) Record[T] {
	return Record[T]{Key: meta.Key, Value: value, Headers: meta.Headers, Time: timeOf(meta.Time), Retraction: meta.Retraction}
}

func timeOf(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// millisOf converts a time from the data, which may be out of range.
func millisOf(at time.Time) (int64, error) {
	const limit = flow.MaxTime/1000 + 1
	if seconds := at.Unix(); seconds < -limit || seconds > limit {
		return 0, flow.CheckTime(flow.Ended)
	}
	return at.UnixMilli(), flow.CheckTime(at.UnixMilli())
}
