package wire

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// topicDefaults lists every topic config of Kafka 4.4, with the broker setting
// that DescribeConfigs names as the origin of its default, if it names one.
var topicDefaults = map[string]struct{ value, kind, synonym string }{
	"cleanup.policy":                          {"delete", "LIST", "log.cleanup.policy"},
	"compression.gzip.level":                  {"-1", "INT", "compression.gzip.level"},
	"compression.lz4.level":                   {"9", "INT", "compression.lz4.level"},
	"compression.type":                        {"producer", "STRING", "compression.type"},
	"compression.zstd.level":                  {"3", "INT", "compression.zstd.level"},
	"delete.retention.ms":                     {"86400000", "LONG", "log.cleaner.delete.retention.ms"},
	"errors.deadletterqueue.group.enable":     {"false", "BOOLEAN", ""},
	"file.delete.delay.ms":                    {"60000", "LONG", "log.segment.delete.delay.ms"},
	"flush.messages":                          {"9223372036854775807", "LONG", "log.flush.interval.messages"},
	"flush.ms":                                {"9223372036854775807", "LONG", ""},
	"follower.replication.throttled.replicas": {"", "LIST", ""},
	"index.interval.bytes":                    {"4096", "INT", "log.index.interval.bytes"},
	"leader.replication.throttled.replicas":   {"", "LIST", ""},
	"local.retention.bytes":                   {"-2", "LONG", "log.local.retention.bytes"},
	"local.retention.ms":                      {"-2", "LONG", "log.local.retention.ms"},
	"max.compaction.lag.ms":                   {"9223372036854775807", "LONG", "log.cleaner.max.compaction.lag.ms"},
	"max.decompressed.message.bytes":          {"2147483639", "INT", "max.decompressed.message.bytes"},
	"max.message.bytes":                       {"1048588", "INT", "message.max.bytes"},
	"message.timestamp.after.max.ms":          {"3600000", "LONG", "log.message.timestamp.after.max.ms"},
	"message.timestamp.before.max.ms":         {"9223372036854775807", "LONG", "log.message.timestamp.before.max.ms"},
	"message.timestamp.type":                  {"CreateTime", "STRING", "log.message.timestamp.type"},
	"min.cleanable.dirty.ratio":               {"0.5", "DOUBLE", "log.cleaner.min.cleanable.ratio"},
	"min.compaction.lag.ms":                   {"0", "LONG", "log.cleaner.min.compaction.lag.ms"},
	"min.insync.replicas":                     {"1", "INT", "min.insync.replicas"},
	"preallocate":                             {"false", "BOOLEAN", "log.preallocate"},
	"remote.copy.lag.bytes":                   {"-1", "LONG", "log.remote.copy.lag.bytes"},
	"remote.copy.lag.ms":                      {"0", "LONG", "log.remote.copy.lag.ms"},
	"remote.log.copy.disable":                 {"false", "BOOLEAN", ""},
	"remote.log.delete.on.disable":            {"false", "BOOLEAN", ""},
	"remote.storage.enable":                   {"false", "BOOLEAN", ""},
	"retention.bytes":                         {"-1", "LONG", "log.retention.bytes"},
	"retention.ms":                            {"604800000", "LONG", ""},
	"segment.bytes":                           {"1073741824", "INT", "log.segment.bytes"},
	"segment.index.bytes":                     {"10485760", "INT", "log.index.size.max.bytes"},
	"segment.jitter.ms":                       {"0", "LONG", ""},
	"segment.ms":                              {"604800000", "LONG", ""},
	"unclean.leader.election.enable":          {"false", "BOOLEAN", "unclean.leader.election.enable"},
}

