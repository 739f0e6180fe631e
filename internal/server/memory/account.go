package memory

import (
	"context"
	"slices"
	"sync/atomic"
)

// Account is what one connection holds. Hold, Expect, Held and Finish are about its
// current request, and run one at a time. Any goroutine may call the rest.
type Account struct {
	budget *Budget
	evict  func()

	held atomic.Int64
	// stalls counts the goroutines that are waiting for the client, or for memory.
	stalls atomic.Int32
	moved  atomic.Int64

	requestBytes, provenBytes int64
	requestIsCharged          bool

	// Budget.mu guards the rest.
	lane           laneID
	charged        int64
	order          uint64 // of the current request, among all that have been charged
	movedMark      int64
	stalledReviews int
	evicted        bool
}

// Open returns an empty account. evict closes its connection, and is called on a goroutine of its own.
func (b *Budget) Open(evict func()) *Account { return &Account{budget: b, evict: evict} }

// Hold raises what the current request holds to bytes, once there is room.
func (a *Account) Hold(ctx context.Context, bytes int64) error {
	in := smallLane
	if bytes > smallBytes {
		in = a.laneFor(bytes)
	}
	return a.take(ctx, bytes, in)
}

// Expect is Hold for a request that the client is still sending, and that will hold wholeBytes in the end.
func (a *Account) Expect(ctx context.Context, bytes, wholeBytes int64) error {
	return a.take(ctx, bytes, a.laneFor(wholeBytes))
}

func (a *Account) laneFor(bytes int64) laneID {
	switch proven := bytes <= 2*a.provenBytes; {
	case bytes <= smallBytes && proven:
		return smallLane
	case bytes <= smallBytes:
		return smallUnprovenLane
	case proven:
		return largeLane
	}
	return largeUnprovenLane
}

func (a *Account) take(ctx context.Context, total int64, in laneID) error {
	bytes := total - a.requestBytes
	if bytes <= 0 {
		return nil
	}
	if !a.addWithinAllowance(bytes) {
		if w := a.takeOrQueue(bytes, in); w != nil {
			if err := a.await(ctx, w, in); err != nil {
				return err
			}
		}
	}
	a.requestBytes = total
	return nil
}

func (a *Account) addWithinAllowance(bytes int64) bool {
	held := a.held.Load()
	return held <= allowanceBytes && held+bytes <= allowanceBytes && a.held.CompareAndSwap(held, held+bytes)
}

func (a *Account) takeOrQueue(bytes int64, in laneID) *waiter {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.dispatch()
	if !a.requestIsCharged {
		b.requests++
		a.requestIsCharged, a.order = true, b.requests
	}
	if b.overdrawn == a || len(b.lanes[in].queue) == 0 && b.fits(a, bytes, in) {
		a.held.Add(bytes)
		b.charge(a, in, b.overdrawn == a)
		return nil
	}
	w := &waiter{a, bytes, make(chan struct{})}
	b.enqueue(w, in)
	return w
}

func (a *Account) await(ctx context.Context, w *waiter, in laneID) error {
	a.Stall()
	defer a.Resume(0)
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	at := slices.Index(b.lanes[in].queue, w)
	if at < 0 {
		return nil // It was granted meanwhile.
	}
	b.lanes[in].queue = slices.Delete(b.lanes[in].queue, at, at+1)
	b.dispatch()
	return ctx.Err()
}

// Held is what the current request holds.
func (a *Account) Held() int64 { return a.requestBytes }

// Finish gives back what the current request holds.
func (a *Account) Finish() {
	bytes, wasCharged := a.requestBytes, a.requestIsCharged
	a.requestBytes, a.requestIsCharged, a.provenBytes = 0, false, max(a.provenBytes, bytes)
	if !wasCharged && a.addWithinAllowance(-bytes) {
		return
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	a.held.Add(-bytes)
	b.charge(a, a.lane, false)
	b.dispatch()
}

// Add counts memory that a reply already has, without waiting. A negative count gives it back.
func (a *Account) Add(bytes int64) {
	if a.addWithinAllowance(bytes) {
		return
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	a.add(bytes)
}

// Borrow is Add for as much of most as can be spared now, which it returns.
func (a *Account) Borrow(most int64) int64 {
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	l := &b.lanes[largeLane]
	bytes := min(most, (l.share-l.used)/2)
	if bytes <= 0 || len(l.queue) > 0 {
		return 0
	}
	a.add(bytes)
	return bytes
}

// Strained reports whether replies have taken more than there is, so that further ones should hold as little as they can.
func (a *Account) Strained() bool { return a.budget.strained.Load() }

func (a *Account) add(bytes int64) {
	b, in := a.budget, a.lane
	if a.charged == 0 && b.overdrawn != a {
		in = smallLane
	}
	if a.held.Add(bytes) > smallBytes && in < largeLane {
		in = largeLane
	}
	b.charge(a, in, b.overdrawn == a)
	if bytes > 0 {
		b.shedExcess(a)
	}
	b.dispatch()
}

// Stall says that the connection is waiting for its client, or is parked at the client's wish. Resume must follow.
func (a *Account) Stall() { a.stalls.Add(1) }

// Resume ends a Stall, during which the client sent or took some bytes.
func (a *Account) Resume(movedBytes int) {
	a.moved.Add(int64(movedBytes))
	a.stalls.Add(-1)
}
