package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/uuid"
)

const (
	// ShardsFolder is the part of the data folder that holds journals and partitions.
	ShardsFolder = "shards"
	// PebbleFolder holds the database.
	PebbleFolder = "pebble"
	lockFileName = "sillage.lock"
)

// Folder is a broker's data folder, locked and open.
type Folder struct {
	// FS gets room from Disk for a write that finds none.
	FS   FS
	Disk *Disk
	Path string
	// ID is random and made once, so a wiped folder never passes for its old self.
	ID string
	DB *pebble.DB
	// Behind is ErrDatabaseBehind or nil. Only OpenReadOnly opens such a folder.
	Behind error

	lock    io.Closer
	halt    *halt
	logger  *slog.Logger
	commits commits
	sums    *fileSums
	// rewrite says that Scrub has found damage.
	rewrite atomic.Bool
}

// OpenFolder opens the data folder at path, and creates it when it is missing. A folder that is in
// use, damaged, newer than this release or Kafka's own is refused, and nothing in it changes.
func OpenFolder(fsys FS, path string, logger *slog.Logger) (*Folder, error) {
	folder := &Folder{FS: fsys, Path: filepath.Clean(path), halt: newHalt(), logger: logger}
	if err := folder.open(logger); err != nil {
		return nil, errors.Join(fmt.Errorf("data folder %s: %w", folder.Path, err), folder.Close())
	}
	return folder, nil
}

func (f *Folder) open(logger *slog.Logger) error {
	// Look once before locking, because locking makes a file, and again after, because another
	// broker may have been creating the folder.
	_, err := inspect(f.FS, f.Path)
	if err != nil {
		return err
	}
	if err := f.FS.MkdirAll(f.Path); err != nil {
		return err
	}
	if f.lock, err = f.FS.Lock(filepath.Join(f.Path, lockFileName)); errors.Is(err, ErrInUse) {
		return fmt.Errorf("%w; stop that broker, or choose another folder", ErrInUse)
	} else if err != nil {
		return err
	}
	if f.ID, err = inspect(f.FS, f.Path); err != nil {
		return err
	}
	if f.ID == "" {
		if err := f.create(); err != nil {
			return err
		}
	}
	// Also for an existing folder: its creator may have been killed just before this sync.
	if err := f.FS.SyncDir(f.Path); err != nil {
		return err
	}
	if err := errors.Join(FinishReplacing(f.FS, f.DatabasePath()), f.checkDatabase()); err != nil {
		return err
	}
	if f.Disk, err = openDisk(f.FS, f.Path, logger); err != nil {
		return err
	}
	f.FS = roomyFS{f.FS, f.Disk}
	return f.openDatabase()
}

func (f *Folder) openDatabase() (err error) {
	if f.sums, err = sumTables(f.FS, f.DatabasePath()); err != nil {
		return err
	}
	if f.DB, err = openPebble(pebbleFS{f.FS, f.halt, f.sums}, f.DatabasePath(), false, f.logger); err != nil {
		return err
	}
	f.commits.db, f.commits.halt = f.DB, f.halt
	if f.commits.last, err = lastCommit(f.DB); err != nil {
		return err
	}
	if f.commits.witness, err = OpenWitness(f.FS, filepath.Join(f.Path, commitsFileName)); err != nil {
		return err
	}
	f.halt.opened(f.commits.witness)
	return errors.Join(f.commits.record(f.commits.last), f.FS.SyncDir(f.Path))
}

func newFolderID() string { return uuid.NewString() }

func (f *Folder) create() error {
	for dir := f.Path; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		err := f.FS.SyncDir(filepath.Dir(dir))
		// We made nothing in a folder that is closed to us or on a read-only mount.
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) {
			break
		} else if err != nil {
			return err
		}
	}
	f.ID = newFolderID()
	return WriteSmallFile(f.FS, f.Path, FormatFileName, encodeFormat(f.ID))
}

// inspect decides, by reading only, whether dir can be used. The id is empty for a new folder.
func inspect(fsys FS, dir string) (id string, err error) {
	names, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	if name, found := findKafkaData(fsys, dir, names); found {
		return "", fmt.Errorf("%w (found %q), which this broker cannot read; choose an empty folder", ErrKafkaData, name)
	}
	hasShards := slices.Contains(names, ShardsFolder)
	if !slices.Contains(names, FormatFileName) {
		if hasShards || slices.Contains(names, PebbleFolder) {
			return "", fmt.Errorf("%w is missing beside a broker's data", ErrFormatFile)
		}
		return "", nil
	}
	if id, err = readFormat(fsys, dir); err != nil || !hasShards || slices.Contains(names, PebbleFolder+draftSuffix) {
		return id, err
	}
	// Starting afresh here would forget votes, and cut every partition back to nothing.
	found, err := pebble.Peek(filepath.Join(dir, PebbleFolder), pebbleFS{FS: fsys, halt: newHalt()})
	if errors.Is(err, fs.ErrNotExist) || err == nil && !found.Exists {
		return "", fmt.Errorf("%w holds no database, though %s/ exists", ErrDatabase, ShardsFolder)
	}
	return id, asDamage(err)
}

// Failed is closed when a write or a sync of the database has failed. It then takes no more calls, and Err says why.
func (f *Folder) Failed() <-chan struct{} { return f.halt.halted }

// Err is nil until Failed is closed.
func (f *Folder) Err() error { return f.halt.failure() }

// Close closes Pebble and releases the folder. Closing again does nothing.
func (f *Folder) Close() error {
	if f.lock == nil {
		return nil
	}
	var err error
	if f.DB != nil && f.Err() == nil {
		err = f.closeDatabase()
	}
	f.halt.release()
	if f.Disk != nil {
		err = errors.Join(err, f.Disk.close())
	}
	err = errors.Join(err, f.lock.Close())
	f.lock = nil
	return err
}
