package stream

import (
	"fmt"
	"time"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/join"
)

// JoinKind says which records a join emits alone when they have no match.
type JoinKind string

// The kinds of join.
const (
	InnerJoin JoinKind = "inner" // none
	LeftJoin  JoinKind = "left"  // those of the left side
	RightJoin JoinKind = "right" // those of the right side
	OuterJoin JoinKind = "outer" // those of both
)

func (k JoinKind) keeps() [2]bool {
	return [2]bool{join.Left: k == LeftJoin || k == OuterJoin, join.Right: k == RightJoin || k == OuterJoin}
}

// JoinOption adjusts a join.
type JoinOption func(*joinConfig)

type joinConfig struct {
	condition any // func(L, R) (bool, error)
}

// Matching makes two records match only if they also pass a test, like the rest of SQL's ON clause. It must always
// give the same answer for a pair. After an error they do not match, and the record at hand is a bad one.
func Matching[L, R any](test func(L, R) (bool, error)) JoinOption {
	return func(c *joinConfig) { c.condition = test }
}

// Join pairs each record with all those of its key that the other stream has ever had. It keeps a record until it is
// retracted, and then retracts its pairs. An unmatched record is emitted at once, and retracted when a match comes.
//
// A pair has the later of the two times, and the left record's headers.
func Join[K, L, R any](left Keyed[K, L], right Keyed[K, R], name string, kind JoinKind, options ...JoinOption) Keyed[K, Pair[L, R]] {
	node := &flow.Node{Kind: "join", Name: name, Retracts: kind != InnerJoin, Layout: map[string]string{"kind": string(kind)}}
	return addJoin(left, right, node, kind, options, func(config join.Config, slots *slots[L, R]) {
		slots.accept(config.Step, join.NewUnbounded(config, slots.condition != nil).Take)
	})
}

// JoinWithin pairs each left record with the right records of its key whose times are from before before its own to
// after after it, both included. One of the two may be negative. A record is forgotten, or emitted as unmatched, once
// the watermark shows that no match can come. One that is behind the watermark is dropped as late.
//
// A pair has the later of the two times, and the left record's headers. The output's watermark is held back by the
// longer bound, so neither of a pair's times is late for the next step. The inputs must have no retractions.
func JoinWithin[K, L, R any](left Keyed[K, L], right Keyed[K, R], name string, kind JoinKind, before, after time.Duration, options ...JoinOption) Keyed[K, Pair[L, R]] {
	beforeMillis, afterMillis := floorMillis(before), floorMillis(after)
	node := &flow.Node{Kind: "interval join", Name: name, Layout: map[string]string{
		"kind": string(kind), "bounds": fmt.Sprintf("%d ms before, %d ms after", beforeMillis, afterMillis),
	}}
	if beforeMillis+afterMillis < 0 {
		left.stream.pipeline.graph.Refuse("%v can match nothing: no time is from %v before another to %v after it", node, before, after)
	}
	refuseRetractions(left, node)
	refuseRetractions(right, node)
	return addJoin(left, right, node, kind, options, func(config join.Config, slots *slots[L, R]) {
		slots.accept(config.Step, join.NewInterval(config, beforeMillis, afterMillis).Take)
	})
}

// floorMillis rounds down, so that a bound lets in the same whole milliseconds whatever its sign.
func floorMillis(d time.Duration) int64 {
	if d%time.Millisecond < 0 {
		return d.Milliseconds() - 1
	}
	return d.Milliseconds()
}

// JoinTable pairs each record with its key's value in a table, as it is then. It is an [InnerJoin] or a [LeftJoin].
// When the job first starts, records wait in the state until the table's sources are read to where they then ended;
// in a bounded run, until the table is complete. A pair has the record's time and headers. The stream must have no
// retractions.
func JoinTable[K, L, R any](s Keyed[K, L], table Table[K, R], name string, kind JoinKind, options ...JoinOption) Keyed[K, Pair[L, R]] {
	return addTableJoin(s, table, &flow.Node{Kind: "table join", Name: name}, kind, options, func(config join.Config, slots *slots[L, R]) {
		current := join.NewCurrent(config, func(key []byte) bool {
			return slots.findIn(versionsOf[R](config.Step, int(join.Right)), key)
		})
		slots.accept(config.Step, func(side join.Side, meta *flow.Meta) {
			if side == join.Left {
				current.Take(meta)
			}
		})
	})
}

// JoinTableAsOf is [JoinTable] with the value that the key had at the record's time. Each record waits until the
// watermarks of the stream and the table have passed it, and one that is behind them is dropped as late. A table that
// is idle holds nothing back.
func JoinTableAsOf[K, L, R any](s Keyed[K, L], table Table[K, R], name string, kind JoinKind, options ...JoinOption) Keyed[K, Pair[L, R]] {
	return addTableJoin(s, table, &flow.Node{Kind: "temporal join", Name: name}, kind, options, func(config join.Config, slots *slots[L, R]) {
		versions := newVersions(config.Step, slots.rightValues)
		apply := func(meta *flow.Meta) {
			switch current, found := versions.Get(meta.Key); {
			case found && current.time > meta.Time: // a late change that a newer one has overtaken
			case meta.Retraction:
				versions.Delete(meta.Key)
			default:
				versions.Put(meta.Key, version[R]{meta.Time, slots.right})
			}
		}
		find := func(key []byte) bool { return slots.findIn(versions, key) }
		slots.accept(config.Step, join.NewTemporal(config, find, apply).Take)
	})
}

