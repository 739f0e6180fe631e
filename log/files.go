package log

import (
	"container/list"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/storage"
)

const (
	// syncAllThreshold is the number of dirty files past which one syncfs beats an fsync for each.
	syncAllThreshold = 256
	concurrentSyncs  = 16
	writeBackBytes   = 8 << 20
)

// Files is a bounded cache of open files, shared by every log of a broker.
type Files struct {
	fs    storage.FS
	limit int
	pages pageCache
	tails tails

	mu   sync.Mutex
	open map[string]*handle
	idle list.List // of *handle, least recently used first

	damage damageList
}

// handle is an open file that stays open, even once it is removed, until its last user releases it.
type handle struct {
	storage.File
	cache     *Files
	path      string
	users     int
	idleAt    *list.Element
	forgotten bool
}

// NewFiles returns a cache that keeps about limit files open.
func NewFiles(fsys storage.FS, limit int) *Files {
	return &Files{fs: fsys, limit: limit, open: map[string]*handle{}, pages: pageCache{keptBytes: -1}, tails: tails{byPath: map[string]*tail{}}}
}

// acquire pins a file that holds all that has been appended to it.
func (c *Files) acquire(path string, mode storage.Mode) (*handle, error) {
	if waiting := c.tails.of(path); waiting != nil {
		if err := waiting.write(); err != nil {
			return nil, err
		}
	}
	return c.acquireAsItIs(path, mode)
}

func (c *Files) acquireAsItIs(path string, mode storage.Mode) (*handle, error) {
	if mode == storage.Create {
		if err := c.create(path); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	h := c.open[path]
	if h == nil {
		file, err := c.fs.Open(path, mode)
		if err != nil {
			return nil, err
		}
		h = &handle{File: file, cache: c, path: path}
		c.open[path] = h
		for len(c.open) > c.limit && c.idle.Len() > 0 {
			c.forgetLocked(c.idle.Front().Value.(*handle))
		}
	}
	if h.idleAt != nil {
		c.idle.Remove(h.idleAt)
		h.idleAt = nil
	}
	h.users++
	return h, nil
}

// create makes sure that a file exists. On a full disk that waits for space, so it runs without the lock that every read needs.
func (c *Files) create(path string) error {
	c.mu.Lock()
	_, open := c.open[path]
	c.mu.Unlock()
	if open {
		return nil
	}
	file, err := c.fs.Open(path, storage.Create)
	if err != nil {
		return err
	}
	return file.Close()
}

func (h *handle) release() {
	c := h.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	h.users--
	switch {
	case h.users > 0:
	case h.forgotten:
		_ = h.Close() // Sync is what reports a failed write.
	default:
		h.idleAt = c.idle.PushBack(h)
	}
}

func (c *Files) forgetLocked(h *handle) {
	delete(c.open, h.path)
	h.forgotten = true
	if h.idleAt != nil {
		c.idle.Remove(h.idleAt)
		h.idleAt = nil
		_ = h.Close() // Sync is what reports a failed write.
	}
}

// crowded reports whether readers have pinned half of the cache.
func (c *Files) crowded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open)-c.idle.Len() > c.limit/2
}

func (c *Files) with(path string, mode storage.Mode, use func(storage.File) error) error {
	h, err := c.acquire(path, mode)
	if err != nil {
		return err
	}
	defer h.release()
	return use(h.File)
}

// ReadAt fills p from the file at path.
func (c *Files) ReadAt(path string, p []byte, position int64) error {
	return c.with(path, storage.Existing, func(file storage.File) error {
		return readFull(file, path, p, position)
	})
}

// List returns the names in dir, and none when dir is missing.
func (c *Files) List(dir string) ([]string, error) {
	names, err := c.fs.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

// Remove unlinks a log's file, or a folder with all in it. Readers that have pinned a file read on.
func (c *Files) Remove(path string) error {
	c.tails.giveUp(path)
	err := c.fs.RemoveAll(path)
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.open[path]; h != nil {
		c.forgetLocked(h)
	} else if _, isFile := parseFileName(filepath.Base(path)); !isFile {
		for opened, h := range c.open {
			if len(opened) > len(path) && opened[len(path)] == filepath.Separator && strings.HasPrefix(opened, path) {
				c.forgetLocked(h)
			}
		}
	}
	return err
}

// Close closes every file, the pinned ones as they are released.
func (c *Files) Close() {
	c.pages.close()
	giveUpEach(c.tails.stopTimer()) // No stored State counts them.
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.open {
		c.forgetLocked(h)
	}
}

// Unsynced collects the files and folders that must be synced before a State may be stored.
type Unsynced struct {
	files []string
	dirs  map[string]struct{}
}

// AddDir records that names in dir have changed.
func (u *Unsynced) AddDir(dir string) {
	if u.dirs == nil {
		u.dirs = map[string]struct{}{}
	}
	u.dirs[dir] = struct{}{}
}

func (u *Unsynced) addFile(path string, created bool) {
	u.files = append(u.files, path)
	if created {
		u.AddDir(filepath.Dir(path))
		u.AddDir(filepath.Dir(filepath.Dir(path)))
	}
}

// Sync makes everything in u durable.
func (c *Files) Sync(u *Unsynced) error {
	if err := c.sync(u); err != nil {
		return err
	}
	return c.pages.err()
}

func (c *Files) sync(u *Unsynced) error {
	if len(u.files) > syncAllThreshold {
		if err := c.fs.SyncAll(filepath.Dir(u.files[0])); !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	if len(u.files) == 0 && len(u.dirs) > syncAllThreshold { // Retention has been through many partitions.
		for dir := range u.dirs {
			if err := c.fs.SyncAll(dir); errors.Is(err, errors.ErrUnsupported) {
				break
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	for _, path := range u.files {
		if err := c.with(path, storage.Existing, writeBackGently); err != nil {
			return err
		}
	}
	var syncs errgroup.Group
	syncs.SetLimit(min(concurrentSyncs, max(c.limit/4, 1)))
	for _, path := range u.files {
		syncs.Go(func() error { return c.with(path, storage.Existing, storage.File.Sync) })
	}
	for dir := range u.dirs {
		syncs.Go(func() error {
			if err := c.fs.SyncDir(dir); !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil // It was removed with its partition.
		})
	}
	return syncs.Wait()
}

// writeBackGently keeps the disk's queue short. A sync would fill it, and the journal's writes would wait behind all of that.
func writeBackGently(file storage.File) error {
	size, err := file.Size()
	for offset := int64(0); offset < size && err == nil; offset += writeBackBytes {
		err = file.WriteBack(offset, writeBackBytes)
	}
	return err
}
