package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// rebalance starts collecting joins, or moves along the collection that is under way.
// The cause and details are for the log.
func (g *classicGroup) rebalance(cause string, details ...any) {
	if g.state == statePreparing {
		g.completeJoinIfAllJoined()
		return
	}
	g.c.logger.Debug("group is rebalancing",
		append([]any{"group", g.id, "generation", g.generation, "cause", cause}, details...)...)
	for _, m := range g.members {
		g.setOwesSync(m, false)
	}
	if g.state == stateCompleting {
		g.abandonSync(kerr.RebalanceInProgress)
	}
	g.delaying = g.isEmpty()
	g.state = statePreparing
	if g.delaying {
		delay := g.c.config.InitialRebalanceDelay
		g.delayJoin(delay, max(g.rebalanceTimeout()-delay, 0))
		return
	}
	g.c.after(g.rebalanceTimeout(), &g.phaseTimer, g.completeJoin)
	g.completeJoinIfAllJoined()
}

// delayJoin holds a group's first rebalance open for as long as members keep arriving, up to
// the rebalance timeout, so that consumers which start together rebalance once.
func (g *classicGroup) delayJoin(delay, remaining time.Duration) {
	g.grewInDelay = false
	g.c.after(delay, &g.phaseTimer, func() {
		if !g.grewInDelay || remaining == 0 {
			g.completeJoin()
			return
		}
		next := min(g.c.config.InitialRebalanceDelay, remaining)
		g.delayJoin(next, remaining-next)
	})
}

func (g *classicGroup) rebalanceTimeout() time.Duration {
	var longest time.Duration
	for _, m := range g.members {
		longest = max(longest, m.rebalanceTimeout)
	}
	return longest
}

func (g *classicGroup) allJoined() bool {
	return g.state == statePreparing && g.joinedCount == len(g.members) && len(g.pending) == 0
}

func (g *classicGroup) completeJoinIfAllJoined() {
	if g.allJoined() && !g.delaying {
		g.completeJoin()
	}
}

// completeJoin starts the next generation with those who have joined. Static members keep
// their place without joining, until their sessions end.
func (g *classicGroup) completeJoin() {
	g.c.timers.stop(&g.phaseTimer)
	g.evict("it did not rejoin within the rebalance timeout", func(m *member) bool {
		return m.parkedJoin == nil && m.instanceID == nil
	})
	if len(g.members) > 0 && g.leader.parkedJoin == nil {
		joined := slices.IndexFunc(g.members, func(m *member) bool { return m.parkedJoin != nil })
		if joined < 0 {
			// Nobody could assign. The floor keeps a rebalance timeout of zero from spinning.
			g.c.after(max(g.rebalanceTimeout(), time.Second), &g.phaseTimer, g.completeJoin)
			return
		}
		g.leader = g.members[joined]
	}

	g.generation++
	g.delaying = false
	if len(g.members) == 0 {
		g.storeEmpty()
		return
	}
	g.state, g.protocol = stateCompleting, g.electProtocol()
	g.readSubscriptions()
	for _, m := range g.members {
		g.answerJoin(m, g.joinResponse(m))
		g.renewSession(m)
		g.setOwesSync(m, true)
		m.isNew = false
	}
	g.c.after(g.rebalanceTimeout(), &g.phaseTimer, func() {
		g.evict("it did not sync within the rebalance timeout", func(m *member) bool { return m.owesSync })
		g.rebalance("a member did not sync")
	})
}

// setOwesSync keeps the sync timer running only while someone owes a SyncGroup.
func (g *classicGroup) setOwesSync(m *member, owes bool) {
	if m.owesSync == owes {
		return
	}
	m.owesSync = owes
	if owes {
		g.unsyncedCount++
	} else if g.unsyncedCount--; g.unsyncedCount == 0 {
		g.c.timers.stop(&g.phaseTimer)
	}
}

func (g *classicGroup) renewSession(m *member) {
	g.expireSessionAfter(m.sessionTimeout, m)
}

func (g *classicGroup) expireSessionAfter(timeout time.Duration, m *member) {
	g.c.after(timeout, &m.session, func() {
		if !m.isNew && (m.parkedJoin != nil || m.parkedSync != nil) {
			return // it is waiting for us; its session restarts with the answer
		}
		g.evict("its session timed out", func(other *member) bool { return other == m })
		if g.state == statePreparing {
			g.afterTimeout()
		} else {
			g.rebalance("a session timed out", "member", m.id)
		}
	})
}

// afterTimeout ends the wait for joins, the initial delay included, if whoever timed out was
// the last one missing.
func (g *classicGroup) afterTimeout() {
	if g.allJoined() {
		g.completeJoin()
	}
}

// evict removes members that did not ask to leave, and says why in the log.
func (g *classicGroup) evict(cause string, matches func(*member) bool) {
	g.remove(func(m *member) bool {
		if !matches(m) {
			return false
		}
		g.c.logger.Info("removed a member from its group", "group", g.id, "member", m.id, "cause", cause)
		return true
	})
}
