package journal

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/storage"
)

const scanChunkBytes = 1 << 20

// Open reads the journal in a folder that exists. Files that hold only entries before
// checkpointIndex are given up unread. A last write that is not whole is cut off, unless the witness saw it synced.
// Any other damage is an error, after which Salvage reads what is left.
func Open(options Options, checkpointIndex uint64) (*Journal, error) {
	j := &Journal{options: options}
	j.SetFileBytes(options.FileBytes)
	if err := j.recover(checkpointIndex); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// Inspect is Open for reading only: it changes no file. torn names the file, if any, whose last write is not whole.
func Inspect(options Options, checkpointIndex uint64) (_ *Journal, torn string, _ error) {
	j := &Journal{options: options, failure: errors.New("an inspected journal is only read")}
	if _, err := j.load(checkpointIndex); err != nil {
		return nil, "", errors.Join(err, j.Close())
	}
	return j, j.tornFile, nil
}

// load reads the files, and returns the place among them of the first that is needed.
func (j *Journal) load(checkpointIndex uint64) (needed int, _ error) {
	names, err := j.options.FS.List(j.options.Dir)
	if err != nil {
		return 0, err
	}
	for _, name := range names {
		path := filepath.Join(j.options.Dir, name)
		switch filepath.Ext(name) {
		case spareSuffix:
			j.spares = append(j.spares, path)
		case liveSuffix:
			if err := j.openFile(path); err != nil {
				return 0, fmt.Errorf("journal file %s: %w", path, err)
			}
		}
	}
	for i, f := range j.files {
		if f.firstIndex <= checkpointIndex {
			needed = i
		}
	}
	for i, f := range j.files[needed:] {
		if i > 0 {
			if err := f.checkContinues(j.files[needed+i-1]); err != nil {
				return 0, err
			}
		}
		if err := j.scan(f); err != nil {
			return 0, fmt.Errorf("journal file %s: %w", f.path, err)
		}
	}
	return needed, j.checkWitness()
}

func (j *Journal) recover(checkpointIndex uint64) error {
	needed, err := j.load(checkpointIndex)
	if err != nil {
		return err
	}
	if j.tornFile != "" {
		j.options.Logger.Warn("cutting off the journal's torn last write", "file", j.tornFile, "position", j.files[len(j.files)-1].end)
	}
	if j.witness, err = storage.OpenWitness(j.options.FS, j.witnessPath()); err != nil {
		return err
	}
	if len(j.files) == 0 {
		return j.options.FS.SyncDir(j.options.Dir) // A spare must not get its live name back once it is reused.
	}
	// A killed process may have written what it never synced. From here on it counts as durable.
	if err := errors.Join(j.files[len(j.files)-1].Sync(), j.options.FS.SyncDir(j.options.Dir)); err != nil {
		return err
	}
	if err := j.testifyToEnd(); err != nil {
		return err
	}
	for ; needed > 0; needed-- {
		oldest := j.files[0]
		j.files = slices.Delete(j.files, 0, 1)
		if err := j.retire(oldest); err != nil {
			return err
		}
	}
	return nil
}

func (j *Journal) openFile(path string) error {
	opened, err := j.options.FS.Open(path, storage.Direct)
	if err != nil {
		return err
	}
	f := &file{File: opened, path: path, end: storage.BlockSize}
	j.files = append(j.files, f)
	block := storage.AlignedBuffer(storage.BlockSize)
	n, err := opened.ReadAt(block, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if f.fileHeader, err = decodeFileHeader(block[:n]); err == nil && j.path(f.sequence, liveSuffix) != path {
		return fmt.Errorf("%w: it holds the header of file %d", storage.ErrCorrupt, f.sequence)
	}
	return err
}

func (f *file) checkContinues(previous *file) error {
	switch {
	case f.sequence != previous.sequence+1:
		return fmt.Errorf("%w: the journal file before %s is missing", storage.ErrCorrupt, f.path)
	case f.previousEnd != uint64(previous.end):
		return fmt.Errorf("%w: journal file %s is whole up to byte %d, and %d were synced", storage.ErrCorrupt, previous.path, previous.end, f.previousEnd)
	}
	return nil
}

// scan adds the frames of f, and checks that no write follows the first one that is not whole.
func (j *Journal) scan(f *file) error {
	if err := j.checkFollows(f.firstIndex); err != nil {
		return err
	}
	// The header alone drops what its first frame was to replace: Trim relies on it.
	j.startAt(f.firstIndex)
	size, err := f.Size()
	if err != nil {
		return err
	}
	// Where Direct is refused, the page cache may still show a write whose sync failed.
	f.DropCache(0, size)
	in := scanner{file: f, sizeBytes: size / storage.BlockSize * storage.BlockSize}
	torn := false
	for position := f.end; position < in.sizeBytes; {
		block, err := in.at(position, storage.BlockSize)
		if err != nil {
			return err
		}
		sizeBytes, isFrame := frameSize(block, f.salt)
		if isFrame && position != f.end {
			return fmt.Errorf("%w: the write at byte %d is not whole, and later writes follow it", storage.ErrCorrupt, f.end)
		}
		if isFrame {
			if err := j.scanFrame(&in, sizeBytes); err != nil {
				return err
			}
			torn = f.end == position
		}
		position = max(f.end, position+storage.BlockSize)
	}
	if torn && f == j.files[len(j.files)-1] {
		j.tornFile = f.path
	}
	return nil
}

func (j *Journal) startAt(index uint64) {
	if j.dropFrom(index); len(j.entries) == 0 {
		j.firstIndex, j.cachedFrom = index, index
	}
}

// scanFrame adds the frame at the file's end, if it is whole.
func (j *Journal) scanFrame(in *scanner, sizeBytes int) error {
	encoded, err := in.at(in.file.end, sizeBytes)
	if err != nil {
		return err
	}
	logs, whole := decodeFrame(encoded, in.file.salt)
	if !whole {
		return nil
	}
	if err := j.checkFollows(logs[0].Index); err != nil {
		return err
	}
	scanned := j.addFrame(in.file, sizeBytes, logs[0].Index)
	for i := range logs {
		j.addEntry(scanned, &logs[i], false)
	}
	return nil
}

func (j *Journal) checkFollows(index uint64) error {
	if len(j.entries) > 0 && index > j.nextIndex() {
		return fmt.Errorf("%w: entries %d to %d are missing before it", storage.ErrCorrupt, j.nextIndex(), index-1)
	}
	return nil
}

// scanner reads a file forward in large aligned chunks.
type scanner struct {
	file      *file
	sizeBytes int64
	position  int64 // of chunk
	chunk     []byte
}

// at returns length bytes from position, or fewer where the file ends.
func (s *scanner) at(position int64, length int) ([]byte, error) {
	length = int(min(int64(length), s.sizeBytes-position))
	if position < s.position || position+int64(length) > s.position+int64(len(s.chunk)) {
		size := int(min(int64(max(length, scanChunkBytes)), s.sizeBytes-position))
		if size > cap(s.chunk) {
			s.chunk = storage.AlignedBuffer(size)
		}
		s.position, s.chunk = position, s.chunk[:size]
		if n, err := s.file.ReadAt(s.chunk, position); n < size {
			return nil, err
		}
	}
	return s.chunk[position-s.position:][:length], nil
}

// frameAt returns no entries unless a whole frame starts at position.
func (s *scanner) frameAt(position int64, salt uint64) (logs []raft.Log, sizeBytes int, _ error) {
	block, err := s.at(position, storage.BlockSize)
	sizeBytes, isFrame := frameSize(block, salt)
	if !isFrame {
		return nil, 0, err
	}
	encoded, err := s.at(position, sizeBytes)
	if logs, whole := decodeFrame(encoded, salt); whole {
		return logs, sizeBytes, nil
	}
	return nil, 0, err
}
