package log

import (
	"slices"
	"sync"
	"time"

	"github.com/sillage-io/sillage/storage"
)

const (
	// stretchBytes is how much of a segment fills before it is sent to the disk. The journal's writes wait behind that much.
	stretchBytes = 1 << 20
	// maxDirtyStretches bounds the queue. What does not fit is left to the next checkpoint, and stays cached.
	maxDirtyStretches = 4096
	// lateReaderMemory is how long a log stays cached after a read from before the newest bytes. A consumer that lags reads again at once.
	lateReaderMemory = 3 * time.Second
)

// pageCache sends segments to the disk as they fill, and takes all but the newest bytes out of the page cache.
// The kernel then reuses the same few pages, for a third of the CPU time that fresh ones cost, and
// a checkpoint finds little left to sync. A log whose readers lag further is left cached.
type pageCache struct {
	keptBytes int64 // negative when it leaves everything to the kernel

	mu      sync.Mutex
	dirty   []stretch // not empty while the first is being written
	closed  bool
	running sync.WaitGroup

	// writing guards the rest, and is held for the whole of a write-back.
	writing    sync.Mutex
	clean      []stretch // oldest first
	cleanBytes int64
	// failure is for Sync to report, as the kernel reports a failed write only once.
	failure error
}

// stretch is a part of a segment file that will not be written again.
type stretch struct {
	log       *Log
	path      string
	from, to  int64
	endOffset int64 // no earlier record lies after it
}

// LimitPageCache keeps only the newest bytes of the logs in the page cache, unless their readers need more.
// Call it before the first append.
func (c *Files) LimitPageCache(bytes int64) { c.pages.keptBytes = bytes }

// noteWritten hears that the last segment has grown between two sizes, with a batch that begins at offset.
func (l *Log) noteWritten(sizeBefore, size, offset int64) {
	pages := &l.files.pages
	from, to := sizeBefore-sizeBefore%stretchBytes, size-size%stretchBytes
	if from == to || pages.keptBytes < 0 {
		return
	}
	pages.mu.Lock()
	defer pages.mu.Unlock()
	if pages.closed || len(pages.dirty) >= maxDirtyStretches {
		return
	}
	if len(pages.dirty) == 0 {
		pages.running.Go(pages.writeDirty)
	}
	pages.dirty = append(pages.dirty, stretch{l, l.activePath, from, to, offset})
}

// noteRead finds out whether a reader is too late for the page cache.
func (l *Log) noteRead(offset int64) {
	if offset < l.oldBefore.Load() {
		now := time.Now()
		l.lateReadAt.Store(&now)
	}
}

func (l *Log) hasLateReaders() bool {
	at := l.lateReadAt.Load()
	return at != nil && time.Since(*at) < lateReaderMemory
}

func (p *pageCache) writeDirty() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.dirty) > 0 && !p.closed {
		next := p.joinFirst()
		p.mu.Unlock()
		p.writeBack(next)
		p.mu.Lock()
		p.dirty = slices.Delete(p.dirty, 0, 1)
	}
}

// joinFirst adds to the first stretch those that continue it, so that the disk gets longer writes when it falls behind.
func (p *pageCache) joinFirst() stretch {
	first := p.dirty[0]
	rest := slices.DeleteFunc(p.dirty[1:], func(next stretch) bool {
		continues := next.log == first.log && next.from == first.to && next.to-first.from <= writeBackBytes && next.path == first.path
		if continues {
			first.to, first.endOffset = next.to, next.endOffset
		}
		return continues
	})
	p.dirty = p.dirty[:1+len(rest)]
	return first
}

func (p *pageCache) writeBack(written stretch) {
	p.writing.Lock()
	defer p.writing.Unlock()
	written.withFile(func(file storage.File) {
		if p.failure == nil {
			p.failure = file.WriteBack(written.from, written.to-written.from)
		}
	})
	p.clean = append(p.clean, written)
	p.cleanBytes += written.to - written.from
	for p.cleanBytes > p.keptBytes && p.failure == nil {
		oldest := p.clean[0]
		p.clean[0], p.clean = stretch{}, p.clean[1:]
		p.cleanBytes -= oldest.to - oldest.from
		if oldest.log.oldBefore.Store(oldest.endOffset); !oldest.log.hasLateReaders() {
			oldest.withFile(func(file storage.File) { file.DropCache(oldest.from, oldest.to-oldest.from) })
		}
	}
}

// withFile skips a file that cannot be opened. It has been deleted, or else the next checkpoint fails on it.
func (s stretch) withFile(use func(storage.File)) {
	if file, err := s.log.files.acquire(s.path, storage.Existing); err == nil {
		defer file.release()
		use(file)
	}
}

// err reports a failed write-back, including one that was under way when it was called.
func (p *pageCache) err() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.failure
}

func (p *pageCache) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.running.Wait()
}
