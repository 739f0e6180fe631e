package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Group holds the configs in force for one group. Classic groups have none.
type Group struct {
	ConsumerSessionTimeout     time.Duration
	ConsumerHeartbeatInterval  time.Duration
	ConsumerAssignmentInterval time.Duration

	ShareSessionTimeout     time.Duration
	ShareHeartbeatInterval  time.Duration
	ShareAssignmentInterval time.Duration
	ShareRecordLockDuration time.Duration
	ShareDeliveryCountLimit int16
	ShareMaxRecordLocks     int
	ShareReset              OffsetReset
	ShareReadCommitted      bool
	ShareRenewEnabled       bool
}

// groupConfig is one row of the catalogue of group configs.
type groupConfig struct {
	definition
	// bounds is nil for a config with no broker settings.
	bounds *groupBounds
	// apply is nil for a config that is stored and described but changes nothing here.
	apply func(*Group, value)
}

// groupBounds describes the three broker settings of a config KIND.NAME: group.KIND.NAME is its
// default, and group.KIND.min.NAME and group.KIND.max.NAME bound it.
type groupBounds struct {
	least, most string
	dynamic     bool // of the default
}

// groupConfigs lists the group configs that Kafka 4.4 describes.
var groupConfigs = []groupConfig{
	{definition{"consumer.assignment.interval.ms", typeInt, "1000", atLeast(0), "The least time between two assignments of a consumer group."},
		&groupBounds{"0", "15000", anyTime}, func(g *Group, v value) { g.ConsumerAssignmentInterval = v.millis() }},
	{definition{"consumer.heartbeat.interval.ms", typeInt, "5000", atLeast(1), "How often the members of a consumer group send heartbeats."},
		&groupBounds{"5000", "15000", atStart}, func(g *Group, v value) { g.ConsumerHeartbeatInterval = v.millis() }},
	{definition{"consumer.session.timeout.ms", typeInt, "45000", atLeast(1), "How long a silent member stays in a consumer group."},
		&groupBounds{"45000", "60000", atStart}, func(g *Group, v value) { g.ConsumerSessionTimeout = v.millis() }},
	{definition{"share.assignment.interval.ms", typeInt, "1000", atLeast(0), "The least time between two assignments of a share group."},
		&groupBounds{"0", "15000", anyTime}, func(g *Group, v value) { g.ShareAssignmentInterval = v.millis() }},
	{definition{"share.auto.offset.reset", typeString, "latest", isOffsetReset, "Where a share group starts in a partition: earliest, latest, or a time ago, as in by_duration:P1DT12H."},
		nil, func(g *Group, v value) { g.ShareReset, _ = parseOffsetReset(v) }},
	{definition{"share.delivery.count.limit", typeInt, "5", between(2, 25), "How many times a record is delivered before it is given up."},
		&groupBounds{"2", "10", atStart}, func(g *Group, v value) { g.ShareDeliveryCountLimit = int16(v.int64()) }},
	{definition{"share.heartbeat.interval.ms", typeInt, "5000", atLeast(1), "How often the members of a share group send heartbeats."},
		&groupBounds{"5000", "15000", atStart}, func(g *Group, v value) { g.ShareHeartbeatInterval = v.millis() }},
	{definition{"share.isolation.level", typeString, "read_uncommitted", oneOf("read_committed", "read_uncommitted"), "With read_committed, a share group skips aborted records and waits for open transactions."},
		nil, func(g *Group, v value) { g.ShareReadCommitted = v == "read_committed" }},
	{definition{"share.partition.max.record.locks", typeInt, "2000", between(100, 10000), "The most records of a partition that a share group has in flight."},
		&groupBounds{"100", "4000", atStart}, func(g *Group, v value) { g.ShareMaxRecordLocks = int(v.int64()) }},
	{definition{"share.record.lock.duration.ms", typeInt, "30000", between(1000, hour), "How long a member holds a record before another may have it."},
		&groupBounds{"15000", "60000", atStart}, func(g *Group, v value) { g.ShareRecordLockDuration = v.millis() }},
	{definition{"share.renew.acknowledge.enable", typeBoolean, "true", nil, "Whether a member may renew its lock on a record."},
		nil, func(g *Group, v value) { g.ShareRenewEnabled = v.bool() }},
	{definition{"share.session.timeout.ms", typeInt, "45000", atLeast(1), "How long a silent member stays in a share group."},
		&groupBounds{"45000", "60000", atStart}, func(g *Group, v value) { g.ShareSessionTimeout = v.millis() }},

	{definition{"errors.deadletterqueue.copy.record.enable", typeBoolean, "false", nil, noDeadLetters}, nil, nil},
	{definition{"errors.deadletterqueue.topic.name", typeString, "", deadLettersStayOff, noDeadLetters}, nil, nil},
	{definition{"streams.assignment.interval.ms", typeInt, "1000", atLeast(0), noStreamsGroups}, nil, nil},
	{definition{"streams.assignor.name", typeString, "sticky", nil, noStreamsGroups}, nil, nil},
	{definition{"streams.heartbeat.interval.ms", typeInt, "5000", atLeast(1), noStreamsGroups}, nil, nil},
	{definition{"streams.initial.rebalance.delay.ms", typeInt, "3000", atLeast(0), noStreamsGroups}, nil, nil},
	{definition{"streams.num.standby.replicas", typeInt, "0", atLeast(0), noStreamsGroups}, nil, nil},
	{definition{"streams.rack.aware.assignment.tags", typeList, "", nil, noStreamsGroups}, nil, nil},
	{definition{"streams.session.timeout.ms", typeInt, "45000", atLeast(1), noStreamsGroups}, nil, nil},
}

