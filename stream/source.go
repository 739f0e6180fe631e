package stream

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

const (
	defaultDelay     = 5 * time.Second
	defaultIdleAfter = 10 * time.Second
	defaultMaxAhead  = time.Hour
)

// SourceOption says how a source tells time. Of EventTime, IngestionTime and ProcessingTime, the last given holds.
// The default is IngestionTime with a delay of 5 s.
type SourceOption func(*sourceConfig)

type sourceConfig struct {
	flow.Source
	eventTime   any // func(T) time.Time
	watermarks  any // func(T) (time.Time, bool)
	retractions bool
	// tombstones emits a record with no value as a retraction with a zero value.
	tombstones bool
}

// EventTime takes each record's time from its value. A partition's watermark is delay behind the latest time in it.
// A record whose time is zero is a bad one.
func EventTime[T any](at func(T) time.Time, delay time.Duration) SourceOption {
	return func(c *sourceConfig) { c.eventTime, c.DelayMillis, c.ProcessingTime = at, delay.Milliseconds(), false }
}

// IngestionTime takes each record's timestamp in the topic as its time. That is the broker's clock if the topic has
// message.timestamp.type=LogAppendTime, and otherwise the producer's.
func IngestionTime(delay time.Duration) SourceOption {
	return func(c *sourceConfig) { c.eventTime, c.DelayMillis, c.ProcessingTime = nil, delay.Milliseconds(), false }
}

// ProcessingTime dates each record by the worker's clock when it is read. The watermark is that clock.
func ProcessingTime() SourceOption {
	return func(c *sourceConfig) { c.eventTime, c.DelayMillis, c.ProcessingTime = nil, 0, true }
}

// Watermarks takes a partition's watermark from the values that carry one, instead of from a delay.
func Watermarks[T any](of func(T) (watermark time.Time, carried bool)) SourceOption {
	return func(c *sourceConfig) { c.watermarks = of }
}

// IdleAfter sets how long a partition that is read to its end may be silent before it stops holding the watermark
// back. The default is 10 s, and 0 is for ever. What it brings afterwards can be late.
func IdleAfter(silence time.Duration) SourceOption {
	return func(c *sourceConfig) { c.IdleAfterMillis = silence.Milliseconds() }
}

// FollowClock moves the watermark with the clock, less the delay, while every partition is idle. The last window then
// closes without a further record. It is for live data: old records that come after a silence are all late.
func FollowClock() SourceOption { return func(c *sourceConfig) { c.FollowClock = true } }

// MaxAhead sets how far past the clock a record's time may be and still move the watermark. The default is an hour.
// A record further ahead is processed and counted, but closes no window.
func MaxAhead(limit time.Duration) SourceOption {
	return func(c *sourceConfig) { c.MaxAheadMillis = limit.Milliseconds() }
}

// Retractions reads the retractions that another pipeline's [Stream.To] wrote. Without it they are bad records.
func Retractions() SourceOption { return func(c *sourceConfig) { c.retractions = true } }

// Tombstones reads a record with no value as a retraction of a zero value, so that it deletes its key from a [Keyed.Table].
func Tombstones() SourceOption { return func(c *sourceConfig) { c.tombstones = true } }

// From reads a topic. It passes over tombstones, which only a table has a use for. A pipeline reads a topic once; any
// number of steps can read the stream.
func From[T any](p *Pipeline, topic string, values Codec[T], options ...SourceOption) Stream[T] {
	p.checkTopic(topic)
	config := configureSource[T](p, topic, options)
	config.Topic, config.Table = topic, config.tombstones
	return addSource[T](p, "topic", topic, config, func(step *flow.Step, input *flow.Input, admit flow.Emit[T]) {
		var meta flow.Meta
		input.Take = func(record *kgo.Record) {
			meta = flow.Meta{Key: record.Key, Headers: record.Headers, Time: record.Timestamp.UnixMilli()}
			var value T
			var err error
			switch {
			case record.Value != nil:
				if err = readRetraction(&meta, config.retractions); err == nil {
					value, err = values.Decode(record.Value)
				}
			case config.tombstones:
				meta.Retraction = true
			default:
				step.Counts.Tombstones++
				return
			}
			if err != nil {
				step.Reject(&meta, err)
				return
			}
			admit(&meta, value)
		}
	})
}

var errRetraction = errors.New("it is a retraction: give the source the option Retractions")

func readRetraction(meta *flow.Meta, expected bool) error {
	i := slices.IndexFunc(meta.Headers, func(h Header) bool { return h.Key == retractionHeader })
	if i < 0 {
		return nil
	}
	if !expected {
		return errRetraction
	}
	meta.Headers, meta.Retraction = slices.Concat(meta.Headers[:i], meta.Headers[i+1:]), true
	return nil
}

