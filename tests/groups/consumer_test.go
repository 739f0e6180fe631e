package groups

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerHeartbeat sends a member's epoch and the partitions that it owns, and returns those that it is told.
func (s *site) consumerHeartbeat(memberID string, epoch int32, owned ...int32) string {
	s.t.Helper()
	topics, err := s.admin.ListTopics(s.ctx, topic)
	s.check(err)
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: group, MemberID: memberID, MemberEpoch: epoch, RebalanceTimeoutMillis: int32(patience.Milliseconds()),
		SubscribedTopicNames: []string{topic}, ServerAssignor: new("range"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	if len(owned) > 0 {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topics[topic].ID, Partitions: owned})
	}
	resp := ask[*kmsg.ConsumerGroupHeartbeatResponse](s, req)
	s.check(kerr.ErrorForCode(resp.ErrorCode))
	var assigned []int32
	for _, t := range resp.Assignment.Topics {
		assigned = t.Partitions
	}
	return fmt.Sprint(resp.MemberEpoch, assigned)
}

func TestAHandoverGoesOnWhereItStopped(t *testing.T) {
	eachWayDown(t, func(s *site, restart func()) {
		s.expect(s.consumerHeartbeat("ann", 0), "2 [0 1]")
		s.expect(s.consumerHeartbeat("bob", 0), "3 []")
		s.expect(s.consumerHeartbeat("ann", 2, 0, 1), "2 [0]")
		restart()
		s.expect(s.consumerHeartbeat("bob", 3), "3 []")
		s.expect(s.groups(), "[readers:Reconciling]")
		s.expect(s.consumerHeartbeat("ann", 2, 0), "3 [0]")
		restart()
		s.expect(s.consumerHeartbeat("bob", 3), "3 [1]")
		s.expect(s.groups(), "[readers:Stable]")
	})
}
