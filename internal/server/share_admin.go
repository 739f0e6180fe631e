package server

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

// changeShareProgress sends requests about an empty share group to its store, and keeps members
// out meanwhile. If they are answered, then runs in the step that lets members in again.
func (s *Server) changeShareProgress(
	ctx context.Context, groupID string, create bool, requests []share.Request, then func(*groupMachine, time.Time),
) (answers []share.Answer, err error) {
	coordinator, err := s.namedGroupPartition(ctx, groupID)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(internalTopicPatience + s.member.Settings().ShareWriteTimeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	// A deposed coordinator does not know who has joined.
	if err := coordinator.Barrier(ctx); err != nil {
		return nil, err
	}
	var refusal error
	err = coordinator.Do(ctx, func(m *groupMachine, now time.Time) { refusal = m.HoldShareGroup(now, groupID, create, deadline) })
	if err = cmp.Or(err, refusal); err != nil {
		return nil, err
	}
	if create {
		err = s.ensureShareStateTopic(ctx)
	}
	if err == nil && len(requests) > 0 {
		answers, err = s.askShareStore(ctx, requests...)
	}
	if err != nil {
		return nil, err // They may still take effect, so the hold runs its course.
	}
	return answers, coordinator.Do(ctx, func(m *groupMachine, now time.Time) {
		if m.ReleaseShareGroup(groupID); then != nil {
			then(m, now)
		}
	})
}

// deleteShareGroup deletes the progress first, so that a deletion cut short leaves a group to delete again.
func (s *Server) deleteShareGroup(ctx context.Context, groupID string) (deleted kmsg.DeleteGroupsResponseGroup) {
	requests := []share.Request{{Action: share.DeleteGroup, Key: share.Key{Group: groupID}}}
	_, err := s.changeShareProgress(ctx, groupID, false, requests, func(m *groupMachine, now time.Time) { deleted = m.Delete(now, groupID) })
	if err != nil {
		return kmsg.DeleteGroupsResponseGroup{Group: groupID, ErrorCode: protocol.ErrorCode(err)}
	}
	return deleted
}

// readableTopic returns a topic that the caller may read.
func (s *Server) readableTopic(from caller, name string) (*metadata.Topic, error) {
	if err := s.authorize(from, acl.Read, acl.Topic(name)); err != nil {
		return nil, err
	}
	return topicRef{name: name}.find(s.member.Image())
}

func (s *Server) alterShareGroupOffsets(ctx context.Context, from caller, req *kmsg.AlterShareGroupOffsetsRequest) *kmsg.AlterShareGroupOffsetsResponse {
	refuse := func(err error) *kmsg.AlterShareGroupOffsetsResponse {
		return &kmsg.AlterShareGroupOffsetsResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	if err := s.admitToShareGroup(from, acl.Read, req.GroupID); err != nil {
		return refuse(err)
	}
	resp := kmsg.NewPtrAlterShareGroupOffsetsResponse()
	var requests []share.Request
	var outcomes []*kmsg.AlterShareGroupOffsetsResponseTopicPartition
	for _, asked := range req.Topics {
		topic, topicErr := s.readableTopic(from, asked.Topic)
		answer := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: asked.Topic, Partitions: make([]kmsg.AlterShareGroupOffsetsResponseTopicPartition, len(asked.Partitions))}
		if topicErr == nil {
			answer.TopicID = topic.ID
		}
		for i, p := range asked.Partitions {
			err := topicErr
			if err == nil && (p.Partition < 0 || int(p.Partition) >= len(topic.Partitions)) {
				err = kerr.UnknownTopicOrPartition
			}
			answer.Partitions[i] = kmsg.AlterShareGroupOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
			if err == nil {
				reset := share.Request{Action: share.Reset, Key: share.Key{Group: req.GroupID, Topic: topic.ID, Partition: p.Partition}}
				reset.Snapshot.Start = p.StartOffset
				requests, outcomes = append(requests, reset), append(outcomes, &answer.Partitions[i])
			}
		}
		resp.Topics = append(resp.Topics, answer)
	}
	answers, err := s.changeShareProgress(ctx, req.GroupID, true, requests, nil)
	if err != nil {
		return refuse(err)
	}
	for i, answer := range answers {
		outcomes[i].ErrorCode, outcomes[i].ErrorMessage = answer.ErrorCode, protocol.ErrorMessage(kerr.ErrorForCode(answer.ErrorCode))
	}
	return resp
}

func (s *Server) deleteShareGroupOffsets(ctx context.Context, from caller, req *kmsg.DeleteShareGroupOffsetsRequest) *kmsg.DeleteShareGroupOffsetsResponse {
	refuse := func(err error) *kmsg.DeleteShareGroupOffsetsResponse {
		return &kmsg.DeleteShareGroupOffsetsResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	if err := s.admitToShareGroup(from, acl.Delete, req.GroupID); err != nil {
		return refuse(err)
	}
	resp := &kmsg.DeleteShareGroupOffsetsResponse{Topics: make([]kmsg.DeleteShareGroupOffsetsResponseTopic, len(req.Topics))}
	var requests []share.Request
	var outcomes []*kmsg.DeleteShareGroupOffsetsResponseTopic
	for i, asked := range req.Topics {
		topic, err := s.readableTopic(from, asked.Topic)
		resp.Topics[i] = kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: asked.Topic, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
		if err == nil {
			requests = append(requests, share.Request{Action: share.DeleteTopic, Key: share.Key{Group: req.GroupID, Topic: topic.ID}})
			outcomes = append(outcomes, &resp.Topics[i])
		}
	}
	answers, err := s.changeShareProgress(ctx, req.GroupID, false, requests, nil)
	if err != nil {
		return refuse(err)
	}
	for i, answer := range answers {
		if len(answer.Entries) == 0 {
			outcomes[i].ErrorCode, outcomes[i].ErrorMessage = kerr.UnknownTopicOrPartition.Code, new("The group has no offsets in this topic.")
		} else {
			outcomes[i].TopicID = requests[i].Key.Topic
		}
	}
	return resp
}
