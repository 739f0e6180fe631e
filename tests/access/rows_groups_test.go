package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

func (s *scene) join() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: s.group, SessionTimeoutMillis: 10 * timeoutMillis, RebalanceTimeoutMillis: timeoutMillis, ProtocolType: "access",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "only"}},
	}
}

// withMember makes a classic group at generation 1.
func withMember(s *scene) {
	withCoordinator(s)
	eventually(s.t, func() error {
		const needsNoMemberID = 3
		joined := s.admin.send(s.join(), needsNoMemberID).(*kmsg.JoinGroupResponse)
		s.memberID = joined.MemberID
		return passingError(joined)
	})
	succeed[kmsg.Response](s.admin, s.sync())
}

func (s *scene) sync() *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{Group: s.group, Generation: 1, MemberID: s.memberID, ProtocolType: new("access"), Protocol: new("only")}
}

func (s *scene) describeGroup() *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: []string{s.group}, IncludeAuthorizedOperations: true}
}

func (s *scene) fetchAllOffsets() kmsg.Request {
	request := s.fetchOffsets()
	request.Topics, request.Groups[0].Topics = nil, nil
	return request
}

func groupRows() []row {
	readGroup := []need{{acl.Read, group}}
	forgotten := func(s *scene) bool { return !s.hasCommitted() }
	return []row{{
		api: kmsg.FindCoordinator, variant: "of a group", needs: []need{{acl.Describe, group}},
		request: func(s *scene) kmsg.Request { return findCoordinator(0, s.group) },
	}, {
		api: kmsg.JoinGroup, needs: readGroup, prepare: withMember,
		request: func(s *scene) kmsg.Request {
			request := s.join()
			request.MemberID = s.memberID
			return request
		},
	}, {
		api: kmsg.SyncGroup, needs: readGroup, prepare: withMember,
		request: func(s *scene) kmsg.Request { return s.sync() },
	}, {
		api: kmsg.Heartbeat, needs: readGroup, prepare: withMember,
		request: func(s *scene) kmsg.Request {
			return &kmsg.HeartbeatRequest{Group: s.group, Generation: 1, MemberID: s.memberID}
		},
	}, {
		api: kmsg.LeaveGroup, needs: readGroup, prepare: withMember,
		request: func(s *scene) kmsg.Request {
			return &kmsg.LeaveGroupRequest{Group: s.group, MemberID: s.memberID, Members: []kmsg.LeaveGroupRequestMember{{MemberID: s.memberID}}}
		},
		done: func(s *scene) bool { return !mentions(succeed[kmsg.Response](s.admin, s.describeGroup()), s.memberID) },
	}, {
		api: kmsg.DescribeGroups, needs: []need{{acl.Describe, group}}, prepare: withOffset,
		request: func(s *scene) kmsg.Request { return s.describeGroup() },
	}, {
		api: kmsg.ListGroups, needs: []need{{acl.Describe, group}}, or: [][]need{{{acl.Describe, cluster}}}, lists: group, prepare: withOffset,
		request: func(*scene) kmsg.Request { return kmsg.NewPtrListGroupsRequest() },
	}, {
		api: kmsg.DeleteGroups, needs: []need{{acl.Delete, group}}, prepare: withOffset, done: forgotten,
		request: func(s *scene) kmsg.Request { return &kmsg.DeleteGroupsRequest{Groups: []string{s.group}} },
	}, {
		api: kmsg.OffsetCommit, needs: []need{{acl.Read, group}, {acl.Read, topic}}, prepare: withCoordinator, done: (*scene).hasCommitted,
		request: func(s *scene) kmsg.Request { return s.commit() },
	}, {
		api: kmsg.OffsetFetch, needs: []need{{acl.Describe, group}, {acl.Describe, topic}}, prepare: withOffset,
		request: func(s *scene) kmsg.Request { return s.fetchOffsets() },
	}, {
		api: kmsg.OffsetFetch, variant: "of all", since: 2, before: 10, needs: []need{{acl.Describe, group}, {acl.Describe, topic}},
		lists: topic, prepare: withOffset, request: (*scene).fetchAllOffsets,
	}, {
		api: kmsg.OffsetFetch, variant: "of all by id", since: 10, needs: []need{{acl.Describe, group}, {acl.Describe, topic}},
		lists: func(s *scene) acl.Resource { return acl.Topic(string(s.topicID[:])) }, prepare: withOffset, request: (*scene).fetchAllOffsets,
	}, {
		api: kmsg.OffsetDelete, needs: []need{{acl.Delete, group}, {acl.Read, topic}}, prepare: withOffset, done: forgotten,
		request: func(s *scene) kmsg.Request {
			return &kmsg.OffsetDeleteRequest{Group: s.group, Topics: []kmsg.OffsetDeleteRequestTopic{{
				Topic: s.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}},
			}}}
		},
	}}
}
