package storage

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// defaultReserveBytes is the reserve, unless a tenth of the file system is less.
	defaultReserveBytes = 256 << 20
	maxBallastBytes     = 128 << 20
	// maxCreditBytes is how much may be written on the word of one look at the file system.
	maxCreditBytes = 64 << 20
	watchInterval  = time.Second
)

// Disk keeps a broker from filling its file system, and keeps it going when something else does.
//
// Its room is what the file system has left, plus the ballast, less what accepted writes will take.
// The last of that room is a reserve, which is given out by need:
//
//	below the reserve       the disk is full: clients' records are refused (Admits)
//	below half the ballast  copying and compaction wait (Fits)
//	below a quarter of it   only deletes and the metadata are written (KeepsBooks)
//
// A write that finds no space all the same takes some from the ballast, or else waits: see makeRoom.
type Disk struct {
	fs     FS
	dir    string
	logger *slog.Logger

	full    atomic.Bool
	credit  atomic.Int64
	owed    atomic.Int64
	spare   atomic.Int64
	waiting atomic.Int64
	changed chan struct{}

	mu                      sync.Mutex
	ballast                 ballast
	totalBytes, usableBytes int64
	reserveBytes            int64
	shortAt                 time.Time
	// patience is nil while a write that finds no space must fail.
	patience <-chan struct{}
}

// DiskUsage is the state of a data folder's file system at the last look, which is about a second ago at most.
type DiskUsage struct {
	// UsableBytes leaves out the ballast.
	TotalBytes, UsableBytes, BallastBytes, ReserveBytes int64
	Full                                                bool
}

func openDisk(fsys FS, dir string, logger *slog.Logger) (*Disk, error) {
	d := &Disk{fs: fsys, dir: dir, logger: logger, changed: make(chan struct{}, 1)}
	if err := d.ballast.open(fsys, dir); err != nil {
		return nil, err
	}
	d.SetReserve(0)
	return d, nil
}

// SetReserve sets the size of the reserve. Zero takes the default.
func (d *Disk) SetReserve(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.look()
	d.reserveBytes = cmp.Or(bytes, min(defaultReserveBytes, d.totalBytes/10))
	d.full.Store(false)
	d.judge(0)
}

func (d *Disk) wantedBallastBytes() int64 { return min(d.reserveBytes/2, maxBallastBytes) }

// look keeps the last figures when the file system gives none.
func (d *Disk) look() {
	if total, usable, err := d.fs.Space(d.dir); err == nil {
		d.totalBytes, d.usableBytes = total, usable
	}
}

// judge returns the room that would be left after askedBytes, and decides by that whether the disk is full.
func (d *Disk) judge(askedBytes int64) (room int64) {
	room = d.usableBytes + d.ballast.sizeBytes - d.owed.Load() - askedBytes
	if d.waiting.Load() > 0 {
		room = min(room, -1) // A quota, or a lack of inodes, does not show in the figures.
	}
	spare := room - d.reserveBytes
	if spare < 0 {
		d.shortAt = time.Now()
	}
	// A disk that wavered could refuse a producer's first batch and take its second.
	full := spare < 0 || d.full.Load() && (spare < d.reserveBytes/8 || time.Since(d.shortAt) < watchInterval)
	if full {
		spare = 0
	}
	d.spare.Store(spare)
	d.credit.Store(min(spare/2, maxCreditBytes))
	if d.full.Swap(full) != full {
		select {
		case d.changed <- struct{}{}:
		default:
		}
	}
	return room
}

// leaves reports whether writing bytes leaves at least a fraction of the ballast's size as room.
func (d *Disk) leaves(bytes, ballastDivisor int64) bool {
	if d.credit.Add(-bytes) > 0 {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.look()
	return d.judge(0)-bytes >= d.wantedBallastBytes()/ballastDivisor
}

// Admits reports whether clients' records may take bytes more, after earlierBytes
// that it has admitted and does not Expect yet. If not, the disk is full.
func (d *Disk) Admits(bytes, earlierBytes int64) bool {
	if d.credit.Add(-bytes) > 0 {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.look()
	d.judge(earlierBytes + bytes)
	return !d.full.Load()
}

// Fits reports whether work that can wait, and may free space in the end, may take that many bytes. It may use most of the reserve.
func (d *Disk) Fits(bytes int64) bool { return d.leaves(bytes, 2) }

// KeepsBooks reports whether the state of groups and transactions may take that many bytes.
func (d *Disk) KeepsBooks(bytes int64) bool { return d.leaves(bytes, 4) }

// Expect counts bytes that are about to be written as if they were. A negative count takes that back.
func (d *Disk) Expect(bytes int64) { d.owed.Add(bytes) }

// Full reports whether the room is down to the reserve.
func (d *Disk) Full() bool { return d.full.Load() }

// Exhausted reports whether a write is waiting for space.
func (d *Disk) Exhausted() bool { return d.waiting.Load() > 0 }

// SpareBytes is the room above the reserve.
func (d *Disk) SpareBytes() int64 { return d.spare.Load() }

// Usage returns the figures of the last look.
func (d *Disk) Usage() DiskUsage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return DiskUsage{d.totalBytes, d.usableBytes, d.ballast.sizeBytes, d.reserveBytes, d.full.Load()}
}

// Watch keeps the figures fresh and the ballast whole, and says when the disk becomes full or stops being so.
// Until ctx ends, a write that finds no space waits for some; after that it fails.
func (d *Disk) Watch(ctx context.Context, onChange func(full bool)) {
	d.mu.Lock()
	d.patience = ctx.Done()
	d.mu.Unlock()
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for wasFull := false; ; {
		d.tend()
		if usage := d.Usage(); usage.Full != wasFull {
			wasFull = usage.Full
			onChange(usage.Full)
			d.logChange(usage)
		}
		select {
		case <-ctx.Done():
			return
		case <-d.changed:
		case <-ticker.C:
		}
	}
}

func (d *Disk) tend() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.look()
	if !d.Exhausted() {
		// The margin spares the next small writes from taking it back at once.
		most := d.ballast.sizeBytes + max(d.usableBytes-d.wantedBallastBytes()/16, 0)
		if d.ballast.resize(min(d.wantedBallastBytes(), most)) {
			d.look()
		}
	}
	d.judge(0)
}

func (d *Disk) logChange(usage DiskUsage) {
	figures := []any{"data", d.dir, "freeBytes", usage.UsableBytes + usage.BallastBytes, "reserveBytes", usage.ReserveBytes}
	if usage.Full {
		d.logger.Warn("the disk is full: records are refused until there is room", figures...)
	} else {
		d.logger.Info("the disk has room again", figures...)
	}
}

func (d *Disk) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.ballast.close()
}
