package main

import (
	"context"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/rig"
	"github.com/sillage-io/sillage/storage/crashfs"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	// ioErrorWait is how long an I/O error waits for an operation to fail.
	ioErrorWait = 3 * time.Second
	// recoveryWait is how long the plan is held up for brokers that all lost power.
	recoveryWait = 5 * time.Second
	// maxJump, both ways, stays under the day after which a broker rightly forgets a producer.
	maxJump = 6 * time.Hour
)

// kind is a kind of fault. run causes and heals one, and reports whether it took effect.
type kind struct {
	label                string
	run                  func(t *trial, victim *node, f fault) bool
	needsPeers, stopsAll bool
}

var kinds = []kind{
	{label: "kill", run: kill},
	{label: "pause", run: pause},
	{label: "power-cut", run: cutPower},
	{label: "power-cut-all", run: cutAllPower, stopsAll: true},
	{label: "write-error", run: failing(crashfs.Write)},
	{label: "sync-error", run: failing(crashfs.Sync)},
	{label: "one-way-cut", run: cutPeers(false), needsPeers: true},
	{label: "two-way-cut", run: cutPeers(true), needsPeers: true},
	{label: "request-cut", run: cutRequests},
	{label: "reply-cut", run: cutReplies},
	{label: "clock-ahead", run: jumpClock(maxJump)},
	{label: "clock-back", run: jumpClock(-maxJump)},
	{label: "move", run: move, needsPeers: true},
}

func kill(t *trial, victim *node, f fault) bool {
	t.crash(f, f.hold/2, false, victim)
	return true
}

func cutPower(t *trial, victim *node, f fault) bool {
	t.crash(f, f.hold/2, true, victim)
	return true
}

func cutAllPower(t *trial, _ *node, f fault) bool {
	t.crash(f, 0, true, t.nodes...)
	ctx, cancel := context.WithTimeout(context.Background(), recoveryWait)
	defer cancel()
	await(ctx, func() bool { return t.nodes[f.victim].serves(ctx) })
	return true
}

// crash kills brokers at the same moment, and starts them again after a while.
func (t *trial) crash(f fault, down time.Duration, powerCut bool, victims ...*node) {
	for _, n := range victims {
		n.take()
		defer n.mu.Unlock()
	}
	var killing sync.WaitGroup
	for _, n := range victims {
		killing.Go(func() { t.check(n.Kill()) })
	}
	killing.Wait()
	dropsAll := f.random.IntN(2) == 0 || t.noTearing
	for _, n := range victims {
		t.note("%s: broker %d is dead", f.name, n.ID)
		if !powerCut {
			continue
		}
		var cut rig.PowerCut
		if !dropsAll {
			cut.Seed = f.random.Uint64()
		}
		t.note("%s: broker %d has lost power, %+v", f.name, n.ID, cut)
		t.check(n.rig.CutPower(cut))
	}
	time.Sleep(down)
	for _, n := range victims {
		n.launch()
	}
}

func pause(t *trial, victim *node, f fault) bool {
	victim.take()
	defer victim.mu.Unlock()
	t.note("%s: broker %d", f.name, victim.ID)
	t.check(victim.Pause())
	time.Sleep(f.hold)
	t.check(victim.Resume())
	return true
}

// failing leaves the restart to node.watch.
func failing(operation crashfs.Kind) func(*trial, *node, fault) bool {
	// A broker may outlive an error under state/, where it may have been cleaning or copying.
	const segments = "/state/"
	places := []string{"/journal/", segments, "/pebble/"}
	return func(t *trial, victim *node, f fault) bool {
		victim.take()
		defer victim.mu.Unlock()
		failure := rig.Failure{Kind: operation, Path: places[f.random.IntN(len(places))]}
		t.note("%s: broker %d, under %s", f.name, victim.ID, failure.Path)
		t.check(victim.rig.Arm(failure))
		awaitFor(ioErrorWait, func() bool { return !victim.rig.Armed() || !victim.Running() })
		if victim.rig.Disarm() {
			return false
		}
		victim.mayStop, victim.mustStop = true, victim.mustStop || failure.Path != segments
		return true
	}
}

func (t *trial) cut(f fault, cut harness.Cut) bool {
	cut.Name, cut.Lossy = f.name, cut.Lossy || f.random.IntN(3) == 0
	t.note("%s: %+v", f.name, cut)
	t.network.Set(cut, true)
	time.Sleep(f.hold)
	t.network.Set(cut, false)
	return true
}

// cutPeers parts a broker from all others, or from one, so that a third still reaches both.
func cutPeers(bothWays bool) func(*trial, *node, fault) bool {
	return func(t *trial, victim *node, f fault) bool {
		cut := harness.Cut{From: victim.ID, To: harness.AnyBroker, BothWays: bothWays}
		if f.random.IntN(3) == 0 {
			cut.To = t.nodes[(f.victim+1+f.random.IntN(t.brokers-1))%t.brokers].ID
		}
		if !bothWays && f.random.IntN(2) == 0 {
			cut.From, cut.To = cut.To, cut.From
		}
		cut.CallsOnly = !bothWays && f.random.IntN(2) == 0
		return t.cut(f, cut)
	}
}

func cutRequests(t *trial, victim *node, f fault) bool {
	return t.cut(f, harness.Cut{From: harness.Clients, To: victim.ID})
}

// cutReplies makes clients repeat requests that have taken effect.
func cutReplies(t *trial, victim *node, f fault) bool {
	f.hold /= 2
	return t.cut(f, harness.Cut{From: victim.ID, To: harness.Clients, Lossy: true})
}

// jumpClock moves a clock by anything from a fraction of a second to limit. Putting it right is a jump the other way.
func jumpClock(limit time.Duration) func(*trial, *node, fault) bool {
	return func(t *trial, victim *node, f fault) bool {
		victim.clock.Lock()
		defer victim.clock.Unlock()
		skew := limit >> f.random.IntN(14)
		t.note("%s: broker %d, by %v", f.name, victim.ID, skew)
		t.check(victim.rig.SetSkew(skew))
		time.Sleep(f.hold)
		t.check(victim.rig.SetSkew(0))
		return true
	}
}
