package settings

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// Topic holds the configs in force for one topic.
type Topic struct {
	Delete, Compact      bool  // the parts of cleanup.policy; without Delete, retention removes nothing
	RetentionMs          int64 // negative: no limit
	RetentionBytes       int64 // negative: no limit
	SegmentMs            int64
	SegmentBytes         int32
	MaxMessageBytes      int32
	MaxDecompressedBytes int32
	MinInSyncReplicas    int32
	LogAppendTime        bool
	Compression          string // producer, uncompressed, gzip, snappy, lz4 or zstd
	TimestampBeforeMaxMs int64
	TimestampAfterMaxMs  int64

	DeleteRetentionMs                      int64
	MinCompactionLagMs, MaxCompactionLagMs int64
	MinDirtyRatio                          float64
}

// RollMs is how much later than a segment's first record one must be to start a new segment.
func (t *Topic) RollMs() int64 {
	if t.Compact {
		return min(t.SegmentMs, t.MaxCompactionLagMs)
	}
	return t.SegmentMs
}

// topicConfig is one row of the catalogue of topic configs.
type topicConfig struct {
	definition
	// synonym is the broker setting, in the same unit, that supplies the default.
	synonym string
	// apply is nil for a config that is stored and described but changes nothing here.
	apply func(*Topic, value)
}

// internalSegmentBytes lets tests use segments under segment.bytes' minimum.
// As in Kafka, it is described only where it is set.
const internalSegmentBytes = "internal.segment.bytes"

