package log

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const testDir = "/p"

var neverRoll = Placement{SegmentBytes: math.MaxInt32, SegmentMs: math.MaxInt64}

var check = expect.NoError

var wantError = expect.Error

func openOn(fsys storage.FS, state State) *Log { return Open(NewFiles(fsys, 8), testDir, state) }

func appendAll(t testing.TB, l *Log, at Placement, batches ...protocol.Batch) {
	t.Helper()
	for _, batch := range batches {
		_, err := l.Append(batch, at)
		check(t, err)
	}
}

// checkpoint syncs l and returns its state as it comes back from storage.
func checkpoint(t testing.TB, l *Log) State {
	t.Helper()
	var unsynced Unsynced
	state, err := l.Capture(&unsynced)
	check(t, errors.Join(err, l.files.Sync(&unsynced)))
	r := &kbin.Reader{Src: state.AppendTo(nil)}
	state = ReadState(r)
	check(t, r.Complete())
	return state
}

func read(l *Log, offset int64, maxBytes int, atLeastOne bool) ([]byte, error) {
	found, err := l.Read(offset, maxBytes, atLeastOne)
	if err != nil {
		return nil, err
	}
	defer found.Release()
	return found.AppendTo(nil)
}

func baseOffsets(l *Log) []int64 {
	var offsets []int64
	for _, seg := range l.State().segments {
		offsets = append(offsets, seg.baseOffset)
	}
	return offsets
}

// oneEach returns a log with a segment of one record for each timestamp, and the size of a segment.
func oneEach(t *testing.T, fsys storage.FS, timestamps ...int64) (*Log, int64) {
	l := openOn(fsys, State{})
	for _, timestamp := range timestamps {
		appendAll(t, l, Placement{SegmentBytes: 1, NowMs: 500}, batchtest.New(10, timestamp))
	}
	return l, int64(len(batchtest.New(10, 0)))
}

func TestSegmentsRollBySize(t *testing.T) {
	l, batch := openOn(crashfs.New(), State{}), batchtest.New(10, 1)
	at := Placement{SegmentBytes: int32(2 * len(batch))}
	appendAll(t, l, at, batch, batch, batch, batchtest.New(500, 1), batch, batch)
	if got := baseOffsets(l); !slices.Equal(got, []int64{0, 2, 3, 4}) {
		t.Fatalf("segments start at %v", got)
	}
}

func TestSegmentsRollByRecordTimeOrElseByClock(t *testing.T) {
	l := openOn(crashfs.New(), State{})
	for _, step := range []struct{ timestamp, nowMs int64 }{{1000, 0}, {1100, 9999}, {5, 0}, {1101, 0}, {-1, 1201}, {-1, 1202}} {
		appendAll(t, l, Placement{SegmentBytes: math.MaxInt32, SegmentMs: 100, NowMs: step.nowMs}, batchtest.New(1, step.timestamp))
	}
	if got := baseOffsets(l); !slices.Equal(got, []int64{0, 3, 5}) {
		t.Fatalf("segments start at %v", got)
	}
}

func TestRetention(t *testing.T) {
	l, size := oneEach(t, crashfs.New(), 100, 300, 200, -1)
	for _, test := range []struct {
		why         string
		keep        Retention
		nowMs, want int64
	}{
		{"no limit", Retention{-1, -1}, math.MaxInt64, 0},
		{"exactly at the age", Retention{50, -1}, 150, 0},
		{"past the age", Retention{50, -1}, 151, 1},
		{"a young segment shields older ones behind it", Retention{50, -1}, 300, 1},
		{"no timestamp counts from the write", Retention{50, -1}, 550, 3},
		{"the active segment goes too", Retention{50, -1}, 551, 4},
		{"exactly the size remains", Retention{-1, 2 * size}, 0, 2},
		{"never less than the size remains", Retention{-1, 2*size + 1}, 0, 1},
		{"either limit is enough", Retention{50, 2 * size}, 400, 3},
	} {
		if got := l.RetainedStart(test.keep, test.nowMs); got != test.want {
			t.Errorf("%s: the log starts at %d, want %d", test.why, got, test.want)
		}
	}
}

