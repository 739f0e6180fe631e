package server

import (
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

// maxAutoCreatedTopics is how many topics one request creates. The rest are unknown until the client asks again.
const maxAutoCreatedTopics = 1000

func (s *Server) metadataAPIs() []api {
	return []api{handle(0, 13, s.metadata)}
}

func (s *Server) metadata(ctx context.Context, from caller, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	response := kmsg.NewPtrMetadataResponse()
	asked, err := askedTopics(request)
	if err != nil {
		for _, topic := range request.Topics {
			if topic.Topic == nil {
				topic.Topic = new("")
			}
			response.Topics = append(response.Topics, refusedTopic(topic.Topic, topic.TopicID, err))
		}
		response.ErrorCode = protocol.ErrorCode(err)
		return response
	}
	var denied []kmsg.MetadataResponseTopic
	creates := (request.AllowAutoTopicCreation || request.Version < 4) && s.member.Settings().AutoCreateTopics
	asked = authorizeEach(asked, func(ref topicRef) error { return s.authorizeMetadata(from, ref, creates) }, func(ref topicRef, errorCode int16) {
		topic := missingTopic(ref, nil)
		topic.ErrorCode = errorCode
		denied = append(denied, topic)
	})
	var refusals map[string]error
	if creates {
		refusals = s.autoCreate(ctx, from, asked)
	}

	view := s.member.View()
	response.Brokers = describeBrokers(view, from.listener)
	response.ClusterID, response.ControllerID = new(view.ID), view.Controller()
	if request.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = s.clusterOperations(from)
	}
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		for topic := range view.Topics() {
			if s.permits(from, acl.Describe, acl.Topic(topic.Name)) {
				response.Topics = append(response.Topics, describeTopic(view, topic, from.listener, request.Version))
			}
		}
	}
	for _, ref := range asked {
		if topic, err := ref.find(view.Image); err == nil {
			response.Topics = append(response.Topics, describeTopic(view, topic, from.listener, request.Version))
		} else {
			response.Topics = append(response.Topics, missingTopic(ref, refusals[ref.name]))
		}
	}
	for i := range response.Topics {
		if topic := &response.Topics[i]; request.IncludeTopicAuthorizedOperations && topic.Topic != nil {
			topic.AuthorizedOperations = s.authorizedOperations(from, acl.Topic(*topic.Topic))
		}
	}
	response.Topics = append(response.Topics, denied...)
	return response
}

// authorizeMetadata checks that the caller may describe a topic, and create it if asking would.
func (s *Server) authorizeMetadata(from caller, ref topicRef, creates bool) error {
	err := s.authorizeTopic(from, acl.Describe, ref)
	if err == nil && creates && !ref.byID && s.member.Image().Topic(ref.name) == nil {
		return s.authorizeCreation(from, ref.name)
	}
	return err
}

// askedTopics returns each topic of a request once. If any is asked for by id, names are ignored.
func askedTopics(request *kmsg.MetadataRequest) ([]topicRef, error) {
	hasID := func(topic kmsg.MetadataRequestTopic) bool { return topic.TopicID != [16]byte{} }
	byID := slices.ContainsFunc(request.Topics, hasID)
	if byID && request.Version < 12 {
		return nil, kerr.InvalidRequest
	}
	var asked []topicRef
	seen := make(map[topicRef]bool)
	for _, topic := range request.Topics {
		var ref topicRef
		switch {
		case hasID(topic):
			ref = topicRef{id: topic.TopicID, byID: true}
		case byID:
			continue
		case topic.Topic == nil:
			return nil, kerr.InvalidRequest
		default:
			ref = topicRef{name: *topic.Topic}
		}
		if !seen[ref] {
			seen[ref], asked = true, append(asked, ref)
		}
	}
	return asked, nil
}

