package group

import "slices"

// consumerState is where a member stands on the way to its target. The values are stored.
type consumerState int8

const (
	consumerStable   consumerState = 0
	consumerRevoking consumerState = 1 // it must give up partitions before its epoch can rise
	consumerWaiting  consumerState = 2 // for partitions that others have not given up yet
)

// consumerProgress is a member's current assignment.
type consumerProgress struct {
	epoch, previousEpoch int32
	state                consumerState
	assigned, revoking   partitionSet
	// since holds the epoch at which the member got each of those partitions; 0 if it is missing.
	since map[topicPartition]int32
}

func newConsumer(id string) *consumer {
	return &consumer{id: id, consumerProgress: consumerProgress{previousEpoch: -1}}
}

func (p *consumerProgress) isAt(epoch int32) bool {
	return p.state == consumerStable && p.epoch == epoch
}

func (p *consumerProgress) holds(partition topicPartition) bool {
	return p.assigned.has(partition) || p.revoking.has(partition)
}

// reconcile takes a member one step towards its target. It first revokes what the member must
// lose, and then grants what it is to gain as others let go. So no partition has two owners.
func (g *consumerGroup) reconcile(m *consumer, owned ownership, resubscribed bool) {
	if m.isAt(g.targetEpoch) && !resubscribed {
		return
	}
	next := m.consumerProgress
	if owned.mayIncludeAny(m.revoking) {
		// It has yet to act on the last step. Only what it has unsubscribed from is added to that.
		var unwanted partitionSet
		next.assigned, unwanted = g.splitByInterest(m, m.assigned)
		next.revoking = newPartitionSet(slices.Concat(m.revoking, unwanted))
	} else {
		next = g.nextStep(m, owned)
	}
	if next.epoch == m.epoch && next.state == m.state && slices.Equal(next.assigned, m.assigned) && slices.Equal(next.revoking, m.revoking) {
		return
	}
	next.previousEpoch = m.epoch
	g.storeProgress(m.id, next)
	g.c.timers.stop(&m.deadline) // each step has the whole rebalance timeout
}

func (g *consumerGroup) nextStep(m *consumer, owned ownership) consumerProgress {
	// The target may be older than the member's subscription.
	target, _ := g.splitByInterest(m, g.targets[m.id])
	kept, lost := m.assigned.split(target.has)
	if owned.mayIncludeAny(lost) {
		return consumerProgress{epoch: m.epoch, state: consumerRevoking, assigned: kept, revoking: lost, since: m.since}
	}
	next := consumerProgress{epoch: g.targetEpoch, since: make(map[topicPartition]int32, len(target))}
	for _, p := range target {
		switch {
		case kept.has(p):
			next.since[p] = m.since[p]
		case g.isFreeFor(m, p):
			next.since[p] = g.targetEpoch
		default:
			next.state = consumerWaiting
			continue
		}
		next.assigned = append(next.assigned, p)
	}
	return next
}

// isFreeFor reports whether no other member holds a partition.
func (g *consumerGroup) isFreeFor(m *consumer, p topicPartition) bool {
	return g.owners[p] == 0 || g.owners[p] == 1 && m.holds(p)
}

// splitByInterest parts the partitions of topics that exist and that the member subscribes to from the rest.
func (g *consumerGroup) splitByInterest(m *consumer, partitions partitionSet) (wanted, unwanted partitionSet) {
	var topicID [16]byte
	var wants bool
	return partitions.split(func(p topicPartition) bool {
		if p.topicID != topicID {
			topic, found := g.c.topics.ByID(p.topicID)
			topicID, wants = p.topicID, found && g.wants(m, topic.Name)
		}
		return wants
	})
}

// watchRevocation keeps the rebalance timeout running for as long as a member owes a revocation.
// A classic member's runs from when it is told to rejoin.
func (g *consumerGroup) watchRevocation(m *consumer) {
	switch {
	case len(m.revoking) == 0 || m.isClassic():
		g.c.timers.stop(&m.deadline)
	case !m.deadline.isRunning():
		g.evictAfter(m.rebalanceTimeout, &m.deadline, m, "it did not give up partitions within the rebalance timeout")
	}
}
