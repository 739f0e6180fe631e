package share

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

// modelRecord is one offset of a log, followed on its own.
type modelRecord struct {
	hole, done bool
	deliveries int16
	member     string // empty unless acquired
	lockEnd    time.Time
}

// world runs a Delivery beside a model that has an entry for each offset.
type world struct {
	t        *testing.T
	rng      *rand.Rand
	now      time.Time
	rules    Rules
	d        *Delivery
	batches  []Batch
	records  []modelRecord
	logStart int64
}

var members = []string{"ann", "bob", "cy"}

func (w *world) append() {
	first, size, hole := int64(len(w.records)), 1+w.rng.IntN(9), w.rng.IntN(5) == 0
	w.records = append(w.records, slices.Repeat([]modelRecord{{hole: hole}}, size)...)
	if !hole {
		w.batches = append(w.batches, Batch{first, first + int64(size)})
	}
}

// read does as the server does: it returns some of the batches that Wanted points at.
func (w *world) read(maxRecords int64) (Stretch, bool) {
	first, end := w.d.Wanted(maxRecords, w.rules)
	stretch, most := Stretch{First: first, End: int64(len(w.records))}, 1+w.rng.IntN(4)
	for _, batch := range w.batches {
		if batch.First >= end || len(stretch.Batches) == most {
			stretch.End = batch.First
			break
		}
		if batch.End > first {
			stretch.Batches = append(stretch.Batches, batch)
		}
	}
	return stretch, first < min(end, int64(len(w.records)))
}

func (w *world) acquire(member string) (runs []Run) {
	claim := Claim{Member: member, MaxRecords: 1 + w.rng.Int64N(20), Exact: w.rng.IntN(2) == 0, RunLength: w.rng.Int64N(10)}
	stretch, found := w.read(claim.MaxRecords)
	if !found {
		return nil
	}
	runs = w.d.Acquire(w.now, claim, stretch, w.rules)
	count, last, lastChance := int64(0), int64(-1), false
	for _, run := range runs {
		for offset := run.First; offset <= run.Last; offset++ {
			r := &w.records[offset]
			if r.hole || r.done || r.member != "" || offset <= last || offset < w.logStart || run.Deliveries != r.deliveries+1 {
				w.t.Fatalf("offset %d of %+v was acquired, and is %+v", offset, runs, *r)
			}
			r.member, r.deliveries, r.lockEnd = member, run.Deliveries, w.now.Add(w.rules.LockDuration)
			count, last, lastChance = count+1, offset, lastChance || run.Deliveries == w.rules.DeliveryLimit
		}
	}
	overshoot := int64(8) // the rest of a batch
	if claim.Exact {
		overshoot = 0
	}
	if count > claim.MaxRecords+overshoot || lastChance && w.rules.DeliveryLimit > 2 && count > 1 {
		w.t.Fatalf("%+v acquired %+v", claim, runs)
	}
	if len(runs) > 0 && runs[len(runs)-1].Deliveries == 1 && last >= w.d.start+w.rules.MaxLocks+overshoot {
		w.t.Fatalf("%+v is past the cap of %d from %d", runs, w.rules.MaxLocks, w.d.start)
	}
	return runs
}

func (w *world) release(r *modelRecord) { r.member, r.done = "", r.deliveries >= w.rules.DeliveryLimit }

func (w *world) releaseIf(matches func(modelRecord) bool) {
	for i, r := range w.records {
		if r.member != "" && matches(r) {
			w.release(&w.records[i])
		}
	}
}

// acknowledge names a few offsets near the start, which the member may or may not hold.
func (w *world) acknowledge() {
	first := w.d.start + w.rng.Int64N(w.rules.MaxLocks)
	if first >= int64(len(w.records)) {
		return
	}
	member := w.records[first].member
	a := Acknowledgement{FirstOffset: first, LastOffset: first + w.rng.Int64N(4)}
	for range []int64{1, a.LastOffset - first + 1}[w.rng.IntN(2)] {
		a.Types = append(a.Types, int8(w.rng.IntN(5)))
	}
	holds := member != "" && a.LastOffset < int64(len(w.records)) &&
		!slices.ContainsFunc(w.records[first:a.LastOffset+1], func(r modelRecord) bool { return r.member != member })
	if err := w.d.Acknowledge(w.now, member, []Acknowledgement{a}, w.rules); (err == nil) != holds {
		w.t.Fatalf("%q acknowledged %+v with the result %v", member, a, err)
	}
	for i := int64(0); holds && first+i <= a.LastOffset; i++ {
		switch r := &w.records[first+i]; a.Types[min(int(i), len(a.Types)-1)] {
		case Renew:
			r.lockEnd = w.now.Add(w.rules.LockDuration)
		case Release:
			w.release(r)
		default:
			r.member, r.done = "", true
		}
	}
}

// failOver passes the progress through its record to a new leader.
func (w *world) failOver() {
	snapshot, err := decodeSnapshot(Snapshot{Progress: w.d.Progress()}.encode(0))
	if err != nil {
		w.t.Fatal(err)
	}
	w.d = Resume(snapshot.Progress)
	for i := range w.records {
		if r := &w.records[i]; r.member != "" {
			r.member, r.deliveries = "", r.deliveries-1
		}
	}
}

