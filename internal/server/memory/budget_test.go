package memory

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	mib   = 1 << 20
	limit = 64 * mib
)

// A client is a connection that gives back what it holds when it is evicted.
type client struct {
	*Account
	ctx    context.Context
	cancel context.CancelFunc
	served atomic.Bool
}

// play runs a story on a simulated clock, and checks that nothing is left held at its end.
func play(t *testing.T, story func(t *testing.T, b *Budget, start func(act func(*client) error) *client)) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(limit)
		ctx, cancel := context.WithCancel(t.Context())
		story(t, b, func(act func(*client) error) *client {
			c := new(client)
			c.ctx, c.cancel = context.WithCancel(ctx)
			c.Account = b.Open(c.cancel)
			go func() {
				defer c.Finish()
				if act(c) == nil {
					c.served.Store(true)
					<-c.ctx.Done()
				}
			}()
			synctest.Wait()
			return c
		})
		cancel()
		time.Sleep(time.Minute)
		if usage := b.Usage(); usage.HeldBytes != 0 || usage.WaitingRequests != 0 || len(b.holders) > 0 || b.reviewing {
			t.Errorf("at the end: %+v", usage)
		}
	})
}

func holding(bytes int64) func(*client) error {
	return func(c *client) error { return c.Hold(c.ctx, bytes) }
}

func stallingWith(bytes int64) func(*client) error {
	return func(c *client) error {
		err := c.Expect(c.ctx, bytes, bytes)
		c.Stall()
		return err
	}
}

func TestLargeRequestsWaitTheirTurnAndSmallOnesDoNot(t *testing.T) {
	play(t, func(t *testing.T, b *Budget, start func(func(*client) error) *client) {
		first, overdrawn, third := start(holding(8*mib)), start(holding(200*mib)), start(holding(mib))
		if !first.served.Load() || !overdrawn.served.Load() || third.served.Load() {
			t.Fatalf("a full lane and one overdraft should be served: %+v", b.Usage())
		}
		if !start(holding(allowanceBytes)).served.Load() || !start(holding(smallBytes)).served.Load() {
			t.Error("a small request waits")
		}
		if time.Sleep(time.Hour); b.Usage().Evictions > 0 {
			t.Error("a connection that waits for the broker was evicted")
		}
		first.cancel()
		if synctest.Wait(); !third.served.Load() {
			t.Error("freed memory was not handed on")
		}
	})
}

func TestStalledClientsAreEvictedOnlyWhenOthersWait(t *testing.T) {
	play(t, func(t *testing.T, b *Budget, start func(func(*client) error) *client) {
		next := make(chan struct{})
		proven := start(func(c *client) error {
			_ = c.Hold(c.ctx, mib)
			c.Finish()
			<-next
			return c.Expect(c.ctx, 2*mib, 2*mib)
		})
		for range 8 {
			start(stallingWith(mib))
		}
		if time.Sleep(time.Hour); b.Usage().Evictions > 0 {
			t.Error("evicted while nobody waited")
		}
		for range 20 {
			start(stallingWith(mib))
		}
		newcomer := start(holding(mib))
		close(next)
		if synctest.Wait(); !proven.served.Load() || newcomer.served.Load() {
			t.Error("only the client that has been at work should be served at once")
		}
		if time.Sleep(10 * time.Second); !newcomer.served.Load() || proven.ctx.Err() != nil {
			t.Errorf("the newcomer still waits: %+v", b.Usage())
		}
	})
}

func TestASlowClientThatGetsOnIsLeftAlone(t *testing.T) {
	play(t, func(t *testing.T, _ *Budget, start func(func(*client) error) *client) {
		sending := func(bytesPerSecond int) func(*client) error {
			return func(c *client) error {
				for _ = c.Hold(c.ctx, 8*mib); c.ctx.Err() == nil; c.Resume(bytesPerSecond) {
					c.Stall()
					time.Sleep(time.Second)
				}
				return c.ctx.Err()
			}
		}
		steady, trickling, waiting := start(sending(mib)), start(sending(1000)), start(holding(mib))
		if time.Sleep(5 * time.Second); steady.ctx.Err() != nil || trickling.ctx.Err() == nil || !waiting.served.Load() {
			t.Errorf("steady: %v; trickling: %v", steady.ctx.Err(), trickling.ctx.Err())
		}
	})
}

func TestUntakenRepliesAreBoundAtOnce(t *testing.T) {
	play(t, func(t *testing.T, b *Budget, start func(func(*client) error) *client) {
		for range 200 {
			start(func(c *client) error {
				c.Add(4 * mib)
				c.Stall()
				<-c.ctx.Done()
				c.Add(-4 * mib)
				return c.ctx.Err()
			})
			if held := b.Usage().HeldBytes; held > limit*3/2+4*mib {
				t.Fatalf("%d bytes are held", held)
			}
		}
		reader := start(holding(0))
		if !reader.Strained() || reader.Borrow(mib) != 0 {
			t.Error("memory is not short")
		}
		if time.Sleep(5 * time.Second); reader.Strained() || reader.Borrow(mib) != mib {
			t.Errorf("memory is still short: %+v", b.Usage())
		}
		reader.Add(-mib)
	})
}

// Each request takes its memory in steps, which would deadlock a plain semaphore.
func TestGrowingRequestsAllFinishWithinTheBound(t *testing.T) {
	const largest = 100 * mib
	play(t, func(t *testing.T, b *Budget, start func(func(*client) error) *client) {
		var working sync.WaitGroup
		for seed := range uint64(50) {
			random := rand.New(rand.NewPCG(seed, 0))
			working.Add(1)
			start(func(c *client) (err error) {
				defer working.Done()
				for i := 0; i < 20 && err == nil; i++ {
					whole := 1 + random.Int64N(largest>>random.IntN(12))
					for step := int64(16 << 10); c.Held() < whole && err == nil; step *= 4 {
						err = c.Expect(c.ctx, min(step, whole), whole)
						time.Sleep(time.Duration(random.IntN(100)) * time.Microsecond)
						if held := b.Usage().HeldBytes; held > limit+largest {
							err = errors.New("the bound was passed")
						}
					}
					c.Finish()
				}
				if err != nil {
					t.Errorf("seed %d: %v", seed, err)
				}
				return err
			})
		}
		working.Wait()
	})
}
