package group

import (
	"github.com/sillage-io/sillage/protocol"
)

// replayConsumer applies a record of a consumer group. Compaction leaves the last record of each
// key, so they come in any order: each creates the group or member that it needs, and a tombstone
// for what is not there does nothing.
func (c *Coordinator) replayConsumer(keyType uint16, record protocol.Record) error {
	var groupID, name string // name is a member's id, or a pattern
	parts := []*string{&groupID, &name}
	if keyType == consumerEpochKeyType || keyType == consumerTopicsKeyType || keyType == consumerTargetEpochKeyType {
		parts = parts[:1]
	}
	if err := readKey(record.Key, parts...); err != nil {
		return err
	}
	if record.Value == nil {
		if g := c.consumerGroup(groupID); g != nil {
			g.forget(keyType, name)
		}
		return nil
	}
	var apply func(*consumerGroup)
	err := readValue(record.Value, func(r *fieldReader) { apply = readConsumerValue(keyType, name, record.Timestamp, r) })
	if err == nil && apply != nil {
		apply(c.ensureConsumerGroup(groupID))
	}
	return err
}

// readConsumerValue returns the change that a value stands for.
func readConsumerValue(keyType uint16, name string, writtenAtMs int64, r *fieldReader) func(*consumerGroup) {
	switch keyType {
	case consumerEpochKeyType:
		epoch, hash := r.epochValue()
		return func(g *consumerGroup) { g.epoch, g.topicsHash, g.changedAtMs = epoch, hash, writtenAtMs }
	case consumerTargetEpochKeyType:
		epoch, assignedAtMs := r.epochValue()
		return func(g *consumerGroup) { g.targetEpoch, g.assignedAtMs = epoch, assignedAtMs }
	case consumerTargetKeyType:
		target := r.partitions()
		r.end()
		return func(g *consumerGroup) { g.targets[name] = target }
	case consumerProfileKeyType:
		profile := r.consumerProfile()
		return func(g *consumerGroup) { g.setProfile(g.ensureMember(name), profile) }
	case consumerProgressKeyType:
		progress := r.consumerProgress()
		return func(g *consumerGroup) { g.setProgress(g.ensureMember(name), progress) }
	case consumerPatternKeyType:
		topics := sortedNames(r.strings())
		r.Int64()
		r.Int64()
		r.end()
		return func(g *consumerGroup) { g.setMatches(name, topics) }
	}
	return nil
}

func (g *consumerGroup) forget(keyType uint16, name string) {
	switch m := g.members[name]; {
	case keyType == consumerEpochKeyType:
		g.stop()
		delete(g.c.groups, g.id)
	case keyType == consumerTargetEpochKeyType:
		g.targetEpoch, g.assignedAtMs = firstConsumerEpoch, 0
	case keyType == consumerTargetKeyType:
		delete(g.targets, name)
	case keyType == consumerPatternKeyType:
		g.setMatches(name, nil)
		delete(g.matches, name)
	case keyType == consumerProgressKeyType && m != nil:
		g.setProgress(m, newConsumer(name).consumerProgress)
	case keyType == consumerProfileKeyType && m != nil:
		g.setProgress(m, consumerProgress{})
		g.countProfile(m, -1)
		g.stopTimers(m)
		delete(g.members, name)
	}
}

// ensureConsumerGroup replaces a group of another type, such as the one that earlier offsets created.
func (c *Coordinator) ensureConsumerGroup(id string) *consumerGroup {
	if g := c.consumerGroup(id); g != nil {
		return g
	}
	if other := c.groups[id]; other != nil {
		other.stop()
	}
	g := &consumerGroup{
		c: c, id: id, epoch: firstConsumerEpoch, targetEpoch: firstConsumerEpoch,
		targets: map[string]partitionSet{}, members: map[string]*consumer{}, matches: map[string][]string{},
		byInstance: map[string]*consumer{}, owners: tally[topicPartition]{},
		subscribers: tally[string]{}, patternUsers: tally[string]{}, votes: tally[string]{}, supporters: tally[string]{},
	}
	c.groups[id] = g
	return g
}

func (g *consumerGroup) ensureMember(id string) *consumer {
	if g.members[id] == nil {
		g.members[id] = newConsumer(id)
	}
	return g.members[id]
}

func (g *consumerGroup) setProfile(m *consumer, profile consumerProfile) {
	g.countProfile(m, -1)
	m.consumerProfile = profile
	g.countProfile(m, +1)
}

// countProfile adds a member to the group's tallies, or takes it out.
func (g *consumerGroup) countProfile(m *consumer, change int) {
	g.subscribers.add(change, m.topics...)
	if m.pattern != "" {
		g.patternUsers.add(change, m.pattern)
	}
	if m.assignor != nil {
		g.votes.add(change, *m.assignor)
	}
	if m.isClassic() {
		g.classicCount += change
	}
	for _, offered := range m.protocols {
		g.supporters.add(change, offered.Name)
	}
	if change > 0 && m.instanceID != nil {
		g.byInstance[*m.instanceID] = m
	} else if g.static(m.instanceID) == m {
		delete(g.byInstance, *m.instanceID)
	}
}

func (g *consumerGroup) setProgress(m *consumer, progress consumerProgress) {
	g.owners.add(-1, m.assigned...)
	g.owners.add(-1, m.revoking...)
	m.consumerProgress = progress
	g.owners.add(+1, m.assigned...)
	g.owners.add(+1, m.revoking...)
}

func (g *consumerGroup) setMatches(pattern string, topics []string) {
	g.subscribers.add(-1, g.matches[pattern]...)
	g.matches[pattern] = topics
	g.subscribers.add(+1, topics...)
}
