package log

import (
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/sillage-io/sillage/storage"
)

// Bookmark is how far a scrub has come in one log. The zero Bookmark is its start.
type Bookmark struct {
	BaseOffset int64 `json:"baseOffset"`
	Cleaning   int64 `json:"cleaning"`
	Position   int64 `json:"position"`
	Digest     int64 `json:"digest"`
}

// Scrub reads the log from the disk, from a bookmark that it moves along, and suspects each segment that is not as it
// was written. pace is called after each read, and may wait. Scrub fails only with its error.
func (l *Log) Scrub(at *Bookmark, pace func(bytes int) error) error {
	state := l.State()
	if n := len(state.segments); n > 0 {
		// Going through the cache writes the appends that wait in memory. A failure shows again below.
		_ = l.files.with(l.path(state.segments[n-1], batchesSuffix), storage.Existing, func(storage.File) error { return nil })
	}
	for _, seg := range state.segments[state.firstFrom(at.BaseOffset):] {
		if seg.baseOffset != at.BaseOffset || seg.cleaning != at.Cleaning || at.Position > seg.sizeBytes {
			*at = Bookmark{BaseOffset: seg.baseOffset, Cleaning: seg.cleaning}
		}
		// The batches come last, so that a bookmark among them says that the other files have been read.
		for _, file := range slices.Backward(seg.extents()) {
			if _, listed := l.damageOf(seg); listed || file.entryBytes > 0 && at.Position > 0 || !l.has(file.name) {
				continue
			}
			if err := l.files.checkFile(l.dir, file, progress{at.Position, at.Digest}, func(done progress, bytes int) error {
				if file.entryBytes == 0 {
					at.Position, at.Digest = done.position, done.digest
				}
				return pace(bytes)
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

// has reports whether the named file's segment is still there. Retention and cleaning overtake a slow reader.
func (l *Log) has(name string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.state.find(name) >= 0
}

// checkFile reads the rest of a file from the disk, and suspects it unless it is sound. It fails only with the error of step.
func (c *Files) checkFile(dir string, want extent, done progress, step func(done progress, bytes int) error) error {
	path := filepath.Join(dir, want.name)
	opened, err := uncachedFS{c.fs}.Open(path, storage.Existing)
	if err != nil {
		c.Suspect(path)
		return step(done, 0)
	}
	defer func() { _ = opened.Close() }()
	source := func(_ string, position int64, length int) ([]byte, error) {
		data := make([]byte, length)
		return data, readFull(opened, path, data, position)
	}
	for done.position < want.sizeBytes {
		var sound []byte
		if sound, done, err = want.readChecked(source, done); err != nil {
			c.Suspect(path)
			return step(done, 0)
		}
		if err := step(done, len(sound)); err != nil {
			return err
		}
	}
	return nil
}

// SuspectAfter suspects a segment whose file failed a peer's read up to end, unless the peer asked for more than this replica has.
func (l *Log) SuspectAfter(name string, end int64, err error) {
	state := l.State()
	if i := state.find(name); i >= 0 && slices.ContainsFunc(state.segments[i].extents(), func(file extent) bool { return file.name == name && end <= file.sizeBytes }) {
		_ = l.files.suspectAfter(filepath.Join(l.dir, name), err)
	}
}

// find returns the index of the segment that has the named file, or -1.
func (s State) find(name string) int {
	named, ok := parseFileName(name)
	i := s.firstFrom(named.baseOffset)
	if !ok || i == len(s.segments) || s.segments[i].baseOffset != named.baseOffset || s.segments[i].cleaning != named.cleaning {
		return -1
	}
	return i
}

// Examine reads all of the segment whose batches are in the named file, and has reads avoid what it finds damaged.
// It finds nothing in a segment that the log no longer has.
func (l *Log) Examine(ctx context.Context, name string, m Mending) (found []Damage, _ error) {
	state, err := m.settledState(l)
	if err != nil {
		return nil, err
	}
	if i := state.find(name); i >= 0 {
		if found, err = state.Stored(uncachedFS{l.files.fs}, l.dir)[i].Examine(ctx, m.EpochAt); err != nil {
			return nil, err
		}
	}
	if len(found) > 0 { // The files may have gone meanwhile, with the segment or with the whole log.
		if state, err = m.settledState(l); err != nil {
			return nil, err
		}
	}
	path := filepath.Join(l.dir, name)
	if len(found) == 0 || state.find(name) < 0 {
		l.files.Acquit(path)
		return nil, nil
	}
	l.files.damage.mu.Lock()
	defer l.files.damage.mu.Unlock()
	l.files.damage.setLocked(path, found)
	return found, nil
}

// maxDamagePerSegment bounds the stretches that reads go around. The last one takes in all that follow.
const maxDamagePerSegment = 1000

// Examine is Verify for one segment.
func (s StoredSegment) Examine(ctx context.Context, epochAt func(int64) (int32, bool)) (found []Damage, _ error) {
	_, err := Verify(ctx, []StoredSegment{s}, epochAt, func(damage Damage) {
		if n := len(found); n >= maxDamagePerSegment && damage.Path == s.Path {
			found[n-1].LastOffset, found[n-1].end = damage.LastOffset, damage.end
		} else {
			found = append(found, damage)
		}
	})
	return found, err
}

// uncachedFS reads past the page cache: that leaves it to the consumers, and a sound copy in it would hide damage on the disk.
type uncachedFS struct{ storage.FS }

func (u uncachedFS) Open(name string, _ storage.Mode) (storage.File, error) {
	file, err := u.FS.Open(name, storage.Direct)
	if err != nil {
		return nil, err
	}
	return &uncachedFile{File: file}, nil
}

// uncachedFile aligns the reads of one goroutine.
type uncachedFile struct {
	storage.File
	blocks []byte
}

func (f *uncachedFile) ReadAt(p []byte, position int64) (int, error) {
	skip := int(position % storage.BlockSize)
	length := (skip + len(p) + storage.BlockSize - 1) / storage.BlockSize * storage.BlockSize
	if len(f.blocks) < length {
		f.blocks = storage.AlignedBuffer(length)
	}
	n, err := f.File.ReadAt(f.blocks[:length], position-int64(skip))
	copied := copy(p, f.blocks[min(skip, n):n])
	if copied == len(p) {
		return copied, nil
	}
	// After a short read at the end of a file, the next one is not aligned, and some systems refuse it.
	if size, sizeErr := f.Size(); sizeErr == nil && size < position+int64(len(p)) {
		err = io.EOF
	}
	return copied, err
}