const (
	noDeadLetters   = "No effect: there are no dead-letter queues."
	noStreamsGroups = "No effect: there are no streams groups."
)

// deadLettersStayOff refuses a queue, because its owner would count on finding rejected records there.
func deadLettersStayOff(v value) error {
	if v != "" {
		return errors.New("this broker has no dead-letter queues")
	}
	return nil
}

var groupConfigsByName = func() map[string]*groupConfig {
	index := make(map[string]*groupConfig, len(groupConfigs))
	for i := range groupConfigs {
		index[groupConfigs[i].name] = &groupConfigs[i]
	}
	return index
}()

// brokerNames returns the broker settings of a config that has bounds.
func (c *groupConfig) brokerNames() (fallback, least, most string) {
	kind, rest, _ := strings.Cut(c.name, ".")
	return "group." + c.name, "group." + kind + ".min." + rest, "group." + kind + ".max." + rest
}

func (b *Broker) setting(name string) value { return b.inForce(&brokerSettings[name].definition) }

// groupDefault is a config's value in a group that does not set it.
func (b *Broker) groupDefault(config *groupConfig) value {
	if config.bounds == nil {
		return value(config.fallback)
	}
	fallback, _, _ := config.brokerNames()
	return b.bounded(config, b.setting(fallback))
}

// bounded brings a value within this broker's bounds, which may have narrowed since it was stored.
func (b *Broker) bounded(config *groupConfig, v value) value {
	if config.bounds == nil {
		return v
	}
	_, least, most := config.brokerNames()
	return value(strconv.FormatInt(max(b.setting(least).int64(), min(v.int64(), b.setting(most).int64())), 10))
}

func (b *Broker) checkBounds(config *groupConfig, name string, v value) error {
	if b.bounded(config, v) == v {
		return nil
	}
	_, least, most := config.brokerNames()
	return fmt.Errorf("invalid value %q for %s: it must be from %s (%s) to %s (%s)", v, name, b.setting(least), least, b.setting(most), most)
}

// Group resolves a group's validated overrides over this broker's defaults.
func (b *Broker) Group(overrides Values) Group {
	if len(overrides) == 0 {
		return b.groupDefaults
	}
	group := b.groupDefaults
	for name, text := range overrides {
		if config := groupConfigsByName[name]; config != nil && config.apply != nil {
			if v, err := config.parse(text); err == nil {
				config.apply(&group, b.bounded(config, v))
			}
		}
	}
	return group
}

// ValidateGroup checks the whole set of a group's overrides.
func (b *Broker) ValidateGroup(overrides Values) error {
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		config, known := groupConfigsByName[name]
		if !known {
			return unknownGroupConfig(name)
		}
		v, err := config.parse(overrides[name])
		if err == nil {
			err = b.checkBounds(config, name, v)
		}
		if err != nil {
			return err
		}
	}
	return b.Group(overrides).checkHeartbeats("")
}

func (g Group) checkHeartbeats(prefix string) error {
	const message = "%[1]s.heartbeat.interval.ms must be less than %[1]s.session.timeout.ms"
	switch {
	case g.ConsumerHeartbeatInterval >= g.ConsumerSessionTimeout:
		return fmt.Errorf(message, prefix+"consumer")
	case g.ShareHeartbeatInterval >= g.ShareSessionTimeout:
		return fmt.Errorf(message, prefix+"share")
	}
	return nil
}

func unknownGroupConfig(name string) error {
	hint := DidYouMean(name, slices.Collect(maps.Keys(groupConfigsByName)))
	if short := strings.TrimPrefix(name, "group."); groupConfigsByName[short] != nil {
		hint = "; on a group it is called " + short
	}
	return fmt.Errorf("unknown group config %.100q%s", name, hint)
}

// GroupList returns the items in force of a group config that is a list.
func (b *Broker) GroupList(overrides Values, name string) ([]string, error) {
	config, known := groupConfigsByName[name]
	if !known {
		return nil, unknownGroupConfig(name)
	}
	return config.items(overrides, b.groupDefault(config))
}

// DescribeGroup lists every config of a group with the given overrides, by name.
func (b *Broker) DescribeGroup(overrides Values) []Entry {
	entries := make([]Entry, 0, len(groupConfigs))
	for i := range groupConfigs {
		config := &groupConfigs[i]
		entry := Entry{Name: config.name, Value: b.groupDefault(config).orNull(), Type: config.kind, Doc: config.doc}
		if text, set := overrides[config.name]; set {
			entry.Value = b.bounded(config, value(*config.described(text))).orNull()
			entry.Origins = []Origin{{config.name, entry.Value, kmsg.ConfigSourceGroupConfig}}
		}
		source := config.name
		if config.bounds != nil {
			source, _, _ = config.brokerNames()
		}
		entry.Origins = append(entry.Origins, b.origins([]synonym{{source, 1, config.fallback}})...)
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}
