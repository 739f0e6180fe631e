package metadata

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestBalanceIsEvenAndIdempotent(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		brokers := 1 + random.IntN(8)
		w, factor := newWorld(t, randomRacks(random, brokers)...), 1+random.IntN(min(brokers, 4))
		for i := range 1 + random.IntN(10) {
			if random.IntN(2) == 0 {
				w.create(fmt.Sprint("t", i), 1+random.IntN(15), factor)
				continue
			}
			byHand := make([][]int32, 1+random.IntN(6))
			for p := range byHand {
				for _, id := range random.Perm(brokers)[:factor] {
					byHand[p] = append(byHand[p], int32(id+1))
				}
			}
			w.createOn(fmt.Sprint("t", i), byHand...)
		}
		for i, rack := range randomRacks(random, random.IntN(4)) {
			w.join(int32(brokers+1+i), rack)
		}

		w.must((*Draft).Rebalance)
		w.finishMoves()
		w.requireSpreadOverRacks()
		w.equal("all leaders are even", w.gap(w.destinations(), 1) <= 1, true)
		for topic := range w.Image().Topics() {
			w.equal("a topic's leaders are even", w.gap(w.destinations(topic.Name), 1) <= 1, true)
			w.equal("replication factor", len(w.destinations(topic.Name)[0]), factor)
		}
		w.must((*Draft).Rebalance)
		w.equal("moves of a second rebalance", len(w.moves()), 0)
	})
}

func TestBalanceLeavesNewTopicsAlone(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newWorld(t, randomRacks(random, 3+random.IntN(5))...)
		for i := range 8 {
			w.create(fmt.Sprint("t", i), 1+random.IntN(7), 1+random.IntN(3))
		}
		w.must((*Draft).Rebalance)
		w.equal("moves", len(w.moves()), 0)
	})
}

// copies counts the replicas that the moves put on a broker which has none.
func (w *world) copies() (count int) {
	for _, moving := range w.moves() {
		from, to := w.Image().Shard(moving.Shard).Replicas(), w.Image().Shard(moving.Move.Target).Replicas()
		count += len(to) - overlap(from, to)
	}
	return count
}

func TestANewBrokerCostsLessThanTwiceItsShare(t *testing.T) {
	for brokers := 3; brokers <= 8; brokers++ {
		for _, factor := range []int{1, 3} {
			for _, topics := range []int{1, brokers, brokers * (brokers + 1)} {
				w, partitions := newWorld(t, make([]string, brokers)...), 2*brokers*(brokers+1)
				for i := range topics {
					w.create(fmt.Sprint("t", i), partitions/topics, factor)
				}
				w.join(int32(brokers+1), "")
				w.must((*Draft).Rebalance)
				share := partitions * factor / (brokers + 1)
				if copies := w.copies(); copies < share || (factor == 1 && copies != share) || copies >= 2*share {
					t.Errorf("%d topics with %d replicas on %d brokers: %d copies for a share of %d", topics, factor, brokers, copies, share)
				}
			}
		}
	}
}

func repairing(d *Draft) error { return d.Repair(func(string) int { return 3 }) }

func TestRepairEmptiesADrainingBrokerAndMovesNothingElse(t *testing.T) {
	eachSeed(t, func(t *testing.T, random *rand.Rand) {
		brokers := 4 + random.IntN(4)
		w, leaving := newWorld(t, randomRacks(random, brokers)...), int32(1+random.IntN(brokers))
		for i := range 4 {
			w.create(fmt.Sprint("t", i), 1+random.IntN(12), 1+random.IntN(3))
		}
		before := w.destinations()
		w.must(func(d *Draft) error { return d.Decommission(leaving) })
		w.must(repairing)
		for i, after := range w.destinations() {
			w.equal("on the leaving broker", slices.Contains(after, leaving), false)
			w.equal("replication factor", len(after), len(before[i]))
			w.equal("moved", !slices.Equal(after, before[i]), slices.Contains(before[i], leaving))
		}
		w.requireSpreadOverRacks()
		revision := w.Image().Revision
		w.must(repairing)
		w.equal("revision after a second repair", w.Image().Revision, revision)

		w.finishMoves()
		empty := w.draft().EmptyShards()
		for _, shard := range w.Image().Shards() {
			if slices.Contains(shard.Replicas(), leaving) {
				w.equal("its shard is empty", slices.Contains(empty, shard), true)
			}
		}
	})
}

func TestInternalTopicsFollowTheSizeOfTheCluster(t *testing.T) {
	const offsets = "__consumer_offsets"
	w := newWorld(t, "")
	w.create(offsets, 3, 0)
	w.create("plain", 1, 0)
	w.join(2, "")
	w.join(3, "")
	w.down[3] = true
	w.must(repairing)
	w.equal("with two brokers up", w.destinations(), "[[1] [1] [1] [1]]")

	w.down[3] = false
	w.must(repairing)
	w.finishMoves()
	w.equal("replicas with three", len(slices.Concat(w.destinations(offsets)...)), 9)
	w.equal("another topic", w.destinations("plain"), "[[1]]")

	w.must(func(d *Draft) error { return d.Decommission(3) })
	w.must(repairing)
	w.equal("replicas with two again", len(slices.Concat(w.destinations(offsets)...)), 6)
}
