package stream_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream"
)

// item is a record of either side of a join. At is in milliseconds.
type item struct {
	Key string
	N   int
	At  int64
	Pad string `json:",omitempty"`
}

type itemPair = stream.Pair[item, item]

func (i item) key() string   { return i.Key }
func (i item) at() time.Time { return time.UnixMilli(i.At) }

var (
	itemCodec = stream.JSON[item]()
	joinKinds = []stream.JoinKind{stream.InnerJoin, stream.LeftJoin, stream.RightJoin, stream.OuterJoin}
	joinSides = [2]string{"left", "right"}
)

const joinDelayMillis = 20

func itemsOf(p *stream.Pipeline, topic string, layout stream.RepartitionOption, options ...stream.SourceOption) stream.Keyed[string, item] {
	options = append(options, stream.EventTime(item.at, joinDelayMillis*time.Millisecond))
	return stream.KeyBy(stream.From(p, topic, itemCodec, options...), topic, item.key, layout)
}

func itemTable(p *stream.Pipeline, topic string, layout stream.RepartitionOption) stream.Table[string, item] {
	return stream.FromTable(p, topic, stream.String(), itemCodec, layout, stream.IngestionTime(joinDelayMillis*time.Millisecond))
}

func pairText(p itemPair) string {
	side := func(i item, has bool) string {
		if !has && i == (item{}) {
			return "-"
		}
		return fmt.Sprintf("%s%d@%d", i.Key, i.N, i.At)
	}
	return side(p.Left, p.HasLeft) + " " + side(p.Right, p.HasRight)
}

func writePairs(pairs stream.Keyed[string, itemPair]) {
	stream.Map(pairs.Stream(), pairText).To("out", stream.String())
}

// arrival is a record on its way to a side's topic. For a table, gone makes it a tombstone.
type arrival struct {
	side int
	item item
	gone bool
}

func (a arrival) record() *kgo.Record {
	value, _ := itemCodec.Append(nil, a.item)
	return &kgo.Record{Topic: joinSides[a.side], Key: []byte(a.item.Key), Value: value, Timestamp: a.item.at()}
}

func (a arrival) tableRecord() *kgo.Record {
	record := a.record()
	if a.gone {
		record.Value = nil
	}
	return record
}

// joinTrial is one seeded run, and the sum of its output.
type joinTrial struct {
	*rand.Rand
	t       *testing.T
	name    string
	kind    stream.JoinKind
	layout  stream.RepartitionOption
	test    func(l, r item) bool
	options []stream.JoinOption
	rig     *stream.JoinRig
	net     map[string]int
}

func forJoinTrials(t *testing.T, kinds []stream.JoinKind, run func(*joinTrial, *stream.Pipeline)) {
	t.Parallel()
	for _, kind := range kinds {
		for seed := range uint64(12) {
			trial := &joinTrial{
				Rand: rand.New(rand.NewPCG(seed, uint64(len(kind)))), t: t, name: fmt.Sprintf("%s join, seed %d", kind, seed), kind: kind,
				layout: stream.AlreadyPartitioned(), test: func(_, _ item) bool { return true }, net: map[string]int{},
			}
			if seed%3 == 0 {
				trial.layout = stream.Parallelism(3)
			}
			if seed%2 == 0 {
				trial.test = func(l, r item) bool { return (l.N+r.N)%3 == 0 }
				trial.options = append(trial.options, stream.Matching(func(l, r item) (bool, error) { return trial.test(l, r), nil }))
			}
			run(trial, stream.New("joins"))
		}
	}
}

func (j *joinTrial) item(at int64) item {
	i := item{Key: []string{"a", "a", "a", "aa", "b", ""}[j.IntN(6)], N: j.IntN(6), At: at}
	if i.N == 5 {
		i.Pad = strings.Repeat("x", 1100) // too big for its key's cell
	}
	return i
}

