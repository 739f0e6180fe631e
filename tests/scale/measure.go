package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/tests/harness"
)

// job gives a broker size of something to hold, and verifies that it holds them.
type job struct {
	name         string
	size         int // the larger of the two in the growth check
	fill, verify func(ctx context.Context, b *broker, size int) error
}

// phase is what one life of the broker's process took.
type phase struct {
	cpu       time.Duration
	peakBytes int64
}

func (p phase) String() string {
	return fmt.Sprintf("%.2f s of CPU and %d MB", p.cpu.Seconds(), p.peakBytes/megabyte)
}

// cost is that of a start with no data; of filling and verifying; and of verifying again after kill -9.
type cost struct{ idle, fill, restart phase }

func (b *broker) usage() (used phase, err error) {
	if used.cpu, err = harness.CPUTime(b.PID()); err == nil {
		used.peakBytes, err = harness.Memory(b.PID(), harness.ResidentPeak)
	}
	return used, err
}

// jobSettings keep groups from waiting for more members.
var jobSettings = map[string]string{"group.initial.rebalance.delay.ms": "0"}

// run runs the job on a new broker. afterEachLife may look at the broker, and what it makes the broker do is counted.
func (j job) run(ctx context.Context, size int, afterEachLife func(*broker) error) (c cost, _ error) {
	const limit = 30 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := withBroker(jobSettings, func(b *broker) (err error) {
		verify := func() (phase, error) {
			if err := j.verify(ctx, b, size); err != nil {
				return phase{}, err
			}
			if err := afterEachLife(b); err != nil {
				return phase{}, err
			}
			return b.usage()
		}
		if c.idle, err = b.usage(); err != nil {
			return err
		}
		if err := j.fill(ctx, b, size); err != nil {
			return err
		}
		if c.fill, err = verify(); err != nil {
			return err
		}
		if err := b.Kill(); err != nil {
			return err
		}
		if err := b.Restart(); err != nil {
			return err
		}
		if c.restart, err = verify(); err != nil {
			return fmt.Errorf("after the restart: %w", err)
		}
		return nil
	})
	if err != nil {
		return c, fmt.Errorf("%d %s: %w", size, j.name, err)
	}
	return c, nil
}

// inParallel calls do for each number below count, with a few at a time so that they share syncs.
func inParallel(ctx context.Context, count int, do func(ctx context.Context, n int) error) error {
	const workers = 32
	running, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range workers {
		running.Go(func() error {
			for n := int(next.Add(1)) - 1; n < count; n = int(next.Add(1)) - 1 {
				if err := do(ctx, n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return running.Wait()
}