func TestOpenFilesAreBoundedEvenWhenReadersPinThem(t *testing.T) {
	const limit, count = 8, 50
	fsys := crashfs.New()
	files := NewFiles(fsys, limit)
	var pinned []Range
	for i := range int64(count) {
		l := Open(files, fmt.Sprintf("/p%d", i), State{})
		appendAll(t, l, neverRoll, batchtest.New(10, i))
		checkpoint(t, l)
		found, err := l.Read(0, 1000, true)
		check(t, err)
		if pinned = append(pinned, found); fsys.OpenFiles() > limit {
			t.Fatalf("%d files are open", fsys.OpenFiles())
		}
	}
	files.Close()
	for i, found := range pinned {
		var got bytes.Buffer
		check(t, found.SendTo(&got))
		if found.Release(); !bytes.Equal(got.Bytes(), batchtest.Stored(batchtest.New(10, int64(i)), 0, 0)) {
			t.Fatalf("reader %d got another's bytes", i)
		}
	}
	if fsys.OpenFiles() != 0 {
		t.Fatalf("%d files stay open", fsys.OpenFiles())
	}
}

func TestPinnedRangeOutlivesRemovalAndReplacement(t *testing.T) {
	fsys := crashfs.New()
	l, _ := oneEach(t, fsys, 1)
	pinned, err := l.Read(0, 1000, true)
	check(t, err)
	check(t, l.files.Remove(testDir))
	successor := Open(l.files, testDir, State{})
	appendAll(t, successor, neverRoll, batchtest.New(10, 7))

	old, err := pinned.AppendTo(nil)
	check(t, err)
	replaced, err := read(successor, 0, 1000, true)
	check(t, err)
	if protocol.Batch(old).MaxTimestamp() != 1 || protocol.Batch(replaced).MaxTimestamp() != 7 {
		t.Fatal("the old file and its successor were mixed up")
	}
	if pinned.Release(); fsys.OpenFiles() != 1 {
		t.Fatalf("%d files are open", fsys.OpenFiles())
	}
}

func TestManyDirtyFilesAreSyncedAtOnce(t *testing.T) {
	fsys := crashfs.New()
	l, _ := oneEach(t, fsys, make([]int64, syncAllThreshold+1)...)
	before := fsys.Ops()
	state := checkpoint(t, l)
	if syncs := fsys.Ops() - before; syncs != 1 {
		t.Fatalf("the checkpoint took %d operations", syncs)
	}
	recovered := openOn(fsys.Survivor(1), state)
	for offset := range state.End {
		_, err := read(recovered, offset, 1, true)
		check(t, err)
	}
}

func TestLostOrShortenedSegmentIsReportedAsDamage(t *testing.T) {
	for name, damage := range map[string]func(storage.FS, string) error{
		"lost":      storage.FS.Remove,
		"shortened": func(fsys storage.FS, path string) error { return crashfs.WriteFile(fsys, path, []byte{0}) },
	} {
		t.Run(name, func(t *testing.T) {
			fsys := crashfs.New()
			l, _ := oneEach(t, fsys, 1, 2)
			state := checkpoint(t, l)
			check(t, damage(fsys, l.path(segment{baseOffset: 1}, batchesSuffix)))
			l = openOn(fsys, state)
			_, err := read(l, 0, 1000, true)
			check(t, err)
			_, err = read(l, 1, 1000, true)
			wantError(t, err, storage.ErrCorrupt)
			_, err = l.FirstAtOrAfter(2)
			wantError(t, err, storage.ErrCorrupt)
			if listed := l.files.Damaged(); len(listed) != 1 {
				t.Fatalf("the suspects are %v", listed)
			}
		})
	}
}

// indexedLog returns a checkpointed log of one segment with several index entries.
func indexedLog(t testing.TB) (*crashfs.FS, *Log, State) {
	fsys := crashfs.New()
	l := openOn(fsys, State{})
	for timestamp := range int64(12) {
		appendAll(t, l, neverRoll, batchtest.New(3000, timestamp))
	}
	return fsys, l, checkpoint(t, l)
}

