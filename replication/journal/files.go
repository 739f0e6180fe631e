package journal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sillage-io/sillage/storage"
)

const (
	liveSuffix  = ".journal"
	spareSuffix = ".spare"
)

type file struct {
	storage.File
	fileHeader
	path string
	end  int64 // where the next frame goes
	// condemned files are damaged, and are not reused.
	condemned bool
}

func (j *Journal) path(sequence uint64, suffix string) string {
	return filepath.Join(j.options.Dir, fmt.Sprintf("%016d%s", sequence, suffix))
}

// SetFileBytes changes the size at which a file is full.
func (j *Journal) SetFileBytes(bytes int64) { j.fileBytes.Store(bytes) }

// fileWithRoom returns the file that takes the next frame.
func (j *Journal) fileWithRoom(sizeBytes int, firstIndex uint64) (*file, error) {
	if len(j.files) > 0 {
		active := j.files[len(j.files)-1]
		if active.end == storage.BlockSize || active.end+int64(sizeBytes) <= j.fileBytes.Load() {
			return active, nil
		}
	}
	return j.roll(firstIndex)
}

// roll starts the next file.
func (j *Journal) roll(firstIndex uint64) (*file, error) {
	header := fileHeader{sequence: 1, firstIndex: firstIndex}
	if len(j.files) > 0 {
		active := j.files[len(j.files)-1]
		header.sequence, header.previousEnd = active.sequence+1, uint64(active.end)
	}
	started, err := j.startFile(header)
	if err != nil {
		return nil, fmt.Errorf("start a journal file in %s: %w", j.options.Dir, err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.files = append(j.files, started)
	return started, nil
}

// startFile prefers a spare: overwriting blocks that exist needs no file-system journal commit at each sync.
// The file gets its name last, so every file with a live name has a synced header.
func (j *Journal) startFile(header fileHeader) (*file, error) {
	fsys, from := j.options.FS, j.path(header.sequence, spareSuffix)
	if n := len(j.spares); n > 0 {
		from, j.spares = j.spares[n-1], j.spares[:n-1]
	}
	opened, err := fsys.Open(from, storage.Create|storage.Direct)
	if err != nil {
		return nil, err
	}
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	header.salt = binary.BigEndian.Uint64(salt[:])
	started := &file{File: opened, fileHeader: header, path: j.path(header.sequence, liveSuffix), end: storage.BlockSize}
	block := storage.AlignedBuffer(storage.BlockSize)
	started.encode(block)
	if _, err = opened.WriteAt(block, 0); err == nil {
		err = opened.Sync()
	}
	if err == nil {
		err = j.rename(from, started.path)
	}
	if err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return started, nil
}

func (j *Journal) rename(from, to string) error {
	if err := j.options.FS.Rename(from, to); err != nil {
		return err
	}
	return j.options.FS.SyncDir(j.options.Dir)
}

// retire turns a file that has left j.files into a spare.
func (j *Journal) retire(f *file) error {
	if err := j.unname(f); err != nil {
		return err
	}
	return j.addSpare(f)
}

func (f *file) sparePath() string { return strings.TrimSuffix(f.path, liveSuffix) + spareSuffix }

// unname durably takes a file's live name away. It needs no lock.
func (j *Journal) unname(f *file) error {
	if f.condemned {
		return errors.Join(f.Close(), j.options.FS.RemoveAll(f.path), j.options.FS.SyncDir(j.options.Dir))
	}
	return errors.Join(f.Close(), j.rename(f.path, f.sparePath()))
}

func (j *Journal) addSpare(f *file) error {
	if !f.condemned && !slices.Contains(j.spares, f.sparePath()) {
		j.spares = append(j.spares, f.sparePath())
	}
	return j.shedSpares(j.options.SpareFiles)
}

func (j *Journal) shedSpares(keep int) error {
	for ; len(j.spares) > keep; j.spares = j.spares[1:] {
		if err := j.options.FS.RemoveAll(j.spares[0]); err != nil {
			return err
		}
	}
	return nil
}

// Trim gives up the files that hold only entries before index. Appends go on meanwhile,
// but another Trim, a Reset or a Close must not.
func (j *Journal) Trim(index uint64) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	for j.failure == nil && len(j.files) > 1 && j.files[1].firstIndex <= index {
		oldest := j.files[0]
		j.mu.Lock()
		j.files = slices.Delete(j.files, 0, 1)
		dropped := 0
		for dropped < len(j.entries) && j.entries[dropped].frame.file == oldest {
			dropped++
		}
		j.uncacheThrough(j.firstIndex + uint64(dropped) - 1)
		clear(j.entries[:dropped])
		j.entries, j.firstIndex = j.entries[dropped:], j.firstIndex+uint64(dropped)
		j.mu.Unlock()

		j.writing.Unlock()
		err := j.unname(oldest)
		j.writing.Lock()
		if j.failure = errors.Join(j.failure, err); j.failure == nil {
			j.failure = j.addSpare(oldest)
		}
	}
	if !slices.ContainsFunc(j.files, func(f *file) bool { return f.condemned }) {
		j.damagedBefore.Store(0)
	}
	return j.failure
}

// Reset drops every entry. The newest file goes first, so that a crash leaves a prefix of the old log.
func (j *Journal) Reset() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	files := j.files
	j.files = nil
	j.dropFrom(0)
	j.firstIndex = 0
	j.mu.Unlock()
	j.damagedBefore.Store(0)
	if j.failure == nil {
		j.failure = errors.Join(j.testify(0, 0, 0), j.witness.Sync())
	}
	for _, f := range slices.Backward(files) {
		j.failure = errors.Join(j.failure, j.retire(f))
	}
	return j.failure
}

// Shrink gives back the memory and most of the disk space that a burst of writes took.
func (j *Journal) Shrink() error {
	j.reading.Lock()
	j.lastRead = readFrame{}
	j.reading.Unlock()
	j.writing.Lock()
	defer j.writing.Unlock()
	j.buffer = nil
	return j.shedSpares(1)
}
