package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
)

// Raft's own timeouts are long, so that a slow disk never costs a leader its
// place. Elections are quick all the same: when the heartbeats show that a
// majority of voters has no leader, the one with the best log stands at once.
const (
	// electionPatience is how long that voter waits for a voter that is up and has not agreed, or is standing itself.
	electionPatience = time.Second
	diskTimeout      = time.Minute
	watchInterval    = 100 * time.Millisecond
)

// candidacy is what a replica without a leader tells the others.
type candidacy struct {
	Term      uint64 `json:"term"`
	LastTerm  uint64 `json:"lastTerm"`
	LastIndex uint64 `json:"lastIndex"`
	Standing  bool   `json:"standing,omitempty"`
	// Unwilling replicas stand only when no willing one has as good a log.
	Unwilling bool `json:"unwilling,omitempty"`
}

func (c candidacy) compare(other candidacy) int {
	willing := func(c candidacy) int {
		if c.Unwilling {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(c.LastTerm, other.LastTerm), cmp.Compare(c.LastIndex, other.LastIndex), willing(c)-willing(other))
}

// claim says that this replica leads, if it does.
func (s *Shard) claim() (Leadership, bool) {
	in := s.instance.Load()
	term := in.raft.CurrentTerm()
	if !in.leadsIn(term) {
		return Leadership{}, false
	}
	return Leadership{Leader: s.host.config.Self.Node, Term: term, InSync: s.InSync()}, true
}

// candidacy describes this replica, if it has no leader that is running and knows that it leads.
func (s *Shard) candidacy() (candidacy, bool) {
	in := s.instance.Load()
	term := in.raft.CurrentTerm()
	state := in.raft.State()
	if state == raft.Leader || state == raft.Shutdown || s.failed.Load() {
		return candidacy{}, false
	}
	if _, leaderID := in.raft.LeaderWithID(); leaderID != "" && !s.leaderIsGone(peer.ParseIdentity(string(leaderID)), term) {
		return candidacy{}, false
	}
	own, _ := s.host.Standing(s.host.config.Self)
	lastIndex, lastTerm := s.lastEntry()
	return candidacy{term, lastTerm, lastIndex, state == raft.Candidate, own.Stopping || !own.Ready || s.stalled.Load()}, true
}

// HasLeader reports whether this replica leads, or hears from a leader.
func (s *Shard) HasLeader() bool {
	_, leader := s.instance.Load().raft.LeaderWithID()
	return leader != ""
}

func (s *Shard) leaderIsGone(leader peer.Identity, term uint64) bool {
	last, asked := s.host.heard(leader)
	if last == nil {
		return asked
	}
	said, leaderless := last.Leaderless[s.id]
	return leaderless && said.Term >= term && !said.Standing
}

func (s *Shard) lastEntry() (index, term uint64) {
	var last raft.Log
	if _, index := s.journal.Bounds(); s.journal.GetLog(index, &last) == nil {
		return last.Index, last.Term
	}
	at := s.checkpoint.Load()
	return at.Index, at.Term
}

// Outranks reports whether another replica is up, has no leader either, and has no entry that this one lacks.
func (s *Shard) Outranks(other peer.Identity) bool {
	own, leaderless := s.candidacy()
	last, _ := s.host.heard(other)
	if !leaderless || last == nil {
		return false
	}
	theirs, agrees := last.Leaderless[s.id]
	theirs.Unwilling = own.Unwilling
	return agrees && own.compare(theirs) >= 0
}

// watch keeps the heartbeats going, and starts the elections that they call for.
func (h *Host) watch() {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		changed := h.changed.Next()
		h.updateNeighbours()
		for _, shard := range h.Shards() {
			shard.considerStanding(time.Now())
		}
		select {
		case <-h.ctx.Done():
			return
		case <-changed:
		case <-ticker.C:
			for _, shard := range h.Shards() {
				shard.checkDiskAnswers()
			}
		}
	}
}

