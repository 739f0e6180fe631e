package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// ShareSettings govern one share group.
type ShareSettings struct {
	SessionTimeout    time.Duration // share.session.timeout.ms
	HeartbeatInterval time.Duration // share.heartbeat.interval.ms
	// AssignmentInterval is the least time between two runs of the assignor.
	AssignmentInterval time.Duration // share.assignment.interval.ms
	MaxSize            int           // group.share.max.size
}

// shareGroup is the membership of a share group (KIP-932). Members may read the same partition,
// so each takes up its new assignment at once, with no wait for another to give anything up.
// Which records they have had is not kept here: see package share.
type shareGroup struct {
	c       *Coordinator
	id      string
	members map[string]*shareMember

	// epoch rises when a member or a subscribed topic changes. topicsHash tells the latter.
	epoch      int32
	topicsHash int64
	// assignmentEpoch is the epoch for which the members' targets were worked out.
	assignmentEpoch int32
	assignedAtMs    int64

	// The rest is not stored. topicsView is the coordinator's when topicsHash was last checked.
	topicsView uint64
	opening    *shareOpening
	// heldUntil keeps members out while an admin request changes the group's progress.
	heldUntil time.Time
}

type shareMember struct {
	id     string
	client Client
	rack   *string
	topics []string // sorted

	epoch, previousEpoch int32
	assigned, target     partitionSet
	session              timer
}

// firstShareEpoch is that of a group that has had no member yet.
const firstShareEpoch = 1

// shareGroup returns nil if there is no such group, or if it is of another type.
func (c *Coordinator) shareGroup(id string) *shareGroup {
	g, _ := c.groups[id].(*shareGroup)
	return g
}

func (c *Coordinator) newShareGroup(id string) *shareGroup {
	g := &shareGroup{c: c, id: id, members: map[string]*shareMember{}, epoch: firstShareEpoch, assignmentEpoch: firstShareEpoch}
	c.groups[id] = g
	return g
}

func (g *shareGroup) summary() (groupType, state, protocolType string) {
	if g.isEmpty() {
		return "share", string(stateEmpty), "share"
	}
	return "share", string(stateStable), "share"
}

func (g *shareGroup) isEmpty() bool { return len(g.members) == 0 }

// A share group has no committed offsets.
func (*shareGroup) admitCommit(commitClaim) *kerr.Error           { return kerr.GroupIDNotFound }
func (*shareGroup) admitOffsetDelete() *kerr.Error                { return kerr.GroupIDNotFound }
func (*shareGroup) subscribesTo(string) bool                      { return false }
func (*shareGroup) retainedSinceMs(committedOffset) (int64, bool) { return 0, false }

func (g *shareGroup) recordKeys() [][]byte {
	return [][]byte{recordKey(shareAssignmentKeyType, g.id), recordKey(shareGroupKeyType, g.id)}
}

func (g *shareGroup) resume() {
	timeout := g.c.config.Share(g.id).SessionTimeout
	for _, id := range sortedKeys(g.members) {
		g.renewSession(g.members[id], timeout)
	}
}

func (g *shareGroup) stop() {
	for _, m := range g.members {
		g.c.timers.stop(&m.session)
	}
}

func (g *shareGroup) renewSession(m *shareMember, timeout time.Duration) {
	g.c.after(timeout, &m.session, func() {
		g.c.logger.Info("removing a share group's member whose session timed out", "group", g.id, "member", m.id)
		g.remove(m)
	})
}

func (g *shareGroup) remove(m *shareMember) {
	for _, keyType := range []int16{shareCurrentKeyType, shareTargetKeyType, shareMemberKeyType} {
		g.c.write(recordKey(keyType, g.id, m.id), nil)
	}
	g.advance(g.currentTopicsHash())
	if g.isEmpty() {
		g.storeAssignmentEpoch(0)
	}
}

// subscribedTopics returns the names that any member subscribes to, sorted.
func (g *shareGroup) subscribedTopics() []string {
	names := map[string]bool{}
	for _, m := range g.members {
		for _, name := range m.topics {
			names[name] = true
		}
	}
	return sortedKeys(names)
}

func (g *shareGroup) currentTopicsHash() int64 {
	g.topicsView = g.c.topicsView
	return topicsHash(g.c.topics, slices.Values(g.subscribedTopics()))
}
