package storage

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	filePermissions   = 0o640
	folderPermissions = 0o750
	// maxVectorParts is IOV_MAX on Linux and macOS.
	maxVectorParts = 1024
)

// OS returns the machine's own file system.
func OS() FS { return osFS{} }

type osFS struct{}

func (osFS) Open(name string, mode Mode) (File, error) {
	flags := os.O_RDWR
	if mode&Create != 0 {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(name, flags, filePermissions)
	if err != nil {
		return nil, err
	}
	opened := osFile{file}
	if mode&Direct != 0 {
		// A file system that refuses gets buffered I/O, which Sync makes just as durable.
		_ = opened.call("bypass cache", bypassCache)
	}
	return opened, nil
}

func (osFS) MkdirAll(dir string) error    { return os.MkdirAll(dir, folderPermissions) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }
func (osFS) Link(from, to string) error   { return os.Link(from, to) }
func (osFS) Remove(name string) error     { return os.Remove(name) }
func (osFS) RemoveAll(name string) error  { return os.RemoveAll(name) }

func (osFS) List(dir string) ([]string, error) {
	var names []string
	err := withFolder(dir, func(folder *os.File) (err error) {
		names, err = folder.Readdirnames(-1)
		return err
	})
	slices.Sort(names)
	return names, err
}

func (osFS) SyncDir(dir string) error { return withFolder(dir, (*os.File).Sync) }

func (osFS) SyncAll(dir string) error {
	return withFolder(dir, func(folder *os.File) error {
		return osFile{folder}.call("syncfs", syncFileSystem)
	})
}

func withFolder(dir string, use func(*os.File) error) error {
	folder, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(use(folder), folder.Close())
}

// Lock uses flock, which unlike a POSIX lock also keeps out a second broker in the same process.
func (osFS) Lock(name string) (io.Closer, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, filePermissions)
	if err != nil {
		return nil, err
	}
	return lockFile(file, unix.LOCK_EX)
}

// lockFile takes over the file, and closes it if it fails.
func lockFile(file *os.File, how int) (io.Closer, error) {
	err := osFile{file}.call("lock", func(fd int) error {
		err := unix.Flock(fd, how|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) {
			return ErrInUse
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return osLock{osFile{file}}, nil
}

type osLock struct{ file osFile }

// Close unlocks explicitly: a child between fork and exec shares the descriptor, and would keep the lock alive.
func (l osLock) Close() error {
	err := l.file.call("unlock", func(fd int) error { return unix.Flock(fd, unix.LOCK_UN) })
	return errors.Join(err, l.file.Close())
}

func (osFS) Space(dir string) (totalBytes, usableBytes int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	unit := spaceUnitBytes(&stat)
	return int64(stat.Blocks) * unit, int64(stat.Bavail) * unit, nil
}

type osFile struct{ *os.File }

// call makes a system call on the descriptor, which a concurrent Close cannot free meanwhile.
func (f osFile) call(op string, syscall func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = raw.Control(func(fd uintptr) {
		for result = unix.EINTR; errors.Is(result, unix.EINTR); {
			result = syscall(int(fd))
		}
	})
	if err != nil {
		result = fs.ErrClosed
	}
	if result != nil {
		return &fs.PathError{Op: op, Path: f.Name(), Err: result}
	}
	return nil
}

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f osFile) WriteVectorAt(parts [][]byte, offset int64) error {
	return f.call("write", func(fd int) error {
		for parts = skipBytes(parts, 0); len(parts) > 0; {
			written, err := unix.Pwritev(fd, parts[:min(len(parts), maxVectorParts)], offset)
			if err != nil {
				return err
			}
			if written == 0 {
				return io.ErrShortWrite
			}
			offset += int64(written)
			parts = skipBytes(parts, written)
		}
		return nil
	})
}

// skipBytes drops count bytes from the front of parts, and any empty parts that follow them.
func skipBytes(parts [][]byte, count int) [][]byte {
	for len(parts) > 0 && len(parts[0]) <= count {
		count -= len(parts[0])
		parts = parts[1:]
	}
	if count > 0 {
		parts[0] = parts[0][count:]
	}
	return parts
}
