package server

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

// A feature is one of Kafka's feature levels. It is at its highest level until an operator lowers it.
type feature struct {
	name            string
	lowest, highest int16
}

// features lists every feature but the cluster's own version, by name. Clients choose their protocols by it.
var features = []feature{
	groupVersion,
	// Nothing here depends on it. Consoles read Kafka's release from it, and 33 is 4.4's.
	{"metadata.version", 33, 33},
	// Both protocols are served at any level, which only tells clients which to use.
	{"transaction.version", 0, 2},
	shareFeature,
}

func (f feature) level(image *metadata.Image) int16 {
	if level, set := image.Features[f.name]; set {
		return level
	}
	return f.highest
}

// The kinds of change that UpdateFeatures can ask for.
const (
	featureUpgrade         = 1
	featureSafeDowngrade   = 2
	featureUnsafeDowngrade = 3
)

func (s *Server) featureAPIs() []api {
	return []api{handle(0, 2, s.updateFeatures)}
}

func (s *Server) describeFeatures(response *kmsg.ApiVersionsResponse, requestVersion int16) {
	describe := func(f feature, level int16) {
		// Clients that ask before version 4 fail on a range that starts at 0.
		if f.lowest > 0 || requestVersion >= 4 {
			response.SupportedFeatures = append(response.SupportedFeatures,
				kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MinVersion: f.lowest, MaxVersion: f.highest})
		}
		if level > 0 {
			response.FinalizedFeatures = append(response.FinalizedFeatures,
				kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: level, MaxVersionLevel: level})
		}
	}
	image := s.member.Image()
	for _, f := range features {
		describe(f, f.level(image))
	}
	describe(feature{metadata.VersionFeature, 1, s.member.MaxVersion()}, image.Version)
	response.FinalizedFeaturesEpoch = int64(image.Revision)
}

// updateFeatures applies every update or none, as Kafka 4 does.
func (s *Server) updateFeatures(ctx context.Context, from caller, request *kmsg.UpdateFeaturesRequest) *kmsg.UpdateFeaturesResponse {
	if err := s.authorize(from, acl.Alter, acl.Cluster()); err != nil {
		return &kmsg.UpdateFeaturesResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	err := s.edit(ctx, request.TimeoutMillis, request.ValidateOnly, func(draft *metadata.Draft) error {
		for _, update := range request.FeatureUpdates {
			if err := updateFeature(draft, update, request.Version); err != nil {
				return err
			}
		}
		return nil
	})
	response := &kmsg.UpdateFeaturesResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	if err == nil {
		for _, update := range request.FeatureUpdates {
			response.Results = append(response.Results, kmsg.UpdateFeaturesResponseResult{Feature: update.Feature})
		}
	}
	return response
}

func updateFeature(draft *metadata.Draft, update kmsg.UpdateFeaturesRequestFeatureUpdate, requestVersion int16) error {
	kind := update.UpgradeType
	if requestVersion == 0 {
		if kind = featureUpgrade; update.AllowDowngrade {
			kind = featureSafeDowngrade
		}
	}
	if kind < featureUpgrade || kind > featureUnsafeDowngrade {
		return protocol.Errorf(kerr.InvalidUpdateVersion, "unknown upgrade type %d", kind)
	}
	if update.Feature == metadata.VersionFeature {
		if kind != featureUpgrade && update.MaxVersionLevel > draft.Image().Version {
			return protocol.Errorf(kerr.InvalidUpdateVersion, "a downgrade cannot raise the version from %d to %d", draft.Image().Version, update.MaxVersionLevel)
		}
		return draft.SetVersion(update.MaxVersionLevel)
	}
	for _, f := range features {
		if f.name == update.Feature {
			return f.set(draft, update.MaxVersionLevel, kind != featureUpgrade)
		}
	}
	return protocol.Errorf(kerr.InvalidUpdateVersion, "there is no feature %.100q", update.Feature)
}

func (f feature) set(draft *metadata.Draft, level int16, downgrade bool) error {
	switch current := f.level(draft.Image()); {
	case level < f.lowest || level > f.highest:
		return protocol.Errorf(kerr.InvalidUpdateVersion, "%s has the levels from %d to %d, not %d", f.name, f.lowest, f.highest, level)
	case level < current && !downgrade:
		return protocol.Errorf(kerr.InvalidUpdateVersion, "an upgrade cannot lower %s from %d to %d", f.name, current, level)
	case level > current && downgrade:
		return protocol.Errorf(kerr.InvalidUpdateVersion, "a downgrade cannot raise %s from %d to %d", f.name, current, level)
	case level != current:
		draft.SetFeature(f.name, level)
	}
	return nil
}
