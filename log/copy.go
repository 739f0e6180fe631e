package log

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/sillage-io/sillage/storage"
)

const copyChunkBytes = 1 << 20

// Source reads a part of a file of another replica's log.
type Source func(name string, position int64, length int) ([]byte, error)

// Copy brings the files in a folder up to another replica's State, in as many passes as it takes.
// A name stands for the same bytes everywhere, so it harms no file that is already there. It checks all that it copies.
type Copy struct {
	files *Files
	dir   string
	own   State
	// have is how far each file has been written, and proven how far its digest has vouched for that.
	have, proven map[string]progress
	dirty        map[string]struct{}
	// Guard, if set, runs each change to the folder, or refuses to.
	Guard func(change func() error) error
}

// NewCopy starts from the files that have describes.
func NewCopy(files *Files, dir string, have State) *Copy {
	c := &Copy{files: files, dir: dir, own: have, have: map[string]progress{}, proven: map[string]progress{}, dirty: map[string]struct{}{}}
	for _, file := range have.extents() {
		c.have[file.name], c.proven[file.name] = file.whole(), file.whole()
	}
	return c
}

// Keep counts in what a log that is being served has appended, so that no reader meets bytes that are yet to be proven.
func (c *Copy) Keep(served State) {
	for _, file := range served.extents() {
		if file.sizeBytes > c.proven[file.name].position {
			c.have[file.name], c.proven[file.name], c.dirty[file.name] = file.whole(), file.whole(), struct{}{}
		}
	}
}

// Goal returns the state to fetch in order to catch up with theirs.
//
// If they have cleaned only what this replica holds in full segments, it keeps those, and ends up as if it had
// replayed the appends. Otherwise they may have dropped a tombstone or a marker that it never saw, so it takes all of theirs.
func (c *Copy) Goal(theirs State) State {
	own := c.own
	seam := max(own.cleanedFilesEnd(), theirs.cleanedFilesEnd())
	kept := own.firstFrom(seam)
	if seam <= theirs.Start || kept == 0 || kept > len(own.fullSegments()) || own.segmentEnd(kept-1) != seam || !theirs.hasBoundaryAt(seam) {
		return theirs
	}
	trimmed := max(own.firstFrom(theirs.Start+1)-1, 0)
	theirs.cleanedTo, theirs.segments = own.cleanedTo, slices.Concat(own.segments[trimmed:kept], theirs.segments[theirs.firstFrom(seam):])
	return theirs
}

// hasBoundaryAt can differ between replicas past their cleaned files only after a Salvage.
func (s State) hasBoundaryAt(offset int64) bool {
	i := s.firstFrom(offset)
	return offset >= s.End || i < len(s.segments) && s.segments[i].baseOffset == offset
}

// cleanedFilesEnd is the offset from which every segment is as it was appended.
func (s State) cleanedFilesEnd() int64 {
	for i, seg := range slices.Backward(s.segments) {
		if seg.cleaning != 0 {
			return s.segmentEnd(i)
		}
	}
	return 0
}

func (s State) extents() []extent {
	var extents []extent
	for _, seg := range s.segments {
		extents = append(extents, seg.extents()...)
	}
	return extents
}

func (c *Copy) change(run func() error) error {
	guarded := func() error {
		if len(c.dirty) == 0 {
			if err := c.files.fs.MkdirAll(c.dir); err != nil {
				return err
			}
		}
		return run()
	}
	if c.Guard == nil {
		return guarded()
	}
	return c.Guard(guarded)
}

// Fetch copies what the folder lacks of want. After a storage.DamagedSourceError, it can go on from another source.
func (c *Copy) Fetch(want State, source Source) error {
	for _, file := range want.extents() {
		if err := c.fetchFile(file, source); err != nil {
			return err
		}
	}
	return nil
}

func (c *Copy) fetchFile(want extent, source Source) error {
	name := want.name
	if c.have[name].position >= want.sizeBytes {
		c.have[name] = c.proven[name]
	}
	for at := c.have[name]; at.position < want.sizeBytes; at = c.have[name] {
		data, after, err := want.readChecked(source, at)
		if errors.Is(err, errBadDigest) {
			c.have[name] = c.proven[name]
		}
		if err == nil {
			err = c.change(func() error { return c.write(name, data, at.position) })
		}
		if err != nil {
			return err
		}
		c.have[name] = after
	}
	c.proven[name] = c.have[name]
	return nil
}

func (c *Copy) write(name string, data []byte, position int64) error {
	return c.files.with(filepath.Join(c.dir, name), storage.Create, func(file storage.File) error {
		c.dirty[name] = struct{}{}
		_, err := file.WriteAt(data, position)
		return err
	})
}

// Link shares the full segments of a log on the same file system, in place of copying them.
// stored must come from a committed checkpoint, so that no recovery cuts those files.
// Each is checked first, as the other replicas may be about to go. pace is as for Scrub.
func (c *Copy) Link(dir string, stored State, pace func(bytes int) error) error {
	if len(stored.segments) == 0 {
		return nil
	}
	stored.segments = stored.segments[:len(stored.segments)-1]
	for _, file := range stored.extents() {
		suspected := func() bool {
			_, listed := c.files.damage.of(filepath.Join(dir, file.name))
			return listed
		}
		if c.have[file.name].position > 0 || suspected() {
			continue
		}
		if err := c.files.checkFile(dir, file, progress{}, func(_ progress, bytes int) error { return pace(bytes) }); err != nil {
			return err
		}
		if suspected() {
			continue
		}
		if err := c.change(func() error {
			// Where a link cannot be made, Fetch copies the file.
			if c.files.fs.Link(filepath.Join(dir, file.name), filepath.Join(c.dir, file.name)) == nil {
				c.have[file.name], c.proven[file.name], c.dirty[file.name] = file.whole(), file.whole(), struct{}{}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

// Flush adds the files of want that have been written to unsynced.
func (c *Copy) Flush(want State, unsynced *Unsynced) {
	for _, file := range want.extents() {
		if _, written := c.dirty[file.name]; written {
			unsynced.addFile(filepath.Join(c.dir, file.name), true)
		}
	}
}

// Strays returns the names of the files in dir whose segments state lacks, apart from those that a later append may make.
func (c *Files) Strays(dir string, state State) ([]string, error) {
	names, err := c.List(dir)
	return slices.DeleteFunc(names, func(name string) bool {
		named, ok := parseFileName(name)
		return !ok || named.baseOffset >= state.End || state.find(name) >= 0
	}), err
}

// Publish durably creates a small file, whole or not at all.
func (c *Files) Publish(path string, contents []byte) error {
	dir, draft := filepath.Dir(path), path+".new"
	if err := c.fs.MkdirAll(dir); err != nil {
		return err
	}
	file, err := c.fs.Open(draft, storage.Create)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(contents, 0)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = c.fs.SyncDir(filepath.Dir(dir))
	}
	if err == nil {
		err = c.fs.Rename(draft, path)
	}
	if err == nil {
		err = c.fs.SyncDir(dir)
	}
	return err
}

// Published returns what Publish wrote, or nil when it has not.
func (c *Files) Published(path string) ([]byte, error) {
	file, err := c.fs.Open(path, storage.Existing)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	if err != nil {
		return nil, err
	}
	contents := make([]byte, size)
	if err := readFull(file, path, contents, 0); err != nil {
		return nil, err
	}
	// A killed process may have left the name unsynced.
	return contents, c.fs.SyncDir(filepath.Dir(path))
}
