package server

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

// peerListener is the name that a peer port is described under: Kafka's usual one for the same job.
const peerListener = "CONTROLLER"

func (s *Server) quorumAPIs() []api {
	return []api{handle(0, 2, s.describeQuorum)}
}

func (s *Server) describeQuorum(ctx context.Context, from caller, request *kmsg.DescribeQuorumRequest) *kmsg.DescribeQuorumResponse {
	if err := s.authorize(from, acl.Describe, acl.Cluster()); err != nil {
		return &kmsg.DescribeQuorumResponse{ErrorCode: protocol.ErrorCode(err), ErrorMessage: protocol.ErrorMessage(err)}
	}
	response := kmsg.NewPtrDescribeQuorumResponse()
	if !asksForTheMetadata(request) {
		for _, topic := range request.Topics {
			answer := kmsg.DescribeQuorumResponseTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
					Partition: partition.Partition, ErrorCode: kerr.UnknownTopicOrPartition.Code,
				})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response
	}
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	quorum, err := s.member.Quorum(ctx)
	if err != nil {
		err = protocol.Errorf(kerr.RequestTimedOut, "the metadata has no leader that this broker can reach")
		response.ErrorCode, response.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
		return response
	}
	slices.SortFunc(quorum.Members, func(a, b cluster.QuorumMember) int { return cmp.Compare(a.Node, b.Node) })
	described := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: quorum.Leader, LeaderEpoch: int32(quorum.Term), HighWatermark: int64(quorum.CommitIndex)}
	for _, member := range quorum.Members {
		state := kmsg.DescribeQuorumResponseTopicPartitionReplicaState{
			ReplicaID: member.Node, ReplicaDirectoryID: uuid.NewSHA1(uuid.Nil, []byte(member.Incarnation)), LogEndOffset: int64(member.Index),
			LastFetchTimestamp: millisOrNever(member.HeardAt), LastCaughtUpTimestamp: millisOrNever(member.CaughtUpAt),
		}
		if member.Voter {
			described.CurrentVoters = append(described.CurrentVoters, state)
			response.Nodes = append(response.Nodes, describeVoter(s.member.Image(), member.Node))
		} else {
			described.Observers = append(described.Observers, state)
		}
	}
	// A broker that has lost its data may vote under its old life and its new one for a moment.
	response.Nodes = slices.CompactFunc(response.Nodes, func(a, b kmsg.DescribeQuorumResponseNode) bool { return a.NodeID == b.NodeID })
	response.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadata.QuorumTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{described}}}
	return response
}

func asksForTheMetadata(request *kmsg.DescribeQuorumRequest) bool {
	return len(request.Topics) == 1 && request.Topics[0].Topic == metadata.QuorumTopic &&
		len(request.Topics[0].Partitions) == 1 && request.Topics[0].Partitions[0].Partition == 0
}

func millisOrNever(at time.Time) int64 {
	if at.IsZero() {
		return -1
	}
	return at.UnixMilli()
}

// describeVoter gives no listener to a broker that has no peer port, or has yet to register.
func describeVoter(image *metadata.Image, id int32) kmsg.DescribeQuorumResponseNode {
	node := kmsg.DescribeQuorumResponseNode{NodeID: id}
	if broker := image.Broker(id); broker != nil {
		host, portText, _ := net.SplitHostPort(broker.PeerAddress)
		if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
			node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: peerListener, Host: host, Port: uint16(port)}}
		}
	}
	return node
}
