package server

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

var errUnnamedGroup = protocol.Errorf(kerr.InvalidRequest, "the group has no name; defaults for all groups are broker settings")

// groupSettings returns the configs in force for a group. It takes no lock, and is cheap enough for every request.
func (s *Server) groupSettings(id string) settings.Group {
	return s.member.Settings().Group(s.member.Image().GroupConfigs(id))
}

func (s *Server) configsOfGroup(id string) ([]settings.Entry, error) {
	if id == "" {
		return nil, errUnnamedGroup
	}
	return s.member.Settings().DescribeGroup(s.member.Image().GroupConfigs(id)), nil
}

func (s *Server) alterGroup(draft *metadata.Draft, asked alteration) error {
	if asked.name == "" {
		return errUnnamedGroup
	}
	broker := s.member.Settings()
	altered, err := asked.applyTo(draft.Image().GroupConfigs(asked.name), broker.GroupList)
	if err == nil {
		err = broker.ValidateGroup(altered)
	}
	if err != nil {
		return invalidConfig(err)
	}
	return draft.SetGroupConfigs(asked.name, altered)
}
