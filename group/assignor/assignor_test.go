package assignor

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

// randomGroup has members whose current partitions are stale in every way that they may be.
func randomGroup(rng *rand.Rand, subscriptions int) (group Group) {
	for range rng.IntN(6) {
		group.Partitions = append(group.Partitions, 1+rng.Int32N(12))
	}
	for range subscriptions {
		var topics []int32
		for topic := range int32(len(group.Partitions)) {
			if rng.IntN(2) == 0 {
				topics = append(topics, topic)
			}
		}
		group.Subscriptions = append(group.Subscriptions, topics)
	}
	for range 1 + rng.IntN(9) {
		m := Member{Subscription: rng.IntN(subscriptions)}
		for range rng.IntN(3) * rng.IntN(20) * min(len(group.Partitions), 1) {
			m.Current = append(m.Current, Partition{rng.Int32N(int32(len(group.Partitions))), rng.Int32N(15) - 1})
		}
		group.Members = append(group.Members, m)
	}
	return group
}

func (g Group) wants(member int, topic int32) bool {
	return slices.Contains(g.Subscriptions[g.Members[member].Subscription], topic)
}

func (g Group) holding(assigned [][]Partition) Group {
	g.Members = slices.Clone(g.Members)
	for i := range assigned {
		g.Members[i].Current = assigned[i]
	}
	return g
}

// moves counts the partitions that members must give up.
func moves(group Group, assigned [][]Partition) (count int) {
	for i, m := range group.Members {
		for _, p := range m.Current {
			if !slices.Contains(assigned[i], p) {
				count++
			}
		}
	}
	return count
}

func checkComplete(t *testing.T, group Group, assigned [][]Partition) {
	t.Helper()
	want, got := map[Partition]int{}, map[Partition]int{}
	for i, m := range group.Members {
		for _, topic := range group.Subscriptions[m.Subscription] {
			for index := range group.Partitions[topic] {
				want[Partition{topic, index}] = 1
			}
		}
		for _, p := range assigned[i] {
			if got[p]++; !group.wants(i, p.Topic) {
				t.Fatalf("member %d did not ask for %v: %+v", i, p, group)
			}
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("not every partition has one owner: %v from %+v", assigned, group)
	}
}

// checkEven looks for a chain of handovers that would even out two members, member by member.
func checkEven(t *testing.T, group Group, assigned [][]Partition) {
	t.Helper()
	for start := range assigned {
		reached := []int{start}
		for i := 0; i < len(reached); i++ {
			for taker := range assigned {
				wanted := func(p Partition) bool { return group.wants(taker, p.Topic) }
				if slices.Contains(reached, taker) || !slices.ContainsFunc(assigned[reached[i]], wanted) {
					continue
				}
				if reached = append(reached, taker); len(assigned[taker]) <= len(assigned[start])-2 {
					t.Fatalf("member %d could relieve member %d: %v from %+v", taker, start, assigned, group)
				}
			}
		}
	}
}

func TestUniformIsCompleteEvenAndSettled(t *testing.T) {
	for seed := range uint64(3000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		group := randomGroup(rng, 1+rng.IntN(8))
		assigned := assignUniform(group)
		checkComplete(t, group, assigned)
		checkEven(t, group, assigned)
		if again := assignUniform(group); !reflect.DeepEqual(again, assigned) {
			t.Fatalf("seed %d gave %v, then %v", seed, assigned, again)
		}
		if settled := group.holding(assigned); moves(settled, assignUniform(settled)) != 0 {
			t.Fatalf("seed %d: an even assignment was changed", seed)
		}
	}
}

func TestUniformMovesTheFewestPartitionsInOneSubscription(t *testing.T) {
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		group := randomGroup(rng, 1)
		group = group.holding(ByName[[]string{"range", "uniform"}[seed%2]](group))
		group.Members = append(group.Members[rng.IntN(len(group.Members)):], make([]Member, rng.IntN(4))...)
		total := 0
		for _, topic := range group.Subscriptions[0] {
			group.Partitions[topic] += rng.Int32N(3)
			total += int(group.Partitions[topic])
		}
		// Each may keep its share, and as many as the remainder one more.
		share, remainder, fewest := total/len(group.Members), total%len(group.Members), 0
		for _, m := range group.Members {
			excess := max(len(m.Current)-share, 0)
			if excess > 0 && remainder > 0 {
				excess, remainder = excess-1, remainder-1
			}
			fewest += excess
		}
		if got := moves(group, assignUniform(group)); got != fewest {
			t.Fatalf("seed %d: %d moves where %d would do: %+v", seed, got, fewest, group)
		}
	}
}

