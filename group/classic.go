package group

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// classicState is where a classic group stands in its cycle:
//
//	Empty -> PreparingRebalance -> CompletingRebalance -> Stable
//
// Any change of membership leads back to PreparingRebalance, which ends in Empty if nobody is
// left. Only Empty and Stable are stored, and a group enters them only by replaying its record.
type classicState string

const (
	stateEmpty      classicState = "Empty"
	statePreparing  classicState = "PreparingRebalance"  // collecting JoinGroup requests
	stateCompleting classicState = "CompletingRebalance" // waiting for the leader's assignment
	stateStable     classicState = "Stable"
)

// consumerProtocolType marks the groups whose subscriptions the coordinator can read.
const consumerProtocolType = "consumer"

// classicGroup is a group whose members choose a leader among them to make the assignment.
// One that only stores offsets is empty and has no protocol type.
type classicGroup struct {
	c  *Coordinator
	id string

	state        classicState
	generation   int32
	protocolType string
	protocol     string
	leader       *member
	storedAtMs   int64           // when it last became Empty or Stable; -1 if unknown
	subscribed   map[string]bool // nil when the subscriptions are not known

	members    []*member // oldest first
	byID       map[string]*member
	byInstance map[string]*member
	supporters map[string]int    // how many members offer each protocol
	pending    map[string]*timer // ids handed out with MEMBER_ID_REQUIRED and not yet used

	joinedCount   int   // members whose JoinGroup is parked
	unsyncedCount int   // members that owe this generation a SyncGroup
	delaying      bool  // in the first rebalance after Empty, which waits for more members
	grewInDelay   bool  // a member arrived during the current stretch of that wait
	phaseTimer    timer // ends the wait for joins, and then the wait for syncs
}

type member struct {
	id               string
	instanceID       *string // set for a static member
	clientID         string
	clientHost       string
	sessionTimeout   time.Duration
	rebalanceTimeout time.Duration
	protocols        []kmsg.JoinGroupRequestProtocol // in order of preference
	assignment       []byte

	isNew      bool // has not been part of a generation yet
	owesSync   bool
	parkedJoin func(*kmsg.JoinGroupResponse)
	parkedSync func(*kmsg.SyncGroupResponse)
	session    timer
}

func (c *Coordinator) newClassicGroup(id string) *classicGroup {
	g := &classicGroup{
		c:          c,
		id:         id,
		state:      stateEmpty,
		storedAtMs: -1,
		byID:       map[string]*member{},
		byInstance: map[string]*member{},
		supporters: map[string]int{},
		pending:    map[string]*timer{},
	}
	c.groups[id] = g
	return g
}

// classicGroup returns nil if there is no such group, or if it is of another type.
func (c *Coordinator) classicGroup(id string) *classicGroup {
	g, _ := c.groups[id].(*classicGroup)
	return g
}

func (g *classicGroup) add(m *member) {
	g.members = append(g.members, m)
	g.byID[m.id] = m
	if m.instanceID != nil {
		g.byInstance[*m.instanceID] = m
	}
	if g.leader == nil {
		g.leader = m
	}
}

// remove takes out the members that match, and tells any that is waiting to join afresh.
func (g *classicGroup) remove(matches func(*member) bool) {
	g.members = slices.DeleteFunc(g.members, func(m *member) bool {
		if !matches(m) {
			return false
		}
		g.answerJoin(m, joinError("", kerr.UnknownMemberID))
		m.answerSync(syncError(kerr.UnknownMemberID))
		g.setProtocols(m, nil)
		g.setOwesSync(m, false)
		g.c.timers.stop(&m.session)
		delete(g.byID, m.id)
		if m.instanceID != nil {
			delete(g.byInstance, *m.instanceID)
		}
		if g.leader == m {
			g.leader = nil
		}
		return true
	})
	if g.leader == nil && len(g.members) > 0 {
		g.leader = g.members[0]
	}
}

func (g *classicGroup) removeMember(gone *member) {
	g.remove(func(m *member) bool { return m == gone })
}

// removePending reports whether the id was pending.
func (g *classicGroup) removePending(memberID string) bool {
	expiry, found := g.pending[memberID]
	if found {
		g.c.timers.stop(expiry)
		delete(g.pending, memberID)
	}
	return found
}

// identify finds the member that a request speaks for.
func (g *classicGroup) identify(memberID string, instanceID *string) (*member, *kerr.Error) {
	m := g.byID[memberID]
	if instanceID != nil {
		m = g.byInstance[*instanceID]
	}
	switch {
	case m == nil:
		return nil, kerr.UnknownMemberID
	case m.id != memberID:
		return nil, kerr.FencedInstanceID
	}
	return m, nil
}

