package metadata

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestPlacementSpreadsLeadersAndRacksInFewShards(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		brokers := 1 + random.IntN(9)
		w, factor := newWorld(t, randomRacks(random, brokers)...), 1+random.IntN(min(brokers, 5))
		for i := range 1 + random.IntN(8) {
			name := fmt.Sprint("t", i)
			w.create(name, 1+random.IntN(20), factor)
			w.equal("the topic's leaders are even", w.gap(w.destinations(name), 1) <= 1, true)
			w.equal("all leaders are even", w.gap(w.destinations(), 1) <= 1, true)
		}
		w.requireSpreadOverRacks()
		w.equal("at most a shard for each broker", len(w.Image().Shards()) <= brokers, true)
	})
}

func TestEqualRacksGetEqualReplicas(t *testing.T) {
	for _, racks := range [][]string{{"", "", "", "", ""}, {"a", "a", "b", "b"}, {"a", "b", "c", "c", "b", "a"}} {
		for factor := 1; factor <= len(racks); factor++ {
			w := newWorld(t, racks...)
			w.create("t", 2*len(racks), factor)
			w.equal(fmt.Sprint(factor, " replicas in ", racks), w.gap(w.destinations(), factor), 0)
		}
	}
}

func TestTheDefaultIsThreeReplicasOrAllBrokers(t *testing.T) {
	for brokers, want := range map[int]int{1: 1, 2: 2, 3: 3, 5: 3} {
		w := newWorld(t, make([]string, brokers)...)
		w.create("t", 1, 0)
		w.equal(fmt.Sprint("replicas on ", brokers), len(w.destinations()[0]), want)
	}
}

func TestPlacementAvoidsABrokerThatIsDownWhenItCan(t *testing.T) {
	w := newWorld(t, "", "", "")
	w.down[2] = true
	w.create("two", 2, 2)
	w.equal("with a choice", w.destinations("two"), "[[1 3] [3 1]]")
	w.create("three", 1, 3)
	w.equal("with none", len(w.destinations("three")[0]), 3)
}

func TestImpossiblePlacementsAreRefused(t *testing.T) {
	w := newWorld(t, "", "", "")
	w.must(func(d *Draft) error { return d.Decommission(3) })
	for _, assignments := range [][][]int32{{{}}, {{1, 1}}, {{9}}, {{3}}, {{1}, {1, 2}}} {
		w.refuses(kerr.InvalidReplicaAssignment, creating(TopicSpec{Name: "t", Assignments: assignments}))
	}
	w.refuses(kerr.InvalidReplicationFactor, creating(TopicSpec{Name: "t", Partitions: 1, ReplicationFactor: 3}))
	w.refuses(kerr.InvalidPartitions, creating(TopicSpec{Name: "t", Partitions: maxTopicPartitions + 1}))
}

func TestAShardThatMayBeLostGetsNoNewPartitions(t *testing.T) {
	w := newWorld(t, "")
	w.create("old", 1, 1)
	wiped := registration(1, "")
	wiped.Incarnation = "second"
	w.must(func(d *Draft) error { return d.Register(wiped) })
	w.leaderless = true
	w.create("new", 1, 1)
	w.equal("founders", w.Image().Shard(w.first("new").Shard).Founders[0], wiped.Identity())
}