// topicConfigs lists every topic config of Kafka 4.4. Rows apply in order.
var topicConfigs = []topicConfig{
	{definition{"cleanup.policy", typeList, "delete", each(oneOf("compact", "delete")), "With delete, retention removes old segments. With compact, older records of each key are removed."},
		"log.cleanup.policy", func(t *Topic, v value) {
			policies := SplitList(string(v))
			t.Delete, t.Compact = slices.Contains(policies, "delete"), slices.Contains(policies, "compact")
		}},
	{definition{"compression.type", typeString, "producer", oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"), "The codec that batches are stored in; producer keeps the one they came in."},
		"compression.type", func(t *Topic, v value) { t.Compression = string(v) }},
	{definition{"delete.retention.ms", typeLong, "86400000", atLeast(0), "How long compaction keeps a tombstone or a transaction marker after it has removed the records before it."},
		"log.cleaner.delete.retention.ms", func(t *Topic, v value) { t.DeleteRetentionMs = v.int64() }},
	{definition{"max.compaction.lag.ms", typeLong, maxLong, atLeast(1), "The age at which a record is due for compaction, even in the last segment or under the dirty ratio."},
		"log.cleaner.max.compaction.lag.ms", func(t *Topic, v value) { t.MaxCompactionLagMs = v.int64() }},
	{definition{"max.decompressed.message.bytes", typeInt, "2147483639", between(1, 2147483639), "The most that one record of a compressed batch may inflate to."},
		"max.decompressed.message.bytes", func(t *Topic, v value) { t.MaxDecompressedBytes = v.int32() }},
	{definition{"max.message.bytes", typeInt, "1048588", atLeast(0), "The largest batch accepted, after compression."},
		"message.max.bytes", func(t *Topic, v value) { t.MaxMessageBytes = v.int32() }},
	{definition{"message.timestamp.after.max.ms", typeLong, "3600000", atLeast(0), "How far ahead of the broker's clock a record's time may be."},
		"log.message.timestamp.after.max.ms", func(t *Topic, v value) { t.TimestampAfterMaxMs = v.int64() }},
	{definition{"message.timestamp.before.max.ms", typeLong, maxLong, atLeast(0), "How far behind the broker's clock a record's time may be."},
		"log.message.timestamp.before.max.ms", func(t *Topic, v value) { t.TimestampBeforeMaxMs = v.int64() }},
	{definition{"message.timestamp.type", typeString, "CreateTime", oneOf("CreateTime", "LogAppendTime"), "Whether records carry the producer's time or the broker's."},
		"log.message.timestamp.type", func(t *Topic, v value) { t.LogAppendTime = v == "LogAppendTime" }},
	{definition{"min.cleanable.dirty.ratio", typeDouble, "0.5", between(0, 1), "The share of a partition's full segments, not yet compacted, above which it is."},
		"log.cleaner.min.cleanable.ratio", func(t *Topic, v value) { t.MinDirtyRatio = v.float64() }},
	{definition{"min.compaction.lag.ms", typeLong, "0", atLeast(0), "The age before which compaction leaves a record alone."},
		"log.cleaner.min.compaction.lag.ms", func(t *Topic, v value) { t.MinCompactionLagMs = v.int64() }},
	{definition{"min.insync.replicas", typeInt, "1", atLeast(1), "The replicas that must be caught up for an acks=all write."},
		"min.insync.replicas", func(t *Topic, v value) { t.MinInSyncReplicas = v.int32() }},
	{definition{"retention.bytes", typeLong, "-1", nil, "The size of a partition above which old segments go; -1 for no limit."},
		"log.retention.bytes", func(t *Topic, v value) { t.RetentionBytes = v.int64() }},
	{definition{"retention.ms", typeLong, "604800000", atLeast(-1), "The age at which segments go; -1 for never."},
		"log.retention.ms", func(t *Topic, v value) { t.RetentionMs = v.int64() }},
	{definition{"segment.bytes", typeInt, "1073741824", atLeast(1 << 20), "The size at which a new segment starts."},
		"log.segment.bytes", func(t *Topic, v value) { t.SegmentBytes = v.int32() }},
	{definition{internalSegmentBytes, typeInt, noDefault, atLeast(1), "Replaces segment.bytes, without its minimum. For tests."},
		"", func(t *Topic, v value) { t.SegmentBytes = v.int32() }},
	{definition{"segment.ms", typeLong, "604800000", atLeast(1), "The age at which a new segment starts."},
		"log.roll.ms", func(t *Topic, v value) { t.SegmentMs = v.int64() }},

	{definition{"compression.gzip.level", typeInt, "-1", between(1, 9).orExactly("-1"), fixedLevel}, "compression.gzip.level", nil},
	{definition{"compression.lz4.level", typeInt, "9", between(1, 17), fixedLevel}, "compression.lz4.level", nil},
	{definition{"compression.zstd.level", typeInt, "3", between(-131072, 22), fixedLevel}, "compression.zstd.level", nil},
	{definition{"errors.deadletterqueue.group.enable", typeBoolean, "false", nil, "No effect: there are no dead-letter queues."}, "", nil},
	{definition{"file.delete.delay.ms", typeLong, "60000", atLeast(0), "No effect: a removed segment goes once nothing reads it."}, "log.segment.delete.delay.ms", nil},
	{definition{"flush.messages", typeLong, maxLong, atLeast(1), alwaysSynced}, "log.flush.interval.messages", nil},
	{definition{"flush.ms", typeLong, maxLong, atLeast(0), alwaysSynced}, "log.flush.interval.ms", nil},
	{definition{"follower.replication.throttled.replicas", typeList, "", throttledReplicas, noThrottle}, "", nil},
	{definition{"index.interval.bytes", typeInt, "4096", atLeast(0), ownIndexes}, "log.index.interval.bytes", nil},
	{definition{"leader.replication.throttled.replicas", typeList, "", throttledReplicas, noThrottle}, "", nil},
	{definition{"local.retention.bytes", typeLong, "-2", atLeast(-2), noTiers}, "log.local.retention.bytes", nil},
	{definition{"local.retention.ms", typeLong, "-2", atLeast(-2), noTiers}, "log.local.retention.ms", nil},
	{definition{"preallocate", typeBoolean, "false", nil, "No effect: segments grow as they are written."}, "log.preallocate", nil},
	{definition{"remote.copy.lag.bytes", typeLong, "-1", atLeast(-1), noTiers}, "log.remote.copy.lag.bytes", nil},
	{definition{"remote.copy.lag.ms", typeLong, "0", atLeast(-1), noTiers}, "log.remote.copy.lag.ms", nil},
	{definition{"remote.log.copy.disable", typeBoolean, "false", nil, noTiers}, "", nil},
	{definition{"remote.log.delete.on.disable", typeBoolean, "false", nil, noTiers}, "", nil},
	{definition{"remote.storage.enable", typeBoolean, "false", tiersStayOff, noTiers}, "", nil},
	{definition{"segment.index.bytes", typeInt, "10485760", atLeast(4), ownIndexes}, "log.index.size.max.bytes", nil},
	{definition{"segment.jitter.ms", typeLong, "0", atLeast(0), "No effect: segments start without a random delay."}, "log.roll.jitter.ms", nil},
	{definition{"unclean.leader.election.enable", typeBoolean, "false", nil, "No effect: a leader always has every acknowledged record."}, "unclean.leader.election.enable", nil},
}

const (
	alwaysSynced = "No effect: every acknowledged write is already on disk."
	fixedLevel   = "No effect: the broker compresses at the codec's default level."
	noThrottle   = "No effect: replication is not throttled by partition."
	noTiers      = "No effect: there is no tiered storage."
	ownIndexes   = "No effect: the broker sizes its indexes itself."
)

var topicConfigsByName = func() map[string]*topicConfig {
	index := make(map[string]*topicConfig, len(topicConfigs))
	for i := range topicConfigs {
		index[topicConfigs[i].name] = &topicConfigs[i]
	}
	return index
}()

var replicaPairs = regexp.MustCompile(`^(\*|([0-9]+:[0-9]+)?(,([0-9]+:[0-9]+)?)*)$`)

func throttledReplicas(v value) error {
	if !replicaPairs.MatchString(string(v)) {
		return errors.New("it must be * or a list of PARTITION:BROKER")
	}
	return nil
}

func tiersStayOff(v value) error {
	if v.bool() {
		return errors.New("this broker has no tiered storage")
	}
	return nil
}

// Topic resolves a topic's validated overrides over this broker's defaults.
func (b *Broker) Topic(overrides Values) *Topic {
	topic := b.topicDefaults
	if len(overrides) == 0 {
		return &topic
	}
	for i := range topicConfigs {
		config := &topicConfigs[i]
		if text, set := overrides[config.name]; set && config.apply != nil {
			if v, err := config.parse(text); err == nil {
				config.apply(&topic, v)
			}
		}
	}
	return &topic
}

// ValidateTopic checks the whole set of a topic's overrides.
func ValidateTopic(overrides Values) error {
	parsed := make(map[string]value, len(overrides))
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		config, known := topicConfigsByName[name]
		if !known {
			return unknownTopicConfig(name)
		}
		v, err := config.parse(overrides[name])
		if err != nil {
			return err
		}
		parsed[name] = v
	}
	if most, set := parsed["max.compaction.lag.ms"]; set && parsed["min.compaction.lag.ms"].int64() > most.int64() {
		return errors.New("min.compaction.lag.ms must not exceed max.compaction.lag.ms")
	}
	return nil
}

func unknownTopicConfig(name string) error {
	hint := DidYouMean(name, slices.Collect(maps.Keys(topicConfigsByName)))
	for _, config := range topicConfigs {
		if config.synonym == name && name != "" {
			hint = "; on a topic it is called " + config.name
		}
	}
	return fmt.Errorf("unknown topic config %.100q%s", name, hint)
}
