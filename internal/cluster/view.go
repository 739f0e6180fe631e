package cluster

import (
	"slices"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/replication"
)

// NoBroker stands for a broker's id where there is none.
const NoBroker = -1

// View is the metadata together with who is running and who leads. It serves one request, on one goroutine.
type View struct {
	*metadata.Image
	member *Member
	shards map[replication.ShardID]shardStatus
}

type shardStatus struct {
	PartitionStatus
	term uint64
}

// PartitionStatus is what Metadata says of a partition. Its slices are shared.
type PartitionStatus struct {
	// Leader is NoBroker while there is none.
	Leader      int32
	LeaderEpoch int32
	// Replicas has the preferred leader first.
	Replicas, InSync, Offline []int32
}

// View returns the cluster as this broker sees it now.
func (m *Member) View() *View {
	return &View{Image: m.Image(), member: m, shards: map[replication.ShardID]shardStatus{}}
}

// Live reports whether a broker is running and serves clients.
func (v *View) Live(id int32) bool {
	broker := v.Broker(id)
	if broker == nil {
		return false
	}
	standing, _ := v.member.host.Standing(broker.Identity())
	return standing.Ready || id == v.member.ID()
}

// LiveBrokers returns the brokers that clients should be told of. A broker that sees no majority
// may be the one that is cut off, so it names them all, and does not strand its clients.
func (v *View) LiveBrokers() []*metadata.Broker {
	live := slices.DeleteFunc(v.Brokers(), func(broker *metadata.Broker) bool { return !v.Live(broker.ID) })
	if _, known := v.member.host.Leader(metadataShard); !known && len(live) <= len(v.Brokers())/2 {
		return v.Brokers()
	}
	return live
}

// Controller returns a running broker for clients to send admin requests to. Any would do.
func (v *View) Controller() int32 {
	if leader := v.member.host.Leadership(metadataShard).Leader; v.Live(leader) {
		return leader
	}
	return v.member.ID()
}

// Leadership returns the latest term of a shard that this broker knows, and whether anyone leads it.
func (v *View) Leadership(id replication.ShardID) (term uint64, led bool) {
	leadership := v.member.host.Leadership(id)
	return leadership.Term, leadership.Leader != NoBroker
}

// Partition describes a partition that topic, which comes from this view, has.
func (v *View) Partition(topic *metadata.Topic, index int32) PartitionStatus {
	placed := topic.Partitions[index]
	shard, known := v.shards[placed.Shard]
	if !known {
		shard = v.describeShard(v.Shard(placed.Shard))
		v.shards[placed.Shard] = shard
	}
	shard.LeaderEpoch = max(int32(shard.term)+placed.EpochBase, 0)
	if move := placed.Move; move != nil && move.Phase == metadata.Proceeding {
		// However often the shard that it leaves elects, it stays below: clients would ignore the target's lower epoch.
		shard.LeaderEpoch = min(shard.LeaderEpoch, move.LeaderEpoch-1)
	}
	return shard.PartitionStatus
}

func (v *View) describeShard(shard *metadata.Shard) shardStatus {
	leadership := v.member.host.Leadership(shard.ID)
	status := shardStatus{PartitionStatus{Leader: NoBroker, Replicas: shard.Replicas(), InSync: []int32{}}, leadership.Term}
	for _, id := range status.Replicas {
		switch {
		case !v.Live(id):
			status.Offline = append(status.Offline, id)
		case slices.Contains(leadership.InSync, id):
			status.InSync = append(status.InSync, id)
		}
	}
	if v.Live(leadership.Leader) {
		status.Leader = leadership.Leader
	}
	return status
}
