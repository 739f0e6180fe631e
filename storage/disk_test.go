package storage_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// crampedFS reports the space that a test says, and refuses writes and syncs while that is none.
type crampedFS struct {
	storage.FS
	usable, syncs atomic.Int64
}

func (c *crampedFS) Space(string) (totalBytes, usableBytes int64, _ error) {
	return 1 << 40, c.usable.Load(), nil
}

func (c *crampedFS) Open(name string, mode storage.Mode) (storage.File, error) {
	file, err := c.FS.Open(name, mode)
	if err != nil || !strings.HasSuffix(name, ".log") || strings.Contains(name, "pebble") {
		return file, err
	}
	return crampedFile{file, c}, nil
}

type crampedFile struct {
	storage.File
	fs *crampedFS
}

func (f crampedFile) WriteVectorAt(parts [][]byte, offset int64) error {
	if f.fs.usable.Load() == 0 {
		clear(parts) // As a write that got half way may.
		return syscall.ENOSPC
	}
	return f.File.WriteVectorAt(parts, offset)
}

func (f crampedFile) Sync() error {
	f.fs.syncs.Add(1)
	return syscall.ENOSPC
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestTheReserveIsGivenOutByNeed(t *testing.T) {
	const mib = 1 << 20
	fsys := &crampedFS{FS: crashfs.New()}
	folder := openFolder(t, fsys, "/data")
	defer func() { check(t, folder.Close()) }()
	for _, c := range []struct {
		usable, expected int64
		want             string
	}{{20, 0, "true true true"}, {20, 5, "false true true"}, {5, 0, "false true true"}, {4, 0, "false false true"}, {2, 0, "false false false"}} {
		fsys.usable.Store(c.usable * mib)
		folder.Disk.Expect(c.expected * mib)
		folder.Disk.SetReserve(16 * mib)
		if got := fmt.Sprint(folder.Disk.Admits(mib, 0), folder.Disk.Fits(mib), folder.Disk.KeepsBooks(mib)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
		folder.Disk.Expect(-c.expected * mib)
	}
}

func TestAWriteWaitsForSpaceAndASyncIsNeverRepeated(t *testing.T) {
	fsys := &crampedFS{FS: crashfs.New()}
	folder := openFolder(t, fsys, "/data")
	defer func() { check(t, folder.Close()) }()
	file, err := folder.FS.Open("/data/0.log", storage.Create)
	check(t, err)
	written := make(chan error)
	write := func() { written <- file.WriteVectorAt([][]byte{[]byte("a"), []byte("b")}, 0) }
	go write()
	wantError(t, <-written, syscall.ENOSPC)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	full := make(chan bool, 10)
	go folder.Disk.Watch(ctx, func(is bool) { full <- is })
	if !<-full {
		t.Fatal("the disk is not full")
	}
	wantError(t, file.Sync(), syscall.ENOSPC)
	go write()
	await(t, "the write waits", folder.Disk.Exhausted)
	fsys.usable.Store(1)
	check(t, <-written)
	if got, err := crashfs.ReadFile(fsys, "/data/0.log"); string(got) != "ab" || fsys.syncs.Load() != 1 {
		t.Errorf("the file has %q (%v) after %d syncs", got, err, fsys.syncs.Load())
	}

	fsys.usable.Store(0)
	go write()
	stop()
	wantError(t, <-written, syscall.ENOSPC)
}

// The values are large enough for Pebble to flush and to start new logs, on goroutines of its own.
func TestAFailedWriteOfPebbleIsAnErrorAndLosesNothing(t *testing.T) {
	value := randomBytes(1, 300<<10)
	for _, failing := range []struct {
		kind crashfs.Kind
		file string
	}{
		{crashfs.Write, ".log"}, {crashfs.Sync, ".log"}, {crashfs.Create, ".log"}, {crashfs.Write, ".sst"}, {crashfs.Sync, ".sst"},
		{crashfs.Write, "MANIFEST"}, {crashfs.Sync, "MANIFEST"}, {crashfs.SyncDir, "pebble"},
	} {
		t.Run(fmt.Sprint(failing), func(t *testing.T) {
			fsys := crashfs.New()
			folder := openFolder(t, fsys, "/data")
			fsys.FailOnce(func(op crashfs.Op) bool { return op.Kind == failing.kind && strings.Contains(op.Path, failing.file) })
			stored := 0
			for folder.Table("t").Put(fmt.Sprint(stored), value) == nil {
				if stored++; stored > 200 {
					t.Fatal("no write failed")
				}
			}
			<-folder.Failed()
			wantError(t, folder.Err(), syscall.EIO)
			_, err := folder.Table("t").Get("0")
			wantError(t, err, syscall.EIO)
			check(t, folder.Close())
			if open := fsys.OpenFiles(); open > 0 {
				t.Errorf("%d files are still open", open)
			}
			for _, after := range []*crashfs.FS{fsys.Survivor(1), fsys} {
				reopened := openFolder(t, after, "/data")
				if rows, err := reopened.Table("t").Rows(); err != nil || len(rows) < stored {
					t.Errorf("%d of %d rows are left: %v", len(rows), stored, err)
				}
				check(t, reopened.Close())
			}
		})
	}
}
