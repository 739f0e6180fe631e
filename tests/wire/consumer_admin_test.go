package wire

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestConsumerGroupDescribe(t *testing.T) {
	eachVersion(t, kmsg.ConsumerGroupDescribe, func(t *testing.T, version int16) {
		g, p := newGroup(t), newPartition(t)
		s := g.newStaticSubscriber("ann", p.topic)
		s.request.RackID = new("north")
		converge(t, []int{1}, s)
		request := &kmsg.ConsumerGroupDescribeRequest{Version: version, Groups: []string{g.name}}
		epoch, assignment := s.request.MemberEpoch, kmsg.Assignment{TopicPartitions: []kmsg.AssignmentTopicPartition{
			{TopicID: p.topicID, Topic: p.topic, Partitions: []int32{0}},
		}}
		equal(t, "the group", g.describeConsumersWith(t, request), kmsg.ConsumerGroupDescribeResponseGroup{
			Group: g.name, State: "Stable", Epoch: epoch, AssignmentEpoch: epoch, AssignorName: "uniform", AuthorizedOperations: math.MinInt32,
			Members: []kmsg.ConsumerGroupDescribeResponseGroupMember{{
				MemberID: s.request.MemberID, InstanceID: new("ann"), RackID: new("north"), MemberEpoch: epoch,
				ClientID: clientID, ClientHost: "/127.0.0.1", SubscribedTopics: []string{p.topic}, SubscribedTopicRegex: new(""),
				Assignment: assignment, TargetAssignment: assignment, MemberType: since[int8](version, 1, 1, -1),
			}},
		})
		request.IncludeAuthorizedOperations = true
		equal(t, "operations", g.describeConsumersWith(t, request).AuthorizedOperations,
			1<<kmsg.ACLOperationRead|1<<kmsg.ACLOperationDelete|1<<kmsg.ACLOperationDescribe|1<<kmsg.ACLOperationDescribeConfigs|1<<kmsg.ACLOperationAlterConfigs)

		for _, other := range []group{newGroup(t), newLastingGroup(t)} {
			request.Groups = []string{other.name}
			missing := other.describeConsumersWith(t, request)
			wantCode(t, "a missing or classic group", missing.ErrorCode, kerr.GroupIDNotFound)
			wantMessage(t, missing.ErrorMessage)
		}
		request.Groups = []string{""}
		wantCode(t, "no group id", g.describeConsumersWith(t, request).ErrorCode, kerr.InvalidGroupID)
	})
}

func TestOlderAdminRequestsOnAConsumerGroup(t *testing.T) {
	t.Parallel()
	ann, bob, partitions := newSubscribers(t)
	g, unread := ann.group, newPartition(t)
	equal(t, "listed", listGroups(t, &kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{"Consumer"}, StatesFilter: []string{"stable"}}, g),
		[]kmsg.ListGroupsResponseGroup{{Group: g.name, ProtocolType: "consumer", GroupState: "Stable", GroupType: "consumer"}})
	equal(t, "listed as classic", len(listGroups(t, &kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{"classic"}}, g)), 0)
	equal(t, "DescribeGroups v5", show([]any{g.describeAt(t, 5).ErrorCode, g.describeAt(t, 5).State}), "[0 Dead]")
	wantCode(t, "DescribeGroups v6", g.describeAt(t, 6).ErrorCode, kerr.GroupIDNotFound)

	deleteGroup := func() int16 {
		return only(t, call[*kmsg.DeleteGroupsResponse](t, g.coordinator, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{g.name}}).Groups).ErrorCode
	}
	mustSucceed(t, "commit", ann.commitAt(t, 9, ann.request.MemberEpoch, unread))
	wantCode(t, "deleting the group", deleteGroup(), kerr.NonEmptyGroup)
	wantCode(t, "deleting a subscribed offset", g.deleteOffset(t, partitions[0]), kerr.GroupSubscribedToTopic)
	wantCode(t, "deleting another offset", g.deleteOffset(t, unread), nil)
	equal(t, "that offset", g.committed(t, unread), nothingCommitted(0))
	wantCode(t, "a tool's commit", g.commitWith(t, g.commitRequest(9, unread.commitOf(1))), kerr.UnknownMemberID)

	mustSucceed(t, "leave", ann.tryAt(t, -1).ErrorCode)
	removal := g.newMember("")
	removal.request.MemberID = bob.request.MemberID
	mustSucceed(t, "LeaveGroup", removal.leave(t, 5))
	g.commit(t, unread, 1)
	equal(t, "the group after a tool's commit", g.kind(t), "consumer Empty")
	wantCode(t, "deleting the empty group", deleteGroup(), nil)
	wantCode(t, "describing it", g.describeConsumers(t).ErrorCode, kerr.GroupIDNotFound)
	equal(t, "its offset", g.committed(t, unread), nothingCommitted(0))
}

func TestACommitCountsFromWhenItsPartitionWasAssigned(t *testing.T) {
	t.Parallel()
	ann, bob, partitions := newSubscribers(t)
	before := ann.request.MemberEpoch
	kept, gained := partitions[ann.indexes(partitions[0])[0]], partitions[bob.indexes(partitions[0])[0]]
	wantCode(t, "another's partition, at the current epoch", ann.commitAt(t, 10, before, gained), nil)
	wantCode(t, "a version with no member epochs", ann.commitAt(t, 8, before, kept), kerr.UnsupportedVersion)
	wantCode(t, "a later epoch", ann.commitAt(t, 10, before+1, kept), kerr.StaleMemberEpoch)

	mustSucceed(t, "leave", bob.tryAt(t, -1).ErrorCode)
	converge(t, []int{4}, ann)
	wantCode(t, "a member that has left", bob.commitAt(t, 10, before, gained), kerr.UnknownMemberID)
	for _, version := range []int16{9, 10} {
		wantCode(t, "an earlier epoch, for a partition held then", ann.commitAt(t, version, before, kept), nil)
		wantCode(t, "an earlier epoch, for one gained since", ann.commitAt(t, version, before, gained), kerr.StaleMemberEpoch)
		wantCode(t, "an earlier epoch, for one not held", ann.commitAt(t, version, before, newPartition(t)), kerr.StaleMemberEpoch)
	}

	for _, version := range []int16{1, 8} {
		equal(t, "an offset, at a version that names no member", only(t, only(t, ann.fetchOffsets(t, version, kept)).Partitions).Offset, 7)
	}
	fetch := func(memberID string, epoch int32) int16 {
		request := &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: ann.name, MemberID: &memberID, MemberEpoch: epoch}}}
		return only(t, call[*kmsg.OffsetFetchResponse](t, ann.coordinator, request).Groups).ErrorCode
	}
	wantCode(t, "fetching at the current epoch", fetch(ann.request.MemberID, ann.request.MemberEpoch), nil)
	wantCode(t, "fetching at an earlier one", fetch(ann.request.MemberID, before), kerr.StaleMemberEpoch)
	wantCode(t, "fetching as a stranger", fetch("stranger", before), kerr.UnknownMemberID)
}
