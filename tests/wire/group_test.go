package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	groupKey       = 0 // FindCoordinator's key types
	transactionKey = 1

	// plainProtocolType leaves a member's metadata opaque to the coordinator.
	plainProtocolType = "wire"
	sessionMs         = 60_000
	shortSessionMs    = 1000
)

// group is a group's name, and where to reach its coordinator.
type group struct {
	name        string
	coordinator string
}

func findCoordinators(t *testing.T, version int16, keyType int8, keys ...string) []kmsg.FindCoordinatorResponseCoordinator {
	t.Helper()
	request := &kmsg.FindCoordinatorRequest{Version: version, CoordinatorType: keyType, CoordinatorKey: keys[0], CoordinatorKeys: keys}
	r := call[*kmsg.FindCoordinatorResponse](t, seed(t), request)
	if version >= 4 {
		return r.Coordinators
	}
	return []kmsg.FindCoordinatorResponseCoordinator{{
		Key: keys[0], NodeID: r.NodeID, Host: r.Host, Port: r.Port, ErrorCode: r.ErrorCode, ErrorMessage: r.ErrorMessage,
	}}
}

// newGroup names a group that does not exist yet, once its coordinator serves.
func newGroup(t *testing.T) group {
	t.Helper()
	return groupNamed(t, uniqueName(t))
}

// newLastingGroup returns a group for members to join. The expiry check, which
// runs often here, removes a group with neither members nor offsets, and so the
// member ids that it has promised. One offset prevents that.
func newLastingGroup(t *testing.T) group {
	t.Helper()
	return newGroup(t).anchored(t)
}

func (g group) anchored(t *testing.T) group {
	t.Helper()
	mustSucceed(t, "commit", g.commitWith(t, g.commitRequest(9, partition{topic: offsetsTopic}.commitOf(0))))
	return g
}

func groupNamed(t *testing.T, name string) group {
	t.Helper()
	g := group{name: name}
	eventually(t, "the group's coordinator", codeName(0), func() string {
		found := only(t, findCoordinators(t, newest(kmsg.FindCoordinator), groupKey, name))
		if found.ErrorCode != 0 {
			return codeName(found.ErrorCode)
		}
		g.coordinator = hostPort(found.Host, found.Port)
		return codeName(g.describeAt(t, 5).ErrorCode)
	})
	return g
}

func (g group) describeAt(t *testing.T, version int16) kmsg.DescribeGroupsResponseGroup {
	t.Helper()
	request := &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{g.name}}
	return only(t, call[*kmsg.DescribeGroupsResponse](t, g.coordinator, request).Groups)
}

func (g group) awaitState(t *testing.T, state string, members int) {
	t.Helper()
	eventually(t, "the group's state and size", show([]any{state, members}), func() string {
		described := g.describeAt(t, 5)
		return show([]any{described.State, len(described.Members)})
	})
}

// member plays one client's part in the classic protocol, a step at a time.
type member struct {
	group
	request    kmsg.JoinGroupRequest // what it joins with; MemberID is kept up to date
	generation int32
	protocol   *string // the one that the group chose
}

// newMember's label is its metadata, and so tells members apart in answers.
func (g group) newMember(label string) *member {
	return &member{group: g, request: kmsg.JoinGroupRequest{
		Version: newest(kmsg.JoinGroup), Group: g.name, SessionTimeoutMillis: sessionMs, RebalanceTimeoutMillis: foreverMs,
		ProtocolType: plainProtocolType, Protocols: protocols(label, "range"),
	}}
}

// newStaticMember uses its label as its instance id too.
func (g group) newStaticMember(label string) *member {
	m := g.newMember(label)
	m.request.InstanceID = &label
	return m
}

func protocols(label string, names ...string) []kmsg.JoinGroupRequestProtocol {
	var list []kmsg.JoinGroupRequestProtocol
	for _, name := range names {
		list = append(list, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte(label)})
	}
	return list
}

func (m *member) id() string { return m.request.MemberID }

// tryJoin sends one JoinGroup, for tests that expect an answer at once.
func (m *member) tryJoin(t *testing.T) *kmsg.JoinGroupResponse {
	t.Helper()
	return call[*kmsg.JoinGroupResponse](t, m.coordinator, new(m.request))
}

// joining is a JoinGroup that may be waiting for other members.
type joining struct {
	pending[*kmsg.JoinGroupResponse]
	member *member
}

// startJoin gets a member id first, where the protocol has that step.
func (m *member) startJoin(t *testing.T) joining {
	t.Helper()
	if m.id() == "" && m.request.Version >= 4 && m.request.InstanceID == nil {
		response := m.tryJoin(t)
		if response.ErrorCode != kerr.MemberIDRequired.Code {
			t.Fatalf("a join without a member id: got %s, want MEMBER_ID_REQUIRED", codeName(response.ErrorCode))
		}
		m.request.MemberID = response.MemberID
	}
	return joining{send[*kmsg.JoinGroupResponse](t, dial(t, m.coordinator), new(m.request)), m}
}

func (j joining) finish(t *testing.T) *kmsg.JoinGroupResponse {
	t.Helper()
	response := j.await(t)
	mustSucceed(t, "join", response.ErrorCode)
	j.member.request.MemberID, j.member.generation, j.member.protocol = response.MemberID, response.Generation, response.Protocol
	return response
}

