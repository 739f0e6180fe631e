package crashfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/sillage-io/sillage/storage"
)

// capacityBytes is what Space reports. Writes are not held to it.
const capacityBytes = 1 << 40

var _ storage.FS = (*FS)(nil)

func split(name string) []string {
	return strings.FieldsFunc(path.Clean("/"+name), func(r rune) bool { return r == '/' })
}

func (f *FS) folder(parts []string) (*node, error) {
	current := f.root
	for _, part := range parts {
		if current = current.names[part]; current == nil {
			return nil, syscall.ENOENT
		} else if !current.isFolder {
			return nil, syscall.ENOTDIR
		}
	}
	return current, nil
}

// place is a name in a folder that exists. Its node is nil when the name is free.
type place struct {
	parent *node
	base   string
	node   *node
}

func (f *FS) locate(name string) (place, error) {
	parts := split(name)
	if len(parts) == 0 {
		return place{}, syscall.EISDIR
	}
	parent, err := f.folder(parts[:len(parts)-1])
	if err != nil {
		return place{}, err
	}
	base := parts[len(parts)-1]
	return place{parent, base, parent.names[base]}, nil
}

func (f *FS) locateExisting(name string) (place, error) {
	found, err := f.locate(name)
	if err == nil && found.node == nil {
		err = syscall.ENOENT
	}
	return found, err
}

// Open implements storage.FS. Only opening a file that has to be made counts as an operation.
func (f *FS) Open(name string, mode storage.Mode) (storage.File, error) {
	var opened storage.File
	open := func() error {
		found, err := f.locateExisting(name)
		if err != nil {
			return err
		} else if found.node.isFolder {
			return syscall.EISDIR
		}
		f.openFiles++
		opened = &file{fsys: f, node: found.node, name: name, direct: mode&storage.Direct != 0}
		return nil
	}
	err := f.read("open", name, open)
	if errors.Is(err, fs.ErrNotExist) && mode&storage.Create != 0 {
		err = f.mutate(Create, name, func() error {
			if found, err := f.locate(name); err == nil && found.node == nil {
				found.parent.changeName(nameChange{added: found.base, node: &node{}})
			}
			return open()
		})
	}
	return opened, err
}

// MkdirAll implements storage.FS.
func (f *FS) MkdirAll(dir string) error {
	if _, err := f.List(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return f.mutate(Mkdir, dir, func() error {
		current := f.root
		for _, part := range split(dir) {
			if current.names[part] == nil {
				current.changeName(nameChange{added: part, node: newFolder()})
			}
			if current = current.names[part]; !current.isFolder {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

// List implements storage.FS.
func (f *FS) List(dir string) (names []string, err error) {
	err = f.read("list", dir, func() error {
		folder, err := f.folder(split(dir))
		if err == nil {
			names = slices.Sorted(maps.Keys(folder.names))
		}
		return err
	})
	return names, err
}

// Rename implements storage.FS. It is atomic within a folder; between two, each half is
// durable only once its own folder is synced.
func (f *FS) Rename(from, to string) error {
	return f.giveName(Rename, from, to, func(source, target place) error {
		switch {
		case target.node != nil && target.node.isFolder:
			return syscall.EEXIST
		case target.node != nil && source.node.isFolder:
			return syscall.ENOTDIR
		case source.node.isFolder && strings.HasPrefix(path.Clean("/"+to), path.Clean("/"+from)+"/"):
			return syscall.EINVAL
		case source.node == target.node:
		case source.parent == target.parent:
			source.parent.changeName(nameChange{removed: source.base, added: target.base, node: source.node})
		default:
			source.parent.changeName(nameChange{removed: source.base})
			target.parent.changeName(nameChange{added: target.base, node: source.node})
		}
		return nil
	})
}

// Link implements storage.FS.
func (f *FS) Link(from, to string) error {
	return f.giveName(Link, from, to, func(source, target place) error {
		if target.node != nil {
			return syscall.EEXIST
		} else if source.node.isFolder {
			return syscall.EPERM
		}
		target.parent.changeName(nameChange{added: target.base, node: source.node})
		return nil
	})
}

func (f *FS) giveName(kind Kind, from, to string, do func(source, target place) error) error {
	return f.mutate(kind, to, func() error {
		source, err := f.locateExisting(from)
		if err != nil {
			return err
		}
		target, err := f.locate(to)
		if err != nil {
			return err
		}
		return do(source, target)
	})
}

// Remove implements storage.FS.
func (f *FS) Remove(name string) error {
	return f.mutate(Remove, name, func() error {
		found, err := f.locateExisting(name)
		if err != nil {
			return err
		} else if len(found.node.names) > 0 {
			return syscall.ENOTEMPTY
		}
		found.parent.changeName(nameChange{removed: found.base})
		return nil
	})
}

// RemoveAll implements storage.FS with one operation for each name, so it can be cut short.
func (f *FS) RemoveAll(name string) error {
	children, err := f.List(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, child := range children {
		if err := f.RemoveAll(path.Join(name, child)); err != nil {
			return err
		}
	}
	if err := f.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// SyncDir implements storage.FS.
func (f *FS) SyncDir(dir string) error {
	return f.mutate(SyncDir, dir, func() error {
		folder, err := f.folder(split(dir))
		if err == nil {
			folder.sync()
		}
		return err
	})
}

// SyncAll implements storage.FS.
func (f *FS) SyncAll(dir string) error {
	return f.mutate(SyncAll, dir, func() error {
		_, err := f.folder(split(dir))
		if err == nil {
			f.root.syncTree()
		}
		return err
	})
}

// Lock implements storage.FS.
func (f *FS) Lock(name string) (io.Closer, error) {
	opened, err := f.Open(name, storage.Create)
	if err != nil {
		return nil, err
	}
	held := lock{opened.(*file)}
	err = f.read("lock", name, func() error {
		if held.file.node.locked {
			return storage.ErrInUse
		}
		held.file.node.locked = true
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return held, nil
}

type lock struct{ file *file }

func (l lock) Close() error {
	if err := l.file.Close(); err != nil {
		return err
	}
	return l.file.fsys.read("unlock", l.file.name, func() error {
		l.file.node.locked = false
		return nil
	})
}

// Space implements storage.FS.
func (f *FS) Space(dir string) (totalBytes, usableBytes int64, err error) {
	if _, err := f.List(dir); err != nil {
		return 0, 0, err
	}
	return capacityBytes, capacityBytes, nil
}
