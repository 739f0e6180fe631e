package replication

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
)

// Member is a replica in a shard's Raft configuration.
type Member struct {
	peer.Identity
	Voter bool `json:"voter"`
}

func membersOf(configuration raft.Configuration) []Member {
	members := make([]Member, len(configuration.Servers))
	for i, server := range configuration.Servers {
		members[i] = Member{peer.ParseIdentity(string(server.ID)), server.Suffrage == raft.Voter}
	}
	return members
}

func configurationOf(members []Member) raft.Configuration {
	var configuration raft.Configuration
	for _, member := range members {
		server := raft.Server{ID: raft.ServerID(member.String()), Address: raft.ServerAddress(member.String()), Suffrage: raft.Nonvoter}
		if member.Voter {
			server.Suffrage = raft.Voter
		}
		configuration.Servers = append(configuration.Servers, server)
	}
	return configuration
}

// Members returns the latest configuration that this replica knows, committed or not.
func (s *Shard) Members() []Member {
	return membersOf(s.instance.Load().raft.GetConfiguration().Configuration())
}

// Voters returns the members that vote.
func (s *Shard) Voters() []peer.Identity {
	var voters []peer.Identity
	for _, member := range s.Members() {
		if member.Voter {
			voters = append(voters, member.Identity)
		}
	}
	return voters
}

// StepTowards makes the next change, on the leader, that brings the members to wanted, with at most maxVoters of them voting.
// A replica joins without a vote and gets one once it has caught up. It reports whether it changed anything.
func (s *Shard) StepTowards(ctx context.Context, wanted []Member, maxVoters int) bool {
	members, self := s.Members(), s.host.config.Self
	find := func(in []Member, id peer.Identity) (Member, bool) {
		if i := slices.IndexFunc(in, func(member Member) bool { return member.Identity == id }); i >= 0 {
			return in[i], true
		}
		return Member{}, false
	}
	in := s.instance.Load()
	var ready []peer.Identity
	for _, member := range members {
		target, kept := find(wanted, member.Identity)
		switch {
		case kept && target.Voter && !member.Voter && s.caughtUp(member.Identity):
			ready = append(ready, member.Identity)
		case kept && (target.Voter || !member.Voter), member.Voter && !s.canSpare(member.Identity):
		case member.Identity == self:
			return s.HandOver(ctx, s.InSync()) == nil
		case kept:
			return in.changeMembers(ctx, in.raft.DemoteVoter(raft.ServerID(member.String()), 0, raftTimeout))
		default:
			return in.changeMembers(ctx, in.raft.RemoveServer(raft.ServerID(member.String()), 0, raftTimeout))
		}
	}
	for _, target := range wanted {
		if _, present := find(members, target.Identity); !present {
			return in.changeMembers(ctx, in.raft.AddNonvoter(raft.ServerID(target.String()), raft.ServerAddress(target.String()), 0, raftTimeout))
		}
	}
	// A voter that is to go does not count: it may be waiting for its successor.
	staying := slices.DeleteFunc(s.Voters(), func(voter peer.Identity) bool { return !slices.Contains(wanted, Member{voter, true}) })
	voters := len(staying)
	for _, voter := range slices.Backward(staying) {
		if voters > maxVoters && voter != self && s.canSpare(voter) {
			return in.changeMembers(ctx, in.raft.DemoteVoter(raft.ServerID(voter.String()), 0, raftTimeout))
		}
	}
	// An even number of voters tolerates no more failures than one fewer, so it is only passed through.
	if voters < maxVoters && len(ready) >= min(1+voters%2, maxVoters-voters) {
		return in.changeMembers(ctx, in.raft.AddVoter(raft.ServerID(ready[0].String()), raft.ServerAddress(ready[0].String()), 0, raftTimeout))
	}
	return false
}

// canSpare reports whether the other voters would have a majority that is caught up.
func (s *Shard) canSpare(voter peer.Identity) bool {
	others, caughtUp := 0, 0
	for _, other := range s.Voters() {
		if other != voter {
			others++
			if s.caughtUp(other) {
				caughtUp++
			}
		}
	}
	return caughtUp > others/2
}

func (in *instance) changeMembers(ctx context.Context, change raft.Future) bool {
	_, err := in.submit(0, func() raft.ApplyFuture { return noResponse{change} }).Wait(ctx)
	in.shard.host.changed.Fire()
	return err == nil
}

// GoAlone makes this replica the only voter, without the consent of the others. Its log becomes
// the truth, so it loses nothing only when this replica has every committed entry.
func (s *Shard) GoAlone(skipTerms uint64) {
	if s.stalled.Load() {
		return
	}
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	s.restart(func() error {
		index, _ := s.lastEntry()
		term := s.Term() + 1 + skipTerms
		votes, err := loadVotes(s)
		if err != nil {
			return err
		}
		votes.stored.Term = term
		if err := votes.store(); err != nil {
			return err
		}
		return s.appendVoters(index+1, term, []peer.Identity{s.host.config.Self})
	})
}

func (s *Shard) appendVoters(index, term uint64, voters []peer.Identity) error {
	var members []Member
	for _, voter := range voters {
		members = append(members, Member{Identity: voter, Voter: true})
	}
	return s.journal.Append([]*raft.Log{{Index: index, Term: term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(configurationOf(members))}})
}
