package server

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

type pagedTopic = kmsg.DescribeTopicPartitionsResponseTopic

func (s *Server) topicPartitionAPIs() []api {
	return []api{handle(0, 0, s.describeTopicPartitions)}
}

// describeTopicPartitions answers one page. Topics come in the order of their names, from the cursor on.
func (s *Server) describeTopicPartitions(_ context.Context, from caller, request *kmsg.DescribeTopicPartitionsRequest) *kmsg.DescribeTopicPartitionsResponse {
	response := kmsg.NewPtrDescribeTopicPartitionsResponse()
	var cursor kmsg.DescribeTopicPartitionsRequestCursor
	if request.Cursor != nil {
		cursor = *request.Cursor
	}
	if !hasValidCursor(request) {
		for _, asked := range request.Topics {
			response.Topics = append(response.Topics, refusedPagedTopic(asked.Topic, kerr.InvalidRequest))
		}
		return response
	}
	view := s.member.View()
	names, denied := s.topicsToPage(from, view.Image, request, cursor.Topic)
	room := int(max(min(request.ResponsePartitionLimit, s.member.Settings().MaxPartitionsPerPage), 1))
	for _, name := range names {
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		described := kmsg.NewDescribeTopicPartitionsResponseTopic()
		described.Topic, described.IsInternal = &name, metadata.IsInternal(name)
		described.AuthorizedOperations = s.authorizedOperations(from, acl.Topic(name))
		if topic := view.Topic(name); topic == nil {
			described.ErrorCode = missingTopic(topicRef{name: name}, nil).ErrorCode
		} else {
			first := 0
			if name == cursor.Topic {
				first = min(int(cursor.Partition), len(topic.Partitions))
			}
			end := first + min(room, len(topic.Partitions)-first)
			described.TopicID, described.Partitions = topic.ID, pagedPartitions(view, topic, int32(first), int32(end), from.listener)
			if room -= end - first; end < len(topic.Partitions) {
				response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: int32(end)}
			}
		}
		if response.Topics = append(response.Topics, described); response.NextCursor != nil {
			break
		}
	}
	response.Topics = append(response.Topics, denied...)
	return response
}

func hasValidCursor(request *kmsg.DescribeTopicPartitionsRequest) bool {
	cursor := request.Cursor
	if cursor == nil {
		return true
	}
	isAtCursor := func(asked kmsg.DescribeTopicPartitionsRequestTopic) bool { return asked.Topic == cursor.Topic }
	return cursor.Partition >= 0 && (len(request.Topics) == 0 || slices.ContainsFunc(request.Topics, isAtCursor))
}

// topicsToPage returns, in order, the names from first on that the caller may see, and an answer for each other that it named.
func (s *Server) topicsToPage(from caller, image *metadata.Image, request *kmsg.DescribeTopicPartitionsRequest, first string) (names []string, denied []pagedTopic) {
	if len(request.Topics) == 0 {
		for topic := range image.Topics() {
			if topic.Name >= first && s.permits(from, acl.Describe, acl.Topic(topic.Name)) {
				names = append(names, topic.Name)
			}
		}
		return names, nil
	}
	var asked []string
	for _, topic := range request.Topics {
		if topic.Topic >= first {
			asked = append(asked, topic.Topic)
		}
	}
	slices.Sort(asked)
	for _, name := range slices.Compact(asked) {
		if err := s.authorize(from, acl.Describe, acl.Topic(name)); err != nil {
			denied = append(denied, refusedPagedTopic(name, err))
		} else {
			names = append(names, name)
		}
	}
	return names, denied
}

func refusedPagedTopic(name string, err error) pagedTopic {
	topic := kmsg.NewDescribeTopicPartitionsResponseTopic()
	topic.Topic, topic.ErrorCode = &name, protocol.ErrorCode(err)
	return topic
}

func pagedPartitions(view *cluster.View, topic *metadata.Topic, first, end int32, listener string) []kmsg.DescribeTopicPartitionsResponseTopicPartition {
	partitions := make([]kmsg.DescribeTopicPartitionsResponseTopicPartition, 0, end-first)
	for index := first; index < end; index++ {
		status := view.Partition(topic, index)
		if _, reachable := describeBroker(view.Broker(status.Leader), listener); !reachable {
			status.Leader = cluster.NoBroker
		}
		partitions = append(partitions, kmsg.DescribeTopicPartitionsResponseTopicPartition{
			Partition: index, LeaderID: status.Leader, LeaderEpoch: status.LeaderEpoch,
			Replicas: status.Replicas, ISR: status.InSync, OfflineReplicas: status.Offline,
			// Raft decides who may lead. These are not null, which the Java client cannot read.
			EligibleLeaderReplicas: []int32{}, LastKnownELR: []int32{},
		})
	}
	return partitions
}
