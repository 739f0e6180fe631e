package settings

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestCatalogueIsConsistent(t *testing.T) {
	check := func(d *definition) {
		if d.doc == "" {
			t.Errorf("%s has no description", d.name)
		}
		if v, err := d.parse(d.fallback); d.fallback != noDefault && (err != nil || string(v) != d.fallback) {
			t.Errorf("the default %q of %s parses to %q, %v", d.fallback, d.name, v, err)
		}
	}
	for _, config := range topicConfigs {
		check(&config.definition)
		if saysNoEffect := strings.HasPrefix(config.doc, "No effect"); saysNoEffect != (config.apply == nil) {
			t.Errorf("the description of %s is wrong about its effect: %s", config.name, config.doc)
		}
	}
	for _, setting := range brokerSettings {
		check(&setting.definition)
	}
	for name, setting := range foreignSettings {
		if setting.dynamic && (setting.kind == 0 || isSecuritySetting(name)) {
			t.Errorf("%s cannot be stored and described", name)
		}
	}
}

func TestDefaultsAreKafkas(t *testing.T) {
	b := Resolve(nil, nil, nil)
	want := Topic{
		Delete: true, RetentionMs: 604800000, RetentionBytes: -1, SegmentMs: 604800000, SegmentBytes: 1 << 30,
		MaxMessageBytes: 1048588, MaxDecompressedBytes: 2147483639, MinInSyncReplicas: 1, Compression: "producer",
		TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: 3600000,
		DeleteRetentionMs: 86400000, MaxCompactionLagMs: math.MaxInt64, MinDirtyRatio: 0.5,
	}
	if got := *b.Topic(nil); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if b.DefaultReplicationFactor != 0 || b.OffsetsTopicReplicationFactor != 0 || !b.AutoCreateTopics || b.OffsetsRetention != 7*24*time.Hour {
		t.Errorf("got %+v", b)
	}
}

func TestRetentionResolves(t *testing.T) {
	const ms, minutes, hours = "log.retention.ms", "log.retention.minutes", "log.retention.hours"
	for _, test := range []struct {
		static, clusterDefault, perBroker, topic Values
		want                                     int64
	}{
		{static: Values{hours: "2"}, want: 7200000},
		{static: Values{hours: "2", minutes: "2"}, want: 120000},
		{static: Values{hours: "2", minutes: "2", ms: "2"}, want: 2},
		{static: Values{hours: "-1"}, want: -1},
		{static: Values{hours: maxInt}, want: math.MaxInt32 * 3600000},
		{static: Values{ms: "1"}, clusterDefault: Values{ms: "2"}, want: 2},
		{clusterDefault: Values{ms: "2"}, perBroker: Values{ms: "3"}, want: 3},
		{perBroker: Values{ms: "3"}, topic: Values{"retention.ms": " 4"}, want: 4},
	} {
		b := Resolve(test.static, test.clusterDefault, test.perBroker)
		described := entry(t, b.DescribeTopic(test.topic), "retention.ms")
		if got := b.Topic(test.topic).RetentionMs; got != test.want || *described.Value != fmt.Sprint(got) {
			t.Errorf("%+v: %d is in force and %s is described", test, got, *described.Value)
		}
	}
}

func TestHugeDurationsSaturate(t *testing.T) {
	b := Resolve(Values{"connections.max.idle.ms": maxLong, "offsets.retention.minutes": maxInt}, nil, nil)
	if century := 100 * 365 * 24 * time.Hour; b.ConnectionMaxIdle < century || b.OffsetsRetention < century {
		t.Errorf("got %v and %v", b.ConnectionMaxIdle, b.OffsetsRetention)
	}
}

func entry(t *testing.T, entries []Entry, name string) Entry {
	t.Helper()
	at := slices.IndexFunc(entries, func(e Entry) bool { return e.Name == name })
	if at < 0 {
		t.Fatalf("%s is not described", name)
	}
	return entries[at]
}

func origins(e Entry) string {
	var parts []string
	for _, origin := range e.Origins {
		parts = append(parts, fmt.Sprintf("%s %s=%s", origin.Source, origin.Name, *origin.Value))
	}
	return strings.Join(parts, ", ")
}

