package access

import (
	"encoding/base64"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
)

func (s *scene) joinAsConsumer() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: s.group, MemberID: s.memberID, RebalanceTimeoutMillis: timeoutMillis,
		SubscribedTopicNames: []string{s.topic}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

func (s *scene) describeConsumers() kmsg.Request {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: []string{s.group}, IncludeAuthorizedOperations: true}
}

// joinUntilAssigned repeats a heartbeat until its answer has the topic.
func (s *scene) joinUntilAssigned(heartbeat kmsg.Request) {
	eventually(s.t, func() error {
		if !mentions(succeed[kmsg.Response](s.admin, heartbeat), string(s.topicID[:])) {
			return errors.New("the topic is not assigned")
		}
		return nil
	})
}

func withConsumer(s *scene) {
	withCoordinator(s)
	s.joinUntilAssigned(s.joinAsConsumer())
}

func consumerGroupRows() []row {
	return []row{{
		api: kmsg.ConsumerGroupHeartbeat, needs: []need{{acl.Read, group}, {acl.Describe, topic}}, prepare: withCoordinator,
		request: func(s *scene) kmsg.Request { return s.joinAsConsumer() },
		done:    func(s *scene) bool { return mentions(call[kmsg.Response](s.admin, s.describeConsumers()), s.memberID) },
	}, {
		api: kmsg.ConsumerGroupDescribe, needs: []need{{acl.Describe, group}, {acl.Describe, topic}}, prepare: withConsumer,
		request: (*scene).describeConsumers,
	}}
}

func (s *scene) joinAsSharer() kmsg.Request {
	return &kmsg.ShareGroupHeartbeatRequest{GroupID: s.group, MemberID: s.memberID, SubscribedTopicNames: []string{s.topic}}
}

func (s *scene) describeSharers() kmsg.Request {
	return &kmsg.ShareGroupDescribeRequest{GroupIDs: []string{s.group}, IncludeAuthorizedOperations: true}
}

func (s *scene) shareFetch() *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		GroupID: &s.group, MemberID: &s.memberID, MaxBytes: 1 << 20, MaxRecords: 10, BatchSize: 10,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

// acquire opens a share session, even for a user who may not read the topic, and takes the record if it can.
func (s *scene) acquire(user *conn) {
	request, waiting := s.shareFetch(), s.shareOffset().Lag != 0
	if waiting {
		request.MinBytes, request.MaxWaitMillis = 1, 2000
	}
	eventually(s.t, func() error {
		response := call[*kmsg.ShareFetchResponse](user, request)
		if waiting && len(codesIn(response)) == 0 && (len(response.Topics) == 0 || len(response.Topics[0].Partitions[0].AcquiredRecords) == 0) {
			return errors.New("the record is not delivered")
		}
		return passingError(response)
	})
}

func (s *scene) startSharingAt(offset int64) kmsg.Request {
	return &kmsg.AlterShareGroupOffsetsRequest{GroupID: s.group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
		Topic: s.topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{StartOffset: offset}},
	}}}
}

func (s *scene) describeShareOffsets() *kmsg.DescribeShareGroupOffsetsRequest {
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{
		GroupID: s.group, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: s.topic, Partitions: []int32{0}}},
	}}}
}

func (s *scene) shareOffset() kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition {
	return succeed[*kmsg.DescribeShareGroupOffsetsResponse](s.admin, s.describeShareOffsets()).Groups[0].Topics[0].Partitions[0]
}

func withShareOffset(s *scene) {
	withCoordinator(s)
	succeed[kmsg.Response](s.admin, s.startSharingAt(0))
}

func withSharer(s *scene) {
	withShareOffset(s)
	s.joinUntilAssigned(s.joinAsSharer())
}

func shareGroupRows() []row {
	describeBoth, readBoth := []need{{acl.Describe, group}, {acl.Describe, topic}}, []need{{acl.Read, group}, {acl.Read, topic}}
	return []row{{
		api: kmsg.FindCoordinator, variant: "of a share partition", since: 6, needs: []need{{acl.ClusterAction, cluster}}, prepare: withShareOffset,
		request: func(s *scene) kmsg.Request {
			return findCoordinator(2, s.group+":"+base64.RawURLEncoding.EncodeToString(s.topicID[:])+":0")
		},
	}, {
		api: kmsg.ShareGroupHeartbeat, needs: []need{{acl.Read, group}, {acl.Describe, topic}}, prepare: withCoordinator, request: (*scene).joinAsSharer,
		done: func(s *scene) bool { return mentions(call[kmsg.Response](s.admin, s.describeSharers()), s.memberID) },
	}, {
		api: kmsg.ShareGroupDescribe, needs: describeBoth, prepare: withSharer, request: (*scene).describeSharers,
	}, {
		api: kmsg.ShareFetch, needs: readBoth, prepare: withSharer,
		request: func(s *scene) kmsg.Request { return s.shareFetch() },
	}, {
		api: kmsg.ShareAcknowledge, needs: readBoth, prepare: withSharer,
		leadIn: (*scene).acquire,
		request: func(s *scene) kmsg.Request {
			return &kmsg.ShareAcknowledgeRequest{GroupID: &s.group, MemberID: &s.memberID, ShareSessionEpoch: 1, Topics: []kmsg.ShareAcknowledgeRequestTopic{{
				TopicID: s.topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
					AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{{AcknowledgeTypes: []int8{1}}},
				}},
			}}}
		},
		done: func(s *scene) bool { return s.shareOffset().Lag == 0 },
	}, {
		api: kmsg.DescribeShareGroupOffsets, needs: describeBoth, prepare: withShareOffset,
		request: func(s *scene) kmsg.Request { return s.describeShareOffsets() },
	}, {
		api: kmsg.DescribeShareGroupOffsets, variant: "of all", needs: describeBoth, lists: topic, prepare: withShareOffset,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: s.group}}}
		},
	}, {
		api: kmsg.AlterShareGroupOffsets, needs: readBoth, kafkaRevealsID: true, prepare: withShareOffset,
		request: func(s *scene) kmsg.Request { return s.startSharingAt(1) },
		done:    func(s *scene) bool { return s.shareOffset().StartOffset == 1 },
	}, {
		api: kmsg.DeleteShareGroupOffsets, needs: []need{{acl.Delete, group}, {acl.Read, topic}}, prepare: withShareOffset,
		request: func(s *scene) kmsg.Request {
			return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: s.group, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: s.topic}}}
		},
		done: func(s *scene) bool { return s.shareOffset().StartOffset != 0 },
	}}
}
