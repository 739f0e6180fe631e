package group

import (
	"cmp"
	"encoding/base64"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// ConsumerHeartbeat handles a ConsumerGroupHeartbeat that has passed CheckConsumerHeartbeat.
// One that it refuses changes nothing.
func (c *Coordinator) ConsumerHeartbeat(now time.Time, client Client, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	c.now = now
	if req.MemberEpoch == joiningEpoch {
		return c.joinConsumerGroup(client, req)
	}
	g := c.consumerGroup(req.Group)
	if g == nil {
		return nil, c.groupNotFound(req.Group, "consumer")
	}
	m, err := g.identify(req.MemberID, req.InstanceID)
	if err != nil {
		return nil, err
	}
	owned := statedOwnership(req)
	switch {
	case req.MemberEpoch == leavingEpoch:
		g.remove(m)
	case req.MemberEpoch == awayEpoch:
		g.setAway(m)
	// A member that missed the reply with its epoch does no harm, if it owns nothing that it should not.
	case req.MemberEpoch == m.epoch, req.MemberEpoch == m.previousEpoch && m.epoch != awayEpoch && owned.isWithin(m.assigned):
		return g.heartbeat(m, client, req, owned, false), nil
	default:
		return nil, protocol.Errorf(kerr.FencedMemberEpoch,
			"the member is at epoch %d, not %d; it must give up its partitions and join again", m.epoch, req.MemberEpoch)
	}
	return &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &req.MemberID, MemberEpoch: req.MemberEpoch}, nil
}

func (c *Coordinator) joinConsumerGroup(client Client, req *kmsg.ConsumerGroupHeartbeatRequest) (*kmsg.ConsumerGroupHeartbeatResponse, error) {
	classic := c.classicGroup(req.Group)
	upgrading := classic != nil && !classic.isEmpty()
	switch {
	case upgrading:
		if err := classic.upgrade(req.InstanceID); err != nil {
			return nil, err
		}
	case classic != nil:
		c.forgetGroup(classic)
		fallthrough
	case c.groups[req.Group] == nil:
		c.storeConsumerEpoch(req.Group, firstConsumerEpoch, 0)
	}
	g := c.consumerGroup(req.Group)
	if g == nil {
		return nil, c.groupNotFound(req.Group, "consumer")
	}
	if !g.hasRoomFor(req.MemberID, req.InstanceID) {
		return nil, c.consumerGroupIsFull()
	}
	// The same id is the same process, which missed its reply or was fenced.
	if old := g.static(req.InstanceID); old != nil && old.epoch != awayEpoch && !old.isClassic() && old.id != req.MemberID {
		return nil, protocol.Errorf(kerr.UnreleasedInstanceID, "the instance id %.200q belongs to member %.200q, which has not left", *req.InstanceID, old.id)
	}
	memberID := req.MemberID
	if memberID == "" {
		memberID = c.newConsumerID()
	}
	return g.heartbeat(g.enter(memberID, req.InstanceID), client, req, statedOwnership(req), upgrading), nil
}

func (c *Coordinator) consumerGroupIsFull() error {
	return protocol.Errorf(kerr.GroupMaxSizeReached, "the group has %d members, as many as group.consumer.max.size allows", c.config.Consumer.MaxSize)
}

