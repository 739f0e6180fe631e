package group

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

const (
	shareJoinEpoch  = 0
	shareLeaveEpoch = -1

	// maxShareSubscriptionBytes bounds the names that one member subscribes to.
	maxShareSubscriptionBytes = 1 << 20
	// shareReopenInterval is how often a group's partitions are opened though nothing has changed.
	// That heals a deletion which an earlier coordinator's request made late.
	shareReopenInterval = 30 * time.Second
)

// shareOpening says until when the group's progress is known to have an entry for each partition.
type shareOpening struct {
	topicsHash int64
	until      time.Time
}

// ShareOpening is the topics whose partitions a share group cannot read until they have been
// opened in __share_group_state.
type ShareOpening struct {
	Topics []Topic
	state  *shareOpening
}

// ShareOpened notes that an opening has been carried out. If the group has changed meanwhile,
// a later heartbeat asks for another.
func (c *Coordinator) ShareOpened(now time.Time, opening ShareOpening) {
	opening.state.until = now.Add(shareReopenInterval)
}

// CheckShareHeartbeat says why a request is invalid whatever the group's state.
func CheckShareHeartbeat(req *kmsg.ShareGroupHeartbeatRequest) error {
	subscriptionBytes := 0
	for _, name := range req.SubscribedTopicNames {
		subscriptionBytes += len(name) + 1
	}
	var problem string
	switch {
	case strings.TrimSpace(req.MemberID) == "":
		problem = "The member id is empty."
	case strings.TrimSpace(req.GroupID) == "":
		problem = "The group id is empty."
	case req.RackID != nil && strings.TrimSpace(*req.RackID) == "":
		problem = "The rack is empty."
	case max(len(req.GroupID), len(req.MemberID), len(orEmpty(req.RackID))) > maxStringBytes:
		problem = "A group id, member id or rack has at most 32,767 bytes."
	case req.MemberEpoch == shareJoinEpoch && len(req.SubscribedTopicNames) == 0:
		problem = "A member that joins must name its topics."
	case subscriptionBytes > maxShareSubscriptionBytes:
		problem = "The names of the topics add up to more than 1 MiB."
	case req.MemberEpoch < shareLeaveEpoch:
		problem = "The member epoch is below -1."
	default:
		return nil
	}
	return protocol.Errorf(kerr.InvalidRequest, "%s", problem)
}

// ShareHeartbeat handles a ShareGroupHeartbeat that has passed CheckShareHeartbeat. If the
// opening has topics, the caller should open them before it replies.
func (c *Coordinator) ShareHeartbeat(now time.Time, client Client, req *kmsg.ShareGroupHeartbeatRequest) (*kmsg.ShareGroupHeartbeatResponse, ShareOpening, error) {
	c.now = now
	settings := c.config.Share(req.GroupID)
	g, err := c.findShareGroup(req.GroupID, req.MemberEpoch == shareJoinEpoch)
	if err == nil {
		err = g.admit(req, settings.MaxSize)
	}
	if err != nil {
		return nil, ShareOpening{}, err
	}
	resp := &kmsg.ShareGroupHeartbeatResponse{MemberID: &req.MemberID, MemberEpoch: req.MemberEpoch}
	if req.MemberEpoch == shareLeaveEpoch {
		g.remove(g.members[req.MemberID])
		return resp, ShareOpening{}, nil
	}
	resubscribed := g.update(client, req)
	m := g.members[req.MemberID]
	g.renewSession(m, settings.SessionTimeout)

	interval := settings.HeartbeatInterval
	if g.assignmentEpoch < g.epoch {
		// The member is called back for when its assignment can be worked out.
		wait := time.UnixMilli(g.assignedAtMs).Add(settings.AssignmentInterval).Sub(now)
		if wait <= 0 || wait > settings.AssignmentInterval {
			g.assign()
		} else {
			interval = min(interval, wait+time.Millisecond)
		}
	}
	before, missedReply := m.assigned, req.MemberEpoch != m.epoch
	if resubscribed || m.epoch != g.assignmentEpoch {
		g.reconcile(m)
	}
	resp.MemberEpoch, resp.HeartbeatIntervalMillis = m.epoch, int32(interval.Milliseconds())
	if req.SubscribedTopicNames != nil || !slices.Equal(before, m.assigned) || missedReply {
		resp.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{}
		for topicID, partitions := range m.assigned.byTopic() {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: topicID, Partitions: partitions})
		}
	}
	return resp, g.dueOpening(), nil
}

