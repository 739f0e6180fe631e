package storage_test

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const damagePath, damageRows = "/data", 9

// filledFolder has rows in two tables and in the log.
func filledFolder(t *testing.T) (*crashfs.FS, *storage.Folder) {
	disk := crashfs.New()
	folder := openFolder(t, disk, damagePath)
	for row := range damageRows {
		check(t, folder.Table("t").Put(fmt.Sprint(row), []byte("value")))
		if row == 2 || row == 5 {
			check(t, folder.DB.Flush())
		}
	}
	return disk, folder
}

func wantAllRows(t *testing.T, folder *storage.Folder, after string) {
	t.Helper()
	rows, err := folder.Table("t").Rows()
	if check(t, errors.Join(err, folder.Close())); len(rows) != damageRows {
		t.Fatalf("%d of %d rows are left after %s", len(rows), damageRows, after)
	}
}

func unpaced(int) error { return nil }

func TestADamagedFolderIsRefusedOrHasEveryRow(t *testing.T) {
	intact, folder := filledFolder(t)
	check(t, folder.Close())
	refused := map[string]bool{}
	for path, contents := range files(t, intact, damagePath) {
		if strings.HasSuffix(path, "/") {
			continue
		}
		damages := map[string]func(*crashfs.FS) error{"removing": func(disk *crashfs.FS) error { return disk.Remove(path) }}
		for position := len(contents) - 1; position >= 0; position -= len(contents)/6 + 1 {
			flipped := []byte(contents)
			flipped[position] ^= 2
			damages[fmt.Sprint("flipping byte ", position)] = func(disk *crashfs.FS) error { return crashfs.WriteFile(disk, path, flipped) }
			damages[fmt.Sprint("cutting at byte ", position)] = func(disk *crashfs.FS) error { return crashfs.WriteFile(disk, path, flipped[:position]) }
		}
		for name, damage := range damages {
			disk := intact.Clone()
			check(t, damage(disk))
			before := files(t, disk, damagePath+"/pebble")
			opened, err := storage.OpenFolder(disk, damagePath, quiet)
			if err == nil {
				wantAllRows(t, opened, name+" "+path)
				continue
			}
			if !errors.Is(err, storage.ErrDatabase) && !errors.Is(err, storage.ErrFormatFile) || !maps.Equal(before, files(t, disk, damagePath+"/pebble")) {
				t.Fatalf("%s %s gave %v, or changed the database", name, path, err)
			}
			refused[strings.Trim(filepath.Base(path), "-0123456789")] = true
		}
	}
	for _, kind := range []string{".log", ".sst", "MANIFEST", "sillage.format"} {
		if !refused[kind] {
			t.Errorf("no damage to %s was refused, only to %v", kind, slices.Sorted(maps.Keys(refused)))
		}
	}
}

func TestAFlippedFormatVersionIsDamage(t *testing.T) {
	disk, folder := filledFolder(t)
	check(t, folder.Close())
	path := damagePath + "/sillage.format"
	check(t, crashfs.WriteFile(disk, path, []byte(strings.Replace(files(t, disk, damagePath)[path], "format 1", "format 3", 1))))
	wantRefusal(t, disk, damagePath, storage.ErrFormatFile, "sillage.format")
}

func TestScrubbedDatabaseIsWrittenAnewFromMemory(t *testing.T) {
	for _, kind := range []string{".log", "MANIFEST-"} {
		disk, folder := filledFolder(t)
		check(t, folder.Scrub(unpaced))
		names, err := disk.List(folder.DatabasePath())
		check(t, err)
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, kind) && !strings.HasPrefix(name, kind) })
		path := filepath.Join(folder.DatabasePath(), names[len(names)-1])
		file, err := disk.Open(path, storage.Existing)
		check(t, err)
		_, err = file.WriteAt([]byte("rot"), 20)
		check(t, errors.Join(err, file.Sync(), file.Close()))
		if err := folder.Scrub(unpaced); !errors.Is(err, storage.ErrDatabase) || !strings.Contains(err.Error(), path) {
			t.Fatalf("damage to %s gave %v", path, err)
		}

		// Once the damaged database has been moved away, a power cut must leave the new one.
		var cuts []*crashfs.FS
		disk.Observe(func(op crashfs.Op) {
			if op.Kind == crashfs.SyncDir && storage.IsDir(disk, folder.DatabasePath()+".old") {
				cuts = append(cuts, disk.Clone())
			}
		})
		check(t, folder.Close())
		for _, cut := range append(cuts, disk.Survivor(1)) {
			wantAllRows(t, openFolder(t, cut, damagePath), "writing "+path+" anew")
		}
	}
}

func TestAnUnfinishedDraftDoesNotReplaceADatabaseThatIsSetAside(t *testing.T) {
	disk, folder := filledFolder(t)
	check(t, folder.Close())
	check(t, storage.LinkTree(disk, folder.DatabasePath(), folder.DatabasePath()+".new"))
	aside, err := storage.NewAside(disk, damagePath, "database")
	check(t, err)
	check(t, storage.Stopped{FS: disk, Path: damagePath}.SetAside(aside))
	folder = openFolder(t, disk, damagePath)
	rows, err := folder.Table("t").Rows()
	if check(t, errors.Join(err, folder.Close())); len(rows) > 0 {
		t.Fatalf("%d rows came back", len(rows))
	}
}

func TestAHalfReplacedDatabaseIsNotDamage(t *testing.T) {
	folder := openFolder(t, storage.OS(), t.TempDir())
	check(t, errors.Join(folder.Table("t").Put("key", nil), folder.Close()))
	check(t, storage.OS().Rename(folder.DatabasePath(), folder.DatabasePath()+".new"))
	if _, err := storage.OpenReadOnly(folder.Path); err == nil || errors.Is(err, storage.ErrCorrupt) || !strings.Contains(err.Error(), "start it once") {
		t.Fatalf("opening it gave %v", err)
	}
}

func FuzzWitness(f *testing.F) {
	f.Add(uint64(7), uint8(3), uint8(1))
	f.Fuzz(func(t *testing.T, number uint64, position, flip uint8) {
		disk, want := crashfs.New(), storage.Testimony{number, 1, ^number}
		witness, err := storage.OpenWitness(disk, "/w")
		check(t, err)
		check(t, witness.Record(want))
		data, err := crashfs.ReadFile(disk, "/w")
		check(t, err)
		data[int(position)%len(data)] ^= flip
		check(t, crashfs.WriteFile(disk, "/w", data))
		if said, sound, err := storage.ReadWitness(disk, "/w"); err != nil || sound != (flip == 0) || sound && said != want {
			t.Fatalf("read %v, %v, %v", said, sound, err)
		}
	})
}
