package cluster

import (
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

// reconcileRetry is how soon unfinished work is tried again when nothing else prompts it.
const reconcileRetry = 100 * time.Millisecond

// shardProgress is what the reconciler last saw of, and did for, one shard.
type shardProgress struct {
	term     uint64
	leads    bool
	revision uint64
}

// reconcile makes this broker's shards follow the metadata.
func (m *Member) reconcile() {
	progress := map[replication.ShardID]shardProgress{}
	for {
		changed, image := m.Changed(), m.Image()
		var retry <-chan time.Time
		if !m.reconcileOnce(image, progress) {
			retry = time.After(reconcileRetry)
		} else if m.settled.Swap(image.Revision) != image.Revision {
			m.changed.Fire()
		}
		select {
		case <-m.ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

// reconcileOnce reports whether nothing is left to do for image.
func (m *Member) reconcileOnce(image *metadata.Image, progress map[replication.ShardID]shardProgress) bool {
	settled := true
	for _, placed := range image.Shards() {
		if !slices.Contains(placed.Replicas(), m.ID()) {
			continue
		}
		shard, err := m.runShard(placed)
		if err != nil {
			m.fail(err)
			return false
		}
		seen := progress[placed.ID]
		term, leads := shard.Serving()
		if term != seen.term || leads != seen.leads {
			seen = shardProgress{term: term, leads: leads}
			partitions, _ := partitionsOf(shard).All()
			for _, p := range partitions {
				p.Notify()
			}
		}
		if leads && seen.revision != image.Revision && m.openAndClose(shard, image) {
			seen.revision = image.Revision
		}
		progress[placed.ID] = seen
		settled = settled && seen.revision == image.Revision
	}
	return settled
}

func (m *Member) runShard(placed *metadata.Shard) (*replication.Shard, error) {
	if shard := m.host.Shard(placed.ID); shard != nil || m.Err() != nil {
		return shard, m.Err()
	}
	return m.host.Start(placed.ID, placed.Founders, func(dir string, table storage.Table) replication.Machine {
		return partition.NewSet(m.files, dir, table, m.config.Logger)
	})
}

// openAndClose gives a shard that this broker leads the partitions that image says it holds.
func (m *Member) openAndClose(shard *replication.Shard, image *metadata.Image) bool {
	set := partitionsOf(shard)
	held, revision := set.All()
	if revision > image.Revision {
		return false // The shard has seen later metadata, so what image lacks is not gone.
	}
	var gone []partition.ID
	for _, p := range held {
		if image.TopicByID(p.ID().Topic) == nil {
			gone = append(gone, p.ID())
		}
	}
	var missing []partition.Opening
	for topic := range image.Topics() {
		for index, placed := range topic.Partitions {
			if id := (partition.ID{Topic: topic.ID, Index: int32(index)}); placed.Shard == shard.ID() && set.Get(id) == nil {
				missing = append(missing, partition.Opening{ID: id, Generation: placed.Generation, EpochBase: placed.EpochBase})
			}
		}
	}
	return (len(gone) == 0 || m.applies(shard, partition.CloseEntry(image.Revision, gone))) &&
		(len(missing) == 0 || m.applies(shard, partition.OpenEntry(image.Revision, missing)))
}

// applies proposes an entry, and reports whether all of it was applied.
func (m *Member) applies(shard *replication.Shard, entry []byte) bool {
	results, err := propose(m.ctx, shard, entry)
	if err != nil || slices.ContainsFunc(results, func(result partition.Result) bool { return result.Err != nil }) {
		return false
	}
	m.changed.Fire()
	return true
}
