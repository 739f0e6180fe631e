package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
)

var (
	// ErrDatabase marks damage in Pebble's files.
	ErrDatabase = fmt.Errorf("%w: %s/", ErrCorrupt, PebbleFolder)
	// ErrDatabaseBehind marks a database that is sound, but as it was some commits ago.
	ErrDatabaseBehind = fmt.Errorf("%w has lost its last commits", ErrDatabase)
)

// checkDatabase opens Pebble for reading only: a writer would delete the files that a damaged manifest has forgotten.
func (f *Folder) checkDatabase() error {
	said, _, err := ReadWitness(f.FS, filepath.Join(f.Path, commitsFileName))
	if err != nil {
		return err
	}
	if _, err := f.FS.List(filepath.Join(f.Path, ShardsFolder)); said[0] == 0 && errors.Is(err, fs.ErrNotExist) {
		return nil // It is new, or was being made.
	}
	halt := newHalt()
	defer halt.release()
	db, err := openPebble(pebbleFS{FS: f.FS, halt: halt}, f.DatabasePath(), true, slog.New(slog.DiscardHandler))
	if err != nil {
		return asDamage(err)
	}
	var last uint64
	err = halt.call(func() (err error) {
		if err = db.CheckLevels(nil); err == nil {
			last, err = lastCommit(db)
		}
		return errors.Join(err, db.Close())
	})
	if err == nil && last < said[0] {
		return fmt.Errorf("%w: its .log file or its MANIFEST ends at commit %d, and %d were synced", ErrDatabaseBehind, last, said[0])
	}
	return asDamage(err)
}

// asDamage blames the files for any failure to read the database that is not the system's.
func asDamage(err error) error {
	if _, system := errors.AsType[syscall.Errno](err); err == nil || errors.Is(err, ErrInUse) || system && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return fmt.Errorf("%w: %s: %w", ErrDatabase, info.Path, info.Details)
	}
	return fmt.Errorf("%w: %w", ErrDatabase, err)
}

// markCorruption is for an error from an open database.
func markCorruption(err error) error {
	if pebble.IsCorruptionError(err) {
		return asDamage(err)
	}
	return err
}
