package offline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

func (r *repair) mendPartitions(ctx context.Context) error {
	return r.withFolder(func(f *Folder) error {
		for _, shard := range f.Shards {
			if err := r.mendShard(ctx, f, shard); err != nil {
				return err
			}
		}
		return nil
	})
}

// shardRepair mends the partitions of one shard.
type shardRepair struct {
	*repair
	folder     *storage.Folder
	salvager   partition.Salvager
	replicated bool
}

func (r *repair) mendShard(ctx context.Context, f *Folder, shard *replication.StoredShard) error {
	if shard.ID == MetadataShard {
		return nil
	}
	salvager, err := partition.OpenSalvager(f.folder.FS, shard.StateDir, shard.Table)
	if err != nil {
		return err
	}
	defer salvager.Close()
	s := shardRepair{r, f.folder, salvager, shard.Replicas() > 1}
	for i := range f.Partitions {
		p := &f.Partitions[i]
		if p.Shard != shard.ID || !r.Selects(p.Topic, p.ID.Index) {
			continue
		}
		// Oldest first: a list of aborts may have to be derived from the segments before it.
		for _, segment := range p.Segments {
			found, err := segment.Examine(ctx, p.EpochAt)
			if err == nil && len(found) > 0 {
				err = s.mendSegment(ctx, p, segment, found)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s shardRepair) mendSegment(ctx context.Context, p *Partition, segment log.StoredSegment, found []log.Damage) error {
	if slices.ContainsFunc(found, func(damage log.Damage) bool { return damage.Path == segment.Path }) {
		return s.salvage(ctx, p, segment, found)
	}
	for _, damage := range found {
		mend := Mend{Path: damage.Path, Problem: damage.Problem, Partition: p, Action: "rebuild it from the batches"}
		if !s.DryRun {
			var err error
			if mend.Aside, err = s.keepAside(damage.Path); err == nil {
				err = s.salvager.Rebuild(ctx, p.ID, []log.Damage{damage})
			}
			if mend.Done = err == nil; errors.Is(err, storage.ErrCorrupt) {
				mend.Withheld = "it needs batches that are damaged"
			} else if err != nil {
				return err
			}
		}
		s.mends = append(s.mends, mend)
	}
	return nil
}

func (s shardRepair) salvage(ctx context.Context, p *Partition, segment log.StoredSegment, found []log.Damage) error {
	mend := Mend{Path: segment.Path, Problem: found[0].Problem, Partition: p, Action: "copy its sound batches to a new segment"}
	givenUp, err := s.salvager.Salvage(ctx, p.ID, segment.Path, true)
	if err != nil {
		return err
	}
	for _, lost := range givenUp {
		if lost.Last >= p.Start {
			mend.GivenUp = append(mend.GivenUp, Offsets{max(lost.First, p.Start), lost.Last})
		}
	}
	if len(mend.GivenUp) > 0 || s.replicated {
		mend.Withheld = s.withheld(s.replicated)
	}
	if !s.DryRun && mend.Withheld == "" {
		for _, path := range slices.Backward(segment.Files()) { // The batches come last, and are the ones to name.
			if mend.Aside, err = s.keepAside(path); err != nil {
				return err
			}
		}
		if _, err := s.salvager.Salvage(ctx, p.ID, segment.Path, false); err != nil {
			return err
		}
		mend.Done = true
	}
	s.mends = append(s.mends, mend)
	return nil
}

// keepAside links a file into the folder of damaged originals, and returns where, or nothing if the file is missing.
func (s shardRepair) keepAside(path string) (string, error) {
	fsys := s.folder.FS
	dir := filepath.Join(s.folder.Path, storage.AsideFolder, strings.TrimPrefix(filepath.Dir(path), filepath.Join(s.folder.Path, storage.ShardsFolder)))
	aside := filepath.Join(dir, filepath.Base(path))
	if err := fsys.MkdirAll(dir); err != nil {
		return "", err
	}
	err := fsys.Link(path, aside)
	if errors.Is(err, fs.ErrExist) {
		aside = fmt.Sprintf("%s.%d", aside, time.Now().UnixNano())
		err = fsys.Link(path, aside)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	for ; err == nil && dir != s.folder.Path; dir = filepath.Dir(dir) {
		err = fsys.SyncDir(dir)
	}
	return aside, errors.Join(err, fsys.SyncDir(s.folder.Path))
}
