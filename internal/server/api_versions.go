package server

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var softwareLabel = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (s *Server) versionAPIs() []api {
	return []api{handle(0, 5, s.apiVersions)}
}

func (s *Server) apiVersions(_ context.Context, _ caller, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	if request.Version >= 3 && !(softwareLabel.MatchString(request.ClientSoftwareName) && softwareLabel.MatchString(request.ClientSoftwareVersion)) {
		response.ErrorCode = kerr.InvalidRequest.Code
		return response
	}
	for _, key := range slices.Sorted(maps.Keys(s.apis)) {
		response.ApiKeys = append(response.ApiKeys, s.apis[key].advertised())
	}
	return response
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