func (c *Coordinator) newConsumerID() string {
	id := uuid.Must(uuid.NewRandomFromReader(c.random))
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// enter returns the member that joins under an id. A static one takes over its instance's
// subscription and partitions. A new one is not in the group until its profile is stored.
func (g *consumerGroup) enter(memberID string, instanceID *string) *consumer {
	old, namesake := g.static(instanceID), g.members[memberID]
	if old == nil || old == namesake && old.epoch != awayEpoch {
		return cmp.Or(namesake, newConsumer(memberID))
	}
	if namesake != nil && namesake != old {
		g.erase(namesake)
		g.advance("a member took over another's instance id")
	}
	profile, progress, target := old.consumerProfile, old.consumerProgress, g.targets[old.id]
	progress.epoch, progress.previousEpoch = joiningEpoch, joiningEpoch
	g.erase(old)
	g.storeProfile(memberID, profile)
	g.storeTarget(memberID, target)
	g.storeProgress(memberID, progress)
	return g.members[memberID]
}

func (g *consumerGroup) heartbeat(m *consumer, client Client, req *kmsg.ConsumerGroupHeartbeatRequest, owned ownership, reassign bool) *kmsg.ConsumerGroupHeartbeatResponse {
	profile := m.consumerProfile
	profile.instanceID, profile.rack = cmp.Or(req.InstanceID, m.instanceID), cmp.Or(req.RackID, m.rack)
	profile.assignor = cmp.Or(req.ServerAssignor, m.assignor)
	profile.protocols, profile.sessionTimeout = nil, 0
	if req.RebalanceTimeoutMillis != -1 {
		profile.rebalanceTimeout = millis(req.RebalanceTimeoutMillis)
	}
	if req.SubscribedTopicNames != nil {
		profile.topics = sortedNames(req.SubscribedTopicNames)
	}
	if req.SubscribedTopicRegex != nil {
		profile.pattern = *req.SubscribedTopicRegex
	}
	before, missedReply := m.assigned, req.MemberEpoch != m.epoch
	m = g.update(m, client, profile, owned, reassign)
	g.watchRevocation(m)

	resp := &kmsg.ConsumerGroupHeartbeatResponse{
		MemberID:                new(m.id),
		MemberEpoch:             m.epoch,
		HeartbeatIntervalMillis: int32(g.c.config.Consumer.Timing(g.id).HeartbeatInterval.Milliseconds()),
	}
	// A client says everything when it joins and after an error, when it may have missed a reply.
	saidEverything := req.RebalanceTimeoutMillis != -1 && owned.stated && (req.SubscribedTopicNames != nil || req.SubscribedTopicRegex != nil)
	if saidEverything || missedReply || !slices.Equal(before, m.assigned) {
		resp.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for topicID, partitions := range m.assigned.byTopic() {
			resp.Assignment.Topics = append(resp.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topicID, Partitions: partitions})
		}
	}
	return resp
}

// update is the step that members of both protocols drive: it takes in what one says, brings the
// group's epoch and target up to date, and moves the member towards its target. It returns the
// member as the group has it.
func (g *consumerGroup) update(m *consumer, client Client, profile consumerProfile, owned ownership, reassign bool) *consumer {
	profile.clientID, profile.clientHost = client.ID, client.Host
	repatterned := profile.pattern != m.pattern
	resubscribed := repatterned || !slices.Equal(profile.topics, m.topics)
	if g.members[m.id] == nil || resubscribed || !profile.sameDetails(&m.consumerProfile) {
		assignor := g.assignor()
		g.storeProfile(m.id, profile)
		m = g.members[m.id]
		reassign = reassign || g.assignor() != assignor
	}
	rematched := g.matchPatterns(m, client.MayDescribe, repatterned)
	switch {
	case resubscribed || reassign:
		g.advance("a member joined or changed its subscription")
	case rematched || g.topicsChanged():
		g.advance("its topics changed")
	}
	g.assignIfDue()
	g.reconcile(m, owned, resubscribed || rematched)
	g.renewSession(m)
	return m
}

// sameDetails compares all but the subscription.
func (p *consumerProfile) sameDetails(other *consumerProfile) bool {
	return sameInstance(p.instanceID, other.instanceID) && orEmpty(p.rack) == orEmpty(other.rack) &&
		p.clientID == other.clientID && p.clientHost == other.clientHost && orEmpty(p.assignor) == orEmpty(other.assignor) &&
		p.rebalanceTimeout == other.rebalanceTimeout && p.sessionTimeout == other.sessionTimeout &&
		slices.EqualFunc(p.protocols, other.protocols, sameProtocol)
}

// setAway keeps a static member's partitions for it until its session ends. They count as its
// from epoch 0, at which it will return.
func (g *consumerGroup) setAway(m *consumer) {
	progress := m.consumerProgress
	progress.epoch, progress.revoking, progress.since = awayEpoch, nil, nil
	g.storeProgress(m.id, progress)
	g.watchRevocation(m)
}
