package replication

import (
	"slices"
	"sync"

	"github.com/hashicorp/raft"
)

// backlogGroupBytes bounds a group, so that the first of many entries is applied while the next are synced.
const backlogGroupBytes = 4 << 20

// backlog holds a leader's entries that Raft takes to be stored while the journal has yet to sync them.
// So the leader's disk works beside its followers', and Raft's one loop waits for it only at a barrier or a change of members.
//
// Raft then counts the leader towards a majority too early. Nothing may come of that: an entry
// is not applied, nor called committed to a follower, nor vouched for to a later leader, before it is synced here.
type backlog struct {
	mu      sync.Mutex
	synced  sync.Cond
	entries []*raft.Log // consecutive; not empty while they are being written
}

// storeLater queues entries for the journal. The limits on proposals bound the queue.
func (s *Shard) storeLater(entries []*raft.Log) {
	b := &s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.entries) == 0 {
		go s.writeBacklog()
	}
	b.entries = append(b.entries, entries...)
}

func (s *Shard) writeBacklog() {
	b := &s.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.entries) > 0 {
		count := 0
		for bytes := 0; count < len(b.entries) && bytes < backlogGroupBytes; count++ {
			bytes += len(b.entries[count].Data)
		}
		group := b.entries[:count]
		b.mu.Unlock()
		_ = s.store(group) // A failure has stopped the replica before anyone wakes.
		b.mu.Lock()
		b.entries = slices.Delete(b.entries, 0, count)
		b.synced.Broadcast()
	}
}

// await returns once the entries through index have been synced, or writing them has failed.
func (b *backlog) await(index uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.entries) > 0 && b.entries[0].Index <= index {
		b.synced.Wait()
	}
}

// get looks for an entry. One that is not here is in the journal by now, if it is anywhere.
func (b *backlog) get(index uint64, out *raft.Log) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.entries) == 0 || index < b.entries[0].Index || index-b.entries[0].Index >= uint64(len(b.entries)) {
		return false
	}
	*out = *b.entries[index-b.entries[0].Index]
	return true
}

// capAtSynced lowers index to the last entry before those that wait.
func (b *backlog) capAtSynced(index uint64) uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.entries) > 0 {
		return min(index, b.entries[0].Index-1)
	}
	return index
}
