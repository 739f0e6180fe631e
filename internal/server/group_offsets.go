package server

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

// Versions of OffsetFetch.
const (
	offsetFetchGroupErrorVersion = 2
	offsetFetchBatchedVersion    = 8
	offsetsByTopicIDVersion      = 10 // of OffsetCommit too
)

func (s *Server) groupOffsetAPIs() []api {
	return []api{
		handle(2, 10, s.offsetCommit),
		handle(1, 10, s.offsetFetch),
		handle(0, 0, s.offsetDelete),
	}
}

func (s *Server) offsetCommit(ctx context.Context, from caller, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	return s.commitAuthorized(from, req, func() (resp *kmsg.OffsetCommitResponse, _ error) {
		partition, err := s.loadedPartition(ctx, s.offsetsPartitionOf(req.Group))
		if err == nil {
			err = partition.Do(ctx, func(m *groupMachine, now time.Time) { resp = m.CommitOffsets(now, req) })
		}
		return resp, err
	})
}

// commitAuthorized runs commit once the topics that the caller may not read are out of the request.
func (s *Server) commitAuthorized(from caller, req *kmsg.OffsetCommitRequest, commit func() (*kmsg.OffsetCommitResponse, error)) *kmsg.OffsetCommitResponse {
	if err := s.authorize(from, acl.Read, acl.Group(req.Group)); err != nil {
		return group.CommitResponse(req, protocol.ErrorCode(err))
	}
	var denied []kmsg.OffsetCommitResponseTopic
	req.Topics = authorizeEach(req.Topics, func(t kmsg.OffsetCommitRequestTopic) error {
		return s.authorizeTopic(from, acl.Read, topicRef{t.Topic, t.TopicID, req.Version >= offsetsByTopicIDVersion})
	}, func(t kmsg.OffsetCommitRequestTopic, errorCode int16) {
		denied = append(denied, group.CommitResponse(&kmsg.OffsetCommitRequest{Topics: []kmsg.OffsetCommitRequestTopic{t}}, errorCode).Topics...)
	})
	if len(req.Topics) == 0 && len(denied) > 0 { // Even an empty commit would open a transaction.
		return &kmsg.OffsetCommitResponse{Topics: denied}
	}
	resp, err := commit()
	if err != nil {
		resp = group.CommitResponse(req, protocol.ErrorCode(err))
	}
	resp.Topics = append(resp.Topics, denied...)
	return resp
}

func (s *Server) offsetDelete(ctx context.Context, from caller, req *kmsg.OffsetDeleteRequest) (resp *kmsg.OffsetDeleteResponse) {
	if err := s.authorize(from, acl.Delete, acl.Group(req.Group)); err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	var denied []kmsg.OffsetDeleteResponseTopic
	req.Topics = authorizeEach(req.Topics, func(t kmsg.OffsetDeleteRequestTopic) error {
		return s.authorize(from, acl.Read, acl.Topic(t.Topic))
	}, func(t kmsg.OffsetDeleteRequestTopic, errorCode int16) {
		answer := kmsg.OffsetDeleteResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: errorCode})
		}
		denied = append(denied, answer)
	})
	err := s.inNamedGroup(ctx, req.Group, func(m *groupMachine, now time.Time) { resp = m.DeleteOffsets(now, req) })
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	if resp.ErrorCode == 0 {
		resp.Topics = append(resp.Topics, denied...)
	}
	return resp
}

func (s *Server) offsetFetch(ctx context.Context, from caller, req *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	groups := req.Groups
	if req.Version < offsetFetchBatchedVersion {
		groups = []kmsg.OffsetFetchRequestGroup{soleFetchGroup(req)}
	}
	// A group that is named twice is answered once, for all that was asked of it.
	var ids []string
	asked := map[string]kmsg.OffsetFetchRequestGroup{}
	for _, g := range groups {
		if earlier, repeated := asked[g.Group]; repeated {
			g.Topics = mergeFetchTopics(earlier.Topics, g.Topics)
		}
		ids, asked[g.Group] = append(ids, g.Group), g
	}
	answers := groupBatch[kmsg.OffsetFetchResponseGroup]{
		from: from, needs: acl.Describe,
		// A consumer resumes from this answer, so a deposed coordinator must not give it.
		barrier: true,
		answer: func(m *groupMachine, _ time.Time, id string) kmsg.OffsetFetchResponseGroup {
			if req.RequireStable {
				return m.FetchStableOffsets(req.Version, asked[id])
			}
			return m.FetchOffsets(req.Version, asked[id])
		},
		refuse: func(id string, errorCode int16) kmsg.OffsetFetchResponseGroup {
			return refuseOffsetFetch(req.Version, asked[id], errorCode)
		},
	}.run(ctx, s, ids)
	for i := range answers {
		s.withholdOffsets(from, req.Version, &answers[i], asked[answers[i].Group].Topics == nil)
	}
	if req.Version < offsetFetchBatchedVersion {
		return soleFetchResponse(answers[0])
	}
	return &kmsg.OffsetFetchResponse{Groups: answers}
}

// withholdOffsets refuses the topics that the caller may not describe, or leaves them out if it asked for all.
func (s *Server) withholdOffsets(from caller, version int16, answer *kmsg.OffsetFetchResponseGroup, askedForAll bool) {
	if s.isUnrestricted(from) || answer.ErrorCode != 0 {
		return
	}
	if askedForAll {
		answer.Topics = slices.DeleteFunc(answer.Topics, func(t kmsg.OffsetFetchResponseGroupTopic) bool {
			return !s.permits(from, acl.Describe, acl.Topic(t.Topic))
		})
		return
	}
	for _, t := range answer.Topics {
		if err := s.authorizeTopic(from, acl.Describe, topicRef{t.Topic, t.TopicID, version >= offsetsByTopicIDVersion}); err != nil {
			for i, p := range t.Partitions {
				t.Partitions[i] = kmsg.OffsetFetchResponseGroupTopicPartition{
					Partition: p.Partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: protocol.ErrorCode(err),
				}
			}
		}
	}
}

// mergeFetchTopics joins two topic lists, of which a nil one stands for all topics.
func mergeFetchTopics(a, b []kmsg.OffsetFetchRequestGroupTopic) []kmsg.OffsetFetchRequestGroupTopic {
	if a == nil || b == nil {
		return nil
	}
	return append(a, b...)
}

func refuseOffsetFetch(version int16, asked kmsg.OffsetFetchRequestGroup, errorCode int16) kmsg.OffsetFetchResponseGroup {
	refusal := kmsg.OffsetFetchResponseGroup{Group: asked.Group, ErrorCode: errorCode}
	if version >= offsetFetchGroupErrorVersion {
		return refusal
	}
	for _, t := range asked.Topics {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
		for _, partition := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition: partition, Offset: -1, Metadata: new(""), ErrorCode: errorCode,
			})
		}
		refusal.Topics = append(refusal.Topics, topic)
	}
	return refusal
}

// soleFetchGroup and soleFetchResponse translate the versions that ask about one group.
func soleFetchGroup(req *kmsg.OffsetFetchRequest) kmsg.OffsetFetchRequestGroup {
	g := kmsg.NewOffsetFetchRequestGroup()
	g.Group = req.Group
	if req.Topics != nil {
		g.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, t := range req.Topics {
		g.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: t.Topic, Partitions: t.Partitions}
	}
	return g
}

func soleFetchResponse(g kmsg.OffsetFetchResponseGroup) *kmsg.OffsetFetchResponse {
	resp := &kmsg.OffsetFetchResponse{ErrorCode: g.ErrorCode}
	for _, t := range g.Topics {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
