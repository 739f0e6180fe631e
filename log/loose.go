package log

import (
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// Loose returns the segments in dir with no State to go by. It reads each to find its end.
func Loose(ctx context.Context, fsys storage.FS, dir string) ([]StoredSegment, error) {
	segments, err := listSegments(fsys, dir)
	for i := 0; i < len(segments) && err == nil; i++ {
		s, end := &segments[i], segments[i].BaseOffset
		s.End = math.MaxInt64
		err = s.Walk(ctx, func(batch protocol.Batch, _ int64) error {
			end, s.MaxTimestamp = batch.LastOffset()+1, max(s.MaxTimestamp, batch.MaxTimestamp())
			return nil
		}, func(Damage) {})
		s.End = end
	}
	return segments, err
}

func listSegments(fsys storage.FS, dir string) (segments []StoredSegment, _ error) {
	names, err := fsys.List(dir)
	for _, name := range names {
		named, ok := parseFileName(name)
		if !ok || filepath.Ext(name) != batchesSuffix {
			continue
		}
		file, err := fsys.Open(filepath.Join(dir, name), storage.Existing)
		if err != nil {
			return nil, err
		}
		named.sizeBytes, err = file.Size()
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		if named.largestBatch = named.sizeBytes; named.sizeBytes > 0 {
			segments = append(segments, State{segments: []segment{named}}.Stored(fsys, dir)...)
		}
	}
	return segments, err
}

// CopyTail copies the batches that the files in dir hold after the counted segments, as segments in another folder.
func CopyTail(fsys storage.FS, dir string, counted []StoredSegment, to string) error {
	var last StoredSegment
	if len(counted) > 0 {
		last = counted[len(counted)-1]
	}
	segments, err := listSegments(fsys, dir)
	for _, s := range segments {
		switch {
		case err != nil:
		case s.Path == last.Path && s.SizeBytes > last.SizeBytes:
			err = s.copyFrom(last.SizeBytes, filepath.Join(to, segment{baseOffset: last.End}.name(batchesSuffix)))
		case s.Path != last.Path && s.BaseOffset >= last.End && !s.Cleaned:
			err = s.copyFrom(0, filepath.Join(to, filepath.Base(s.Path)))
		}
	}
	return err
}

func (s StoredSegment) copyFrom(position int64, path string) error {
	if err := s.fs.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	from, err := s.fs.Open(s.Path, storage.Existing)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }()
	to, err := s.fs.Open(path, storage.Create)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(to, 0), io.NewSectionReader(from, position, s.SizeBytes-position))
	return errors.Join(err, to.Sync(), to.Close(), s.fs.SyncDir(filepath.Dir(path)))
}
