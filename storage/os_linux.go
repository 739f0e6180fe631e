package storage

import "golang.org/x/sys/unix"

func (f osFile) Sync() error { return f.call("sync", unix.Fdatasync) }

func (f osFile) StartWriteback(offset, length int64) {
	_ = f.call("start writeback", func(fd int) error {
		return unix.SyncFileRange(fd, offset, length, unix.SYNC_FILE_RANGE_WRITE)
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
