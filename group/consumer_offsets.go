package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The versions from which a commit may carry a member epoch, and be told that it is stale.
const (
	memberEpochCommitVersion    = 9
	memberEpochTxnCommitVersion = 6
)

// admitCommit takes a commit from an earlier epoch too, if the member has held each of its
// partitions ever since (KIP-1251). A heartbeat that overtakes a commit then costs it nothing.
func (g *consumerGroup) admitCommit(claim commitClaim) *kerr.Error {
	// An older transactional producer knows only the group's id.
	anonymous := claim.transactional && claim.generation == -1 && claim.memberID == "" && claim.instanceID == nil
	if anonymous || claim.generation < 0 && g.isEmpty() {
		return nil
	}
	m := g.members[claim.memberID]
	switch {
	case m == nil:
		return kerr.UnknownMemberID
	case !claim.transactional && !m.isClassic() && claim.version < memberEpochCommitVersion:
		return kerr.UnsupportedVersion
	case claim.generation == m.epoch, claim.generation < m.epoch && m.hasHeldSince(claim.generation, claim.partitions):
		return nil
	case claim.transactional && claim.version < memberEpochTxnCommitVersion:
		return kerr.IllegalGeneration
	}
	return m.staleEpochError()
}

func (m *consumer) hasHeldSince(epoch int32, partitions []topicPartition) bool {
	for _, p := range partitions {
		if !m.holds(p) || m.since[p] > epoch {
			return false
		}
	}
	return true
}

func (m *consumer) staleEpochError() *kerr.Error {
	if m.isClassic() {
		return kerr.IllegalGeneration
	}
	return kerr.StaleMemberEpoch
}

// admitFetch checks the member that an OffsetFetch names, if it names one and the group is a consumer group.
func (c *Coordinator) admitFetch(req kmsg.OffsetFetchRequestGroup) *kerr.Error {
	g := c.consumerGroup(req.Group)
	if g == nil || req.MemberID == nil && req.MemberEpoch < 0 {
		return nil
	}
	switch m := g.members[orEmpty(req.MemberID)]; {
	case m == nil:
		return kerr.UnknownMemberID
	case m.epoch != req.MemberEpoch:
		return m.staleEpochError()
	}
	return nil
}

func (g *consumerGroup) admitOffsetDelete() *kerr.Error { return nil }

func (g *consumerGroup) subscribesTo(topic string) bool { return g.subscribers[topic] > 0 }

// retainedSinceMs counts from when the last member left, as for a classic group. Kafka counts from
// the commit, so a group on a quiet topic can lose its place there during a short restart.
func (g *consumerGroup) retainedSinceMs(offset committedOffset) (int64, bool) {
	if g.isEmpty() {
		return max(offset.committedAtMs, g.changedAtMs), true
	}
	return offset.committedAtMs, true
}
