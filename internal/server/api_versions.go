package server

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

var softwareLabel = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (s *Server) versionAPIs() []api {
	return []api{handle(0, 5, s.apiVersions)}
}

func (s *Server) apiVersions(_ context.Context, _ caller, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	if err := s.checkGreeting(request); err != nil {
		response.ErrorCode = protocol.ErrorCode(err)
		return response
	}
	for _, key := range slices.Sorted(maps.Keys(s.apis)) {
		response.ApiKeys = append(response.ApiKeys, s.apis[key].advertised())
	}
	s.describeFeatures(response, request.Version)
	return response
}

// checkGreeting checks how a client names itself, and that it reached the broker that it meant to.
func (s *Server) checkGreeting(request *kmsg.ApiVersionsRequest) error {
	switch {
	case request.Version < 3:
		return nil
	case !softwareLabel.MatchString(request.ClientSoftwareName), !softwareLabel.MatchString(request.ClientSoftwareVersion),
		(request.ClusterID == nil) != (request.NodeID == -1):
		return kerr.InvalidRequest
	case request.ClusterID != nil && (*request.ClusterID != s.member.Image().ID || request.NodeID != s.member.ID()):
		return kerr.RebootstrapRequired
	}
	return nil
}

// unsupportedAPIVersions tells a newer client, at version 0, which versions to try.
func (s *Server) unsupportedAPIVersions() *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = kerr.UnsupportedVersion.Code
	response.ApiKeys = append(response.ApiKeys, s.apis[kmsg.ApiVersions].advertised())
	return response
}

func (a api) advertised() kmsg.ApiVersionsResponseApiKey {
	versions := kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.minVersion, MaxVersion: a.maxVersion}
	if a.key == kmsg.Produce {
		// Like Kafka: librdkafka before 2.11 turns compression off unless it sees version 0.
		versions.MinVersion = 0
	}
	return versions
}
