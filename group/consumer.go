package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// ConsumerConfig holds the settings of consumer groups.
type ConsumerConfig struct {
	MaxSize   int      // group.consumer.max.size
	Assignors []string // group.consumer.assignors: names in package assignor, the default first
	// Upgrade and Downgrade are the two halves of group.consumer.migration.policy.
	Upgrade, Downgrade bool
	// Timing returns what is in force for a group now.
	Timing func(groupID string) ConsumerTiming
}

// ConsumerTiming holds the settings that a consumer group may override.
type ConsumerTiming struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration
}

// firstConsumerEpoch is the epoch of a group before anyone has joined. A member's 0 means joining.
const firstConsumerEpoch = 1

// consumerGroup is a group whose assignment the coordinator makes (KIP-848). Three epochs chase
// each other:
//
//   - the group's rises when its members, their subscriptions or their topics change;
//   - the target's reaches it when an assignor has shared the partitions out anew;
//   - each member's reaches the target's when it has given up what the target takes from it.
//
// Everything but timers and members' rights is stored, and changes only by replay.
type consumerGroup struct {
	c  *Coordinator
	id string

	epoch       int32
	topicsHash  int64
	changedAtMs int64 // when the epoch last rose

	targetEpoch  int32
	assignedAtMs int64 // 0 if the next assignment need not wait
	targets      map[string]partitionSet

	members map[string]*consumer
	matches map[string][]string // the topics of each pattern, sorted

	// These are counted from the fields above.
	byInstance   map[string]*consumer
	owners       tally[topicPartition] // assigned or being revoked
	subscribers  tally[string]         // by topic; a pattern counts once
	patternUsers tally[string]
	votes        tally[string] // by assignor
	supporters   tally[string] // by classic protocol
	classicCount int

	hashedView  uint64 // the Coordinator's topicsView when topicsHash was last checked
	matchedView uint64 // and when the patterns were last matched,
	matchedAt   time.Time
}

// consumer is a member of a consumer group.
type consumer struct {
	id string
	consumerProfile
	consumerProgress

	mayDescribe func(topic string) bool // as of its last heartbeat here; nil for any topic
	session     timer
	// deadline is the rebalance timeout. It runs while the member owes a revocation or, if it
	// speaks the classic protocol, a JoinGroup or a SyncGroup.
	deadline timer
}

// consumerProfile is what a member has said about itself.
type consumerProfile struct {
	instanceID       *string
	rack             *string
	clientID         string
	clientHost       string
	topics           []string // sorted
	pattern          string
	assignor         *string
	rebalanceTimeout time.Duration

	// Only a member that speaks the classic protocol has these.
	protocols      []kmsg.JoinGroupRequestProtocol
	sessionTimeout time.Duration
}

func (p *consumerProfile) isClassic() bool { return len(p.protocols) > 0 }

// tally counts references, and has no entry for a key that has none.
type tally[K comparable] map[K]int

func (t tally[K]) add(change int, keys ...K) {
	for _, key := range keys {
		if t[key] += change; t[key] == 0 {
			delete(t, key)
		}
	}
}

// consumerGroup returns nil if there is no such group, or if it is of another type.
func (c *Coordinator) consumerGroup(id string) *consumerGroup {
	g, _ := c.groups[id].(*consumerGroup)
	return g
}

// identify finds the member that a request speaks for.
func (g *consumerGroup) identify(memberID string, instanceID *string) (*consumer, error) {
	if instanceID == nil {
		if m := g.members[memberID]; m != nil {
			return m, nil
		}
		return nil, protocol.Errorf(kerr.UnknownMemberID, "%.200q is not a member of the group", memberID)
	}
	switch m := g.byInstance[*instanceID]; {
	case m == nil:
		return nil, protocol.Errorf(kerr.UnknownMemberID, "no member of the group has the instance id %.200q", *instanceID)
	case m.id != memberID:
		return nil, protocol.Errorf(kerr.FencedInstanceID, "the instance id %.200q now belongs to member %.200q", *instanceID, m.id)
	default:
		return m, nil
	}
}

// static returns the member with an instance id, or nil.
func (g *consumerGroup) static(instanceID *string) *consumer {
	if instanceID == nil {
		return nil
	}
	return g.byInstance[*instanceID]
}

func (g *consumerGroup) hasRoomFor(memberID string, instanceID *string) bool {
	return len(g.members) < g.c.config.Consumer.MaxSize || g.members[memberID] != nil || g.static(instanceID) != nil
}

// wants reports whether a member subscribes to a topic, by name or by pattern.
func (g *consumerGroup) wants(m *consumer, topic string) bool {
	_, named := slices.BinarySearch(m.topics, topic)
	_, matched := slices.BinarySearch(g.matches[m.pattern], topic)
	return named || matched
}

func (g *consumerGroup) state() string {
	switch {
	case g.isEmpty():
		return "Empty"
	case g.epoch > g.targetEpoch:
		return "Assigning"
	case !g.isReconciled():
		return "Reconciling"
	}
	return "Stable"
}

func (g *consumerGroup) isReconciled() bool {
	for _, m := range g.members {
		if !m.isAt(g.targetEpoch) {
			return false
		}
	}
	return true
}

func (g *consumerGroup) summary() (groupType, state, protocolType string) {
	return "consumer", g.state(), consumerProtocolType
}

func (g *consumerGroup) isEmpty() bool { return len(g.members) == 0 }

func (g *consumerGroup) resume() {
	for _, id := range sortedKeys(g.members) {
		m := g.members[id]
		g.renewSession(m)
		g.watchRevocation(m)
	}
}

func (g *consumerGroup) stop() {
	for _, m := range g.members {
		g.stopTimers(m)
	}
}

func (g *consumerGroup) stopTimers(m *consumer) {
	g.c.timers.stop(&m.session)
	g.c.timers.stop(&m.deadline)
}

func (g *consumerGroup) renewSession(m *consumer) {
	timeout := m.sessionTimeout
	if !m.isClassic() {
		timeout = g.c.config.Consumer.Timing(g.id).SessionTimeout
	}
	g.evictAfter(timeout, &m.session, m, "its session timed out")
}

func (g *consumerGroup) evictAfter(timeout time.Duration, t *timer, m *consumer, cause string) {
	g.c.after(timeout, t, func() {
		g.c.logger.Info("removed a member from its group", "group", g.id, "member", m.id, "cause", cause)
		g.remove(m)
	})
}

// remove takes members out for good. The group may be a classic one afterwards.
func (g *consumerGroup) remove(leavers ...*consumer) {
	for _, m := range leavers {
		g.erase(m)
	}
	if g.downgrade(leavers[0].id, true) {
		return
	}
	g.dropUnusedPatterns()
	g.advance("a member left")
	if g.isEmpty() {
		g.storeTargetEpoch(0)
	}
}
