package wire

import (
	"crypto/rand"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// subscriber plays one client's part in the consumer protocol, a step at a time.
type subscriber struct {
	group
	// request says everything, as a client does when it joins. Its id and epoch are kept up to
	// date, and its Topics are what the client has admitted to owning.
	request  kmsg.ConsumerGroupHeartbeatRequest
	assigned []kmsg.ConsumerGroupHeartbeatRequestTopic // as last told
}

func (g group) newSubscriber(topics ...string) *subscriber {
	return &subscriber{group: g, request: kmsg.ConsumerGroupHeartbeatRequest{
		Version: newest(kmsg.ConsumerGroupHeartbeat), Group: g.name, MemberID: rand.Text(), RebalanceTimeoutMillis: foreverMs,
		SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}}
}

func (g group) newStaticSubscriber(instanceID, topic string) *subscriber {
	s := g.newSubscriber(topic)
	s.request.InstanceID = &instanceID
	return s
}

type consumerHeartbeat = kmsg.ConsumerGroupHeartbeatRequest

// try sends a changed heartbeat, and takes no note of the answer.
func (s *subscriber) try(t *testing.T, edit func(*consumerHeartbeat)) *kmsg.ConsumerGroupHeartbeatResponse {
	t.Helper()
	request := s.request
	edit(&request)
	return call[*kmsg.ConsumerGroupHeartbeatResponse](t, s.coordinator, &request)
}

func (s *subscriber) tryAt(t *testing.T, epoch int32) *kmsg.ConsumerGroupHeartbeatResponse {
	t.Helper()
	return s.try(t, func(r *consumerHeartbeat) { r.MemberEpoch = epoch })
}

// beat learns the member's epoch and assignment, but does not act on them.
func (s *subscriber) beat(t *testing.T) *kmsg.ConsumerGroupHeartbeatResponse {
	t.Helper()
	response := s.tryAt(t, s.request.MemberEpoch)
	mustSucceed(t, "heartbeat", response.ErrorCode)
	s.request.MemberID, s.request.MemberEpoch = *response.MemberID, response.MemberEpoch
	s.assigned = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for _, topic := range response.Assignment.Topics {
		s.assigned = append(s.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.TopicID, Partitions: topic.Partitions})
	}
	return response
}

// follow is beat by a client that then owns just what it was told to. It returns how many partitions that is.
func (s *subscriber) follow(t *testing.T) (count int) {
	t.Helper()
	s.beat(t)
	s.request.Topics = s.assigned
	for _, topic := range s.assigned {
		count += len(topic.Partitions)
	}
	return count
}

// indexes lists what the member has been assigned of a partition's topic.
func (s *subscriber) indexes(of partition) []int32 {
	for _, topic := range s.assigned {
		if topic.TopicID == of.topicID {
			return slices.Sorted(slices.Values(topic.Partitions))
		}
	}
	return nil
}

// converge has the members follow until they have so many partitions each, and the group is stable.
func converge(t *testing.T, counts []int, members ...*subscriber) {
	t.Helper()
	eventually(t, "the group's state and partitions by member", show([]any{"Stable", counts}), func() string {
		var got []int
		for _, s := range members {
			got = append(got, s.follow(t))
		}
		return show([]any{members[0].describeConsumers(t).State, got})
	})
}

// newSubscribers returns the two members of a stable group, which share a topic of four partitions.
func newSubscribers(t *testing.T) (ann, bob *subscriber, partitions []partition) {
	t.Helper()
	g, partitions := newLastingGroup(t), newTopic(t, 4)
	ann, bob = g.newSubscriber(partitions[0].topic), g.newSubscriber(partitions[0].topic)
	converge(t, []int{2, 2}, ann, bob)
	return ann, bob, partitions
}

func (s *subscriber) commitAt(t *testing.T, version int16, epoch int32, p partition) int16 {
	t.Helper()
	request := s.commitRequest(version, p.commitOf(7))
	request.Generation, request.MemberID = epoch, s.request.MemberID
	return s.commitWith(t, request)
}

func (g group) describeConsumers(t *testing.T) kmsg.ConsumerGroupDescribeResponseGroup {
	t.Helper()
	return g.describeConsumersWith(t, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{g.name}})
}

func (g group) describeConsumersWith(t *testing.T, request *kmsg.ConsumerGroupDescribeRequest) kmsg.ConsumerGroupDescribeResponseGroup {
	t.Helper()
	return only(t, call[*kmsg.ConsumerGroupDescribeResponse](t, g.coordinator, request).Groups)
}

// kind gives a group's type and state as ListGroups has them.
func (g group) kind(t *testing.T) string {
	t.Helper()
	listed := only(t, listGroups(t, &kmsg.ListGroupsRequest{Version: 5}, g))
	return listed.GroupType + " " + listed.GroupState
}
