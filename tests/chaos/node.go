package main

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/rig"
	"github.com/sillage-io/sillage/tests/harness"
)

// maxOwnStops ends the restarts of a broker that keeps stopping for no reason.
const maxOwnStops = 3

// node is a broker on its rig. A fault that stops or starts the process holds mu until it has healed.
type node struct {
	*harness.Broker
	trial *trial
	rig   rig.Rig
	// clock is held while the clock is wrong.
	clock sync.Mutex

	mu sync.Mutex
	// What an I/O error has made of the running process.
	mayStop, mustStop bool
	ownStops          int
}

func (n *node) launch() {
	n.trial.note("broker %d starts", n.ID)
	n.mayStop, n.mustStop = false, false
	n.trial.check(n.Launch())
}

// revive starts a broker that has stopped by itself, which only an I/O error excuses.
func (n *node) revive() {
	if n.Running() || n.ownStops >= maxOwnStops {
		return
	}
	if !n.mayStop {
		n.ownStops++
		log := strings.TrimSpace(n.Log())
		n.trial.report(brokerFault, "broker %d stopped by itself: %s", n.ID, log[strings.LastIndexByte(log, '\n')+1:])
	}
	n.launch()
}

func (n *node) take() {
	n.mu.Lock()
	n.revive()
}

func (n *node) watch(ctx context.Context) {
	await(ctx, func() bool {
		if n.mu.TryLock() {
			defer n.mu.Unlock()
			n.revive()
		}
		return false
	})
}

func (n *node) givenUp() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ownStops >= maxOwnStops
}

// serves reports whether the broker is ready, and not about to stop.
func (n *node) serves(ctx context.Context) bool {
	n.mu.Lock()
	mustStop := n.mustStop
	n.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return !mustStop && n.Ready(ctx) == nil
}

var (
	upkeepLines = map[string]*regexp.Regexp{
		"segment rolls":   regexp.MustCompile(`msg="file created".*/0*[1-9][0-9]*\.log$`),
		"checkpoints":     regexp.MustCompile(`msg="checkpoint stored"`),
		"catch-ups":       regexp.MustCompile(`msg="catching up from`),
		"compactions":     regexp.MustCompile(`msg=compacted`),
		"retention trims": regexp.MustCompile(`msg="retention is due"`),
		"torn writes":     regexp.MustCompile(`torn last write`),
	}
	// No fault here damages synced data. A broker that says so would repair itself, and hide a bug from the clients.
	alarmingLine = regexp.MustCompile(`panic|^fatal error|damage|has lost entries|format file anew|is an older copy`)
)

// readLog counts what the broker has done, and reports what it should never have said.
func (n *node) readLog() {
	for line := range strings.SplitSeq(n.Log(), "\n") {
		for name, pattern := range upkeepLines {
			if pattern.MatchString(line) {
				n.trial.result.upkeep[name]++
			}
		}
		if alarmingLine.MatchString(line) {
			n.trial.report(brokerFault, "broker %d logged: %s", n.ID, line)
		}
	}
}
