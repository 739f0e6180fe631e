package server

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

// listableResourceTypes are Kafka's. There are no loggers or client metrics here, so their lists are empty.
var listableResourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeGroupConfig,
	kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics,
}

func (s *Server) listConfigResources(_ context.Context, from caller, request *kmsg.ListConfigResourcesRequest) *kmsg.ListConfigResourcesResponse {
	response := kmsg.NewPtrListConfigResourcesResponse()
	err := s.authorize(from, acl.DescribeConfigs, acl.Cluster())
	unlistable := func(kind int8) bool { return !slices.Contains(listableResourceTypes, kmsg.ConfigResourceType(kind)) }
	if err == nil && slices.ContainsFunc(request.ResourceTypes, unlistable) {
		err = kerr.UnsupportedVersion
	}
	if response.ErrorCode = protocol.ErrorCode(err); err != nil || request.Version == 0 { // which lists only client metrics
		return response
	}
	wanted := func(kind kmsg.ConfigResourceType) bool {
		return len(request.ResourceTypes) == 0 || slices.Contains(request.ResourceTypes, int8(kind))
	}
	list := func(kind kmsg.ConfigResourceType, name string) {
		response.ConfigResources = append(response.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	view := s.member.View()
	if wanted(kmsg.ConfigResourceTypeGroupConfig) {
		for id := range view.ConfiguredGroups() {
			list(kmsg.ConfigResourceTypeGroupConfig, id)
		}
	}
	if wanted(kmsg.ConfigResourceTypeBroker) {
		for _, broker := range describeBrokers(view, from.listener) {
			list(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(broker.NodeID)))
		}
	}
	if wanted(kmsg.ConfigResourceTypeTopic) {
		for topic := range view.Topics() {
			list(kmsg.ConfigResourceTypeTopic, topic.Name)
		}
	}
	return response
}
