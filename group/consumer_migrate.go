package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// upgrade turns a classic group into a consumer group, for a joining member with the given
// instance id. The members keep their ids, generation and partitions.
func (g *classicGroup) upgrade(joiner *string) error {
	c, config := g.c, g.c.config.Consumer
	refuse := func(why string) error {
		return protocol.Errorf(kerr.GroupIDNotFound, "the classic group %.200q cannot become a consumer group: %s", g.id, why)
	}
	switch {
	case !config.Upgrade:
		return refuse("group.consumer.migration.policy forbids it")
	case g.protocolType != consumerProtocolType:
		return refuse("its members are not consumers")
	case len(g.members) > config.MaxSize:
		return refuse("it is larger than group.consumer.max.size")
	case len(g.members) == config.MaxSize && (joiner == nil || g.byInstance[*joiner] == nil):
		return c.consumerGroupIsFull()
	}
	var members []*consumer
	for _, m := range g.members {
		if m.isNew {
			continue // it owns nothing and may not know its id, so it joins afresh
		}
		converted, problem := g.convert(m)
		if problem != "" {
			return refuse(problem)
		}
		members = append(members, converted)
	}
	for _, m := range g.members {
		g.answerJoin(m, joinError(m.id, kerr.RebalanceInProgress))
		m.answerSync(syncError(kerr.RebalanceInProgress))
	}
	c.forgetGroup(g)
	c.storeConsumerEpoch(g.id, g.generation, 0) // the join that follows raises it, and hashes the topics
	upgraded := c.consumerGroup(g.id)
	for _, m := range members {
		upgraded.storeProfile(m.id, m.consumerProfile)
		upgraded.storeTarget(m.id, m.assigned)
		upgraded.storeProgress(m.id, m.consumerProgress)
	}
	upgraded.storeTargetEpoch(0)
	upgraded.resume()
	c.logger.Info("a classic group became a consumer group", "group", g.id)
	return nil
}

// convert describes a member as a consumer group would, or says why it cannot.
func (g *classicGroup) convert(m *member) (converted *consumer, problem string) {
	subscription := m.metadata(g.protocol)
	if subscription == nil {
		subscription = m.protocols[0].Metadata // it has rejoined with other protocols
	}
	profile, owned, ok := g.c.readSubscription(subscription)
	var assignment kmsg.ConsumerMemberAssignment
	if !ok || len(m.assignment) > 0 && assignment.ReadFrom(m.assignment) != nil {
		return nil, "a member's subscription or assignment is malformed"
	}
	if len(assignment.UserData) > 0 {
		return nil, "its assignor passes data of its own to the members, which would be lost; change to a standard assignor first"
	}
	profile.instanceID, profile.clientID, profile.clientHost = m.instanceID, m.clientID, m.clientHost
	profile.protocols, profile.sessionTimeout, profile.rebalanceTimeout = m.protocols, m.sessionTimeout, m.rebalanceTimeout

	progress := consumerProgress{epoch: g.generation, previousEpoch: g.generation, since: map[topicPartition]int32{}}
	for _, t := range assignment.Topics {
		progress.assigned = g.c.appendNamed(progress.assigned, t.Topic, t.Partitions)
	}
	progress.assigned = newPartitionSet(progress.assigned)
	// A cooperative member may still be consuming what it last said that it owned.
	if _, progress.revoking = owned.split(progress.assigned.has); len(progress.revoking) > 0 {
		progress.state = consumerRevoking
	}
	for _, p := range slices.Concat(progress.assigned, progress.revoking) {
		progress.since[p] = g.generation
	}
	return &consumer{id: m.id, consumerProfile: profile, consumerProgress: progress}, ""
}

// downgrade turns the group into a classic one if it can, now that the member with leaverID has
// gone. With rebalance unset, every member must have its target.
func (g *consumerGroup) downgrade(leaverID string, rebalance bool) (done bool) {
	c := g.c
	if !c.config.Consumer.Downgrade || g.isEmpty() || g.classicCount < len(g.members) || len(g.members) > c.config.MaxSize {
		return false
	}
	const fixedBytes = 64 // more than a member's numbers and lengths take
	var members []*member
	size := 0
	for _, m := range g.membersInOrder() {
		converted := &member{
			id: m.id, instanceID: m.instanceID, clientID: m.clientID, clientHost: m.clientHost, protocols: m.protocols,
			sessionTimeout: m.sessionTimeout, rebalanceTimeout: m.rebalanceTimeout, assignment: g.classicAssignment(m),
		}
		members = append(members, converted)
		size += fixedBytes + len(m.id) + len(orEmpty(m.instanceID)) + len(m.clientID) + len(m.clientHost) + protocolBytes(m.protocols) + len(converted.assignment)
	}
	// A classic group does not store that it is rebalancing. So, as in any classic group, the
	// leaver stays in the record: after a restart its session ends, and the rebalance starts again.
	var leaver *member
	if first := members[0]; rebalance && g.members[leaverID] == nil {
		leaver = &member{id: leaverID, protocols: first.protocols, sessionTimeout: first.sessionTimeout}
		members, size = append(members, leaver), size+protocolBytes(first.protocols)
	}
	const otherStrings = 4 // the group's id, protocol and leader, and the leaver's id
	if size+otherStrings*(maxStringBytes+fixedBytes) > MaxWriteBytes || !slices.ContainsFunc(members[0].protocols, g.allClassicSupport) {
		return false
	}

	c.forgetGroup(g)
	classic := c.newClassicGroup(g.id)
	for _, m := range members {
		protocols := m.protocols
		m.protocols = nil
		classic.add(m)
		classic.setProtocols(m, protocols)
	}
	classic.generation, classic.protocolType, classic.protocol = g.epoch, consumerProtocolType, classic.electProtocol()
	classic.store(func(m *member) []byte { return m.assignment })
	classic.removeMember(leaver)
	classic.resume()
	c.logger.Info("a consumer group became a classic group", "group", g.id)
	if rebalance {
		classic.rebalance("the last member of the consumer protocol left")
	}
	return true
}
