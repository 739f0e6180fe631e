package log

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

const (
	// maxGatheredBatchBytes is the size past which a batch is worth a write of its own.
	maxGatheredBatchBytes = 4 << 10
	maxTailBytes          = 16 << 10
	maxAllTailsBytes      = 32 << 20
	// tailDelay keeps a tail from waiting until the disk has filled.
	tailDelay = time.Second
)

// tails gathers small appends to each file into one write, which costs far more than copying them.
// Whoever acquires a file first writes its tail, so nobody sees a difference. The journal holds the same bytes meanwhile.
//
// Lock order: tail.mu, then tails.mu.
type tails struct {
	heldBytes atomic.Int64

	mu     sync.Mutex
	byPath map[string]*tail
	timer  *time.Timer // nil unless it is running
}

// tail is bytes that belong at the end of a file.
type tail struct {
	files    *Files
	path     string
	position int64

	mu      sync.Mutex
	buffer  *protocol.Buffer // nil once it is written or given up
	failure error            // of its write, which is not tried again
}

// gather takes a batch for the end of the last segment, unless it should be written at once.
func (l *Log) gather(stamp, rest []byte, position int64) (bool, error) {
	if len(stamp)+len(rest) > maxGatheredBatchBytes {
		return false, nil
	}
	if l.tail != nil && l.tail.add(stamp, rest, position) {
		return true, nil
	}
	if err := l.writeTail(); err != nil {
		return false, err
	}
	l.tail = l.files.startTail(l.activePath, position)
	return l.tail != nil && l.tail.add(stamp, rest, position), nil
}

func (l *Log) writeTail() error {
	if l.tail == nil {
		return nil
	}
	err := l.tail.write()
	if err == nil {
		l.tail = nil
	}
	return err
}

// startTail returns nil when there is no room, or the file has a tail from an earlier Log.
func (c *Files) startTail(path string, position int64) *tail {
	all := &c.tails
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.heldBytes.Load() >= maxAllTailsBytes || all.byPath[path] != nil {
		return nil
	}
	started := &tail{files: c, path: path, position: position, buffer: protocol.NewBuffer(0)}
	all.heldBytes.Add(int64(cap(started.buffer.Bytes)))
	all.byPath[path] = started
	if all.timer == nil {
		all.timer = time.AfterFunc(tailDelay, func() {
			for _, waiting := range all.stopTimer() {
				_ = waiting.write() // Its log hears of a failure.
			}
		})
	}
	return started
}

// stopTimer returns the tails that the timer was running for.
func (all *tails) stopTimer() []*tail {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.timer != nil {
		all.timer.Stop()
		all.timer = nil
	}
	return slices.Collect(maps.Values(all.byPath))
}

func (all *tails) of(path string) *tail {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byPath[path]
}

// giveUp forgets the tail of a file, or those of all the files in a folder.
func (all *tails) giveUp(path string) {
	all.mu.Lock()
	var unwanted []*tail
	if _, isFile := parseFileName(filepath.Base(path)); !isFile {
		prefix := path + string(filepath.Separator)
		for inside, found := range all.byPath {
			if strings.HasPrefix(inside, prefix) {
				unwanted = append(unwanted, found)
			}
		}
	} else if found := all.byPath[path]; found != nil {
		unwanted = append(unwanted, found)
	}
	all.mu.Unlock()
	giveUpEach(unwanted)
}

func giveUpEach(unwanted []*tail) {
	for _, t := range unwanted {
		t.mu.Lock()
		t.end()
		t.mu.Unlock()
	}
}

func (t *tail) add(stamp, rest []byte, position int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer == nil || t.failure != nil || position != t.position+int64(len(t.buffer.Bytes)) {
		return false
	}
	held, before := &t.files.tails.heldBytes, cap(t.buffer.Bytes)
	if size := len(t.buffer.Bytes) + len(stamp) + len(rest); size > before {
		if size > maxTailBytes || held.Load() >= maxAllTailsBytes {
			return false
		}
		t.buffer.Reserve(len(stamp) + len(rest))
		held.Add(int64(cap(t.buffer.Bytes) - before))
	}
	t.buffer.Bytes = append(append(t.buffer.Bytes, stamp...), rest...)
	return true
}

func (t *tail) write() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer == nil || t.failure != nil {
		return t.failure
	}
	file, err := t.files.acquireAsItIs(t.path, storage.Existing)
	if err != nil {
		return missingIsCorrupt(err) // Nothing was written, so it may be tried again.
	}
	defer file.release()
	if _, t.failure = file.WriteAt(t.buffer.Bytes, t.position); t.failure == nil {
		t.end()
	}
	return t.failure
}

// end runs under t.mu.
func (t *tail) end() {
	if t.buffer == nil {
		return
	}
	all := &t.files.tails
	all.mu.Lock()
	delete(all.byPath, t.path)
	all.mu.Unlock()
	all.heldBytes.Add(-int64(cap(t.buffer.Bytes)))
	t.buffer.Release()
	t.buffer = nil
}
