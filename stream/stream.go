package stream

import "github.com/sillage-io/sillage/stream/internal/flow"

// Stream is a sequence of records with values of type T. Any number of steps can read one.
type Stream[T any] struct {
	pipeline *Pipeline
	port     flow.Port
}

// derive adds a step that reads s.
func derive[U, T any](s Stream[T], node *flow.Node) Stream[U] {
	node.Inputs = append([]flow.Port{s.port}, node.Inputs...)
	return Stream[U]{s.pipeline, s.pipeline.graph.Add(node)}
}

// stateless adds a step that is a function from where it emits to how it takes a record. Each task calls wire once.
func stateless[T, U any](s Stream[T], kind string, wire func(*flow.Step, flow.Emit[U]) flow.Emit[T]) Stream[U] {
	return derive[U](s, &flow.Node{Kind: kind, Build: func(step *flow.Step) {
		flow.Accept(step, 0, wire(step, flow.Output[U](step, 0)))
	}})
}

// Map changes each value. The key, headers and time stay.
func Map[T, U any](s Stream[T], change func(T) U) Stream[U] {
	return stateless(s, "map", func(_ *flow.Step, emit flow.Emit[U]) flow.Emit[T] {
		return func(meta *flow.Meta, value T) { emit(meta, change(value)) }
	})
}

// FlatMap turns each value into any number. An error makes the record a bad one; what was emitted before it stands.
func FlatMap[T, U any](s Stream[T], expand func(value T, emit func(U)) error) Stream[U] {
	return stateless(s, "flat map", func(step *flow.Step, emit flow.Emit[U]) flow.Emit[T] {
		var current *flow.Meta
		each := func(value U) { emit(current, value) }
		return func(meta *flow.Meta, value T) {
			current = meta
			if err := expand(value, each); err != nil {
				step.Reject(meta, err)
			}
		}
	})
}

// MapRecord changes each record: its value, key, headers or time. A retraction stays one. The watermark does not
// change, so a record that is given an earlier time can become late. An error makes the record a bad one.
// The key, headers and value that change returns are kept, so it must not use their memory again.
func MapRecord[T, U any](s Stream[T], change func(Record[T]) (Record[U], error)) Stream[U] {
	return stateless(s, "map", func(step *flow.Step, emit flow.Emit[U]) flow.Emit[T] {
		var out flow.Meta
		return func(meta *flow.Meta, value T) {
			record, err := change(recordOf(meta, value))
			out = flow.Meta{Key: record.Key, Headers: record.Headers, Time: meta.Time, Retraction: meta.Retraction}
			if err == nil && !record.Time.IsZero() {
				out.Time, err = millisOf(record.Time)
			}
			if err != nil {
				step.Reject(meta, err)
				return
			}
			emit(&out, record.Value)
		}
	})
}

// Filter keeps the values that keep accepts.
func (s Stream[T]) Filter(keep func(T) bool) Stream[T] {
	return stateless(s, "filter", func(_ *flow.Step, emit flow.Emit[T]) flow.Emit[T] {
		return func(meta *flow.Meta, value T) {
			if keep(value) {
				emit(meta, value)
			}
		}
	})
}

// Branch returns a stream for each test, and one more. A record goes to that of the first test that it passes, or to the last.
func (s Stream[T]) Branch(tests ...func(T) bool) []Stream[T] {
	first := derive[T](s, &flow.Node{Kind: "branch", Build: func(step *flow.Step) {
		outputs := make([]flow.Emit[T], len(tests)+1)
		for i := range outputs {
			outputs[i] = flow.Output[T](step, i)
		}
		flow.Accept(step, 0, func(meta *flow.Meta, value T) {
			i := 0
			for i < len(tests) && !tests[i](value) {
				i++
			}
			outputs[i](meta, value)
		})
	}})
	branches := make([]Stream[T], len(tests)+1)
	for i := range branches {
		branches[i] = Stream[T]{s.pipeline, flow.Port{Node: first.port.Node, Index: i}}
	}
	return branches
}

// Merge returns the records of all the streams. Its watermark is the earliest of theirs.
func (s Stream[T]) Merge(others ...Stream[T]) Stream[T] {
	node := &flow.Node{Kind: "merge", Build: func(step *flow.Step) {
		emit := flow.Output[T](step, 0)
		for i := range step.Node.Inputs {
			flow.Accept(step, i, emit)
		}
	}}
	for _, other := range others {
		node.Inputs = append(node.Inputs, other.port)
	}
	return derive[T](s, node)
}
