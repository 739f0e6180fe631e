package partition

import (
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/storage"
)

// The set's table holds the metadata revision, a record for each partition,
// and the names of files that are still to be removed.
const (
	revisionKey    = "revision"
	partitionTable = "partition"
	trashTable     = "trash"
)

// Load replaces the set's state with its last checkpoint.
func (s *Set) Load() error {
	revision, err := s.loadRevision()
	if err != nil {
		return err
	}
	rows, err := s.table.Sub(partitionTable).Rows()
	if err != nil {
		return err
	}
	loaded := make(map[ID]*Partition, len(rows))
	for _, row := range rows {
		stored, err := decodeRecord(row.Value)
		if err != nil {
			return err
		}
		loaded[stored.id] = s.newPartition(stored)
	}
	s.mu.Lock()
	replaced := s.partitions
	s.partitions, s.revision = loaded, revision
	s.mu.Unlock()
	s.changed, s.unneeded, s.pulls = map[ID]struct{}{}, nil, map[string]*log.Copy{}
	for _, p := range replaced {
		p.close()
	}
	return nil
}

func (s *Set) loadRevision() (uint64, error) {
	encoded, err := s.table.Get(revisionKey)
	if encoded == nil {
		return 0, err
	}
	r, err := openVersioned(encoded, "a shard's revision")
	if err != nil {
		return 0, err
	}
	revision := uint64(r.Int64())
	return revision, finish(r, "a shard's revision")
}

// HasUnneededFiles reports whether a checkpoint would free disk space.
func (s *Set) HasUnneededFiles() bool { return len(s.unneeded) > 0 }

// Capture notes what has changed since the last call. The function that it returns may run
// while entries are applied: it syncs the files, then adds their state to a checkpoint's batch.
// The caller commits that batch, or else Loads before it captures again.
func (s *Set) Capture() (func(*storage.Batch) error, error) {
	var unsynced log.Unsynced
	records := make(map[ID][]byte, len(s.changed))
	for id := range s.changed {
		p := s.partitions[id]
		if p == nil {
			records[id] = nil
			continue
		}
		state, err := p.log.Capture(&unsynced)
		if err != nil {
			return nil, err
		}
		records[id] = p.encode(state)
	}
	revision, unneeded := s.revision, s.unneeded
	s.changed, s.unneeded = map[ID]struct{}{}, nil

	return func(batch *storage.Batch) error {
		batch.Put(s.table, revisionKey, kbin.AppendInt64([]byte{formatVersion}, int64(revision)))
		for id, encoded := range records {
			if encoded == nil {
				batch.Delete(s.table.Sub(partitionTable), id.String())
			} else {
				batch.Put(s.table.Sub(partitionTable), id.String(), encoded)
			}
		}
		for _, name := range unneeded {
			batch.Put(s.table.Sub(trashTable), name, []byte{formatVersion})
		}
		return s.files.Sync(&unsynced)
	}, nil
}

// Sweep removes the files that committed checkpoints have given up.
func (s *Set) Sweep() error {
	trash := s.table.Sub(trashTable)
	rows, err := trash.Rows()
	if len(rows) == 0 {
		return err
	}
	var unsynced log.Unsynced
	unsynced.AddDir(s.dir)
	batch := trash.NewBatch()
	for _, row := range rows {
		name := string(row.Key)
		if !filepath.IsLocal(name) {
			continue
		}
		if err := s.files.Remove(filepath.Join(s.dir, name)); err != nil {
			return err
		}
		batch.Delete(trash, name)
		unsynced.AddDir(filepath.Dir(filepath.Join(s.dir, name)))
	}
	// A file that came back after a power cut would never be removed once its name is forgotten.
	if err := s.files.Sync(&unsynced); err != nil {
		return err
	}
	return batch.Commit()
}
