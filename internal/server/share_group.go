package server

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

// shareFeature stops short of level 2, which has dead-letter queues.
var shareFeature = feature{"share.version", 0, 1}

func (s *Server) shareAPIs() []api {
	return []api{
		handle(1, 1, s.shareGroupHeartbeat),
		handle(1, 1, s.shareGroupDescribe),
		handle(1, 2, s.shareFetch),
		handle(1, 2, s.shareAcknowledge),
		handle(0, 1, s.describeShareGroupOffsets),
		handle(0, 0, s.alterShareGroupOffsets),
		handle(0, 0, s.deleteShareGroupOffsets),
	}
}

func (s *Server) checkShareFeature() error {
	if shareFeature.level(s.member.Image()) == 0 {
		return protocol.Errorf(kerr.UnsupportedVersion, "Share groups are off: the feature share.version is 0.")
	}
	return nil
}

// admitToShareGroup checks that share groups are on, and that the caller may do this to one.
func (s *Server) admitToShareGroup(from caller, operation acl.Operation, groupID string) error {
	if err := s.checkShareFeature(); err != nil {
		return err
	}
	// The id goes into records' keys, and between brokers as JSON.
	if len(groupID) > math.MaxInt16 || !utf8.ValidString(groupID) {
		return protocol.Errorf(kerr.InvalidRequest, "A share group's id must be UTF-8 of at most 32,767 bytes.")
	}
	return s.authorize(from, operation, acl.Group(groupID))
}

func (s *Server) shareSettings(groupID string) group.ShareSettings {
	configs := s.groupSettings(groupID)
	return group.ShareSettings{
		SessionTimeout: configs.ShareSessionTimeout, HeartbeatInterval: configs.ShareHeartbeatInterval,
		AssignmentInterval: configs.ShareAssignmentInterval, MaxSize: s.member.Settings().ShareGroupMaxSize,
	}
}

// groupOfShareKey reads FindCoordinator's GROUP:TOPIC_ID:PARTITION.
func groupOfShareKey(key string) (string, error) {
	if parts := strings.Split(key, ":"); len(parts) >= 3 && parts[0] != "" {
		if _, err := strconv.ParseInt(parts[len(parts)-1], 10, 32); err == nil {
			return strings.Join(parts[:len(parts)-2], ":"), nil
		}
	}
	return "", protocol.Errorf(kerr.InvalidRequest, "A share key has the form GROUP:TOPIC_ID:PARTITION.")
}

func (s *Server) shareGroupHeartbeat(ctx context.Context, from caller, req *kmsg.ShareGroupHeartbeatRequest) *kmsg.ShareGroupHeartbeatResponse {
	resp, err := s.answerShareHeartbeat(ctx, from, req)
	if err != nil {
		return &kmsg.ShareGroupHeartbeatResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	return resp
}

func (s *Server) answerShareHeartbeat(ctx context.Context, from caller, req *kmsg.ShareGroupHeartbeatRequest) (resp *kmsg.ShareGroupHeartbeatResponse, refusal error) {
	if _, err := s.admitShareMember(from, &req.GroupID, &req.MemberID); err != nil {
		return nil, err
	}
	for _, name := range req.SubscribedTopicNames {
		if err := s.authorize(from, acl.Describe, acl.Topic(name)); err != nil {
			return nil, err
		}
	}
	if err := group.CheckShareHeartbeat(req); err != nil {
		return nil, err
	}
	var opening group.ShareOpening
	err := s.inNamedGroup(ctx, req.GroupID, func(m *groupMachine, now time.Time) {
		resp, opening, refusal = m.ShareHeartbeat(now, group.Client{ID: from.clientID, Host: "/" + from.host}, req)
	})
	if err = cmp.Or(err, refusal); err != nil || len(opening.Topics) == 0 {
		return resp, err
	}
	// The member keeps its place if this fails. Its fetches are refused until a later heartbeat succeeds.
	if err := s.openShareTopics(ctx, req.GroupID, opening); err != nil && ctx.Err() == nil {
		s.logger.Warn("cannot set up a share group's partitions yet", "group", shorten(req.GroupID), "error", err)
	}
	return resp, nil
}

func (s *Server) openShareTopics(ctx context.Context, groupID string, opening group.ShareOpening) error {
	if err := s.ensureShareStateTopic(ctx); err != nil {
		return err
	}
	requests := make([]share.Request, len(opening.Topics))
	for i, topic := range opening.Topics {
		requests[i] = share.Request{Action: share.Open, Key: share.Key{Group: groupID, Topic: topic.ID, Partition: topic.Partitions}}
	}
	// The only refusal is for a topic that has been deleted meanwhile.
	if _, err := s.askShareStore(ctx, requests...); err != nil {
		return err
	}
	return s.inNamedGroup(ctx, groupID, func(m *groupMachine, now time.Time) { m.ShareOpened(now, opening) })
}

func (s *Server) shareGroupDescribe(ctx context.Context, from caller, req *kmsg.ShareGroupDescribeRequest) *kmsg.ShareGroupDescribeResponse {
	refuse := func(id string, errorCode int16) kmsg.ShareGroupDescribeResponseGroup {
		refusal := kmsg.NewShareGroupDescribeResponseGroup()
		refusal.GroupID, refusal.ErrorCode = id, errorCode
		return refusal
	}
	off := s.checkShareFeature()
	groups := groupBatch[kmsg.ShareGroupDescribeResponseGroup]{
		from: from, needs: acl.Describe, refuse: refuse,
		answer: func(m *groupMachine, _ time.Time, id string) kmsg.ShareGroupDescribeResponseGroup {
			return m.DescribeShare(id)
		},
	}.run(ctx, s, req.GroupIDs)
	for i, described := range groups {
		switch {
		case off != nil:
			groups[i] = refuse(described.GroupID, protocol.ErrorCode(off))
		case described.GroupID == "" && described.ErrorCode != kerr.GroupAuthorizationFailed.Code:
			groups[i] = refuse("", kerr.InvalidGroupID.Code)
		case slices.ContainsFunc(described.Members, func(m kmsg.ShareGroupDescribeResponseGroupMember) bool { return s.readsHiddenTopic(from, m) }):
			groups[i] = refuse(described.GroupID, kerr.TopicAuthorizationFailed.Code)
			groups[i].ErrorMessage = new("The group reads a topic that this client may not describe.")
		case described.ErrorCode == 0 && req.IncludeAuthorizedOperations:
			groups[i].AuthorizedOperations = s.authorizedOperations(from, acl.Group(described.GroupID))
		}
	}
	return &kmsg.ShareGroupDescribeResponse{Groups: groups}
}

func (s *Server) readsHiddenTopic(from caller, member kmsg.ShareGroupDescribeResponseGroupMember) bool {
	return slices.ContainsFunc(member.Assignment.TopicPartitions, func(topic kmsg.ShareGroupDescribeResponseGroupMemberAssignmentTopicPartition) bool {
		return s.authorize(from, acl.Describe, acl.Topic(topic.Topic)) != nil
	})
}
