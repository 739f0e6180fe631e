//go:build !faults

package node

import (
	"log/slog"

	"github.com/sillage-io/sillage/storage"
)

// machine returns the file system to run on. Only the fault tests' build has a choice.
func machine(*slog.Logger) (storage.FS, error) { return storage.OS(), nil }
