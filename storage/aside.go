package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

const (
	// AsideFolder is the part of the data folder that holds what a repair has replaced.
	AsideFolder = "damaged"
	draftSuffix = ".new"
)

// IsDir reports whether a folder exists.
func IsDir(fsys FS, dir string) bool {
	_, err := fsys.List(dir)
	return err == nil
}

// NewAside makes an empty folder under AsideFolder, named after kind.
func NewAside(fsys FS, dataDir, kind string) (string, error) {
	for number := 1; ; number++ {
		if dir := filepath.Join(dataDir, AsideFolder, fmt.Sprintf("%s-%d", kind, number)); !IsDir(fsys, dir) {
			return dir, errors.Join(fsys.MkdirAll(dir), fsys.SyncDir(filepath.Dir(dir)), fsys.SyncDir(dataDir))
		}
	}
}

// moveDurably renames durably. A source that is missing is no error.
func moveDurably(fsys FS, from, to string) error {
	if err := fsys.Rename(from, to); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(fsys.SyncDir(filepath.Dir(to)), fsys.SyncDir(filepath.Dir(from)))
}

// ReplaceDir has fill make a folder's next contents durable in a draft, then moves the old ones to aside.
// After a crash, FinishReplacing leaves the old contents in place or the new.
func ReplaceDir(fsys FS, dir, aside string, fill func(draft string) error) error {
	draft := dir + draftSuffix
	err := fsys.RemoveAll(draft)
	// A draft counts as complete when dir is missing, so dir must exist before the draft does.
	for _, made := range []string{dir, draft} {
		if err == nil {
			err = errors.Join(fsys.MkdirAll(made), fsys.SyncDir(filepath.Dir(dir)))
		}
	}
	if err == nil {
		err = fill(draft)
	}
	if err == nil {
		err = moveDurably(fsys, dir, aside)
	}
	if err != nil {
		return err
	}
	return moveDurably(fsys, draft, dir)
}

// FinishReplacing completes a ReplaceDir that had moved the old contents away.
func FinishReplacing(fsys FS, dir string) error {
	if !halfReplaced(fsys, dir) {
		return nil
	}
	return moveDurably(fsys, dir+draftSuffix, dir)
}

func halfReplaced(fsys FS, dir string) bool { return !IsDir(fsys, dir) && IsDir(fsys, dir+draftSuffix) }

// Stopped is the locked data folder of a broker that cannot open it.
type Stopped struct {
	FS   FS
	Path string
}

// WhileStopped locks a folder that may be damaged, and runs change.
func WhileStopped(fsys FS, path string, change func(Stopped) error) error {
	lock, err := fsys.Lock(filepath.Join(path, lockFileName))
	if err != nil {
		return err
	}
	return errors.Join(change(Stopped{fsys, path}), lock.Close())
}

// RewriteFormat replaces a damaged format file. Every stored record has a version of its own, so a folder
// of a later release is still refused.
func (s Stopped) RewriteFormat() error {
	return WriteSmallFile(s.FS, s.Path, FormatFileName, encodeFormat(newFolderID()))
}

// ForgetLostCommits lets a folder that fails with ErrDatabaseBehind open. It links every file into aside first:
// an older checkpoint does not know the segments that compaction has made since, and would remove them.
func (s Stopped) ForgetLostCommits(aside string) error {
	for _, name := range []string{PebbleFolder, ShardsFolder} {
		if err := LinkTree(s.FS, filepath.Join(s.Path, name), filepath.Join(aside, name)); err != nil {
			return err
		}
	}
	return moveDurably(s.FS, filepath.Join(s.Path, commitsFileName), filepath.Join(aside, commitsFileName))
}

// SetAside moves the database and every shard to aside, which leaves an empty folder.
// Until the last step the folder still fails to open, so one that a crash interrupts is done again.
func (s Stopped) SetAside(aside string) error {
	// An unfinished draft goes first: with the database gone it would pass for complete, and bring back the identity without its votes.
	for _, name := range []string{PebbleFolder + draftSuffix, ShardsFolder, PebbleFolder, commitsFileName} {
		if err := moveDurably(s.FS, filepath.Join(s.Path, name), filepath.Join(aside, name)); err != nil {
			return err
		}
	}
	return nil
}

// LinkTree gives each file under from a second name under to, so that deleting the first loses nothing.
func LinkTree(fsys FS, from, to string) error {
	names, err := fsys.List(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fsys.Link(from, to)
	}
	err = fsys.MkdirAll(to)
	for _, name := range names {
		if err == nil {
			err = LinkTree(fsys, filepath.Join(from, name), filepath.Join(to, name))
		}
	}
	return errors.Join(err, fsys.SyncDir(to), fsys.SyncDir(filepath.Dir(to)))
}
