package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/inspect"
)

const (
	defaultMaxMessageBytes = 1048588
	// maxBatchBytes holds the longest line with a key as long again.
	maxBatchBytes = 64 << 20
	// minBatchBytes is the least that the client accepts.
	minBatchBytes = 512
	// framingBytes covers a batch's header and one record's lengths.
	framingBytes       = 96
	headerFramingBytes = 8
)

// produceTarget is a topic and the rules that it has for records. A broker
// refuses a whole batch without naming a line, so they are applied here first.
type produceTarget struct {
	topic      string
	partition  *number
	exists     bool
	batchBytes int
	compacted  bool
	// The furthest that a record's time may be from now, in milliseconds; 0 for no limit.
	maxBeforeMs, maxAfterMs int64
	retentionMs             int64
}

func (c *client) produceTarget(ctx context.Context, topic string, partition *number) (*produceTarget, error) {
	detail, err := c.Topic(ctx, topic)
	if err != nil && !errors.Is(err, inspect.ErrNotFound) {
		return nil, err
	}
	target := &produceTarget{topic: topic, partition: partition, exists: err == nil}
	// Both descriptions may be refused to a client that can only write. The
	// broker's checks then have to do.
	var configs kadm.ResourceConfigs
	if target.exists {
		if _, err := selectPartitions(detail, partition); err != nil {
			return nil, err
		}
		configs, _ = c.Admin.DescribeTopicConfigs(ctx, topic)
	} else if brokers, err := c.Admin.ListBrokers(ctx); err == nil && len(brokers) > 0 {
		configs, _ = c.Admin.DescribeBrokerConfigs(ctx, brokers[0].NodeID)
	}
	if configValue(configs, "auto.create.topics.enable") == "false" {
		return nil, fmt.Errorf("topic %q %w, and the broker's auto.create.topics.enable is false; see 'broker topic create'", topic, inspect.ErrNotFound)
	}
	target.learnRules(configs)
	return target, nil
}

// learnRules reads a topic's configs, or the broker's defaults for one yet to be made.
func (t *produceTarget) learnRules(configs kadm.ResourceConfigs) {
	value := func(topicName, brokerName string) string {
		if t.exists {
			return configValue(configs, topicName)
		}
		return configValue(configs, brokerName)
	}
	integer := func(topicName, brokerName string, fallback int64) int64 {
		if parsed, err := strconv.ParseInt(value(topicName, brokerName), 10, 64); err == nil {
			return parsed
		}
		return fallback
	}
	t.batchBytes = int(min(integer("max.message.bytes", "message.max.bytes", defaultMaxMessageBytes), maxBatchBytes))
	policy := value("cleanup.policy", "log.cleanup.policy")
	t.compacted = strings.Contains(policy, "compact")
	if value("message.timestamp.type", "log.message.timestamp.type") == "LogAppendTime" {
		return
	}
	t.maxBeforeMs = integer("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", 0)
	t.maxAfterMs = integer("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", 0)
	if strings.Contains(policy, "delete") {
		t.retentionMs = integer("retention.ms", "log.retention.ms", integer("", "log.retention.minutes", integer("", "log.retention.hours", 0)*60)*60_000)
	}
}

func recordBytes(record *kgo.Record) int {
	size := len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += len(header.Key) + len(header.Value) + headerFramingBytes
	}
	return size
}

func (t *produceTarget) check(record *kgo.Record) error {
	if size, limit := recordBytes(record), t.batchBytes-framingBytes; size > limit {
		return fmt.Errorf("the record has %d bytes, and the topic's max.message.bytes leaves room for %d", size, max(0, limit))
	}
	if t.compacted && record.Key == nil {
		return errors.New("the record has no key, which a compacted topic needs; see --key-field and --key")
	}
	if record.Timestamp.IsZero() {
		return nil
	}
	switch ageMs := time.Since(record.Timestamp).Milliseconds(); {
	case t.maxAfterMs > 0 && -ageMs > t.maxAfterMs:
		return fmt.Errorf("%s is further ahead than the topic's message.timestamp.after.max.ms allows (%v)", formatTime(record.Timestamp), inspect.Millis(t.maxAfterMs))
	case t.maxBeforeMs > 0 && ageMs > t.maxBeforeMs:
		return fmt.Errorf("%s is further back than the topic's message.timestamp.before.max.ms allows (%v)", formatTime(record.Timestamp), inspect.Millis(t.maxBeforeMs))
	}
	return nil
}

// expired reports whether retention may delete the record as soon as it is stored.
func (t *produceTarget) expired(record *kgo.Record) bool {
	return t.retentionMs > 0 && time.Since(record.Timestamp).Milliseconds() > t.retentionMs
}

// autoCreate has the broker make the topic, as any producer's first record would.
func (c *client) autoCreate(ctx context.Context, target *produceTarget) (kadm.TopicDetail, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = true
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &target.topic}}
	response, err := request.RequestWith(ctx, c.Kafka)
	if err == nil && len(response.Topics) == 1 {
		if code := kerr.ErrorForCode(response.Topics[0].ErrorCode); !kerr.IsRetriable(code) {
			err = code
		}
	}
	var detail kadm.TopicDetail
	if err == nil {
		detail, err = c.awaitTopic(ctx, target.topic, 1)
	}
	if err != nil {
		return detail, fmt.Errorf("topic %q does not exist, and the broker did not create it: %w; see 'broker topic create'", target.topic, inspect.Refusal(err, ""))
	}
	target.exists = true
	return detail, nil
}
