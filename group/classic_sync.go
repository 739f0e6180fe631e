package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Sync handles SyncGroup. It calls reply exactly once: now, or during the later call that ends
// the wait.
func (c *Coordinator) Sync(now time.Time, req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse)) {
	c.now = now
	if g := c.consumerGroup(req.Group); g != nil {
		reply(g.classicSync(req))
		return
	}
	g, m, err := c.classicMember(req.Group, req.Generation, req.MemberID, req.InstanceID)
	switch {
	case err != nil:
		reply(syncError(err))
	case req.ProtocolType != nil && *req.ProtocolType != g.protocolType,
		req.Protocol != nil && g.protocol != "" && *req.Protocol != g.protocol:
		reply(syncError(kerr.InconsistentGroupProtocol))
	case g.state == statePreparing:
		reply(syncError(kerr.RebalanceInProgress))
	case g.state == stateStable:
		g.setOwesSync(m, false)
		reply(g.syncResponse(m))
	default:
		m.answerSync(syncError(kerr.RebalanceInProgress)) // an attempt that the client gave up on
		m.parkedSync = reply
		g.setOwesSync(m, false)
		if m == g.leader {
			g.assign(req.GroupAssignment)
		}
	}
}

// classicMember finds the sender of a request that must come from the current generation.
func (c *Coordinator) classicMember(groupID string, generation int32, memberID string, instanceID *string) (*classicGroup, *member, *kerr.Error) {
	g := c.classicGroup(groupID)
	if g == nil {
		return nil, nil, kerr.UnknownMemberID
	}
	m, err := g.identifyIn(generation, memberID, instanceID)
	return g, m, err
}

// assign stores the leader's assignment and hands it to the members that are waiting.
func (g *classicGroup) assign(assignments []kmsg.SyncGroupRequestGroupAssignment) {
	byMember := make(map[string][]byte, len(g.members))
	for _, assignment := range assignments {
		byMember[assignment.MemberID] = assignment.MemberAssignment
	}
	if !g.store(func(m *member) []byte { return byMember[m.id] }) {
		g.abandonSync(kerr.UnknownServerError) // what Kafka answers to a record that is too large
		g.rebalance("its assignment is too large")
		return
	}
	for _, m := range g.members {
		if m.answerSync(g.syncResponse(m)) {
			g.renewSession(m)
		}
	}
}

// abandonSync gives up on a generation that has no assignment yet.
func (g *classicGroup) abandonSync(err *kerr.Error) {
	for _, m := range g.members {
		m.assignment = nil
		if m.answerSync(syncError(err)) {
			g.renewSession(m)
		}
	}
}

// answerSync answers the member's parked SyncGroup, and reports whether it had one.
func (m *member) answerSync(resp *kmsg.SyncGroupResponse) bool {
	reply := m.parkedSync
	if reply == nil {
		return false
	}
	m.parkedSync = nil
	reply(resp)
	return true
}

func (g *classicGroup) syncResponse(m *member) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{
		ProtocolType:     new(g.protocolType),
		Protocol:         new(g.protocol),
		MemberAssignment: m.assignment,
	}
}

func syncError(err *kerr.Error) *kmsg.SyncGroupResponse {
	return &kmsg.SyncGroupResponse{ErrorCode: err.Code}
}
