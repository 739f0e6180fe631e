package crashfs_test

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var check = expect.NoError

func files(t *testing.T, fsys storage.FS) map[string]string {
	t.Helper()
	found, err := crashfs.Files(fsys, "/")
	check(t, err)
	return found
}

// durableFile returns /f, holding one synced sector for each letter.
func durableFile(t *testing.T, letters string) (*crashfs.FS, storage.File) {
	t.Helper()
	fsys := crashfs.New()
	file, err := fsys.Open("/f", storage.Create)
	check(t, err)
	writeSectors(t, file, 0, letters)
	check(t, file.Sync())
	check(t, fsys.SyncDir("/"))
	return fsys, file
}

func writeSectors(t *testing.T, file storage.File, first int64, letters string) {
	t.Helper()
	var parts [][]byte
	for _, letter := range []byte(letters) {
		parts = append(parts, bytes.Repeat([]byte{letter}, crashfs.SectorSize))
	}
	check(t, file.WriteVectorAt(parts, first*crashfs.SectorSize))
}

// sectorsOfF gives a letter for each sector of /f: _ for zeros, ? for a mixture.
func sectorsOfF(found map[string]string) string {
	var letters []byte
	for sector := range slices.Chunk([]byte(found["/f"]), crashfs.SectorSize) {
		switch {
		case bytes.Count(sector, sector[:1]) != crashfs.SectorSize:
			letters = append(letters, '?')
		case sector[0] == 0:
			letters = append(letters, '_')
		default:
			letters = append(letters, sector[0])
		}
	}
	return string(letters)
}

func names(found map[string]string) string {
	return strings.Join(slices.Sorted(maps.Keys(found)), " ")
}

// wantOutcomes checks the whole set of things that a power cut can leave.
func wantOutcomes(t *testing.T, fsys *crashfs.FS, describe func(map[string]string) string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(500) {
		seen[describe(files(t, fsys.Survivor(seed)))] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("outcomes %q, want %q", got, want)
	}
}

func TestUnsyncedWritesAreDroppedKeptTornOrReordered(t *testing.T) {
	fsys, file := durableFile(t, "ab")
	writeSectors(t, file, 1, "XYZ")
	wantOutcomes(t, fsys, sectorsOfF, "ab", "aX", "aXY", "aXYZ", "abY", "abYZ", "ab_Z", "aX_Z")
	check(t, fsys.SyncDir("/"))
	wantOutcomes(t, fsys, sectorsOfF, "ab", "aX", "aXY", "aXYZ", "abY", "abYZ", "ab_Z", "aX_Z")
	check(t, file.Sync())
	wantOutcomes(t, fsys, sectorsOfF, "aXYZ")
}

func TestUnsyncedTruncationMayBeLost(t *testing.T) {
	fsys, file := durableFile(t, "abc")
	check(t, file.Truncate(crashfs.SectorSize))
	writeSectors(t, file, 1, "X")
	wantOutcomes(t, fsys, sectorsOfF, "abc", "a", "aX", "aXc")
}

func TestSyncingAFileDoesNotSyncItsName(t *testing.T) {
	fsys := crashfs.New()
	check(t, fsys.MkdirAll("/d"))
	file, err := fsys.Open("/d/f", storage.Create)
	check(t, err)
	check(t, file.Sync())
	wantOutcomes(t, fsys, names, "", "/d/", "/d/ /d/f")
	check(t, fsys.SyncDir("/d"))
	wantOutcomes(t, fsys, names, "", "/d/ /d/f")
	check(t, fsys.SyncDir("/"))
	wantOutcomes(t, fsys, names, "/d/ /d/f")
}

func TestUnsyncedNames(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*crashfs.FS) error
		want   []string
	}{
		"a rename is atomic":    {func(f *crashfs.FS) error { return f.Rename("/f", "/g") }, []string{"/f", "/g"}},
		"a removal may be lost": {func(f *crashfs.FS) error { return f.Remove("/f") }, []string{"/f", ""}},
		"new names are independent": {
			func(f *crashfs.FS) error { return errors.Join(f.Link("/f", "/g"), f.Link("/f", "/h")) },
			[]string{"/f", "/f /g", "/f /h", "/f /g /h"},
		},
		"a removal does not overtake": {
			func(f *crashfs.FS) error { return errors.Join(f.Link("/f", "/g"), f.Remove("/f")) },
			[]string{"/f", "/f /g", "/g"},
		},
		"a move between folders has two halves": {
			func(f *crashfs.FS) error {
				return errors.Join(f.MkdirAll("/d"), f.SyncDir("/"), f.Rename("/f", "/d/f"))
			},
			[]string{"/d/ /f", "/d/ /d/f", "/d/ /d/f /f", "/d/"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			fsys, _ := durableFile(t, "a")
			check(t, test.change(fsys))
			wantOutcomes(t, fsys, names, test.want...)
			check(t, fsys.SyncAll("/"))
			wantOutcomes(t, fsys, names, names(files(t, fsys)))
		})
	}
}

