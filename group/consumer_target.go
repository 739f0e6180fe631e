package group

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/group/assignor"
)

// advance raises the group's epoch, which makes its target stale. The cause is for the log.
func (g *consumerGroup) advance(cause string) {
	g.c.logger.Debug("group is rebalancing", "group", g.id, "epoch", g.epoch+1, "cause", cause)
	g.hashedView = g.c.topicsView
	g.c.storeConsumerEpoch(g.id, g.epoch+1, g.hashTopics())
}

func (g *consumerGroup) hashTopics() int64 { return topicsHash(g.c.topics, maps.Keys(g.subscribers)) }

// topicsChanged reports whether the subscribed topics differ from those of the group's epoch.
func (g *consumerGroup) topicsChanged() bool {
	if g.hashedView == g.c.topicsView {
		return false
	}
	g.hashedView = g.c.topicsView
	return g.hashTopics() != g.topicsHash
}

// assignor names the one that most members ask for. A tie goes to the first in the settings.
func (g *consumerGroup) assignor() string {
	return slices.MaxFunc(g.c.config.Consumer.Assignors, func(a, b string) int { return g.votes[a] - g.votes[b] })
}

// assignIfDue replaces a stale target, but not sooner than the assignment interval after the
// last, so that a crowd of arrivals costs few assignments.
func (g *consumerGroup) assignIfDue() {
	if g.targetEpoch >= g.epoch {
		return
	}
	// A time in the future is from a coordinator whose clock was ahead.
	nowMs := g.c.now.UnixMilli()
	if waited := nowMs - g.assignedAtMs; waited >= 0 && waited < g.c.config.Consumer.Timing(g.id).AssignmentInterval.Milliseconds() {
		return
	}
	members := g.membersInOrder()
	input, topicIDs := g.assignorInput(members)
	for i, assigned := range assignor.ByName[g.assignor()](input) {
		partitions := make([]topicPartition, len(assigned))
		for j, p := range assigned {
			partitions[j] = topicPartition{topicIDs[p.Topic], p.Index}
		}
		target := newPartitionSet(partitions)
		if old, stored := g.targets[members[i].id]; !stored || !slices.Equal(old, target) {
			g.storeTarget(members[i].id, target)
		}
	}
	g.storeTargetEpoch(nowMs)
}

// membersInOrder puts static members first, by instance id, so that they keep their ranges
// when they come back under new member ids.
func (g *consumerGroup) membersInOrder() []*consumer {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *consumer) int {
		switch {
		case a.instanceID != nil && b.instanceID == nil:
			return -1
		case a.instanceID == nil && b.instanceID != nil:
			return 1
		}
		return cmp.Or(strings.Compare(orEmpty(a.instanceID), orEmpty(b.instanceID)), strings.Compare(a.id, b.id))
	})
}

// assignorInput numbers the subscribed topics that exist, and returns their ids by number.
func (g *consumerGroup) assignorInput(members []*consumer) (input assignor.Group, topicIDs [][16]byte) {
	byName, byID := map[string]int32{}, map[[16]byte]int32{}
	for _, name := range sortedKeys(g.subscribers) {
		if topic, found := g.c.topics.ByName(name); found {
			byName[name], byID[topic.ID] = int32(len(topicIDs)), int32(len(topicIDs))
			topicIDs, input.Partitions = append(topicIDs, topic.ID), append(input.Partitions, topic.Partitions)
		}
	}
	subscriptions := map[string]int{}
	var key fieldWriter
	for _, m := range members {
		key.bytes = key.bytes[:0]
		key.string(m.pattern)
		key.strings(m.topics)
		subscription, seen := subscriptions[string(key.bytes)]
		if !seen {
			var topics []int32
			for _, name := range slices.Concat(m.topics, g.matches[m.pattern]) {
				if number, exists := byName[name]; exists {
					topics = append(topics, number)
				}
			}
			slices.Sort(topics)
			subscription, input.Subscriptions = len(input.Subscriptions), append(input.Subscriptions, slices.Compact(topics))
			subscriptions[string(key.bytes)] = subscription
		}
		member := assignor.Member{Subscription: subscription}
		for _, p := range g.targets[m.id] {
			if number, exists := byID[p.topicID]; exists {
				member.Current = append(member.Current, assignor.Partition{Topic: number, Index: p.index})
			}
		}
		input.Members = append(input.Members, member)
	}
	return input, topicIDs
}
