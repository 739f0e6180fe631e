package server

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

// groupVersion is at 1 while consumer groups are served.
var groupVersion = feature{"group.version", 0, 1}

func (s *Server) consumerGroupAPIs() []api {
	return []api{
		handle(0, 1, s.consumerGroupHeartbeat),
		handle(0, 1, s.consumerGroupDescribe),
	}
}

func (s *Server) consumerConfig() group.ConsumerConfig {
	settings := s.member.Settings()
	return group.ConsumerConfig{
		MaxSize:   settings.ConsumerGroupMaxSize,
		Assignors: settings.ConsumerGroupAssignors,
		Upgrade:   settings.ConsumerGroupUpgrade,
		Downgrade: settings.ConsumerGroupDowngrade,
		Timing: func(groupID string) group.ConsumerTiming {
			configs := s.groupSettings(groupID)
			return group.ConsumerTiming{
				SessionTimeout:     configs.ConsumerSessionTimeout,
				HeartbeatInterval:  configs.ConsumerHeartbeatInterval,
				AssignmentInterval: configs.ConsumerAssignmentInterval,
			}
		},
	}
}

func (s *Server) checkConsumerGroupsAreOn() error {
	if groupVersion.level(s.member.Image()) == 0 {
		return protocol.Errorf(kerr.UnsupportedVersion, "the feature group.version is at 0, so only the classic protocol is served")
	}
	return nil
}

func (s *Server) consumerGroupHeartbeat(ctx context.Context, from caller, req *kmsg.ConsumerGroupHeartbeatRequest) (resp *kmsg.ConsumerGroupHeartbeatResponse) {
	client := group.Client{ID: from.clientID, Host: "/" + from.host}
	if !s.isUnrestricted(from) {
		client.MayDescribe = func(topic string) bool { return s.permits(from, acl.Describe, acl.Topic(topic)) }
	}
	err := s.admitConsumerHeartbeat(from, req)
	if err == nil {
		var refusal error
		err = s.inNamedGroup(ctx, req.Group, func(m *groupMachine, now time.Time) { resp, refusal = m.ConsumerHeartbeat(now, client, req) })
		if err == nil {
			err = refusal
		}
	}
	if err != nil {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	return resp
}

func (s *Server) admitConsumerHeartbeat(from caller, req *kmsg.ConsumerGroupHeartbeatRequest) error {
	if err := s.checkConsumerGroupsAreOn(); err != nil {
		return err
	}
	if err := s.authorize(from, acl.Read, acl.Group(req.Group)); err != nil {
		return err
	}
	for _, topic := range req.SubscribedTopicNames {
		if err := s.authorize(from, acl.Describe, acl.Topic(topic)); err != nil {
			return err
		}
	}
	return group.CheckConsumerHeartbeat(req, s.member.Settings().ConsumerGroupAssignors)
}

type describedConsumerGroup = kmsg.ConsumerGroupDescribeResponseGroup

func (s *Server) consumerGroupDescribe(ctx context.Context, from caller, req *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	resp := kmsg.NewPtrConsumerGroupDescribeResponse()
	if err := s.checkConsumerGroupsAreOn(); err != nil {
		for _, id := range req.Groups {
			resp.Groups = append(resp.Groups, refuseConsumerGroup(id, protocol.ErrorCode(err)))
		}
		return resp
	}
	resp.Groups = groupBatch[describedConsumerGroup]{
		from: from, needs: acl.Describe, refuse: refuseConsumerGroup,
		answer: func(m *groupMachine, _ time.Time, id string) describedConsumerGroup {
			return m.DescribeConsumerGroup(id)
		},
	}.run(ctx, s, req.Groups)
	for i := range resp.Groups {
		switch g := &resp.Groups[i]; {
		case g.Group == "" && g.ErrorCode != kerr.GroupAuthorizationFailed.Code:
			*g = refuseConsumerGroup("", kerr.InvalidGroupID.Code)
		case s.namesHiddenTopic(from, g):
			*g = refuseConsumerGroup(g.Group, kerr.TopicAuthorizationFailed.Code)
			g.ErrorMessage = new("the group consumes a topic that the caller may not describe")
		case g.ErrorCode == 0 && req.IncludeAuthorizedOperations:
			g.AuthorizedOperations = s.authorizedOperations(from, acl.Group(g.Group))
		}
	}
	return resp
}

func refuseConsumerGroup(id string, errorCode int16) describedConsumerGroup {
	refusal := kmsg.NewConsumerGroupDescribeResponseGroup()
	refusal.Group, refusal.ErrorCode = id, errorCode
	return refusal
}

func (s *Server) namesHiddenTopic(from caller, g *describedConsumerGroup) bool {
	hidden := func(t kmsg.AssignmentTopicPartition) bool {
		return s.authorize(from, acl.Describe, acl.Topic(t.Topic)) != nil
	}
	return slices.ContainsFunc(g.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool {
		return slices.ContainsFunc(m.Assignment.TopicPartitions, hidden) || slices.ContainsFunc(m.TargetAssignment.TopicPartitions, hidden)
	})
}
