package assignor

import "slices"

// poolsCompared is how many more pools a search looks at for a lighter taker once it has one.
// A lighter one saves later moves; the bound keeps a member of thousands of pools cheap.
const poolsCompared = 8

// level evens out the loads. A chain is a row of members in which each can hand a partition to
// the next, so that only the first and the last change their load. No assignment is more even
// than one in which no chain ends two or more below its start.
func (b *balancer) level() {
	for {
		var heaviest *holder
		for _, t := range b.teams {
			if !t.settled && (heaviest == nil || t.heaviest().load > heaviest.load) {
				heaviest = t.heaviest()
			}
		}
		if heaviest == nil || heaviest.load < 2 {
			return
		}
		end, reached := b.findChain(heaviest)
		if end == nil {
			// These members are within one of the heaviest, and nobody else wants what they hold.
			for _, t := range reached {
				t.settled = true
			}
			continue
		}
		for taker := end.lightest(); taker != heaviest; {
			t := taker.team
			taker.take(t.via, t.giver.give(t.via))
			taker = t.giver
		}
	}
}

// findChain searches breadth first, as every link moves a partition. It returns the team whose
// lightest member ends a chain from start, or else all the teams that it reached.
func (b *balancer) findChain(start *holder) (end *team, reached []*team) {
	b.search++
	compared, reached := 0, b.reached[:0]
	offer := func(giver *holder) {
		for _, h := range slices.Backward(giver.holdings) {
			if h.pool.seenIn == b.search {
				continue
			}
			h.pool.seenIn = b.search
			for _, t := range h.pool.teams {
				if t.settled || t.seenIn == b.search {
					continue
				}
				t.seenIn, t.giver, t.via = b.search, giver, h.pool
				reached = append(reached, t)
				if load := t.lightest().load; load <= start.load-2 && (end == nil || load < end.lightest().load) {
					end = t
				}
			}
			if end != nil {
				if compared++; compared > poolsCompared {
					return
				}
			}
		}
	}
	offer(start)
	for i := 0; i < len(reached) && end == nil; i++ {
		for _, giver := range reached[i].members {
			if offer(giver); end != nil {
				break
			}
		}
	}
	b.reached = reached
	return end, reached
}
