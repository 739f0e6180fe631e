package storage_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var quiet = slog.New(slog.DiscardHandler)

func openFolder(t *testing.T, fsys storage.FS, path string) *storage.Folder {
	t.Helper()
	folder, err := storage.OpenFolder(fsys, path, quiet)
	check(t, err)
	return folder
}

func get(t *testing.T, db *pebble.DB, key string) string {
	t.Helper()
	value, closer, err := db.Get([]byte(key))
	check(t, err)
	defer func() { check(t, closer.Close()) }()
	return string(value)
}

func TestFolderKeepsItsIDAndDataAndIsQuiet(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		var logged bytes.Buffer
		first, err := storage.OpenFolder(fsys, dir+"/new/data", slog.New(slog.NewTextHandler(&logged, nil)))
		check(t, err)
		check(t, first.DB.Set([]byte("key"), []byte("value"), pebble.Sync))
		_, err = storage.OpenFolder(fsys, dir+"/new/data", quiet)
		wantError(t, err, storage.ErrInUse)
		check(t, first.Close())
		check(t, first.Close())

		again, other := openFolder(t, fsys, dir+"/new/data"), openFolder(t, fsys, dir+"/other")
		if again.ID != first.ID || other.ID == first.ID || get(t, again.DB, "key") != "value" {
			t.Errorf("ids %q, then %q, and %q elsewhere", first.ID, again.ID, other.ID)
		}
		check(t, again.Close())
		check(t, other.Close())
		if logged.Len() > 0 {
			t.Errorf("a healthy folder logged %s", &logged)
		}
	})
}

func TestRefusedFoldersAreUntouched(t *testing.T) {
	const format = "sillage.format"
	for name, test := range map[string]struct {
		file, contents string
		want           error
		mention        string
	}{
		"formatted by Kafka": {"meta.properties", "version=1", storage.ErrKafkaData, "meta.properties"},
		"KRaft log":          {"__cluster_metadata-0/quorum-state", "", storage.ErrKafkaData, "__cluster_metadata-0"},
		"Kafka partition":    {"my.orders-12/00000000000000000000.log", "", storage.ErrKafkaData, "my.orders-12"},
		"deleted partition":  {"a-0.9f3c-delete/00000000000000000000.log", "", storage.ErrKafkaData, "a-0"},
		"Kafka checkpoint":   {"replication-offset-checkpoint", "0\n0\n", storage.ErrKafkaData, "checkpoint"},
		"newer format":       {format, "sillage-format 2\nanything", storage.ErrNewerFormat, "version 2"},
		"empty format":       {format, "", storage.ErrCorrupt, format},
		"wrong checksum":     {format, "sillage-format 1\nid x\ncrc32 00000000\n", storage.ErrCorrupt, format},
		"only shards":        {"shards/1/journal", "", storage.ErrCorrupt, format},
		"only Pebble":        {"pebble/MANIFEST-000001", "", storage.ErrCorrupt, format},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
				check(t, crashfs.WriteFile(fsys, dir+"/"+test.file, []byte(test.contents)))
				wantRefusal(t, fsys, dir, test.want, test.mention)
			})
		})
	}
}

func wantRefusal(t *testing.T, fsys storage.FS, dir string, want error, mention string) {
	t.Helper()
	before := files(t, fsys, dir)
	_, err := storage.OpenFolder(fsys, dir, quiet)
	wantError(t, err, want)
	if !strings.Contains(err.Error(), dir) || !strings.Contains(err.Error(), mention) {
		t.Errorf("%q does not name the folder and %q", err, mention)
	}
	if after := files(t, fsys, dir); !maps.Equal(before, after) {
		t.Errorf("the folder changed from %q to %q", before, after)
	}
}

func TestShardsWithoutTheirDatabaseAreRefused(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		check(t, openFolder(t, fsys, dir).Close())
		check(t, fsys.MkdirAll(dir+"/shards"))
		check(t, openFolder(t, fsys, dir).Close())
		check(t, fsys.RemoveAll(dir+"/pebble"))
		wantRefusal(t, fsys, dir, storage.ErrCorrupt, "pebble/")
		check(t, fsys.MkdirAll(dir+"/pebble"))
		wantRefusal(t, fsys, dir, storage.ErrCorrupt, "pebble/")
	})
}

func TestStraysAreWelcome(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys storage.FS, dir string) {
		for _, name := range []string{"lost+found/#12", ".DS_Store", "broker.log", "notes-1", "backup-2/readme"} {
			check(t, crashfs.WriteFile(fsys, dir+"/"+name, nil))
		}
		check(t, openFolder(t, fsys, dir).Close())
	})
}

func TestPowerCutAtEachWriteOfAFolder(t *testing.T) {
	const path, keys = "/var/lib/data", 6
	type cut struct {
		op     crashfs.Op
		fsys   *crashfs.FS
		synced int64 // 1 for the folder itself, and 1 more for each key
	}
	var cuts []cut
	var synced atomic.Int64
	fsys := crashfs.New()
	fsys.Observe(func(op crashfs.Op) { cuts = append(cuts, cut{op, fsys.Clone(), synced.Load()}) })

	value := strings.Repeat("several sectors ", 100)
	folder := openFolder(t, fsys, path)
	synced.Add(1)
	for key := range keys {
		check(t, folder.DB.Set(fmt.Append(nil, key), []byte(value), pebble.Sync))
		synced.Add(1)
		switch key {
		case 1, 2:
			check(t, folder.DB.Flush())
		case 3:
			check(t, folder.Close())
			folder = openFolder(t, fsys, path)
		}
	}
	check(t, folder.Close())

	for _, cut := range cuts {
		images := []*crashfs.FS{cut.fsys.Clone()}
		for seed := range 3 {
			images = append(images, cut.fsys.Survivor(uint64(cut.op.Number*3+seed)))
		}
		for _, image := range images {
			reopened, err := storage.OpenFolder(image, path, quiet)
			if err != nil {
				t.Fatalf("cut before %v: %v", cut.op, err)
			}
			if cut.synced > 0 && reopened.ID != folder.ID {
				t.Fatalf("cut before %v: the id changed", cut.op)
			}
			for key := range cut.synced - 1 {
				if get(t, reopened.DB, fmt.Sprint(key)) != value {
					t.Fatalf("cut before %v: key %d changed", cut.op, key)
				}
			}
			check(t, reopened.Close())
		}
	}
}