// arrivals returns records in an order in which none is later than the delay allows on its side.
func (j *joinTrial) arrivals() []arrival {
	type delayed struct {
		arrival
		at int64
	}
	var all []delayed
	span, skew := 20+j.Int64N(300), j.Int64N(200)-100
	for range 100 {
		a := arrival{side: j.IntN(2), item: j.item(1000 + j.Int64N(span))}
		all = append(all, delayed{a, a.item.At + j.Int64N(joinDelayMillis+1) + skew*int64(a.side)})
	}
	slices.SortStableFunc(all, func(a, b delayed) int { return cmp.Compare(a.at, b.at) })
	var arrivals []arrival
	for _, d := range all {
		arrivals = append(arrivals, d.arrival)
	}
	return arrivals
}

func (j *joinTrial) commit() {
	j.rig.Commit()
	if late, bad := j.rig.Dropped(); late != 0 || bad != 0 {
		j.t.Fatalf("%s: %d records were late, and %d bad", j.name, late, bad)
	}
}

func (j *joinTrial) sometimesCommitOrRestart() (committed bool) {
	if committed = j.IntN(3) == 0; committed {
		if j.commit(); j.IntN(4) == 0 {
			j.rig.Restart()
		}
	}
	return committed
}

// want checks all the output so far, less its retractions.
func (j *joinTrial) want(want map[string]int) {
	j.t.Helper()
	j.commit()
	for _, record := range stream.Output(j.rig.Driver, "out", stream.String()) {
		text := fmt.Sprintf("%s: %s at %d", record.Key, record.Value, record.Time.UnixMilli())
		if !record.Retraction {
			j.net[text]++
		} else if j.net[text]--; j.net[text] == 0 {
			delete(j.net, text)
		} else if j.net[text] < 0 {
			j.t.Fatalf("%s: %q is retracted, but was not emitted", j.name, text)
		}
	}
	if !maps.Equal(j.net, want) {
		j.t.Fatalf("%s:\n got %v\nwant %v", j.name, j.net, want)
	}
}

func (j *joinTrial) wantStateKeys(step string, want int) {
	j.t.Helper()
	if keys := j.rig.StateKeys(step); keys != want {
		j.t.Fatalf("%s: %d keys are left in the state, want %d", j.name, keys, want)
	}
}

func countPair(into map[string]int, key string, pair itemPair, at int64) {
	into[fmt.Sprintf("%s: %s at %d", key, pairText(pair), at)]++
}

func (j *joinTrial) nestedLoops(sides [2][]item, test func(l, r item) bool) map[string]int {
	result, rightMatched := map[string]int{}, map[int]bool{}
	for _, l := range sides[0] {
		matched := false
		for i, r := range sides[1] {
			if l.Key == r.Key && test(l, r) {
				matched, rightMatched[i] = true, true
				countPair(result, l.Key, itemPair{Left: l, Right: r, HasLeft: true, HasRight: true}, max(l.At, r.At))
			}
		}
		if !matched && (j.kind == stream.LeftJoin || j.kind == stream.OuterJoin) {
			countPair(result, l.Key, itemPair{Left: l, HasLeft: true}, l.At)
		}
	}
	for i, r := range sides[1] {
		if !rightMatched[i] && (j.kind == stream.RightJoin || j.kind == stream.OuterJoin) {
			countPair(result, r.Key, itemPair{Right: r, HasRight: true}, r.At)
		}
	}
	return result
}

// probe adds what a record of a stream gives when the table's value is version, which may be nil.
func (j *joinTrial) probe(into map[string]int, l item, version *arrival) {
	if version != nil && !version.gone && j.test(l, version.item) {
		countPair(into, l.Key, itemPair{Left: l, Right: version.item, HasLeft: true, HasRight: true}, l.At)
	} else if j.kind == stream.LeftJoin {
		countPair(into, l.Key, itemPair{Left: l, HasLeft: true}, l.At)
	}
}

