package metadata

import (
	"iter"
	"maps"
	"math"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

// maxConfiguredGroups bounds the configs of groups, which outlive their groups as in Kafka.
const maxConfiguredGroups = 100_000

// GroupConfigs returns a group's overrides. The group need not exist.
func (im *Image) GroupConfigs(id string) settings.Values {
	configs, _ := im.groupConfigs.Get([]byte(id))
	return configs
}

// ConfiguredGroups yields, in order, the ids of the groups that have overrides.
func (im *Image) ConfiguredGroups() iter.Seq[string] {
	return func(yield func(string) bool) {
		im.groupConfigs.Root().Walk(func(id []byte, _ settings.Values) bool { return !yield(string(id)) })
	}
}

// SetGroupConfigs replaces a group's overrides.
func (d *Draft) SetGroupConfigs(id string, configs settings.Values) error {
	current := d.image.GroupConfigs(id)
	switch {
	case len(id) > math.MaxInt16 || !utf8.ValidString(id):
		return protocol.Errorf(kerr.InvalidRequest, "a group with configs needs an id of at most %d bytes of UTF-8", math.MaxInt16)
	case maps.Equal(current, configs):
	case len(configs) == 0:
		d.set(change{GroupConfigs: map[string]*settings.Values{id: nil}})
	case current == nil && d.image.groupConfigs.Len() >= maxConfiguredGroups:
		return protocol.Errorf(kerr.PolicyViolation, "%d groups have configs, which is the limit: delete those of groups that are gone", maxConfiguredGroups)
	default:
		d.set(change{GroupConfigs: map[string]*settings.Values{id: new(maps.Clone(configs))}})
	}
	return nil
}

func (im *Image) setGroupConfigs(changed map[string]*settings.Values) {
	for id, configs := range changed {
		if configs == nil {
			im.groupConfigs, _, _ = im.groupConfigs.Delete([]byte(id))
		} else {
			im.groupConfigs, _, _ = im.groupConfigs.Insert([]byte(id), *configs)
		}
	}
}