func TestDamagedIndexNeverMakesAReaderSkipRecords(t *testing.T) {
	fsys, l, state := indexedLog(t)
	path := l.path(segment{}, indexSuffix)
	index, err := crashfs.ReadFile(fsys, path)
	check(t, err)
	for bit := range len(index) * 8 {
		damaged := slices.Clone(index)
		damaged[bit/8] ^= 1 << (bit % 8)
		check(t, crashfs.WriteFile(fsys, path, damaged))
		for offset := range state.End {
			got, err := read(l, offset, 1, true)
			if err != nil {
				wantError(t, err, storage.ErrCorrupt)
			} else if len(got) == 0 || protocol.Batch(got).BaseOffset() != offset {
				t.Fatalf("with bit %d flipped, offset %d gave %d bytes of another batch", bit, offset, len(got))
			}
		}
	}
}

func TestReadersRaceWithAppendsAndTrims(t *testing.T) {
	l := openOn(crashfs.New(), State{})
	done := make(chan struct{})
	var readers sync.WaitGroup
	defer readers.Wait()
	defer close(done)
	for seed := range uint64(2) {
		readers.Go(func() {
			for random := rand.New(rand.NewPCG(seed, 0)); ; {
				select {
				case <-done:
					return
				default:
				}
				start, end := l.Bounds()
				offset := start + random.Int64N(end-start+1)
				got, err := read(l, offset, 5000, true)
				if err == nil && offset < end && protocol.Batch(got).MaxTimestamp() != offset || err != nil && !errors.Is(err, ErrOutOfRange) {
					t.Errorf("offset %d gave %d bytes, %v", offset, len(got), err)
					return
				}
			}
		})
	}
	for offset := range int64(3000) {
		appendAll(t, l, Placement{SegmentBytes: 50_000, SegmentMs: math.MaxInt64}, batchtest.New(2000, offset))
		for _, name := range l.Trim(offset - 40) {
			check(t, l.files.Remove(testDir+"/"+name))
		}
	}
}

func FuzzState(f *testing.F) {
	_, _, state := indexedLog(f)
	f.Add(state.AppendTo(nil))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		r := &kbin.Reader{Src: encoded}
		if state := ReadState(r); r.Ok() {
			if again := ReadState(&kbin.Reader{Src: state.AppendTo(nil)}); !reflect.DeepEqual(state, again) {
				t.Fatalf("%+v came back as %+v", state, again)
			}
		}
	})
}

// FuzzDamagedFiles overwrites part of a segment and of its index. Reads must end, and stay inside the file.
func FuzzDamagedFiles(f *testing.F) {
	intact, l, state := indexedLog(f)
	f.Add(uint16(8), []byte{0x7f, 0xff}, uint8(8), []byte{0xff})
	f.Add(uint16(3080), []byte{0, 0, 0, 0}, uint8(0), []byte{})
	f.Fuzz(func(t *testing.T, segmentAt uint16, segmentBytes []byte, indexAt uint8, indexBytes []byte) {
		damaged := openOn(intact.Clone(), state)
		overwrite := func(suffix string, at int64, with []byte) {
			check(t, damaged.files.with(l.path(segment{}, suffix), storage.Existing, func(file storage.File) error {
				return file.WriteVectorAt([][]byte{with}, at)
			}))
		}
		overwrite(batchesSuffix, int64(segmentAt), segmentBytes)
		overwrite(indexSuffix, int64(indexAt), indexBytes)
		for offset := range state.End {
			_, _ = damaged.FirstAtOrAfter(offset)
			found, err := damaged.Read(offset, 7000, true)
			if err != nil {
				wantError(t, err, storage.ErrCorrupt)
				continue
			}
			if found.Len() <= 0 {
				t.Fatalf("offset %d gave %d bytes and no error, so a reader would be stuck", offset, found.Len())
			}
			check(t, found.SendTo(io.Discard))
			found.Release()
		}
	})
}