func (m *member) join(t *testing.T) *kmsg.JoinGroupResponse {
	t.Helper()
	return m.startJoin(t).finish(t)
}

// syncRequest gives each of the assigned members a share named after its id.
func (m *member) syncRequest(version int16, assigned ...*member) *kmsg.SyncGroupRequest {
	request := &kmsg.SyncGroupRequest{
		Version: version, Group: m.name, Generation: m.generation, MemberID: m.id(), InstanceID: m.request.InstanceID,
		ProtocolType: new(m.request.ProtocolType), Protocol: m.protocol,
	}
	for _, other := range assigned {
		request.GroupAssignment = append(request.GroupAssignment,
			kmsg.SyncGroupRequestGroupAssignment{MemberID: other.id(), MemberAssignment: other.share()})
	}
	return request
}

func (m *member) share() []byte { return []byte("share of " + m.id()) }

func (m *member) sync(t *testing.T, assigned ...*member) *kmsg.SyncGroupResponse {
	t.Helper()
	return call[*kmsg.SyncGroupResponse](t, m.coordinator, m.syncRequest(newest(kmsg.SyncGroup), assigned...))
}

func (m *member) heartbeatAt(t *testing.T, version int16) int16 {
	t.Helper()
	request := &kmsg.HeartbeatRequest{
		Version: version, Group: m.name, Generation: m.generation, MemberID: m.id(), InstanceID: m.request.InstanceID,
	}
	return call[*kmsg.HeartbeatResponse](t, m.coordinator, request).ErrorCode
}

func (m *member) heartbeat(t *testing.T) int16 {
	t.Helper()
	return m.heartbeatAt(t, newest(kmsg.Heartbeat))
}

func (m *member) awaitRebalance(t *testing.T) {
	t.Helper()
	eventually(t, "the heartbeat", kerr.RebalanceInProgress.Message, func() string { return codeName(m.heartbeat(t)) })
}

// edited returns a copy of the member that claims to be something else.
func (m *member) edited(edit func(*member)) *member {
	changed := *m
	edit(&changed)
	return &changed
}

func (m *member) asStranger() *member {
	return m.edited(func(m *member) { m.request.MemberID = "stranger" })
}

func (m *member) inGeneration(generation int32) *member {
	return m.edited(func(m *member) { m.generation = generation })
}

func (m *member) inGroup(g group) *member {
	return m.edited(func(m *member) { m.group, m.request.Group = g, g.name })
}

// leave returns the error for the request, or else the one for the member.
func (m *member) leave(t *testing.T, version int16) int16 {
	t.Helper()
	request := &kmsg.LeaveGroupRequest{Version: version, Group: m.name, MemberID: m.id(), Members: []kmsg.LeaveGroupRequestMember{
		{MemberID: m.id(), InstanceID: m.request.InstanceID, Reason: new("the test says so")},
	}}
	response := call[*kmsg.LeaveGroupResponse](t, m.coordinator, request)
	if version < 3 || response.ErrorCode != 0 {
		return response.ErrorCode
	}
	return only(t, response.Members).ErrorCode
}

// gather takes an empty group to where all the members have joined and none has
// synced. It returns the answer of the first, who leads.
func gather(t *testing.T, members ...*member) *kmsg.JoinGroupResponse {
	t.Helper()
	leader := members[0]
	response := leader.join(t)
	if len(members) == 1 {
		return response
	}
	var joins []joining
	for _, m := range members[1:] {
		joins = append(joins, m.startJoin(t))
	}
	leader.awaitState(t, "PreparingRebalance", len(members))
	response = leader.join(t)
	for _, join := range joins {
		join.finish(t)
	}
	return response
}

// stabilize goes on from gather until every member has its share.
func stabilize(t *testing.T, members ...*member) {
	t.Helper()
	gather(t, members...)
	mustSucceed(t, "the leader's sync", members[0].sync(t, members...).ErrorCode)
	for _, m := range members[1:] {
		mustSucceed(t, "a follower's sync", m.sync(t).ErrorCode)
	}
}

// newHurriedMember returns the only member of a new, stable group. Its timeouts are short, so it
// starts over when the broker has dropped it between its join and its sync.
func newHurriedMember(t *testing.T, create func(group) *member) (m *member) {
	t.Helper()
	var code int16
	eventually(t, "the member was too slow to sync", false, func() bool {
		m = create(newLastingGroup(t))
		m.join(t)
		code = m.sync(t, m).ErrorCode
		return code == kerr.UnknownMemberID.Code
	})
	mustSucceed(t, "sync", code)
	return m
}

// newPair returns the two members of a new, stable group.
func newPair(t *testing.T) (leader, follower *member) {
	t.Helper()
	g := newLastingGroup(t)
	leader, follower = g.newMember("leader"), g.newMember("follower")
	stabilize(t, leader, follower)
	return leader, follower
}

// labelsIn maps the members that a leader is told of to their metadata.
func labelsIn(response *kmsg.JoinGroupResponse) map[string]string {
	labels := map[string]string{}
	for _, m := range response.Members {
		labels[m.MemberID] = string(m.ProtocolMetadata)
	}
	return labels
}
