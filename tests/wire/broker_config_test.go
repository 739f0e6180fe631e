package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestDescribeConfigsOfABroker(t *testing.T) {
	eachVersion(t, kmsg.DescribeConfigs, func(t *testing.T, version int16) {
		for _, id := range brokerIDs(t) {
			r := brokerResource(id)
			configs := r.configsWith(t, r.describeRequest(version))
			for name, want := range map[string]struct {
				value    *string
				source   kmsg.ConfigSource
				readOnly bool
			}{
				"auto.create.topics.enable":    {new("true"), kmsg.ConfigSourceDefaultConfig, true},
				"group.max.session.timeout.ms": {new("1800000"), kmsg.ConfigSourceDefaultConfig, true},
				"group.min.session.timeout.ms": {new("500"), kmsg.ConfigSourceStaticBrokerConfig, true},
				"log.cleanup.policy":           {new("delete"), kmsg.ConfigSourceDefaultConfig, false},
				"log.retention.hours":          {new("168"), kmsg.ConfigSourceDefaultConfig, true},
				"log.retention.ms":             {nil, kmsg.ConfigSourceDefaultConfig, false},
				"message.max.bytes":            {new("1048588"), kmsg.ConfigSourceDefaultConfig, false},
				"offsets.retention.minutes":    {new("10080"), kmsg.ConfigSourceDefaultConfig, true},
				"socket.request.max.bytes":     {new("104857600"), kmsg.ConfigSourceDefaultConfig, true},
			} {
				got := configs[name]
				equal(t, name, got.Value, want.value)
				equal(t, name+": source", got.Source, want.source)
				equal(t, name+": read-only", got.ReadOnly, want.readOnly)
			}
			equal(t, "num.partitions", configs["num.partitions"].Value, new("1"))
			equal(t, "node.id", configs["node.id"].Value, &r.name)
			equal(t, "broker.id", configs["broker.id"].Value, &r.name)
		}
	})
}

func TestAlteringABrokerRefusesWhatCannotChange(t *testing.T) {
	t.Parallel()
	for _, r := range []resource{clusterDefaults, brokerResource(brokerIDs(t)[0])} {
		wantCode(t, "a static setting", r.alter(t, set("auto.create.topics.enable=false")), kerr.InvalidRequest)
		wantCode(t, "a bad value", r.alter(t, set("log.retention.ms=soon")), kerr.InvalidRequest)
		wantCode(t, "a static setting, replacing", r.replace(t, 2, true, "auto.create.topics.enable=false").ErrorCode, kerr.InvalidRequest)
	}
	wantCode(t, "a name that is no id", resource{kmsg.ConfigResourceTypeBroker, "one"}.alter(t, set("log.retention.ms=1")), kerr.InvalidRequest)
}

// This changes every topic's defaults, so it does not run in parallel.
func TestBrokerConfigsAreLayersUnderTopicConfigs(t *testing.T) {
	const setting, config = "log.cleaner.delete.retention.ms", "delete.retention.ms"
	p := newPartition(t)
	topic := topicResource(p.topic)
	var broker resource
	for id, addr := range brokers(t) {
		if addr == p.leader {
			broker = brokerResource(id)
		}
	}
	layers := []string{setting + "=86400000 DEFAULT_CONFIG"}
	awaitLayers := func(want []string) {
		t.Helper()
		eventually(t, "the config's layers", want, func() []string {
			response := call[*kmsg.DescribeConfigsResponse](t, p.leader, topic.describeRequest(4, config))
			entry := only(t, only(t, response.Resources).Configs)
			if len(entry.ConfigSynonyms) == 0 || show(entry.Value) != show(entry.ConfigSynonyms[0].Value) || entry.Source != entry.ConfigSynonyms[0].Source {
				return []string{"a value that is not the top layer's: " + show(entry.Value)}
			}
			return synonymsOf(entry)
		})
	}
	for _, layer := range []struct {
		resource
		key, value, source string
	}{
		{clusterDefaults, setting, "1000", "DYNAMIC_DEFAULT_BROKER_CONFIG"},
		{broker, setting, "2000", "DYNAMIC_BROKER_CONFIG"},
		{topic, config, "3000", "DYNAMIC_TOPIC_CONFIG"},
	} {
		below := layers
		mustSucceed(t, "set", layer.alter(t, set(layer.key+"="+layer.value)))
		t.Cleanup(func() {
			mustSucceed(t, "unset", layer.alter(t, unset(layer.key)))
			awaitLayers(below)
		})
		layers = append([]string{layer.key + "=" + layer.value + " " + layer.source}, below...)
		awaitLayers(layers)
		eventually(t, "the layer's own value", show(layer.value), func() string { return show(layer.configs(t)[layer.key].Value) })
	}
	_, listed := clusterDefaults.configs(t)["log.retention.ms"]
	equal(t, "the cluster's defaults list what is not set", listed, false)
}