// autoCreate creates the missing topics among asked, and returns why some cannot be.
func (s *Server) autoCreate(ctx context.Context, from caller, asked []topicRef) map[string]error {
	image := s.member.Image()
	var missing []string
	for _, ref := range asked {
		if len(missing) < maxAutoCreatedTopics && image.Topic(ref.name) == nil && !ref.byID &&
			!metadata.IsInternal(ref.name) && metadata.ValidateTopicName(ref.name) == nil &&
			s.mayCreate(from, ref.name) { // It may have been deleted since the request was authorized.
			missing = append(missing, ref.name)
		}
	}
	// On a failure an internal topic is reported as unknown, and the client asks again.
	if slices.Contains(asked, topicRef{name: offsetsTopic}) {
		_ = s.ensureOffsetsTopic(ctx)
	}
	if slices.Contains(asked, topicRef{name: transactionTopic}) {
		_ = s.ensureTransactionTopic(ctx)
	}
	if len(missing) == 0 {
		return nil
	}
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	defaults, refusals := s.member.Settings(), make(map[string]error)
	create := s.meterMutations(from, true, false).each(func(draft *metadata.Draft, i int) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: missing[i], Partitions: defaults.NumPartitions, ReplicationFactor: defaults.DefaultReplicationFactor})
		return err
	})
	err := s.member.Update(ctx, func(draft *metadata.Draft) error {
		clear(refusals)
		for i, name := range missing {
			// A throttled topic stays unknown, so the client asks again.
			if err := create(draft, i); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) && !errors.Is(err, kerr.ThrottlingQuotaExceeded) {
				refusals[name] = err
			}
		}
		return nil
	})
	if err != nil {
		s.logger.Warn("cannot create topics on demand", "count", len(missing), "error", err)
	}
	return refusals
}

func missingTopic(ref topicRef, refusal error) kmsg.MetadataResponseTopic {
	if ref.byID {
		return refusedTopic(nil, ref.id, kerr.UnknownTopicID)
	}
	if refusal == nil {
		refusal = metadata.ValidateTopicName(ref.name)
	}
	if refusal == nil {
		refusal = kerr.UnknownTopicOrPartition
	}
	return refusedTopic(&ref.name, ref.id, refusal)
}

func refusedTopic(name *string, id [16]byte, err error) kmsg.MetadataResponseTopic {
	topic := kmsg.NewMetadataResponseTopic()
	topic.Topic, topic.TopicID, topic.ErrorCode = name, id, protocol.ErrorCode(err)
	topic.IsInternal = name != nil && metadata.IsInternal(*name)
	return topic
}

func describeTopic(view *cluster.View, topic *metadata.Topic, listener string, version int16) kmsg.MetadataResponseTopic {
	described := kmsg.NewMetadataResponseTopic()
	described.Topic, described.TopicID, described.IsInternal = &topic.Name, topic.ID, metadata.IsInternal(topic.Name)
	described.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i := range described.Partitions {
		status := view.Partition(topic, int32(i))
		p := kmsg.MetadataResponseTopicPartition{
			Partition: int32(i), Leader: status.Leader, LeaderEpoch: status.LeaderEpoch,
			Replicas: status.Replicas, ISR: status.InSync, OfflineReplicas: status.Offline,
		}
		if _, reachable := describeBroker(view.Broker(status.Leader), listener); !reachable {
			p.Leader, p.ErrorCode = cluster.NoBroker, kerr.LeaderNotAvailable.Code
			if status.Leader != cluster.NoBroker && version >= 6 {
				p.ErrorCode = kerr.ListenerNotFound.Code
			}
		}
		described.Partitions[i] = p
	}
	return described
}

// describeBrokers lists the running brokers that the clients of a listener can reach.
func describeBrokers(view *cluster.View, listener string) (brokers []kmsg.MetadataResponseBroker) {
	for _, broker := range view.LiveBrokers() {
		if described, reachable := describeBroker(broker, listener); reachable {
			brokers = append(brokers, described)
		}
	}
	return brokers
}

func describeBroker(broker *metadata.Broker, listener string) (described kmsg.MetadataResponseBroker, reachable bool) {
	if broker == nil {
		return described, false
	}
	endpoint, reachable := broker.Endpoint(listener)
	if listener == guestListener {
		endpoint, reachable = metadata.Endpoint{Host: guestHost(broker.ID), Port: guestPort}, true
	}
	described = kmsg.MetadataResponseBroker{NodeID: broker.ID, Host: endpoint.Host, Port: endpoint.Port}
	if broker.Rack != "" {
		described.Rack = &broker.Rack
	}
	return described, reachable
}
