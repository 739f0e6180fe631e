package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/replication"
)

const (
	governInterval = 500 * time.Millisecond
	// emptyShardLinger keeps a shard for the next topic, when one is deleted and made again.
	emptyShardLinger = 10 * time.Second
	// maxSealedTime bounds how long writes wait for a move's target before the move starts over.
	maxSealedTime  = 20 * time.Second
	internalFactor = 3
)

// governor makes the changes that no one asks for. It runs on the metadata's leader.
type governor struct {
	member       *Member
	emptySince   stopwatches[replication.ShardID]
	sealingSince stopwatches[moveKey]
}

// stopwatches tell how long each of some conditions has held without a break.
type stopwatches[Key comparable] struct{ last, next map[Key]time.Time }

// lap forgets the conditions that were not asked about since the last lap.
func (s *stopwatches[Key]) lap() { s.last, s.next = s.next, map[Key]time.Time{} }

func (s *stopwatches[Key]) held(key Key) time.Duration {
	s.next[key] = cmp.Or(s.last[key], time.Now())
	return time.Since(s.next[key])
}

func (m *Member) govern() {
	for g := (governor{member: m}); m.ctx.Err() == nil; sleep(m.ctx, governInterval) {
		if _, leads := m.metadataShard().Serving(); !leads {
			g = governor{member: m}
			continue
		}
		trial := metadata.NewDraft(m.Image(), m.View())
		err := g.decide(trial)
		if err == nil && !trial.Empty() {
			ctx, cancel := context.WithTimeout(m.ctx, stepTimeout)
			_, err = m.commit(ctx, g.decide)
			cancel()
		}
		if err != nil {
			m.config.Logger.Debug("a change to the metadata is put off", "error", err)
		}
	}
}

func (g *governor) decide(draft *metadata.Draft) error {
	g.emptySince.lap()
	g.sealingSince.lap()
	if err := draft.Repair(g.internalFactor); err != nil {
		return err
	}
	moving := false
	for move := range draft.Image().Moves() {
		moving = true
		if move.Move.Phase == metadata.Sealing && g.sealingSince.held(keyOf(move)) > maxSealedTime {
			draft.RestartMove(move)
		}
	}
	g.removeWhatIsEmpty(draft)
	if !draft.Image().RebalanceDue {
		return nil
	}
	if !g.member.Settings().AutoPartitionRebalance {
		draft.ClearRebalanceDue()
		return nil
	}
	view := g.member.View()
	if moving || slices.ContainsFunc(draft.Image().Active(), func(broker *metadata.Broker) bool { return !view.Live(broker.ID) }) {
		return nil
	}
	draft.ClearRebalanceDue()
	return draft.Rebalance()
}

func (g *governor) internalFactor(topic string) int {
	if topic == metadata.TransactionTopic {
		return int(g.member.Settings().TransactionTopicReplicationFactor)
	}
	if topic == metadata.ShareStateTopic {
		return int(g.member.Settings().ShareTopicReplicationFactor)
	}
	return int(cmp.Or(g.member.Settings().OffsetsTopicReplicationFactor, internalFactor))
}

func (g *governor) removeWhatIsEmpty(draft *metadata.Draft) {
	image := draft.Image()
	for _, shard := range draft.EmptyShards() {
		draining := slices.ContainsFunc(shard.Replicas(), func(id int32) bool { return image.Broker(id).Draining })
		if g.emptySince.held(shard.ID) > emptyShardLinger || draining {
			draft.RemoveShard(shard.ID)
		}
	}
	for _, broker := range image.Brokers() {
		holds := func(shard *metadata.Shard) bool { return slices.Contains(shard.Replicas(), broker.ID) }
		if broker.Draining && !slices.ContainsFunc(draft.Image().Shards(), holds) && !slices.Contains(g.member.metadataShard().Voters(), broker.Identity()) {
			draft.Unregister(broker)
		}
	}
}