func TestOriginsRunFromStrongestToDefault(t *testing.T) {
	b := Resolve(Values{"log.retention.hours": "1"}, Values{"log.retention.ms": "2"}, Values{"log.retention.ms": "3"})
	const inherited = "DYNAMIC_BROKER_CONFIG log.retention.ms=3, DYNAMIC_DEFAULT_BROKER_CONFIG log.retention.ms=2, " +
		"STATIC_BROKER_CONFIG log.retention.hours=1, DEFAULT_CONFIG log.retention.hours=168"
	for want, described := range map[string]Entry{
		"DYNAMIC_TOPIC_CONFIG retention.ms=4, " + inherited: entry(t, b.DescribeTopic(Values{"retention.ms": "4"}), "retention.ms"),
		inherited: entry(t, b.Describe(), "log.retention.ms"),
		"DYNAMIC_DEFAULT_BROKER_CONFIG log.retention.ms=2": entry(t, b.DescribeClusterDefault(), "log.retention.ms"),
		"": entry(t, b.Describe(), "log.retention.minutes"),
	} {
		if got := origins(described); got != want {
			t.Errorf("%s: got %s, want %s", described.Name, got, want)
		}
	}
}

func TestUnknownDynamicSettingsAreNeverShown(t *testing.T) {
	b := Resolve(nil, Values{"plugin.token": "hunter2"}, nil)
	for _, entries := range [][]Entry{b.Describe(), b.DescribeClusterDefault()} {
		if e := entry(t, entries, "plugin.token"); !e.Sensitive || e.Value != nil || e.Origins[0].Value != nil {
			t.Errorf("got %+v", e)
		}
	}
}

func TestValidation(t *testing.T) {
	for _, test := range []struct {
		validate func(Values) error
		values   Values
		want     string // empty when valid
	}{
		{ValidateTopic, Values{"cleanup.policy": "compact, delete", "preallocate": "TRUE", "compression.gzip.level": "-1"}, ""},
		{ValidateTopic, Values{"cleanup.policy": "", "leader.replication.throttled.replicas": "0:1, 1:2"}, ""},
		{ValidateTopic, Values{"cleanup.policy": "compact,shred"}, "one of compact, delete"},
		{ValidateTopic, Values{"retention.ms": "7d"}, "whole number"},
		{ValidateTopic, Values{"retention.ms": "-2"}, "at least -1"},
		{ValidateTopic, Values{"segment.bytes": "2147483648"}, "32 bits"},
		{ValidateTopic, Values{"compression.gzip.level": "0"}, "from 1 to 9, or -1"},
		{ValidateTopic, Values{"min.cleanable.dirty.ratio": "NaN"}, "a number"},
		{ValidateTopic, Values{"leader.replication.throttled.replicas": "*,0:1"}, "PARTITION:BROKER"},
		{ValidateTopic, Values{"remote.storage.enable": "true"}, "no tiered storage"},
		{ValidateTopic, Values{"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"}, "must not exceed"},
		{ValidateTopic, Values{"retension.ms": "1"}, "did you mean retention.ms?"},
		{ValidateTopic, Values{"log.segment.bytes": "1"}, "it is called segment.bytes"},
		{ValidateDynamic, Values{"message.max.bytes": "5", "log.cleaner.threads": "2", "plugin.token": "x"}, ""},
		{ValidateDynamic, Values{"log.cleaner.threads": "two"}, "whole number"},
		{ValidateDynamic, Values{"log.retention.hours": "1"}, "while the broker runs"},
		{ValidateDynamic, Values{"listeners": "SSL://:1"}, "while the broker runs"},
		{ValidateDynamic, Values{"listener.name.a.ssl.key.password": "x"}, "read again when their files change"},
		{ValidateDynamic, Values{"plugin.token": strings.Repeat("x", MaxValueBytes+1)}, "longer than"},
	} {
		err := test.validate(test.values)
		if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%.80v: got %v, want %q", test.values, err, test.want)
		}
	}
}

func TestListsStartFromWhatIsInForce(t *testing.T) {
	b := Resolve(Values{"log.cleanup.policy": "compact"}, nil, nil)
	if items, err := b.TopicList(nil, "cleanup.policy"); err != nil || !slices.Equal(items, []string{"compact"}) {
		t.Errorf("got %q, %v", items, err)
	}
	if _, err := b.TopicList(nil, "retention.ms"); err == nil {
		t.Error("retention.ms passes for a list")
	}
}

// What is described for a valid config is valid too, and means the same.
func FuzzTopicConfig(f *testing.F) {
	for i, config := range topicConfigs {
		f.Add(uint8(i), " "+config.fallback)
	}
	b := Resolve(nil, nil, nil)
	f.Fuzz(func(t *testing.T, row uint8, text string) {
		name := topicConfigs[int(row)%len(topicConfigs)].name
		given := Values{name: text}
		if ValidateTopic(given) != nil {
			return
		}
		described := Values{name: *entry(t, b.DescribeTopic(given), name).Value}
		if err := ValidateTopic(described); err != nil || *b.Topic(described) != *b.Topic(given) {
			t.Fatalf("%q is described as %q: %v", given, described, err)
		}
	})
}
