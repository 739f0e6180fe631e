// Package assignor shares partitions among the members of a consumer group. It knows topics and
// members only by number, and the same input always gives the same result. It is not offered to
// other programs.
package assignor

// Partition is one partition of the topic with a given place in [Group.Partitions].
type Partition struct {
	Topic, Index int32
}

// Member is one consumer.
type Member struct {
	// Subscription is a place in [Group.Subscriptions].
	Subscription int
	// Current is what it was last given. It may name partitions that no longer exist, that the
	// member no longer wants, or that another member names too.
	Current []Partition
}

// Group is the input of an assignor.
type Group struct {
	// Partitions holds each topic's number of partitions.
	Partitions []int32
	// Subscriptions holds lists of topics, each ascending. Members that want the same topics
	// should share a list, as the work grows with the number of lists.
	Subscriptions [][]int32
	Members       []Member
}

// Func returns each member's partitions, in no particular order. Every partition that some
// member subscribes to goes to exactly one such member.
type Func func(Group) [][]Partition

// ByName holds the assignors under the names that clients ask for.
var ByName = map[string]Func{"uniform": assignUniform, "range": assignRange}

// assignRange cuts each topic into consecutive runs, one for each subscriber in the order of the
// members, the longer runs first. So members with the same subscription get the same partitions
// of topics that are equally large, as a join needs.
func assignRange(group Group) [][]Partition {
	waiting := make([]int32, len(group.Partitions)) // subscribers that have no run yet
	for _, m := range group.Members {
		for _, topic := range group.Subscriptions[m.Subscription] {
			waiting[topic]++
		}
	}
	next := make([]int32, len(group.Partitions))
	assigned := make([][]Partition, len(group.Members))
	for i, m := range group.Members {
		for _, topic := range group.Subscriptions[m.Subscription] {
			left := group.Partitions[topic] - next[topic]
			for range (left + waiting[topic] - 1) / waiting[topic] {
				assigned[i] = append(assigned[i], Partition{topic, next[topic]})
				next[topic]++
			}
			waiting[topic]--
		}
	}
	return assigned
}
