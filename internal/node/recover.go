package node

import (
	"context"
	"errors"
	"log/slog"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/storage"
)

// CheckRecoverable says why Recover would refuse a folder, and changes nothing.
func CheckRecoverable(dataDir string) error { return storage.CheckStopped(storage.OS(), dataDir) }

// Recover makes a stopped broker's data folder the whole of its cluster. It never creates a folder.
func Recover(ctx context.Context, dataDir string, logger *slog.Logger) (cluster.Recovery, error) {
	if err := CheckRecoverable(dataDir); err != nil {
		return cluster.Recovery{}, err
	}
	folder, err := storage.OpenFolder(storage.OS(), dataDir, logger)
	if err != nil {
		return cluster.Recovery{}, err
	}
	recovery, err := cluster.Recover(ctx, cluster.Config{Folder: folder, Logger: logger})
	return recovery, errors.Join(err, folder.Close())
}