// Source is a source of the program's own. One worker at a time reads it.
type Source[T any] interface {
	// Read emits what follows position, which is nil at first, until ctx or emit fails. It returns nil at the source's
	// end. With each record it gives the position after it, which is committed with that record's effects. A record
	// whose Time is zero is dated when it is read. emit keeps the record, so what that points to must not be used again.
	Read(ctx context.Context, position []byte, emit func(record Record[T], position []byte) error) error
}

// FromSource reads a source of the program's own: at least once, or exactly once if a position always leads to the same records.
func FromSource[T any](p *Pipeline, name string, source Source[T], options ...SourceOption) Stream[T] {
	if err := flow.CheckName(name); err != nil {
		p.graph.Refuse("source: %w", err)
	}
	config := configureSource[T](p, name, options)
	config.Read = func(ctx context.Context, position []byte, emit func(any, []byte) error) error {
		return source.Read(ctx, position, func(record Record[T], position []byte) error { return emit(record, slices.Clone(position)) })
	}
	return addSource[T](p, "source", name, config, func(step *flow.Step, input *flow.Input, admit flow.Emit[T]) {
		var meta flow.Meta
		input.TakeValue = func(value any) {
			record := value.(Record[T])
			meta = flow.Meta{Key: record.Key, Headers: record.Headers, Time: step.Now(), Retraction: record.Retraction}
			var err error
			if record.Retraction && !config.retractions {
				err = errRetraction
			} else if !record.Time.IsZero() {
				meta.Time, err = millisOf(record.Time)
			}
			if err != nil {
				step.Reject(&meta, err)
				return
			}
			admit(&meta, record.Value)
		}
	})
}

func configureSource[T any](p *Pipeline, name string, options []SourceOption) *sourceConfig {
	config := &sourceConfig{Source: flow.Source{
		DelayMillis: defaultDelay.Milliseconds(), IdleAfterMillis: defaultIdleAfter.Milliseconds(), MaxAheadMillis: defaultMaxAhead.Milliseconds(),
	}}
	for _, option := range options {
		option(config)
	}
	if min(config.DelayMillis, config.IdleAfterMillis, config.MaxAheadMillis) < 0 {
		p.graph.Refuse("source %q has a negative duration", name)
	}
	if _, fits := config.eventTime.(func(T) time.Time); config.eventTime != nil && !fits {
		p.graph.Refuse("source %q has values of type %T, but its EventTime is a %T", name, *new(T), config.eventTime)
	}
	if _, fits := config.watermarks.(func(T) (time.Time, bool)); config.watermarks != nil && !fits {
		p.graph.Refuse("source %q has values of type %T, but its Watermarks is a %T", name, *new(T), config.watermarks)
	}
	return config
}

// addSource adds a source's node. wire sets how input takes a record, which it passes to admit to be dated and emitted.
func addSource[T any](p *Pipeline, kind, name string, config *sourceConfig, wire func(step *flow.Step, input *flow.Input, admit flow.Emit[T])) Stream[T] {
	eventTime, _ := config.eventTime.(func(T) time.Time)
	watermarks, _ := config.watermarks.(func(T) (time.Time, bool))
	node := &flow.Node{Kind: kind, Name: name, Source: &config.Source, Retracts: config.retractions || config.tombstones}
	node.Build = func(step *flow.Step) {
		input, emit := flow.NewInput(step), flow.Output[T](step, 0)
		wire(step, input, func(meta *flow.Meta, value T) {
			hasValue := !meta.Retraction || !config.tombstones
			var err error
			switch {
			case config.ProcessingTime:
				meta.Time = step.Now()
			case eventTime != nil && hasValue:
				meta.Time, err = eventMillis(eventTime(value))
			default:
				err = flow.CheckTime(meta.Time)
			}
			if err != nil {
				step.Reject(meta, err)
				return
			}
			switch {
			case config.ProcessingTime || !hasValue && (eventTime != nil || watermarks != nil):
			case watermarks == nil:
				input.Observe(meta.Time)
			default:
				if at, carried := watermarks(value); carried {
					if millis, err := millisOf(at); err == nil {
						input.Propose(millis, 0)
					}
				}
			}
			emit(meta, value)
		})
	}
	return Stream[T]{p, p.graph.Add(node)}
}

func eventMillis(at time.Time) (int64, error) {
	if at.IsZero() {
		return 0, errors.New("it has no event time")
	}
	return millisOf(at)
}

var validTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func (p *Pipeline) checkTopic(topic string) {
	if !validTopic.MatchString(topic) {
		p.graph.Refuse("the topic name %q must be 1 to 249 letters, digits, '.', '_' or '-'", topic)
	}
}
