package log

import (
	"bytes"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage/crashfs"
)

func countWrites(fsys *crashfs.FS) *atomic.Int64 {
	var writes atomic.Int64
	fsys.Observe(func(op crashfs.Op) {
		if op.Kind == crashfs.Write {
			writes.Add(1)
		}
	})
	return &writes
}

func TestSmallBatchesShareAWriteThatAReaderOrASecondBringsAbout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, batch := crashfs.New(), batchtest.New(10, 1)
		l := openOn(fsys, State{})
		appendAll(t, l, neverRoll, batch)
		writes := countWrites(fsys)
		wantWrites := func(want int64) {
			t.Helper()
			if got := writes.Load(); got != want {
				t.Fatalf("%d writes, want %d", got, want)
			}
		}

		appendAll(t, l, neverRoll, batch, batch, batch)
		wantWrites(0)
		got, err := read(l, 0, 1<<20, false)
		if check(t, err); len(got) != 4*len(batch) || !bytes.HasSuffix(got, batch[stampBytes:]) {
			t.Fatalf("read %d bytes of four batches of %d", len(got), len(batch))
		}
		wantWrites(1)

		appendAll(t, l, neverRoll, batch, batch)
		time.Sleep(2 * tailDelay)
		wantWrites(2)
		if held := l.files.tails.heldBytes.Load(); held != 0 {
			t.Fatalf("%d bytes are still held", held)
		}
	})
}

func TestFailedWriteOfGatheredBatchesFailsTheCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, batch := crashfs.New(), batchtest.New(10, 1)
		l := openOn(fsys, State{})
		appendAll(t, l, neverRoll, batch, batch)
		fsys.FailOnce(func(op crashfs.Op) bool { return op.Kind == crashfs.Write })
		time.Sleep(2 * tailDelay)
		_, err := l.Append(batch, neverRoll)
		wantError(t, err, syscall.EIO)
		_, err = l.Capture(&Unsynced{})
		wantError(t, err, syscall.EIO)
	})
}

func TestGatheredBatchesAreBoundedAndEndWithTheirFolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files, batch := NewFiles(crashfs.New(), 8), batchtest.New(100, 1)
		files.tails.heldBytes.Store(maxAllTailsBytes - 10<<10) // as if other logs held the rest
		for i := range 20 {
			appendAll(t, Open(files, fmt.Sprintf("/all/p%d", i), State{}), neverRoll, batch, batch)
		}
		if got := len(files.tails.byPath); got != 10 {
			t.Fatalf("%d tails wait in room for 10", got)
		}
		check(t, files.Remove("/all"))
		if len(files.tails.byPath) != 0 || files.tails.heldBytes.Load() != maxAllTailsBytes-10<<10 {
			t.Fatal("tails outlive their files")
		}
	})
}
