package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// DescribeShare answers one group's part of a ShareGroupDescribe request.
func (c *Coordinator) DescribeShare(groupID string) kmsg.ShareGroupDescribeResponseGroup {
	described := kmsg.NewShareGroupDescribeResponseGroup()
	described.GroupID = groupID
	g, err := c.findShareGroup(groupID, false)
	if err != nil {
		described.ErrorCode, described.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return described
	}
	_, described.GroupState, _ = g.summary()
	described.GroupEpoch, described.AssignmentEpoch, described.Assignor = g.epoch, g.assignmentEpoch, shareAssignorName
	for _, id := range sortedKeys(g.members) {
		m := g.members[id]
		member := kmsg.ShareGroupDescribeResponseGroupMember{
			MemberID: id, RackID: m.rack, MemberEpoch: m.epoch,
			ClientID: m.client.ID, ClientHost: m.client.Host, SubscribedTopicNames: m.topics,
		}
		for topicID, partitions := range m.assigned.byTopic() {
			if topic, exists := c.topics.ByID(topicID); exists {
				member.Assignment.TopicPartitions = append(member.Assignment.TopicPartitions,
					kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition{TopicID: topicID, Topic: topic.Name, Partitions: partitions})
			}
		}
		described.Members = append(described.Members, member)
	}
	return described
}

// IsShareGroup reports whether a group exists and is a share group. Such a group's progress must
// be deleted, under HoldShareGroup, before Delete is called.
func (c *Coordinator) IsShareGroup(groupID string) bool { return c.shareGroup(groupID) != nil }

// HoldShareGroup keeps members out of an empty share group while its progress is changed: until
// ReleaseShareGroup, or at the latest until the given time. With create, the group need not exist.
func (c *Coordinator) HoldShareGroup(now time.Time, groupID string, create bool, until time.Time) error {
	c.now = now
	g, err := c.findShareGroup(groupID, create)
	switch {
	case err != nil:
		return err
	case !g.isEmpty():
		return protocol.Errorf(kerr.NonEmptyGroup, "The group has %d members. Stop them first.", len(g.members))
	case now.Before(g.heldUntil):
		return protocol.Errorf(kerr.CoordinatorLoadInProgress, "Another request is altering or deleting the group's offsets.")
	}
	g.heldUntil, g.opening = until, nil
	return nil
}

// ReleaseShareGroup ends a hold.
func (c *Coordinator) ReleaseShareGroup(groupID string) {
	if g := c.shareGroup(groupID); g != nil {
		g.heldUntil = time.Time{}
	}
}
