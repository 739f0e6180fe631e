package storage

import (
	"errors"

	"golang.org/x/sys/unix"
)

func (f osFile) Sync() error { return f.call("sync", unix.Fdatasync) }

func (f osFile) WriteBack(offset, length int64) error {
	return f.call("write back", func(fd int) error {
		err := unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE|unix.SYNC_FILE_RANGE_WAIT_AFTER)
		if errors.Is(err, unix.ENOSYS) { // as in some sandboxes
			return nil
		}
		return err
	})
}

func (f osFile) DropCache(offset, length int64) {
	_ = f.call("drop cache", func(fd int) error {
		return unix.Fadvise(fd, offset, length, unix.FADV_DONTNEED)
	})
}

func bypassCache(fd int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT)
	return err
}

func syncFileSystem(fd int) error { return unix.Syncfs(fd) }

func spaceUnitBytes(stat *unix.Statfs_t) int64 { return int64(stat.Frsize) }

func (f osFile) allocate(size int64) error {
	return f.call("allocate", func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
}
