package storage

import (
	"errors"
	"slices"
	"syscall"
	"time"
)

const (
	firstReleaseBytes = 64 << 10
	noSpaceRetry      = 100 * time.Millisecond
)

func isNoSpace(err error) bool {
	return err != nil && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT))
}

// makeRoom repeats an operation that has just failed for lack of space, after giving it
// some ballast or, once that is gone, for as long as the broker runs.
//
// That is safe because the operation was refused outright, and does the same when repeated.
// A sync is never repeated: after a failed one the kernel may have dropped the data.
func (d *Disk) makeRoom(err error, bytes int, again func() error) error {
	for release := int64(max(bytes, firstReleaseBytes)); isNoSpace(err); release *= 2 {
		if !d.releaseBallast(release) {
			return d.awaitSpace(again)
		}
		err = again()
	}
	return err
}

func (d *Disk) releaseBallast(bytes int64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	released := d.ballast.resize(d.ballast.sizeBytes - bytes)
	d.look()
	d.judge(0)
	return released
}

func (d *Disk) awaitSpace(again func() error) error {
	d.mu.Lock()
	patience, first := d.patience, d.waiting.Add(1) == 1
	d.judge(0)
	d.mu.Unlock()
	defer d.waiting.Add(-1)
	for {
		err := again()
		if !isNoSpace(err) || patience == nil {
			return err
		}
		if first {
			first = false
			d.logger.Error("the disk has no space left at all: nothing is written or deleted until some is freed", "data", d.dir, "error", err)
		}
		select {
		case <-patience:
			return err
		case <-time.After(noSpaceRetry):
		}
	}
}

// roomyFS is a file system whose operations get room from a Disk when they find none.
type roomyFS struct {
	FS
	disk *Disk
}

func (r roomyFS) do(operation func() error) error { return r.disk.makeRoom(operation(), 0, operation) }

func (r roomyFS) Open(name string, mode Mode) (File, error) {
	var file File
	if err := r.do(func() (err error) {
		file, err = r.FS.Open(name, mode)
		return err
	}); err != nil {
		return nil, err
	}
	return &roomyFile{file, r.disk}, nil
}

func (r roomyFS) MkdirAll(dir string) error {
	return r.do(func() error { return r.FS.MkdirAll(dir) })
}

func (r roomyFS) Rename(from, to string) error {
	return r.do(func() error { return r.FS.Rename(from, to) })
}

func (r roomyFS) Link(from, to string) error {
	return r.do(func() error { return r.FS.Link(from, to) })
}

// Remove needs space on a file system that copies on write. So do RemoveAll and Truncate.
func (r roomyFS) Remove(name string) error {
	return r.do(func() error { return r.FS.Remove(name) })
}

func (r roomyFS) RemoveAll(name string) error {
	return r.do(func() error { return r.FS.RemoveAll(name) })
}

type roomyFile struct {
	File
	disk *Disk
}

func (f *roomyFile) Truncate(size int64) error {
	truncate := func() error { return f.File.Truncate(size) }
	return f.disk.makeRoom(truncate(), 0, truncate)
}

func (f *roomyFile) WriteAt(p []byte, offset int64) (written int, err error) {
	write := func() error {
		written, err = f.File.WriteAt(p, offset)
		return err
	}
	err = f.disk.makeRoom(write(), len(p), write)
	return written, err
}

func (f *roomyFile) WriteVectorAt(parts [][]byte, offset int64) error {
	whole := append(make([][]byte, 0, 4), parts...) // The write may modify parts.
	err := f.File.WriteVectorAt(parts, offset)
	if !isNoSpace(err) {
		return err
	}
	bytes := 0
	for _, part := range whole {
		bytes += len(part)
	}
	return f.disk.makeRoom(err, bytes, func() error { return f.File.WriteVectorAt(slices.Clone(whole), offset) })
}
