package server

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

const (
	// maxCreatedTopics bounds one request, whose reply lists every config of every topic.
	maxCreatedTopics = 10_000
	useDefault       = -1
)

var errRepeatedTopic = protocol.Errorf(kerr.InvalidRequest, "the request names the topic more than once")

func (s *Server) topicAPIs() []api {
	return []api{handle(2, 7, s.createTopics), handle(0, 3, s.createPartitions), handle(1, 6, s.deleteTopics)}
}

func (s *Server) createTopics(ctx context.Context, from caller, request *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	asked, repeated := distinct(request.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic })
	errTooMany := protocol.Errorf(kerr.PolicyViolation, "one request creates at most %d topics", maxCreatedTopics)
	broker := s.member.Settings()
	created := make([]*metadata.Topic, len(asked))
	replicas := make([]int, len(asked))
	denied := denials(asked, func(t kmsg.CreateTopicsRequestTopic) error { return s.authorizeCreation(from, t.Topic) })
	metered := s.meterMutations(from, request.Version >= 6, request.ValidateOnly)
	outcomes := s.editEach(ctx, request.TimeoutMillis, request.ValidateOnly, len(asked), metered.each(func(draft *metadata.Draft, i int) (err error) {
		switch {
		case len(asked) > maxCreatedTopics:
			return errTooMany
		case repeated[asked[i].Topic]:
			return errRepeatedTopic
		case denied[i] != nil:
			return denied[i]
		}
		if created[i], err = createTopic(draft, broker, &asked[i]); err == nil {
			replicas[i] = len(draft.Image().Shard(created[i].Partitions[0].Shard).Replicas())
		}
		return err
	}))

	response := &kmsg.CreateTopicsResponse{ThrottleMillis: metered.throttleMillis()}
	for i, err := range outcomes {
		result := kmsg.NewCreateTopicsResponseTopic()
		result.Topic, result.ErrorCode, result.ErrorMessage = asked[i].Topic, protocol.ErrorCode(err), protocol.ErrorMessage(err)
		result.Configs = []kmsg.CreateTopicsResponseTopicConfig{}
		if err == nil && !s.permits(from, acl.DescribeConfigs, acl.Topic(result.Topic)) {
			result.TopicID, result.ConfigErrorCode = created[i].ID, kerr.TopicAuthorizationFailed.Code
		} else if err == nil {
			result.TopicID, result.NumPartitions, result.ReplicationFactor = created[i].ID, int32(len(created[i].Partitions)), int16(replicas[i])
			for _, entry := range broker.DescribeTopic(created[i].Configs) {
				result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: entry.Name, Value: entry.Value, Source: int8(entry.Source())})
			}
		}
		response.Topics = append(response.Topics, result)
	}
	return response
}

// createTopic finds faults in Kafka's order: the name, the configs, then the counts.
func createTopic(draft *metadata.Draft, broker *settings.Broker, asked *kmsg.CreateTopicsRequestTopic) (*metadata.Topic, error) {
	spec, err := topicSpec(broker, asked)
	if err == nil {
		return draft.CreateTopic(spec)
	}
	// A topic of no partitions is never created, but has its name checked.
	if _, nameErr := draft.CreateTopic(metadata.TopicSpec{Name: asked.Topic}); !errors.Is(nameErr, kerr.InvalidPartitions) {
		return nil, nameErr
	}
	return nil, err
}

func topicSpec(broker *settings.Broker, asked *kmsg.CreateTopicsRequestTopic) (spec metadata.TopicSpec, err error) {
	spec = metadata.TopicSpec{Name: asked.Topic, Partitions: asked.NumPartitions, ReplicationFactor: asked.ReplicationFactor, Configs: settings.Values{}}
	for _, config := range asked.Configs {
		if config.Value == nil {
			return spec, protocol.Errorf(kerr.InvalidConfig, "the value of %.100q is null", config.Name)
		}
		spec.Configs[config.Name] = *config.Value
	}
	if err := settings.ValidateTopic(spec.Configs); err != nil {
		return spec, invalidConfig(err)
	}
	if len(asked.ReplicaAssignment) > 0 {
		if spec.Partitions != useDefault || spec.ReplicationFactor != useDefault {
			return spec, protocol.Errorf(kerr.InvalidRequest, "with a replica assignment, the partition count and the replication factor must be -1")
		}
		spec.Assignments, err = assignmentsInOrder(asked.ReplicaAssignment)
		return spec, err
	}
	if spec.ReplicationFactor == useDefault {
		spec.ReplicationFactor = broker.DefaultReplicationFactor
	} else if spec.ReplicationFactor <= 0 {
		return spec, protocol.Errorf(kerr.InvalidReplicationFactor, "the replication factor must be at least 1, or -1 for the default")
	}
	if spec.Partitions == useDefault {
		spec.Partitions = broker.NumPartitions
	}
	return spec, nil
}

func assignmentsInOrder(asked []kmsg.CreateTopicsRequestTopicReplicaAssignment) ([][]int32, error) {
	slices.SortFunc(asked, func(a, b kmsg.CreateTopicsRequestTopicReplicaAssignment) int {
		return cmp.Compare(a.Partition, b.Partition)
	})
	assignments := make([][]int32, len(asked))
	for i, assignment := range asked {
		if int(assignment.Partition) != i {
			return nil, protocol.Errorf(kerr.InvalidReplicaAssignment, "the assignment must name each partition from 0 to %d once", len(asked)-1)
		}
		assignments[i] = assignment.Replicas
	}
	return assignments, nil
}

func (s *Server) createPartitions(ctx context.Context, from caller, request *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	asked, repeated := distinct(request.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	denied := denials(asked, func(t kmsg.CreatePartitionsRequestTopic) error {
		return s.authorize(from, acl.Alter, acl.Topic(t.Topic))
	})
	metered := s.meterMutations(from, request.Version >= 3, request.ValidateOnly)
	outcomes := s.editEach(ctx, request.TimeoutMillis, request.ValidateOnly, len(asked), metered.each(func(draft *metadata.Draft, i int) error {
		name := asked[i].Topic
		switch {
		case repeated[name]:
			return errRepeatedTopic
		case denied[i] != nil:
			return denied[i]
		case metadata.IsInternal(name) && draft.Image().Topic(name) != nil:
			return protocol.Errorf(kerr.InvalidRequest, "%s cannot grow: its partition count decides where each group's state is", name)
		}
		var assignments [][]int32
		if asked[i].Assignment != nil {
			assignments = [][]int32{}
		}
		for _, assignment := range asked[i].Assignment {
			assignments = append(assignments, assignment.Replicas)
		}
		return draft.GrowTopic(name, asked[i].Count, assignments)
	}))
	response := &kmsg.CreatePartitionsResponse{ThrottleMillis: metered.throttleMillis()}
	for i, err := range outcomes {
		response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: asked[i].Topic, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		})
	}
	return response
}
