package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

// alterTimeoutMillis stands in for the timeout that these requests lack. It is under the clients' usual 30 s.
const alterTimeoutMillis = 20_000

type configChange = kmsg.IncrementalAlterConfigsRequestResourceConfig

// An alteration changes one resource, wholly or not at all.
type alteration struct {
	configResource
	// replaces drops the configs that changes does not set.
	replaces bool
	changes  []configChange
}

func (s *Server) alterConfigs(ctx context.Context, from caller, request *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	asked := make([]alteration, len(request.Resources))
	for i, resource := range request.Resources {
		asked[i] = alteration{configResource: configResource{resource.ResourceType, resource.ResourceName}, replaces: true}
		for _, config := range resource.Configs {
			asked[i].changes = append(asked[i].changes, configChange{Name: config.Name, Op: kmsg.IncrementalAlterConfigOpSet, Value: config.Value})
		}
	}
	response := kmsg.NewPtrAlterConfigsResponse()
	for _, result := range s.alterAll(ctx, from, asked, request.ValidateOnly) {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource(result))
	}
	return response
}

func (s *Server) incrementalAlterConfigs(ctx context.Context, from caller, request *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	asked := make([]alteration, len(request.Resources))
	for i, resource := range request.Resources {
		asked[i] = alteration{configResource: configResource{resource.ResourceType, resource.ResourceName}, changes: resource.Configs}
	}
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	response.Resources = s.alterAll(ctx, from, asked, request.ValidateOnly)
	return response
}

func (s *Server) alterAll(ctx context.Context, from caller, asked []alteration, validateOnly bool) []kmsg.IncrementalAlterConfigsResponseResource {
	_, repeated := distinct(asked, func(a alteration) configResource { return a.configResource })
	denied := denials(asked, func(a alteration) error { return s.authorize(from, acl.AlterConfigs, a.guarded()) })
	outcomes := s.editEach(ctx, alterTimeoutMillis, validateOnly, len(asked), func(draft *metadata.Draft, i int) error {
		if repeated[asked[i].configResource] {
			return protocol.Errorf(kerr.InvalidRequest, "the request names the resource more than once")
		}
		if err := cmp.Or(denied[i], asked[i].checkForm()); err != nil {
			return err
		}
		if asked[i].kind == kmsg.ConfigResourceTypeTopic {
			return s.alterTopic(draft, asked[i])
		}
		if asked[i].kind == kmsg.ConfigResourceTypeGroupConfig {
			return s.alterGroup(draft, asked[i])
		}
		return s.alterBroker(draft, asked[i])
	})
	results := make([]kmsg.IncrementalAlterConfigsResponseResource, len(asked))
	for i, err := range outcomes {
		results[i].ResourceType, results[i].ResourceName = asked[i].kind, asked[i].name
		results[i].ErrorCode, results[i].ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
	}
	return results
}

func (a alteration) checkForm() error {
	_, repeated := distinct(a.changes, func(c configChange) string { return c.Name })
	for _, change := range a.changes {
		switch {
		case repeated[change.Name]:
			return protocol.Errorf(kerr.InvalidRequest, "%.100q is changed more than once", change.Name)
		case change.Op < kmsg.IncrementalAlterConfigOpSet || change.Op > kmsg.IncrementalAlterConfigOpSubtract:
			return protocol.Errorf(kerr.InvalidRequest, "unknown operation %d on %.100q", change.Op, change.Name)
		case change.Value == nil && change.Op != kmsg.IncrementalAlterConfigOpDelete:
			return protocol.Errorf(kerr.InvalidRequest, "the value of %.100q is null", change.Name)
		}
	}
	return nil
}

func (s *Server) alterTopic(draft *metadata.Draft, asked alteration) error {
	if asked.name == "" {
		return protocol.Errorf(kerr.InvalidRequest, "the topic has no name; defaults for all topics are broker settings")
	}
	if err := metadata.ValidateTopicName(asked.name); err != nil {
		return err
	}
	var current settings.Values
	if topic := draft.Image().Topic(asked.name); topic != nil {
		current = topic.Configs
	}
	altered, err := asked.applyTo(current, s.member.Settings().TopicList)
	if err == nil {
		err = settings.ValidateTopic(altered)
	}
	if err != nil {
		return invalidConfig(err)
	}
	return draft.SetTopicConfigs(asked.name, altered)
}

func (s *Server) alterBroker(draft *metadata.Draft, asked alteration) error {
	id, err := s.configuredBroker(asked.configResource)
	if err != nil {
		return err
	}
	altered, err := asked.applyTo(draft.Image().BrokerConfigs[id], s.member.Settings().List)
	if err != nil {
		return invalidConfig(err)
	}
	if err := settings.ValidateDynamic(altered); err != nil {
		return protocol.Errorf(kerr.InvalidRequest, "%v", err) // Kafka keeps INVALID_CONFIG for topics
	}
	draft.SetBrokerConfigs(id, altered)
	return nil
}

// applyTo returns the altered configs. itemsOf finds what a list holds before it is changed.
func (a alteration) applyTo(current settings.Values, itemsOf func(settings.Values, string) ([]string, error)) (settings.Values, error) {
	altered := settings.Values{}
	if !a.replaces {
		maps.Copy(altered, current)
	}
	for _, change := range a.changes {
		switch change.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			altered[change.Name] = *change.Value
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(altered, change.Name)
		default:
			items, err := itemsOf(current, change.Name)
			if err != nil {
				return nil, err
			}
			if len(*change.Value) > settings.MaxValueBytes {
				return nil, fmt.Errorf("the value of %s is longer than %d bytes", change.Name, settings.MaxValueBytes)
			}
			altered[change.Name] = strings.Join(changeList(items, change.Op, settings.SplitList(*change.Value)), ",")
		}
	}
	return altered, nil
}

func changeList(items []string, op kmsg.IncrementalAlterConfigOp, given []string) []string {
	if op == kmsg.IncrementalAlterConfigOpSubtract {
		return slices.DeleteFunc(items, func(item string) bool { return slices.Contains(given, item) })
	}
	items, _ = distinct(append(items, given...), func(item string) string { return item })
	return items
}
