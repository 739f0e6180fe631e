package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	moveInterval = 25 * time.Millisecond
	// maxActiveMoves bounds the partitions that move into one shard at a time.
	maxActiveMoves = 32
)

// moveKey names one move of one partition.
type moveKey struct {
	ID         partition.ID `json:"id"`
	Generation uint64       `json:"generation"`
}

func keyOf(moving metadata.Moving) moveKey {
	return moveKey{partition.ID{Topic: moving.Topic.ID, Index: moving.Index}, moving.Move.Generation}
}

// mover brings partitions into one shard. Every replica copies them; the leader also takes each move to its next phase.
// All that it needs is in the metadata and the shard, so any leader can take over at any step.
type mover struct {
	member *Member
	shard  *replication.Shard

	revision uint64
	active   []metadata.Moving

	mu       sync.Mutex
	arrivals map[moveKey]*arrival
	copying  sync.WaitGroup
}

func newMover(m *Member, shard *replication.Shard) *mover {
	return &mover{member: m, shard: shard, arrivals: map[moveKey]*arrival{}}
}

// step reports whether any move is under way.
func (v *mover) step(ctx context.Context) bool {
	if image := v.member.Image(); image.Revision != v.revision {
		v.revision, v.active = image.Revision, nil
		for moving := range image.Moves() {
			if moving.Move.Target == v.shard.ID() {
				v.active = append(v.active, moving)
			}
		}
		slices.SortStableFunc(v.active, func(a, b metadata.Moving) int { return cmp.Compare(a.Move.Generation, b.Move.Generation) })
		v.active = slices.Clone(v.active[:min(len(v.active), maxActiveMoves)])
	}
	v.updateArrivals(ctx)
	if _, leads := v.shard.Serving(); leads && len(v.active) > 0 {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		v.advance(ctx)
	}
	return len(v.active) > 0
}

// held returns the shard's partition for a move, arriving or adopted, or nil.
func (v *mover) held(key moveKey) *partition.Partition {
	if p := partitionsOf(v.shard).Get(key.ID); p != nil && p.Generation() == key.Generation {
		return p
	}
	return nil
}

func (v *mover) updateArrivals(ctx context.Context) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, running := range v.arrivals {
		if v.held(key) != running.partition {
			running.cancel()
			delete(v.arrivals, key)
		}
	}
	for _, moving := range v.active {
		key := keyOf(moving)
		if p := v.held(key); p != nil && p.Arriving() && v.arrivals[key] == nil {
			ctx, cancel := context.WithCancel(ctx)
			started := &arrival{member: v.member, set: partitionsOf(v.shard), partition: p, cancel: cancel}
			v.arrivals[key] = started
			v.copying.Go(func() { started.run(ctx) })
		}
	}
}

func (v *mover) stop() { v.copying.Wait() }

// arrivalReport is how far one replica has copied one partition.
type arrivalReport struct {
	Move  moveKey      `json:"move"`
	Stage arrivalStage `json:"stage"`
}

func (v *mover) reports() []arrivalReport {
	v.mu.Lock()
	defer v.mu.Unlock()
	var reports []arrivalReport
	for key, running := range v.arrivals {
		reports = append(reports, arrivalReport{key, arrivalStage(running.stage.Load())})
	}
	return reports
}

// reached returns, for each move, the stage of the slowest replica that is up, provided that a majority is.
func (v *mover) reached(ctx context.Context) map[moveKey]arrivalStage {
	m, image := v.member, v.member.Image()
	placed := image.Shard(v.shard.ID())
	if placed == nil {
		return nil
	}
	slowest, answers, up := map[moveKey]arrivalStage{}, map[moveKey]int{}, 0
	for _, id := range placed.Replicas() {
		var reports []arrivalReport
		switch replica := image.Broker(id).Identity(); {
		case replica == m.self:
			reports = v.reports()
		case m.host.Down(replica):
			continue
		default: // No answer holds every move back, as an empty one does.
			reports, _ = peer.CallJSON[[]arrivalReport](ctx, m.network, replica, peer.ListArrivals, uint64(placed.ID), nil)
		}
		up++
		for _, report := range reports {
			if answers[report.Move]++; answers[report.Move] == 1 || report.Stage < slowest[report.Move] {
				slowest[report.Move] = report.Stage
			}
		}
	}
	for key, count := range answers {
		if count < up || up <= len(placed.Founders)/2 {
			delete(slowest, key)
		}
	}
	return slowest
}

func (v *mover) advance(ctx context.Context) {
	reached := v.reached(ctx)
	var steps []func(*metadata.Draft)
	var adoptions []partition.Adoption
	for _, moving := range v.active {
		key, phase := keyOf(moving), moving.Move.Phase
		switch p := v.held(key); {
		case p == nil:
		case phase == metadata.Copying && reached[key] >= nearlyCopied:
			v.member.holdPoint("copied")
			steps = append(steps, func(draft *metadata.Draft) { draft.SealMove(moving) })
		case phase == metadata.Sealing && reached[key] == arrived:
			v.member.holdPoint("sealed")
			steps = append(steps, func(draft *metadata.Draft) { draft.ProceedWithMove(moving) })
		case phase == metadata.Proceeding && !p.Arriving():
			v.member.holdPoint("adopted")
			steps = append(steps, func(draft *metadata.Draft) { draft.FinishMove(moving, p.Epoch(0)) })
		case phase == metadata.Proceeding:
			if sealed, _ := partitionsOf(v.shard).Arrived(p); sealed != nil { // The arrival reports a failure to read it.
				adoptions = append(adoptions, partition.Adoption{ID: key.ID, Generation: key.Generation, LeaderEpoch: moving.Move.LeaderEpoch, Sealed: sealed})
			}
		}
	}
	if len(adoptions) > 0 {
		v.member.holdPoint("proceeding")
		v.member.applies(v.shard, partition.AdoptEntry(v.revision, adoptions))
	}
	if len(steps) > 0 {
		_, _ = v.member.commit(ctx, func(draft *metadata.Draft) error { // What fails is tried again.
			for _, step := range steps {
				step(draft)
			}
			return nil
		})
	}
}
