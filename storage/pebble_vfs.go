package storage

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// pebbleFS puts Pebble on an FS, so that the ballast and a simulated power cut cover it too.
type pebbleFS struct {
	FS
	halt *halt
	sums *fileSums
}

func (p pebbleFS) open(name string, mode Mode) (vfs.File, error) {
	var file File
	open := func() (err error) {
		if file, err = p.FS.Open(name, mode); err == nil {
			p.halt.opened(file)
		}
		return err
	}
	var err error
	if mode == Create {
		err = p.halt.change(nil, open)
	} else {
		err = open()
	}
	if err != nil {
		return nil, err
	}
	return &pebbleFile{File: file, halt: p.halt, name: name}, nil
}

// openToWrite is for a file that Pebble fills from its start.
func (p pebbleFS) openToWrite(name string, mode Mode) (vfs.File, error) {
	file, err := p.open(name, mode)
	if opened, ok := file.(*pebbleFile); ok {
		opened.sums, opened.sum = p.sums, p.sums.start(name)
	}
	return file, err
}

func (p pebbleFS) Lock(name string) (io.Closer, error) {
	lock, err := p.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	p.halt.opened(lock)
	return pebbleLock{lock, p.halt}, nil
}

type pebbleLock struct {
	held io.Closer
	halt *halt
}

func (l pebbleLock) Close() error { return l.halt.close(l.held) }

func (p pebbleFS) Remove(name string) error {
	p.sums.forget(name)
	return p.halt.change(fs.ErrNotExist, func() error { return p.FS.Remove(name) })
}

func (p pebbleFS) Rename(from, to string) error {
	p.sums.forget(from)
	return p.halt.change(nil, func() error { return p.FS.Rename(from, to) })
}

func (p pebbleFS) SyncDir(dir string) error {
	return p.halt.change(nil, func() error { return p.FS.SyncDir(dir) })
}

func (p pebbleFS) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	// Pebble counts on a marker never outliving the manifest that it names, which was created and
	// synced before it. Journalling file systems keep that order; FS promises it only after SyncDir.
	if strings.HasPrefix(filepath.Base(name), "marker.manifest.") {
		if err := p.SyncDir(filepath.Dir(name)); err != nil {
			return nil, err
		}
	}
	if err := p.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return p.openToWrite(name, Create)
}

func (p pebbleFS) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	// The file of options has no checksum, and Pebble reads it only to compare it with options that never change.
	if strings.HasPrefix(filepath.Base(name), "OPTIONS-") {
		return vfs.NewMemFile(nil), nil
	}
	return p.open(name, Existing)
}

func (p pebbleFS) OpenReadWrite(name string, _ vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return p.open(name, Create)
}

func (p pebbleFS) ReuseForWrite(from, to string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if err := p.Rename(from, to); err != nil {
		return nil, err
	}
	return p.openToWrite(to, Existing)
}

func (p pebbleFS) OpenDir(name string) (vfs.File, error) {
	if _, err := p.List(name); err != nil {
		return nil, err
	}
	return pebbleDir{fsys: p, name: name}, nil
}

func (p pebbleFS) Stat(name string) (vfs.FileInfo, error) {
	if _, err := p.List(name); err == nil {
		return pebbleFileInfo{name: name, mode: fs.ModeDir}, nil
	}
	file, err := p.open(name, Existing)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	return info, errors.Join(err, file.Close())
}

func (p pebbleFS) GetDiskUsage(dir string) (vfs.DiskUsage, error) {
	total, usable, err := p.Space(dir)
	return vfs.DiskUsage{AvailBytes: uint64(usable), TotalBytes: uint64(total), UsedBytes: uint64(total - usable)}, err
}

func (p pebbleFS) MkdirAll(dir string, _ fs.FileMode) error { return p.FS.MkdirAll(dir) }
func (pebbleFS) PathBase(path string) string                { return filepath.Base(path) }
func (pebbleFS) PathDir(path string) string                 { return filepath.Dir(path) }
func (pebbleFS) PathJoin(parts ...string) string            { return filepath.Join(parts...) }
func (pebbleFS) Unwrap() vfs.FS                             { return nil }

type pebbleFile struct {
	File
	halt     *halt
	name     string
	position int64
	sums     *fileSums
	sum      *fileSum
}

func (f *pebbleFile) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.position)
	f.position += int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f *pebbleFile) WriteAt(p []byte, offset int64) (int, error) {
	return len(p), f.halt.change(nil, func() error {
		_, err := f.File.WriteAt(p, offset)
		return err
	})
}

func (f *pebbleFile) Sync() error  { return f.halt.change(nil, f.File.Sync) }
func (f *pebbleFile) Close() error { return f.halt.close(f.File) }

func (f *pebbleFile) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.position)
	f.sums.extend(f.sum, p)
	f.position += int64(n)
	return n, err
}

func (f *pebbleFile) Stat() (vfs.FileInfo, error) {
	size, err := f.Size()
	return pebbleFileInfo{name: f.name, size: size}, err
}

func (f *pebbleFile) SyncData() error                       { return f.Sync() }
func (*pebbleFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }
func (*pebbleFile) Preallocate(_, _ int64) error            { return nil }
func (*pebbleFile) Prefetch(_, _ int64) error               { return nil }
func (*pebbleFile) Fd() uintptr                             { return vfs.InvalidFd }

// pebbleDir is an open folder, which Pebble only syncs and closes.
type pebbleDir struct {
	vfs.File
	fsys pebbleFS
	name string
}

func (d pebbleDir) Sync() error { return d.fsys.SyncDir(d.name) }
func (pebbleDir) Close() error  { return nil }

type pebbleFileInfo struct {
	name string
	size int64
	mode fs.FileMode
}

func (i pebbleFileInfo) Name() string         { return filepath.Base(i.name) }
func (i pebbleFileInfo) Size() int64          { return i.size }
func (i pebbleFileInfo) Mode() fs.FileMode    { return i.mode }
func (i pebbleFileInfo) IsDir() bool          { return i.mode.IsDir() }
func (pebbleFileInfo) ModTime() time.Time     { return time.Time{} }
func (pebbleFileInfo) Sys() any               { return nil }
func (pebbleFileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
