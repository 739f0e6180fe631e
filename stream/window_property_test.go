package stream_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sillage-io/sillage/stream"
)

var windowSeeds = flag.Uint64("window-seeds", 15, "seeds for each kind of window in the property tests")

// tick is an event of the property tests. Its times straddle 1970, and are so close that ties and edges are common.
type tick struct {
	ID     int
	Key    string
	Millis int64
	Closes bool
}

func (e tick) key() string  { return e.Key }
func (e tick) closes() bool { return e.Closes }

type tickSpan struct {
	Key        string
	Start, End int64
}

type tickPane = stream.Pane[string, []int]

func tickSpanOf[R any](pane stream.Pane[string, R]) tickSpan {
	if pane.End.IsZero() {
		return tickSpan{Key: pane.Key}
	}
	return tickSpan{pane.Key, pane.Start.UnixMilli(), pane.End.UnixMilli()}
}

// tickIDs gives a window's members, so a record in the wrong window cannot hide in a total.
var tickIDs = stream.Custom(stream.Fold[tick, []int, []int]{
	Name:   "ids",
	Add:    func(ids *[]int, e tick) error { *ids = append(*ids, e.ID); return nil },
	Merge:  func(ids, later *[]int) error { *ids = append(*ids, *later...); return nil },
	Result: func(ids *[]int) ([]int, error) { return slices.Sorted(slices.Values(*ids)), nil },
})

// tickWindows is a kind of window, with a plain computation of its members.
type tickWindows struct {
	size, every, offset, gap int64
	closable                 bool
}

var tickKinds = map[string]tickWindows{
	"fixed":          {size: 20, every: 20, offset: 7},
	"overlapping":    {size: 25, every: 10, offset: -3},
	"gapped":         {size: 7, every: 12},
	"sessions":       {gap: 8},
	"sessions until": {gap: 14, closable: true},
	"global":         {},
}

func tickMillis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }

func (k tickWindows) global() bool { return k == tickWindows{} }

func (k tickWindows) window() stream.Window {
	switch {
	case k.global():
		return stream.Global()
	case k.closable:
		return stream.SessionsUntil(tickMillis(k.gap), tick.closes)
	case k.gap > 0:
		return stream.Sessions(tickMillis(k.gap))
	}
	return stream.Hopping(tickMillis(k.size), tickMillis(k.every)).Offset(tickMillis(k.offset))
}

func (k tickWindows) batch(events []tick) map[tickSpan][]int {
	if k.gap > 0 {
		return k.batchOfSessions(events)
	}
	members := map[tickSpan][]int{}
	for _, e := range events {
		if k.global() {
			members[tickSpan{Key: e.Key}] = append(members[tickSpan{Key: e.Key}], e.ID)
			continue
		}
		for start := k.offset - 100*k.every; start <= e.Millis; start += k.every {
			if span := (tickSpan{e.Key, start, start + k.size}); e.Millis < span.End {
				members[span] = append(members[span], e.ID)
			}
		}
	}
	for _, ids := range members {
		slices.Sort(ids)
	}
	return members
}

func (k tickWindows) batchOfSessions(events []tick) map[tickSpan][]int {
	events = slices.SortedFunc(slices.Values(events), func(a, b tick) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Millis, b.Millis))
	})
	members := map[tickSpan][]int{}
	for len(events) > 0 {
		span, closed := tickSpan{events[0].Key, events[0].Millis, events[0].Millis + 1}, false
		var ids []int
		for ; len(events) > 0 && events[0].Key == span.Key && events[0].Millis < span.End; events = events[1:] {
			ids, span.End = append(ids, events[0].ID), events[0].Millis+k.gap
			if closed = closed || k.closable && events[0].Closes; closed {
				span.End = events[0].Millis + 1
			}
		}
		members[span] = slices.Sorted(slices.Values(ids))
	}
	return members
}

// tickRun is one seed's events, and the way that they arrive.
type tickRun struct {
	*rand.Rand
	t        *testing.T
	kind     tickWindows
	events   []tick
	lateness int64
	pipeline *stream.Pipeline
}

func forEachTickRun(t *testing.T, check func(*tickRun)) {
	t.Parallel()
	for name, kind := range tickKinds {
		for seed := range *windowSeeds {
			t.Run(fmt.Sprintf("%s/%d", name, seed), func(t *testing.T) {
				r := &tickRun{Rand: rand.New(rand.NewPCG(seed, 7)), t: t, kind: kind, pipeline: stream.New("ticks")}
				if !kind.global() {
					r.lateness = []int64{0, 5, 40, 400}[r.IntN(4)]
				}
				arrival, disorder := map[int]int64{}, []int64{1, 20, 60, 1000}[r.IntN(4)]
				for id := range 60 {
					e := tick{ID: id, Key: []string{"", "a", "ab"}[r.IntN(3)], Millis: r.Int64N(160) - 80, Closes: r.IntN(6) == 0}
					r.events, arrival[id] = append(r.events, e), e.Millis+r.Int64N(disorder)
				}
				slices.SortStableFunc(r.events, func(a, b tick) int { return cmp.Compare(arrival[a.ID], arrival[b.ID]) })
				check(r)
			})
		}
	}
}

