package rig

import (
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// A sync takes time, or no power cut would ever come between a write and its sync. One in stallOdds is slow.
const (
	maxSyncTime  = 4 * time.Millisecond
	maxStallTime = 100 * time.Millisecond
	stallOdds    = 100
)

// disk is a crashfs that outlives its process. Each change goes to a real file before it is made, and the
// next process makes them all again. So it also knows what is still unsynced after a kill.
type disk struct {
	fails func(kind crashfs.Kind, path string) bool

	mu sync.Mutex
	state
	trace   *os.File
	encoded []byte
	opens   int64
}

func (d *disk) do(next step) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.doLocked(next)
}

func (d *disk) doLocked(next step) error {
	d.encoded = next.appendTo(d.encoded[:0])
	if _, err := d.trace.Write(d.encoded); err != nil {
		panic(err) // It must not pass for a failure that the test ordered.
	}
	return d.apply(next)
}

func (d *disk) sync(next step) error {
	limit := maxSyncTime
	if rand.IntN(stallOdds) == 0 {
		limit = maxStallTime
	}
	time.Sleep(rand.N(limit))
	return d.do(next)
}

func (d *disk) Open(name string, mode storage.Mode) (storage.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.opens++
	if err := d.doLocked(step{action: open, file: d.opens, number: int64(mode), name: name}); err != nil {
		return nil, err
	}
	return &file{d.files[d.opens], d, d.opens, name}, nil
}

// Lock first makes the file in a step of its own. Locks end with the process, so they are not traced.
func (d *disk) Lock(name string) (io.Closer, error) {
	created, err := d.Open(name, storage.Create)
	if err == nil {
		err = created.Close()
	}
	if err != nil {
		return nil, err
	}
	return d.FS.Lock(name)
}

func (d *disk) MkdirAll(dir string) error   { return d.do(step{action: mkdirAll, name: dir}) }
func (d *disk) Remove(name string) error    { return d.do(step{action: remove, name: name}) }
func (d *disk) RemoveAll(name string) error { return d.do(step{action: removeAll, name: name}) }
func (d *disk) SyncDir(dir string) error    { return d.sync(step{action: syncDir, name: dir}) }
func (d *disk) SyncAll(dir string) error    { return d.sync(step{action: syncAll, name: dir}) }

func (d *disk) Rename(from, to string) error {
	return d.do(step{action: rename, name: from, data: []byte(to)})
}

func (d *disk) Link(from, to string) error {
	return d.do(step{action: link, name: from, data: []byte(to)})
}

type file struct {
	storage.File
	disk *disk
	id   int64
	name string
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if f.disk.fails(crashfs.Write, f.name) {
		return 0, &fs.PathError{Op: "write", Path: f.name, Err: syscall.EIO}
	}
	if err := f.disk.do(step{action: write, file: f.id, number: offset, data: p}); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) WriteVectorAt(parts [][]byte, offset int64) error {
	_, err := f.WriteAt(slices.Concat(parts...), offset)
	return err
}

func (f *file) Truncate(size int64) error {
	return f.disk.do(step{action: truncate, file: f.id, number: size})
}

func (f *file) Sync() error {
	if f.disk.fails(crashfs.Sync, f.name) {
		return f.disk.sync(step{action: failSync, file: f.id})
	}
	return f.disk.sync(step{action: syncFile, file: f.id})
}

func (f *file) Close() error { return f.disk.do(step{action: closeFile, file: f.id}) }
