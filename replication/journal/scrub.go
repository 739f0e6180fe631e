package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/sillage-io/sillage/storage"
)

// Scrub reads every synced write again, and calls pace with the size of each. A damaged file
// takes no more writes, and is reported once. Its entries are safe as soon as a checkpoint covers them.
func (j *Journal) Scrub(pace func(bytes int) error) (damage error, _ error) {
	j.mu.RLock()
	files := slices.Clone(j.files)
	j.mu.RUnlock()
	for _, f := range files {
		err := j.scrubFile(f, pace)
		if !errors.Is(err, storage.ErrCorrupt) && !errors.Is(err, fs.ErrNotExist) {
			if err != nil {
				return damage, err
			}
		} else if j.condemn(f) {
			damage = errors.Join(damage, fmt.Errorf("journal file %s: %w", f.path, err))
		}
	}
	return damage, nil
}

// scrubFile goes by the file's name, which the next start will.
func (j *Journal) scrubFile(f *file, pace func(bytes int) error) error {
	j.mu.RLock()
	end := f.end
	j.mu.RUnlock()
	opened, err := j.options.FS.Open(f.path, storage.Direct)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }()
	size, err := opened.Size()
	if err != nil {
		return err
	} else if size < end {
		return fmt.Errorf("%w: it has %d bytes, and %d were synced", storage.ErrCorrupt, size, end)
	}
	in := scanner{file: &file{File: opened}, sizeBytes: end}
	block, err := in.at(0, storage.BlockSize)
	if err != nil {
		return err
	}
	if header, _ := decodeFileHeader(block); header != f.fileHeader {
		return fmt.Errorf("%w: its header is not the one that was written", storage.ErrCorrupt)
	}
	for position := int64(storage.BlockSize); position < end; {
		logs, sizeBytes, err := in.frameAt(position, f.salt)
		if err == nil && logs == nil {
			err = fmt.Errorf("%w: the write at byte %d fails its checksum", storage.ErrCorrupt, position)
		}
		if err == nil {
			err = pace(sizeBytes)
		}
		if err != nil {
			return err
		}
		position += int64(sizeBytes)
	}
	return nil
}

// condemn reports whether f is still in the journal, and was not known to be damaged.
func (j *Journal) condemn(f *file) bool {
	j.writing.Lock()
	defer j.writing.Unlock()
	place := slices.Index(j.files, f)
	if place < 0 || f.condemned || j.failure != nil {
		return false
	}
	f.condemned = true
	if place == len(j.files)-1 {
		j.mu.RLock()
		next := j.nextIndex()
		j.mu.RUnlock()
		if _, j.failure = j.roll(next); j.failure != nil {
			return true
		}
		j.failure = j.testifyToEnd()
	}
	j.damagedBefore.Store(max(j.damagedBefore.Load(), j.files[place+1].firstIndex))
	return true
}

// DamagedBefore returns the index at which Trim gives up every file that is known to be damaged, or 0 if there is none.
func (j *Journal) DamagedBefore() uint64 { return j.damagedBefore.Load() }
