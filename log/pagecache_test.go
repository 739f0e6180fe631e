package log

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// cachingFS follows how far the one segment of a log has been written back and dropped.
type cachingFS struct {
	storage.FS
	writtenBack, droppedBytes int64
	failure                   error
}

type cachedFile struct {
	storage.File
	fsys *cachingFS
}

func (c *cachingFS) Open(name string, mode storage.Mode) (storage.File, error) {
	file, err := c.FS.Open(name, mode)
	return cachedFile{file, c}, err
}

func (f cachedFile) WriteBack(offset, length int64) (err error) {
	f.fsys.writtenBack = offset + length
	err, f.fsys.failure = f.fsys.failure, nil // Like the kernel, it tells only once.
	return err
}

func (f cachedFile) DropCache(_, length int64) { f.fsys.droppedBytes += length }

func appendStretches(t *testing.T, l *Log, count int) {
	for range count {
		appendAll(t, l, neverRoll, batchtest.New(stretchBytes, 1))
		synctest.Wait()
	}
}

func TestOldBytesLeaveThePageCacheUnlessAReaderLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := &cachingFS{FS: crashfs.New()}
		l := openOn(fsys, State{})
		l.files.LimitPageCache(2 * stretchBytes)
		step := func(readAt int64, wantDropped int64) {
			t.Helper()
			_, err := read(l, readAt, 1, false)
			check(t, err)
			appendStretches(t, l, 1)
			if _, end := l.Bounds(); fsys.writtenBack != end*stretchBytes || fsys.droppedBytes != wantDropped*stretchBytes {
				t.Fatalf("of %d stretches, %d bytes are written back and %d dropped", end, fsys.writtenBack, fsys.droppedBytes)
			}
		}
		appendStretches(t, l, 4)
		step(3, 3)
		step(0, 3)
		step(1, 3)
		time.Sleep(lateReaderMemory)
		step(3, 3) // It still lags, though now it reads from the cache.
		time.Sleep(lateReaderMemory)
		step(7, 4)
	})
}

func TestFailedWriteBackFailsEveryLaterSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys := &cachingFS{FS: crashfs.New(), failure: syscall.EIO}
		l := openOn(fsys, State{})
		l.files.LimitPageCache(0)
		appendStretches(t, l, 2)
		wantError(t, l.files.Sync(&Unsynced{}), syscall.EIO)
		wantError(t, l.files.Sync(&Unsynced{}), syscall.EIO)
		if fsys.droppedBytes > 0 {
			t.Fatal("bytes that the disk refused were dropped")
		}
	})
}
