package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sillage-io/sillage/storage"
)

// draftSuffix marks a file that is to take the place of a damaged one.
const draftSuffix = ".repair"

// Mending is what the repair of a log needs from its owner. A log has one repair at a time.
type Mending struct {
	// EpochAt says in which leader epoch an offset was written, if that is known.
	EpochAt func(offset int64) (int32, bool)
	// Room is called before each write. An error ends the repair.
	Room func(bytes int) error
	// Guard and Swap are those of a Cleaning.
	Guard func(create func() error) error
	Swap  func(change func() (unneeded []string)) error
}

// Peer is another replica of a log.
type Peer struct {
	Read Source
	// Blame tells it that one of its files is damaged.
	Blame func(name string)
}

func (m Mending) between(l *Log, change func() error) error {
	var err error
	refusal := m.Swap(func() []string {
		if err = l.FlushIndex(); err == nil {
			err = change()
		}
		return nil
	})
	return cmp.Or(refusal, err)
}

// settledState is the state between two appends, when the files hold all of it.
func (m Mending) settledState(l *Log) (state State, _ error) {
	err := m.between(l, func() error {
		state = l.State()
		return nil
	})
	return state, err
}

func (l *Log) ownFiles() Peer {
	return Peer{Read: func(name string, position int64, length int) ([]byte, error) {
		data := make([]byte, length)
		return data, l.files.ReadAt(filepath.Join(l.dir, name), data, position)
	}}
}

