// Package memory bounds what the requests in flight on all of a broker's connections hold.
//
// Each connection has an Account, whose first allowanceBytes are free, so heartbeats and other
// small requests never wait. The rest comes from one of four lanes, each with a share of the Budget
// and a queue. Large requests thus never hold up small ones, nor strangers the clients that are at work.
//
// A request takes more as it goes, so waiting ones could deadlock. Therefore one at a time, the
// oldest, may overdraw without limit until it ends. A reply cannot wait, as it exists by the time
// that its size is known: it is added regardless, and holds up its lane. Connections that sit on
// memory which others need are closed: see review.
//
// It is not offered to other programs.
package memory

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// allowanceBytes is what each connection may hold outside the budget.
	allowanceBytes = 32 << 10
	// smallBytes parts the small lanes from the large.
	smallBytes = 256 << 10
)

type laneID int

// A connection is proven for a request if it has completed one of at least half the size.
const (
	smallLane laneID = iota
	smallUnprovenLane
	largeLane
	largeUnprovenLane
	lanes
)

var eighthsOf = [lanes]int64{1, 1, 5, 1}

type lane struct {
	share, used int64
	// queue has the oldest request first.
	queue []*waiter
}

type waiter struct {
	account *Account
	bytes   int64
	granted chan struct{}
}

// Budget is the memory that a broker's connections share.
type Budget struct {
	limit          int64
	reviewInterval time.Duration
	strained       atomic.Bool

	mu    sync.Mutex
	lanes [lanes]lane
	// overdrawn is the one account whose charge is in no lane.
	overdrawn *Account
	holders   map[*Account]struct{}
	requests  uint64
	reviewing bool
	evictions int64
}

// Usage is the state of a Budget.
type Usage struct {
	// HeldBytes leaves out the connections' allowances.
	LimitBytes, HeldBytes int64
	WaitingRequests       int
	// Evictions counts the connections that were closed for holding memory that others needed.
	Evictions int64
}

// NewBudget returns a budget of limitBytes, or one without a limit if that is not positive.
func NewBudget(limitBytes int64) *Budget {
	b := &Budget{limit: limitBytes, reviewInterval: reviewInterval, holders: map[*Account]struct{}{}}
	if limitBytes <= 0 || limitBytes > math.MaxInt64/2 {
		b.limit = math.MaxInt64 / 2
	}
	for id := range b.lanes {
		b.lanes[id].share = b.limit / 8 * eighthsOf[id]
	}
	return b
}

// Usage returns the state of the budget now.
func (b *Budget) Usage() Usage {
	b.mu.Lock()
	defer b.mu.Unlock()
	usage := Usage{LimitBytes: b.limit, HeldBytes: b.usedInLanes(), WaitingRequests: b.waiting(), Evictions: b.evictions}
	if b.overdrawn != nil {
		usage.HeldBytes += b.overdrawn.charged
	}
	return usage
}

func (b *Budget) usedInLanes() (used int64) {
	for id := range b.lanes {
		used += b.lanes[id].used
	}
	return used
}

func (b *Budget) waiting() (count int) {
	for id := range b.lanes {
		count += len(b.lanes[id].queue)
	}
	return count
}

// charge brings the books up to date with what an account holds, in a lane or overdrawn.
func (b *Budget) charge(a *Account, in laneID, overdrawn bool) {
	if b.overdrawn == a {
		b.overdrawn = nil
	} else {
		b.lanes[a.lane].used -= a.charged
	}
	a.lane, a.charged = in, max(a.held.Load()-allowanceBytes, 0)
	if overdrawn {
		b.overdrawn = a
	} else {
		b.lanes[in].used += a.charged
	}
	if a.charged > 0 {
		b.holders[a] = struct{}{}
	} else {
		delete(b.holders, a)
		a.stalledReviews = 0
	}
}

func (b *Budget) fits(a *Account, bytes int64, in laneID) bool {
	used := b.lanes[in].used + a.held.Load() + bytes - allowanceBytes
	if a.lane == in && b.overdrawn != a {
		used -= a.charged
	}
	return used <= b.lanes[in].share
}

func (b *Budget) enqueue(w *waiter, in laneID) {
	queue := &b.lanes[in].queue
	at := len(*queue)
	for at > 0 && (*queue)[at-1].account.order > w.account.order {
		at--
	}
	*queue = slices.Insert(*queue, at, w)
}

func (b *Budget) grantFirst(in laneID, overdrawn bool) {
	queue := &b.lanes[in].queue
	w := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	w.account.held.Add(w.bytes)
	b.charge(w.account, in, overdrawn)
	close(w.granted)
}

// dispatch grants what can be granted. It runs after every change.
func (b *Budget) dispatch() {
	for b.grantOne() {
	}
	strained := false
	for id := range b.lanes {
		strained = strained || b.lanes[id].used > b.lanes[id].share
	}
	b.strained.Store(strained)
	if !b.reviewing && (strained || b.waiting() > 0) {
		b.reviewing = true
		time.AfterFunc(b.reviewInterval, b.review)
	}
}

func (b *Budget) grantOne() bool {
	if a := b.overdrawn; a != nil && b.fits(a, 0, a.lane) {
		b.charge(a, a.lane, false)
	}
	oldest := lanes
	for id := range lanes {
		l := &b.lanes[id]
		switch {
		case len(l.queue) == 0:
		case b.fits(l.queue[0].account, l.queue[0].bytes, id):
			b.grantFirst(id, false)
			return true
		case l.used > l.share: // Otherwise each overdraft could leave one more reply behind.
		case oldest == lanes || l.queue[0].account.order < b.lanes[oldest].queue[0].account.order:
			oldest = id
		}
	}
	if oldest == lanes || b.overdrawn != nil {
		return false
	}
	b.grantFirst(oldest, true)
	return true
}
