package stream

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

const retractionHeader = "sillage-retraction"

func withRetraction(headers []Header) []Header {
	return append(slices.Clip(headers), Header{Key: retractionHeader, Value: []byte("true")})
}

// To writes the stream to a topic, each record to the partition of its key. Its timestamp is the event time, but no
// later than the clock. A retraction has the header sillage-retraction.
func (s Stream[T]) To(topic string, values Codec[T]) {
	s.toTopic(topic, func(step *flow.Step) flow.Emit[T] {
		write := topicWriter(step, topic, values)
		return func(meta *flow.Meta, value T) {
			if meta.Retraction {
				marked := *meta
				marked.Headers = withRetraction(meta.Headers)
				meta = &marked
			}
			write(meta, value)
		}
	})
}

// ToCompacted writes the stream to a topic that keeps each key's latest value. A retraction becomes a tombstone,
// unless the next record replaces it. A record with no key is a bad one.
func (s Stream[T]) ToCompacted(topic string, values Codec[T]) {
	s.toTopic(topic, func(step *flow.Step) flow.Emit[T] {
		write := topicWriter(step, topic, values)
		var withdrawn flow.Meta
		settle := func() {
			if withdrawn.Retraction {
				step.Write(topic, &withdrawn, nil)
				step.Counts.Written++
			}
			withdrawn = flow.Meta{}
		}
		step.Deliver = func(context.Context) error { settle(); return nil }
		return func(meta *flow.Meta, value T) {
			if meta.Key == nil {
				step.Reject(meta, errors.New("it has no key, which a compacted topic needs"))
				return
			}
			if !bytes.Equal(meta.Key, withdrawn.Key) {
				settle()
			}
			if withdrawn = *meta; !meta.Retraction {
				write(meta, value)
			}
		}
	}).Compacts = true
}

func (s Stream[T]) toTopic(topic string, wire func(*flow.Step) flow.Emit[T]) *flow.Node {
	s.pipeline.checkTopic(topic)
	return derive[T](s, &flow.Node{Kind: "sink", Name: topic, Writes: []string{topic}, Build: func(step *flow.Step) {
		flow.Accept(step, 0, wire(step))
	}}).port.Node
}

func topicWriter[T any](step *flow.Step, topic string, values Codec[T]) flow.Emit[T] {
	scratch := []byte{}
	return func(meta *flow.Meta, value T) {
		data, err := values.Append(scratch[:0], value)
		if err != nil {
			step.Reject(meta, err)
			return
		}
		scratch = data
		step.Write(topic, meta, data)
		step.Counts.Written++
	}
}

// Sink is a sink of the program's own.
type Sink[T any] interface {
	// Write stores one task's records since its last commit, before the next. After a failure it can be given them
	// again. Several tasks may call it at once. It must not keep the slice.
	Write(ctx context.Context, records []Record[T]) error
}

// SinkFunc makes a function a [Sink].
type SinkFunc[T any] func(ctx context.Context, records []Record[T]) error

// Write calls f.
func (f SinkFunc[T]) Write(ctx context.Context, records []Record[T]) error { return f(ctx, records) }

// heldRecordBytes is a guess at the memory of a record that waits for a custom sink.
const heldRecordBytes = 512

// ToSink writes the stream to a sink of the program's own, at least once.
func (s Stream[T]) ToSink(name string, sink Sink[T]) {
	derive[T](s, &flow.Node{Kind: "custom sink", Name: name, Build: func(step *flow.Step) {
		var held []Record[T]
		flow.Accept(step, 0, func(meta *flow.Meta, value T) {
			held = append(held, recordOf(meta, value))
			step.Hold(heldRecordBytes)
		})
		step.Deliver = func(ctx context.Context) error {
			if len(held) == 0 {
				return nil
			}
			err := sink.Write(ctx, held)
			step.Counts.Written += int64(len(held))
			clear(held)
			held = held[:0]
			return err
		}
	}})
}
