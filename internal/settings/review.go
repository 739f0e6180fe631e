package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Verdict says what a broker does with a setting given at start.
type Verdict int

const (
	// Applies: the setting is valid and takes effect.
	Applies Verdict = iota
	// Described: the setting is valid and shown to clients, but changes nothing.
	Described
	// Foreign: the setting is Kafka's but does not apply here.
	Foreign
	// Unknown: Kafka has no such setting either.
	Unknown
)

// Review judges one setting given at start. It never looks at a secret.
func Review(name, text string) (Verdict, error) {
	if scoped := findSecuritySetting(name); IsSecret(name) {
		return Applies, nil
	} else if scoped != nil {
		_, err := scoped.parse(text)
		return Applies, err
	}
	setting, ours := brokerSettings[name]
	if !ours {
		if foreignSettings[name] != nil || strings.HasPrefix(name, listenerPrefix) {
			return Foreign, nil
		}
		return Unknown, nil
	}
	_, err := setting.parse(text)
	if setting.inert {
		return Described, err
	}
	return Applies, err
}

// listenerPrefix starts a setting for one listener: listener.name.NAME.SETTING.
const listenerPrefix = "listener.name."

// Hint returns the end of a message about an unknown broker setting: what was
// probably meant, or "".
func Hint(name string) string {
	if config, isTopicConfig := topicConfigsByName[name]; isTopicConfig && config.synonym != "" {
		return "; that is a topic config, whose default is set with " + config.synonym
	}
	return DidYouMean(name, slices.AppendSeq(slices.Collect(maps.Keys(brokerSettings)), maps.Keys(foreignSettings)))
}

// OverriddenBy returns the setting in values that beats name because it says
// the same in a finer unit, or "".
func OverriddenBy(name string, values Values) string {
	setting, ours := brokerSettings[name]
	if !ours {
		return ""
	}
	for _, synonym := range setting.family {
		if synonym.name == name {
			break
		}
		if _, set := values[synonym.name]; set {
			return synonym.name
		}
	}
	return ""
}

// Validate checks the settings that must agree with each other.
func (b *Broker) Validate() error {
	if err := b.validateLimits(); err != nil {
		return err
	}
	if b.GroupMinSessionTimeout > b.GroupMaxSessionTimeout {
		return errors.New("group.min.session.timeout.ms must not exceed group.max.session.timeout.ms")
	}
	return b.validateGroupDefaults()
}

// ValidateDynamic checks the settings that a client gives a running broker or
// cluster. Like Kafka, it lets unknown names through; they are never described.
func ValidateDynamic(values Values) error {
	total := 0
	for _, name := range slices.Sorted(maps.Keys(values)) {
		total += len(name) + len(values[name])
		setting := findBrokerSetting(name)
		switch {
		case total > MaxValueBytes:
			return fmt.Errorf("a broker's altered settings are together longer than %d bytes", MaxValueBytes)
		case isSecuritySetting(name):
			return fmt.Errorf("cannot change %.100q while the broker runs; key stores and trust stores are read again when their files change", name)
		case setting == nil:
			continue
		case !setting.dynamic:
			return fmt.Errorf("cannot change %s while the broker runs", name)
		}
		if _, err := setting.parse(values[name]); err != nil {
			return err
		}
	}
	return nil
}

// isSecuritySetting also sees through a listener's prefix.
func isSecuritySetting(name string) bool {
	return IsScoped(name) || strings.Contains("."+name, ".ssl.") || strings.Contains("."+name, ".sasl.")
}