func TestDescribeConfigsListsEveryTopicConfig(t *testing.T) {
	eachVersion(t, kmsg.DescribeConfigs, func(t *testing.T, version int16) {
		r := topicResource(newPartition(t).topic)
		configs := r.configsWith(t, r.describeRequest(version))
		equal(t, "configs", len(configs), len(topicDefaults))
		for name, want := range topicDefaults {
			got := configs[name]
			equal(t, name, got.Value, &want.value)
			equal(t, name+": read-only or sensitive", got.ReadOnly || got.IsSensitive, false)
			equal(t, name+": documentation", got.Documentation, nil)
			if version >= 3 {
				equal(t, name+": type", got.ConfigType.String(), want.kind)
			}
			if name == "min.insync.replicas" {
				continue // Kafka's controller sets a cluster-wide default for it
			}
			equal(t, name+": source", got.Source, kmsg.ConfigSourceDefaultConfig)
			var synonyms []string
			if want.synonym != "" {
				synonyms = []string{want.synonym + "=" + want.value + " DEFAULT_CONFIG"}
			}
			equal(t, name+": synonyms", synonymsOf(got), synonyms)
		}
	})
}

func synonymsOf(config configEntry) []string {
	var synonyms []string
	for _, synonym := range config.ConfigSynonyms {
		synonyms = append(synonyms, synonym.Name+"="+strings.Trim(show(synonym.Value), `"`)+" "+synonym.Source.String())
	}
	return synonyms
}

func TestDescribeConfigsGivesWhatIsAskedFor(t *testing.T) {
	t.Parallel()
	r := topicResource(newPartition(t, "segment.bytes=2000000").topic)
	request := r.describeRequest(4, "segment.bytes", "no.such.config")
	config := only(t, r.describeWith(t, request).Configs)
	equal(t, "source", config.Source, kmsg.ConfigSourceDynamicTopicConfig)
	equal(t, "synonyms", synonymsOf(config), []string{"segment.bytes=2000000 DYNAMIC_TOPIC_CONFIG", "log.segment.bytes=1073741824 DEFAULT_CONFIG"})

	request.IncludeSynonyms, request.IncludeDocumentation = false, true
	config = only(t, r.describeWith(t, request).Configs)
	equal(t, "synonyms", synonymsOf(config), nil)
	equal(t, "has documentation", config.Documentation != nil && *config.Documentation != "", true)

	request.Resources[0].ConfigNames = []string{}
	equal(t, "configs for an empty list", len(r.describeWith(t, request).Configs), len(topicDefaults))
}

func TestDescribeConfigsErrors(t *testing.T) {
	t.Parallel()
	for r, want := range map[resource]*kerr.Error{
		topicResource(uniqueName(t)):           kerr.UnknownTopicOrPartition,
		topicResource("not a name"):            kerr.InvalidTopicException,
		brokerResource(999):                    kerr.InvalidRequest,
		{kmsg.ConfigResourceTypeBroker, "one"}: kerr.InvalidRequest,
		{99, "unknown type"}:                   kerr.InvalidRequest,
	} {
		result := r.describeWith(t, r.describeRequest(4))
		wantCode(t, r.name, result.ErrorCode, want)
		equal(t, r.name+": configs", len(result.Configs), 0)
	}
}

func TestDescribedConfigsCanBeWrittenBack(t *testing.T) {
	eachVersion(t, kmsg.AlterConfigs, func(t *testing.T, version int16) {
		r := topicResource(newPartition(t, "retention.ms=1000000").topic)
		var configs []string
		want := map[string]string{}
		for name, config := range r.configs(t) {
			configs, want[name] = append(configs, name+"="+*config.Value), *config.Value
		}
		mustSucceed(t, "alter configs", r.replace(t, version, false, configs...).ErrorCode)
		r.awaitOverrides(t, "the altered topic", want)
		equal(t, "a copy of the topic", topicResource(newPartition(t, configs...).topic).overrides(t), want)
	})
}

