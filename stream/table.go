package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Table is the latest value of each key.
type Table[K, V any] struct {
	changes Keyed[K, V]
	// watched says that Changes was called. Until then a write need not read the old value.
	watched *bool
}

// The outputs of a table's node.
const (
	tableChanges = iota
	tableWrites  // each new value, and a retraction for each deletion, with that record's time
)

const tableCollection = "values"

// TableOption is a [SourceOption] or a [RepartitionOption].
type TableOption interface{ addTo(*tableOptions) }

type tableOptions struct {
	source      []SourceOption
	repartition []RepartitionOption
}

func (o SourceOption) addTo(all *tableOptions)      { all.source = append(all.source, o) }
func (o RepartitionOption) addTo(all *tableOptions) { all.repartition = append(all.repartition, o) }

// FromTable reads a compacted topic as a table. A tombstone deletes its key, and a record with no key is a bad one.
//
// Keys are decoded, and then encoded and repartitioned as by [KeyBy], so it does not matter how the producer wrote or
// hashed them. The table's step is named "table-" and the topic.
func FromTable[K, V any](p *Pipeline, topic string, keys Codec[K], values Codec[V], options ...TableOption) Table[K, V] {
	all := tableOptions{source: []SourceOption{Tombstones()}}
	for _, option := range options {
		option.addTo(&all)
	}
	name := tableName(topic)
	ownKeys := codecFor[K](p, name, "keys")
	records := recodeKeys(From(p, topic, values, all.source...), keys, ownKeys)
	config, stored := configureRepartition(records, name, all.repartition)
	if !config.local {
		records = repartitionWithTombstones(records, name, ownKeys.Name(), config, stored)
	}
	return Keyed[K, V]{stream: records, keys: ownKeys, values: stored, local: config.local}.Table(name)
}

// tableName fits a topic's name, which may have dots and be longer, to the rules for a step's.
func tableName(topic string) string {
	const maxLength, hashLength = 80, 8
	name := "table-" + strings.ReplaceAll(topic, ".", "_")
	if len(name) > maxLength {
		return fmt.Sprintf("%s%08x", name[:maxLength-hashLength], crc32.ChecksumIEEE([]byte(topic)))
	}
	return name
}

func recodeKeys[K, V any](s Stream[V], from, to Codec[K]) Stream[V] {
	return stateless(s, "key by", func(step *flow.Step, emit flow.Emit[V]) flow.Emit[V] {
		var out flow.Meta
		scratch := []byte{}
		return func(meta *flow.Meta, value V) {
			if meta.Key == nil {
				step.Reject(meta, errors.New("it has no key, which a table needs"))
				return
			}
			var encoded []byte
			key, err := from.Decode(meta.Key)
			if err == nil {
				encoded, err = to.Append(scratch[:0], key)
			}
			if err != nil {
				step.Reject(meta, fmt.Errorf("its key: %w", err))
				return
			}
			scratch, out = encoded, *meta
			out.Key = step.Keep(encoded)
			emit(&out, value)
		}
	})
}

// repartitionWithTombstones sends a tombstone as a pair with neither side, since a codec may refuse a zero value.
func repartitionWithTombstones[V any](s Stream[V], name, keys string, config repartitionConfig, values Codec[V]) Stream[V] {
	type optional = Pair[V, []byte]
	wrapped := stateless(s, "map", func(_ *flow.Step, emit flow.Emit[optional]) flow.Emit[V] {
		return func(meta *flow.Meta, value V) { emit(meta, optional{Left: value, HasLeft: !meta.Retraction}) }
	})
	wrapped = repartition(wrapped, name, flow.Keyed, config, pairCodec(values, Bytes()))
	wrapped.port.Node.Layout["keys"] = keys
	return Map(wrapped, func(o optional) V { return o.Left })
}

// Table keeps the value of each key's last record. A retraction deletes its key.
func (k Keyed[K, T]) Table(name string) Table[K, T] {
	node := &flow.Node{Kind: "table", Name: name, Inputs: []flow.Port{k.stream.port}}
	return addTable(k, node, func(step *flow.Step, write flow.Emit[T]) { flow.Accept(step, 0, write) })
}

// Changes returns a retraction of each value that is replaced or deleted, with that value's time, and then the new value.
func (t Table[K, V]) Changes() Keyed[K, V] {
	*t.watched = true
	return t.changes
}

func (t Table[K, V]) node() *flow.Node  { return t.changes.stream.port.Node }
func (t Table[K, V]) writes() flow.Port { return flow.Port{Node: t.node(), Index: tableWrites} }

// addTable completes a table's node, with the pipeline and codecs of like. wire accepts the node's inputs, and passes
// write each new value, or a retraction to delete.
func addTable[K, V any](like Keyed[K, V], node *flow.Node, wire func(step *flow.Step, write flow.Emit[V])) Table[K, V] {
	watched, values := new(bool), like.values
	node.Stateful, node.Retracts = true, true
	node.Layout = map[string]string{"keys": like.keys.Name(), "values": values.Name()}
	node.Build = func(step *flow.Step) {
		cells := newVersions(step, values)
		step.Shared = cells
		changes, writes := flow.Output[V](step, tableChanges), flow.Output[V](step, tableWrites)
		var withdrawn flow.Meta
		wire(step, func(meta *flow.Meta, value V) {
			if *watched {
				if old, found := cells.Get(meta.Key); found {
					withdrawn = flow.Meta{Key: meta.Key, Headers: meta.Headers, Time: old.time, Retraction: true}
					changes(&withdrawn, old.value)
				}
			}
			if meta.Retraction {
				cells.Delete(meta.Key)
			} else {
				cells.Put(meta.Key, version[V]{meta.Time, value})
				changes(meta, value)
			}
			writes(meta, value)
		})
	}
	like.stream.port = like.stream.pipeline.graph.Add(node)
	return Table[K, V]{changes: like, watched: watched}
}

// version is a table's value, with the time of the record that set it.
type version[V any] struct {
	time  int64
	value V
}

func newVersions[V any](step *flow.Step, values Codec[V]) *flow.Cells[version[V]] {
	return flow.NewCells(step, tableCollection,
		func(dst []byte, v version[V]) ([]byte, error) {
			return values.Append(binary.AppendVarint(dst, v.time), v.value)
		},
		func(data []byte) (version[V], error) { return decodeVersion(values, data) })
}

func decodeVersion[V any](values Codec[V], data []byte) (v version[V], err error) {
	r := flow.Reader{Data: data}
	if v.time = r.Int(); r.Failed() {
		return v, flow.ErrMalformed
	}
	v.value, err = values.Decode(r.Data)
	return v, err
}

// versionsOf returns the state of the table that feeds one of a step's inputs. A join has no copy of its own, so one
// that a redeploy adds sees the whole table.
func versionsOf[V any](step *flow.Step, input int) *flow.Cells[version[V]] {
	return step.Upstream(input).Shared.(*flow.Cells[version[V]])
}
