package group

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// A member that speaks the classic protocol in a consumer group is a follower in a group with no
// leader. Its JoinGroup does what a ConsumerGroupHeartbeat would, its generation is its epoch,
// and its Heartbeat tells it to rejoin whenever it has a step to take.

// newestAssignmentVersion is that of the bytes in which a classic consumer gets its partitions.
const newestAssignmentVersion = 3

func (g *consumerGroup) classicJoin(call joinCall) *kmsg.JoinGroupResponse {
	config := g.c.config.Consumer
	if !config.Upgrade && !config.Downgrade {
		return joinError(call.MemberID, kerr.InconsistentGroupProtocol)
	}
	if !g.hasRoomFor(call.MemberID, call.InstanceID) {
		return joinError(call.MemberID, kerr.GroupMaxSizeReached)
	}
	if call.ProtocolType != consumerProtocolType || !slices.ContainsFunc(call.protocols, g.allClassicSupport) {
		return joinError(call.MemberID, kerr.InconsistentGroupProtocol)
	}
	if len(call.MemberID) > maxStringBytes || protocolBytes(call.protocols) > maxSubscriptionBytes {
		return joinError("", kerr.InvalidRequest)
	}
	profile, owned, ok := g.c.readSubscription(call.protocols[0].Metadata)
	if !ok {
		return joinError(call.MemberID, kerr.InconsistentGroupProtocol)
	}
	memberID, replaced := call.MemberID, g.static(call.InstanceID)
	switch {
	case memberID == "":
		if memberID = g.c.newConsumerID(); call.InstanceID == nil && call.Version >= memberIDRequiredVersion {
			return joinError(memberID, kerr.MemberIDRequired)
		}
	case call.InstanceID != nil:
		if _, err := g.identify(memberID, call.InstanceID); err != nil {
			return joinError(memberID, kerr.TypedErrorForCode(protocol.ErrorCode(err)))
		}
	}
	replacesConsumer := replaced != nil && !replaced.isClassic()

	profile.instanceID, profile.protocols = call.InstanceID, call.protocols
	profile.sessionTimeout, profile.rebalanceTimeout = millis(call.SessionTimeoutMillis), millis(call.RebalanceTimeoutMillis)
	if call.Version == 0 {
		profile.rebalanceTimeout = profile.sessionTimeout
	}
	m := g.update(g.enter(memberID, call.InstanceID), call.client, profile, ownership{true, owned}, false)
	g.evictAfter(m.rebalanceTimeout, &m.deadline, m, "it did not sync within the rebalance timeout")

	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.Generation = m.id, m.epoch
	resp.ProtocolType, resp.Protocol = new(consumerProtocolType), new(m.protocols[0].Name)
	if replacesConsumer && g.downgrade(replaced.id, g.epoch > g.targetEpoch || !g.isReconciled()) {
		resp.Protocol = new(g.c.classicGroup(g.id).protocol)
	}
	return resp
}

func (g *consumerGroup) allClassicSupport(offered kmsg.JoinGroupRequestProtocol) bool {
	return g.supporters[offered.Name] == g.classicCount
}

func protocolBytes(protocols []kmsg.JoinGroupRequestProtocol) (size int) {
	for _, offered := range protocols {
		size += len(offered.Name) + len(offered.Metadata)
	}
	return size
}

// readSubscription reads a classic consumer's topics and rack, and the partitions that it owns.
func (c *Coordinator) readSubscription(metadata []byte) (profile consumerProfile, owned partitionSet, ok bool) {
	var subscription kmsg.ConsumerMemberMetadata
	if subscription.ReadFrom(metadata) != nil || subscription.Version < 0 {
		return profile, nil, false
	}
	if profile.topics = sortedNames(subscription.Topics); orEmpty(subscription.Rack) != "" {
		profile.rack = subscription.Rack
	}
	for _, t := range subscription.OwnedPartitions {
		owned = c.appendNamed(owned, t.Topic, t.Partitions)
	}
	return profile, newPartitionSet(owned), true
}

