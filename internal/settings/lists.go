package settings

import "fmt"

// TopicList returns the items in force of a topic config that is a list.
func (b *Broker) TopicList(overrides Values, name string) ([]string, error) {
	config, known := topicConfigsByName[name]
	if !known {
		return nil, unknownTopicConfig(name)
	}
	return config.items(overrides, b.topicDefault(config))
}

// List returns the items of a broker setting that is a list: those in values,
// or else those in force.
func (b *Broker) List(values Values, name string) ([]string, error) {
	setting := findBrokerSetting(name)
	if setting == nil {
		return nil, fmt.Errorf("unknown broker setting %.100q%s", name, Hint(name))
	}
	return setting.items(values, b.inForce(&setting.definition))
}

func (d *definition) items(values Values, fallback value) ([]string, error) {
	if d.kind != typeList {
		return nil, fmt.Errorf("cannot append to or subtract from %s: it is not a list", d.name)
	}
	if text, set := values[d.name]; set {
		return SplitList(text), nil
	}
	if fallback == noDefault {
		return nil, nil
	}
	return SplitList(string(fallback)), nil
}