func TestSurvivorsReplayFromASeedAndStandAlone(t *testing.T) {
	fsys, file := durableFile(t, "a")
	check(t, fsys.Link("/f", "/twin"))
	check(t, fsys.SyncDir("/"))
	for _, name := range []string{"/x/1", "/x/2", "/y/3"} {
		check(t, crashfs.WriteFile(fsys, name, bytes.Repeat([]byte(name), 1000)))
	}
	writeSectors(t, file, 0, "XYZ")
	before := files(t, fsys)
	for seed := range uint64(50) {
		survivor := fsys.Survivor(seed)
		if !maps.Equal(files(t, survivor), files(t, fsys.Survivor(seed))) {
			t.Fatalf("seed %d gave two outcomes", seed)
		}
		if !maps.Equal(files(t, survivor), files(t, survivor.Survivor(seed+1))) {
			t.Fatalf("seed %d: a second power cut changed what the first left", seed)
		}
		check(t, crashfs.WriteFile(survivor, "/f", []byte("new")))
		if got := files(t, survivor)["/twin"]; got != "new" {
			t.Fatalf("seed %d: the hard link came apart", seed)
		}
	}
	if !maps.Equal(before, files(t, fsys)) {
		t.Fatal("writing to a survivor changed the original")
	}
}

func TestCloneKeepsUnsyncedWritesUnsyncedAndDropsLocks(t *testing.T) {
	fsys, file := durableFile(t, "a")
	_, err := fsys.Lock("/f")
	check(t, err)
	writeSectors(t, file, 1, "X")
	clone := fsys.Clone()
	check(t, file.Sync())
	if got := sectorsOfF(files(t, clone)); got != "aX" {
		t.Fatalf("the clone holds %q", got)
	}
	wantOutcomes(t, clone, sectorsOfF, "a", "aX")
	_, err = clone.Lock("/f")
	check(t, err)
}

func TestCutPowerFailsEverythingFromThatOperationOn(t *testing.T) {
	fsys, file := durableFile(t, "a")
	fsys.CutPowerAt(fsys.Ops() + 2)
	writeSectors(t, file, 1, "X")
	syncErr := file.Sync()
	_, readErr := file.ReadAt(make([]byte, 1), 0)
	_, listErr := fsys.List("/")
	for _, err := range []error{syncErr, readErr, listErr, fsys.Remove("/f"), fsys.SyncAll("/")} {
		if !errors.Is(err, crashfs.ErrPowerCut) {
			t.Errorf("got %v after the cut", err)
		}
	}
	wantOutcomes(t, fsys, sectorsOfF, "a", "aX")
}

func TestRetryingAFailedSyncSavesNothing(t *testing.T) {
	fsys, file := durableFile(t, "a")
	fsys.FailOnce(func(op crashfs.Op) bool { return op.Kind == crashfs.Sync })
	writeSectors(t, file, 0, "X")
	if err := file.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the sync gave %v", err)
	}
	check(t, file.Sync())
	if got := sectorsOfF(files(t, fsys)); got != "X" {
		t.Fatalf("a reader sees %q", got)
	}
	wantOutcomes(t, fsys, sectorsOfF, "a")
}

func TestObserverRunsBeforeEachMutation(t *testing.T) {
	fsys := crashfs.New()
	var seen []string
	fsys.Observe(func(op crashfs.Op) { seen = append(seen, op.String()+": "+names(files(t, fsys.Clone()))) })
	check(t, crashfs.WriteFile(fsys, "/d/f", []byte("x")))
	check(t, fsys.MkdirAll("/d"))
	check(t, fsys.RemoveAll("/d"))
	want := []string{
		"#1 mkdir /d: ", "#2 create /d/f: /d/", "#3 write /d/f: /d/ /d/f", "#4 truncate /d/f: /d/ /d/f",
		"#5 remove /d/f: /d/ /d/f", "#6 remove /d: /d/",
	}
	if !slices.Equal(seen, want) || fsys.Ops() != len(want) || fsys.OpenFiles() != 0 {
		t.Fatalf("saw %q in %d operations, with %d files open", seen, fsys.Ops(), fsys.OpenFiles())
	}
}

func TestDirectFilesMustBeAligned(t *testing.T) {
	const block = storage.BlockSize
	file, err := crashfs.New().Open("/f", storage.Create|storage.Direct)
	check(t, err)
	buffer := storage.AlignedBuffer(2 * block)
	for name, test := range map[string]struct {
		p      []byte
		offset int64
	}{"offset": {buffer, 512}, "length": {buffer[:512], 0}, "memory": {buffer[1 : block+1], 0}} {
		_, writeErr := file.WriteAt(test.p, test.offset)
		_, readErr := file.ReadAt(test.p, test.offset)
		if !errors.Is(writeErr, syscall.EINVAL) || !errors.Is(readErr, syscall.EINVAL) {
			t.Errorf("an unaligned %s gave %v and %v", name, writeErr, readErr)
		}
	}
}
