package settings

import (
	_ "embed"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A synonym is a broker setting that supplies a topic config's default.
type synonym struct {
	name     string
	millis   int64 // in one of its units
	fallback string
}

const minute, hour = 60_000, 3_600_000

// olderSynonyms follow a config's main synonym, in order of precedence. They
// hold the default in its place, and cannot be altered while the broker runs.
var olderSynonyms = map[string][]synonym{
	"flush.ms":          {{"log.flush.scheduler.interval.ms", 1, maxLong}},
	"retention.ms":      {{"log.retention.minutes", minute, noDefault}, {"log.retention.hours", hour, "168"}},
	"segment.jitter.ms": {{"log.roll.jitter.hours", hour, "0"}},
	"segment.ms":        {{"log.roll.hours", hour, "168"}},
}

func (c *topicConfig) synonyms() []synonym {
	if c.synonym == "" {
		return nil
	}
	if older, has := olderSynonyms[c.name]; has {
		return append([]synonym{{c.synonym, 1, noDefault}}, older...)
	}
	return []synonym{{c.synonym, 1, c.fallback}}
}

type brokerSetting struct {
	definition
	dynamic bool // can be altered while the broker runs
	inert   bool // is accepted but changes nothing here
	// family is the setting and its synonyms in other units, in order of precedence.
	family []synonym
}

// brokerSettings holds the broker settings that are always described, by name.
var brokerSettings = func() map[string]*brokerSetting {
	all := map[string]*brokerSetting{}
	for _, setting := range typedSettings {
		all[setting.name] = &brokerSetting{definition: setting.definition, dynamic: setting.dynamic}
	}
	for _, setting := range limitSettings {
		all[setting.name] = &brokerSetting{definition: setting.definition, dynamic: setting.dynamic}
	}
	for _, setting := range transactionSettings {
		all[setting.name] = &brokerSetting{definition: setting.definition}
	}
	for _, setting := range slices.Concat(nodeSettings, securitySettings) {
		all[setting.name] = &brokerSetting{definition: setting}
	}
	for _, setting := range groupBrokerSettings() {
		all[setting.name] = setting
	}
	for i := range topicConfigs {
		config := &topicConfigs[i]
		for rank, synonym := range config.synonyms() {
			setting := &brokerSetting{definition: config.definition, dynamic: rank == 0, inert: config.apply == nil, family: config.synonyms()}
			setting.name, setting.fallback = synonym.name, synonym.fallback
			setting.doc = "The default for a topic's " + config.name + ". " + config.doc
			if synonym.millis > 1 {
				setting.kind = typeInt
			}
			if config.name == "retention.ms" {
				setting.limit = notZero
			}
			all[setting.name] = setting
		}
	}
	return all
}()

func notZero(v value) error {
	if v.int64() == 0 {
		return errors.New("it must be at least 1, or -1 for no limit")
	}
	return nil
}

//go:embed foreign.txt
var foreignList string

// foreignSettings holds the rest of Kafka's broker settings, by name.
var foreignSettings = func() map[string]*brokerSetting {
	all := map[string]*brokerSetting{}
	for line := range strings.Lines(foreignList) {
		name, kind, dynamic := strings.Cut(strings.TrimSpace(line), " ")
		if name == "" || name == "#" {
			continue
		}
		setting := &brokerSetting{definition: definition{name: name, fallback: noDefault, doc: "No effect."}, dynamic: dynamic, inert: true}
		if dynamic {
			setting.kind, _ = kmsg.ParseConfigType(kind) // a test checks the list
		}
		all[name] = setting
	}
	return all
}()

// findBrokerSetting returns nil for a name that Kafka does not have.
func findBrokerSetting(name string) *brokerSetting {
	if setting, ours := brokerSettings[name]; ours {
		return setting
	}
	return foreignSettings[name]
}
