package groups

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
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

func TestARegularExpressionFollowsTopicsAndACLs(t *testing.T) {
	s := newSite(t, map[string]string{
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	})
	req := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: group, MemberID: "ann", RebalanceTimeoutMillis: int32(patience.Milliseconds()),
		SubscribedTopicRegex: new("o.*"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	client := s.client()
	assignedTopics := func() string {
		resp, err := req.RequestWith(s.ctx, client)
		s.check(err)
		s.check(kerr.ErrorForCode(resp.ErrorCode))
		req.MemberEpoch = resp.MemberEpoch
		return fmt.Sprint(len(resp.Assignment.Topics))
	}
	s.expect(assignedTopics(), "1")
	s.createTopic("offers")
	s.await(assignedTopics, "2")

	denial := kadm.NewACLs().Deny("User:ANONYMOUS").DenyHosts("*").Topics("offers").Operations(kadm.OpDescribe).ResourcePatternType(kadm.ACLPatternLiteral)
	created, err := s.admin.CreateACLs(s.ctx, denial)
	s.check(err)
	s.check(created[0].Err)
	s.await(assignedTopics, "1")
	_, err = s.admin.DeleteACLs(s.ctx, denial)
	s.check(err)
	s.await(assignedTopics, "2")
}

func TestFeatureLevelZeroTurnsConsumerGroupsOff(t *testing.T) {
	s := newSite(t)
	s.expect(s.consumerHeartbeat("ann", 0), "2 [0 1]")
	const safeDowngrade = 2
	updated := ask[*kmsg.UpdateFeaturesResponse](s, &kmsg.UpdateFeaturesRequest{
		TimeoutMillis:  int32(patience.Milliseconds()),
		FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "group.version", UpgradeType: safeDowngrade}},
	})
	s.check(kerr.ErrorForCode(updated.ErrorCode))
	beat := ask[*kmsg.ConsumerGroupHeartbeatResponse](s, &kmsg.ConsumerGroupHeartbeatRequest{Group: group, MemberID: "ann", MemberEpoch: 2})
	s.expect(beat.ErrorCode, kerr.UnsupportedVersion.Code)
	described := ask[*kmsg.ConsumerGroupDescribeResponse](s, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{group}})
	s.expect(described.Groups[0].ErrorCode, kerr.UnsupportedVersion.Code)
}