// JoinTables returns the table of the pairs of each key's values in two tables. It follows every change of either.
func JoinTables[K, L, R any](left Table[K, L], right Table[K, R], name string, kind JoinKind) Table[K, Pair[L, R]] {
	node := &flow.Node{Kind: "join of tables", Name: name, Inputs: []flow.Port{left.writes(), right.writes()}}
	keeps := kind.keeps()
	joined := addTable(pairsOf(left.changes, right.changes, node, kind), node, func(step *flow.Step, write flow.Emit[Pair[L, R]]) {
		var out flow.Meta
		refresh := func(changed join.Side, meta *flow.Meta) {
			l, hasLeft := versionsOf[L](step, int(join.Left)).Get(meta.Key)
			r, hasRight := versionsOf[R](step, int(join.Right)).Get(meta.Key)
			if changed == join.Left && !hasRight && !keeps[join.Left] || changed == join.Right && !hasLeft && !keeps[join.Right] {
				return // the key had no pair, and has none
			}
			out = *meta
			paired := hasLeft && (hasRight || keeps[join.Left]) || hasRight && keeps[join.Right]
			out.Retraction = !paired
			if hasLeft {
				out.Time = max(out.Time, l.time)
			}
			if hasRight {
				out.Time = max(out.Time, r.time)
			}
			write(&out, Pair[L, R]{l.value, r.value, hasLeft, hasRight})
		}
		flow.Accept(step, int(join.Left), func(meta *flow.Meta, _ L) { refresh(join.Left, meta) })
		flow.Accept(step, int(join.Right), func(meta *flow.Meta, _ R) { refresh(join.Right, meta) })
	})
	node.Layout["kind"] = string(kind)
	return joined
}

// pairsOf checks that two sides can be joined, and returns what their join will be, but for its port.
func pairsOf[K, L, R any](left Keyed[K, L], right Keyed[K, R], node *flow.Node, kind JoinKind) Keyed[K, Pair[L, R]] {
	p := left.stream.pipeline
	if kind != InnerJoin && kind.keeps() == [2]bool{} {
		p.graph.Refuse("%v is of the unknown kind %q", node, kind)
	}
	if l, r := left.keys.Name(), right.keys.Name(); l != r {
		p.graph.Refuse("%v has keys in %s on its left and in %s on its right, which would never be equal", node, l, r)
	}
	node.Joins = true
	return Keyed[K, Pair[L, R]]{
		stream: Stream[Pair[L, R]]{pipeline: p}, keys: left.keys, values: pairCodec(left.values, right.values), local: left.local && right.local,
	}
}

// addJoin completes the node of a join that emits a stream. Each task calls wire once.
func addJoin[K, L, R any](left Keyed[K, L], right Keyed[K, R], node *flow.Node, kind JoinKind, options []JoinOption, wire func(join.Config, *slots[L, R])) Keyed[K, Pair[L, R]] {
	pairs, graph := pairsOf(left, right, node, kind), &left.stream.pipeline.graph
	var config joinConfig
	for _, option := range options {
		option(&config)
	}
	condition, fits := config.condition.(func(L, R) (bool, error))
	if config.condition != nil && !fits {
		graph.Refuse("%v needs a %T for Matching, but has a %T", node, condition, config.condition)
	}
	node.Stateful, node.Inputs = true, []flow.Port{left.stream.port, right.stream.port}
	node.Layout["keys"], node.Layout["left"], node.Layout["right"] = left.keys.Name(), left.values.Name(), right.values.Name()
	node.Build = func(step *flow.Step) {
		s := &slots[L, R]{leftValues: left.values, rightValues: right.values, condition: condition, emit: flow.Output[Pair[L, R]](step, 0)}
		wire(join.Config{Step: step, Slots: s, Keeps: kind.keeps()}, s)
	}
	pairs.stream.port = graph.Add(node)
	return pairs
}

func addTableJoin[K, L, R any](s Keyed[K, L], table Table[K, R], node *flow.Node, kind JoinKind, options []JoinOption, wire func(join.Config, *slots[L, R])) Keyed[K, Pair[L, R]] {
	if kind.keeps()[join.Right] {
		s.stream.pipeline.graph.Refuse("%v must be an InnerJoin or a LeftJoin: for a table's unmatched values, use Join with its Changes", node)
	}
	refuseRetractions(s, node)
	node.Absorbs, node.Layout = true, map[string]string{}
	writes := table.changes
	writes.stream.port = table.writes()
	return addJoin(s, writes, node, kind, options, wire)
}

func refuseRetractions[K, T any](s Keyed[K, T], node *flow.Node) {
	if s.stream.port.Node.Retracts {
		s.stream.pipeline.graph.Refuse("%v reads a stream with retractions, and does not keep what it would need to undo its pairs: use Join", node)
	}
}
