package offline

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
)

// OpenLoose finds the partitions under path by their files alone, for when the database is lost or the files were set aside.
// Topics are named by their ids, and the segments may hold records that had been deleted.
func OpenLoose(ctx context.Context, path string) (*Folder, error) {
	f := &Folder{folder: &storage.Folder{FS: storage.ReadOnlyOS(), Path: path}}
	var err error
	if f.Partitions, err = loosePartitions(ctx, f.folder.FS, path, metadata.FormatID); err == nil && len(f.Partitions) == 0 {
		err = fmt.Errorf("there are no segments in %s", filepath.Join(path, storage.ShardsFolder))
	}
	return f, err
}

func loosePartitions(ctx context.Context, fsys storage.FS, path string, topicName func([16]byte) string) (found []Partition, _ error) {
	shards, err := fsys.List(filepath.Join(path, storage.ShardsFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range shards {
		id, err := strconv.ParseUint(name, 10, 64)
		if err != nil {
			continue
		}
		all, err := partition.ReadLoose(ctx, fsys, replication.StateDir(path, replication.ShardID(id)))
		if err != nil {
			return nil, err
		}
		for _, stored := range all {
			found = append(found, Partition{stored, topicName(stored.ID.Topic), replication.ShardID(id)})
		}
	}
	return found, nil
}
