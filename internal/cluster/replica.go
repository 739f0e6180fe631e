package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
)

// maxOpeningWait bounds how long a request waits for a leader that is about to serve.
const maxOpeningWait = 2 * time.Second

var (
	errNoPartition = protocol.Errorf(kerr.UnknownTopicOrPartition, "the topic has no such partition")
	errNotLeader   = protocol.Errorf(kerr.NotLeaderForPartition, "this broker does not lead the partition")
	errOpening     = protocol.Errorf(kerr.NotLeaderForPartition, "this broker is about to lead the partition")
)

// Replica is this broker's copy of a partition, as it was when it was looked up. Look it up again for
// each request, and whenever a watcher is told: watchers also hear of changes of leader and of deletion.
type Replica struct {
	*partition.Partition
	Settings    *settings.Topic
	LeaderEpoch int32
	// Leads is false on a follower, which holds only committed records but may be behind.
	Leads  bool
	shard  *replication.Shard
	factor int
}

func partitionsOf(shard *replication.Shard) *partition.Set { return shard.Machine().(*partition.Set) }

// Local returns this broker's replica of a partition, leader or follower. It never blocks.
func (m *Member) Local(topic *metadata.Topic, index int32) (Replica, error) {
	if index < 0 || int(index) >= len(topic.Partitions) {
		return Replica{}, errNoPartition
	}
	placed := topic.Partitions[index]
	image := m.Image()
	shard, replicas := m.host.Shard(placed.Shard), image.Shard(placed.Shard)
	if shard == nil || replicas == nil {
		return Replica{}, errNotLeader
	}
	term, leads := shard.Serving()
	p := partitionsOf(shard).Get(partition.ID{Topic: topic.ID, Index: index})
	opened := p != nil && p.Generation() == placed.Generation
	switch {
	case (!leads || !opened) && shard.Elected() && image.TopicByID(topic.ID) == topic:
		return Replica{}, errOpening
	case !opened:
		return Replica{}, errNotLeader
	case !leads:
		term = shard.Term()
	}
	if err := p.Err(); err != nil {
		return Replica{}, err
	}
	return Replica{
		Partition: p, Settings: topic.Settings(m.Settings()), LeaderEpoch: max(p.Epoch(term), 0), Leads: leads,
		shard: shard, factor: len(replicas.Founders),
	}, nil
}

// Lead returns a partition that this broker leads. It waits briefly for one that it is about to
// lead: refusing a producer's first batch and taking its second would put them out of order.
func (m *Member) Lead(ctx context.Context, topic *metadata.Topic, index int32) (Replica, error) {
	replica, err := m.Local(topic, index)
	if errors.Is(err, errOpening) {
		ctx, cancel := context.WithTimeout(ctx, maxOpeningWait)
		defer cancel()
		_ = m.await(ctx, func() bool { // If the wait ends early, err says enough.
			replica, err = m.Local(topic, index)
			return !errors.Is(err, errOpening)
		})
	}
	if err == nil && !replica.Leads {
		return Replica{}, errNotLeader
	}
	return replica, err
}

// Barrier returns once this broker has proved that it still leads, in the same epoch, and has applied
// every earlier write. Use it before an answer that would mislead if it came from a deposed leader.
func (r Replica) Barrier(ctx context.Context) error { return r.BarrierSince(ctx, time.Now()) }

// BarrierSince is Barrier for a request that came at the given time. The request's partitions in one shard share one proof.
func (r Replica) BarrierSince(ctx context.Context, asked time.Time) error {
	if err := r.shard.BarrierSince(ctx, asked); err != nil {
		return wireError(err)
	}
	if term, leads := r.shard.Serving(); !leads || r.Epoch(term) != r.LeaderEpoch {
		return errNotLeader
	}
	return r.Err()
}

// Trim deletes the records before offset, which is at most the end, and returns the new start.
func (r Replica) Trim(ctx context.Context, offset int64) (int64, error) {
	results, err := propose(ctx, r.shard, partition.TrimEntry([]partition.Trim{{ID: r.ID(), Offset: offset}}))
	if err != nil {
		return -1, err
	}
	return results[0].LogStart, results[0].Err
}

func propose(ctx context.Context, shard *replication.Shard, entry []byte) ([]partition.Result, error) {
	return resultsOf(ctx, shard.Propose(ctx, entry))
}

func resultsOf(ctx context.Context, proposal *replication.Proposal) ([]partition.Result, error) {
	results, err := proposal.Wait(ctx)
	if err != nil {
		return nil, wireError(err)
	}
	return results.([]partition.Result), nil
}

// wireError makes clients look for the leader again and retry, which is safe whether or not the entry was applied.
func wireError(err error) error {
	if errors.Is(err, replication.ErrNotLeader) || errors.Is(err, replication.ErrOutcomeUnknown) {
		return protocol.Errorf(kerr.NotLeaderForPartition, "%v", err)
	}
	return err
}