// appendNamed is appendPartitions by a topic's name. It leaves out a topic that does not exist.
func (c *Coordinator) appendNamed(to []topicPartition, name string, indexes []int32) []topicPartition {
	if topic, found := c.topics.ByName(name); found {
		return appendPartitions(to, topic.ID, indexes)
	}
	return to
}

// classicAssignment encodes a member's partitions in the version of its subscription.
func (g *consumerGroup) classicAssignment(m *consumer) []byte {
	var assignment kmsg.ConsumerMemberAssignment
	if subscription := m.protocols[0].Metadata; len(subscription) >= 2 {
		assignment.Version = int16(min(binary.BigEndian.Uint16(subscription), newestAssignmentVersion))
	}
	for _, t := range g.c.withTopicNames(m.assigned).TopicPartitions {
		assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Topic, Partitions: t.Partitions})
	}
	return assignment.AppendTo(nil)
}

// identifyClassic finds the sender of a classic request that must come from its current epoch.
func (g *consumerGroup) identifyClassic(generation int32, memberID string, instanceID *string) (*consumer, *kerr.Error) {
	switch m, err := g.identify(memberID, instanceID); {
	case err != nil:
		return nil, kerr.TypedErrorForCode(protocol.ErrorCode(err))
	case !m.isClassic():
		return nil, kerr.UnknownMemberID
	case m.epoch != generation:
		return nil, kerr.IllegalGeneration
	default:
		return m, nil
	}
}

func (g *consumerGroup) classicSync(req *kmsg.SyncGroupRequest) *kmsg.SyncGroupResponse {
	m, err := g.identifyClassic(req.Generation, req.MemberID, req.InstanceID)
	switch {
	case err != nil:
		return syncError(err)
	case req.ProtocolType != nil && *req.ProtocolType != consumerProtocolType, req.Protocol != nil && *req.Protocol != m.protocols[0].Name:
		return syncError(kerr.InconsistentGroupProtocol)
	case m.epoch < g.targetEpoch && m.state != consumerRevoking:
		return syncError(g.demandRejoin(m))
	}
	g.c.timers.stop(&m.deadline)
	g.renewSession(m)
	return &kmsg.SyncGroupResponse{ProtocolType: req.ProtocolType, Protocol: req.Protocol, MemberAssignment: g.classicAssignment(m)}
}

func (g *consumerGroup) classicHeartbeat(req *kmsg.HeartbeatRequest) *kerr.Error {
	m, err := g.identifyClassic(req.Generation, req.MemberID, req.InstanceID)
	if err != nil {
		return err
	}
	g.renewSession(m)
	// The group may have no member of the other protocol to do this.
	if g.topicsChanged() {
		g.advance("its topics changed")
	}
	g.assignIfDue()
	awaited := func(p topicPartition) bool { return !g.isFreeFor(m, p) }
	if m.isAt(g.targetEpoch) || m.epoch == g.targetEpoch && m.state == consumerWaiting && slices.ContainsFunc(g.targets[m.id], awaited) {
		return nil
	}
	return g.demandRejoin(m)
}

func (g *consumerGroup) demandRejoin(m *consumer) *kerr.Error {
	if !m.deadline.isRunning() {
		g.evictAfter(m.rebalanceTimeout, &m.deadline, m, "it did not rejoin within the rebalance timeout")
	}
	return kerr.RebalanceInProgress
}

// classicLeave also serves admin tools, which may remove a member of either protocol.
func (g *consumerGroup) classicLeave(leavers []kmsg.LeaveGroupRequestMember) (answers []kmsg.LeaveGroupResponseMember) {
	var gone []*consumer
	seen := map[*consumer]bool{}
	for _, leaver := range leavers {
		memberID := leaver.MemberID
		if static := g.static(leaver.InstanceID); static != nil && memberID == "" {
			memberID = static.id
		}
		m, err := g.identify(memberID, leaver.InstanceID)
		if err == nil && !seen[m] {
			gone, seen[m] = append(gone, m), true
		}
		answers = append(answers, kmsg.LeaveGroupResponseMember{MemberID: leaver.MemberID, InstanceID: leaver.InstanceID, ErrorCode: protocol.ErrorCode(err)})
	}
	if len(gone) > 0 {
		g.remove(gone...)
	}
	return answers
}
