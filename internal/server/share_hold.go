package server

import (
	"sync"
	"time"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/share"
)

// sharePartitions are the deliveries that some session holds. Only those are in memory.
type sharePartitions struct {
	mu    sync.Mutex
	byKey map[share.Key]*sharePartition
}

// A shareHold is one session's use of a sharePartition.
type shareHold struct {
	partition *sharePartition
	wake      *replication.Signal
	// ready is the load or check that must end before the session is given records.
	ready *shareSave
}

// holdShare returns a hold on a partition that this broker leads, and loads it if need be.
func (s *Server) holdShare(groupID string, replica cluster.Replica, wake *replication.Signal) (*shareHold, error) {
	all := &s.shares.partitions
	key := share.Key{Group: groupID, Topic: replica.ID().Topic, Partition: replica.ID().Index}
	all.mu.Lock()
	defer all.mu.Unlock()
	p := all.byKey[key]
	if p != nil {
		if p.replica.LeaderEpoch > replica.LeaderEpoch {
			return nil, errShareFenced
		}
		if _, err := p.failed(); err != nil || !p.isOf(replica) {
			p.close()
			p = nil
		}
	}
	if p == nil {
		loading := newShareSave()
		p = &sharePartition{server: s, key: key, replica: replica, holds: map[*shareHold]struct{}{}, latest: loading}
		replica.Watch(p)
		if !s.shares.work.start(func() { p.load(loading) }) {
			p.close()
			return nil, errShareFenced
		}
		all.byKey[key] = p
	}
	hold := &shareHold{partition: p, wake: wake}
	p.holdsMu.Lock()
	p.holds[hold] = struct{}{}
	p.holdsMu.Unlock()
	hold.ready = p.check()
	return hold, nil
}

// hasLocks reports whether the member has records out.
func (h *shareHold) hasLocks(member string) bool {
	p := h.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure == nil && p.delivery != nil && p.delivery.Holds(member)
}

// release gives up the member's records at once. The partition stays until that has been saved,
// or a new load could overtake the save.
func (h *shareHold) release(member string) {
	p, s := h.partition, h.partition.server
	save, err := p.change(s.groupSettings(p.key.Group), func(d *share.Delivery, _ time.Time, rules share.Rules) error {
		d.ReleaseAll(member, rules)
		return nil
	})
	if err != nil || !s.shares.work.start(func() { <-save.done; h.drop() }) {
		h.drop()
	}
}

func (h *shareHold) drop() {
	p, all := h.partition, &h.partition.server.shares.partitions
	all.mu.Lock()
	defer all.mu.Unlock()
	p.holdsMu.Lock()
	delete(p.holds, h)
	unused := len(p.holds) == 0
	p.holdsMu.Unlock()
	if unused {
		p.close()
		if all.byKey[p.key] == p {
			delete(all.byKey, p.key)
		}
	}
}

// backgroundWork is goroutines that may be started at any time until close.
type backgroundWork struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

func (b *backgroundWork) start(work func()) (started bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.running.Go(work)
	}
	return !b.closed
}

func (b *backgroundWork) close() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.running.Wait()
}
