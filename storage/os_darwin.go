package storage

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Sync empties the drive's cache too: on macOS, package os uses F_FULLFSYNC.
func (f osFile) Sync() error { return f.File.Sync() }

func (osFile) WriteBack(_, _ int64) error { return nil }

func (osFile) DropCache(_, _ int64) {}

func bypassCache(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_NOCACHE, 1)
	return err
}

func syncFileSystem(int) error { return errors.ErrUnsupported }

func spaceUnitBytes(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

func (f osFile) allocate(size int64) error {
	have, err := f.Size()
	if err != nil || have >= size {
		return err
	}
	if err := f.call("allocate", func(fd int) error {
		return unix.FcntlFstore(uintptr(fd), unix.F_PREALLOCATE, &unix.Fstore_t{Flags: unix.F_ALLOCATEALL, Posmode: unix.F_PEOFPOSMODE, Length: size - have})
	}); err != nil {
		return err
	}
	return f.Truncate(size)
}
