package group

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// The member types of ConsumerGroupDescribe.
const (
	classicMemberType  = 0
	consumerMemberType = 1
)

// DescribeConsumerGroup answers one group's part of a ConsumerGroupDescribe request.
func (c *Coordinator) DescribeConsumerGroup(groupID string) kmsg.ConsumerGroupDescribeResponseGroup {
	described := kmsg.NewConsumerGroupDescribeResponseGroup()
	described.Group = groupID
	g := c.consumerGroup(groupID)
	if g == nil {
		described.ErrorCode, described.ErrorMessage = kerr.GroupIDNotFound.Code, protocol.ErrorMessage(c.groupNotFound(groupID, "consumer"))
		return described
	}
	described.State, described.AssignorName = g.state(), g.assignor()
	described.Epoch, described.AssignmentEpoch = g.epoch, g.targetEpoch
	for _, m := range g.membersInOrder() {
		member := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID:             m.id,
			InstanceID:           m.instanceID,
			RackID:               m.rack,
			MemberEpoch:          m.epoch,
			ClientID:             m.clientID,
			ClientHost:           m.clientHost,
			SubscribedTopics:     m.topics,
			SubscribedTopicRegex: new(m.pattern),
			Assignment:           c.withTopicNames(newPartitionSet(slices.Concat(m.assigned, m.revoking))),
			TargetAssignment:     c.withTopicNames(g.targets[m.id]),
			MemberType:           consumerMemberType,
		}
		if m.isClassic() {
			member.MemberType = classicMemberType
		}
		described.Members = append(described.Members, member)
	}
	return described
}

// withTopicNames leaves out the topics that have been deleted.
func (c *Coordinator) withTopicNames(partitions partitionSet) (named kmsg.Assignment) {
	for topicID, indexes := range partitions.byTopic() {
		if topic, found := c.topics.ByID(topicID); found {
			named.TopicPartitions = append(named.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: topicID, Topic: topic.Name, Partitions: indexes})
		}
	}
	return named
}
