package wire

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const firstStaticJoin = 5

func newStaticPair(t *testing.T) (leader, follower *member) {
	t.Helper()
	g := newLastingGroup(t)
	leader, follower = g.newStaticMember("leader"), g.newStaticMember("follower")
	stabilize(t, leader, follower)
	return leader, follower
}

// restarted is the same instance in a new process, which has no member id.
func (m *member) restarted() *member {
	return m.edited(func(m *member) { m.request.MemberID = "" })
}

func TestStaticMemberJoinsInOneStep(t *testing.T) {
	t.Parallel()
	response := newLastingGroup(t).newStaticMember("instance").tryJoin(t)
	mustSucceed(t, "join", response.ErrorCode)
	equal(t, "instance id", only(t, response.Members).InstanceID, new("instance"))
	equal(t, "the member id starts with it", strings.HasPrefix(response.MemberID, "instance-"), true)
}

func TestStaticFollowerRestartsWithoutARebalance(t *testing.T) {
	t.Parallel()
	leader, old := newStaticPair(t)
	p, restarted := newPartition(t), old.restarted()
	response := restarted.join(t)
	equal(t, "generation", response.Generation, old.generation)
	equal(t, "leader", response.LeaderID, leader.id())
	equal(t, "members", len(response.Members), 0)
	equal(t, "assignment", restarted.sync(t).MemberAssignment, old.share())
	wantCode(t, "the leader's heartbeat", leader.heartbeat(t), nil)

	wantCode(t, "the old process's heartbeat", old.heartbeat(t), kerr.FencedInstanceID)
	wantCode(t, "the old process's sync", old.sync(t).ErrorCode, kerr.FencedInstanceID)
	wantCode(t, "the old process's join", old.tryJoin(t).ErrorCode, kerr.FencedInstanceID)
	wantCode(t, "the old process's commit", old.commit(t, p, 1), kerr.FencedInstanceID)
	wantCode(t, "the old process's leave", old.leave(t, 5), kerr.FencedInstanceID)
	wantCode(t, "the new process's commit", restarted.commit(t, p, 1), nil)
}

func TestStaticLeaderRestartsWithoutARebalance(t *testing.T) {
	eachVersionFrom(t, kmsg.JoinGroup, firstStaticJoin, func(t *testing.T, version int16) {
		old, follower := newStaticPair(t)
		restarted := old.restarted()
		restarted.request.Version = version
		response := restarted.join(t)
		equal(t, "generation", response.Generation, old.generation)
		// Before v9 it is kept from assigning by not being told that it leads.
		equal(t, "leader", response.LeaderID, since(version, 9, restarted.id(), old.id()))
		equal(t, "skip assignment", response.SkipAssignment, version >= 9)
		equal(t, "members", len(response.Members), since(version, 9, 2, 0))
		equal(t, "assignment", restarted.sync(t).MemberAssignment, old.share())
		wantCode(t, "the follower's heartbeat", follower.heartbeat(t), nil)
	})
}

func TestStaticMemberRebalancesWhenTheProtocolWouldChange(t *testing.T) {
	t.Parallel()
	old := newLastingGroup(t).newStaticMember("instance")
	old.request.Protocols = protocols("instance", "range", "sticky")
	stabilize(t, old)
	restarted := old.restarted()
	restarted.request.Protocols = protocols("instance", "sticky")
	response := restarted.join(t)
	equal(t, "generation", response.Generation, old.generation+1)
	equal(t, "protocol", response.Protocol, new("sticky"))
}

func TestStaticMemberFencesItsPredecessorsWaitingRequests(t *testing.T) {
	t.Parallel()
	t.Run("join", func(t *testing.T) {
		old, follower := newStaticPair(t)
		waiting := old.startJoin(t)
		follower.awaitRebalance(t)
		join := old.restarted().startJoin(t)
		wantCode(t, "the old join", waiting.await(t).ErrorCode, kerr.FencedInstanceID)
		follower.join(t)
		equal(t, "members", len(join.finish(t).Members), 2)
	})
	t.Run("sync", func(t *testing.T) {
		g := newLastingGroup(t)
		leader, old := g.newStaticMember("leader"), g.newStaticMember("follower")
		gather(t, leader, old)
		waiting := send[*kmsg.SyncGroupResponse](t, dial(t, g.coordinator), old.syncRequest(5))
		waiting.conn.wantHeld(t)
		old.restarted().startJoin(t)
		wantCode(t, "the old sync", waiting.await(t).ErrorCode, kerr.FencedInstanceID)
		leader.awaitRebalance(t) // its assignment would name the old member id
	})
}

func TestStaticMemberKeepsItsPlaceThroughARebalance(t *testing.T) {
	t.Parallel()
	hurry := func(m *member) { m.request.RebalanceTimeoutMillis = shortSessionMs }
	away := newHurriedMember(t, func(g group) *member { return g.newStaticMember("away").edited(hurry) })
	newcomer := away.newMember("newcomer").edited(hurry)
	response := newcomer.join(t)
	equal(t, "leader", response.LeaderID, newcomer.id())
	equal(t, "members", labelsIn(response), map[string]string{away.id(): "away", newcomer.id(): "newcomer"})
}

func TestStaticMemberExpiresWithItsSession(t *testing.T) {
	t.Parallel()
	m := newHurriedMember(t, func(g group) *member {
		return g.newStaticMember("instance").edited(func(m *member) { m.request.SessionTimeoutMillis = shortSessionMs })
	})
	m.awaitState(t, "Empty", 0)
	wantCode(t, "its old member id", m.tryJoin(t).ErrorCode, kerr.UnknownMemberID)
}

func TestLeaveGroupRemovesStaticMembersByInstanceID(t *testing.T) {
	eachVersionFrom(t, kmsg.LeaveGroup, 3, func(t *testing.T, version int16) {
		leader, _ := newStaticPair(t)
		request := &kmsg.LeaveGroupRequest{Version: version, Group: leader.name, Members: []kmsg.LeaveGroupRequestMember{
			{InstanceID: new("follower")}, {InstanceID: new("nobody")}, {InstanceID: new("leader"), MemberID: "stranger"},
		}}
		response := call[*kmsg.LeaveGroupResponse](t, leader.coordinator, request)
		wantCode(t, "leave", response.ErrorCode, nil)
		equal(t, "members", response.Members, []kmsg.LeaveGroupResponseMember{
			{InstanceID: new("follower")},
			{InstanceID: new("nobody"), ErrorCode: kerr.UnknownMemberID.Code},
			{InstanceID: new("leader"), MemberID: "stranger", ErrorCode: kerr.FencedInstanceID.Code},
		})
		equal(t, "members left", labelsIn(leader.join(t)), map[string]string{leader.id(): "leader"})
	})
}