// identifyIn is identify for a request that must come from the current generation.
func (g *classicGroup) identifyIn(generation int32, memberID string, instanceID *string) (*member, *kerr.Error) {
	m, err := g.identify(memberID, instanceID)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return m, err
}

func (g *classicGroup) setProtocols(m *member, protocols []kmsg.JoinGroupRequestProtocol) {
	for _, old := range m.protocols {
		if g.supporters[old.Name]--; g.supporters[old.Name] == 0 {
			delete(g.supporters, old.Name)
		}
	}
	m.protocols = protocols
	for _, offered := range protocols {
		g.supporters[offered.Name]++
	}
}

func (g *classicGroup) allSupport(offered kmsg.JoinGroupRequestProtocol) bool {
	return g.supporters[offered.Name] == len(g.members)
}

// electProtocol lets each member vote for its favourite among the protocols that all support.
// A tie goes to the choice of the oldest member.
func (g *classicGroup) electProtocol() string {
	ballots := make([]string, len(g.members))
	votes := map[string]int{}
	for i, m := range g.members {
		ballots[i] = m.protocols[slices.IndexFunc(m.protocols, g.allSupport)].Name
		votes[ballots[i]]++
	}
	return slices.MaxFunc(ballots, func(a, b string) int { return votes[a] - votes[b] })
}

// metadata returns what the member sent with the named protocol.
func (m *member) metadata(protocol string) []byte {
	for _, offered := range m.protocols {
		if offered.Name == protocol {
			return offered.Metadata
		}
	}
	return nil
}

// readSubscriptions notes which topics the current generation consumes.
func (g *classicGroup) readSubscriptions() {
	g.subscribed = nil
	if g.protocolType != consumerProtocolType {
		return
	}
	topics := map[string]bool{}
	for _, m := range g.members {
		if !addSubscribedTopics(topics, m.metadata(g.protocol)) {
			return
		}
	}
	g.subscribed = topics
}

// addSubscribedTopics reads the topic list with which every version of a consumer's
// subscription starts. kmsg would also insist on the fields of later versions, which differ
// between clients.
func addSubscribedTopics(topics map[string]bool, subscription []byte) (ok bool) {
	const versionBytes, countBytes, lengthBytes = 2, 4, 2
	if len(subscription) < versionBytes+countBytes {
		return false
	}
	count := binary.BigEndian.Uint32(subscription[versionBytes:])
	rest := subscription[versionBytes+countBytes:]
	for range count {
		if len(rest) < lengthBytes {
			return false
		}
		end := lengthBytes + int(binary.BigEndian.Uint16(rest))
		if len(rest) < end {
			return false
		}
		topics[string(rest[lengthBytes:end])] = true
		rest = rest[end:]
	}
	return true
}

func (g *classicGroup) summary() (groupType, state, protocolType string) {
	return "classic", string(g.state), g.protocolType
}

func (g *classicGroup) isEmpty() bool { return g.state == stateEmpty }

func (g *classicGroup) admitCommit(claim commitClaim) *kerr.Error {
	if claim.generation < 0 && g.isEmpty() {
		return nil // an admin tool, or a consumer that assigns its own partitions
	}
	if claim.transactional && claim.generation < 0 && claim.memberID == "" && claim.instanceID == nil {
		return nil // a producer that relies on its transactional id alone to fence others
	}
	m, err := g.identifyIn(claim.generation, claim.memberID, claim.instanceID)
	if err != nil || claim.transactional {
		return err
	}
	if g.state == stateCompleting {
		return kerr.RebalanceInProgress
	}
	g.renewSession(m)
	return nil
}

func (g *classicGroup) admitOffsetDelete() *kerr.Error {
	if !g.isEmpty() && g.protocolType != consumerProtocolType {
		return kerr.NonEmptyGroup
	}
	return nil
}

func (g *classicGroup) subscribesTo(topic string) bool {
	if g.subscribed == nil {
		return g.protocolType == consumerProtocolType
	}
	return g.subscribed[topic]
}

func (g *classicGroup) retainedSinceMs(offset committedOffset) (int64, bool) {
	switch {
	case g.isEmpty() && g.protocolType != "" && g.storedAtMs >= 0:
		return g.storedAtMs, true
	case g.isEmpty(), g.state == stateStable && g.subscribed != nil:
		return offset.committedAtMs, true
	}
	return 0, false
}

func (g *classicGroup) recordKeys() [][]byte { return [][]byte{classicKey(g.id)} }

func (g *classicGroup) resume() {
	for _, m := range g.members {
		g.renewSession(m)
	}
	if len(g.members) > g.c.config.MaxSize {
		g.rebalance("it is larger than group.max.size")
	}
}

func (g *classicGroup) stop() {
	g.remove(func(*member) bool { return true })
	for memberID := range g.pending {
		g.removePending(memberID)
	}
	g.c.timers.stop(&g.phaseTimer)
}