func (r *tickRun) trigger() stream.Trigger {
	count, clock := stream.AfterCount(1+r.IntN(4)), stream.After(time.Duration(r.IntN(3))*time.Second)
	return []stream.Trigger{count, clock, stream.AnyOf(count, clock), stream.AllOf(count, clock)}[r.IntN(4)]
}

func (r *tickRun) triggered(w stream.Window) stream.Window {
	w = w.Lateness(tickMillis(r.lateness))
	if r.IntN(4) == 0 {
		return w.Trigger(r.trigger())
	}
	if r.IntN(3) > 0 {
		w = w.Early(r.trigger())
	}
	if r.lateness > 0 && r.IntN(2) == 0 {
		w = w.Late(r.trigger())
	}
	return w
}

// keyed takes the events several to a record, so that they share a commit.
func (r *tickRun) keyed() stream.Keyed[string, tick] {
	batches := stream.From(r.pipeline, "ticks", stream.JSON[[]tick](), stream.Watermarks(func([]tick) (time.Time, bool) { return time.Time{}, false }))
	events := stream.FlatMap(batches, func(batch []tick, emit func(tick)) error {
		for _, e := range batch {
			emit(e)
		}
		return nil
	})
	dated := stream.MapRecord(events, func(record stream.Record[tick]) (stream.Record[tick], error) {
		record.Time = time.UnixMilli(record.Value.Millis)
		return record, nil
	})
	return stream.KeyBy(dated, "by-key", tick.key, stream.Parallelism(1+r.IntN(2)))
}

// drive lets the watermark pass the events still to come by up to overtake, and returns the count of late records.
func (r *tickRun) drive(overtake int64) (d *stream.Driver, late int64) {
	now := windowNoon
	d = stream.NewDriver(r.t, r.pipeline, now)
	restart := func() {
		dropped, _ := d.Dropped()
		late += dropped
		d.Restart()
	}
	for rest := r.events; len(rest) > 0; {
		earliest := slices.MinFunc(rest, func(a, b tick) int { return cmp.Compare(a.Millis, b.Millis) }).Millis
		switch r.IntN(7) {
		case 0:
			restart()
		case 1:
			now = now.Add(time.Second)
			d.SetClock(now)
		case 2, 3:
			d.SetWatermark("ticks", time.UnixMilli(earliest+overtake-r.Int64N(2)*r.Int64N(10)))
		default:
			n := 1 + r.IntN(min(6, len(rest)))
			stream.Send(d, "ticks", stream.JSON[[]tick](), rest[:n])
			rest = rest[n:]
		}
	}
	if r.kind.global() || r.IntN(2) == 0 {
		d.End()
	} else {
		d.SetWatermark("ticks", time.UnixMilli(1000))
	}
	if left := stream.WindowState(d); len(left) > 0 {
		r.t.Errorf("state is left: %v", left)
	}
	restart()
	return d, late
}

func (r *tickRun) driveInTime() *stream.Driver {
	d, late := r.drive(r.lateness)
	if late != 0 {
		r.t.Errorf("%d records were late", late)
	}
	return d
}

func (r *tickRun) wantEqual(got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Errorf("got  %v\nwant %v", got, want)
	}
}

// standingPanes applies panes and retractions, and checks that each retraction repeats a pane that still stands.
func standingPanes[R any](t *testing.T, records []stream.Record[stream.Pane[string, R]]) map[tickSpan]R {
	t.Helper()
	standing := map[tickSpan][]stream.Record[stream.Pane[string, R]]{}
	for _, record := range records {
		span := tickSpanOf(record.Value)
		if !record.Retraction {
			standing[span] = append(standing[span], record)
			continue
		}
		i := slices.IndexFunc(standing[span], func(pane stream.Record[stream.Pane[string, R]]) bool {
			return reflect.DeepEqual(pane.Value, record.Value) && pane.Time.Equal(record.Time)
		})
		if i < 0 {
			t.Fatalf("%+v retracts none of %+v", record, standing[span])
		}
		standing[span] = slices.Delete(standing[span], i, i+1)
	}
	results := map[tickSpan]R{}
	for span, panes := range standing {
		if len(panes) > 1 {
			t.Fatalf("several panes stand for one window: %+v", panes)
		}
		if len(panes) == 1 {
			results[span] = panes[0].Value.Value
		}
	}
	return results
}

func keepRecords[T any](s stream.Stream[T]) *[]stream.Record[T] {
	var kept []stream.Record[T]
	stream.MapRecord(s, func(record stream.Record[T]) (stream.Record[T], error) {
		kept = append(kept, record)
		return record, nil
	})
	return &kept
}

