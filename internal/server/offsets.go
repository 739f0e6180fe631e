package server

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
)

// The timestamps of ListOffsets that ask for something other than a time.
const (
	latestOffset          = -1
	earliestOffset        = -2
	newestRecord          = -3
	earliestLocalOffset   = -4
	latestTieredOffset    = -5
	earliestPendingUpload = -6
)

var firstVersionAsking = map[int64]int16{
	latestOffset: 1, earliestOffset: 1, newestRecord: 7, earliestLocalOffset: 8, latestTieredOffset: 9, earliestPendingUpload: 11,
}

func (s *Server) offsetAPIs() []api {
	return []api{
		handle(1, 11, s.listOffsets),
		handle(2, 4, s.offsetForLeaderEpoch),
		handle(0, 2, s.deleteRecords),
	}
}

func (s *Server) listOffsets(ctx context.Context, from caller, request *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	ctx, cancel := withRequestTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	mentions := make(map[partitionRef]int)
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			mentions[namedPartition(topic.Topic, asked.Partition)]++
		}
	}
	response, askedAt := kmsg.NewPtrListOffsetsResponse(), time.Now()
	for _, topic := range request.Topics {
		answered := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		denied := s.authorize(from, acl.Describe, acl.Topic(topic.Topic))
		for _, asked := range topic.Partitions {
			ref := namedPartition(topic.Topic, asked.Partition)
			found, err := log.NoMoment, error(kerr.InvalidRequest)
			switch {
			case denied != nil:
				err = denied
			case mentions[ref] == 0:
				continue // A repeated partition is refused once.
			case mentions[ref] == 1:
				found, err = s.findOffset(ctx, ref, asked, request, askedAt)
			}
			mentions[ref] = 0
			answered.Partitions = append(answered.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: protocol.ErrorCode(err),
				Offset: found.Offset, Timestamp: found.Timestamp, LeaderEpoch: found.LeaderEpoch,
			})
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

func (s *Server) findOffset(
	ctx context.Context, ref partitionRef, asked kmsg.ListOffsetsRequestTopicPartition, request *kmsg.ListOffsetsRequest, askedAt time.Time,
) (found log.Moment, _ error) {
	if first, known := firstVersionAsking[asked.Timestamp]; asked.Timestamp < 0 && (!known || request.Version < first) {
		return log.NoMoment, kerr.UnsupportedVersion
	}
	replica, err := s.lead(ctx, ref, asked.CurrentLeaderEpoch)
	if err == nil && asked.Timestamp == latestOffset {
		err = confirm(ctx, replica, askedAt)
	}
	if err != nil {
		return log.NoMoment, err
	}
	start, end := replica.Bounds()
	if request.IsolationLevel == readCommitted {
		end = replica.LastStable()
	}
	switch asked.Timestamp {
	case latestOffset:
		return log.Moment{Offset: end, Timestamp: -1, LeaderEpoch: replica.LeaderEpoch}, nil
	case earliestOffset, earliestLocalOffset:
		return log.Moment{Offset: start, Timestamp: -1, LeaderEpoch: replica.EpochAt(start, replica.LeaderEpoch)}, nil
	case latestTieredOffset, earliestPendingUpload:
		return log.NoMoment, nil
	case newestRecord:
		found, err = replica.Newest()
	default:
		found, err = replica.FirstAtOrAfter(asked.Timestamp)
	}
	if request.IsolationLevel == readCommitted && found.Offset >= end {
		return log.NoMoment, err
	}
	return found, err
}

func (s *Server) offsetForLeaderEpoch(ctx context.Context, from caller, request *kmsg.OffsetForLeaderEpochRequest) *kmsg.OffsetForLeaderEpochResponse {
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	response, askedAt := kmsg.NewPtrOffsetForLeaderEpochResponse(), time.Now()
	for _, topic := range request.Topics {
		answered := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		var denied error
		if !s.permits(from, acl.ClusterAction, acl.Cluster()) {
			denied = s.authorize(from, acl.Describe, acl.Topic(topic.Topic))
		}
		for _, asked := range topic.Partitions {
			replica, err := cluster.Replica{}, denied
			if err == nil {
				replica, err = s.confirmLead(ctx, namedPartition(topic.Topic, asked.Partition), asked.CurrentLeaderEpoch, askedAt)
			}
			answer := kmsg.OffsetForLeaderEpochResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: protocol.ErrorCode(err), LeaderEpoch: -1, EndOffset: -1,
			}
			if err == nil {
				answer.LeaderEpoch, answer.EndOffset = replica.EpochEnd(asked.LeaderEpoch, replica.LeaderEpoch)
			}
			answered.Partitions = append(answered.Partitions, answer)
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

func (s *Server) deleteRecords(ctx context.Context, from caller, request *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	// concurrentTrims lets the partitions of a request share commits.
	const concurrentTrims = 128
	ctx, cancel := withRequestTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	var trims errgroup.Group
	trims.SetLimit(concurrentTrims)
	response := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range request.Topics {
		answers := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		denied := s.authorize(from, acl.Delete, acl.Topic(topic.Topic))
		for i, asked := range topic.Partitions {
			trims.Go(func() error {
				start, err := int64(-1), denied
				if err == nil {
					start, err = s.trim(ctx, namedPartition(topic.Topic, asked.Partition), asked.Offset)
				}
				answers[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: asked.Partition, LowWatermark: start, ErrorCode: protocol.ErrorCode(err)}
				return nil
			})
		}
		response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: answers})
	}
	_ = trims.Wait() // Each error is in its answer.
	return response
}

// trim returns a partition's new start, or -1 with an error.
func (s *Server) trim(ctx context.Context, ref partitionRef, offset int64) (int64, error) {
	replica, err := s.lead(ctx, ref, anyLeaderEpoch)
	switch {
	case err != nil:
		return -1, err
	case metadata.IsInternal(ref.topic.name):
		return -1, kerr.InvalidTopicException
	case replica.Settings.Compact && !replica.Settings.Delete:
		return -1, kerr.PolicyViolation
	}
	_, end := replica.Bounds()
	if offset == latestOffset {
		offset = end
	}
	if offset < 0 || offset > end {
		return -1, kerr.OffsetOutOfRange
	}
	return replica.Trim(ctx, offset)
}
