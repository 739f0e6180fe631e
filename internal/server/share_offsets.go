package server

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

// logBounds is a partition's first offset and end, as its leader has them.
type logBounds struct {
	ErrorCode int16 `json:"errorCode,omitempty"`
	Start     int64 `json:"start"`
	End       int64 `json:"end"`
}

func (s *Server) answerBounds(ctx context.Context, ids []partition.ID) []logBounds {
	answers := make([]logBounds, len(ids))
	for i, id := range ids {
		replica, err := s.lead(ctx, refOf(id), anyLeaderEpoch)
		if answers[i].ErrorCode = protocol.ErrorCode(err); err == nil {
			answers[i].Start, answers[i].End = replica.Bounds()
		}
	}
	return answers
}

// boundsOf asks the partitions' leaders, all at once. It leaves out those that have none.
func (s *Server) boundsOf(ctx context.Context, ids []partition.ID) map[partition.ID]logBounds {
	return askLeaders(ctx, s.member, s.shares.bounds, ids, func(id partition.ID) partition.ID { return id })
}

func (s *Server) describeShareGroupOffsets(ctx context.Context, from caller, req *kmsg.DescribeShareGroupOffsetsRequest) *kmsg.DescribeShareGroupOffsetsResponse {
	const concurrentGroups = 16
	ctx, cancel := context.WithTimeout(ctx, minRequestTimeout+s.member.Settings().ShareWriteTimeout)
	defer cancel()
	// Everything about a group is listed once, or a small request could ask for a huge reply.
	var asked []kmsg.DescribeShareGroupOffsetsRequestGroup
	inFull := map[string]bool{}
	for _, g := range req.Groups {
		if g.Topics != nil || !inFull[g.GroupID] {
			asked, inFull[g.GroupID] = append(asked, g), inFull[g.GroupID] || g.Topics == nil
		}
	}
	resp := &kmsg.DescribeShareGroupOffsetsResponse{Groups: make([]kmsg.DescribeShareGroupOffsetsResponseGroup, len(asked))}
	var groups errgroup.Group
	groups.SetLimit(concurrentGroups)
	for i, g := range asked {
		groups.Go(func() error {
			topics, err := s.shareOffsets(ctx, from, g)
			resp.Groups[i] = kmsg.DescribeShareGroupOffsetsResponseGroup{
				GroupID: g.GroupID, Topics: topics, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
			}
			return nil
		})
	}
	_ = groups.Wait() // Each error is in its answer.
	return resp
}

func (s *Server) shareOffsets(ctx context.Context, from caller, asked kmsg.DescribeShareGroupOffsetsRequestGroup) (topics []kmsg.DescribeShareGroupOffsetsResponseGroupTopic, _ error) {
	if err := s.admitToShareGroup(from, acl.Describe, asked.GroupID); err != nil {
		return nil, err
	}
	answers, err := s.askShareStore(ctx, share.Request{Action: share.Describe, Key: share.Key{Group: asked.GroupID}})
	if err != nil {
		return nil, err
	}
	if asked.Topics == nil {
		asked.Topics = s.visibleTopics(from, answers[0].Entries)
	}
	stored := map[partition.ID]share.Snapshot{}
	var started []partition.ID
	for _, entry := range answers[0].Entries {
		if id := (partition.ID{Topic: entry.Key.Topic, Index: entry.Key.Partition}); entry.Snapshot.Start != share.NoStart {
			stored[id], started = entry.Snapshot, append(started, id)
		}
	}
	bounds := s.boundsOf(ctx, started)
	for _, t := range asked.Topics {
		answer := kmsg.DescribeShareGroupOffsetsResponseGroupTopic{Topic: t.Topic}
		denied := s.authorize(from, acl.Describe, acl.Topic(t.Topic))
		if topic := s.member.Image().Topic(t.Topic); topic != nil && denied == nil {
			answer.TopicID = topic.ID
		}
		for _, index := range t.Partitions {
			id, err := partition.ID{Topic: answer.TopicID, Index: index}, denied
			described := kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{Partition: index, StartOffset: share.NoStart, Lag: -1}
			if snapshot, found := stored[id]; found {
				described.StartOffset, described.LeaderEpoch = snapshot.Start, snapshot.LeaderEpoch
				if log, answered := bounds[id]; !answered {
					err = kerr.LeaderNotAvailable
				} else if err = kerr.ErrorForCode(log.ErrorCode); err == nil {
					described.Lag = snapshot.Lag(log.Start, log.End)
				}
			}
			described.ErrorCode, described.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
			answer.Partitions = append(answer.Partitions, described)
		}
		topics = append(topics, answer)
	}
	return topics, nil
}

// visibleTopics lists the entries, which are in order, that the caller may describe.
func (s *Server) visibleTopics(from caller, entries []share.Entry) (topics []kmsg.DescribeShareGroupOffsetsRequestGroupTopic) {
	image := s.member.Image()
	for _, entry := range entries {
		topic := image.TopicByID(entry.Key.Topic)
		if topic == nil || !s.permits(from, acl.Describe, acl.Topic(topic.Name)) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != topic.Name {
			topics = append(topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: topic.Name})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, entry.Key.Partition)
	}
	return topics
}