func TestTheLastPanesAreTheBatchResultInAnyOrderOfArrival(t *testing.T) {
	forEachTickRun(t, func(r *tickRun) {
		records := keepRecords(stream.Aggregate(r.keyed(), "ids", r.triggered(r.kind.window()), tickIDs))
		r.driveInTime()
		got := map[tickSpan][]int{}
		for _, record := range *records {
			span := tickSpanOf(record.Value)
			if r.kind.gap > 0 { // a session's pane replaces those that it overlaps
				maps.DeleteFunc(got, func(old tickSpan, _ []int) bool {
					return old.Key == span.Key && old.Start < span.End && span.Start < old.End
				})
			}
			got[span] = record.Value.Value
		}
		r.wantEqual(got, r.kind.batch(r.events))
	})
}

func TestDiscardingPanesHoldEachRecordOnce(t *testing.T) {
	forEachTickRun(t, func(r *tickRun) {
		r.kind.closable = false
		records := keepRecords(stream.Aggregate(r.keyed(), "ids", r.triggered(r.kind.window()).Discarding(), tickIDs))
		r.driveInTime()
		got, want := map[tickSpan][]int{}, r.kind.batch(r.events)
		for _, record := range *records {
			span := tickSpanOf(record.Value)
			for whole := range want {
				if r.kind.gap > 0 && whole.Key == span.Key && whole.Start <= span.Start && span.End <= whole.End {
					span = whole
				}
			}
			got[span] = append(got[span], record.Value.Value...)
			slices.Sort(got[span])
		}
		r.wantEqual(got, want)
	})
}

func TestPanesAndRetractionsAddUpToTheBatchResultThroughASecondAggregation(t *testing.T) {
	forEachTickRun(t, func(r *tickRun) {
		panes := stream.Aggregate(r.keyed(), "ids", r.triggered(r.kind.window()).Retracting(), tickIDs)
		sizes := stream.KeyBy(stream.Map(panes, func(pane tickPane) int { return len(pane.Value) }), "all", func(int) string { return "all" })
		outer := tickWindows{size: 30, every: 15}
		if r.kind.global() {
			outer = r.kind
		}
		self := func(n int) int { return n }
		first := keepRecords(panes)
		sums := keepRecords(stream.Aggregate(sizes, "sum", r.triggered(outer.window()).Retracting(), stream.Sum(self)))
		least := keepRecords(stream.Aggregate(sizes, "min", r.triggered(outer.window()).Retracting(), stream.Min(self)))
		tops := keepRecords(stream.Aggregate(sizes, "top", r.triggered(outer.window()).Retracting(), stream.Top(3, cmp.Compare[int])))
		r.driveInTime()

		want := r.kind.batch(r.events)
		r.wantEqual(standingPanes(r.t, *first), want)
		for i, record := range *first {
			if !r.kind.global() && record.Time.UnixMilli() != record.Value.End.UnixMilli()-1 {
				r.t.Fatalf("%+v has the wrong time", record)
			}
			if record.Retraction && (*first)[i+1].Value.Key != record.Value.Key {
				r.t.Fatalf("%+v is not followed by its replacement", record)
			}
		}
		var results []tick
		for span, ids := range want {
			results = append(results, tick{ID: len(ids), Key: "all", Millis: span.End - 1})
		}
		wantSums, wantLeast, wantTops := map[tickSpan]int{}, map[tickSpan]int{}, map[tickSpan][]int{}
		for span, sizes := range outer.batch(results) {
			for _, size := range sizes {
				wantSums[span] += size
			}
			wantLeast[span] = sizes[0]
			slices.Reverse(sizes)
			wantTops[span] = sizes[:min(3, len(sizes))]
		}
		r.wantEqual(standingPanes(r.t, *sums), wantSums)
		r.wantEqual(standingPanes(r.t, *least), wantLeast)
		r.wantEqual(standingPanes(r.t, *tops), wantTops)
	})
}

func TestARecordIsEitherInTheResultOrInTheLateTopic(t *testing.T) {
	forEachTickRun(t, func(r *tickRun) {
		r.kind.size = min(r.kind.size, r.kind.every) // or a record could be late for only some of its windows
		records := keepRecords(stream.Aggregate(r.keyed(), "ids", r.triggered(r.kind.window()).Retracting().LateTo("late"), tickIDs))
		d, count := r.drive(r.lateness + 25)
		late := stream.Output(d, "late", stream.JSON[tick]())
		r.wantEqual(count, int64(len(late)))
		taken := slices.DeleteFunc(slices.Clone(r.events), func(e tick) bool {
			return slices.ContainsFunc(late, func(record stream.Record[tick]) bool { return record.Value == e })
		})
		r.wantEqual(standingPanes(r.t, *records), r.kind.batch(taken))
	})
}
