package server

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

// maxRepeatedDescriptions keeps a small request from asking for a huge reply.
const maxRepeatedDescriptions = 100

func (s *Server) configAPIs() []api {
	return []api{
		handle(1, 4, s.describeConfigs), handle(0, 2, s.alterConfigs), handle(0, 1, s.incrementalAlterConfigs), handle(0, 1, s.listConfigResources),
	}
}

// A configResource is a topic, a group, a broker, or with no name, all brokers.
type configResource struct {
	kind kmsg.ConfigResourceType
	name string
}

// guarded returns the resource whose ACLs apply to these configs.
func (r configResource) guarded() acl.Resource {
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return acl.Topic(r.name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return acl.Group(r.name)
	default:
		return acl.Cluster()
	}
}

// configuredBroker returns this broker's id or AllBrokers. As in Kafka, a broker answers only for itself.
func (s *Server) configuredBroker(resource configResource) (int32, error) {
	if resource.kind != kmsg.ConfigResourceTypeBroker {
		return 0, protocol.Errorf(kerr.InvalidRequest, "only topics, groups and brokers have configs here, not resources of type %d", resource.kind)
	}
	if resource.name == "" {
		return metadata.AllBrokers, nil
	}
	if id, err := strconv.ParseInt(resource.name, 10, 32); err != nil || int32(id) != s.member.ID() {
		return 0, protocol.Errorf(kerr.InvalidRequest, "this is broker %d, not %.100q", s.member.ID(), resource.name)
	}
	return s.member.ID(), nil
}

func invalidConfig(err error) error { return protocol.Errorf(kerr.InvalidConfig, "%v", err) }

func (s *Server) describeConfigs(_ context.Context, from caller, request *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	response := kmsg.NewPtrDescribeConfigsResponse()
	seen := map[configResource]bool{}
	for i, asked := range request.Resources {
		resource := configResource{asked.ResourceType, asked.ResourceName}
		var entries []settings.Entry
		var err error
		if repeats := i - len(seen); seen[resource] && repeats >= maxRepeatedDescriptions {
			err = protocol.Errorf(kerr.InvalidRequest, "the request repeats resources more than %d times", maxRepeatedDescriptions)
		} else if err = s.authorize(from, acl.DescribeConfigs, resource.guarded()); err == nil {
			entries, err = s.configsOf(resource)
		}
		seen[resource] = true
		result := kmsg.DescribeConfigsResponseResource{
			ResourceType: resource.kind, ResourceName: resource.name, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
		}
		for _, entry := range entries {
			if len(asked.ConfigNames) == 0 || slices.Contains(asked.ConfigNames, entry.Name) {
				result.Configs = append(result.Configs, describeConfig(entry, request))
			}
		}
		response.Resources = append(response.Resources, result)
	}
	return response
}

func (s *Server) configsOf(resource configResource) ([]settings.Entry, error) {
	if resource.kind == kmsg.ConfigResourceTypeTopic {
		if err := metadata.ValidateTopicName(resource.name); err != nil {
			return nil, err
		}
		topic, err := topicRef{name: resource.name}.find(s.member.Image())
		if err != nil {
			return nil, err
		}
		return s.member.Settings().DescribeTopic(topic.Configs), nil
	}
	if resource.kind == kmsg.ConfigResourceTypeGroupConfig {
		return s.configsOfGroup(resource.name)
	}
	switch id, err := s.configuredBroker(resource); {
	case err != nil:
		return nil, err
	case id == metadata.AllBrokers:
		return s.member.Settings().DescribeClusterDefault(), nil
	}
	return s.member.Settings().Describe(), nil
}

func describeConfig(entry settings.Entry, request *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResourceConfig {
	config := kmsg.DescribeConfigsResponseResourceConfig{
		Name: entry.Name, Value: entry.Value, ReadOnly: entry.ReadOnly, Source: entry.Source(), IsSensitive: entry.Sensitive, ConfigType: entry.Type,
	}
	if request.IncludeDocumentation && entry.Doc != "" {
		config.Documentation = new(entry.Doc)
	}
	if request.IncludeSynonyms {
		for _, origin := range entry.Origins {
			config.ConfigSynonyms = append(config.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: origin.Name, Value: origin.Value, Source: origin.Source,
			})
		}
	}
	return config
}
