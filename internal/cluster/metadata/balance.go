package metadata

import (
	"cmp"
	"slices"
)

// Assignment is the brokers of one partition, the preferred leader first.
type Assignment struct {
	Topic    string
	Index    int32
	Replicas []int32
}

// Balance returns the few changes to current that spread every topic, and all of them together,
// evenly over brokers and their racks. Only a broker's ID and Rack are read.
func Balance(brokers []*Broker, current []Assignment) []Assignment {
	byFactor := map[int][]Assignment{}
	for _, assignment := range current {
		byFactor[len(assignment.Replicas)] = append(byFactor[len(assignment.Replicas)], assignment)
	}
	var changes []Assignment
	for factor := 1; factor <= len(brokers); factor++ {
		changes = append(changes, balanceOver(replicaLists(brokers, factor), byFactor[factor])...)
	}
	return changes
}

// shares hands out a total so that no two lists differ by more than one.
type shares struct {
	taken        []int
	even, extras int
}

func newShares(total, lists int) *shares {
	return &shares{make([]int, lists), total / lists, total % lists}
}

func (s *shares) hasRoom(list int) bool {
	return s.taken[list] < s.even || (s.taken[list] == s.even && s.extras > 0)
}

func (s *shares) add(list, count int) {
	s.extras += max(s.taken[list]-s.even, 0) - max(s.taken[list]+count-s.even, 0)
	s.taken[list] += count
}

func balanceOver(lists [][]int32, current []Assignment) []Assignment {
	sizes, byTopic := map[string]int{}, map[string]*shares{}
	for _, assignment := range current {
		sizes[assignment.Topic]++
	}
	for topic, size := range sizes {
		byTopic[topic] = newShares(size, len(lists))
	}
	// First each topic is spread, with as much as possible staying where it is.
	was, chosen, totals := make([]int, len(current)), make([]int, len(current)), make([]int, len(lists))
	choose := func(i, list int) {
		chosen[i] = list
		totals[list]++
		byTopic[current[i].Topic].add(list, 1)
	}
	for i, assignment := range current {
		was[i], chosen[i] = slices.IndexFunc(lists, func(list []int32) bool { return slices.Equal(list, assignment.Replicas) }), -1
		if was[i] >= 0 && byTopic[assignment.Topic].hasRoom(was[i]) {
			choose(i, was[i])
		}
	}
	for i, assignment := range current {
		if chosen[i] >= 0 {
			continue
		}
		best, topic := -1, byTopic[assignment.Topic]
		for list := range lists {
			if topic.hasRoom(list) && (best < 0 || cmp.Or(totals[list]-totals[best],
				overlap(lists[best], assignment.Replicas)-overlap(lists[list], assignment.Replicas)) < 0) {
				best = list
			}
		}
		choose(i, best)
	}
	// Then the fullest list gives to the emptiest, from topics that have more in the one than in the other.
	for slices.Max(totals)-slices.Min(totals) > 1 {
		for i, assignment := range current {
			from, to, topic := chosen[i], slices.Index(totals, slices.Min(totals)), byTopic[assignment.Topic]
			if totals[from] == slices.Max(totals) && totals[from]-totals[to] > 1 && topic.taken[from] > topic.taken[to] {
				totals[from]--
				topic.add(from, -1)
				choose(i, to)
			}
		}
	}
	var changes []Assignment
	for i, assignment := range current {
		if chosen[i] != was[i] {
			changes = append(changes, Assignment{assignment.Topic, assignment.Index, lists[chosen[i]]})
		}
	}
	return changes
}

func overlap(a, b []int32) int {
	shared := 0
	for _, id := range a {
		if slices.Contains(b, id) {
			shared++
		}
	}
	return shared
}

// Rebalance starts the moves that Balance calls for. No partition may be moving.
func (d *Draft) Rebalance() error {
	var current []Assignment
	for topic := range d.image.Topics() {
		for index, partition := range topic.Partitions {
			current = append(current, Assignment{topic.Name, int32(index), d.image.Shard(partition.Shard).Replicas()})
		}
	}
	for _, changed := range Balance(d.image.Active(), current) {
		if err := d.Reassign(changed.Topic, changed.Index, changed.Replicas); err != nil {
			return err
		}
	}
	return nil
}

// ClearRebalanceDue notes that the brokers which have joined need no more thought.
func (d *Draft) ClearRebalanceDue() { d.editCluster(func(c *Cluster) { c.RebalanceDue = false }) }

// Repair moves partitions off draining brokers, and gives each internal topic its internalFactor of replicas, if the brokers for that are up.
func (d *Draft) Repair(internalFactor func(topic string) int) error {
	active, live := d.image.Active(), 0
	for _, broker := range active {
		if d.conditions.Live(broker.ID) {
			live++
		}
	}
	draining := len(active) < len(d.image.brokers)
	topics := d.image.topicsWithPrefix(internalPrefix)
	if draining {
		topics = d.image.Topics()
	}
	for topic := range topics {
		if !draining && !IsInternal(topic.Name) {
			continue
		}
		for index, partition := range topic.Partitions {
			replicas := d.image.Shard(partition.Destination()).Replicas()
			factor := min(len(replicas), len(active))
			if IsInternal(topic.Name) && live >= internalFactor(topic.Name) {
				factor = max(factor, internalFactor(topic.Name))
			}
			leaving := slices.ContainsFunc(replicas, func(id int32) bool { return d.image.Broker(id).Draining })
			if (factor == len(replicas) && !leaving) || (partition.Move != nil && partition.Move.Phase == Proceeding) {
				continue
			}
			lists, err := d.rotation(factor)
			if err == nil {
				err = d.Reassign(topic.Name, int32(index), lists[0])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
