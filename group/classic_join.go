package group

import (
	"bytes"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// newMemberTimeout stands in for the session of a member that cannot send heartbeats yet,
	// so that clients which gave up and retried do not pile up in a long rebalance.
	newMemberTimeout = 5 * time.Minute

	memberIDSuffixBytes = 37 // a dash and a UUID

	memberIDRequiredVersion = 4
	skipAssignmentVersion   = 9
)

// Client says who sent a request.
type Client struct {
	ID   string
	Host string
	// MayDescribe is nil for a client that may describe every topic. A consumer group keeps it.
	MayDescribe func(topic string) bool
}

// joinCall is a JoinGroup request with its sender, and the way to answer it.
type joinCall struct {
	*kmsg.JoinGroupRequest
	client    Client
	protocols []kmsg.JoinGroupRequestProtocol
	reply     func(*kmsg.JoinGroupResponse)
}

// Join handles JoinGroup. It calls reply exactly once: now, or during the later call that ends
// the wait.
func (c *Coordinator) Join(now time.Time, client Client, req *kmsg.JoinGroupRequest, reply func(*kmsg.JoinGroupResponse)) {
	c.now = now
	if err := c.checkJoin(client, req); err != nil {
		reply(joinError(req.MemberID, err))
		return
	}
	if c.IsShareGroup(req.Group) {
		reply(joinError(req.MemberID, kerr.InconsistentGroupProtocol))
		return
	}
	call := joinCall{req, client, copyProtocols(req.Protocols), reply}
	if g := c.consumerGroup(req.Group); g != nil && !g.isEmpty() {
		reply(g.classicJoin(call))
		return
	} else if g != nil && req.MemberID == "" {
		c.forgetGroup(g)
	}
	if c.groups[req.Group] == nil && req.MemberID == "" {
		c.newClassicGroup(req.Group).storeEmpty()
	}
	g := c.classicGroup(req.Group)
	if g == nil {
		reply(joinError(req.MemberID, kerr.UnknownMemberID))
		return
	}
	g.join(call)
}

func (c *Coordinator) checkJoin(client Client, req *kmsg.JoinGroupRequest) *kerr.Error {
	longest := max(len(req.ProtocolType), max(len(client.ID), len(orEmpty(req.InstanceID)))+memberIDSuffixBytes)
	for _, offered := range req.Protocols {
		longest = max(longest, len(offered.Name))
	}
	session := millis(req.SessionTimeoutMillis)
	switch {
	case len(req.Group) > maxStringBytes:
		return kerr.InvalidGroupID
	case session < c.config.MinSessionTimeout || session > c.config.MaxSessionTimeout:
		return kerr.InvalidSessionTimeout
	case longest > maxStringBytes:
		return kerr.InvalidRequest
	}
	return nil
}

func (g *classicGroup) join(call joinCall) {
	switch {
	case !g.hasRoomFor(g.byID[call.MemberID]):
		call.reply(joinError("", kerr.GroupMaxSizeReached))
		g.removePending(call.MemberID)
		g.removeMember(g.byID[call.MemberID])
		g.completeJoinIfAllJoined()
	case !g.accepts(call.ProtocolType, call.protocols):
		call.reply(joinError(call.MemberID, kerr.InconsistentGroupProtocol))
	case call.MemberID == "":
		g.joinWithoutID(call)
	case call.InstanceID == nil && g.removePending(call.MemberID):
		g.admit(call.MemberID, call)
	default:
		g.rejoin(call)
	}
}

// hasRoomFor applies group.max.size; m is nil for a newcomer. During a rebalance only those who
// have rejoined count, so that a group above a lowered limit sheds its slowest members.
func (g *classicGroup) hasRoomFor(m *member) bool {
	if g.state == statePreparing {
		return m != nil && m.parkedJoin != nil || g.joinedCount < g.c.config.MaxSize
	}
	return m != nil || len(g.members) < g.c.config.MaxSize
}

func (g *classicGroup) accepts(protocolType string, protocols []kmsg.JoinGroupRequestProtocol) bool {
	if g.isEmpty() {
		return protocolType != "" && len(protocols) > 0
	}
	return protocolType == g.protocolType && slices.ContainsFunc(protocols, g.allSupport)
}

func (g *classicGroup) joinWithoutID(call joinCall) {
	if call.InstanceID != nil {
		memberID := g.c.newMemberID(*call.InstanceID)
		if m := g.byInstance[*call.InstanceID]; m != nil {
			g.replaceStatic(m, memberID, call)
		} else {
			g.admit(memberID, call)
		}
		return
	}
	memberID := g.c.newMemberID(call.client.ID)
	if call.Version < memberIDRequiredVersion {
		g.admit(memberID, call)
		return
	}
	expiry := new(timer)
	g.pending[memberID] = expiry
	g.c.after(millis(call.SessionTimeoutMillis), expiry, func() {
		g.removePending(memberID)
		g.afterTimeout()
	})
	call.reply(joinError(memberID, kerr.MemberIDRequired))
}

