package cluster

import (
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

// Live reports whether a broker is running.
func (v *View) Live(broker int32) bool { return broker == v.member.ID() }

// LiveBrokers returns the brokers that clients should be told of.
func (v *View) LiveBrokers() []*metadata.Broker {
	var live []*metadata.Broker
	for _, broker := range v.Brokers() {
		if v.Live(broker.ID) {
			live = append(live, broker)
		}
	}
	return live
}

// Controller returns a running broker for clients to send admin requests to. Any would do.
func (v *View) Controller() int32 { return v.member.ID() }

// Term is the latest term of a shard that this broker knows.
func (v *View) Term(id replication.ShardID) uint64 {
	if shard := v.member.host.Shard(id); shard != nil {
		return shard.Term()
	}
	return 0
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
	return shard.PartitionStatus
}

func (v *View) describeShard(shard *metadata.Shard) shardStatus {
	status := shardStatus{PartitionStatus{Leader: NoBroker, Replicas: shard.Replicas(), InSync: shard.Replicas()}, v.Term(shard.ID)}
	if local := v.member.host.Shard(shard.ID); local != nil && local.Elected() {
		status.Leader = v.member.ID()
	}
	return status
}
