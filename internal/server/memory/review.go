package memory

import (
	"cmp"
	"slices"
	"time"
)

const (
	reviewInterval = 500 * time.Millisecond
	// A holder is slow once patience reviews in a row have found it stalled,
	// and it has moved less than one part in progressParts of what it holds.
	patience      = 3
	progressParts = 16
)

// review runs for as long as memory is short. Where slow holders have more than half of a
// lane that is short, it closes the largest until they have a quarter. Slow clients are
// thus left alone while there is room, or while it is the disk that holds everyone up.
func (b *Budget) review() {
	b.mu.Lock()
	defer b.mu.Unlock()
	var slow [lanes][]*Account
	for a := range b.holders {
		switch {
		case !a.isSlow():
		case a != b.overdrawn:
			slow[a.lane] = append(slow[a.lane], a)
		case b.waiting() > 0:
			b.evict(a)
		}
	}
	for id := range b.lanes {
		l := &b.lanes[id]
		if held := chargedTo(slow[id]); held > l.share/2 && (len(l.queue) > 0 || l.used > l.share) {
			b.evictLargest(slow[id], held-l.share/4)
		}
	}
	b.reviewing = false
	b.dispatch()
}

func (a *Account) isSlow() bool {
	if moved := a.moved.Load(); a.stalls.Load() == 0 || moved-a.movedMark > a.charged/progressParts {
		a.movedMark, a.stalledReviews = moved, 0
	} else {
		a.stalledReviews++
	}
	return a.stalledReviews >= patience && !a.evicted
}

// shedExcess does not wait for a review when untaken replies come to half as much again as the whole budget.
func (b *Budget) shedExcess(adding *Account) {
	used := b.usedInLanes()
	if adding != b.overdrawn {
		used -= adding.charged
	}
	if used <= b.limit+b.limit/2 {
		return
	}
	var stalled []*Account
	for a := range b.holders {
		if a.evicted && a != b.overdrawn {
			used -= a.charged // It is on its way out.
		} else if a != adding && a != b.overdrawn && a.stalls.Load() > 0 {
			stalled = append(stalled, a)
		}
	}
	b.evictLargest(stalled, used-b.limit)
}

func chargedTo(accounts []*Account) (bytes int64) {
	for _, a := range accounts {
		bytes += a.charged
	}
	return bytes
}

func (b *Budget) evictLargest(accounts []*Account, bytes int64) {
	slices.SortFunc(accounts, func(x, y *Account) int { return cmp.Compare(y.charged, x.charged) })
	for ; len(accounts) > 0 && bytes > 0; accounts = accounts[1:] {
		bytes -= accounts[0].charged
		b.evict(accounts[0])
	}
}

func (b *Budget) evict(a *Account) {
	a.evicted = true
	b.evictions++
	go a.evict()
}
