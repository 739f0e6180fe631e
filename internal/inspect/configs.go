package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A ConfigOwner is a topic or a group.
type ConfigOwner struct {
	Kind       kmsg.ConfigResourceType
	Noun, Name string
}

func TopicOwner(name string) ConfigOwner {
	return ConfigOwner{kmsg.ConfigResourceTypeTopic, "topic", name}
}

func GroupOwner(name string) ConfigOwner {
	return ConfigOwner{kmsg.ConfigResourceTypeGroupConfig, "group", name}
}

// A Config's source is its owner's noun, broker or default.
type Config struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"`
	Source string  `json:"source"`
}

func (c *Client) Configs(ctx context.Context, owner ConfigOwner) ([]Config, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: owner.Kind, ResourceName: owner.Name}}
	response, err := request.RequestWith(ctx, c.Kafka)
	configs := []Config{}
	if err == nil {
		for _, resource := range response.Resources {
			err = BrokerError(resource.ErrorCode, resource.ErrorMessage)
			for _, config := range resource.Configs {
				configs = append(configs, Config{config.Name, config.Value, owner.source(config.Source)})
			}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("read the configs of %s %q: %w", owner.Noun, owner.Name, err)
	}
	slices.SortFunc(configs, func(a, b Config) int { return cmp.Compare(a.Name, b.Name) })
	return configs, nil
}

func (o ConfigOwner) source(source kmsg.ConfigSource) string {
	switch source {
	case kmsg.ConfigSourceDynamicTopicConfig, kmsg.ConfigSourceGroupConfig:
		return o.Noun
	case kmsg.ConfigSourceDefaultConfig:
		return "default"
	}
	return "broker"
}
