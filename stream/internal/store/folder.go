// Package store keeps a worker's copy of its tasks' committed state, in one Pebble database. The changelogs are the
// original, so nothing here is synced for a commit, and a damaged copy is thrown away.
// It is not offered to other programs.
package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	formatVersion = 1
	pebbleFormat  = pebble.FormatTableFormatV6 // rises only with formatVersion

	labelFile   = "stream.json"
	lockFile    = "stream.lock"
	databaseDir = "state"

	memTableBytes = 8 << 20
	flushPatience = 10 * time.Second // a full disk never finishes one
)

type label struct {
	Version int    `json:"version"`
	Worker  string `json:"worker"`
}

// Config is what a Folder needs.
type Config struct {
	// Dir is made if need be. If it is empty, a temporary folder is made, which Close removes: in Under, if that is set.
	Dir, Under string
	Worker     string
	CacheBytes int
	Logger     *slog.Logger
}

// Folder is a locked folder of state.
type Folder struct {
	// Predecessor is the worker that had the folder before. As it has let go of the lock, it has ended.
	Predecessor string

	dir       string
	temporary bool
	lock      io.Closer
	db        *pebble.DB
	damaged   atomic.Bool

	mu       sync.Mutex
	lastSlot uint32
}

// Open locks a folder and opens its database.
func Open(config Config) (*Folder, error) {
	f := &Folder{dir: config.Dir, temporary: config.Dir == ""}
	if err := f.open(config); err != nil {
		return nil, errors.Join(fmt.Errorf("the state folder %s: %w", f.dir, err), f.Close())
	}
	return f, nil
}

func (f *Folder) open(config Config) (err error) {
	if dir := cmp.Or(config.Dir, config.Under); dir != "" {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil && f.temporary {
		f.dir, err = os.MkdirTemp(config.Under, "sillage-stream-")
	}
	if err != nil {
		return err
	}
	if f.lock, f.Predecessor, err = claim(f.dir); err != nil {
		return err
	}
	if err := writeLabel(f.dir, label{Version: formatVersion, Worker: config.Worker}); err != nil {
		return err
	}
	if err = f.openDatabase(config); err == nil {
		return nil
	}
	config.Logger.Warn("the local state cannot be opened, and will be restored from the changelogs", "folder", f.dir, "error", err)
	if err := os.RemoveAll(filepath.Join(f.dir, databaseDir)); err != nil {
		return err
	}
	f.damaged.Store(false)
	return f.openDatabase(config)
}

// claim locks a folder that is new, or that this release can read.
func claim(dir string) (lock io.Closer, predecessor string, err error) {
	if _, err := readLabel(dir); err != nil { // before the lock's file is added to a folder that is not ours
		return nil, "", err
	}
	if lock, err = vfs.Default.Lock(filepath.Join(dir, lockFile)); err != nil {
		return nil, "", fmt.Errorf("it cannot be locked, and each worker needs its own: %w", err)
	}
	found, err := readLabel(dir)
	if err != nil {
		return nil, "", errors.Join(err, lock.Close())
	}
	return lock, found.Worker, nil
}

func readLabel(dir string) (found label, err error) {
	data, err := os.ReadFile(filepath.Join(dir, labelFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Join(dir, databaseDir)); err == nil {
			return found, fmt.Errorf("it has %s but no %s, so it is not a pipeline's", databaseDir, labelFile)
		}
		return found, nil
	}
	if err != nil {
		return found, err
	}
	if err := json.Unmarshal(data, &found); err != nil {
		return found, fmt.Errorf("%s is damaged; remove the folder to restore it from the changelogs: %w", labelFile, err)
	}
	if found.Version > formatVersion {
		return found, fmt.Errorf("it has format version %d, and this release reads up to %d", found.Version, formatVersion)
	}
	return found, nil
}

func writeLabel(dir string, content label) error {
	path := filepath.Join(dir, labelFile)
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(content), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (f *Folder) openDatabase(config Config) error {
	options := &pebble.Options{
		FormatMajorVersion: pebbleFormat,
		// A crash loses whole batches from the end, each with its checkpoint. The changelog's tail brings them back.
		DisableWAL:   true,
		MemTableSize: memTableBytes,
		CacheSize:    int64(config.CacheBytes) + 2*memTableBytes, // memtables are charged to it
		// Most state is soon overwritten or deleted, so compacting less often saves more than the wider reads cost.
		L0CompactionThreshold: 16,
		L0StopWritesThreshold: 48,
		MaxOpenFiles:          512,
		Logger:                pebbleLogger{config.Logger},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { config.Logger.Error("writing the local state failed", "folder", f.dir, "error", err) },
			// The read that met the damage fails; by default Pebble would end the process.
			DataCorruption: func(pebble.DataCorruptionInfo) { f.damaged.Store(true) },
		},
	}
	options.Experimental.FileCacheShards = 1
	options.Experimental.EnableColumnarBlocks = func() bool { return false } // rows take less CPU time to write
	// Timers and windows leave tombstones all the time, and are read once. Neither is a reason to compact.
	options.Experimental.TombstoneDenseCompactionThreshold, options.Experimental.ReadSamplingMultiplier = -1, -1
	for i := range options.Levels {
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	db, err := pebble.Open(filepath.Join(f.dir, databaseDir), options)
	if err != nil {
		return err
	}
	f.db = db
	if err := f.eachCheckpoint(func(_ ID, c checkpoint) { f.lastSlot = max(f.lastSlot, c.slot) }); err != nil {
		f.db = nil
		return errors.Join(err, db.Close())
	}
	return nil
}

// Damaged says that a read has met a damaged file. Close then removes the database, so the next Open starts afresh.
func (f *Folder) Damaged() bool { return f.damaged.Load() }

// Close saves what is in memory. No State of the folder may be in use.
func (f *Folder) Close() error {
	var errs []error
	if f.db != nil {
		if !f.temporary && !f.Damaged() {
			errs = append(errs, f.flush())
		}
		errs = append(errs, f.db.Close())
	}
	if f.Damaged() {
		errs = append(errs, os.RemoveAll(filepath.Join(f.dir, databaseDir)))
	}
	if f.lock != nil {
		errs = append(errs, f.lock.Close())
	}
	if f.temporary {
		errs = append(errs, os.RemoveAll(f.dir))
	}
	return errors.Join(errs...)
}

func (f *Folder) flush() error {
	done, err := f.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-done:
	case <-time.After(flushPatience):
	}
	return nil
}

// Remove deletes what Open put in a folder, and the folder if that was all.
func Remove(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, labelFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, _, err := claim(dir)
	if err != nil {
		return fmt.Errorf("the state folder %s: %w", dir, err)
	}
	for _, name := range []string{databaseDir, labelFile, lockFile} {
		if err == nil {
			err = os.RemoveAll(filepath.Join(dir, name))
		}
	}
	err = errors.Join(err, lock.Close())
	_ = os.Remove(dir) // it stays if it holds anything else
	return err
}

type pebbleLogger struct{ logger *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.logger.Debug("pebble", "detail", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.logger.Error("pebble failed", "detail", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble calls it when it cannot tell what reached the disk.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	panic("the local state of a pipeline: " + fmt.Sprintf(format, args...))
}
