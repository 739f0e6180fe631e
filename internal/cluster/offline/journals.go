package offline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

const startInstead = "other brokers have replicas: start this one, and it repairs itself. If most of them are damaged, start it once and then run 'broker cluster recover'"

// eachSalvage visits the journals that a start would refuse.
func (f *Folder) eachSalvage(writable bool, visit func(*replication.Salvage) error) error {
	for _, shard := range f.Shards {
		if writable {
			if err := storage.FinishReplacing(f.folder.FS, shard.JournalDir); err != nil {
				return err
			}
		}
		found, err := shard.Salvage()
		if found != nil {
			err = errors.Join(visit(found), found.Close())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// placedIn returns a shard's partitions as of its checkpoint, with those that are newer than it.
func (f *Folder) placedIn(shard replication.ShardID) []Partition {
	var placed []Partition
	seen := map[partition.ID]bool{}
	for _, p := range f.Partitions {
		if p.Shard == shard {
			placed, seen[p.ID] = append(placed, p), true
		}
	}
	for topic := range f.image.Topics() {
		for index, p := range topic.Partitions {
			if id := (partition.ID{Topic: topic.ID, Index: int32(index)}); p.Shard == shard && !seen[id] {
				placed = append(placed, Partition{partition.Stored{ID: id}, topic.Name, shard})
			}
		}
	}
	return placed
}

// isOnlyReplica reports whether no other broker has a shard's entries.
func (f *Folder) isOnlyReplica(shard replication.ShardID, losses cluster.Losses) bool {
	placed := f.image.Shard(shard)
	return losses.Brokers() <= 1 || placed != nil && len(placed.Founders) == 1
}

// cutJournal replaces a journal with what is left of it, and returns the folder that keeps the original.
func (f *Folder) cutJournal(found *replication.Salvage, losses cluster.Losses) (aside string, err error) {
	id := found.Shard.ID
	if aside, err = storage.NewAside(f.folder.FS, f.folder.Path, fmt.Sprintf("journal-%d", id)); err != nil {
		return "", err
	}
	if found.Lost && f.isOnlyReplica(id, losses) {
		err = f.keepRecordsAside(found.Shard, aside)
	}
	if found.Lost && err == nil {
		err = losses.Add(id, aside)
	}
	if err != nil {
		return "", err
	}
	return aside, found.Apply(aside)
}

// keepRecordsAside saves the records that the segments may hold of the lost entries, which the next write would cut off.
// Metadata that goes back may forget any topic, so then it saves them all.
func (f *Folder) keepRecordsAside(shard *replication.StoredShard, aside string) error {
	if shard.ID == MetadataShard {
		return f.linkPartitions(aside)
	}
	fsys, checkpointed := f.folder.FS, map[string]Partition{}
	for _, p := range f.Partitions {
		checkpointed[p.Dir] = p
	}
	folders, _ := fsys.List(shard.StateDir) // If it is gone, there is nothing to save.
	for _, name := range folders {
		dir := filepath.Join(shard.StateDir, name)
		if err := log.CopyTail(fsys, dir, checkpointed[dir].Segments, filepath.Join(f.asideOf(shard, aside), name)); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folder) linkPartitions(aside string) error {
	for _, shard := range f.Shards {
		if err := storage.LinkTree(f.folder.FS, shard.StateDir, f.asideOf(shard, aside)); err != nil {
			return err
		}
	}
	return nil
}

// asideOf lays the folder out like a data folder, so that it can be dumped.
func (f *Folder) asideOf(shard *replication.StoredShard, aside string) string {
	inside, _ := filepath.Rel(f.folder.Path, shard.StateDir)
	return filepath.Join(aside, inside)
}

// mendJournals cuts each damaged journal before its first lost entry. What follows that entry
// goes too: records would move to other offsets, and transactions would commit in part.
func (r *repair) mendJournals(ctx context.Context) error {
	return r.withFolder(func(f *Folder) error {
		losses, err := cluster.OpenLosses(f.folder)
		if err != nil {
			return err
		}
		first, accepted := len(r.mends), map[replication.ShardID]bool{}
		pending := maps.Clone(losses.Pending())
		err = f.eachSalvage(!r.DryRun, func(found *replication.Salvage) (err error) {
			id := found.Shard.ID
			delete(pending, id)
			mend := Mend{Path: found.Shard.JournalDir, Problem: found.Damage.Error(), Action: "write it anew; its checkpoint covers the damage, so nothing is lost"}
			if found.Lost {
				mend.Action, mend.Withheld = fmt.Sprintf("give up its entries after %d; at risk: %s", found.Kept, describeRisk(id, f.placedIn(id))), r.withheldLoss(f, id, losses)
			}
			if mend.Withheld == "" && !r.DryRun {
				if mend.Aside, err = f.cutJournal(found, losses); found.Lost {
					accepted[id] = true
				}
				mend.Done = err == nil
			}
			r.mends = append(r.mends, mend)
			return err
		})
		for _, shard := range f.Shards {
			if name := pending[shard.ID]; name != "" && (f.isOnlyReplica(shard.ID, losses) || r.NoIntactReplica) {
				mend := Mend{
					Path: shard.JournalDir, Problem: "it has lost entries that no other broker has", Action: "go on without them; at risk: " + describeRisk(shard.ID, f.placedIn(shard.ID)),
					Aside: filepath.Join(f.folder.Path, storage.AsideFolder, name), Withheld: r.withheldLoss(f, shard.ID, losses),
				}
				if mend.Done = mend.Withheld == "" && !r.DryRun; mend.Done {
					accepted[shard.ID] = true
				}
				r.mends = append(r.mends, mend)
			}
		}
		// A journal that is left damaged keeps the shards from running, so the rest waits for the next run too.
		if err != nil || len(accepted) == 0 || losses.Brokers() == 1 && slices.ContainsFunc(r.mends[first:], func(mend Mend) bool { return !mend.Done }) {
			return err
		}
		return r.acceptLosses(ctx, f, losses, accepted)
	})
}

func (r *repair) withheldLoss(f *Folder, shard replication.ShardID, losses cluster.Losses) string {
	switch {
	case losses.Brokers() == 0:
		return "the database no longer says which broker this is: " + dumpAdvice
	case !f.isOnlyReplica(shard, losses) && (!r.NoIntactReplica || shard == MetadataShard):
		return startInstead
	}
	return r.withheld(false)
}

// acceptLosses lets shards go on. On a single broker, a recovery moves leader epochs, producer ids and revisions past those that were lost.
func (r *repair) acceptLosses(ctx context.Context, f *Folder, losses cluster.Losses, shards map[replication.ShardID]bool) error {
	if losses.Brokers() == 1 {
		recovery, err := cluster.Recover(ctx, cluster.Config{Folder: f.folder, Logger: r.Logger})
		if err == nil {
			err = r.noteGivenUp(ctx, f, losses.Pending(), recovery)
		}
		return err
	}
	for shard := range shards {
		if err := losses.Settle(shard); err != nil {
			return err
		}
	}
	return nil
}

// noteGivenUp says where the logs now end, and names the later offsets that the segments had reached.
func (r *repair) noteGivenUp(ctx context.Context, f *Folder, asides map[replication.ShardID]string, recovery cluster.Recovery) error {
	ends := map[cluster.RecoveredPartition]int64{}
	for _, p := range recovery.Partitions {
		ends[cluster.RecoveredPartition{Topic: p.Topic, Index: p.Index}] = p.End
	}
	for _, shard := range slices.Sorted(maps.Keys(asides)) {
		aside, placed := filepath.Join(f.folder.Path, storage.AsideFolder, asides[shard]), f.placedIn(shard)
		for i, p := range placed {
			placed[i].End = ends[cluster.RecoveredPartition{Topic: p.Topic, Index: p.ID.Index}]
		}
		if i := slices.IndexFunc(r.mends, func(mend Mend) bool { return mend.Aside == aside }); i >= 0 {
			r.mends[i].Action = "give up its last entries, and with them any of: " + describeRisk(shard, placed)
		}
		kept, err := loosePartitions(ctx, f.folder.FS, aside, f.TopicName)
		if err != nil {
			return err
		}
		for i, p := range kept {
			if end := ends[cluster.RecoveredPartition{Topic: p.Topic, Index: p.ID.Index}]; end < p.End {
				r.mends = append(r.mends, Mend{
					Path: p.Dir, Problem: "the journal has lost the last writes", Action: fmt.Sprintf("go on from offset %d; 'broker log dump records --without-database' prints the rest", end),
					Partition: &kept[i], GivenUp: []Offsets{{max(end, p.Start), p.End - 1}}, Done: true,
				})
			}
		}
	}
	return nil
}