// findShareGroup returns a share group, which with create need not have existed.
func (c *Coordinator) findShareGroup(id string, create bool) (*shareGroup, error) {
	if g := c.shareGroup(id); g != nil {
		return g, nil
	}
	if c.groups[id] != nil || !create {
		return nil, c.groupNotFound(id, "share")
	}
	g := c.newShareGroup(id)
	g.storeEpoch(firstShareEpoch, 0)
	return g, nil
}

func (g *shareGroup) admit(req *kmsg.ShareGroupHeartbeatRequest, maxSize int) error {
	switch m, epoch := g.members[req.MemberID], req.MemberEpoch; {
	case m == nil && epoch != shareLeaveEpoch && len(g.members) >= maxSize:
		return protocol.Errorf(kerr.GroupMaxSizeReached, "The group has the %d members that group.share.max.size allows.", maxSize)
	case m == nil && epoch != shareJoinEpoch:
		return protocol.Errorf(kerr.UnknownMemberID, "Member %.1000s is not in the group.", req.MemberID)
	case m == nil && g.c.now.Before(g.heldUntil):
		return protocol.Errorf(kerr.CoordinatorLoadInProgress, "The group's offsets are being altered or deleted.")
	case epoch > shareJoinEpoch && epoch != m.epoch && epoch != m.previousEpoch:
		return protocol.Errorf(kerr.FencedMemberEpoch, "The member's epoch is %d, not %d. It must join again.", m.epoch, epoch)
	}
	return nil
}

// update stores what has changed about a member, starts a new epoch if that or the cluster's
// topics call for one, and reports whether the member's subscription is new.
func (g *shareGroup) update(client Client, req *kmsg.ShareGroupHeartbeatRequest) (resubscribed bool) {
	var old shareMember
	if m := g.members[req.MemberID]; m != nil {
		old = *m
	}
	updated := shareMember{id: req.MemberID, client: client, rack: old.rack, topics: old.topics}
	if req.RackID != nil {
		updated.rack = req.RackID
	}
	if req.SubscribedTopicNames != nil {
		updated.topics = sortedNames(req.SubscribedTopicNames)
	}
	resubscribed = !slices.Equal(old.topics, updated.topics)
	if resubscribed || client.ID != old.client.ID || client.Host != old.client.Host || orEmpty(updated.rack) != orEmpty(old.rack) {
		g.storeMember(updated)
	}
	if resubscribed || g.topicsView != g.c.topicsView {
		if hash := g.currentTopicsHash(); resubscribed || hash != g.topicsHash {
			g.advance(hash)
		}
	}
	return resubscribed
}

func (g *shareGroup) assign() {
	members := make([]*shareMember, 0, len(g.members))
	for _, id := range sortedKeys(g.members) {
		members = append(members, g.members[id])
	}
	for i, target := range assignShares(members, g.c.topics) {
		if !slices.Equal(target, members[i].target) {
			g.storeTarget(members[i], target)
		}
	}
	g.storeAssignmentEpoch(g.c.now.UnixMilli())
}

// reconcile gives a member its target, less the topics that it has left since that was worked out.
func (g *shareGroup) reconcile(m *shareMember) {
	assigned, _ := m.target.split(func(p topicPartition) bool {
		topic, exists := g.c.topics.ByID(p.topicID)
		_, subscribed := slices.BinarySearch(m.topics, topic.Name)
		return exists && subscribed
	})
	if m.epoch != g.assignmentEpoch || !slices.Equal(assigned, m.assigned) {
		g.storeCurrent(m, g.assignmentEpoch, assigned)
	}
}

func (g *shareGroup) dueOpening() ShareOpening {
	if g.opening == nil || g.opening.topicsHash != g.topicsHash {
		g.opening = &shareOpening{topicsHash: g.topicsHash}
	}
	due := ShareOpening{state: g.opening}
	if g.c.now.Before(g.opening.until) {
		return due
	}
	for _, name := range g.subscribedTopics() {
		if topic, exists := g.c.topics.ByName(name); exists {
			due.Topics = append(due.Topics, topic)
		}
	}
	return due
}
