//go:build faults

package node

import (
	"log/slog"
	"os"

	"github.com/sillage-io/sillage/internal/rig"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/storage"
)

// machine gives the broker the disk and the clock of a test's rig, if there is one.
func machine(logger *slog.Logger) (storage.FS, error) {
	dir := os.Getenv(rig.Variable)
	if dir == "" {
		return storage.OS(), nil
	}
	return rig.Rig(dir).Boot(wallclock.SetSkew, logger)
}
