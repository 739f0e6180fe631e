package server

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

const offsetsTopic = metadata.OffsetsTopic

// The types of key in FindCoordinator, and the versions that changed it.
const (
	groupKeyType       = 0
	transactionKeyType = 1
	shareKeyType       = 2

	batchedKeysVersion = 4
	shareKeyVersion    = 6
)

// coordinatorTopics are the internal topics, by the type of key that each holds.
var coordinatorTopics = map[int8]string{groupKeyType: offsetsTopic, transactionKeyType: transactionTopic, shareKeyType: shareStateTopic}

func (s *Server) findCoordinatorAPIs() []api {
	return []api{handle(0, 6, s.findCoordinator)}
}

func (s *Server) findCoordinator(ctx context.Context, from caller, req *kmsg.FindCoordinatorRequest) *kmsg.FindCoordinatorResponse {
	keys := req.CoordinatorKeys
	if req.Version < batchedKeysVersion {
		keys = []string{req.CoordinatorKey}
	}
	denied := denials(keys, func(key string) error { return s.authorizeCoordinatorKey(from, req.CoordinatorType, key) })
	var unprepared error
	if slices.Contains(denied, nil) {
		unprepared = s.prepareCoordinators(ctx, req)
	}
	view := s.member.View()
	found := make([]kmsg.FindCoordinatorResponseCoordinator, len(keys))
	for i, key := range keys {
		refusal := cmp.Or(denied[i], unprepared)
		hashed := key
		if refusal == nil && req.CoordinatorType == shareKeyType {
			hashed, refusal = groupOfShareKey(key)
		}
		found[i] = kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: cluster.NoBroker, Port: -1, ErrorCode: protocol.ErrorCode(refusal), ErrorMessage: protocol.ErrorMessage(refusal),
		}
		if refusal != nil {
			continue
		}
		if broker, ok := describeBroker(coordinatorOf(view, coordinatorTopics[req.CoordinatorType], hashed), from.listener); ok {
			found[i].NodeID, found[i].Host, found[i].Port = broker.NodeID, broker.Host, broker.Port
			found[i].ErrorMessage = new("") // as Kafka, which sends no null here
		} else {
			found[i].ErrorCode = kerr.CoordinatorNotAvailable.Code
		}
	}
	if req.Version >= batchedKeysVersion {
		return &kmsg.FindCoordinatorResponse{Coordinators: found}
	}
	sole := found[0]
	return &kmsg.FindCoordinatorResponse{
		ErrorCode: sole.ErrorCode, ErrorMessage: sole.ErrorMessage, NodeID: sole.NodeID, Host: sole.Host, Port: sole.Port,
	}
}

func (s *Server) authorizeCoordinatorKey(from caller, keyType int8, key string) error {
	switch keyType {
	case groupKeyType:
		return s.authorize(from, acl.Describe, acl.Group(key))
	case transactionKeyType:
		return s.authorize(from, acl.Describe, acl.TransactionalID(key))
	default:
		return s.authorize(from, acl.ClusterAction, acl.Cluster())
	}
}

// prepareCoordinators returns why no key of the request's type can have a coordinator now.
func (s *Server) prepareCoordinators(ctx context.Context, req *kmsg.FindCoordinatorRequest) error {
	switch {
	case req.CoordinatorType == groupKeyType:
		return s.ensureOffsetsTopic(ctx)
	case req.CoordinatorType == transactionKeyType:
		return s.ensureTransactionTopic(ctx)
	case req.CoordinatorType == shareKeyType && req.Version >= shareKeyVersion:
		return s.ensureShareStateTopic(ctx)
	}
	return protocol.Errorf(kerr.InvalidRequest, "Version %d has no key of type %d.", req.Version, req.CoordinatorType)
}

// coordinatorOf returns the leader of a key's partition of an internal topic, or nil.
func coordinatorOf(view *cluster.View, topicName, key string) *metadata.Broker {
	topic := view.Topic(topicName)
	if topic == nil {
		return nil
	}
	return view.Broker(view.Partition(topic, group.PartitionFor(key, int32(len(topic.Partitions)))).Leader)
}

// ensureOffsetsTopic creates __consumer_offsets unless it exists.
func (s *Server) ensureOffsetsTopic(ctx context.Context) error {
	broker := s.member.Settings()
	return s.ensureInternalTopic(ctx,
		compactedTopic(offsetsTopic, broker.OffsetsTopicPartitions, broker.OffsetsTopicReplicationFactor, broker.OffsetsTopicSegmentBytes))
}
