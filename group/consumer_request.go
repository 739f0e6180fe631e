package group

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// The member epochs that have a meaning of their own in ConsumerGroupHeartbeat.
const (
	joiningEpoch = 0
	leavingEpoch = -1
	awayEpoch    = -2 // a static member that means to come back
)

const (
	ownMemberIDVersion = 1 // from which a client makes up its member id

	// maxSubscriptionBytes bounds the topic names of a member, or its classic protocols.
	maxSubscriptionBytes = 4 << 20
)

// CheckConsumerHeartbeat refuses a request that no state of its group could make right.
func CheckConsumerHeartbeat(req *kmsg.ConsumerGroupHeartbeatRequest, assignors []string) error {
	if problem := heartbeatProblem(req); problem != "" {
		return protocol.Errorf(kerr.InvalidRequest, "%s", problem)
	}
	if req.ServerAssignor != nil && !slices.Contains(assignors, *req.ServerAssignor) {
		return protocol.Errorf(kerr.UnsupportedAssignor, "there is no assignor %.100q; group.consumer.assignors offers %s",
			*req.ServerAssignor, strings.Join(assignors, " and "))
	}
	if req.SubscribedTopicRegex != nil {
		return checkPattern(*req.SubscribedTopicRegex)
	}
	return nil
}

func heartbeatProblem(req *kmsg.ConsumerGroupHeartbeatRequest) string {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	longest := max(len(req.Group), len(req.MemberID), len(orEmpty(req.InstanceID)), len(orEmpty(req.RackID)))
	subscriptionBytes := 0
	for _, topic := range req.SubscribedTopicNames {
		longest, subscriptionBytes = max(longest, len(topic)), subscriptionBytes+len(topic)+1
	}
	joining := req.MemberEpoch == joiningEpoch
	switch {
	case blank(&req.MemberID) && (req.Version >= ownMemberIDVersion || !joining && req.MemberEpoch != awayEpoch):
		return "the member id is empty"
	case blank(&req.Group):
		return "the group id is empty"
	case blank(req.InstanceID):
		return "the instance id is empty"
	case blank(req.RackID):
		return "the rack is empty"
	case joining && req.RebalanceTimeoutMillis == -1:
		return "a joining member must give its rebalance timeout"
	case joining && (req.Topics == nil || len(req.Topics) > 0):
		return "a joining member must give an empty list of the partitions that it owns"
	case joining && req.SubscribedTopicNames == nil && req.SubscribedTopicRegex == nil:
		return "a joining member must give topics or a regular expression"
	case req.MemberEpoch == awayEpoch && req.InstanceID == nil:
		return "only a member with an instance id may leave with epoch -2"
	case req.MemberEpoch < awayEpoch:
		return "the member epoch is below -2"
	case longest > maxStringBytes:
		return "an id, the rack or a topic name is longer than 32,767 bytes"
	case subscriptionBytes > maxSubscriptionBytes:
		return "the topic names take more than 4 MiB"
	}
	return ""
}

// ownership is what a member says that it consumes. A heartbeat leaves that out when it has not changed.
type ownership struct {
	stated     bool
	partitions partitionSet
}

func statedOwnership(req *kmsg.ConsumerGroupHeartbeatRequest) ownership {
	var partitions []topicPartition
	for _, topic := range req.Topics {
		partitions = appendPartitions(partitions, topic.TopicID, topic.Partitions)
	}
	return ownership{req.Topics != nil, newPartitionSet(partitions)}
}

func (o ownership) mayIncludeAny(partitions partitionSet) bool {
	return slices.ContainsFunc(partitions, func(p topicPartition) bool { return !o.stated || o.partitions.has(p) })
}

func (o ownership) isWithin(partitions partitionSet) bool {
	return o.stated && !slices.ContainsFunc(o.partitions, func(p topicPartition) bool { return !partitions.has(p) })
}

func sortedNames(names []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
