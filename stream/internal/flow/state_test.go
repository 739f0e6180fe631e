package flow

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// bench is a source and one stateful step, whose state can be committed and reopened.
type bench struct {
	t      testing.TB
	config Config
	store  *MemoryStore
	task   *Task
}

func newBench(t testing.TB, build func(*Step)) *bench {
	var g Graph
	source := g.Add(&Node{Name: "in", Source: &Source{Topic: "in"}, Build: func(step *Step) { NewInput(step) }})
	g.Add(&Node{Name: "step", Stateful: true, Inputs: []Port{source}, Build: build})
	plan, err := g.Plan()
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{t: t, store: NewMemoryStore()}
	b.config = Config{Plan: plan, Stage: plan.Stages[0], Topics: map[string]int{"in": 1}, Store: b.store, CacheBytes: 1000}
	b.open()
	return b
}

func (b *bench) open() {
	var err error
	if b.task, err = NewTask(b.config, 0); err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) commit() (changes int) {
	if err := b.task.Flush(b.t.Context(), func(key, value []byte) { changes++; b.store.Apply(key, value) }); err != nil {
		b.t.Fatal(err)
	}
	return changes
}

func (b *bench) sometimesCommit(random *rand.Rand) {
	if random.IntN(8) == 0 {
		if b.commit(); random.IntN(3) == 0 {
			b.open()
		}
	}
}

func TestCellsAndSortedActAsMaps(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		var cells *Cells[int64]
		var sorted *Sorted
		b := newBench(t, func(step *Step) { cells, sorted = NewCells(step, "c", appendInt, decodeInt), NewSorted(step, "s") })
		model := map[string]int64{}
		pick := func() []byte { return fmt.Appendf(nil, "%02d", random.IntN(40)) }
		for n := range int64(500) {
			key := pick()
			_, set := model[string(key)]
			switch value := fmt.Append(nil, n); random.IntN(3) {
			case 0:
				delete(model, string(key))
				cells.Delete(key)
				sorted.Delete(key)
			default:
				model[string(key)] = n
				if cells.Put(key, n); set || n%2 == 0 {
					sorted.Put(key, value)
				} else {
					sorted.Add(key, value)
				}
			}
			b.sometimesCommit(random)

			from, to, limit := pick(), pick(), 1+random.IntN(10)
			want, wantFound := model[string(from)]
			if got, found := cells.Get(from); got != want || found != wantFound {
				t.Fatalf("seed %d: cell %s is %d, %t; want %d, %t", seed, from, got, found, want, wantFound)
			}
			var entries []Entry
			for _, key := range slices.Sorted(maps.Keys(model)) {
				if key >= string(from) && key < string(to) && len(entries) < limit {
					entries = append(entries, Entry{[]byte(key), fmt.Append(nil, model[key])})
				}
			}
			if got := sorted.Range(from, to, limit); !reflect.DeepEqual(got, entries) {
				t.Fatalf("seed %d: %d from %s to %s are %s, want %s", seed, limit, from, to, got, entries)
			}
		}
		if b.commit(); cells.bytes > b.config.CacheBytes {
			t.Fatalf("seed %d: %d bytes stay cached", seed, cells.bytes)
		}
	}
}

func TestStateThatCameAndWentIsNotLogged(t *testing.T) {
	key := []byte("k")
	b := newBench(t, func(step *Step) {
		cells, sorted := NewCells(step, "c", appendInt, decodeInt), NewSorted(step, "s")
		cells.Get(key)
		cells.Put(key, 1)
		cells.Delete(key)
		sorted.Add(key, nil)
		sorted.Put(key, key)
		sorted.Delete(key)
	})
	if changes := b.commit(); changes != 0 {
		t.Fatalf("%d changes", changes)
	}
}

func TestTimersFireInOrderWhileTheyChangeEachOther(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		model := map[int64]bool{} // ten times the time, plus the id
		var timers *Timers
		watermark := int64(0)
		change := func() {
			timer := max(0, 10*watermark-50+random.Int64N(300))
			if random.IntN(3) == 0 {
				delete(model, timer)
				timers.Cancel(timer/10, []byte{byte(timer % 10)})
			} else {
				model[timer] = true
				timers.Set(timer/10, []byte{byte(timer % 10)})
			}
		}
		b := newBench(t, func(step *Step) {
			timers = EventTimers(step, func(at int64, id []byte) {
				first := slices.Min(slices.Collect(maps.Keys(model)))
				if got := 10*at + int64(id[0]); got != first || at > watermark {
					t.Fatalf("seed %d: %d fired at %d, and %d is first", seed, got, watermark, first)
				}
				if delete(model, first); random.IntN(2) == 0 {
					change()
				}
			})
		})
		for range 100 {
			for range random.IntN(30) {
				change()
			}
			b.sometimesCommit(random)
			watermark += random.Int64N(10)
			b.task.Inputs()[0].Raise(watermark)
			if more, err := b.task.Advance(0); more || err != nil {
				t.Fatal(more, err)
			}
			for timer := range model {
				if timer/10 <= watermark {
					t.Fatalf("seed %d: %d did not fire at %d", seed, timer, watermark)
				}
			}
		}
	}
}

func TestManyTimersFireOverSeveralCommits(t *testing.T) {
	var timers *Timers
	fired := 0
	b := newBench(t, func(step *Step) { timers = EventTimers(step, func(int64, []byte) { fired++ }) })
	const count = 3 * timersPerAdvance
	for i := range count {
		timers.Add(Ended, fmt.Append(nil, i))
	}
	b.task.Inputs()[0].End()
	rounds := 0
	for ; !b.task.Finished(); rounds++ {
		b.commit()
		b.open()
		if _, err := b.task.Advance(0); err != nil {
			t.Fatal(err)
		}
	}
	if fired != count || rounds < 3 {
		t.Fatalf("%d of %d timers fired, in %d rounds", fired, count, rounds)
	}
}
