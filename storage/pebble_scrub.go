package storage

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

const (
	scrubChunkBytes   = 256 << 10
	rewriteBatchBytes = 1 << 20
)

// fileSums knows what each of Pebble's files should hold. An open database never reads its log or its
// manifest, and serves tables from a cache, so it would not notice damage until it was too late to mend.
// A nil *fileSums tracks nothing.
type fileSums struct {
	mu     sync.Mutex
	byPath map[string]*fileSum
}

// fileSum covers the start of a file. Pebble only appends.
type fileSum struct {
	sizeBytes int64
	crc       uint32
}

func (s *fileSums) edit(edit func()) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		edit()
	}
}

func (s *fileSums) start(path string) *fileSum {
	sum := new(fileSum)
	s.edit(func() { s.byPath[path] = sum })
	return sum
}

func (s *fileSums) forget(path string) { s.edit(func() { delete(s.byPath, path) }) }

func (s *fileSums) extend(sum *fileSum, written []byte) {
	s.edit(func() { sum.add(written) })
}

func (s *fileSum) add(data []byte) {
	s.sizeBytes, s.crc = s.sizeBytes+int64(len(data)), crc32.Update(s.crc, crc32.IEEETable, data)
}

// sumTables starts from the tables in dir, which have just been checked. Opening the database replaces its other files.
func sumTables(fsys FS, dir string) (*fileSums, error) {
	sums := &fileSums{byPath: map[string]*fileSum{}}
	names, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return sums, nil
	}
	for _, name := range names {
		if path := filepath.Join(dir, name); filepath.Ext(name) == ".sst" && err == nil {
			*sums.start(path), err = sumFile(fsys, path, 1<<62, nil)
		}
	}
	return sums, err
}

// sumFile reads up to maxBytes. With pace, it reads them from the disk and not from the page cache.
func sumFile(fsys FS, path string, maxBytes int64, pace func(bytes int) error) (sum fileSum, _ error) {
	file, err := fsys.Open(path, Existing)
	if err != nil {
		return sum, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Size()
	size = min(size, maxBytes)
	if pace != nil {
		file.DropCache(0, size)
	}
	for chunk := make([]byte, min(size, scrubChunkBytes)); sum.sizeBytes < size && err == nil; {
		var n int
		n, err = file.ReadAt(chunk[:min(int64(len(chunk)), size-sum.sizeBytes)], sum.sizeBytes)
		if sum.add(chunk[:n]); err == nil && pace != nil {
			err = pace(n)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return sum, err
}

// Scrub reads the database's files and the format file, and calls pace with the size of each read. It writes a damaged
// format file anew. After ErrDatabase, Close writes the database anew, if DatabaseReadable holds.
func (f *Folder) Scrub(pace func(bytes int) error) error {
	if id, err := readFormat(f.FS, f.Path); id != f.ID {
		f.logger.Warn("writing the format file anew", "file", filepath.Join(f.Path, FormatFileName), "error", err)
		if err := WriteSmallFile(f.FS, f.Path, FormatFileName, encodeFormat(f.ID)); err != nil {
			return err
		}
	}
	var tracked map[string]*fileSum
	f.sums.edit(func() { tracked = maps.Clone(f.sums.byPath) })
	for path, sum := range tracked {
		var want fileSum
		f.sums.edit(func() { want = *sum })
		got, err := sumFile(f.FS, path, want.sizeBytes, pace)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		damaged := err != nil || got != want
		if f.sums.edit(func() { damaged = damaged && f.sums.byPath[path] == sum }); damaged {
			f.rewrite.Store(true)
			return fmt.Errorf("%w: %s no longer holds the %d bytes that were written", ErrDatabase, path, want.sizeBytes)
		}
	}
	return nil
}

// DatabaseReadable reports whether the open database still has every row, be it only in memory.
func (f *Folder) DatabaseReadable() bool {
	return f.halt.call(func() error { return f.eachRow(func(_, _ []byte) error { return nil }) }) == nil
}

func (f *Folder) eachRow(visit func(key, value []byte) error) error {
	rows, err := f.DB.NewIter(nil)
	if err != nil {
		return err
	}
	for rows.First(); rows.Valid() && err == nil; rows.Next() {
		var value []byte
		if value, err = rows.ValueAndErr(); err == nil {
			err = visit(rows.Key(), value)
		}
	}
	return errors.Join(err, rows.Close())
}

// copyDatabase writes every row to a new database in dir.
func (f *Folder) copyDatabase(dir string) error {
	db, err := openPebble(pebbleFS{FS: f.FS, halt: f.halt}, dir, false, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	return f.halt.call(func() error {
		batch := db.NewBatch()
		err := f.eachRow(func(key, value []byte) error {
			if batch.Len() >= rewriteBatchBytes {
				if err := batch.Commit(pebble.Sync); err != nil {
					return err
				}
				batch.Reset()
			}
			return batch.Set(key, value, nil)
		})
		return errors.Join(err, batch.Commit(pebble.Sync), batch.Close(), db.Close())
	})
}

func (f *Folder) closeDatabase() error {
	if !f.rewrite.Load() || !f.DatabaseReadable() {
		return f.halt.call(f.DB.Close)
	}
	closeOld := sync.OnceValue(func() error { return f.halt.call(f.DB.Close) })
	replaced := f.DatabasePath() + ".old"
	err := f.FS.RemoveAll(replaced)
	if err == nil {
		err = ReplaceDir(f.FS, f.DatabasePath(), replaced, func(draft string) error { return errors.Join(f.copyDatabase(draft), closeOld()) })
	}
	if err != nil {
		return errors.Join(err, closeOld())
	}
	f.logger.Info("wrote the database anew", "folder", f.DatabasePath())
	return f.FS.RemoveAll(replaced)
}
