package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	tendInterval = 200 * time.Millisecond
	// preferredDelay is how long a preferred leader must have been in sync before it gets its shard back.
	preferredDelay    = 2 * time.Second
	maxMetadataVoters = 5
	// stepTimeout bounds one step of background work that needs other brokers.
	stepTimeout = 5 * time.Second
)

// tender looks after one shard on this broker: its members, its leader, the partitions that move into it, and compaction.
type tender struct {
	member *Member
	shard  *replication.Shard
	stop   func()

	preferredSince time.Time
	mover          *mover
}

func (m *Member) startTender(shard *replication.Shard) *tender {
	ctx, cancel := context.WithCancel(m.ctx)
	done := make(chan struct{})
	t := &tender{member: m, shard: shard, stop: func() { cancel(); <-done }}
	if shard.ID() != metadataShard {
		t.mover = newMover(m, shard)
	}
	m.running.Go(func() {
		defer close(done)
		t.run(ctx)
	})
	return t
}

func (t *tender) run(ctx context.Context) {
	if t.shard.ID() != metadataShard {
		var cleaning sync.WaitGroup
		cleaning.Go(func() { t.member.runCleaner(ctx, t.shard) })
		defer cleaning.Wait()
	}
	for ctx.Err() == nil {
		interval := tendInterval
		if t.mover != nil && t.mover.step(ctx) {
			interval = moveInterval
		}
		stepCtx, cancel := context.WithTimeout(ctx, stepTimeout)
		if _, leads := t.shard.Serving(); !leads {
			t.preferredSince = time.Time{}
			t.outliveLostVoters()
		} else if t.adjustMembers(stepCtx) {
			interval = 0
		} else {
			t.returnToPreferred(stepCtx)
		}
		cancel()
		sleep(ctx, interval)
	}
	if t.mover != nil {
		t.mover.stop()
	}
}

// wanted returns the members that image calls for, and how many may vote.
func (t *tender) wanted(image *metadata.Image) (wanted []replication.Member, maxVoters int) {
	if t.shard.ID() != metadataShard {
		placed := image.Shard(t.shard.ID())
		if placed == nil {
			return t.shard.Members(), len(t.shard.Voters())
		}
		for _, id := range placed.Replicas() {
			wanted = append(wanted, replication.Member{Identity: image.Broker(id).Identity(), Voter: true})
		}
		return wanted, len(wanted)
	}
	for _, broker := range image.Brokers() {
		wanted = append(wanted, replication.Member{Identity: broker.Identity(), Voter: !broker.Draining})
	}
	for _, member := range t.shard.Members() {
		retired := slices.ContainsFunc(image.Retired, func(id peer.Identity) bool { return id.Node == member.Node })
		if image.Broker(member.Node) == nil && !retired {
			wanted = append(wanted, member) // A founder that has yet to register.
		}
	}
	for _, member := range wanted {
		if member.Voter {
			maxVoters++
		}
	}
	return wanted, min((maxVoters-1)|1, maxMetadataVoters)
}

func (t *tender) adjustMembers(ctx context.Context) bool {
	wanted, maxVoters := t.wanted(t.member.Image())
	members := t.shard.Members()
	stranger := func(member replication.Member) bool {
		return !slices.ContainsFunc(wanted, func(other replication.Member) bool { return other.Identity == member.Identity })
	}
	if slices.ContainsFunc(members, stranger) {
		// With outdated metadata, a broker's new life would be removed for its old one.
		image, err := t.member.Sync(ctx)
		if err != nil {
			return false
		}
		wanted, maxVoters = t.wanted(image)
	}
	return t.shard.StepTowards(ctx, wanted, maxVoters)
}

func (t *tender) returnToPreferred(ctx context.Context) {
	m, view := t.member, t.member.View()
	placed := view.Shard(t.shard.ID())
	if placed == nil || !m.Settings().AutoLeaderRebalance {
		return
	}
	switch preferred := placed.Founders[0].Node; {
	case preferred == m.ID() || !view.Live(preferred) || !slices.Contains(t.shard.InSync(), preferred):
		t.preferredSince = time.Time{}
	case t.preferredSince.IsZero():
		t.preferredSince = time.Now()
	case time.Since(t.preferredSince) >= preferredDelay:
		t.preferredSince = time.Time{}
		_ = t.shard.HandOver(ctx, []int32{preferred}) // It is tried again after the same delay.
	}
}

// outliveLostVoters revives a shard of one or two voters that has lost one for good. Each of two voters
// has every committed entry, so nothing is lost; a sole voter that was restored from a copy is all there is.
func (t *tender) outliveLostVoters() {
	m, image := t.member, t.member.Image()
	voters := t.shard.Voters()
	if t.shard.ID() == metadataShard || len(voters) == 0 || len(voters) > 2 || !m.standing().Ready {
		return
	}
	others := slices.DeleteFunc(slices.Clone(voters), func(voter peer.Identity) bool { return voter == m.self })
	if len(others) != 1 || (len(voters) == 1 && others[0].Node != m.ID()) || !m.host.Down(others[0]) {
		return
	}
	if len(voters) == 1 && m.identity.get().hasLost(t.shard.ID()) {
		return // Only an operator may give up acknowledged records.
	}
	gone := func(image *metadata.Image) bool {
		broker := image.Broker(others[0].Node)
		own, placed := image.Broker(m.ID()), image.Shard(t.shard.ID())
		// A third replica may have been given a vote, and entries, since this one last heard.
		if placed == nil || slices.ContainsFunc(placed.Replicas(), func(id int32) bool {
			return id != m.ID() && id != others[0].Node && !t.shard.Outranks(image.Broker(id).Identity())
		}) {
			return false
		}
		return own != nil && own.Identity() == m.self && broker != nil && (broker.Identity() != others[0] || (broker.Draining && !own.Draining))
	}
	if !gone(image) {
		return
	}
	ctx, cancel := context.WithTimeout(m.ctx, stepTimeout)
	defer cancel()
	if image, err := m.Sync(ctx); err == nil && gone(image) && slices.Equal(voters, t.shard.Voters()) {
		m.config.Logger.Warn("going on without a voter that is gone for good", "shard", uint64(t.shard.ID()), "node", others[0].Node)
		t.shard.GoAlone(metadata.RecoveryTermGap)
	}
}

// HandOver gives the shards that this broker leads to others, as far as it can within ctx, and takes no more.
// It returns once the new leaders are known, so that the last answers can name them.
func (m *Member) HandOver(ctx context.Context) {
	m.host.Announce(func(standing *replication.Standing) { standing.Stopping = true })
	var handing sync.WaitGroup
	for _, shard := range m.host.Shards() {
		handing.Go(func() {
			for ctx.Err() == nil && m.Err() == nil && shard.Elected() {
				var candidates []int32
				if placed := m.Image().Shard(shard.ID()); placed != nil {
					candidates = placed.Replicas()
				}
				switch err := shard.HandOver(ctx, append(candidates, shard.InSync()...)); {
				case errors.Is(err, replication.ErrNoSuccessor):
					return
				case err == nil:
					_ = m.awaitBriefly(ctx, time.Second, func() bool { return m.host.Leadership(shard.ID()).Leader != NoBroker })
				default:
					sleep(ctx, reconcileRetry)
				}
			}
		})
	}
	handing.Wait()
}