func (c *Coordinator) newMemberID(prefix string) string {
	return prefix + "-" + uuid.Must(uuid.NewRandomFromReader(c.random)).String()
}

func (g *classicGroup) admit(memberID string, call joinCall) {
	m := &member{
		id:         memberID,
		instanceID: call.InstanceID,
		clientID:   call.client.ID,
		clientHost: call.client.Host,
		isNew:      true,
	}
	g.protocolType = call.ProtocolType
	if g.delaying {
		g.grewInDelay = true
	}
	g.add(m)
	g.park(m, call)
	g.expireSessionAfter(newMemberTimeout, m)
	g.rebalance("a member joined", "member", m.id, "client_reason", orEmpty(call.Reason))
}

func (g *classicGroup) rejoin(call joinCall) {
	m, err := g.identify(call.MemberID, call.InstanceID)
	if err != nil {
		call.reply(joinError(call.MemberID, err))
		return
	}
	// A member that changes nothing has only missed its answer. The leader of a stable group is
	// the exception: it rejoins to assign anew, as when a topic has gained partitions.
	unchanged := slices.EqualFunc(m.protocols, call.protocols, sameProtocol)
	if unchanged && (g.state == stateCompleting || g.state == stateStable && m != g.leader) {
		call.reply(g.joinResponse(m))
		return
	}
	g.park(m, call)
	g.rebalance("a member rejoined", "member", m.id, "client_reason", orEmpty(call.Reason))
}

// replaceStatic hands a static member's place to its new process, and fences the old one.
func (g *classicGroup) replaceStatic(m *member, memberID string, call joinCall) {
	formerLeaderID := g.leader.id
	g.answerJoin(m, joinError(m.id, kerr.FencedInstanceID))
	m.answerSync(syncError(kerr.FencedInstanceID))
	delete(g.byID, m.id)
	m.id = memberID
	g.byID[m.id] = m
	m.isNew = false
	g.setOwesSync(m, false)
	g.park(m, call)
	g.renewSession(m)

	// While the group is completing, its leader is assigning to the id that was just retired.
	keepsAssignment := g.state == stateStable && g.electProtocol() == g.protocol &&
		g.store(func(m *member) []byte { return m.assignment })
	if !keepsAssignment {
		g.rebalance("a static member was replaced", "member", m.id, "client_reason", orEmpty(call.Reason))
		return
	}
	resp := g.joinResponse(m)
	if call.Version >= skipAssignmentVersion {
		resp.SkipAssignment = m == g.leader
	} else {
		// An older client that knew it led would make an assignment that nobody receives.
		resp.LeaderID, resp.Members = formerLeaderID, nil
	}
	g.answerJoin(m, resp)
}

// park takes over what the request says about the member, and keeps its reply for later.
func (g *classicGroup) park(m *member, call joinCall) {
	g.answerJoin(m, joinError(m.id, kerr.RebalanceInProgress)) // an attempt that the client gave up on
	g.setProtocols(m, call.protocols)
	m.sessionTimeout, m.rebalanceTimeout = millis(call.SessionTimeoutMillis), millis(call.RebalanceTimeoutMillis)
	if call.Version == 0 {
		m.rebalanceTimeout = m.sessionTimeout
	}
	m.parkedJoin = call.reply
	g.joinedCount++
}

// answerJoin answers the member's parked JoinGroup, if it has one.
func (g *classicGroup) answerJoin(m *member, resp *kmsg.JoinGroupResponse) {
	if reply := m.parkedJoin; reply != nil {
		m.parkedJoin = nil
		g.joinedCount--
		reply(resp)
	}
}

// joinResponse describes the current generation. Only the leader learns who else is in it.
func (g *classicGroup) joinResponse(m *member) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.Generation, resp.MemberID, resp.LeaderID = g.generation, m.id, g.leader.id
	resp.ProtocolType, resp.Protocol = new(g.protocolType), new(g.protocol)
	if m == g.leader {
		for _, peer := range g.members {
			resp.Members = append(resp.Members, kmsg.JoinGroupResponseMember{
				MemberID:         peer.id,
				InstanceID:       peer.instanceID,
				ProtocolMetadata: peer.metadata(g.protocol),
			})
		}
	}
	return resp
}

func joinError(memberID string, err *kerr.Error) *kmsg.JoinGroupResponse {
	resp := kmsg.NewPtrJoinGroupResponse()
	resp.MemberID, resp.ErrorCode = memberID, err.Code
	return resp
}

// copyProtocols detaches protocols from the buffer that they were read from. Of two with the
// same name the first counts.
func copyProtocols(protocols []kmsg.JoinGroupRequestProtocol) []kmsg.JoinGroupRequestProtocol {
	var copied []kmsg.JoinGroupRequestProtocol
	seen := map[string]bool{}
	for _, offered := range protocols {
		if !seen[offered.Name] {
			seen[offered.Name] = true
			copied = append(copied, kmsg.JoinGroupRequestProtocol{Name: offered.Name, Metadata: bytes.Clone(offered.Metadata)})
		}
	}
	return copied
}

func sameProtocol(a, b kmsg.JoinGroupRequestProtocol) bool {
	return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
}
