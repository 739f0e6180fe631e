package log

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage"
)

// Whatever meets damage only suspects its segment, of which nothing is then served. Examine says which parts are
// damaged, and reads go around those until Restore or Replace has mended them.

// ErrUnexamined ends a cleaning that meets a suspected segment, which may yet prove sound.
var ErrUnexamined = errors.New("a segment has not been examined yet")

// damageList holds the segments that are suspected or damaged. It belongs to the broker, so it outlasts a Log.
type damageList struct {
	listed atomic.Bool // spares reads the lock
	mu     sync.Mutex
	// bySegment is keyed by the path of the batches. A segment that has not been examined has no Damage.
	bySegment map[string][]Damage
	onSuspect func()
}

func batchesPath(path string) string {
	return strings.TrimSuffix(path, filepath.Ext(path)) + batchesSuffix
}

// OnSuspect sets what to call when a segment comes under suspicion. It must not block. Call it before any other method.
func (c *Files) OnSuspect(notify func()) { c.damage.onSuspect = notify }

// Suspect stops reads of the segment that has the file at path, until it has been examined.
func (c *Files) Suspect(path string) {
	d := &c.damage
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, listed := d.bySegment[batchesPath(path)]; listed {
		return
	}
	if d.setLocked(batchesPath(path), nil); d.onSuspect != nil {
		d.onSuspect()
	}
}

func (d *damageList) setLocked(path string, found []Damage) {
	if d.bySegment == nil {
		d.bySegment = map[string][]Damage{}
	}
	d.bySegment[path] = found
	d.listed.Store(true)
}

// Damaged returns the segments that are suspected, with no Damage, and those that are damaged.
func (c *Files) Damaged() map[string][]Damage {
	c.damage.mu.Lock()
	defer c.damage.mu.Unlock()
	return maps.Clone(c.damage.bySegment)
}

// Acquit takes a segment that is sound or gone off the list, with what a crash may have left of its repair.
func (c *Files) Acquit(path string) {
	for _, suffix := range []string{batchesSuffix, indexSuffix, abortsSuffix} {
		_ = c.fs.Remove(strings.TrimSuffix(path, batchesSuffix) + suffix + draftSuffix) // There seldom is one.
	}
	d := &c.damage
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.bySegment, path)
	d.listed.Store(len(d.bySegment) > 0)
}

func (l *Log) damageOf(seg segment) (found []Damage, listed bool) {
	if !l.files.damage.listed.Load() {
		return nil, false
	}
	return l.files.damage.of(l.path(seg, batchesSuffix))
}

func (d *damageList) of(path string) (found []Damage, listed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	found, listed = d.bySegment[batchesPath(path)]
	return found, listed
}

// corrupt suspects the segment of the file at path, and returns an error that says why.
func (c *Files) corrupt(path, format string, args ...any) error {
	c.Suspect(path)
	return fmt.Errorf("%w: %s: %s", storage.ErrCorrupt, path, fmt.Sprintf(format, args...))
}

// suspectAfter suspects a segment if a read of it failed for a reason that lies with the file.
func (c *Files) suspectAfter(path string, err error) error {
	if err = missingIsCorrupt(err); errors.Is(err, storage.ErrCorrupt) || errors.Is(err, syscall.EIO) || errors.Is(err, io.ErrUnexpectedEOF) {
		c.Suspect(path)
	}
	return err
}

// SendTo notices a file that is short or unreadable.
func (h *handle) SendTo(w io.Writer, position, length int64) error {
	if err := h.File.SendTo(w, position, length); err != nil {
		return h.cache.suspectAfter(h.path, err)
	}
	return nil
}

// avoidDamage narrows the view to the sound stretch that holds offset.
func (v *segmentView) avoidDamage(offset int64) error {
	found, listed := v.log.damageOf(v.segment)
	if listed && len(found) == 0 {
		return fmt.Errorf("%w: %s is being examined", storage.ErrCorrupt, v.log.path(v.segment, batchesSuffix))
	}
	for _, damage := range found {
		switch suffix := filepath.Ext(damage.Path); {
		case suffix == indexSuffix:
			v.indexed = 0
		case suffix != batchesSuffix:
		case damage.LastOffset < offset:
			v.from = indexEntry{offset: damage.LastOffset + 1, position: damage.end}
		case damage.FirstOffset > offset:
			v.sizeBytes, v.end = min(v.sizeBytes, damage.Position), min(v.end, damage.FirstOffset)
		default:
			return fmt.Errorf("%w: offsets %d to %d, in %s", storage.ErrCorrupt, damage.FirstOffset, damage.LastOffset, damage.Path)
		}
	}
	return nil
}

// Check is for a reader inside the broker, which has no client to check the batches that a read from offset up to next gave it.
func (l *Log) Check(batches []byte, offset, next int64) error {
	l.mu.RLock()
	i := l.state.firstFrom(next) - 1
	var seg segment
	if i >= 0 {
		seg = l.state.segments[i]
	}
	l.mu.RUnlock()
	if i < 0 {
		return ErrOutOfRange
	}
	// Only cleaning leaves gaps. The first batch may still begin late, as a read skips the empty ones of a restore.
	gapless := seg.cleaning == 0
	for rest, first := protocol.Batch(batches), true; len(rest) > 0; rest, first = rest[rest.Size():], false {
		if !rest.ChecksumOK() || rest.LastOffset() < offset || rest.LastOffset() >= next || !first && rest.BaseOffset() < offset ||
			gapless && (!first && rest.BaseOffset() > offset || rest.Size() == len(rest) && rest.LastOffset()+1 != next) {
			return l.files.corrupt(l.path(seg, batchesSuffix), "the batch at offset %d fails its checksum or is out of place", offset)
		}
		offset = rest.LastOffset() + 1
	}
	return nil
}
