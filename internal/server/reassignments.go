package server

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

func (s *Server) reassignmentAPIs() []api {
	return []api{handle(0, 1, s.alterReassignments), handle(0, 0, s.listReassignments)}
}

func (s *Server) alterReassignments(ctx context.Context, from caller, request *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	var asked []metadata.Assignment
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			asked = append(asked, metadata.Assignment{Topic: topic.Topic, Index: partition.Partition, Replicas: partition.Replicas})
		}
	}
	denied := s.authorize(from, acl.Alter, acl.Cluster())
	outcomes := s.editEach(ctx, request.TimeoutMillis, false, len(asked), func(draft *metadata.Draft, i int) error {
		if denied != nil {
			return denied
		}
		if !request.AllowReplicationFactorChange {
			if err := checkFactorStays(draft, asked[i]); err != nil {
				return err
			}
		}
		return draft.Reassign(asked[i].Topic, asked[i].Index, asked[i].Replicas)
	})

	response := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	response.ErrorCode, response.ErrorMessage = protocol.ErrorCode(denied), protocol.ErrorMessage(denied)
	response.AllowReplicationFactorChange = request.AllowReplicationFactorChange
	for _, topic := range request.Topics {
		answer := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
		for i, partition := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: partition.Partition, ErrorCode: protocol.ErrorCode(outcomes[i]), ErrorMessage: protocol.ErrorMessage(outcomes[i]),
			})
		}
		response.Topics, outcomes = append(response.Topics, answer), outcomes[len(topic.Partitions):]
	}
	return response
}

// checkFactorStays leaves a cancellation, an invalid list and an unknown partition for Reassign to judge.
func checkFactorStays(draft *metadata.Draft, asked metadata.Assignment) error {
	image := draft.Image()
	topic := image.Topic(asked.Topic)
	if valid := topic != nil && draft.CheckReplicas(asked.Replicas) == nil; !valid {
		return nil
	}
	if partition, found := image.Partition(topic.ID, asked.Index); found {
		if factor := len(image.Shard(partition.Destination()).Founders); factor != len(asked.Replicas) {
			return protocol.Errorf(kerr.InvalidReplicationFactor, "the replication factor would change from %d to %d, which the request does not allow", factor, len(asked.Replicas))
		}
	}
	return nil
}

func (s *Server) listReassignments(ctx context.Context, from caller, request *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	if err := s.authorize(from, acl.Describe, acl.Cluster()); err != nil {
		return &kmsg.ListPartitionReassignmentsResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	ctx, cancel := withRequestTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrListPartitionReassignmentsResponse()
	// From outdated metadata, a move that has just begun would look finished.
	image, err := s.member.Sync(ctx)
	if err != nil {
		response.ErrorCode, response.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return response
	}
	asked := map[partitionRef]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			asked[namedPartition(topic.Topic, index)] = true
		}
	}
	for moving := range image.Moves() {
		if request.Topics != nil && !asked[namedPartition(moving.Topic.Name, moving.Index)] {
			continue
		}
		if last := len(response.Topics) - 1; last < 0 || response.Topics[last].Topic != moving.Topic.Name {
			response.Topics = append(response.Topics, kmsg.ListPartitionReassignmentsResponseTopic{Topic: moving.Topic.Name})
		}
		topic := &response.Topics[len(response.Topics)-1]
		topic.Partitions = append(topic.Partitions, describeMove(image, moving))
	}
	return response
}

// describeMove lists the replicas as Kafka does: those of the target, then those that leave.
func describeMove(image *metadata.Image, moving metadata.Moving) kmsg.ListPartitionReassignmentsResponseTopicPartition {
	from, to := image.Shard(moving.Shard).Replicas(), image.Shard(moving.Move.Target).Replicas()
	removing := sortedDifference(from, to)
	return kmsg.ListPartitionReassignmentsResponseTopicPartition{
		Partition: moving.Index, Replicas: slices.Concat(to, removing), AddingReplicas: sortedDifference(to, from), RemovingReplicas: removing,
	}
}

func sortedDifference(ids, without []int32) []int32 {
	return slices.DeleteFunc(slices.Sorted(slices.Values(ids)), func(id int32) bool { return slices.Contains(without, id) })
}
