package crashfs

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
	"unsafe"

	"github.com/sillage-io/sillage/storage"
)

type file struct {
	fsys   *FS
	node   *node
	name   string
	direct bool
	closed bool
}

// check refuses what the kernel would: a closed file, or a Direct transfer that is not aligned.
func (f *file) check(offset int64, parts ...[]byte) error {
	if f.closed {
		return fs.ErrClosed
	}
	if offset < 0 {
		return syscall.EINVAL
	}
	for _, part := range parts {
		if f.direct && len(part) > 0 {
			address := uintptr(unsafe.Pointer(&part[0]))
			if (uintptr(offset)|uintptr(len(part))|address)%storage.BlockSize != 0 {
				return syscall.EINVAL
			}
		}
	}
	return nil
}

func (f *file) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.fsys.read("read", f.name, func() error {
		if err := f.check(offset, p); err != nil {
			return err
		}
		n = f.node.data.read(p, offset)
		return nil
	})
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.WriteVectorAt([][]byte{p}, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *file) WriteVectorAt(parts [][]byte, offset int64) error {
	return f.fsys.mutate(Write, f.name, func() error {
		if err := f.check(offset, parts...); err != nil {
			return err
		}
		for _, part := range parts {
			f.node.write(part, offset)
			offset += int64(len(part))
		}
		return nil
	})
}

func (f *file) SendTo(w io.Writer, offset, length int64) error {
	_, err := io.CopyN(w, io.NewSectionReader(f, offset, length), length)
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (f *file) Size() (size int64, err error) {
	err = f.fsys.read("stat", f.name, func() error {
		size = f.node.data.size
		return f.check(0)
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.fsys.mutate(Truncate, f.name, func() error {
		if err := f.check(size); err != nil {
			return err
		}
		f.node.changeData(dataChange{size: size})
		return nil
	})
}

func (f *file) Sync() error {
	err := f.fsys.mutate(Sync, f.name, func() error {
		if err := f.check(0); err != nil {
			return err
		}
		f.node.sync()
		return nil
	})
	if errors.Is(err, syscall.EIO) {
		f.fsys.mu.Lock()
		defer f.fsys.mu.Unlock()
		f.node.unsyncedData = nil
		if f.direct { // There is no cache to keep showing what the disk lost.
			f.node.data = f.node.durableData.clone()
		}
	}
	return err
}

func (*file) WriteBack(_, _ int64) error { return nil }

func (*file) DropCache(_, _ int64) {}

func (f *file) Close() error {
	return f.fsys.read("close", f.name, func() error {
		if err := f.check(0); err != nil {
			return err
		}
		f.closed = true
		f.fsys.openFiles--
		return nil
	})
}
