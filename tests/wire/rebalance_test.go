package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestJoinGroupMakesTheFirstMemberLeader(t *testing.T) {
	eachVersion(t, kmsg.JoinGroup, func(t *testing.T, version int16) {
		m := newLastingGroup(t).newMember("alone")
		m.request.Version = version
		response := m.tryJoin(t)
		if !strings.HasPrefix(response.MemberID, clientID+"-") {
			t.Errorf("member id %q does not start with the client id", response.MemberID)
		}
		id := response.MemberID
		if version >= 4 {
			equal(t, "the answer without a member id", *response, kmsg.JoinGroupResponse{
				Version: version, ErrorCode: kerr.MemberIDRequired.Code, Generation: -1, MemberID: id,
				Protocol: since(version, 7, nil, new("")),
			})
			m.request.MemberID = id
			response = m.tryJoin(t)
		}
		equal(t, "the answer", *response, kmsg.JoinGroupResponse{
			Version: version, Generation: 1, ProtocolType: since(version, 7, new(plainProtocolType), nil), Protocol: new("range"),
			LeaderID: id, MemberID: id, Members: []kmsg.JoinGroupResponseMember{{MemberID: id, ProtocolMetadata: []byte("alone")}},
		})
	})
}

func TestJoinGroupWaitsForEveryMember(t *testing.T) {
	eachVersion(t, kmsg.JoinGroup, func(t *testing.T, version int16) {
		g := newLastingGroup(t)
		leader, follower := g.newMember("leader"), g.newMember("follower")
		leader.request.Version, follower.request.Version = version, version
		stabilize(t, leader)
		join := follower.startJoin(t)
		leader.awaitRebalance(t)
		join.conn.wantHeld(t)

		toLeader, toFollower := leader.join(t), join.finish(t)
		equal(t, "what the leader learns", labelsIn(toLeader), map[string]string{leader.id(): "leader", follower.id(): "follower"})
		equal(t, "what the follower learns", labelsIn(toFollower), map[string]string{})
		for _, response := range []*kmsg.JoinGroupResponse{toLeader, toFollower} {
			equal(t, "generation", response.Generation, 2)
			equal(t, "leader", response.LeaderID, leader.id())
		}
	})
}