// Restore puts sound files in the place of the damaged ones of one segment, with the same names and bytes. It takes each
// batch from whichever replica has it intact, this one first. Failing that, it derives an index or a list of aborts from the batches.
func (l *Log) Restore(ctx context.Context, found []Damage, peers []Peer, m Mending) error {
	state, err := m.settledState(l)
	i := state.find(filepath.Base(found[0].Path))
	if err != nil || i < 0 {
		return err
	}
	var failures []error
	for _, want := range state.segments[i].extents() {
		if !slices.ContainsFunc(found, func(damage Damage) bool { return filepath.Base(damage.Path) == want.name }) {
			continue
		}
		sources := append([]Peer{l.ownFiles()}, peers...)
		if want.entryBytes > 0 {
			// Its own entries could have sound checksums, and still not match the batches.
			sources = peers
		} else if len(peers) == 0 {
			// Alone, it is worth a copy only if the page cache still has what the disk has lost.
			if _, _, err := want.readChecked(l.ownFiles().Read, progress{position: found[0].Position}); err != nil && !errors.Is(err, errBadDigest) {
				sources = nil
			}
		}
		err := l.restoreFile(want, sources, m)
		if err != nil && want.entryBytes > 0 {
			err = l.restoreFile(want, []Peer{derived(ctx, state.Stored(uncachedFS{l.files.fs}, l.dir)[:i+1], want)}, m)
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// derived offers an index or a list of aborts of the last of segments, as its batches imply it.
func derived(ctx context.Context, segments []StoredSegment, want extent) Peer {
	contents := sync.OnceValues(func() ([]byte, error) {
		if filepath.Ext(want.name) == indexSuffix {
			return segments[len(segments)-1].deriveIndex(ctx)
		}
		return deriveAbortsFile(ctx, segments)
	})
	return Peer{Read: func(name string, position int64, length int) ([]byte, error) {
		all, err := contents()
		if err == nil && int64(len(all)) != want.sizeBytes {
			err = fmt.Errorf("the batches imply %d bytes of %s, and %d were written", len(all), name, want.sizeBytes)
		}
		if err != nil {
			return nil, err
		}
		return slices.Clone(all[position:][:length]), nil
	}}
}

var errNoSource = errors.New("no other replica is up")

func (l *Log) restoreFile(want extent, sources []Peer, m Mending) error {
	if len(sources) == 0 {
		return errNoSource
	}
	path := filepath.Join(l.dir, want.name)
	draft, err := l.assemble(path+draftSuffix, want, sources, m)
	if err != nil {
		return err
	}
	defer func() {
		_ = draft.Close()                         // Sync is what reports a failed write.
		_ = l.files.fs.Remove(path + draftSuffix) // It is gone if all went well.
	}()
	return m.between(l, func() error {
		i := l.state.find(want.name)
		if i < 0 {
			return nil
		}
		extents := l.state.segments[i].extents()
		grown := extents[slices.IndexFunc(extents, func(file extent) bool { return file.name == want.name })]
		if grown.sizeBytes > want.sizeBytes {
			if err := fill(draft, grown, want.whole(), []Peer{l.ownFiles()}, m); err != nil {
				return err
			}
		}
		l.renamed = true
		return l.files.replace(path+draftSuffix, path)
	})
}

// replace renames a file over another. Readers that have pinned the old one read on.
func (c *Files) replace(from, to string) error {
	if err := c.fs.Rename(from, to); err != nil {
		return err
	}
	c.mu.Lock()
	if h := c.open[to]; h != nil {
		c.forgetLocked(h)
	}
	c.mu.Unlock()
	return errors.Join(c.fs.SyncDir(filepath.Dir(to)), c.fs.SyncDir(filepath.Dir(filepath.Dir(to))))
}

// assemble returns a new, synced file at path with the contents of want.
func (l *Log) assemble(path string, want extent, sources []Peer, m Mending) (file storage.File, _ error) {
	fsys := l.files.fs
	err := m.Guard(func() (err error) {
		if err = errors.Join(fsys.MkdirAll(l.dir), fsys.RemoveAll(path)); err == nil {
			file, err = fsys.Open(path, storage.Create)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// A wrong digest does not say which batch is to blame, so each source gets a turn at going first.
	for first := range sources {
		if err = fill(file, want, progress{}, slices.Concat(sources[first:], sources[:first]), m); !errors.Is(err, errBadDigest) {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), fsys.RemoveAll(path))
	}
	return file, nil
}

// fill writes the rest of want to file, each stretch from the first source that has it intact, and syncs it.
func fill(file storage.File, want extent, done progress, sources []Peer, m Mending) error {
	for done.position < want.sizeBytes {
		var sound []byte
		var failures []error
		position := done.position
		for i, source := range sources {
			var err error
			if sound, done, err = want.readChecked(source.Read, done); err == nil {
				break
			}
			if failures = append(failures, err); source.Blame != nil && (errors.Is(err, errBadChecksum) || i == 0 && errors.Is(err, errBadDigest)) {
				source.Blame(want.name)
			}
		}
		if sound == nil {
			return errors.Join(failures...)
		}
		if err := m.Room(len(sound)); err != nil {
			return err
		}
		if _, err := file.WriteAt(sound, position); err != nil {
			return err
		}
	}
	if err := writeBackGently(file); err != nil {
		return err
	}
	return file.Sync()
}

var errOutOfStep = errors.New("the two replicas have not reached the same offsets yet")

// Replace mends the segment that has the named file from a replica that has cleaned differently. It takes all of that
// replica's segments up to where neither has cleaned: a mix could keep a value and lose its tombstone. No cleaning may run meanwhile.
func (l *Log) Replace(name string, theirs State, peer Peer, m Mending) (err error) {
	own := l.State()
	damaged := own.find(name)
	if damaged < 0 {
		return nil
	}
	seam, found := own.sharedEnd(theirs, max(own.segmentEnd(damaged), own.cleanedFilesEnd(), theirs.cleanedFilesEnd()))
	if !found || theirs.Start > own.Start {
		return errOutOfStep
	}
	var copied []string
	defer func() {
		for _, name := range copied {
			err = errors.Join(err, l.files.Remove(filepath.Join(l.dir, name)))
		}
	}()
	taken := slices.Clone(theirs.segments[max(theirs.firstFrom(own.Start+1)-1, 0):theirs.firstFrom(seam)])
	for i, seg := range taken {
		_, listed := l.damageOf(seg)
		if same := own.find(seg.name(batchesSuffix)); same >= 0 && !listed && slices.Equal(own.segments[same].extents(), seg.extents()) {
			continue
		}
		// Under its own name, it could be a file that this replica has given up and is about to remove.
		taken[i].cleaning = newCleaningName()
		for _, want := range seg.extents() {
			copied = append(copied, taken[i].name(filepath.Ext(want.name)))
			file, err := l.assemble(filepath.Join(l.dir, copied[len(copied)-1]), want, []Peer{peer}, m)
			if err != nil {
				return err
			}
			_ = file.Close() // Sync is what reports a failed write.
		}
	}
	return m.Swap(func() []string {
		copied = nil
		return l.replaceBefore(seam, taken, min(theirs.cleanedTo, seam))
	})
}

func newCleaningName() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// sharedEnd returns the first offset, from least on, at which a full segment ends in both states.
func (s State) sharedEnd(other State, least int64) (int64, bool) {
	for i := range s.fullSegments() {
		end := s.segmentEnd(i)
		if n := other.firstFrom(end); end >= least && n > 0 && n <= len(other.fullSegments()) && other.segmentEnd(n-1) == end {
			return end, true
		}
	}
	return 0, false
}

// replaceBefore puts taken in the place of the segments before seam, less what has been trimmed meanwhile.
func (l *Log) replaceBefore(seam int64, taken []segment, cleanedTo int64) (unneeded []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	past, kept := l.state.firstFrom(seam), State{End: seam, segments: taken}
	for len(kept.segments) > 0 && kept.segmentEnd(0) <= l.state.Start {
		unneeded, kept.segments = append(unneeded, kept.segments[0].names()...), kept.segments[1:]
	}
	for _, seg := range l.state.segments[:past] {
		if kept.find(seg.name(batchesSuffix)) < 0 {
			unneeded = append(unneeded, seg.names()...)
		}
	}
	l.state.segments, l.state.cleanedTo = slices.Concat(kept.segments, l.state.segments[past:]), cleanedTo
	l.swaps.Add(1)
	l.renamed = true
	return unneeded
}
