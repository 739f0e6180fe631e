package server

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

// The kinds of change that UpdateFeatures can ask for.
const (
	featureUpgrade         = 1
	featureSafeDowngrade   = 2
	featureUnsafeDowngrade = 3
)

func (s *Server) featureAPIs() []api {
	return []api{handle(0, 2, s.updateFeatures)}
}

func (s *Server) describeFeatures(response *kmsg.ApiVersionsResponse) {
	image := s.member.Image()
	response.SupportedFeatures = []kmsg.ApiVersionsResponseSupportedFeature{{Name: metadata.VersionFeature, MinVersion: 1, MaxVersion: s.member.MaxVersion()}}
	response.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: metadata.VersionFeature, MinVersionLevel: image.Version, MaxVersionLevel: image.Version}}
	response.FinalizedFeaturesEpoch = int64(image.Revision)
}

// updateFeatures applies every update or none, as Kafka 4 does.
func (s *Server) updateFeatures(ctx context.Context, _ caller, request *kmsg.UpdateFeaturesRequest) *kmsg.UpdateFeaturesResponse {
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
	switch {
	case update.Feature != metadata.VersionFeature:
		return protocol.Errorf(kerr.InvalidUpdateVersion, "there is no feature %.100q; the only one is %s", update.Feature, metadata.VersionFeature)
	case kind < featureUpgrade || kind > featureUnsafeDowngrade:
		return protocol.Errorf(kerr.InvalidUpdateVersion, "unknown upgrade type %d", kind)
	case kind != featureUpgrade && update.MaxVersionLevel > draft.Image().Version:
		return protocol.Errorf(kerr.InvalidUpdateVersion, "a downgrade cannot raise the version from %d to %d", draft.Image().Version, update.MaxVersionLevel)
	}
	return draft.SetVersion(update.MaxVersionLevel)
}
