package stream

import (
	"slices"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Keyed is a stream in which the records of a key all reach one task, in their order.
type Keyed[K, T any] struct {
	stream Stream[T]
	keys   Codec[K]
	values Codec[T]
	// local says that no repartition made it, so a step that meets another stream relies on the author's word.
	local bool
}

// Stream returns the records, each with its new key.
func (k Keyed[K, T]) Stream() Stream[T] { return k.stream }

// RepartitionOption adjusts a repartition.
type RepartitionOption func(*repartitionConfig)

type repartitionConfig struct {
	parallelism int
	local       bool
	values      any // Codec[T]
}

// Parallelism sets how many tasks run the steps after a repartition, up to 1,024. The default is as many as run those
// before it. It cannot change once the job has run.
func Parallelism(tasks int) RepartitionOption {
	if tasks == 0 {
		tasks = -1 // refused, where 0 would mean the default
	}
	return func(c *repartitionConfig) { c.parallelism = tasks }
}

// AlreadyPartitioned lets [KeyBy] move no record, on the promise that each key is in one partition already. For a
// join, both sides must have as many partitions, and have been hashed alike.
func AlreadyPartitioned() RepartitionOption { return func(c *repartitionConfig) { c.local = true } }

// WithCodec sets how values cross a repartition, and how a join after it stores them.
//
// By default strings and byte slices are kept as they are, a type with AppendBinary and UnmarshalBinary (and no
// MarshalJSON) uses those, and any other is JSON. Keys and state always follow that rule.
func WithCodec[T any](values Codec[T]) RepartitionOption {
	return func(c *repartitionConfig) { c.values = values }
}

// KeyBy gives each record a key, and repartitions by it through an internal topic. Keys are equal if their encodings are.
func KeyBy[T, K any](s Stream[T], name string, key func(T) K, options ...RepartitionOption) Keyed[K, T] {
	keys := codecFor[K](s.pipeline, name, "keys")
	keyed := stateless(s, "key by", func(step *flow.Step, emit flow.Emit[T]) flow.Emit[T] {
		var out flow.Meta
		scratch := []byte{}
		return func(meta *flow.Meta, value T) {
			encoded, err := keys.Append(scratch[:0], key(value))
			if err != nil {
				step.Reject(meta, err)
				return
			}
			scratch, out = encoded, *meta
			out.Key = step.Keep(encoded)
			emit(&out, value)
		}
	})
	return repartitionByKey(keyed, name, keys, options)
}

// repartitionByKey is KeyBy for records whose Key is already an encoding of keys.
func repartitionByKey[K, T any](s Stream[T], name string, keys Codec[K], options []RepartitionOption) Keyed[K, T] {
	config, values := configureRepartition(s, name, options)
	if !config.local {
		s = repartition(s, name, flow.Keyed, config, values)
		s.port.Node.Layout["keys"] = keys.Name()
	}
	return Keyed[K, T]{stream: s, keys: keys, values: values, local: config.local}
}

// Rebalance deals the records to the next stage's tasks in turn. A retraction may reach another task than the record that it withdraws.
func (s Stream[T]) Rebalance(name string, options ...RepartitionOption) Stream[T] {
	return s.spread(name, flow.RoundRobin, options)
}

// Broadcast sends each record to every task of the next stage.
func (s Stream[T]) Broadcast(name string, options ...RepartitionOption) Stream[T] {
	return s.spread(name, flow.Broadcast, options)
}

// Gather sends every record to one task.
func (s Stream[T]) Gather(name string, options ...RepartitionOption) Stream[T] {
	return s.spread(name, flow.RoundRobin, append(slices.Clip(options), Parallelism(1)))
}

func (s Stream[T]) spread(name string, routing flow.Routing, options []RepartitionOption) Stream[T] {
	config, values := configureRepartition(s, name, options)
	if config.local {
		s.pipeline.graph.Refuse("repartition %q: AlreadyPartitioned is only for KeyBy", name)
	}
	return repartition(s, name, routing, config, values)
}

func configureRepartition[T any](s Stream[T], name string, options []RepartitionOption) (repartitionConfig, Codec[T]) {
	var config repartitionConfig
	for _, option := range options {
		option(&config)
	}
	graph := &s.pipeline.graph
	if config.parallelism < 0 || config.parallelism > flow.MaxParallelism {
		graph.Refuse("repartition %q: the parallelism must be from 1 to %d", name, flow.MaxParallelism)
	}
	if config.local && config.parallelism != 0 {
		graph.Refuse("repartition %q: a stream that is AlreadyPartitioned keeps its parallelism", name)
	}
	values, fits := config.values.(Codec[T])
	if config.values != nil && !fits {
		graph.Refuse("repartition %q has values of type %T, but its codec is a %T", name, *new(T), config.values)
	}
	if !fits {
		values = codecFor[T](s.pipeline, name, "values")
	}
	return config, values
}

func repartition[T any](s Stream[T], name string, routing flow.Routing, config repartitionConfig, values Codec[T]) Stream[T] {
	shuffle := &flow.Shuffle{Name: name, Routing: routing, Parallelism: config.parallelism}
	shuffle.Sender = derive[T](s, &flow.Node{
		Kind: "repartition", Name: name, Sends: shuffle,
		Build: func(step *flow.Step) { flow.Send(step, values.Append) },
	}).port.Node
	return Stream[T]{s.pipeline, s.pipeline.graph.Add(&flow.Node{
		Kind: "repartition", Name: name, Receives: shuffle, Retracts: shuffle.Sender.Retracts,
		Layout: map[string]string{"routing": string(routing), "values": values.Name()},
		Build:  func(step *flow.Step) { flow.Receive(step, values.Decode) },
	})}
}
