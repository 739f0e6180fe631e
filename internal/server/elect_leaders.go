package server

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
)

// The kinds of election that ElectLeaders can ask for.
const (
	preferredElection = 0
	uncleanElection   = 1
)

func (s *Server) electionAPIs() []api {
	return []api{handle(0, 2, s.electLeaders)}
}

// electLeaders judges every partition by one view. A shard's partitions change leader
// together, and each that needed the election must be told that it was made.
func (s *Server) electLeaders(ctx context.Context, from caller, request *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	if err := s.authorize(from, acl.Alter, acl.Cluster()); err != nil {
		return refuseElections(request, err)
	}
	if kind := request.ElectionType; kind != preferredElection && kind != uncleanElection {
		return refuseElections(request, protocol.Errorf(kerr.InvalidRequest, "unknown election type %d", kind))
	}
	view := s.member.View()
	asked := request.Topics
	if asked == nil {
		asked = everyPartition(view)
	}
	ctx, cancel := withRequestTimeout(ctx, request.TimeoutMillis)
	defer cancel()
	var elections map[replication.ShardID]error
	if shards := shardsToElectIn(view, request.ElectionType, asked); request.ElectionType == uncleanElection {
		elections = s.restartWiped(ctx, view, asked, shards)
	} else {
		elections = s.electPreferred(ctx, shards)
	}

	response := kmsg.NewPtrElectLeadersResponse()
	for _, topic := range asked {
		answer := kmsg.ElectLeadersResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			shard, err := shardToElectIn(view, request.ElectionType, topic.Topic, index)
			if err == nil {
				err = elections[shard]
			}
			if request.Topics != nil || !errors.Is(err, kerr.ElectionNotNeeded) {
				answer.Partitions = append(answer.Partitions, kmsg.ElectLeadersResponseTopicPartition{
					Partition: index, ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err),
				})
			}
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}

func everyPartition(view *cluster.View) (all []kmsg.ElectLeadersRequestTopic) {
	for topic := range view.Topics() {
		indexes := make([]int32, len(topic.Partitions))
		for i := range indexes {
			indexes[i] = int32(i)
		}
		all = append(all, kmsg.ElectLeadersRequestTopic{Topic: topic.Name, Partitions: indexes})
	}
	return all
}

func refuseElections(request *kmsg.ElectLeadersRequest, err error) *kmsg.ElectLeadersResponse {
	response := &kmsg.ElectLeadersResponse{ErrorCode: protocol.ErrorCode(err)}
	for _, topic := range request.Topics {
		answer := kmsg.ElectLeadersResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			answer.Partitions = append(answer.Partitions, kmsg.ElectLeadersResponseTopicPartition{
				Partition: index, ErrorCode: response.ErrorCode, ErrorMessage: protocol.ErrorMessage(err),
			})
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}

func shardsToElectIn(view *cluster.View, kind int8, asked []kmsg.ElectLeadersRequestTopic) []replication.ShardID {
	var shards []replication.ShardID
	for _, topic := range asked {
		for _, index := range topic.Partitions {
			if shard, err := shardToElectIn(view, kind, topic.Topic, index); err == nil && !slices.Contains(shards, shard) {
				shards = append(shards, shard)
			}
		}
	}
	return shards
}

// shardToElectIn returns a partition's shard, or why no election is made for it.
func shardToElectIn(view *cluster.View, kind int8, name string, index int32) (replication.ShardID, error) {
	topic := view.Topic(name)
	if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
		return 0, kerr.UnknownTopicOrPartition
	}
	status := view.Partition(topic, index)
	switch preferred := status.Replicas[0]; {
	case status.Leader == preferred, kind == uncleanElection && status.Leader != cluster.NoBroker:
		return 0, kerr.ElectionNotNeeded
	case kind == uncleanElection && view.Wiped(topic.Partitions[index]):
	case kind == uncleanElection:
		return 0, protocol.Errorf(kerr.EligibleLeadersNotAvailable, "a leader needs a majority of the replicas; if that will never return, see 'broker cluster recover'")
	case !slices.Contains(status.InSync, preferred):
		return 0, protocol.Errorf(kerr.PreferredLeaderNotAvailable, "broker %d is not in sync", preferred)
	}
	return topic.Partitions[index].Shard, nil
}

// restartWiped is the only unclean election: the operator's word that the sole replica of a partition will not return.
func (s *Server) restartWiped(ctx context.Context, view *cluster.View, asked []kmsg.ElectLeadersRequestTopic, shards []replication.ShardID) map[replication.ShardID]error {
	if len(shards) == 0 {
		return nil
	}
	err := s.member.Update(ctx, func(draft *metadata.Draft) error {
		for _, topic := range asked {
			for _, index := range topic.Partitions {
				if _, err := shardToElectIn(view, uncleanElection, topic.Topic, index); err == nil {
					draft.RestartWiped(view.Topic(topic.Topic).ID, index)
				}
			}
		}
		return nil
	})
	outcomes := map[replication.ShardID]error{}
	for _, shard := range shards {
		outcomes[shard] = err
	}
	return outcomes
}

func (s *Server) electPreferred(ctx context.Context, shards []replication.ShardID) map[replication.ShardID]error {
	outcomes := map[replication.ShardID]error{}
	var mu sync.Mutex
	var electing sync.WaitGroup
	for _, shard := range shards {
		electing.Go(func() {
			err := s.member.ElectPreferred(ctx, shard)
			mu.Lock()
			defer mu.Unlock()
			outcomes[shard] = err
		})
	}
	electing.Wait()
	return outcomes
}
