package wire

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (g group) describeShare(t *testing.T) kmsg.ShareGroupDescribeResponseGroup {
	t.Helper()
	request := &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{g.name}, IncludeAuthorizedOperations: true}
	return only(t, call[*kmsg.ShareGroupDescribeResponse](t, g.coordinator, request).Groups)
}

func TestShareGroupMembersSplitThePartitions(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newTopic(t, 4)[0]
	first, second := g.newSharer(), g.newSharer()
	first.heartbeat(t, p.topic)
	first.awaitAssigned(t, p, 0, 1, 2, 3)
	settled := first.heartbeatWith(t, first.heartbeatRequest())
	equal(t, "an unchanged assignment", settled.Assignment, nil)
	equal(t, "the interval", settled.HeartbeatIntervalMillis, 5000)
	equal(t, "the member", settled.MemberID, &first.id)

	second.heartbeat(t, p.topic)
	eventually(t, "the sizes of the halves", []int{2, 2}, func() []int {
		first.heartbeat(t)
		second.heartbeat(t)
		return []int{len(first.assigned[p.topicID]), len(second.assigned[p.topicID])}
	})
	equal(t, "together", slices.Sorted(slices.Values(slices.Concat(first.assigned[p.topicID], second.assigned[p.topicID]))), []int32{0, 1, 2, 3})

	first.leave(t)
	equal(t, "the epoch after leaving", first.epoch, -1)
	second.awaitAssigned(t, p, 0, 1, 2, 3)
}

func TestShareGroupsFollowTheirTopics(t *testing.T) {
	t.Parallel()
	s, spec := newShareGroup(t).newSharer(), topicSpec(t, 1)
	s.heartbeat(t, spec.Topic)
	equal(t, "before the topic exists", len(s.assigned), 0)
	p := newTopicFrom(t, spec)[0]
	s.awaitAssigned(t, p, 0)
	mustSucceed(t, "grow", grow(t, 3, false, growth(p.topic, 2)).ErrorCode)
	s.awaitAssigned(t, p, 0, 1)

	other := newPartition(t)
	s.heartbeat(t, other.topic)
	s.awaitAssigned(t, other, 0)
	s.awaitAssigned(t, p)
	deleteTopics(t, 6, other.topic)
	s.awaitAssigned(t, other)
}

func TestBadShareHeartbeats(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newPartition(t)
	s, classic := g.joinToRead(t, p), g.neighbour(t).anchored(t)
	type request = kmsg.ShareGroupHeartbeatRequest
	for name, c := range map[string]struct {
		edit func(*request)
		want *kerr.Error
	}{
		"no group id":       {func(r *request) { r.GroupID = "" }, kerr.InvalidRequest},
		"no member id":      {func(r *request) { r.MemberID = "" }, kerr.InvalidRequest},
		"a long member id":  {func(r *request) { r.MemberID = strings.Repeat("m", 37) }, kerr.InvalidRequest},
		"an empty rack":     {func(r *request) { r.RackID = new("") }, kerr.InvalidRequest},
		"joins with none":   {func(r *request) { r.MemberEpoch = 0 }, kerr.InvalidRequest},
		"epoch -2":          {func(r *request) { r.MemberEpoch = -2 }, kerr.InvalidRequest},
		"a later epoch":     {func(r *request) { r.MemberEpoch += 5 }, kerr.FencedMemberEpoch},
		"a stranger":        {func(r *request) { r.MemberID = "stranger" }, kerr.UnknownMemberID},
		"a stranger leaves": {func(r *request) { r.MemberID, r.MemberEpoch = "stranger", -1 }, kerr.UnknownMemberID},
		"an unknown group":  {func(r *request) { r.GroupID = g.neighbour(t).name }, kerr.GroupIDNotFound},
		"a classic group": {func(r *request) {
			r.GroupID, r.MemberEpoch, r.SubscribedTopicNames = classic.name, 0, []string{p.topic}
		}, kerr.GroupIDNotFound},
	} {
		r := s.heartbeatRequest()
		c.edit(r)
		wantCode(t, name, s.heartbeatWith(t, r).ErrorCode, c.want)
	}
	s.heartbeat(t)
}

