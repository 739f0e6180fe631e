package server

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

const (
	offsetsTopic = metadata.OffsetsTopic
	// offsetsTopicPatience is how long a request waits for that topic to be created.
	offsetsTopicPatience = 5 * time.Second
	minSegmentBytes      = 1 << 20
)

// The types of key in FindCoordinator, and the versions that changed it.
const (
	groupKeyType       = 0
	transactionKeyType = 1
	shareKeyType       = 2

	batchedKeysVersion = 4
	shareKeyVersion    = 6
)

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
		found[i] = kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: cluster.NoBroker, Port: -1, ErrorCode: protocol.ErrorCode(refusal), ErrorMessage: protocol.ErrorMessage(refusal),
		}
		if refusal != nil {
			continue
		}
		if id, endpoint, ok := groupCoordinator(view, key, from.listener); ok {
			found[i].NodeID, found[i].Host, found[i].Port = id, endpoint.Host, endpoint.Port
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
		if err := s.ensureOffsetsTopic(ctx); err != nil {
			return protocol.Errorf(kerr.CoordinatorNotAvailable, "%s could not be created: %v", offsetsTopic, err)
		}
		return nil
	case req.CoordinatorType == transactionKeyType:
		// librdkafka retries any other code until it times out, and never shows the message.
		return protocol.Errorf(kerr.TransactionalIDAuthorizationFailed, "This broker does not support transactions.")
	case req.CoordinatorType == shareKeyType && req.Version >= shareKeyVersion:
		return protocol.Errorf(kerr.UnsupportedVersion, "This broker does not support share groups.")
	}
	return protocol.Errorf(kerr.InvalidRequest, "Version %d has no key of type %d.", req.Version, req.CoordinatorType)
}

// groupCoordinator returns the leader of the group's partition, and its address on a listener.
func groupCoordinator(view *cluster.View, groupID, listener string) (int32, metadata.Endpoint, bool) {
	if topic := view.Topic(offsetsTopic); topic != nil {
		index := group.PartitionFor(groupID, int32(len(topic.Partitions)))
		if leader := view.Broker(view.Partition(topic, index).Leader); leader != nil {
			endpoint, ok := leader.Endpoint(listener)
			return leader.ID, endpoint, ok
		}
	}
	return cluster.NoBroker, metadata.Endpoint{}, false
}

// ensureOffsetsTopic creates __consumer_offsets unless it exists.
func (s *Server) ensureOffsetsTopic(ctx context.Context) error {
	if s.member.Image().Topic(offsetsTopic) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, offsetsTopicPatience)
	defer cancel()
	broker := s.member.Settings()
	return s.member.Update(ctx, func(draft *metadata.Draft) error {
		if draft.Image().Topic(offsetsTopic) != nil {
			return nil
		}
		_, err := draft.CreateTopic(metadata.TopicSpec{
			Name:       offsetsTopic,
			Partitions: broker.OffsetsTopicPartitions,
			// Groups must work with fewer brokers than a server.properties from Kafka asks for.
			ReplicationFactor: int16(min(int(broker.OffsetsTopicReplicationFactor), len(s.member.View().LiveBrokers()))),
			Configs: settings.Values{
				"cleanup.policy":   "compact",
				"compression.type": "producer",
				"segment.bytes":    strconv.Itoa(max(int(broker.OffsetsTopicSegmentBytes), minSegmentBytes)),
			},
		})
		return err
	})
}