func TestUniformExamples(t *testing.T) {
	for name, test := range map[string]struct {
		group Group
		want  string
	}{
		"a newcomer gets a part of each topic": {Group{[]int32{2, 2}, [][]int32{{0, 1}}, []Member{
			{0, []Partition{{0, 0}, {0, 1}, {1, 0}, {1, 1}}}, {0, nil},
		}}, "[[{0 0} {1 0}] [{1 1} {0 1}]]"},
		"a member in the middle passes one on": {Group{[]int32{2, 1}, [][]int32{{0}, {0, 1}, {1}}, []Member{
			{0, []Partition{{0, 0}, {0, 1}}}, {1, []Partition{{1, 0}}}, {2, nil},
		}}, "[[{0 0}] [{0 1}] [{1 0}]]"},
	} {
		if got := fmt.Sprint(assignUniform(test.group)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestRangeGivesConsecutiveRunsInOrder(t *testing.T) {
	for seed := range uint64(1000) {
		group := randomGroup(rand.New(rand.NewPCG(seed, 2)), 3)
		assigned := assignRange(group)
		checkComplete(t, group, assigned)
		for topic := range int32(len(group.Partitions)) {
			var indexes []int32
			var lengths []int
			for i := range assigned {
				before := len(indexes)
				for _, p := range assigned[i] {
					if p.Topic == topic {
						indexes = append(indexes, p.Index)
					}
				}
				if group.wants(i, topic) {
					lengths = append(lengths, before-len(indexes)) // negative, so that the longest sorts first
				}
			}
			if !slices.IsSorted(indexes) || !slices.IsSorted(lengths) || len(lengths) > 0 && lengths[len(lengths)-1]-lengths[0] > 1 {
				t.Fatalf("seed %d, topic %d: %v", seed, topic, assigned)
			}
		}
	}
}

// BenchmarkUniform has 1,000 members and 1,000 topics of 20 partitions.
func BenchmarkUniform(b *testing.B) {
	const members, topics = 1000, 1000
	for _, shape := range []struct{ subscriptions, topicsEach int }{{1, topics}, {members, 3}, {members, 100}} {
		rng := rand.New(rand.NewPCG(0, 0))
		fresh := Group{Partitions: slices.Repeat([]int32{20}, topics)}
		for range shape.subscriptions {
			var chosen []int32
			for _, topic := range rng.Perm(topics)[:shape.topicsEach] {
				chosen = append(chosen, int32(topic))
			}
			slices.Sort(chosen)
			fresh.Subscriptions = append(fresh.Subscriptions, chosen)
		}
		for i := range members {
			fresh.Members = append(fresh.Members, Member{Subscription: i % shape.subscriptions})
		}
		after := func(earlier int) Group {
			return fresh.holding(assignUniform(Group{fresh.Partitions, fresh.Subscriptions, fresh.Members[:earlier]}))
		}
		for i, group := range []Group{fresh, after(members - 1), after(10)} {
			b.Run(fmt.Sprintf("%dx%d/%s", shape.subscriptions, shape.topicsEach, []string{"fresh", "one joins", "990 join"}[i]), func(b *testing.B) {
				for b.Loop() {
					assignUniform(group)
				}
			})
		}
	}
}
