package metadata

import (
	"sync"

	"github.com/sillage-io/sillage/replication"
)

// A survivor's metadata may be behind what the lost brokers acted on. Each counter jumps past anything that they can have reached.
const (
	recoveryRevisionGap = 1 << 32
	recoveryShardGap    = 1 << 20
	recoveryProducerGap = 1 << 32
	// RecoveryTermGap does the same for the terms of shards, and so for leader epochs.
	RecoveryTermGap = 10_000
)

// Wiped reports whether a partition's only replica is on a broker that has since come back without its data.
func (im *Image) Wiped(partition Partition) bool {
	founders := im.Shard(partition.Shard).Founders
	return len(founders) == 1 && im.Broker(founders[0].Node).Identity() != founders[0]
}

// RestartWiped gives up the records of a Wiped partition that has no leader, and starts it again, empty.
func (d *Draft) RestartWiped(topicID [16]byte, index int32) {
	partition, exists := d.image.Partition(topicID, index)
	if _, led := d.conditions.Leadership(partition.Shard); !exists || led || !d.image.Wiped(partition) ||
		(partition.Move != nil && partition.Move.Phase == Proceeding) {
		return
	}
	shard := d.shardFor(d.image.Shard(partition.Destination()).Replicas())
	d.putPartition(d.image.TopicByID(topicID).Name, index, d.restarted(partition, shard))
}

func (d *Draft) restarted(old Partition, shard replication.ShardID) Partition {
	return Partition{Shard: shard, Generation: d.image.Revision, EpochBase: max(old.EpochBase, 0) + RecoveryTermGap}
}

// Recover makes every partition usable with one broker alone. Those of which it holds no replica start again, empty, and are returned.
func (d *Draft) Recover(survivor int32, holds func(replication.ShardID) bool) []Assignment {
	d.editCluster(func(c *Cluster) {
		c.Revision += recoveryRevisionGap
		c.LastShard += recoveryShardGap
		c.NextProducerID += recoveryProducerGap
	})
	for _, broker := range d.image.Brokers() {
		kept := *broker
		if kept.Draining = false; kept.ID != survivor {
			kept.Incarnation = "" // Its place is kept for an empty broker with its id.
		}
		d.putBroker(kept)
	}
	before := d.image
	for _, shard := range before.Shards() {
		if !holds(shard.ID) {
			d.RemoveShard(shard.ID)
		}
	}
	spare := sync.OnceValue(func() replication.ShardID { return d.newShard([]int32{survivor}) })
	var emptied []Assignment
	for topic := range before.Topics() {
		for index, partition := range topic.Partitions {
			switch move := partition.Move; {
			case holds(partition.Shard) && move == nil:
				continue
			case holds(partition.Shard) && (move.Phase != Proceeding || !holds(move.Target)):
				partition.Move = nil
			case move != nil && move.Phase == Proceeding && holds(move.Target):
				if !holds(partition.Shard) {
					// Only the target is used from here on, but a move needs another shard to start from.
					partition.Shard = spare()
				}
			default:
				emptied = append(emptied, Assignment{topic.Name, int32(index), before.Shard(partition.Shard).Replicas()})
				partition = d.restarted(partition, d.shardFor([]int32{survivor}))
			}
			d.putPartition(topic.Name, int32(index), partition)
		}
	}
	return emptied
}
