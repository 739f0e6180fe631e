package settings

import (
	"errors"
	"iter"
	"strings"

	"github.com/agnivade/levenshtein"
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

// brokerSettings holds every broker setting that is described, by name.
var brokerSettings = func() map[string]*brokerSetting {
	all := indexByName(typedSettings, func(s *brokerSetting) string { return s.name })
	for _, setting := range nodeSettings {
		all[setting.name] = &brokerSetting{definition: setting}
	}
	for i := range topicConfigs {
		config := &topicConfigs[i]
		for rank, synonym := range config.synonyms() {
			setting := &brokerSetting{definition: config.definition, dynamic: rank == 0}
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

// didYouMean ends a message with the known name nearest to a misspelt one, if any is near.
func didYouMean(name string, known iter.Seq[string]) string {
	const longestName = 100
	if len(name) > longestName {
		return ""
	}
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(name))
	best, bestDistance := "", min(len(name)/4, 4)+1
	for candidate := range known {
		distance := levenshtein.ComputeDistance(name, candidate)
		if distance < bestDistance || distance == bestDistance && candidate < best {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