// countLatePairs adds a step that counts a pair as late if the earlier of its times is behind the watermark.
func countLatePairs(pairs stream.Keyed[string, itemPair], earlier bool) {
	dated := stream.MapRecord(pairs.Stream(), func(r stream.Record[itemPair]) (stream.Record[item], error) {
		if earlier && r.Value.HasLeft && r.Value.HasRight {
			r.Time = time.UnixMilli(min(r.Value.Left.At, r.Value.Right.At))
		}
		return stream.Record[item]{Time: r.Time}, nil
	})
	keyed := stream.KeyBy(dated, "dated", item.key, stream.AlreadyPartitioned())
	none := stream.KeyBy(dated.Filter(func(item) bool { return false }), "none", item.key, stream.AlreadyPartitioned())
	stream.JoinWithin(keyed, none, "next", stream.InnerJoin, 0, 0)
}

func TestJoinWithinEqualsNestedLoops(t *testing.T) {
	forJoinTrials(t, joinKinds, func(j *joinTrial, p *stream.Pipeline) {
		before := j.Int64N(60) - 25
		after := j.Int64N(40) - before
		pairs := stream.JoinWithin(itemsOf(p, "left", j.layout), itemsOf(p, "right", j.layout), "join", j.kind,
			time.Duration(before)*time.Millisecond, time.Duration(after)*time.Millisecond, j.options...)
		writePairs(pairs)
		countLatePairs(pairs, true)
		bounded := j.IntN(5) == 0
		j.rig = stream.NewJoinRig(j.t, p, graphNoon, bounded)
		var sides [2][]item
		for _, a := range j.arrivals() {
			sides[a.side] = append(sides[a.side], a.item)
			j.rig.Feed(a.record())
			j.sometimesCommitOrRestart()
		}
		if bounded {
			j.rig.End()
		}
		for _, topic := range joinSides {
			j.rig.SetWatermark(topic, time.UnixMilli(2000))
		}
		j.want(j.nestedLoops(sides, func(l, r item) bool { return l.At-before <= r.At && r.At <= l.At+after && j.test(l, r) }))
		j.wantStateKeys("join", 0)
	})
}

func TestJoinAlwaysEqualsNestedLoopsOverWhatIsNotRetracted(t *testing.T) {
	forJoinTrials(t, joinKinds, func(j *joinTrial, p *stream.Pipeline) {
		left, right := itemsOf(p, "left", j.layout, stream.Retractions()), itemsOf(p, "right", j.layout, stream.Retractions())
		writePairs(stream.Join(left, right, "join", j.kind, j.options...))
		j.rig = stream.NewJoinRig(j.t, p, graphNoon, false)
		var sides [2][]item
		for n := 0; n < 80 || len(sides[0])+len(sides[1]) > 0; n++ {
			a := arrival{side: j.IntN(2), item: j.item(1 + j.Int64N(2))}
			if a.gone = n >= 80 || j.IntN(3) == 0; !a.gone {
				sides[a.side] = append(sides[a.side], a.item)
			} else if len(sides[a.side]) > 0 && j.IntN(8) > 0 { // otherwise it may retract what never came
				a.item = sides[a.side][j.IntN(len(sides[a.side]))]
			}
			record := a.record()
			if a.gone {
				record.Headers = []stream.Header{{Key: "sillage-retraction"}}
				if i := slices.Index(sides[a.side], a.item); i >= 0 {
					sides[a.side] = slices.Delete(sides[a.side], i, i+1)
				}
			}
			if j.rig.Feed(record); j.sometimesCommitOrRestart() {
				j.want(j.nestedLoops(sides, j.test))
			}
		}
		j.want(nil)
		j.wantStateKeys("join", 0)
	})
}

