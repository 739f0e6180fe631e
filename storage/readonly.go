package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

var errReadOnly = errors.New("the data folder is open for reading only")

// OpenReadOnly opens the data folder of a stopped broker so that nothing in it can change. It needs no
// permission to write. Until the folder is closed no broker can start on it, but others can read it too.
func OpenReadOnly(path string) (*Folder, error) {
	folder := &Folder{FS: readOnlyFS{}, Path: filepath.Clean(path), halt: newHalt()}
	if err := folder.openReadOnly(); err != nil {
		return nil, errors.Join(fmt.Errorf("data folder %s: %w", folder.Path, err), folder.Close())
	}
	return folder, nil
}

func (f *Folder) openReadOnly() (err error) {
	if f.ID, f.lock, err = lockStopped(f.FS, f.Path); err != nil {
		return err
	}
	if halfReplaced(f.FS, f.DatabasePath()) {
		return errors.New("the broker stopped as it wrote its database anew, and nothing is lost: start it once")
	}
	if f.Behind = f.checkDatabase(); f.Behind != nil && !errors.Is(f.Behind, ErrDatabaseBehind) {
		return f.Behind
	}
	f.DB, err = openPebble(pebbleFS{FS: f.FS, halt: f.halt}, f.DatabasePath(), true, slog.New(slog.DiscardHandler))
	return err
}

// DatabasePath is the folder of Pebble's files.
func (f *Folder) DatabasePath() string { return filepath.Join(f.Path, PebbleFolder) }

// ReadOnlyOS returns the machine's file system, for reading only.
func ReadOnlyOS() FS { return readOnlyFS{} }

// readOnlyFS is the machine's file system, less all that changes it.
type readOnlyFS struct{ osFS }

func (readOnlyFS) Open(name string, mode Mode) (File, error) {
	if mode&Create != 0 {
		return nil, errReadOnly
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return osFile{file}, nil
}

// Lock is shared with other readers. A copy of a folder may lack the file, and then nobody holds it.
func (readOnlyFS) Lock(name string) (io.Closer, error) {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	} else if err != nil {
		return nil, err
	}
	return lockFile(file, unix.LOCK_SH)
}

func (readOnlyFS) MkdirAll(string) error       { return errReadOnly }
func (readOnlyFS) Rename(string, string) error { return errReadOnly }
func (readOnlyFS) Link(string, string) error   { return errReadOnly }
func (readOnlyFS) Remove(string) error         { return errReadOnly }
func (readOnlyFS) RemoveAll(string) error      { return errReadOnly }
func (readOnlyFS) SyncDir(string) error        { return errReadOnly }
func (readOnlyFS) SyncAll(string) error        { return errReadOnly }
