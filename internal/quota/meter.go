package quota

import (
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxMetered is how many users and client ids are metered apart. Beyond it, newcomers share the quota that they fall under.
	maxMetered    = 100_000
	sweepInterval = time.Second
	// maxPause is the longest throttle time that a reply can hold.
	maxPause = math.MaxInt32 * time.Millisecond
)

// Meter remembers how much of their quotas clients have used.
type Meter struct {
	// burstSeconds is how far ahead of each kind of quota a client may run before it must pause.
	burstSeconds [kinds]float64
	seed         maphash.Seed

	pausedMillis [kinds]atomic.Int64

	mu sync.Mutex
	// uses is keyed by a hash, so that a long client id takes no more room than a short one.
	uses    map[uint64]use
	sweptAt time.Time
}

// A use is an amount that drains at a rate. One that has drained is the same as none.
type use struct {
	amount, rate float64
	at           time.Time
}

func (u use) left(now time.Time) float64 {
	return max(u.amount-max(now.Sub(u.at).Seconds(), 0)*u.rate, 0)
}

type useKey struct {
	kind   Kind
	entity Entity
	// overflow marks the use that clients share for lack of room.
	overflow bool
}

// NewMeter returns a meter that lets clients use that many seconds' worth of a quota at once.
func NewMeter(byteBurstSeconds, mutationBurstSeconds float64) *Meter {
	return &Meter{
		burstSeconds: [kinds]float64{byteBurstSeconds, byteBurstSeconds, mutationBurstSeconds},
		seed:         maphash.MakeSeed(), uses: map[uint64]use{},
	}
}

// Burst is how much a client that has been idle may use without a pause.
func (m *Meter) Burst(of Allowance) float64 { return of.Rate * m.burstSeconds[of.Kind] }

// Spend adds to what a client has used, and returns how long it must pause to be within its quota again.
func (m *Meter) Spend(of Allowance, amount float64, now time.Time) time.Duration {
	if of.Rate == 0 {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	key := maphash.Comparable(m.seed, useKey{of.Kind, of.sharers, false})
	if _, known := m.uses[key]; !known && !m.hasRoom(now) {
		key = maphash.Comparable(m.seed, useKey{of.Kind, of.rule, true})
	}
	used := m.uses[key].left(now) + amount
	if used > 0 {
		m.uses[key] = use{used, of.Rate, now}
	}
	seconds := min(max(used-m.Burst(of), 0)/of.Rate, maxPause.Seconds())
	return time.Duration(math.Round(seconds*1000)) * time.Millisecond
}

func (m *Meter) hasRoom(now time.Time) bool {
	if now.Sub(m.sweptAt) >= sweepInterval {
		maps.DeleteFunc(m.uses, func(_ uint64, u use) bool { return u.left(now) == 0 })
		m.sweptAt = now
	}
	return len(m.uses) < maxMetered
}

// NotePause counts a pause that a client was told to make.
func (m *Meter) NotePause(kind Kind, pause time.Duration) {
	m.pausedMillis[kind].Add(pause.Milliseconds())
}

// Paused returns the sum of those pauses.
func (m *Meter) Paused() map[Kind]time.Duration {
	paused := map[Kind]time.Duration{}
	for kind := range kinds {
		paused[kind] = time.Duration(min(m.pausedMillis[kind].Load(), math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
	}
	return paused
}
