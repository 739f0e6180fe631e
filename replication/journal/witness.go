package journal

import (
	"fmt"
	"path/filepath"

	"github.com/sillage-io/sillage/storage"
)

const witnessName = "synced"

func (j *Journal) witnessPath() string { return filepath.Join(j.options.Dir, witnessName) }

// testify records what has been synced. It comes before anyone hears of that, and takes no sync of its own.
func (j *Journal) testify(sequence uint64, end int64, lastIndex uint64) error {
	if err := j.witness.Record(storage.Testimony{sequence, uint64(end), lastIndex}); err != nil {
		return fmt.Errorf("write %s: %w", j.witnessPath(), err)
	}
	j.witnessUnsynced.Store(true)
	return nil
}

func (j *Journal) testifyToEnd() error {
	active := j.files[len(j.files)-1]
	j.mu.RLock()
	last := j.nextIndex() - 1
	j.mu.RUnlock()
	return j.testify(active.sequence, active.end, last)
}

// SyncWitness makes damage to the writes so far show even after a power cut. It holds up no write.
func (j *Journal) SyncWitness() error {
	if !j.witnessUnsynced.Swap(false) {
		return nil
	}
	return j.witness.Sync()
}

func (j *Journal) checkWitness() error {
	said, _, err := storage.ReadWitness(j.options.FS, j.witnessPath())
	if err != nil {
		return err
	}
	return j.checkReaches(said)
}

func (j *Journal) checkReaches(said storage.Testimony) error {
	active := new(file)
	if len(j.files) > 0 {
		active = j.files[len(j.files)-1]
	}
	switch sequence, end := said[0], int64(said[1]); {
	case active.sequence < sequence:
		return fmt.Errorf("%w: journal file %s is missing", storage.ErrCorrupt, j.path(sequence, liveSuffix))
	case active.sequence == sequence && active.end < end:
		return fmt.Errorf("%w: journal file %s is whole up to byte %d, and %d were synced", storage.ErrCorrupt, active.path, active.end, end)
	}
	return nil
}
