package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type configEntry = kmsg.DescribeConfigsResponseResourceConfig

// resource is something that has configs.
type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func topicResource(name string) resource { return resource{kmsg.ConfigResourceTypeTopic, name} }

func brokerResource(id int32) resource { return resource{kmsg.ConfigResourceTypeBroker, show(id)} }

var clusterDefaults = resource{kmsg.ConfigResourceTypeBroker, ""}

// addr is the broker that a resource names, or any for the rest.
func (r resource) addr(t *testing.T) string {
	t.Helper()
	if r.kind == kmsg.ConfigResourceTypeBroker || r.kind == kmsg.ConfigResourceTypeBrokerLogger {
		for id, addr := range brokers(t) {
			if show(id) == r.name {
				return addr
			}
		}
	}
	return seed(t)
}

func (r resource) describeRequest(version int16, names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{Version: version, IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names},
	}}
}

func (r resource) describeWith(t *testing.T, request *kmsg.DescribeConfigsRequest) kmsg.DescribeConfigsResponseResource {
	t.Helper()
	result := only(t, call[*kmsg.DescribeConfigsResponse](t, r.addr(t), request).Resources)
	equal(t, "the resource described", resource{result.ResourceType, result.ResourceName}, r)
	return result
}

func (r resource) configsWith(t *testing.T, request *kmsg.DescribeConfigsRequest) map[string]configEntry {
	t.Helper()
	result := r.describeWith(t, request)
	mustSucceed(t, "describe configs", result.ErrorCode)
	configs := map[string]configEntry{}
	for _, config := range result.Configs {
		configs[config.Name] = config
	}
	return configs
}

func (r resource) configs(t *testing.T, names ...string) map[string]configEntry {
	t.Helper()
	return r.configsWith(t, r.describeRequest(newest(kmsg.DescribeConfigs), names...))
}

func (r resource) value(t *testing.T, name string) string {
	t.Helper()
	value := r.configs(t, name)[name].Value
	if value == nil {
		t.Fatalf("%s has no value", name)
	}
	return *value
}

// overrides returns the configs that are set on a topic or group itself.
func (r resource) overrides(t *testing.T) map[string]string {
	t.Helper()
	set := map[string]string{}
	for name, config := range r.configs(t) {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig || config.Source == kmsg.ConfigSourceGroupConfig {
			set[name] = *config.Value
		}
	}
	return set
}

func (r resource) awaitOverrides(t *testing.T, what string, want map[string]string) {
	t.Helper()
	eventually(t, what, want, func() map[string]string { return r.overrides(t) })
}

// replace sends AlterConfigs, with configs written as name=value.
func (r resource) replace(t *testing.T, version int16, validateOnly bool, configs ...string) kmsg.AlterConfigsResponseResource {
	t.Helper()
	asked := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for _, config := range configs {
		name, value := splitConfig(config)
		asked.Configs = append(asked.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	request := &kmsg.AlterConfigsRequest{Version: version, ValidateOnly: validateOnly, Resources: []kmsg.AlterConfigsRequestResource{asked}}
	return only(t, call[*kmsg.AlterConfigsResponse](t, r.addr(t), request).Resources)
}

type change = kmsg.IncrementalAlterConfigsRequestResourceConfig

func changeBy(op kmsg.IncrementalAlterConfigOp) func(config string) change {
	return func(config string) change {
		name, value := splitConfig(config)
		return change{Name: name, Op: op, Value: value}
	}
}

var (
	set      = changeBy(kmsg.IncrementalAlterConfigOpSet)
	unset    = changeBy(kmsg.IncrementalAlterConfigOpDelete)
	add      = changeBy(kmsg.IncrementalAlterConfigOpAppend)
	subtract = changeBy(kmsg.IncrementalAlterConfigOpSubtract)
)

func (r resource) alterRequest(version int16, changes ...change) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Version: version, Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: r.kind, ResourceName: r.name, Configs: changes},
	}}
}

func (r resource) alterWith(t *testing.T, request *kmsg.IncrementalAlterConfigsRequest) kmsg.IncrementalAlterConfigsResponseResource {
	t.Helper()
	return only(t, call[*kmsg.IncrementalAlterConfigsResponse](t, r.addr(t), request).Resources)
}

func (r resource) alter(t *testing.T, changes ...change) int16 {
	t.Helper()
	return r.alterWith(t, r.alterRequest(newest(kmsg.IncrementalAlterConfigs), changes...)).ErrorCode
}

// configure sets a config of the partition's topic, and returns once it holds.
func (p partition) configure(t *testing.T, config string) {
	t.Helper()
	mustSucceed(t, "set "+config, topicResource(p.topic).alter(t, set(config)))
	settle(t)
}
