package stream_test

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

var inPlace = stream.AlreadyPartitioned()

// wantPairs takes the output of writePairs, in which "not " marks a retraction.
func wantPairs(t *testing.T, d *stream.Driver, want ...string) {
	t.Helper()
	var got []string
	for _, record := range stream.Output(d, "out", stream.String()) {
		if record.Retraction {
			record.Value = "not " + record.Value
		}
		got = append(got, record.Value)
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func wantLateAndBad(t *testing.T, d *stream.Driver, wantLate, wantBad int64) {
	t.Helper()
	if late, bad := d.Dropped(); late != wantLate || bad != wantBad {
		t.Fatalf("%d records were late and %d bad, want %d and %d", late, bad, wantLate, wantBad)
	}
}

func sendItem(d *stream.Driver, topic, key string, n int, at int64) {
	i := item{Key: key, N: n, At: at}
	stream.SendRecord(d, topic, itemCodec, stream.Record[item]{Key: []byte(key), Value: i, Time: i.at()})
}

func setBothWatermarks(d *stream.Driver, at int64) {
	for _, topic := range joinSides {
		d.SetWatermark(topic, time.UnixMilli(at))
	}
}

func TestARecordIsUnmatchedOnlyOnceNoMatchCanCome(t *testing.T) {
	p := stream.New("joins")
	writePairs(stream.JoinWithin(itemsOf(p, "left", inPlace), itemsOf(p, "right", inPlace), "join", stream.OuterJoin, 5*time.Millisecond, 10*time.Millisecond))
	d := stream.NewDriver(t, p, graphNoon)
	sendItem(d, "left", "a", 1, 100)
	sendItem(d, "left", "b", 2, 100)
	sendItem(d, "right", "c", 3, 100)
	setBothWatermarks(d, 105)
	wantPairs(t, d)
	setBothWatermarks(d, 106)
	wantPairs(t, d, "- c3@100")
	setBothWatermarks(d, 110)
	sendItem(d, "right", "b", 4, 109)
	wantLateAndBad(t, d, 1, 0)
	sendItem(d, "right", "a", 5, 110)
	wantPairs(t, d, "a1@100 a5@110")
	d.SetWatermark("left", time.UnixMilli(500))
	wantPairs(t, d)
	d.SetWatermark("right", time.UnixMilli(111))
	wantPairs(t, d, "b2@100 -")
}

func TestAPairHasTheLeftHeadersWhicheverCameFirst(t *testing.T) {
	p := stream.New("joins")
	writePairs(stream.Join(itemsOf(p, "left", inPlace), itemsOf(p, "right", inPlace), "join", stream.InnerJoin))
	d := stream.NewDriver(t, p, graphNoon)
	for _, topic := range []string{"right", "left", "right"} {
		stream.SendRecord(d, topic, itemCodec, stream.Record[item]{Value: item{At: 1}, Headers: []stream.Header{{Key: "from", Value: []byte(topic)}}})
		d.Restart()
	}
	var got []stream.Header
	for _, record := range stream.Output(d, "out", stream.String()) {
		got = append(got, record.Headers...)
	}
	if left := (stream.Header{Key: "from", Value: []byte("left")}); !reflect.DeepEqual(got, []stream.Header{left, left}) {
		t.Fatalf("the headers are %s", got)
	}
}

func TestAStreamCanBeJoinedWithItself(t *testing.T) {
	p := stream.New("joins")
	items := itemsOf(p, "left", inPlace)
	writePairs(stream.JoinWithin(items, items, "join", stream.InnerJoin, -time.Microsecond, time.Second))
	d := stream.NewDriver(t, p, graphNoon)
	sendItem(d, "left", "a", 1, 105)
	sendItem(d, "left", "a", 2, 100)
	sendItem(d, "left", "a", 3, 110)
	wantPairs(t, d, "a2@100 a1@105", "a1@105 a3@110", "a2@100 a3@110")
}

func TestARetractionFindsARecordStoredBeforeItsTypeGrew(t *testing.T) {
	type grown struct {
		item
		Extra int
	}
	before := stream.New("joins")
	writePairs(stream.Join(itemsOf(before, "left", inPlace), itemsOf(before, "right", inPlace), "join", stream.LeftJoin))
	rig := stream.NewJoinRig(t, before, graphNoon, false)
	sendItem(rig.Driver, "left", "a", 1, 1)
	sendItem(rig.Driver, "right", "a", 2, 1)
	wantPairs(t, rig.Driver, "a1@1 -", "not a1@1 -", "a1@1 a2@1")

	after := stream.New("joins")
	right := stream.KeyBy(stream.From(after, "right", stream.JSON[grown](), stream.Retractions()), "right", grown.key, inPlace)
	stream.Map(stream.Join(itemsOf(after, "left", inPlace), right, "join", stream.LeftJoin).Stream(), func(p stream.Pair[item, grown]) string {
		return pairText(itemPair{Left: p.Left, Right: p.Right.item, HasLeft: p.HasLeft, HasRight: p.HasRight})
	}).To("out", stream.String())
	rig.Redeploy(after)
	stream.SendRecord(rig.Driver, "right", itemCodec, stream.Record[item]{Value: item{Key: "a", N: 2, At: 1}, Retraction: true})
	wantPairs(t, rig.Driver, "not a1@1 a2@1", "a1@1 -")
}

func TestAHotKeyWritesLittleForEachRecord(t *testing.T) {
	const records, perCommit, maxBytesEach = 100_000, 50, 250
	for name, join := range map[string]func(l, r stream.Keyed[string, item]) stream.Keyed[string, itemPair]{
		"Join": func(l, r stream.Keyed[string, item]) stream.Keyed[string, itemPair] {
			return stream.Join(l, r, "join", stream.InnerJoin)
		},
		"JoinWithin": func(l, r stream.Keyed[string, item]) stream.Keyed[string, itemPair] {
			return stream.JoinWithin(l, r, "join", stream.OuterJoin, time.Hour, time.Hour)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, seen := stream.New("joins"), map[int]int{}
			stream.Map(join(itemsOf(p, "left", inPlace), itemsOf(p, "right", inPlace)).Stream(), func(p itemPair) int { seen[p.Left.N]++; return 0 })
			rig := stream.NewJoinRig(t, p, graphNoon, false)
			for n := range records {
				if rig.Feed(arrival{item: item{Key: "hot", N: n, At: 1 + int64(n)}}.record()); n%perCommit == 0 {
					rig.Commit()
				}
			}
			sendItem(rig.Driver, "right", "hot", 0, 1)
			if len(seen) != records || seen[records-1] != 1 {
				t.Errorf("%d of %d records were paired", len(seen), records)
			}
			if each := rig.StateBytesWritten / records; each > maxBytesEach {
				t.Errorf("each record wrote %d bytes of state", each)
			}
		})
	}
}

func TestManyWaitingRecordsAreJoinedInOrderOverSeveralCommits(t *testing.T) {
	const records = 5000
	for _, join := range []func(stream.Keyed[string, item], stream.Table[string, item], string, stream.JoinKind, ...stream.JoinOption) stream.Keyed[string, itemPair]{
		stream.JoinTable[string, item, item], stream.JoinTableAsOf[string, item, item],
	} {
		p := stream.New("joins")
		writePairs(join(itemsOf(p, "left", inPlace), itemTable(p, "right", inPlace), "join", stream.InnerJoin))
		rig := stream.NewJoinRig(t, p, graphNoon, false)
		var want []string
		for n := range records {
			rig.Feed(arrival{item: item{Key: "a", N: n, At: 100}}.record())
			want = append(want, fmt.Sprintf("a%d@100 a0@50", n))
		}
		sendItem(rig.Driver, "right", "a", 0, 50)
		setBothWatermarks(rig.Driver, 200)
		wantPairs(t, rig.Driver)
		if commits := rig.LoadAndCrash("right"); commits < 3 {
			t.Errorf("it took %d commits", commits)
		}
		wantPairs(t, rig.Driver, want...)
	}
}

func TestAQuietTableDoesNotStallTheNextStep(t *testing.T) {
	p := stream.New("joins")
	pairs := stream.JoinTable(itemsOf(p, "left", inPlace), itemTable(p, "table", inPlace), "join", stream.LeftJoin)
	next := stream.JoinWithin(pairs, itemsOf(p, "right", inPlace), "next", stream.LeftJoin, 0, 0)
	stream.Map(next.Stream(), func(p stream.Pair[itemPair, item]) string { return pairText(p.Left) }).To("out", stream.String())
	d := stream.NewDriver(t, p, graphNoon)
	sendItem(d, "table", "a", 1, 1)
	sendItem(d, "left", "a", 2, 100)
	d.Restart()
	setBothWatermarks(d, 101)
	wantPairs(t, d, "a2@100 a1@1")
}

func TestATemporalJoinWaitsForAQuietTableOnlyUntilItIsIdle(t *testing.T) {
	p := stream.New("joins")
	writePairs(stream.JoinTableAsOf(itemsOf(p, "left", inPlace, stream.IdleAfter(0)), itemTable(p, "right", inPlace), "join", stream.LeftJoin))
	d := stream.NewDriver(t, p, graphNoon)
	sendItem(d, "right", "a", 1, 50)
	sendItem(d, "left", "a", 2, 100)
	d.SetWatermark("left", time.UnixMilli(200))
	wantPairs(t, d)
	d.SetClock(graphNoon.Add(time.Minute))
	wantPairs(t, d, "a2@100 a1@50")

	sendItem(d, "left", "a", 3, 199)
	wantLateAndBad(t, d, 1, 0)
	sendItem(d, "left", "a", 4, 200)
	sendItem(d, "right", "a", 5, 70) // late, but the newest
	sendItem(d, "right", "a", 6, 60)
	d.End()
	wantPairs(t, d, "a4@200 a5@70")
}

func TestAJoinThatARedeployAddsSeesTheWholeTable(t *testing.T) {
	before := stream.New("joins")
	itemTable(before, "right", inPlace)
	rig := stream.NewJoinRig(t, before, graphNoon, false)
	sendItem(rig.Driver, "right", "a", 1, 1)
	rig.Load("right")

	after := stream.New("joins")
	writePairs(stream.JoinTable(itemsOf(after, "left", inPlace), itemTable(after, "right", inPlace), "join", stream.InnerJoin))
	rig.Redeploy(after)
	sendItem(rig.Driver, "left", "a", 2, 2)
	wantPairs(t, rig.Driver, "a2@2 a1@1")
}

func TestAFailingConditionDeadLettersARecordThatWaited(t *testing.T) {
	p := stream.New("joins")
	p.DeadLetters("dead")
	failing := stream.Matching(func(_, _ item) (bool, error) { return true, errors.New("no") })
	writePairs(stream.JoinTable(itemsOf(p, "left", inPlace), itemTable(p, "right", inPlace), "join", stream.LeftJoin, failing))
	rig := stream.NewJoinRig(t, p, graphNoon, false)
	sendItem(rig.Driver, "left", "a", 1, 1)
	sendItem(rig.Driver, "right", "a", 2, 2)
	rig.Load("right")
	wantPairs(t, rig.Driver, "a1@1 -")
	wantWritten(t, rig.Driver, "dead", itemCodec, item{Key: "a", N: 1, At: 1})
}

// quantities refuses its zero value, as a schema with a required field does.
type quantities struct{}

func (quantities) Name() string { return "quantity" }
func (quantities) Append(dst []byte, n int) ([]byte, error) {
	if n == 0 {
		return nil, errors.New("a quantity cannot be zero")
	}
	return fmt.Append(dst, n), nil
}
func (quantities) Decode(data []byte) (int, error) { return strconv.Atoi(string(data)) }

func TestATableOfATopicReplacesAndDeletes(t *testing.T) {
	type place struct{ Shop, Shelf int }
	p := stream.New("joins")
	p.SkipBadRecords(nil)
	topic := "stock." + fmt.Sprintf("%0200d", 1)
	stock := stream.FromTable[place, int](p, topic, stream.JSON[place](), quantities{}, stream.WithCodec[int](quantities{}), stream.Parallelism(4))
	stream.Map(stock.Changes().Stream(), strconv.Itoa).To("out", stream.String())
	d := stream.NewDriver(t, p, graphNoon)
	set := func(key []byte, n int) {
		stream.SendRecord[int](d, topic, quantities{}, stream.Record[int]{Key: key, Value: n})
	}
	want := func(want int) {
		t.Helper()
		if got, found := stream.Lookup(d, stock, place{1, 2}); got != want || found != (want != 0) {
			t.Fatalf("the table has %d, %t; want %d", got, found, want)
		}
	}
	set([]byte(`{"Shop":1,"Shelf":2}`), 5)
	d.Restart()
	set([]byte(`{ "Shelf": 2, "Shop": 1 }`), 7)
	want(7)
	d.SendTombstone(topic, []byte(`{"Shop": 1, "Shelf": 2}`))
	d.SendTombstone(topic, []byte(`{"Shop": 9}`))
	want(0)
	wantPairs(t, d, "5", "not 5", "7", "not 7")
	wantLateAndBad(t, d, 0, 0)
	set(nil, 1)
	set([]byte("{"), 1)
	wantLateAndBad(t, d, 0, 2)
	wantPairs(t, d)
}

func TestMistakesInAJoinAreNamed(t *testing.T) {
	type keyed = stream.Keyed[string, item]
	for want, declare := range map[string]func(l keyed, table stream.Table[string, item]){
		`unknown kind "cross"`: func(l keyed, _ stream.Table[string, item]) { stream.Join(l, l, "join", "cross") },
		"can match nothing": func(l keyed, _ stream.Table[string, item]) {
			stream.JoinWithin(l, l, "join", stream.InnerJoin, -time.Hour, time.Minute)
		},
		`interval join "join" reads a stream with retractions`: func(l keyed, table stream.Table[string, item]) {
			stream.JoinWithin(l, table.Changes(), "join", stream.InnerJoin, 0, 0)
		},
		`table join "join" reads a stream with retractions`: func(l keyed, table stream.Table[string, item]) {
			stream.JoinTable(stream.Join(l, l, "outer", stream.OuterJoin), table, "join", stream.InnerJoin)
		},
		"must be an InnerJoin or a LeftJoin": func(l keyed, table stream.Table[string, item]) {
			stream.JoinTableAsOf(l, table, "join", stream.OuterJoin)
		},
		"for Matching, but has a func(int, int)": func(l keyed, _ stream.Table[string, item]) {
			stream.Join(l, l, "join", stream.InnerJoin, stream.Matching(func(_, _ int) (bool, error) { return true, nil }))
		},
		"keys in bytes on its left and in json on its right": func(l keyed, _ stream.Table[string, item]) {
			stream.Join(l, l.WithKeyCodec(stream.JSON[string]()), "join", stream.InnerJoin)
		},
		"1 partitions on one side and 2 on the other": func(l keyed, _ stream.Table[string, item]) {
			stream.Join(l, stream.KeyBy(l.Stream(), "wide", item.key, stream.Parallelism(2)), "join", stream.InnerJoin)
		},
	} {
		p := stream.New("joins")
		declare(itemsOf(p, "left", inPlace), itemTable(p, "right", inPlace))
		wantDriverFailure(t, p, func(*stream.Driver) {}, want)
	}
}

func TestAnAggregatesPanesCanBeATable(t *testing.T) {
	p := stream.New("joins")
	panes := stream.Aggregate(itemsOf(p, "right", inPlace), "count", stream.Global().Trigger(stream.AfterCount(1)).Retracting(), stream.Count[item]())
	counts := stream.KeyBy(panes, "counts", func(p stream.Pane[string, int64]) string { return p.Key }, inPlace).Table("counts")
	stream.Map(stream.JoinTable(itemsOf(p, "left", inPlace), counts, "join", stream.InnerJoin).Stream(),
		func(p stream.Pair[item, stream.Pane[string, int64]]) string { return fmt.Sprint(p.Right.Value) }).To("out", stream.String())
	d := stream.NewDriver(t, p, graphNoon)
	for _, topic := range []string{"left", "right", "left", "right", "right", "left"} {
		sendItem(d, topic, "a", 0, 1)
		d.Restart()
	}
	wantPairs(t, d, "1", "3")
}
