package server

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol"
)

func (s *Server) logDirAPIs() []api {
	return []api{handle(1, 2, s.alterReplicaLogDirs)}
}

// alterReplicaLogDirs answers as a Kafka with one folder does: a replica can only stay where it is.
// kafka-reassign-partitions sends it for any plan that names folders.
func (s *Server) alterReplicaLogDirs(_ context.Context, from caller, request *kmsg.AlterReplicaLogDirsRequest) *kmsg.AlterReplicaLogDirsResponse {
	response := kmsg.NewPtrAlterReplicaLogDirsResponse()
	denial := s.authorize(from, acl.Alter, acl.Cluster())
	for _, dir := range request.Dirs {
		for _, topic := range dir.Topics {
			result := kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				err := denial
				if err == nil {
					err = s.checkReplicaIsIn(dir.Dir, topic.Topic, index)
				}
				result.Partitions = append(result.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: protocol.ErrorCode(err)})
			}
			response.Topics = append(response.Topics, result)
		}
	}
	return response
}

func (s *Server) checkReplicaIsIn(dir, name string, index int32) error {
	if dir != s.member.Folder().Path {
		return kerr.LogDirNotFound
	}
	topic := s.member.Image().Topic(name)
	if topic == nil {
		return kerr.UnknownTopicOrPartition
	}
	_, err := s.member.Local(topic, index)
	if errors.Is(err, kerr.NotLeaderForPartition) {
		return kerr.ReplicaNotAvailable // The tool asks again until the replica has arrived.
	}
	return err
}
