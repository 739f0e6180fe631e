package server

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/sql/catalog"
	"github.com/sillage-io/sillage/protocol"
)

// The kinds of endpoint that DescribeCluster can ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (s *Server) clusterAPIs() []api {
	return []api{handle(0, 2, s.describeCluster), handle(1, 5, s.describeLogDirs)}
}

func (s *Server) describeCluster(ctx context.Context, from caller, request *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	if response := catalog.Serve(request, func(asked *catalog.Request) (catalog.Reply, error) { return s.answerCatalog(ctx, from, asked) }); response != nil {
		return response
	}
	response := kmsg.NewPtrDescribeClusterResponse()
	if request.EndpointType != brokerEndpoints {
		err := protocol.Errorf(kerr.UnsupportedEndpointType, "unknown endpoint type %d", request.EndpointType)
		if request.EndpointType == controllerEndpoints {
			err = protocol.Errorf(kerr.MismatchedEndpointType, "this is a broker's endpoint; controllers have none of their own")
		}
		response.ErrorCode, response.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return response
	}
	view := s.member.View()
	response.ClusterID, response.ControllerID = view.ID, view.Controller()
	for _, broker := range view.Brokers() {
		described, reachable := describeBroker(broker, from.listener)
		if live := view.Live(broker.ID); reachable && (live || request.IncludeFencedBrokers) {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: described.NodeID, Host: described.Host, Port: described.Port, Rack: described.Rack, IsFenced: !live,
			})
		}
	}
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = s.clusterOperations(from)
	}
	return response
}

// clusterOperations tells nothing to a caller that may not describe the cluster.
func (s *Server) clusterOperations(from caller) int32 {
	if !s.permits(from, acl.Describe, acl.Cluster()) {
		return 0
	}
	return s.authorizedOperations(from, acl.Cluster())
}

func (s *Server) describeLogDirs(_ context.Context, from caller, request *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	if err := s.authorize(from, acl.Describe, acl.Cluster()); err != nil {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	folder := s.member.Folder()
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = folder.Path
	if total, usable, err := folder.FS.Space(folder.Path); err == nil {
		dir.TotalBytes, dir.UsableBytes = total, usable
	} else {
		dir.ErrorCode = kerr.KafkaStorageError.Code
	}
	asked := map[partitionRef]bool{}
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			asked[namedPartition(topic.Topic, index)] = true
		}
	}
	image := s.member.Image()
	if own := image.Broker(s.member.ID()); own != nil {
		dir.IsCordoned = own.Draining
	}
	for topic := range image.Topics() {
		partitions := s.localSizes(topic, func(index int32) bool { return request.Topics == nil || asked[namedPartition(topic.Name, index)] })
		if len(partitions) > 0 {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: topic.Name, Partitions: partitions})
		}
	}
	response := kmsg.NewPtrDescribeLogDirsResponse()
	response.Dirs = append(response.Dirs, dir)
	return response
}

// localSizes leaves out the partitions that are neither on this broker nor being copied to it.
func (s *Server) localSizes(topic *metadata.Topic, wanted func(index int32) bool) (sizes []kmsg.DescribeLogDirsResponseDirTopicPartition) {
	for index := range int32(len(topic.Partitions)) {
		if !wanted(index) {
			continue
		}
		if replica, err := s.member.Local(topic, index); err == nil {
			sizes = append(sizes, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: replica.SizeBytes()})
		} else if placed := topic.Partitions[index]; placed.Move != nil {
			if copied, begun := s.member.ArrivingBytes(metadata.Moving{Topic: topic, Index: index, Partition: placed}); begun {
				sizes = append(sizes, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: copied})
			}
		}
	}
	return sizes
}
