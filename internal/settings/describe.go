package settings

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is one config as clients see it.
type Entry struct {
	Name      string
	Value     *string // nil when not set, or sensitive
	Type      kmsg.ConfigType
	ReadOnly  bool
	Sensitive bool
	Doc       string
	// Origins lists the places that give it a value, strongest first.
	Origins []Origin
}

// Origin is one place that gives a config a value.
type Origin struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// Source says where the value in force comes from.
func (e *Entry) Source() kmsg.ConfigSource {
	if len(e.Origins) == 0 {
		return kmsg.ConfigSourceDefaultConfig
	}
	return e.Origins[0].Source
}

// DescribeTopic lists every config of a topic with the given overrides, by name.
func (b *Broker) DescribeTopic(overrides Values) []Entry {
	entries := make([]Entry, 0, len(topicConfigs))
	for i := range topicConfigs {
		config := &topicConfigs[i]
		entry := Entry{Name: config.name, Value: b.topicDefault(config).orNull(), Type: config.kind, Doc: config.doc}
		if text, set := overrides[config.name]; set {
			entry.Value = config.described(text)
			entry.Origins = []Origin{{config.name, entry.Value, kmsg.ConfigSourceDynamicTopicConfig}}
		} else if config.name == internalSegmentBytes {
			continue
		}
		entry.Origins = append(entry.Origins, b.origins(config.synonyms())...)
		entries = append(entries, entry)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// Describe lists this broker's settings by name: those that it knows, and any
// others that clients have set.
func (b *Broker) Describe() []Entry {
	names := slices.Collect(maps.Keys(brokerSettings))
	names = slices.AppendSeq(names, maps.Keys(b.clusterDefault))
	names = slices.AppendSeq(names, maps.Keys(b.perBroker))
	slices.Sort(names)
	var entries []Entry
	for _, name := range slices.Compact(names) {
		entries = append(entries, b.describeSetting(name))
	}
	return entries
}

// DescribeClusterDefault lists the settings that clients have set for all brokers.
func (b *Broker) DescribeClusterDefault() []Entry {
	defaults := &Broker{clusterDefault: b.clusterDefault}
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(b.clusterDefault)) {
		entry := defaults.describeSetting(name)
		entry.Origins = entry.Origins[:1]
		entries = append(entries, entry)
	}
	return entries
}

func (b *Broker) describeSetting(name string) Entry {
	setting := findBrokerSetting(name)
	if setting == nil {
		// Nothing says that an unknown setting is not a password.
		return b.describeSecret(name, 0, "")
	}
	if setting.kind == typePassword {
		return b.describeSecret(name, setting.kind, setting.doc)
	}
	v := b.inForce(&setting.definition)
	family := []synonym{{name, 1, setting.fallback}}
	if at := slices.IndexFunc(setting.family, func(s synonym) bool { return s.name == name }); at >= 0 {
		family = setting.family[at:]
	}
	return Entry{Name: name, Value: v.orNull(), Type: setting.kind, ReadOnly: !setting.dynamic, Doc: setting.doc, Origins: b.origins(family)}
}

func (b *Broker) describeSecret(name string, kind kmsg.ConfigType, doc string) Entry {
	entry := Entry{Name: name, Type: kind, ReadOnly: true, Sensitive: true, Doc: doc, Origins: b.origins([]synonym{{name, 1, noDefault}})}
	for i := range entry.Origins {
		entry.Origins[i].Value = nil
	}
	return entry
}

// origins lists the values that the layers give to a family of settings. As in
// Kafka, the list starts at the family's first name, and is empty without it.
func (b *Broker) origins(family []synonym) []Origin {
	layers := []struct {
		values Values
		source kmsg.ConfigSource
	}{
		{b.perBroker, kmsg.ConfigSourceDynamicBrokerConfig},
		{b.clusterDefault, kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{b.static, kmsg.ConfigSourceStaticBrokerConfig},
	}
	var origins []Origin
	for _, layer := range layers {
		for _, synonym := range family {
			if text, set := layer.values[synonym.name]; set {
				origins = append(origins, Origin{synonym.name, &text, layer.source})
			}
		}
	}
	for _, synonym := range family {
		if synonym.fallback != noDefault {
			origins = append(origins, Origin{synonym.name, &synonym.fallback, kmsg.ConfigSourceDefaultConfig})
		}
	}
	for len(origins) > 0 && origins[0].Name != family[0].name {
		origins = origins[1:]
	}
	return origins
}

// described is stored text in its canonical form, if it has one.
func (d *definition) described(text string) *string {
	if v, err := canonical(d.kind, text); err == nil {
		return v.orNull()
	}
	return &text
}

func (v value) orNull() *string {
	if v == noDefault {
		return nil
	}
	return new(string(v))
}