func TestJoinTableNeverMeetsAHalfReadTable(t *testing.T) {
	forJoinTrials(t, joinKinds[:2], func(j *joinTrial, p *stream.Pipeline) {
		pairs := stream.JoinTable(itemsOf(p, "left", j.layout), itemTable(p, "right", j.layout), "join", j.kind, j.options...)
		writePairs(pairs)
		countLatePairs(pairs, false)
		bounded, arrivals, loadedAt := j.IntN(3) == 0, j.arrivals(), j.IntN(100)
		j.rig = stream.NewJoinRig(j.t, p, graphNoon, bounded)
		table, want := map[string]*arrival{}, map[string]int{}
		var waiting []item
		release := func() {
			for _, l := range waiting {
				j.probe(want, l, table[l.Key])
			}
			waiting = nil
		}
		for n, a := range arrivals {
			if a.side == 0 {
				waiting = append(waiting, a.item)
			} else {
				a.gone, table[a.item.Key] = j.IntN(4) == 0, &a
			}
			j.rig.Feed(a.tableRecord())
			if j.commit(); n >= loadedAt && !bounded {
				j.rig.Load("right")
				release()
			}
			if j.want(want); j.IntN(10) == 0 {
				j.rig.Crash()
			}
		}
		j.rig.End()
		release()
		j.want(want)
		j.wantStateKeys("join", 0)
	})
}

func TestJoinTableAsOfMeetsTheVersionOfEachTime(t *testing.T) {
	forJoinTrials(t, joinKinds[:2], func(j *joinTrial, p *stream.Pipeline) {
		pairs := stream.JoinTableAsOf(itemsOf(p, "left", j.layout), itemTable(p, "right", j.layout), "join", j.kind, j.options...)
		writePairs(pairs)
		countLatePairs(pairs, false)
		j.rig = stream.NewJoinRig(j.t, p, graphNoon, j.IntN(5) == 0)
		arrivals := j.arrivals()
		for i := range arrivals {
			arrivals[i].gone = arrivals[i].side == 1 && j.IntN(4) == 0
			j.rig.Feed(arrivals[i].tableRecord())
			j.sometimesCommitOrRestart()
		}
		j.rig.End()
		asOf := func(key string, at int64) (version *arrival) {
			for _, a := range arrivals {
				if a.side == 1 && a.item.Key == key && a.item.At <= at && (version == nil || a.item.At >= version.item.At) {
					version = &a
				}
			}
			return version
		}
		want, liveKeys := map[string]int{}, map[string]bool{}
		for _, a := range arrivals {
			if a.side == 0 {
				j.probe(want, a.item, asOf(a.item.Key, a.item.At))
			} else if !asOf(a.item.Key, 2000).gone {
				liveKeys[a.item.Key] = true
			}
		}
		j.want(want)
		j.wantStateKeys("join", len(liveKeys))
	})
}

func TestJoinTablesFollowsBothTables(t *testing.T) {
	forJoinTrials(t, joinKinds, func(j *joinTrial, p *stream.Pipeline) {
		joined := stream.JoinTables(itemTable(p, "left", j.layout), itemTable(p, "right", j.layout), "join", j.kind)
		undated := stream.MapRecord(joined.Changes().Stream(), func(r stream.Record[itemPair]) (stream.Record[string], error) {
			return stream.Record[string]{Key: r.Key, Value: pairText(r.Value), Time: time.UnixMilli(1)}, nil
		})
		undated.To("out", stream.String())
		j.rig = stream.NewJoinRig(j.t, p, graphNoon, false)
		tables := [2]map[string]item{{}, {}}
		for range 80 {
			a := arrival{side: j.IntN(2), item: j.item(1), gone: j.IntN(3) == 0}
			if tables[a.side][a.item.Key] = a.item; a.gone {
				delete(tables[a.side], a.item.Key)
			}
			if j.rig.Feed(a.tableRecord()); !j.sometimesCommitOrRestart() {
				continue
			}
			sides := [2][]item{slices.Collect(maps.Values(tables[0])), slices.Collect(maps.Values(tables[1]))}
			want := j.nestedLoops(sides, func(_, _ item) bool { return true })
			j.want(want)
			j.wantStateKeys("join", len(want))
			looked := map[string]int{}
			for _, key := range []string{"a", "aa", "b", ""} {
				if pair, found := stream.Lookup(j.rig.Driver, joined, key); found {
					countPair(looked, key, pair, 1)
				}
			}
			if !maps.Equal(looked, want) {
				j.t.Fatalf("%s: looked up %v, want %v", j.name, looked, want)
			}
		}
	})
}