func TestJoinGroupRefusesBadRequests(t *testing.T) {
	t.Parallel()
	leader, _ := newPair(t)
	absent, nameless := newGroup(t), groupNamed(t, "")
	type request = kmsg.JoinGroupRequest
	for name, c := range map[string]struct {
		group group
		edit  func(*request)
		want  *kerr.Error
	}{
		"no group id":             {nameless, func(*request) {}, kerr.InvalidGroupID},
		"a short session":         {absent, func(r *request) { r.SessionTimeoutMillis = 1 }, kerr.InvalidSessionTimeout},
		"a long session":          {absent, func(r *request) { r.SessionTimeoutMillis = 1_800_001 }, kerr.InvalidSessionTimeout},
		"no protocol type":        {absent, func(r *request) { r.ProtocolType = "" }, kerr.InconsistentGroupProtocol},
		"no protocols":            {absent, func(r *request) { r.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"a member of a new group": {newGroup(t), func(r *request) { r.MemberID = "stranger" }, kerr.UnknownMemberID},
		"an unknown member":       {leader.group, func(r *request) { r.MemberID = "stranger" }, kerr.UnknownMemberID},
		"another protocol type":   {leader.group, func(r *request) { r.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
		"no protocol in common":   {leader.group, func(r *request) { r.Protocols = protocols("x", "sticky") }, kerr.InconsistentGroupProtocol},
	} {
		for _, version := range versionsOf(kmsg.JoinGroup) {
			m := c.group.newMember("x")
			m.request.Version = version
			c.edit(&m.request)
			response := m.tryJoin(t)
			wantCode(t, name+", v"+show(version), response.ErrorCode, c.want)
			equal(t, name+": generation", response.Generation, -1)
			equal(t, name+": protocol", response.Protocol, since(version, 7, nil, new("")))
		}
	}
	wantCode(t, "the group afterwards", leader.heartbeat(t), nil)
}

func TestJoinGroupVotesAmongCommonProtocols(t *testing.T) {
	t.Parallel()
	g := newLastingGroup(t)
	var members []*member
	for _, liked := range [][]string{{"rare", "range", "sticky"}, {"rare", "sticky", "range"}, {"sticky", "range"}} {
		m := g.newMember("")
		m.request.Protocols = nil
		for _, name := range liked {
			m.request.Protocols = append(m.request.Protocols, protocols("for "+name, name)...)
		}
		members = append(members, m)
	}
	response := gather(t, members...)
	equal(t, "protocol", response.Protocol, new("sticky"))
	equal(t, "metadata", labelsIn(response)[members[0].id()], "for sticky")
}

func TestJoinGroupAgain(t *testing.T) {
	t.Parallel()
	t.Run("an unchanged follower changes nothing", func(t *testing.T) {
		leader, follower := newPair(t)
		equal(t, "generation", follower.join(t).Generation, leader.generation)
		wantCode(t, "the leader's heartbeat", leader.heartbeat(t), nil)
		equal(t, "assignment", follower.sync(t).MemberAssignment, follower.share())
	})
	t.Run("a changed follower starts a rebalance", func(t *testing.T) {
		leader, follower := newPair(t)
		follower.request.Protocols = protocols("changed", "range")
		follower.startJoin(t)
		leader.awaitRebalance(t)
		equal(t, "metadata", labelsIn(leader.join(t))[follower.id()], "changed")
	})
	t.Run("the leader starts a rebalance", func(t *testing.T) {
		leader, follower := newPair(t)
		leader.startJoin(t)
		follower.awaitRebalance(t)
		equal(t, "generation", follower.join(t).Generation, leader.generation+1)
	})
	t.Run("before the sync, the answer is repeated", func(t *testing.T) {
		g := newLastingGroup(t)
		leader := g.newMember("leader")
		first := gather(t, leader, g.newMember("follower"))
		again := leader.join(t)
		equal(t, "generation", again.Generation, first.Generation)
		equal(t, "members", labelsIn(again), labelsIn(first))
	})
}

func TestRebalanceDropsAMemberThatDoesNotRejoin(t *testing.T) {
	t.Parallel()
	eachCase(t, map[string]func(*kmsg.JoinGroupRequest){
		"rebalance timeout":     func(r *kmsg.JoinGroupRequest) { r.RebalanceTimeoutMillis = shortSessionMs },
		"session timeout at v0": func(r *kmsg.JoinGroupRequest) { r.Version, r.SessionTimeoutMillis = 0, 2*shortSessionMs },
	}, func(t *testing.T, hurry func(*kmsg.JoinGroupRequest)) {
		slow := newHurriedMember(t, func(g group) *member { return g.newMember("slow").edited(func(m *member) { hurry(&m.request) }) })
		newcomer := slow.newMember("newcomer")
		hurry(&newcomer.request)
		start, join := time.Now(), newcomer.startJoin(t)
		// Its heartbeats keep its session alive, but not its place.
		eventually(t, "the heartbeat", kerr.UnknownMemberID.Message, func() string { return codeName(slow.heartbeat(t)) })
		wantWaited(t, start, shortSessionMs)
		response := join.finish(t)
		equal(t, "members", labelsIn(response), map[string]string{newcomer.id(): "newcomer"})
	})
}

func wantWaited(t *testing.T, start time.Time, ms int64) {
	t.Helper()
	if waited := time.Since(start); waited.Milliseconds() < ms*9/10 {
		t.Errorf("the broker waited only %v of %dms", waited, ms)
	}
}

func TestRebalanceDropsALeaderThatDoesNotSync(t *testing.T) {
	t.Parallel()
	m := newLastingGroup(t).newMember("idle")
	m.request.RebalanceTimeoutMillis = shortSessionMs
	start := time.Now()
	m.join(t)
	m.awaitState(t, "Empty", 0)
	wantWaited(t, start, shortSessionMs)
}

func TestRebalanceWaitsForAPromisedMemberID(t *testing.T) {
	t.Parallel()
	g := newLastingGroup(t)
	leader, promised := g.newMember("leader"), g.newMember("promised")
	stabilize(t, leader)
	promised.request.SessionTimeoutMillis = shortSessionMs
	start := time.Now()
	promised.request.MemberID = promised.tryJoin(t).MemberID
	wantCode(t, "a heartbeat meanwhile", leader.heartbeat(t), nil)
	equal(t, "members", len(leader.join(t).Members), 1)
	wantWaited(t, start, shortSessionMs)
	wantCode(t, "the promised id, too late", promised.tryJoin(t).ErrorCode, kerr.UnknownMemberID)
}

func TestSessionLastsAsLongAsHeartbeatsDo(t *testing.T) {
	t.Parallel()
	g := newLastingGroup(t)
	beating, silent := g.newMember("beating"), g.newMember("silent")
	// The heartbeats must carry a session past a longer one.
	beating.request.SessionTimeoutMillis, silent.request.SessionTimeoutMillis = 5*shortSessionMs, 6*shortSessionMs
	start := time.Now()
	stabilize(t, beating, silent)
	beating.awaitRebalance(t)
	wantWaited(t, start, 6*shortSessionMs)
	equal(t, "members", labelsIn(beating.join(t)), map[string]string{beating.id(): "beating"})
	wantCode(t, "the silent member", silent.heartbeat(t), kerr.UnknownMemberID)
}

func TestSessionDoesNotExpireWhileAJoinWaits(t *testing.T) {
	t.Parallel()
	silent := newHurriedMember(t, func(g group) *member {
		return g.newMember("silent").edited(func(m *member) { m.request.SessionTimeoutMillis = 2 * shortSessionMs })
	})
	waiting := silent.newMember("waiting")
	waiting.request.Version, waiting.request.SessionTimeoutMillis = 3, shortSessionMs/2
	response := waiting.join(t)
	equal(t, "members", labelsIn(response), map[string]string{waiting.id(): "waiting"})
}

func TestSyncGroupHandsOutTheLeadersAssignment(t *testing.T) {
	eachVersion(t, kmsg.SyncGroup, func(t *testing.T, version int16) {
		g := newLastingGroup(t)
		leader, early, late := g.newMember("leader"), g.newMember("early"), g.newMember("left out")
		gather(t, leader, early, late)
		want := func(share []byte) kmsg.SyncGroupResponse {
			return kmsg.SyncGroupResponse{
				Version: version, MemberAssignment: share,
				ProtocolType: since(version, 5, new(plainProtocolType), nil), Protocol: since(version, 5, new("range"), nil),
			}
		}
		waiting := send[*kmsg.SyncGroupResponse](t, dial(t, g.coordinator), early.syncRequest(version))
		waiting.conn.wantHeld(t)
		request := leader.syncRequest(version, leader, early, leader.asStranger())
		equal(t, "the leader", *call[*kmsg.SyncGroupResponse](t, g.coordinator, request), want(leader.share()))
		equal(t, "a follower that waited", *waiting.await(t), want(early.share()))
		equal(t, "a follower left out", *call[*kmsg.SyncGroupResponse](t, g.coordinator, late.syncRequest(version)), want([]byte{}))
		equal(t, "the leader again, with no assignment", leader.sync(t).MemberAssignment, leader.share())
	})
}

// impostors maps requests that are wrong about the group to the error for them.
func (m *member) impostors(t *testing.T) map[*member]*kerr.Error {
	return map[*member]*kerr.Error{
		m.asStranger():                   kerr.UnknownMemberID,
		m.inGeneration(m.generation - 1): kerr.IllegalGeneration,
		m.inGeneration(m.generation + 1): kerr.IllegalGeneration,
		m.inGroup(newGroup(t)):           kerr.UnknownMemberID,
		m.inGroup(groupNamed(t, "")):     kerr.InvalidGroupID,
	}
}

func (m *member) String() string {
	return "member " + show(m.id()) + " of " + show(m.name) + " in generation " + show(m.generation)
}

func TestSyncGroupErrors(t *testing.T) {
	eachVersion(t, kmsg.SyncGroup, func(t *testing.T, version int16) {
		leader, follower := newPair(t)
		sync := func(m *member, request *kmsg.SyncGroupRequest) int16 {
			return call[*kmsg.SyncGroupResponse](t, m.coordinator, request).ErrorCode
		}
		for impostor, want := range follower.impostors(t) {
			wantCode(t, impostor.String(), sync(impostor, impostor.syncRequest(version)), want)
		}
		for name, edit := range map[string]func(*kmsg.SyncGroupRequest){
			"another protocol type": func(r *kmsg.SyncGroupRequest) { r.ProtocolType = new("connect") },
			"another protocol":      func(r *kmsg.SyncGroupRequest) { r.Protocol = new("sticky") },
			"no protocol type":      func(r *kmsg.SyncGroupRequest) { r.ProtocolType = nil },
			"no protocol":           func(r *kmsg.SyncGroupRequest) { r.Protocol = nil },
		} {
			request := follower.syncRequest(version)
			edit(request)
			wantCode(t, name, sync(follower, request), since(version, 5, kerr.InconsistentGroupProtocol, nil))
		}

		leader.startJoin(t)
		follower.awaitRebalance(t)
		wantCode(t, "while joins are collected", sync(follower, follower.syncRequest(version)), kerr.RebalanceInProgress)
	})
}

func TestSyncGroupIsInterruptedByANewMember(t *testing.T) {
	t.Parallel()
	g := newLastingGroup(t)
	follower := g.newMember("follower")
	gather(t, g.newMember("leader"), follower)
	waiting := send[*kmsg.SyncGroupResponse](t, dial(t, g.coordinator), follower.syncRequest(5))
	waiting.conn.wantHeld(t)
	g.newMember("newcomer").startJoin(t)
	wantCode(t, "the waiting sync", waiting.await(t).ErrorCode, kerr.RebalanceInProgress)
}

func TestHeartbeat(t *testing.T) {
	eachVersion(t, kmsg.Heartbeat, func(t *testing.T, version int16) {
		g := newLastingGroup(t)
		leader, follower := g.newMember("leader"), g.newMember("follower")
		gather(t, leader, follower)
		wantCode(t, "between join and sync", follower.heartbeatAt(t, version), nil)
		leader.sync(t)
		wantCode(t, "in a stable group", follower.heartbeatAt(t, version), nil)
		for impostor, want := range follower.impostors(t) {
			wantCode(t, impostor.String(), impostor.heartbeatAt(t, version), want)
		}
		leader.leave(t, 0)
		wantCode(t, "while joins are collected", follower.heartbeatAt(t, version), kerr.RebalanceInProgress)
		follower.leave(t, 0)
		wantCode(t, "in an empty group", follower.heartbeatAt(t, version), kerr.UnknownMemberID)
	})
}

func TestLeaveGroup(t *testing.T) {
	eachVersion(t, kmsg.LeaveGroup, func(t *testing.T, version int16) {
		leader, follower := newPair(t)
		wantCode(t, "a stranger", leader.asStranger().leave(t, version), kerr.UnknownMemberID)
		wantCode(t, "an unknown group", leader.inGroup(newGroup(t)).leave(t, version), kerr.UnknownMemberID)
		wantCode(t, "no group id", leader.inGroup(groupNamed(t, "")).leave(t, version), kerr.InvalidGroupID)
		wantCode(t, "the group meanwhile", follower.heartbeat(t), nil)

		wantCode(t, "the leader", leader.leave(t, version), nil)
		wantCode(t, "the leader again", leader.leave(t, version), kerr.UnknownMemberID)
		equal(t, "the new leader", follower.join(t).LeaderID, follower.id())
		wantCode(t, "the last member", follower.leave(t, version), nil)

		// Becoming empty takes a generation, and frees the protocol type.
		next := follower.newMember("next")
		next.request.ProtocolType = "connect"
		equal(t, "generation", next.join(t).Generation, follower.generation+2)
	})
}

func TestLeaveGroupEndsTheWaitForThatMember(t *testing.T) {
	t.Parallel()
	leader, follower := newPair(t)
	join := leader.startJoin(t)
	follower.awaitRebalance(t)
	mustSucceed(t, "leave", follower.leave(t, 5))
	equal(t, "members", labelsIn(join.finish(t)), map[string]string{leader.id(): "leader"})
}

func TestLeaveGroupAnswersTheMembersOwnJoin(t *testing.T) {
	t.Parallel()
	leader, follower := newPair(t)
	join := leader.startJoin(t)
	follower.awaitRebalance(t)
	mustSucceed(t, "leave", leader.leave(t, 5))
	wantCode(t, "the waiting join", join.await(t).ErrorCode, kerr.UnknownMemberID)
}
