package server

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

func (s *Server) unregisterAPIs() []api {
	return []api{handle(0, 0, s.unregisterBroker)}
}

// unregisterBroker starts to empty a broker, which the cluster then unregisters by itself.
func (s *Server) unregisterBroker(ctx context.Context, from caller, request *kmsg.UnregisterBrokerRequest) *kmsg.UnregisterBrokerResponse {
	if err := s.authorize(from, acl.Alter, acl.Cluster()); err != nil {
		return &kmsg.UnregisterBrokerResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	err := s.member.Update(ctx, func(draft *metadata.Draft) error { return draft.Decommission(request.BrokerID) })
	if err == nil && !holdsPartitions(s.member.Image(), request.BrokerID) {
		s.awaitUnregistered(ctx, request.BrokerID)
	}
	return &kmsg.UnregisterBrokerResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
}

func holdsPartitions(image *metadata.Image, broker int32) bool {
	for topic := range image.Topics() {
		for _, partition := range topic.Partitions {
			if slices.Contains(image.Shard(partition.Shard).Replicas(), broker) {
				return true
			}
		}
	}
	return false
}

// awaitUnregistered may give up: the broker goes either way.
func (s *Server) awaitUnregistered(ctx context.Context, broker int32) {
	for changed := s.member.Changed(); s.member.Image().Broker(broker) != nil; changed = s.member.Changed() {
		select {
		case <-changed:
		case <-s.stopping:
			return
		case <-ctx.Done():
			return
		}
	}
}
