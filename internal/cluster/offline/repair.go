package offline

import (
	"context"
	"errors"
	"log/slog"

	"github.com/sillage-io/sillage/storage"
)

// RepairOptions say what Repair may do.
type RepairOptions struct {
	DryRun bool
	// AcceptLoss allows the repairs that give something up.
	AcceptLoss bool
	// NoIntactReplica allows them also where other brokers have replicas.
	NoIntactReplica bool
	// Selects chooses the partitions.
	Selects func(topic string, index int32) bool
	Logger  *slog.Logger
}

// Mend is what Repair did, or would do, about one damaged file.
type Mend struct {
	Path, Problem, Action string
	// Partition is nil for a file that is not one partition's.
	Partition *Partition
	// GivenUp are the offsets whose records are gone for good.
	GivenUp []Offsets
	// Aside is where the damaged original is kept, unless the file was missing.
	Aside string
	Done  bool
	// Withheld says why it was not done, or would not be.
	Withheld string
}

// Offsets is a range, with both ends in it.
type Offsets struct{ First, Last int64 }

// repair is one run of Repair.
type repair struct {
	RepairOptions
	path  string
	mends []Mend
}

// Repair mends the data folder of a stopped broker. With an error, it still returns what it has done.
// If it is interrupted, it can be run again.
func Repair(ctx context.Context, path string, options RepairOptions) ([]Mend, error) {
	r := &repair{RepairOptions: options, path: path}
	if opens, err := r.mendFolder(); !opens {
		return r.mends, err
	}
	// Each step opens the folder for itself, as it may need what the one before has mended.
	for _, step := range []func(context.Context) error{r.mendJournals, r.mendPartitions} {
		if err := step(ctx); err != nil {
			return r.mends, err
		}
	}
	return r.mends, nil
}

// withheld says why a repair that gives something up may not be made, if it may not.
func (r *repair) withheld(replicated bool) string {
	switch {
	case replicated && !r.NoIntactReplica:
		return "other brokers have replicas: start this one, and it copies from them. If theirs are damaged too, add --no-intact-replica"
	case !r.AcceptLoss && !r.DryRun:
		return "it gives up data: add --accept-data-loss"
	}
	return ""
}

// withFolder opens the folder, for writing unless this is a dry run.
func (r *repair) withFolder(use func(*Folder) error) error {
	open := func(path string) (*storage.Folder, error) { return storage.OpenFolder(storage.OS(), path, r.Logger) }
	if r.DryRun {
		open = storage.OpenReadOnly
	}
	f, err := openWith(open, r.path)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}