func (w *world) step() {
	switch member, n := members[w.rng.IntN(len(members))], w.rng.IntN(100); {
	case n < 15:
		w.append()
	case n < 40:
		w.acquire(member)
	case n < 85:
		w.acknowledge()
	case n < 93:
		w.now = w.now.Add(time.Duration(w.rng.IntN(4)) * time.Second)
		w.d.Expire(w.now, w.rules)
		w.releaseIf(func(r modelRecord) bool { return !r.lockEnd.After(w.now) })
	case n < 97:
		w.d.ReleaseAll(member, w.rules)
		w.releaseIf(func(r modelRecord) bool { return r.member == member })
	case n < 99:
		w.failOver()
	default:
		w.logStart = min(w.logStart+w.rng.Int64N(40), int64(len(w.records)))
		w.d.Trim(w.logStart)
		for i := range w.logStart {
			w.records[i] = modelRecord{done: true}
		}
	}
}

// check compares the progress and the next deadline with the model. A hole may or may not have been skipped yet.
func (w *world) check() {
	progress := w.d.Progress()
	saved := make([]Range, len(w.records))
	for _, r := range append(progress.Ranges, Range{Last: progress.Start - 1, Done: true}) {
		for offset := r.First; offset <= r.Last; offset++ {
			saved[offset] = Range{Done: r.Done, Deliveries: r.Deliveries}
		}
	}
	var deadline time.Time
	lag := int64(0)
	for offset, r := range w.records {
		want := Range{Deliveries: r.deliveries}
		if r.done {
			want = Range{Done: true}
		} else if r.member != "" {
			if want.Deliveries--; deadline.IsZero() || r.lockEnd.Before(deadline) {
				deadline = r.lockEnd
			}
		}
		if !r.hole && saved[offset] != want {
			w.t.Fatalf("offset %d is saved as %+v, and is %+v", offset, saved[offset], r)
		}
		if !saved[offset].Done {
			lag++
		}
	}
	if got, _ := w.d.Deadline(); !got.Equal(deadline) || progress.Lag(w.logStart, int64(len(w.records))) != lag {
		w.t.Fatalf("the deadline is %v, want %v; or the lag of %+v is not %d", got, deadline, progress, lag)
	}
}

// drain shows that every record is delivered in the end.
func (w *world) drain() {
	w.failOver()
	for range 2 * len(w.records) {
		for _, run := range w.acquire("ann") {
			if err := w.d.Acknowledge(w.now, "ann", []Acknowledgement{{run.First, run.Last, []int8{Accept}}}, w.rules); err != nil {
				w.t.Fatal(err)
			}
			for offset := run.First; offset <= run.Last; offset++ {
				w.records[offset] = modelRecord{done: true}
			}
		}
	}
	w.check()
	if progress := w.d.Progress(); progress.Start != int64(len(w.records)) || len(w.d.spans) > 0 {
		w.t.Fatalf("%+v is left of %d records", progress, len(w.records))
	}
}

func TestDeliveryAgreesWithAModel(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			w := &world{t: t, rng: rng, now: time.Unix(1e9, 0), d: Resume(Progress{}), rules: Rules{
				LockDuration: 5 * time.Second, DeliveryLimit: int16(2 + rng.IntN(5)), MaxLocks: 5 + rng.Int64N(40), RenewAllowed: true,
			}}
			for range 400 {
				d, before, revision := w.d, w.d.Progress(), w.d.Revision()
				w.step()
				w.check()
				if d.Revision() == revision && !reflect.DeepEqual(d.Progress(), before) {
					t.Fatalf("the progress went from %+v to %+v in one revision", before, d.Progress())
				}
			}
			w.drain()
		})
	}
}

func TestAHugeHoleIsSkippedInOneStep(t *testing.T) {
	const far = math.MaxInt64 - 10
	d, rules := Resume(Progress{}), Rules{LockDuration: time.Second, DeliveryLimit: 5, MaxLocks: 100}
	runs := d.Acquire(time.Time{}, Claim{Member: "ann", MaxRecords: 5}, Stretch{End: far + 2, Batches: []Batch{{far, far + 2}}}, rules)
	if want := []Run{{far, far + 1, 1}}; !slices.Equal(runs, want) || d.Progress().Start != far {
		t.Errorf("acquired %v from %d, want %v", runs, d.Progress().Start, want)
	}
}

func FuzzAcknowledge(f *testing.F) {
	f.Add(int64(2), int64(4), []byte{1, 2, 3})
	f.Add(int64(0), int64(math.MaxInt64), []byte{1})
	f.Add(int64(math.MinInt64), int64(math.MaxInt64), []byte{})
	f.Fuzz(func(t *testing.T, first, last int64, types []byte) {
		d, rules := Resume(Progress{Start: 2}), Rules{LockDuration: time.Second, DeliveryLimit: 5, MaxLocks: 100}
		d.Acquire(time.Time{}, Claim{Member: "ann", MaxRecords: 8}, Stretch{First: 2, End: 10, Batches: []Batch{{0, 10}}}, rules)
		a := []Acknowledgement{{FirstOffset: first, LastOffset: last}}
		for _, kind := range types {
			a[0].Types = append(a[0].Types, int8(kind))
		}
		err := Validate(a, true)
		if err == nil {
			err = d.Acknowledge(time.Time{}, "ann", a, rules)
		}
		if progress := d.Progress(); progress.check() != nil || progress.Start > 10 || err != nil && d.Revision() != 0 {
			t.Fatalf("%+v gave %v and left %+v", a, err, progress)
		}
	})
}
