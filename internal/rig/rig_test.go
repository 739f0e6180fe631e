package rig

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var must = expect.NoError

// boot starts the disk as a new process would, and opens its one file.
func boot(t *testing.T, r Rig, failing crashfs.Kind, want string) storage.File {
	t.Helper()
	d, err := r.openDisk(func(kind crashfs.Kind, _ string) bool { return kind == failing })
	must(t, err)
	t.Cleanup(func() { must(t, d.trace.Close()) })
	opened, err := d.Open("/file", storage.Create)
	must(t, errors.Join(err, d.SyncDir("/")))
	if got, err := crashfs.ReadFile(d, "/file"); err != nil || string(got) != want {
		t.Fatalf("the file holds %q, %v; want %q", got, err, want)
	}
	return opened
}

func put(file storage.File, text string, offset int64) error {
	return file.WriteVectorAt([][]byte{[]byte(text)}, offset)
}

func TestUnsyncedWritesOutliveKillsButNotAPowerCut(t *testing.T) {
	r := Rig(t.TempDir())
	file := boot(t, r, "", "")
	must(t, errors.Join(put(file, "synced\x00", 0), file.Sync(), put(file, "not", 7)))
	boot(t, r, "", "synced\x00not")
	boot(t, r, "", "synced\x00not")
	must(t, r.CutPower(PowerCut{}))
	must(t, put(boot(t, r, "", "synced\x00"), "new", 7))
	boot(t, r, "", "synced\x00new")
}

func TestAFailedSyncLosesItsWritesAtTheNextPowerCut(t *testing.T) {
	r := Rig(t.TempDir())
	file := boot(t, r, crashfs.Sync, "")
	must(t, put(file, "lost", 0))
	if err := file.Sync(); !errors.Is(err, syscall.EIO) {
		t.Fatalf("the sync gave %v", err)
	}
	must(t, boot(t, r, "", "lost").Sync())
	must(t, r.CutPower(PowerCut{}))
	boot(t, r, "", "")
}

func TestAStepThatAKillCutShortWasNotTaken(t *testing.T) {
	torn := step{action: write, file: 1, data: []byte("torn")}.appendTo(nil)
	for length := range len(torn) {
		r := Rig(t.TempDir())
		must(t, put(boot(t, r, "", ""), "a", 0))
		trace, err := os.ReadFile(r.path(traceFile))
		must(t, errors.Join(err, os.WriteFile(r.path(traceFile), append(trace, torn[:length]...), 0o600)))
		must(t, put(boot(t, r, "", "a"), "b", 1))
		boot(t, r, "", "ab")
	}
}
