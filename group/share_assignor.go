package group

import (
	"fmt"
	"slices"
)

// shareAssignorName is Kafka's name for its one assignor of share groups.
const shareAssignorName = "simple"

// sharePool is the partitions of the topics that have the same subscribers.
type sharePool struct {
	members    []int // places in the group's list
	partitions []topicPartition
}

// assignShares returns a new target for each member. Within a pool, every partition gets equally
// many members, as few as leave none idle, and members' loads differ by one at most. Members keep
// what they have where that allows.
func assignShares(members []*shareMember, topics Topics) []partitionSet {
	subscribers := map[string][]int{}
	for i, m := range members {
		for _, name := range m.topics {
			subscribers[name] = append(subscribers[name], i)
		}
	}
	pools := map[string]*sharePool{}
	for _, name := range sortedKeys(subscribers) {
		topic, exists := topics.ByName(name)
		if !exists {
			continue
		}
		key := fmt.Sprint(subscribers[name])
		if pools[key] == nil {
			pools[key] = &sharePool{members: subscribers[name]}
		}
		for index := range topic.Partitions {
			pools[key].partitions = append(pools[key].partitions, topicPartition{topic.ID, index})
		}
	}
	holders := map[topicPartition][]int{}
	for i, m := range members {
		for _, p := range m.target {
			holders[p] = append(holders[p], i)
		}
	}
	targets := make([]partitionSet, len(members))
	for _, pool := range pools {
		for i, readers := range pool.assign(holders, len(members)) {
			for _, member := range readers {
				targets[member] = append(targets[member], pool.partitions[i])
			}
		}
	}
	for i := range targets {
		targets[i] = newPartitionSet(targets[i])
	}
	return targets
}

// assign returns the readers of each partition.
func (p *sharePool) assign(holders map[topicPartition][]int, groupSize int) [][]int {
	sharing := (len(p.members) + len(p.partitions) - 1) / len(p.partitions)
	seats := sharing * len(p.partitions)
	quota, spare := seats/len(p.members), seats%len(p.members)
	readers, loads := make([][]int, len(p.partitions)), make([]int, groupSize)
	for i, partition := range p.partitions {
		for _, member := range holders[partition] {
			_, subscribes := slices.BinarySearch(p.members, member)
			if !subscribes || len(readers[i]) == sharing || loads[member] > quota || loads[member] == quota && spare == 0 {
				continue
			}
			if loads[member] == quota {
				spare--
			}
			readers[i] = append(readers[i], member)
			loads[member]++
		}
	}
	for i := range readers {
		for len(readers[i]) < sharing {
			idlest := -1
			for _, member := range p.members {
				if (idlest < 0 || loads[member] < loads[idlest]) && !slices.Contains(readers[i], member) {
					idlest = member
				}
			}
			readers[i] = append(readers[i], idlest)
			loads[idlest]++
		}
	}
	return readers
}
