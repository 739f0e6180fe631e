package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/share"
)

var errShareFenced = protocol.Errorf(kerr.NotLeaderForPartition, "The partition has a new leader, or the group's offsets were reset.")

// A sharePartition is one group's delivery from a partition, during one epoch of this broker's
// leadership. It runs ahead of its store: each change starts a save, which an acknowledgement
// waits for. If a save fails, the delivery is thrown away and the next fetch loads another.
//
// Locks are taken in this order: shareSession.mu, sharePartitions.mu, mu, the partition's, holdsMu.
type sharePartition struct {
	server  *Server
	key     share.Key
	replica cluster.Replica

	holdsMu sync.Mutex
	holds   map[*shareHold]struct{}

	mu       sync.Mutex
	delivery *share.Delivery // nil until loaded
	failure  error
	lease    share.Lease
	sequence int32
	expiry   *time.Timer
	// latest covers the delivery up to savedRevision. It is the load at first.
	latest        *shareSave
	savedRevision uint64
	// saving is set while a save is in flight, and queued while latest waits for its turn.
	saving, queued bool
}

// A shareSave is one write to the store. Its err is set before done is closed.
type shareSave struct {
	done chan struct{}
	err  error
}

func newShareSave() *shareSave { return &shareSave{done: make(chan struct{})} }

func (s *shareSave) wait(ctx context.Context) error {
	select {
	case <-s.done:
		return s.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func shareRules(group settings.Group) share.Rules {
	return share.Rules{
		LockDuration: group.ShareRecordLockDuration, DeliveryLimit: group.ShareDeliveryCountLimit,
		MaxLocks: int64(group.ShareMaxRecordLocks), RenewAllowed: group.ShareRenewEnabled,
	}
}

func (p *sharePartition) isOf(replica cluster.Replica) bool {
	return p.replica.Partition == replica.Partition && p.replica.LeaderEpoch == replica.LeaderEpoch
}

// Changed makes a partition.Watcher.
func (p *sharePartition) Changed(partition.ID) { p.wake() }

func (p *sharePartition) wake() {
	p.holdsMu.Lock()
	defer p.holdsMu.Unlock()
	for hold := range p.holds {
		hold.wake.Fire()
	}
}

func (p *sharePartition) load(loading *shareSave) {
	snapshot, err := p.loadSnapshot()
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		p.delivery, p.lease, p.sequence = share.Resume(snapshot.Progress), snapshot.Lease, snapshot.Sequence
	}
	p.finish(loading, err)
}

func (p *sharePartition) loadSnapshot() (share.Snapshot, error) {
	answer, err := p.ask(share.Load, share.Snapshot{LeaderEpoch: p.replica.LeaderEpoch})
	if err != nil {
		return share.Snapshot{}, err
	}
	snapshot := answer.Entries[0].Snapshot
	if snapshot.Start != share.NoStart {
		return snapshot, nil
	}
	// The start is saved before anything is delivered: a later leader would find a later "latest".
	if snapshot.Start, err = shareStart(p.replica, p.server.groupSettings(p.key.Group).ShareReset); err == nil {
		snapshot.Sequence++
		_, err = p.ask(share.Save, snapshot)
	}
	return snapshot, err
}

func shareStart(replica cluster.Replica, reset settings.OffsetReset) (int64, error) {
	start, end := replica.Bounds()
	if reset.Earliest {
		return start, nil
	}
	if reset.ByDuration {
		found, err := replica.FirstAtOrAfter(max(0, wallclock.Now().Add(-reset.Age).UnixMilli()))
		if err != nil || found.Offset >= 0 {
			return found.Offset, err
		}
	}
	return end, nil
}

// ask sends a request to the store. Its errors are those that share consumers retry after.
func (p *sharePartition) ask(action share.Action, snapshot share.Snapshot) (share.Answer, error) {
	answers, err := p.server.askShareStore(p.server.ctx, share.Request{Action: action, Key: p.key, Snapshot: snapshot})
	if err == nil {
		err = kerr.ErrorForCode(answers[0].ErrorCode)
	}
	switch {
	case err == nil:
		return answers[0], nil
	case errors.Is(err, kerr.FencedLeaderEpoch), errors.Is(err, kerr.FencedStateEpoch):
		err = errShareFenced
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		err = protocol.Errorf(kerr.UnknownTopicOrPartition, "No member of the group has subscribed to this partition.")
	case action == share.Load:
		err = protocol.Errorf(kerr.OffsetNotAvailable, "The group's progress could not be loaded: %v", err)
	default:
		err = protocol.Errorf(kerr.KafkaStorageError, "The group's progress may not have been saved: %v", err)
	}
	return share.Answer{}, err
}

// change runs op on the delivery, and returns the save that covers all that op did or saw.
func (p *sharePartition) change(group settings.Group, op func(d *share.Delivery, now time.Time, rules share.Rules) error) (*shareSave, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.failure != nil {
		return nil, p.failure
	}
	if p.delivery == nil {
		return nil, errNoShareLocks
	}
	now, rules := wallclock.Now(), shareRules(group)
	p.delivery.Expire(now, rules)
	err := op(p.delivery, now, rules)
	if p.delivery.Revision() != p.savedRevision {
		p.queueSave()
		p.wake()
	}
	if deadline, locked := p.delivery.Deadline(); locked && p.expiry == nil {
		p.expiry = time.AfterFunc(deadline.Sub(now), p.expire)
	} else if locked {
		p.expiry.Reset(deadline.Sub(now))
	}
	return p.latest, err
}

func (p *sharePartition) expire() {
	// change expires locks by itself. After a failure there are none to expire.
	_, _ = p.change(p.server.groupSettings(p.key.Group), func(*share.Delivery, time.Time, share.Rules) error { return nil })
}

// check returns a write that fails if the group's offsets have been reset since the load.
func (p *sharePartition) check() *shareSave {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.delivery != nil && p.failure == nil {
		p.queueSave()
	}
	return p.latest
}

func (p *sharePartition) queueSave() {
	p.savedRevision = p.delivery.Revision()
	if !p.queued {
		p.latest, p.queued = newShareSave(), true
	}
	if !p.saving {
		p.startSave()
	}
}

func (p *sharePartition) startSave() {
	save := p.latest
	p.sequence++
	p.saving, p.queued = true, false
	snapshot := share.Snapshot{Progress: p.delivery.Progress(), Lease: p.lease, Sequence: p.sequence}
	started := p.failure == nil && p.server.shares.work.start(func() {
		_, err := p.ask(share.Save, snapshot)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.finish(save, err)
	})
	if !started {
		p.finish(save, errShareFenced)
	}
}

// finish ends the load or a save, and starts the one that waits.
func (p *sharePartition) finish(save *shareSave, err error) {
	if err != nil {
		p.failLocked(err)
	}
	save.err, p.saving = err, false
	close(save.done)
	if p.queued {
		p.startSave()
	}
	p.wake()
}

// failed returns why the partition can no longer be used, and whether it ever could.
func (p *sharePartition) failed() (loaded bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.delivery != nil, p.failure
}

func (p *sharePartition) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failLocked(errShareFenced)
	p.wake()
}

func (p *sharePartition) failLocked(err error) {
	if p.failure != nil {
		return
	}
	p.failure = err
	p.replica.Unwatch(p)
	if p.expiry != nil {
		p.expiry.Stop()
	}
}
