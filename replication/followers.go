package replication

import (
	"math"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
)

const (
	// A follower is in sync from when it is less than joinLag behind the leader until it is maxLag behind.
	joinLag = time.Second
	maxLag  = 10 * time.Second
	// repeatInterval is how often a follower is sent a request that tells it nothing new.
	repeatInterval = 250 * time.Millisecond
)

// Progress is how far a follower has come, as its leader sees it.
type Progress struct {
	Index uint64 `json:"index"`
	// HeardAt is its last answer; CaughtUpAt is the latest time at which the leader had no more than it has now.
	HeardAt    time.Time `json:"heardAt"`
	CaughtUpAt time.Time `json:"caughtUpAt"`

	inSync      bool
	commitIndex uint64 // that it was last told
	goal        uint64 // the leader's last index at goalAt
	goalAt      time.Time
}

// followers is a leader's knowledge of the other replicas, for one term.
type followers struct {
	mu       sync.Mutex
	term     uint64
	progress map[peer.Identity]Progress
}

// update changes a follower's progress, and reports whether that moved it in or out of sync.
func (f *followers) update(term uint64, id peer.Identity, edit func(*Progress)) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if term < f.term {
		return false
	}
	if term > f.term {
		f.term, f.progress = term, map[peer.Identity]Progress{}
	}
	progress := f.progress[id]
	before := progress.inSync
	edit(&progress)
	f.progress[id] = progress
	return progress.inSync != before
}

func (f *followers) get(term uint64, id peer.Identity) Progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	if term != f.term {
		return Progress{}
	}
	return f.progress[id]
}

// aim notes where the leader's log ends as a request is sent, unless the follower has yet to reach an earlier note.
func (p *Progress) aim(leaderIndex uint64, now time.Time) {
	if p.goalAt.IsZero() {
		p.goal, p.goalAt = leaderIndex, now
	}
}

func (p *Progress) reach(index uint64, stalled bool, now time.Time) {
	p.Index, p.HeardAt = index, now
	if index >= p.goal && !p.goalAt.IsZero() {
		p.CaughtUpAt, p.goalAt = p.goalAt, time.Time{}
	}
	lag := now.Sub(p.CaughtUpAt)
	p.inSync = !stalled && (lag < joinLag || p.inSync && lag < maxLag)
}

// justHeard reports whether request repeats the last one. On a quiet shard Raft makes one every commitTimeout.
func (p Progress) justHeard(request *raft.AppendEntriesRequest) bool {
	return len(request.Entries) == 0 && request.PrevLogEntry == p.Index && request.LeaderCommitIndex == p.commitIndex &&
		p.inSync && time.Since(p.HeardAt) < repeatInterval
}

// Progress returns how far a member has come. Only the leader knows.
func (s *Shard) Progress(id peer.Identity) Progress {
	if id == s.host.config.Self {
		index, _ := s.lastEntry()
		return Progress{Index: index, HeardAt: time.Now(), CaughtUpAt: time.Now(), inSync: true}
	}
	return s.followers.get(s.Term(), id)
}

// caughtUp reports, on the leader, whether a member is running and has nearly every entry.
func (s *Shard) caughtUp(id peer.Identity) bool {
	progress := s.Progress(id)
	return progress.inSync && time.Since(progress.CaughtUpAt) < maxLag && !s.host.Down(id)
}

// InSync returns, on the leader, the voters that are caught up.
func (s *Shard) InSync() []int32 {
	var inSync []int32
	for _, voter := range s.Voters() {
		if s.caughtUp(voter) {
			inSync = append(inSync, voter.Node)
		}
	}
	return inSync
}

// slowestFollower returns the lowest index that a follower who counts has reached.
func (s *Shard) slowestFollower(counts func(peer.Identity, Progress) bool) uint64 {
	slowest := uint64(math.MaxUint64)
	if !s.Elected() {
		return slowest
	}
	for _, member := range s.Members() {
		if member.Identity != s.host.config.Self {
			if progress := s.Progress(member.Identity); counts(member.Identity, progress) {
				slowest = min(slowest, progress.Index)
			}
		}
	}
	return slowest
}

// uncache frees the entries that have been applied here and sent to every follower that is up.
func (s *Shard) uncache() {
	s.journal.Uncache(min(s.appliedIndex.Load(), s.slowestFollower(func(id peer.Identity, _ Progress) bool { return !s.host.Down(id) })))
}

// neededFrom returns the first entry that the journal must keep: for recovery,
// and within TrailingBytes for followers that are behind or are copying a checkpoint.
func (s *Shard) neededFrom() uint64 {
	within := func(index uint64) bool { return s.journal.BytesAfter(index) <= s.host.trailingBytes() }
	needed := min(s.checkpoint.Load().Index, s.slowestFollower(func(_ peer.Identity, progress Progress) bool { return within(progress.Index) }))
	for _, leased := range s.leases.indexes() {
		if within(leased) {
			needed = min(needed, leased)
		}
	}
	return needed
}