func TestASilentSharerIsRemoved(t *testing.T) {
	t.Parallel()
	g := newShareGroup(t, "share.session.timeout.ms=500", "share.heartbeat.interval.ms=100")
	s := g.newSharer()
	s.heartbeat(t, newPartition(t).topic)
	eventually(t, "the state", "Empty", func() string { return g.describeShare(t).GroupState })
	wantCode(t, "its next heartbeat", s.heartbeatWith(t, s.heartbeatRequest()).ErrorCode, kerr.UnknownMemberID)
}

func TestShareGroupDescribe(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newPartition(t)
	wantCode(t, "before it exists", g.describeShare(t).ErrorCode, kerr.GroupIDNotFound)
	wantCode(t, "a classic group", newLastingGroup(t).describeShare(t).ErrorCode, kerr.GroupIDNotFound)
	wantCode(t, "no name", group{"", g.coordinator}.describeShare(t).ErrorCode, kerr.InvalidGroupID)

	s := g.joinToRead(t, p)
	request := s.heartbeatRequest()
	request.RackID = new("east")
	s.heartbeatWith(t, request)
	equal(t, "the group", g.describeShare(t), kmsg.ShareGroupDescribeResponseGroup{
		GroupID: g.name, GroupState: "Stable", GroupEpoch: s.epoch, AssignmentEpoch: s.epoch, Assignor: "simple",
		AuthorizedOperations: operations(kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe,
			kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs),
		Members: []kmsg.ShareGroupDescribeResponseGroupMember{{
			MemberID: s.id, RackID: new("east"), MemberEpoch: s.epoch, ClientID: clientID, ClientHost: "/127.0.0.1", SubscribedTopicNames: []string{p.topic},
			Assignment: kmsg.ShareGroupDescribeResponseGroupMemberAssignment{TopicPartitions: []kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{
				{TopicID: p.topicID, Topic: p.topic, Partitions: []int32{0}},
			}},
		}},
	})
	equal(t, "listed", listGroups(t, &kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{"share"}}, g),
		[]kmsg.ListGroupsResponseGroup{{Group: g.name, ProtocolType: "share", GroupState: "Stable", GroupType: "share"}})
}

func TestAShareGroupIsNoConsumerGroup(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newPartition(t)
	g.joinToRead(t, p).leave(t)
	wantCode(t, "join", g.newMember("classic").tryJoin(t).ErrorCode, kerr.InconsistentGroupProtocol)
	wantCode(t, "commit", g.commitWith(t, g.commitRequest(9, p.commitOf(0))), kerr.GroupIDNotFound)
	wantCode(t, "describe", g.describeAt(t, 6).ErrorCode, kerr.GroupIDNotFound)

	// The expiry check takes a group that has neither members nor offsets, but leaves this one.
	doomed := g.neighbour(t)
	doomed.commit(t, p, 0)
	mustSucceed(t, "delete the offset", doomed.deleteOffset(t, p))
	doomed.awaitState(t, "Dead", 0)
	equal(t, "the state", g.describeShare(t).GroupState, "Empty")
}

func TestFindCoordinatorOfAShareKey(t *testing.T) {
	t.Parallel()
	const shareKey = 2
	g, p := newShareGroup(t), newPartition(t)
	g.joinToRead(t, p)
	key := g.name + ":" + base64.RawURLEncoding.EncodeToString(p.topicID[:]) + ":0"
	found := only(t, findCoordinators(t, 6, shareKey, key))
	wantCode(t, "a key", found.ErrorCode, nil)
	equal(t, "its address", hostPort(found.Host, found.Port), brokers(t)[found.NodeID])
	wantCode(t, "a group id", only(t, findCoordinators(t, 6, shareKey, g.name)).ErrorCode, kerr.InvalidRequest)
	equal(t, "internal", describeTopic(t, shareStateTopic).IsInternal, true)
}
