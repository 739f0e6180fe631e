package assignor

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sort"
)

// assignUniform makes the members' numbers of partitions as even as their subscriptions allow. It starts
// from what they have, and leaves an even assignment alone. Among members with one subscription
// it moves the fewest partitions possible.
func assignUniform(group Group) [][]Partition {
	b := newBalancer(group)
	b.handOut(group, b.keepCurrent(group))
	b.level()
	assigned := make([][]Partition, len(b.members))
	for i, m := range b.members {
		for _, h := range m.holdings {
			assigned[i] = append(assigned[i], h.partitions...)
		}
	}
	return assigned
}

// balancer works on teams and pools rather than members and topics. A group with one
// subscription, however large, is one team with one pool.
type balancer struct {
	members []*holder
	teams   []*team
	pools   []*pool // by topic; nil for one that nobody wants
	search  int     // numbers the searches for a chain
	reached []*team // their buffer
}

// team is the members that have the same subscription.
type team struct {
	members []*holder // lightest first
	settled bool      // no member can pass a partition on to any gain

	// seenIn is the last search that reached the team, which it did from giver, through via.
	seenIn int
	giver  *holder
	via    *pool
}

// pool is the partitions of all topics that the same teams subscribe to.
type pool struct {
	teams  []*team
	seenIn int
}

type holder struct {
	team     *team
	rank     int // its place in team.members
	load     int
	holdings []holding
}

// holding is what a member has from one pool. The last partition is the first to go, so one that
// it has just been given goes before one that it had.
type holding struct {
	pool       *pool
	partitions []Partition
}

func newBalancer(group Group) *balancer {
	b := &balancer{pools: make([]*pool, len(group.Partitions))}
	teams := make([]team, len(group.Subscriptions))
	for _, m := range group.Members {
		t := &teams[m.Subscription]
		h := &holder{team: t, rank: len(t.members)}
		t.members, b.members = append(t.members, h), append(b.members, h)
	}
	subscribers := make([][]byte, len(group.Partitions)) // each topic's teams, as a key
	for i, topics := range group.Subscriptions {
		if len(teams[i].members) == 0 {
			continue
		}
		b.teams = append(b.teams, &teams[i])
		for _, topic := range topics {
			subscribers[topic] = binary.BigEndian.AppendUint32(subscribers[topic], uint32(i))
		}
	}
	pools := map[string]*pool{"": nil}
	for topic, key := range subscribers {
		p, found := pools[string(key)]
		if !found {
			p = new(pool)
			for i := range slices.Chunk(key, 4) {
				p.teams = append(p.teams, &teams[binary.BigEndian.Uint32(i)])
			}
			pools[string(key)] = p
		}
		b.pools[topic] = p
	}
	return b
}

// keepCurrent gives members what they have and may keep, and returns which partitions those are.
func (b *balancer) keepCurrent(group Group) (kept [][]bool) {
	for _, count := range group.Partitions {
		kept = append(kept, make([]bool, count))
	}
	for i, m := range group.Members {
		// In this order a member that must give some up gives up a part of each topic.
		current := slices.SortedFunc(slices.Values(m.Current), func(p, q Partition) int {
			return cmp.Or(cmp.Compare(p.Index, q.Index), cmp.Compare(p.Topic, q.Topic))
		})
		for _, p := range current {
			_, wanted := slices.BinarySearch(group.Subscriptions[m.Subscription], p.Topic)
			if wanted && p.Index >= 0 && p.Index < group.Partitions[p.Topic] && !kept[p.Topic][p.Index] {
				kept[p.Topic][p.Index] = true
				b.members[i].take(b.pools[p.Topic], p)
			}
		}
	}
	return kept
}

// handOut gives each partition that was not kept to its lightest subscriber. Topics with the
// fewest takers go first, which leaves less to level.
func (b *balancer) handOut(group Group, kept [][]bool) {
	var topics []int32
	for topic, p := range b.pools {
		if p != nil {
			topics = append(topics, int32(topic))
		}
	}
	slices.SortStableFunc(topics, func(s, t int32) int { return len(b.pools[s].teams) - len(b.pools[t].teams) })
	for _, topic := range topics {
		p := b.pools[topic]
		for index := range group.Partitions[topic] {
			if !kept[topic][index] {
				lightest := slices.MinFunc(p.teams, func(s, t *team) int { return s.lightest().load - t.lightest().load })
				lightest.lightest().take(p, Partition{topic, index})
			}
		}
	}
}

func (t *team) lightest() *holder { return t.members[0] }
func (t *team) heaviest() *holder { return t.members[len(t.members)-1] }

func (h *holder) take(from *pool, p Partition) {
	i := h.holdingOf(from)
	if i < 0 {
		i, h.holdings = len(h.holdings), append(h.holdings, holding{pool: from})
	}
	h.holdings[i].partitions = append(h.holdings[i].partitions, p)
	h.swapWith(h.team.firstAbove(h.load) - 1)
	h.load++
}

func (h *holder) give(from *pool) Partition {
	i := h.holdingOf(from)
	partitions := h.holdings[i].partitions
	last := len(partitions) - 1
	if h.holdings[i].partitions = partitions[:last]; last == 0 {
		h.holdings = slices.Delete(h.holdings, i, i+1)
	}
	h.swapWith(h.team.firstAbove(h.load - 1))
	h.load--
	return partitions[last]
}

func (h *holder) holdingOf(p *pool) int {
	for i := range slices.Backward(h.holdings) {
		if h.holdings[i].pool == p {
			return i
		}
	}
	return -1
}

func (t *team) firstAbove(load int) int {
	return sort.Search(len(t.members), func(i int) bool { return t.members[i].load > load })
}

// swapWith moves a member to the edge of those with its load, where a change of one keeps the order.
func (h *holder) swapWith(rank int) {
	other := h.team.members[rank]
	h.team.members[rank], h.team.members[h.rank] = h, other
	h.rank, other.rank = rank, h.rank
}