// checkDiskAnswers stops a replica whose disk hangs, which would otherwise lead for ever, as its heartbeats go on.
// It counts ticks, not time, so that a paused process does not blame its disk.
func (s *Shard) checkDiskAnswers() {
	if s.host.disk.Exhausted() && (!s.Elected() || len(s.Voters()) == 1) {
		return // It waits for space, and keeps no other replica from leading.
	}
	if ticks := s.appendTicks.Load(); ticks > 0 && s.appendTicks.CompareAndSwap(ticks, ticks+1) && time.Duration(ticks)*watchInterval > diskTimeout {
		s.fail(fmt.Errorf("a write to the journal has not ended after %s", diskTimeout))
	}
}

// considerStanding runs on the host's watch only.
func (s *Shard) considerStanding(now time.Time) {
	own, leaderless := s.candidacy()
	if leaderless == s.leaderlessSince.IsZero() {
		s.host.changed.Fire()
	}
	if !leaderless {
		s.leaderlessSince, s.stoodAt, s.rivals = time.Time{}, time.Time{}, nil
		return
	}
	if s.leaderlessSince.IsZero() {
		s.leaderlessSince = now
	}
	voters := s.Voters()
	s.noteRivals(voters, now)
	place := slices.Index(voters, s.host.config.Self)
	if place < 0 || own.Standing || now.Sub(s.stoodAt) < electionPatience || s.host.Leadership(s.id).Leader >= 0 {
		return
	}
	agreed, unanimous := 1, true
	for i, voter := range voters {
		last, asked := s.host.heard(voter)
		if i == place || last == nil {
			unanimous = unanimous && (i == place || asked)
			continue
		}
		theirs, agrees := last.Leaderless[s.id]
		unanimous = unanimous && agrees && !theirs.Standing
		if !agrees {
			continue
		}
		agreed++
		// A better voter that is stuck in a failed election is freed by this one's higher term.
		// One that has just begun must be left to win, or the two would depose each other for ever.
		rival, standing := s.rivals[voter]
		stuck := standing && rival.term == theirs.Term && now.Sub(rival.since) >= electionPatience
		if order := cmp.Or(theirs.compare(own), place-i); order > 0 && !stuck {
			return
		}
	}
	if agreed > len(voters)/2 && (unanimous || now.Sub(s.leaderlessSince) >= electionPatience) {
		s.stoodAt = now
		s.host.running.Go(s.instance.Load().campaign)
	}
}

// rivalry is another voter's election, as the heartbeats show it.
type rivalry struct {
	term  uint64
	since time.Time
}

func (s *Shard) noteRivals(voters []peer.Identity, now time.Time) {
	rivals := map[peer.Identity]rivalry{}
	for _, voter := range voters {
		if last, _ := s.host.heard(voter); last != nil && last.Leaderless[s.id].Standing {
			rival, known := s.rivals[voter]
			if term := last.Leaderless[s.id].Term; !known || rival.term != term {
				rival = rivalry{term, now}
			}
			rivals[voter] = rival
		}
	}
	s.rivals = rivals
}

// ErrNoSuccessor says that no candidate could take over.
var ErrNoSuccessor = errors.New("no other voter is up to date")

// HandOver makes the first of candidates that is an up-to-date voter the leader. Writes in flight end first,
// so that no client is left in doubt about one.
func (s *Shard) HandOver(ctx context.Context, candidates []int32) error {
	in := s.instance.Load()
	successor, found := s.successor(candidates)
	if !found {
		return ErrNoSuccessor
	}
	if !in.handingOver.CompareAndSwap(false, true) {
		return raft.ErrLeadershipTransferInProgress
	}
	defer s.host.changed.Fire()
	defer in.handingOver.Store(false)
	if _, err := in.barrier().Wait(ctx); err != nil && !s.stalled.Load() {
		return err
	}
	done := make(chan error, 1)
	transfer := in.raft.LeadershipTransferToServer(raft.ServerID(successor.String()), raft.ServerAddress(successor.String()))
	go func() { done <- transfer.Error() }()
	select {
	case err := <-done:
		return err
	case <-in.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Shard) successor(candidates []int32) (peer.Identity, bool) {
	voters, inSync := s.Voters(), s.InSync()
	for _, node := range candidates {
		for _, voter := range voters {
			standing, _ := s.host.Standing(voter)
			if voter.Node == node && voter != s.host.config.Self && slices.Contains(inSync, node) && !standing.Stopping {
				return voter, true
			}
		}
	}
	return peer.Identity{}, false
}
