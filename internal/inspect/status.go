package inspect

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *Survey) Broker(id int32) *Broker {
	if i := slices.IndexFunc(s.Brokers, func(b *Broker) bool { return b.ID == id }); i >= 0 {
		return s.Brokers[i]
	}
	return nil
}

func (s *Survey) Votes(id int32) bool {
	return s.Quorum != nil && slices.ContainsFunc(s.Quorum.CurrentVoters, isReplica(id))
}

func (s *Survey) CaughtUpVoters() (ids []int32) {
	var now int64 // by the leader's clock
	for _, voter := range s.Quorum.CurrentVoters {
		now = max(now, voter.LastCaughtUpTimestamp)
	}
	for _, voter := range s.Quorum.CurrentVoters {
		broker := s.Broker(voter.ReplicaID)
		// A broker that lost its data is an observer, while the vote of its former self is still counted.
		reborn := slices.ContainsFunc(s.Quorum.Observers, isReplica(voter.ReplicaID))
		current := voter.LogEndOffset >= s.Quorum.HighWatermark || now-voter.LastCaughtUpTimestamp <= maxVoterLagMillis
		if broker != nil && broker.Up && !reborn && current && !slices.Contains(ids, broker.ID) {
			ids = append(ids, broker.ID)
		}
	}
	return ids
}

// maxVoterLagMillis is how far behind its leader a metadata voter still counts as caught up.
const maxVoterLagMillis = 2000

func isReplica(id int32) func(kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
	return func(state kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool { return state.ReplicaID == id }
}

func (b *Broker) State() string {
	switch {
	case !b.Up:
		return "down"
	case b.Leaving:
		return "decommissioning"
	}
	return "up"
}

// Load counts the partitions that a broker leads, and those that it has a replica of.
func (s *Survey) Load(id int32) (leaders, replicas int) {
	for _, p := range s.Partitions {
		if p.Leader != nil && *p.Leader == id {
			leaders++
		}
		if slices.Contains(p.Replicas, id) {
			replicas++
		}
	}
	return leaders, replicas
}

// Troubled returns the partitions with no leader, and the others that have a replica out of sync.
func (s *Survey) Troubled() (offline, underReplicated []Partition) {
	offline, underReplicated = []Partition{}, []Partition{}
	for _, p := range s.Partitions {
		if p.Leader == nil {
			offline = append(offline, p)
		} else if len(p.ISR) < len(p.Replicas) {
			underReplicated = append(underReplicated, p)
		}
	}
	return offline, underReplicated
}

// MetadataRole is leader, voter or observer, and empty while the metadata has no leader.
func (s *Survey) MetadataRole(id int32) string {
	switch {
	case s.Quorum == nil:
		return ""
	case s.Quorum.LeaderID == id:
		return "leader"
	case s.Votes(id):
		return "voter"
	}
	return "observer"
}
