package metadata

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	defaultReplicationFactor = 3
	// firstLeaderTerm is the term of a shard's first election; term 1 holds its founders.
	firstLeaderTerm = 2
	// maxDraftPartitions bounds the partitions that one change adds.
	maxDraftPartitions = 2 * maxTopicPartitions
)

// place finds shards for count partitions that follow existing ones.
func (d *Draft) place(existing, count, factor int, assignments [][]int32) ([]Partition, error) {
	if count <= 0 || existing+count > maxTopicPartitions {
		return nil, protocol.Errorf(kerr.InvalidPartitions, "a topic has from 1 to %d partitions, not %d", maxTopicPartitions, existing+count)
	}
	if d.placed+count > maxDraftPartitions {
		return nil, protocol.Errorf(kerr.PolicyViolation, "one request adds at most %d partitions", maxDraftPartitions)
	}
	var err error
	if len(assignments) == 0 {
		assignments, err = d.rotation(factor)
	} else {
		err = d.checkAssignments(assignments, factor)
	}
	if err != nil {
		return nil, err
	}
	partitions := make([]Partition, count)
	for i := range partitions {
		if i < len(assignments) {
			shard := d.shardFor(assignments[i])
			term, _ := d.conditions.Leadership(shard)
			// The base makes a new partition start at leader epoch 0.
			partitions[i] = Partition{Shard: shard, Generation: d.image.Revision, EpochBase: -int32(max(term, firstLeaderTerm))}
		} else {
			partitions[i] = partitions[i%len(assignments)]
		}
	}
	d.placed += count
	return partitions, nil
}

func (d *Draft) checkAssignments(assignments [][]int32, factor int) error {
	for _, replicas := range assignments {
		if len(replicas) == 0 || len(replicas) != factor {
			return protocol.Errorf(kerr.InvalidReplicaAssignment, "every partition needs the same number of replicas, at least one: %d and %d were given", factor, len(replicas))
		}
		for i, id := range replicas {
			if d.image.Broker(id) == nil {
				return protocol.Errorf(kerr.InvalidReplicaAssignment, "broker %d is not registered", id)
			}
			if d.image.Broker(id).Draining {
				return protocol.Errorf(kerr.InvalidReplicaAssignment, "broker %d is being decommissioned", id)
			}
			if slices.Contains(replicas[:i], id) {
				return protocol.Errorf(kerr.InvalidReplicaAssignment, "broker %d is named twice for one partition", id)
			}
		}
	}
	return nil
}

// rotation returns one list of replicas for each broker, that of the broker with the fewest partitions to lead first.
// Like Balance, it evens out each replication factor by itself.
func (d *Draft) rotation(factor int) ([][]int32, error) {
	brokers := d.image.Active()
	if factor == 0 {
		factor = min(defaultReplicationFactor, len(brokers))
	}
	if factor <= 0 || factor > len(brokers) {
		return nil, protocol.Errorf(kerr.InvalidReplicationFactor, "the replication factor must be from 1 to the %d brokers of the cluster, not %d", len(brokers), factor)
	}
	if live := slices.DeleteFunc(slices.Clone(brokers), func(b *Broker) bool { return !d.conditions.Live(b.ID) }); len(live) >= factor {
		brokers = live
	}
	led, ledAlike := map[int32]int{}, map[int32]int{}
	for id, partitions := range d.image.tally.bound {
		if shard := d.image.Shard(id); shard != nil {
			led[shard.Founders[0].Node] += partitions
			if len(shard.Founders) == factor {
				ledAlike[shard.Founders[0].Node] += partitions
			}
		}
	}
	lists := replicaLists(brokers, factor)
	slices.SortStableFunc(lists, func(a, b []int32) int { return cmp.Or(ledAlike[a[0]]-ledAlike[b[0]], led[a[0]]-led[b[0]]) })
	return lists, nil
}

// replicaLists gives each broker its followers: the next brokers around a ring that
// alternates racks, those of unused racks first. So a broker is in few shards.
func replicaLists(brokers []*Broker, factor int) [][]int32 {
	byRack := map[string][]*Broker{}
	for _, broker := range brokers {
		byRack[broker.Rack] = append(byRack[broker.Rack], broker)
	}
	var ring []*Broker
	for depth := 0; len(ring) < len(brokers); depth++ {
		for _, rack := range slices.Sorted(maps.Keys(byRack)) {
			if depth < len(byRack[rack]) {
				ring = append(ring, byRack[rack][depth])
			}
		}
	}
	lists := make([][]int32, len(ring))
	for i := range ring {
		inRack := map[string]int{}
		for perRack := 1; len(lists[i]) < factor; perRack++ {
			for _, broker := range slices.Concat(ring[i:], ring[:i]) {
				if len(lists[i]) < factor && inRack[broker.Rack] < perRack && !slices.Contains(lists[i], broker.ID) {
					lists[i] = append(lists[i], broker.ID)
					inRack[broker.Rack]++
				}
			}
		}
	}
	return lists
}

// shardFor returns the shard of exactly these registered brokers, which it makes if there is none.
func (d *Draft) shardFor(replicas []int32) replication.ShardID {
	for _, shard := range d.image.Shards() {
		if slices.Equal(shard.Replicas(), replicas) && !d.mayBeLost(shard) {
			return shard.ID
		}
	}
	return d.newShard(replicas)
}

func (d *Draft) newShard(replicas []int32) replication.ShardID {
	d.editCluster(func(c *Cluster) { c.LastShard++ })
	shard := &Shard{ID: d.image.LastShard}
	for _, id := range replicas {
		shard.Founders = append(shard.Founders, d.image.Broker(id).Identity())
	}
	d.set(change{Shards: map[replication.ShardID]*Shard{shard.ID: shard}})
	return shard.ID
}

// mayBeLost reports whether a shard has no leader, and one of its founders has lost its data.
func (d *Draft) mayBeLost(shard *Shard) bool {
	_, led := d.conditions.Leadership(shard.ID)
	return !led && slices.ContainsFunc(shard.Founders, func(founder peer.Identity) bool { return d.image.Broker(founder.Node).Identity() != founder })
}