func TestAlterConfigsReplacesAllOverrides(t *testing.T) {
	eachVersion(t, kmsg.AlterConfigs, func(t *testing.T, version int16) {
		r := topicResource(newPartition(t, "retention.ms=1000000", "segment.ms=1000000").topic)
		result := r.replace(t, version, false, "segment.ms=2000000", "retention.bytes=5")
		equal(t, "the answer", result, kmsg.AlterConfigsResponseResource{ResourceType: r.kind, ResourceName: r.name})
		want := map[string]string{"segment.ms": "2000000", "retention.bytes": "5"}
		r.awaitOverrides(t, "overrides", want)

		wantCode(t, "only validating", r.replace(t, version, true, "segment.ms=3000000").ErrorCode, nil)
		wantCode(t, "a bad value", r.replace(t, version, false, "retention.bytes=6", "segment.ms=soon").ErrorCode, kerr.InvalidConfig)
		wantCode(t, "an unknown name", r.replace(t, version, true, "segment.mss=1").ErrorCode, kerr.InvalidConfig)
		wantCode(t, "a null value", r.replace(t, version, false, "segment.ms").ErrorCode, kerr.InvalidRequest)
		wantCode(t, "a name twice", r.replace(t, version, false, "segment.ms=1", "segment.ms=2").ErrorCode, kerr.InvalidRequest)
		wantCode(t, "an unknown topic", topicResource(uniqueName(t)).replace(t, version, false, "segment.ms=1").ErrorCode, kerr.UnknownTopicOrPartition)
		settle(t)
		equal(t, "overrides afterwards", r.overrides(t), want)

		mustSucceed(t, "no configs", r.replace(t, version, false).ErrorCode)
		r.awaitOverrides(t, "overrides", map[string]string{})
	})
}

func TestIncrementalAlterConfigs(t *testing.T) {
	eachVersion(t, kmsg.IncrementalAlterConfigs, func(t *testing.T, version int16) {
		r := topicResource(newPartition(t, "retention.ms=1000000", "segment.ms=1000000").topic)
		want := map[string]string{"segment.ms": "1000000", "retention.bytes": "5"}
		step := func(changes ...change) {
			t.Helper()
			result := r.alterWith(t, r.alterRequest(version, changes...))
			equal(t, "the answer", result, kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.kind, ResourceName: r.name})
			r.awaitOverrides(t, "overrides", want)
		}
		step(set("retention.bytes=5"), unset("retention.ms"), unset("flush.ms"))
		want["cleanup.policy"] = "delete,compact" // a list starts from its default
		step(add("cleanup.policy=compact"))
		step(add("cleanup.policy=compact,delete"))
		want["cleanup.policy"] = "compact"
		step(subtract("cleanup.policy=delete"))

		dryRun := r.alterRequest(version, set("retention.bytes=6"))
		dryRun.ValidateOnly = true
		wantCode(t, "only validating", r.alterWith(t, dryRun).ErrorCode, nil)
		settle(t)
		equal(t, "overrides afterwards", r.overrides(t), want)
	})
}

func TestIncrementalAlterConfigsIsAllOrNothing(t *testing.T) {
	t.Parallel()
	r, good := topicResource(newPartition(t).topic), set("retention.bytes=5")
	for name, c := range map[string]struct {
		bad  change
		want *kerr.Error
	}{
		"a bad value":          {set("segment.ms=soon"), kerr.InvalidConfig},
		"an unknown name":      {set("segment.mss=1"), kerr.InvalidConfig},
		"a null value":         {set("segment.ms"), kerr.InvalidRequest},
		"a name twice":         {unset("retention.bytes"), kerr.InvalidRequest},
		"adding to a number":   {add("segment.ms=1"), kerr.InvalidConfig},
		"taking from a number": {subtract("segment.ms=1"), kerr.InvalidConfig},
		"adding a bad item":    {add("cleanup.policy=shred"), kerr.InvalidConfig},
	} {
		result := r.alterWith(t, r.alterRequest(1, good, c.bad))
		wantCode(t, name, result.ErrorCode, c.want)
		wantMessage(t, result.ErrorMessage)
	}
	wantCode(t, "an unknown topic", topicResource(uniqueName(t)).alter(t, good), kerr.UnknownTopicOrPartition)
	wantCode(t, "an unknown type", resource{99, r.name}.alter(t, good), kerr.InvalidRequest)

	twice := r.alterRequest(1, good)
	twice.Resources = slices.Repeat(twice.Resources, 2)
	var codes []string
	for _, result := range call[*kmsg.IncrementalAlterConfigsResponse](t, r.addr(t), twice).Resources {
		codes = append(codes, codeName(result.ErrorCode))
	}
	equal(t, "a resource twice", slices.Compact(codes), []string{"INVALID_REQUEST"})
	settle(t)
	equal(t, "overrides afterwards", r.overrides(t), map[string]string{})
}

