// Package crashfs is an in-memory storage.FS that shows tests what a power cut would leave.
//
// What was synced always survives. The unsynced writes of each file are dropped, kept, torn or
// reordered in sectors of 512 bytes, and the unsynced names of each folder are kept or lost, all as
// a seed decides. Only one order is promised, as by journalling file systems, and Pebble relies on
// it: a removal or a rename never overtakes an earlier change in the same folder.
//
// Pebble panics on some failed writes, so a test that includes it does not use CutPowerAt. It
// takes a Survivor from Observe at each operation, and lets the run go on.
//
// It is not offered to other programs.
package crashfs

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync"
	"syscall"
)

// ErrPowerCut is what everything returns once the power is off.
var ErrPowerCut = errors.New("the power is off")

// Kind is a kind of mutating operation.
type Kind string

// The mutating operations.
const (
	Create   Kind = "create"
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	Mkdir    Kind = "mkdir"
	Rename   Kind = "rename"
	Link     Kind = "link"
	Remove   Kind = "remove"
	SyncDir  Kind = "syncdir"
	SyncAll  Kind = "syncall"
)

// Op is a mutating operation that is about to happen.
type Op struct {
	Number int // counted from 1
	Kind   Kind
	Path   string // for an open file, the name that it was opened by
}

func (op Op) String() string { return fmt.Sprintf("#%d %s %s", op.Number, op.Kind, op.Path) }

// FS is the file system. Relative names start at its root.
type FS struct {
	// mutating keeps mutations and their observer in one order. It is taken before mu, and
	// leaves the observer free to read.
	mutating sync.Mutex

	mu        sync.Mutex
	root      *node
	ops       int
	openFiles int
	observer  func(Op)
	cutAt     int
	off       bool
	failOnce  func(Op) bool
}

// New returns an empty file system.
func New() *FS { return &FS{root: newFolder()} }

// Ops returns the number of mutating operations so far.
func (f *FS) Ops() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ops
}

// OpenFiles returns the number of files that are open.
func (f *FS) OpenFiles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.openFiles
}

// Observe calls observer before each mutating operation, or stops doing so when it is nil. Nothing
// changes while the observer runs. It may read the file system and take survivors, but not write.
func (f *FS) Observe(observer func(Op)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.observer = observer
}

// CutPowerAt makes the operation with this number, and every call after it, fail with ErrPowerCut.
func (f *FS) CutPowerAt(number int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cutAt = number
}

// FailOnce fails the next operation that matches with syscall.EIO. As on Linux, a failed Sync
// loses the writes that it covered for good, though they stay readable unless the file is Direct.
// The match must not call the file system.
func (f *FS) FailOnce(match func(Op) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failOnce = match
}

// Survivor returns a new file system with what a power cut at this moment would leave.
// The same history and seed give the same result. The original is unaffected.
func (f *FS) Survivor(seed uint64) *FS {
	random := rand.New(rand.NewPCG(seed, 0))
	return f.survivor(func(count int) []bool { return survivingAtRandom(random, count) })
}

// Synced is the Survivor that has nothing unsynced.
func (f *FS) Synced() *FS {
	return f.survivor(func(count int) []bool { return make([]bool, count) })
}

func (f *FS) survivor(surviving func(count int) []bool) *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &FS{root: f.root.survivor(surviving, map[*node]*node{})}
}

// Clone returns a new file system with what killing the process at this moment would leave:
// everything written and no locks, with what was unsynced still unsynced.
func (f *FS) Clone() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	return &FS{root: f.root.clone(map[*node]*node{})}
}

// read runs an operation that changes nothing stored.
func (f *FS) read(op, path string, do func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.off {
		return pathError(op, path, ErrPowerCut)
	}
	return pathError(op, path, do())
}

// mutate counts an operation and runs it, unless a fault is due.
func (f *FS) mutate(kind Kind, path string, do func() error) error {
	f.mutating.Lock()
	defer f.mutating.Unlock()
	f.mu.Lock()
	op, observer := Op{Number: f.ops + 1, Kind: kind, Path: path}, f.observer
	f.mu.Unlock()
	if observer != nil {
		observer(op)
	}
	return f.read(string(kind), path, func() error {
		f.ops++
		if f.cutAt > 0 && f.ops >= f.cutAt {
			f.off = true
			return ErrPowerCut
		}
		if f.failOnce != nil && f.failOnce(op) {
			f.failOnce = nil
			return syscall.EIO
		}
		return do()
	})
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
