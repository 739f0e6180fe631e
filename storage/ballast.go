package storage

import (
	"errors"
	"io/fs"
	"path/filepath"
)

const ballastFileName = "sillage.ballast"

// An allocator is a File that can take disk space without being written.
type allocator interface {
	// allocate makes the file at least size bytes long, all of them backed by the disk.
	allocate(size int64) error
}

// ballast is a file that only holds disk space, so that no other program can take the last of it.
// It is never synced, and its errors cost nothing but that space.
type ballast struct {
	fs          FS
	path        string
	file        File // nil until there is one
	sizeBytes   int64
	unsupported bool
}

func (b *ballast) open(fsys FS, dir string) error {
	b.fs, b.path = fsys, filepath.Join(dir, ballastFileName)
	if _, real := fsys.(osFS); !real {
		b.unsupported = true
		return nil
	}
	file, err := fsys.Open(b.path, Existing)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	b.file = file
	if b.sizeBytes, _ = file.Size(); b.sizeBytes > 0 {
		_ = file.(allocator).allocate(b.sizeBytes) // A copy of the folder may have made it sparse.
	}
	return nil
}

// resize reports whether the size has changed.
func (b *ballast) resize(size int64) bool {
	size = max(size, 0) / BlockSize * BlockSize
	if b.unsupported || size == b.sizeBytes {
		return false
	}
	if b.file == nil {
		file, err := b.fs.Open(b.path, Create)
		if err != nil {
			return false
		}
		b.file = file
	}
	if size < b.sizeBytes {
		_ = b.file.Truncate(size)
	} else {
		b.unsupported = errors.Is(b.file.(allocator).allocate(size), errors.ErrUnsupported)
	}
	before := b.sizeBytes
	b.sizeBytes, _ = b.file.Size()
	return b.sizeBytes != before
}

func (b *ballast) close() error {
	file := b.file
	b.file, b.unsupported = nil, true
	if file == nil {
		return nil
	}
	return file.Close()
}
