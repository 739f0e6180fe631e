package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	// quickPass is how short a pass of copying must be for writes to be stopped during the last one.
	quickPass    = 500 * time.Millisecond
	passInterval = 100 * time.Millisecond
)

type arrivalStage int32

const (
	copying arrivalStage = iota
	nearlyCopied
	arrived
)

// arrival copies one partition to this broker's replica of the shard that it moves to.
type arrival struct {
	member    *Member
	set       *partition.Set
	partition *partition.Partition
	cancel    context.CancelFunc

	// badSources counts the replicas that failed to give a sound file, so that the next gets its turn.
	badSources int

	stage       atomic.Int32
	copiedBytes atomic.Int64
}

func (a *arrival) run(ctx context.Context) {
	files := a.set.Receive(a.partition)
	for succeeded := time.Now(); ctx.Err() == nil && a.member.Err() == nil; {
		began := time.Now()
		done, err := a.pass(ctx, files)
		switch {
		case done:
			a.stage.Store(int32(arrived))
			return
		case err == nil && time.Since(began) < quickPass:
			a.stage.Store(int32(nearlyCopied))
		default:
			a.stage.Store(int32(copying))
		}
		if err == nil {
			succeeded = time.Now()
		} else if time.Since(succeeded) >= waitLogInterval && ctx.Err() == nil {
			a.member.config.Logger.Warn("cannot copy a moving partition", "partition", a.partition.ID().String(), "error", err)
			succeeded = time.Now()
		}
		if a.sealing() {
			sleep(ctx, moveInterval)
		} else {
			_ = a.member.awaitBriefly(ctx, passInterval, a.sealing)
		}
	}
}

// placed returns the partition's metadata while this move is on.
func (a *arrival) placed(image *metadata.Image) (metadata.Partition, bool) {
	placed, found := image.Partition(a.partition.ID().Topic, a.partition.ID().Index)
	return placed, found && placed.Move != nil && placed.Move.Generation == a.partition.Generation()
}

func (a *arrival) sealing() bool {
	placed, moving := a.placed(a.member.Image())
	return moving && placed.Move.Phase != metadata.Copying
}

// pass stops the broker when its own disk fails: a sync that failed could succeed next time, with the bytes gone.
func (a *arrival) pass(ctx context.Context, files *partition.Arrival) (done bool, err error) {
	var sourceErr error
	defer func() {
		if err != nil && sourceErr == nil && a.set.Get(a.partition.ID()) == a.partition {
			a.member.failStorage(err)
		}
	}()
	if sealed, err := a.set.Arrived(a.partition); sealed != nil || err != nil {
		return err == nil, err
	}
	exported, source, sourceErr := a.source(ctx, files)
	if sourceErr != nil {
		return false, sourceErr
	}
	done, err = files.Pass(exported, func(name string, position int64, length int) (data []byte, _ error) {
		if sourceErr = a.throttle(ctx, length); sourceErr != nil {
			return nil, sourceErr
		}
		if disk := a.member.config.Folder.Disk; !disk.Fits(int64(length)) || disk.Full() {
			sourceErr = errNoRoomToCopy
			return nil, sourceErr
		}
		if a.copiedBytes.Load() > 0 {
			a.member.holdPoint("copying")
		}
		if data, sourceErr = source.Read(name, position, length); sourceErr != nil {
			a.badSources++
		}
		a.copiedBytes.Add(int64(len(data)))
		return data, sourceErr
	})
	if damaged, ok := errors.AsType[*storage.DamagedSourceError](err); ok {
		a.badSources, sourceErr = a.badSources+1, err
		source.Blame(damaged.Name)
	}
	return done, err
}

// source prefers this broker's own replica of the shard that the partition leaves, then the leader's, then the others in sync.
func (a *arrival) source(ctx context.Context, files *partition.Arrival) (exported []byte, source log.Peer, err error) {
	m, image := a.member, a.member.Image()
	placed, moving := a.placed(image)
	if !moving {
		return nil, source, errors.New("the move is not in this broker's metadata")
	}
	leadership, key := m.host.Leadership(placed.Shard), moveKey{a.partition.ID(), placed.Generation}
	var candidates []int32
	for _, id := range slices.Concat([]int32{m.ID(), leadership.Leader}, leadership.InSync) {
		if (id == leadership.Leader || slices.Contains(leadership.InSync, id)) && image.Broker(id) != nil && !slices.Contains(candidates, id) {
			candidates = append(candidates, id)
		}
	}
	if len(candidates) == 0 {
		return nil, source, errors.New("the shard that it leaves has no leader")
	}
	chosen := image.Broker(candidates[a.badSources%len(candidates)]).Identity()
	if chosen.Node == m.ID() {
		set, leaving, err := m.leaving(placed.Shard, key)
		if err != nil {
			return nil, source, err
		}
		return leaving.Export(), log.Peer{Read: set.ReadFile, Blame: set.Suspect}, files.Link(set, leaving, func(bytes int) error {
			return cmp.Or(a.throttle(ctx, min(bytes, replication.MaxReadBytes)), ctx.Err())
		})
	}
	exported, err = m.exportFrom(ctx, chosen, placed.Shard, key)
	return exported, m.peerReplica(ctx, chosen, placed.Shard), err
}

func (m *Member) peerReplica(ctx context.Context, other peer.Identity, shard replication.ShardID) log.Peer {
	return log.Peer{Read: m.host.ReadFrom(ctx, other, peer.ReadPartition, shard), Blame: func(name string) { m.host.Blame(ctx, other, shard, name) }}
}

func (m *Member) leaving(from replication.ShardID, key moveKey) (*partition.Set, *partition.Partition, error) {
	if shard := m.host.Shard(from); shard != nil && from != metadataShard {
		if p := partitionsOf(shard).Get(key.ID); p != nil && p.Generation() == key.Generation && !p.Arriving() {
			return partitionsOf(shard), p, nil
		}
	}
	return nil, nil, errors.New("the partition is not open on the broker that was asked")
}

// throttle holds all of this broker's copying to the rate that is set, except while a partition's writes wait for it.
func (a *arrival) throttle(ctx context.Context, bytes int) error {
	limiter := a.member.moveRate
	for !a.sealing() {
		limiter.SetLimit(rate.Limit(a.member.Settings().MoveBytesPerSecond))
		if takeOrPause(ctx, limiter, bytes) {
			break
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// takeOrPause takes bytes from a limiter, or else waits a little. Short waits let a new rate, or a reason to stop, take effect at once.
func takeOrPause(ctx context.Context, limiter *rate.Limiter, bytes int) (taken bool) {
	if limiter.AllowN(time.Now(), bytes) {
		return true
	}
	missing := float64(bytes) - limiter.Tokens()
	sleep(ctx, min(time.Duration(missing/float64(limiter.Limit())*float64(time.Second))+time.Millisecond, passInterval))
	return false
}

// ArrivingBytes returns how much this broker has copied of a partition that is moving to it, if it has begun.
func (m *Member) ArrivingBytes(moving metadata.Moving) (int64, bool) {
	t := m.tender(moving.Move.Target)
	if t == nil {
		return 0, false
	}
	t.mover.mu.Lock()
	defer t.mover.mu.Unlock()
	if running := t.mover.arrivals[keyOf(moving)]; running != nil {
		return running.copiedBytes.Load(), true
	}
	return 0, false
}