func TestTopicConfigValuesAreChecked(t *testing.T) {
	t.Parallel()
	// Each entry holds the configs of one topic, separated by semicolons.
	accepted := []string{
		"cleanup.policy=compact,delete", "cleanup.policy=delete, compact", "cleanup.policy=", "compression.type=uncompressed",
		"compression.gzip.level=9", "compression.lz4.level=17", "compression.zstd.level=-5", "retention.ms=-1", "retention.ms=0",
		"retention.bytes=-5", "retention.ms= 5 ", "segment.bytes=1048576", "segment.ms=1", "max.message.bytes=0", "preallocate=TRUE",
		"min.cleanable.dirty.ratio=1", "min.cleanable.dirty.ratio=1e-2", "flush.messages=1", "unclean.leader.election.enable=true",
		"leader.replication.throttled.replicas=*", "follower.replication.throttled.replicas=0:1,1:2", "message.timestamp.after.max.ms=0",
	}
	refused := []string{
		"cleanup.policy=shred", "cleanup.policy=Compact", "compression.type=none", "compression.type=GZIP", "compression.gzip.level=0",
		"compression.gzip.level=10", "compression.lz4.level=18", "compression.zstd.level=23", "retention.ms=-2", "retention.ms=",
		"retention.ms=1.5", "retention.ms=9223372036854775808", "segment.bytes=1048575", "segment.bytes=2147483648", "segment.ms=0",
		"max.message.bytes=-1", "preallocate=yes", "min.cleanable.dirty.ratio=1.1", "min.insync.replicas=0", "flush.messages=0",
		"delete.retention.ms=-1", "max.compaction.lag.ms=0", "message.timestamp.type=createtime", "message.timestamp.before.max.ms=-1",
		"leader.replication.throttled.replicas=all", "min.compaction.lag.ms=10;max.compaction.lag.ms=5", "remote.storage.enable=true",
		"message.format.version=3.0", "message.downconversion.enable=true", "log.retention.ms=1",
	}
	request, configs := createRequest(7), map[string]string{}
	request.ValidateOnly = true
	for _, entry := range slices.Concat(accepted, refused) {
		asked := topicSpec(t, 1, strings.Split(entry, ";")...)
		request.Topics, configs[asked.Topic] = append(request.Topics, asked), entry
	}
	results := byTopic(createTopics(t, request))
	equal(t, "topics answered", slices.Sorted(maps.Keys(results)), slices.Sorted(maps.Keys(configs)))
	for topic, entry := range configs {
		var want *kerr.Error
		if slices.Contains(refused, entry) {
			want = kerr.InvalidConfig
		}
		wantCode(t, entry, results[topic].ErrorCode, want)
	}
}

func TestAlteredConfigsTakeEffect(t *testing.T) {
	t.Parallel()
	p, large := newPartition(t), values(strings.Repeat("x", 2000))
	p.append(t, large)
	p.configure(t, "max.message.bytes=1000")
	wantRefused(t, p.produce(t, large), kerr.MessageTooLarge)
	p.configure(t, "message.timestamp.type=LogAppendTime")
	equal(t, "has an append time", p.produce(t, values("x")).LogAppendTime > recent, true)
}
