package metadata

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
)

// Phase is how far a move has come.
type Phase string

const (
	// Copying means that the target's replicas copy the partition while it takes writes.
	Copying Phase = "copying"
	// Sealing means that writes stop, and the target's replicas copy the rest.
	Sealing Phase = "sealing"
	// Proceeding means that a majority of the target has it all. The move can no longer be cancelled.
	Proceeding Phase = "proceeding"
)

// moveEpochGap leaves room for elections in the shard that a partition leaves, which brokers may announce before they
// hear of the move's last phases. A client that has seen an epoch ignores any leader with a lower one.
const moveEpochGap = 100

// Move is a partition's way to another shard.
type Move struct {
	Target replication.ShardID `json:"target"`
	// Generation is the revision that began the move. Every step names it, so none can act on a later move.
	Generation uint64 `json:"generation"`
	Phase      Phase  `json:"phase"`
	// LeaderEpoch, once the move is Proceeding, is the epoch that the target goes on with.
	LeaderEpoch int32 `json:"leaderEpoch,omitempty"`
}

// Destination is the shard that holds the partition once any move has ended.
func (p Partition) Destination() replication.ShardID {
	if p.Move != nil {
		return p.Move.Target
	}
	return p.Shard
}

// Moving is a partition that has a Move.
type Moving struct {
	Topic *Topic
	Index int32
	Partition
}

// Moves yields the partitions that are moving.
func (im *Image) Moves() iter.Seq[Moving] {
	return func(yield func(Moving) bool) {
		if len(im.tally.leaving) == 0 {
			return
		}
		for topic := range im.Topics() {
			for index, partition := range topic.Partitions {
				if partition.Move != nil && !yield(Moving{topic, int32(index), partition}) {
					return
				}
			}
		}
	}
}

// Reassign moves a partition to the given brokers, the preferred leader first, in place of any move that it is on.
// Nil cancels the move.
func (d *Draft) Reassign(name string, index int32, replicas []int32) error {
	topic := d.image.Topic(name)
	if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
		return protocol.Errorf(kerr.UnknownTopicOrPartition, "topic %.249q has no partition %d", name, index)
	}
	partition := topic.Partitions[index]
	goesTo := func(shard replication.ShardID) bool { return slices.Equal(d.image.Shard(shard).Replicas(), replicas) }
	switch {
	case replicas == nil && partition.Move == nil:
		return protocol.Errorf(kerr.NoReassignmentInProgress, "partition %d of %q is not moving", index, name)
	case goesTo(partition.Destination()):
		return nil
	case partition.Move != nil && partition.Move.Phase == Proceeding:
		return protocol.Errorf(kerr.ReassignmentInProgress, "partition %d of %q is at the last step of a move; ask again once that has ended", index, name)
	case replicas == nil || goesTo(partition.Shard):
		partition.Move = nil
	default:
		if err := d.CheckReplicas(replicas); err != nil {
			return err
		}
		partition.Move = &Move{Target: d.shardFor(replicas), Generation: d.image.Revision, Phase: Copying}
	}
	d.putPartition(name, index, partition)
	return nil
}

// CheckReplicas says why no partition can move to these brokers, if none can.
func (d *Draft) CheckReplicas(replicas []int32) error {
	return d.checkAssignments([][]int32{replicas}, len(replicas))
}

// putPartition copies a topic's partitions only once, however many of them the draft changes.
func (d *Draft) putPartition(name string, index int32, partition Partition) {
	topic := d.image.Topic(name)
	if !d.copied[topic] {
		own := *topic
		own.Partitions = slices.Clone(topic.Partitions)
		topic = d.putTopic(own)
		d.copied[topic] = true
	}
	next := *d.image
	next.tally = next.tally.clone()
	next.tally.add(-1, topic.Partitions[index])
	next.tally.add(1, partition)
	d.image = &next
	topic.Partitions[index] = partition
}

// editMove changes a move, unless it has ended or left the phase that it was seen in.
func (d *Draft) editMove(seen Moving, edit func(*Partition)) {
	topic := d.image.TopicByID(seen.Topic.ID)
	if topic == nil {
		return
	}
	if partition := topic.Partitions[seen.Index]; partition.Move != nil && *partition.Move == *seen.Move {
		partition.Move = new(*partition.Move)
		edit(&partition)
		d.putPartition(topic.Name, seen.Index, partition)
	}
}

// SealMove stops the writes of a partition that its target has nearly copied.
func (d *Draft) SealMove(seen Moving) {
	d.editMove(seen, func(p *Partition) { p.Move.Phase = Sealing })
}

// RestartMove lets the writes of a Sealing partition go on, and copies it anew.
func (d *Draft) RestartMove(seen Moving) {
	d.editMove(seen, func(p *Partition) { p.Move.Phase, p.Move.Generation = Copying, d.image.Revision })
}

// ProceedWithMove commits to a move whose target has the sealed partition.
func (d *Draft) ProceedWithMove(seen Moving) {
	term, led := d.conditions.Leadership(seen.Shard)
	if !led {
		return // This broker may not know the epoch that clients do.
	}
	d.editMove(seen, func(p *Partition) {
		p.Move.Phase, p.Move.LeaderEpoch = Proceeding, max(int32(term)+p.EpochBase, 0)+moveEpochGap
	})
}

// FinishMove points to the target, which has adopted the partition with epochBase.
func (d *Draft) FinishMove(seen Moving, epochBase int32) {
	d.editMove(seen, func(p *Partition) {
		*p = Partition{Shard: p.Move.Target, Generation: p.Move.Generation, EpochBase: epochBase}
	})
}
