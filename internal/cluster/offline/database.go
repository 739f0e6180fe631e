package offline

import (
	"errors"
	"path/filepath"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/storage"
)

// mendFolder sees to the format file and the database, and reports whether the folder can be opened afterwards.
func (r *repair) mendFolder() (opens bool, _ error) {
	fsys := storage.OS()
	folder, damage := storage.OpenReadOnly(r.path)
	if damage == nil {
		damage = errors.Join(folder.Behind, folder.Close())
	}
	if !errors.Is(damage, storage.ErrFormatFile) && !errors.Is(damage, storage.ErrDatabase) {
		return damage == nil, damage
	}
	hasPeers, err := cluster.HasPeers(fsys, r.path)
	if err != nil {
		return false, err
	}
	mend := Mend{Path: filepath.Join(r.path, storage.PebbleFolder), Problem: damage.Error(), Action: "nothing"}
	change := storage.Stopped.RewriteFormat
	switch {
	case errors.Is(damage, storage.ErrFormatFile):
		mend.Path, mend.Action = filepath.Join(r.path, storage.FormatFileName), "write it anew, which loses nothing"
	case hasPeers:
		mend.Withheld = "other brokers have the metadata: start this one, and it repairs itself"
	case errors.Is(damage, storage.ErrDatabaseBehind):
		mend.Action, mend.Withheld = "go back to the checkpoints that it has; the journals bring them up to date, unless they are named below", r.withheld(false)
		change = func(stopped storage.Stopped) (err error) {
			if mend.Aside, err = storage.NewAside(fsys, r.path, "commits"); err != nil {
				return err
			}
			return stopped.ForgetLostCommits(mend.Aside)
		}
	default:
		mend.Withheld = "it cannot be rebuilt: " + dumpAdvice
	}
	if mend.Withheld == "" && !r.DryRun {
		err = storage.WhileStopped(fsys, r.path, change)
		mend.Done = err == nil
	}
	if r.mends = append(r.mends, mend); mend.Done {
		return r.mendFolder()
	}
	return r.DryRun && mend.Withheld == "" && errors.Is(damage, storage.ErrDatabaseBehind), err
}
