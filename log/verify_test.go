package log

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const sampleEpoch = 3

// sample is a log of two segments, the first with an index and with aborts.
type sample struct {
	t        testing.TB
	disk     storage.FS
	segments []StoredSegment
	batches  []protocol.Batch
}

func newSample(t testing.TB) *sample {
	disk := crashfs.New()
	l := openOn(disk, State{})
	at := Placement{LeaderEpoch: sampleEpoch, SegmentBytes: 20 << 10, SegmentMs: neverRoll.SegmentMs}
	for producer := range int64(2) {
		_, first := l.Bounds()
		aborted := batchtest.New(3, 1, 2)
		aborted.MakeTransactional(producer, 0)
		appendAll(t, l, at, aborted, batchtest.New(indexIntervalBytes, 3), protocol.MarkerBatch(protocol.Marker{ProducerID: producer}, 4))
		check(t, l.RecordAbort(Abort{producer, first, first + 3, first + 4}))
	}
	// This record's value would pass for the batch after it.
	decoy := protocol.NewBatch([]protocol.Record{{Value: batchtest.Stored(batchtest.New(1, 9), 10, sampleEpoch)}})
	appendAll(t, l, at, batchtest.New(indexIntervalBytes, 5), decoy, batchtest.New(3, 6), batchtest.New(3, 7, 8))
	s := &sample{t: t, disk: disk, segments: checkpoint(t, l).Stored(disk, testDir)}
	s.batches = s.walk()
	if len(s.segments) != 2 || s.segments[0].Indexed != 2 || s.segments[0].AbortCount != 2 || len(s.batches) != 10 || len(s.verify()) != 0 {
		t.Fatalf("the sample is not as meant: %+v, with the damage %v", s.segments, s.verify())
	}
	return s
}

func (s *sample) verify() (found []Damage) {
	_, err := Verify(s.t.Context(), s.segments, func(int64) (int32, bool) { return sampleEpoch, true }, func(d Damage) { found = append(found, d) })
	check(s.t, err)
	return found
}

func (s *sample) walk() (sound []protocol.Batch) {
	for _, segment := range s.segments {
		check(s.t, segment.Walk(s.t.Context(), func(batch protocol.Batch, _ int64) error {
			sound = append(sound, slices.Clone(batch))
			return nil
		}, func(Damage) {}))
	}
	return sound
}

func (s *sample) change(path string, change func(storage.File) error) {
	file, err := s.disk.Open(path, storage.Existing)
	check(s.t, err)
	check(s.t, errors.Join(change(file), file.Close()))
}

func (s *sample) flip(path string, position int64) {
	s.change(path, func(file storage.File) error {
		var b [1]byte
		_, readErr := file.ReadAt(b[:], position)
		b[0] ^= 0x40
		_, err := file.WriteAt(b[:], position)
		return errors.Join(readErr, err)
	})
}

func TestVerifyPinsAFlippedBitToItsBatch(t *testing.T) {
	s := newSample(t)
	segment, start := s.segments[0], int64(0)
	for _, batch := range s.batches {
		if start == segment.SizeBytes {
			segment, start = s.segments[1], 0
		}
		for i := range int64(min(len(batch), 200)) {
			s.flip(segment.Path, start+i)
			found := s.verify()
			s.flip(segment.Path, start+i)
			want := Damage{Path: segment.Path, Position: start, FirstOffset: batch.BaseOffset(), LastOffset: batch.LastOffset()}
			if len(found) > 0 {
				want.Problem, want.end = found[0].Problem, found[0].end
			}
			// With its length gone too, the batch inside the decoy's value is taken for the next one.
			fooled := batch.BaseOffset() == 9 && i >= 8 && i < 12
			if len(found) == 0 || found[0] != want || len(found) > 1 && !fooled {
				t.Fatalf("byte %d of the batch: got %+v, want %+v", i, found, want)
			}
		}
		start += int64(len(batch))
	}
}

func TestVerifyFindsAFlippedBitInAnyOtherFile(t *testing.T) {
	s := newSample(t)
	for suffix, size := range map[string]int64{indexSuffix: 2 * indexEntryBytes, abortsSuffix: 2 * abortBytes} {
		path := s.segments[0].pathOf(suffix)
		for i := range size {
			s.flip(path, i)
			if found := s.verify(); len(found) != 1 || found[0].Path != path || found[0].Position != i/(size/2)*(size/2) {
				t.Fatalf("byte %d of %s: got %+v", i, path, found)
			}
			s.flip(path, i)
		}
	}
}

func TestVerifyNamesFilesThatAreShortOrGone(t *testing.T) {
	for _, suffix := range []string{batchesSuffix, indexSuffix, abortsSuffix} {
		s := newSample(t)
		path := s.segments[0].pathOf(suffix)
		expect := func(problem string) {
			t.Helper()
			if found := s.verify(); len(found) != 1 || found[0].Path != path || found[0].LastOffset != 7 || !strings.Contains(found[0].Problem, problem) {
				t.Errorf("%s: got %+v, want %q", filepath.Base(path), found, problem)
			}
		}
		s.change(path, func(file storage.File) error { return file.Truncate(1 << 20) })
		if found := s.verify(); len(found) > 0 {
			t.Errorf("bytes past the checkpoint count as damage: %+v", found)
		}
		s.change(path, func(file storage.File) error { return file.Truncate(30) })
		expect("has 30 bytes")
		check(t, s.disk.Remove(path))
		expect("is missing")
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(uint16(8), []byte{0x7f, 0xff, 0xff, 0xff})
	f.Add(uint16(0), make([]byte, 9000))
	f.Fuzz(func(t *testing.T, position uint16, junk []byte) {
		s := newSample(t)
		s.change(s.segments[0].Path, func(file storage.File) error {
			_, err := file.WriteAt(junk, int64(position)%s.segments[0].SizeBytes)
			return err
		})
		found, sound := s.verify(), s.walk()
		for _, batch := range s.batches {
			kept := slices.ContainsFunc(sound, func(other protocol.Batch) bool { return slices.Equal(other, batch) })
			named := slices.ContainsFunc(found, func(d Damage) bool { return d.FirstOffset <= batch.BaseOffset() && batch.LastOffset() <= d.LastOffset })
			if !kept && !named {
				t.Fatalf("the batch at %d is neither read nor reported: %+v", batch.BaseOffset(), found)
			}
		}
	})
}
