package metadata

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

// world is a cluster's metadata, changed only through encoded entries, and the conditions around it.
type world struct {
	*testing.T
	*Machine
	down       map[int32]bool
	term       uint64
	leaderless bool
}

func (w *world) Live(id int32) bool { return !w.down[id] }

func (w *world) Leadership(replication.ShardID) (uint64, bool) { return w.term, !w.leaderless }

// newWorld registers a broker in each of racks, with ids from 1.
func newWorld(t *testing.T, racks ...string) *world {
	w := &world{T: t, Machine: NewMachine(storage.Table{}, func() {}), down: map[int32]bool{}}
	w.do(func(d *Draft) { d.NameCluster("test", 1) })
	for i, rack := range racks {
		w.join(int32(i+1), rack)
	}
	return w
}

func registration(id int32, rack string) Broker {
	return Broker{ID: id, Incarnation: "first", Rack: rack, MaxVersion: 1}
}

func (w *world) join(id int32, rack string) {
	w.must(func(d *Draft) error { return d.Register(registration(id, rack)) })
}

func (w *world) draft() *Draft { return NewDraft(w.Image(), w) }

func (w *world) must(edit func(*Draft) error) {
	w.Helper()
	if err := w.try(edit); err != nil {
		w.Fatal(err)
	}
}

func (w *world) try(edit func(*Draft) error) error {
	w.Helper()
	draft := w.draft()
	if err := edit(draft); err != nil || draft.Empty() {
		return err
	}
	if conflict, err := w.Apply(0, draft.Entry()); conflict != nil || err != nil {
		w.Fatal(conflict, err)
	}
	return nil
}

func (w *world) do(edit func(*Draft)) {
	w.Helper()
	w.must(func(d *Draft) error { edit(d); return nil })
}

// refuses also checks that the draft is left as it was.
func (w *world) refuses(want error, edit func(*Draft) error) {
	w.Helper()
	draft := w.draft()
	if err := edit(draft); !errors.Is(err, want) || !draft.Empty() {
		w.Fatalf("got %v, with an empty draft: %v; want %v", err, draft.Empty(), want)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func creating(spec TopicSpec) func(*Draft) error {
	return func(d *Draft) error {
		_, err := d.CreateTopic(spec)
		return err
	}
}

func (w *world) create(name string, partitions, factor int) {
	w.Helper()
	w.must(creating(TopicSpec{Name: name, Partitions: int32(partitions), ReplicationFactor: int16(factor)}))
}

func (w *world) createOn(name string, assignments ...[]int32) {
	w.Helper()
	w.must(creating(TopicSpec{Name: name, Assignments: assignments}))
}

// reassigning with no replicas cancels.
func reassigning(name string, replicas ...int32) func(*Draft) error {
	return func(d *Draft) error { return d.Reassign(name, 0, replicas) }
}

func (w *world) first(name string) Partition { return w.Image().Topic(name).Partitions[0] }

// destinations lists the brokers of each partition of the named topics, or of all, once the moves have ended.
func (w *world) destinations(names ...string) (lists [][]int32) {
	for topic := range w.Image().Topics() {
		for _, partition := range topic.Partitions {
			if len(names) == 0 || slices.Contains(names, topic.Name) {
				lists = append(lists, w.Image().Shard(partition.Destination()).Replicas())
			}
		}
	}
	return lists
}

func (w *world) moves() []Moving { return slices.Collect(w.Image().Moves()) }

func (w *world) advanceMoves(steps ...func(*Draft, Moving)) {
	for _, step := range steps {
		w.do(func(d *Draft) {
			for _, moving := range w.moves() {
				step(d, moving)
			}
		})
	}
}

func (w *world) finishMoves() {
	w.advanceMoves((*Draft).SealMove, (*Draft).ProceedWithMove, func(d *Draft, moving Moving) { d.FinishMove(moving, 0) })
}

// gap is the most that two active brokers differ by, in the lists that name them among the first depth.
func (w *world) gap(lists [][]int32, depth int) int {
	var counts []int
	for _, broker := range w.Image().Active() {
		count := 0
		for _, list := range lists {
			if slices.Contains(list[:min(depth, len(list))], broker.ID) {
				count++
			}
		}
		counts = append(counts, count)
	}
	return slices.Max(counts) - slices.Min(counts)
}

func (w *world) requireSpreadOverRacks() {
	w.Helper()
	all := map[string]bool{}
	for _, broker := range w.Image().Active() {
		all[broker.Rack] = true
	}
	for _, list := range w.destinations() {
		racks, brokers := map[string]bool{}, map[int32]bool{}
		for _, id := range list {
			racks[w.Image().Broker(id).Rack], brokers[id] = true, true
		}
		w.equal(fmt.Sprint("brokers of ", list), len(brokers), len(list))
		w.equal(fmt.Sprint("racks of ", list), len(racks), min(len(list), len(all)))
	}
}

func eachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range uint64(100) {
		if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) }) {
			return
		}
	}
}

func randomRacks(random *rand.Rand, brokers int) []string {
	racks, kinds := make([]string, brokers), 1+random.IntN(4)
	for i := range racks {
		racks[i] = fmt.Sprint("rack-", random.IntN(kinds))
	}
	return racks
}
