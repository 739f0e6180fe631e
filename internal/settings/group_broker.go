package settings

import (
	"errors"
	"strings"
	"time"
)

// GroupProtocols holds the broker settings of consumer and share groups that no group can override.
type GroupProtocols struct {
	ConsumerGroupMaxSize   int
	ConsumerGroupAssignors []string // uniform or range; the default comes first
	// Whether a group with members may change from the classic protocol, and to it.
	ConsumerGroupUpgrade, ConsumerGroupDowngrade bool

	ShareGroupMaxSize int
	ShareMaxSessions  int

	ShareTopicPartitions        int32
	ShareTopicReplicationFactor int16
	ShareTopicSegmentBytes      int32
	ShareWriteTimeout           time.Duration
}

var groupProtocolSettings = []typedSetting{
	{definition{"group.consumer.assignors", typeList, "uniform,range", areAssignors, "The assignors that consumer groups may use. The first is the default."},
		atStart, func(b *Broker, v value) {
			for _, name := range SplitList(string(v)) {
				b.ConsumerGroupAssignors = append(b.ConsumerGroupAssignors, assignorNames[name])
			}
		}},
	{definition{"group.consumer.max.size", typeInt, maxInt, atLeast(1), "The most members in a consumer group."},
		atStart, func(b *Broker, v value) { b.ConsumerGroupMaxSize = int(v.int64()) }},
	{definition{"group.consumer.migration.policy", typeString, "bidirectional", inAnyCase(oneOf("bidirectional", "upgrade", "downgrade", "disabled")), "Which way a group with members may change between the classic and the consumer protocol: bidirectional, upgrade, downgrade or disabled."},
		atStart, func(b *Broker, v value) {
			policy := strings.ToLower(string(v))
			b.ConsumerGroupUpgrade = policy == "bidirectional" || policy == "upgrade"
			b.ConsumerGroupDowngrade = policy == "bidirectional" || policy == "downgrade"
		}},
	{definition{"group.share.max.share.sessions", typeInt, "2000", atLeast(1), "The most share sessions on a broker."},
		atStart, func(b *Broker, v value) { b.ShareMaxSessions = int(v.int64()) }},
	{definition{"group.share.max.size", typeInt, "200", between(1, 1000), "The most members in a share group."},
		atStart, func(b *Broker, v value) { b.ShareGroupMaxSize = int(v.int64()) }},
	{definition{"share.coordinator.state.topic.num.partitions", typeInt, "50", atLeast(1), "The partitions that __share_group_state is created with."},
		atStart, func(b *Broker, v value) { b.ShareTopicPartitions = v.int32() }},
	{definition{"share.coordinator.state.topic.replication.factor", typeShort, "3", atLeast(1), "The most replicas that __share_group_state gets."},
		atStart, func(b *Broker, v value) { b.ShareTopicReplicationFactor = int16(v.int64()) }},
	{definition{"share.coordinator.state.topic.segment.bytes", typeInt, "104857600", atLeast(1), "The segment size that __share_group_state is created with."},
		atStart, func(b *Broker, v value) { b.ShareTopicSegmentBytes = v.int32() }},
	{definition{"share.coordinator.write.timeout.ms", typeInt, "5000", atLeast(1), "How long saving a share group's progress may take."},
		atStart, func(b *Broker, v value) { b.ShareWriteTimeout = v.millis() }},
}

// assignorNames also holds the class names that Kafka's files may have.
var assignorNames = map[string]string{
	"uniform": "uniform", "org.apache.kafka.coordinator.group.assignor.UniformAssignor": "uniform",
	"range": "range", "org.apache.kafka.coordinator.group.assignor.RangeAssignor": "range",
}

func areAssignors(v value) error {
	for name := range strings.SplitSeq(string(v), ",") {
		if assignorNames[name] == "" {
			return errors.New("it must list uniform, range or both")
		}
	}
	return nil
}

func inAnyCase(check limit) limit {
	return func(v value) error { return check(value(strings.ToLower(string(v)))) }
}

// groupBrokerSettings returns the broker settings of consumer and share groups.
func groupBrokerSettings() []*brokerSetting {
	var all []*brokerSetting
	for _, setting := range groupProtocolSettings {
		all = append(all, &brokerSetting{definition: setting.definition, dynamic: setting.dynamic})
	}
	for _, config := range groupConfigs {
		if config.bounds == nil {
			continue
		}
		add := func(name, fallback, role string, dynamic bool) {
			doc := "The " + role + " a group's " + config.name + ". " + config.doc
			all = append(all, &brokerSetting{definition: definition{name, config.kind, fallback, config.limit, doc}, dynamic: dynamic})
		}
		fallback, least, most := config.brokerNames()
		add(fallback, config.fallback, "default for", config.bounds.dynamic)
		add(least, config.bounds.least, "lowest value of", atStart)
		add(most, config.bounds.most, "highest value of", atStart)
	}
	return all
}

func (b *Broker) resolveGroups() {
	for i := range groupProtocolSettings {
		groupProtocolSettings[i].apply(b, b.inForce(&groupProtocolSettings[i].definition))
	}
	for i := range groupConfigs {
		if config := &groupConfigs[i]; config.apply != nil {
			config.apply(&b.groupDefaults, b.groupDefault(config))
		}
	}
}

// validateGroupDefaults checks the default of each group config against its bounds.
func (b *Broker) validateGroupDefaults() error {
	for i := range groupConfigs {
		config := &groupConfigs[i]
		if config.bounds == nil {
			continue
		}
		fallback, least, most := config.brokerNames()
		if b.setting(least).int64() > b.setting(most).int64() {
			return errors.New(least + " must not exceed " + most)
		}
		if err := b.checkBounds(config, fallback, b.setting(fallback)); err != nil {
			return err
		}
	}
	return b.groupDefaults.checkHeartbeats("group.")
}
