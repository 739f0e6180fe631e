package partition

import (
	"context"
	"path/filepath"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/storage"
)

// Salvager repairs the partitions of one shard while no broker runs.
type Salvager struct{ set *Set }

// OpenSalvager loads the Set that would be made with dir and table. It must be closed.
func OpenSalvager(fsys storage.FS, dir string, table storage.Table) (Salvager, error) {
	const openFiles = 16
	s := Salvager{NewSet(log.NewFiles(fsys, openFiles), dir, table)}
	return s, s.set.Load()
}

func (s Salvager) mender(id ID) Mender {
	return s.set.Mender(s.set.Get(id), func(change func() error) error { return change() }, func(int) error { return nil })
}

// Rebuild derives a segment's damaged index or list of aborts from its batches.
func (s Salvager) Rebuild(ctx context.Context, id ID, found []log.Damage) error {
	return s.mender(id).Restore(ctx, found, nil)
}

// Salvage is log.Log.Salvage for the segment with the file at path. It stores the result, and removes the old files.
func (s Salvager) Salvage(ctx context.Context, id ID, path string, dryRun bool) ([]log.Offsets, error) {
	m := s.mender(id)
	givenUp, err := m.partition.log.Salvage(ctx, filepath.Base(path), m.mending, dryRun)
	if err != nil || dryRun {
		return givenUp, err
	}
	persist, err := s.set.Capture()
	if err != nil {
		return nil, err
	}
	batch := s.set.table.NewBatch()
	if err := persist(batch); err != nil {
		return nil, err
	}
	if err := batch.Commit(); err != nil {
		return nil, err
	}
	return givenUp, s.set.Sweep()
}

// Close closes the files.
func (s Salvager) Close() { s.set.files.Close() }
