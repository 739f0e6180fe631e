package replication

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
)

func (h *Host) handlePeers(network *peer.Network) {
	peer.HandleJSON(network, peer.Heartbeat, h.answerHeartbeat)
	network.Handle(peer.AppendEntries, forShard(h, (*Shard).receiveAppend))
	peer.HandleJSON(network, peer.RequestVote, forShard(h, (*Shard).receiveVote))
	peer.HandleJSON(network, peer.RequestPreVote, forShard(h, (*Shard).receivePreVote))
	peer.HandleJSON(network, peer.TimeoutNow, forShard(h, (*Shard).receiveTimeoutNow))
	peer.HandleJSON(network, peer.CatchUp, forShard(h, (*Shard).receiveCatchUp))
	peer.HandleJSON(network, peer.ExportCheckpoint, forShard(h, (*Shard).export))
	network.Handle(peer.ReadCheckpoint, forShard(h, (*Shard).readExported))
}

func forShard[Request, Answer any](h *Host, handle func(*Shard, context.Context, peer.Identity, Request) (Answer, error)) func(context.Context, peer.Identity, uint64, Request) (Answer, error) {
	return func(ctx context.Context, from peer.Identity, id uint64, request Request) (none Answer, _ error) {
		shard := h.Shard(ShardID(id))
		if shard == nil || shard.failed.Load() {
			return none, fmt.Errorf("shard %d is not running on node %d", id, h.config.Self.Node)
		}
		return handle(shard, ctx, from, request)
	}
}

func (s *Shard) receiveAppend(ctx context.Context, from peer.Identity, payload []byte) ([]byte, error) {
	request, err := decodeAppend(payload)
	if err != nil {
		return nil, err
	}
	request.RPCHeader = headerFrom(from)
	in := s.instance.Load()
	if isHeartbeat(request) && request.Term == in.raft.CurrentTerm() {
		// This answer only keeps the leader's lease, so it need not wait behind a sync.
		if in.heartbeatWaiting.CompareAndSwap(false, true) {
			go func() {
				defer in.heartbeatWaiting.Store(false)
				_, _ = in.transport.deliver(request)
			}()
		}
		return appendAnswer{AppendEntriesResponse: raft.AppendEntriesResponse{Term: request.Term, Success: true}}.encode(), nil
	}
	if err := s.awaitRoomFor(ctx, request, len(payload)); err != nil {
		return nil, err
	}
	// Raft would commit up to the end of this replica's log, which past the request may not be the leader's.
	request.LeaderCommitIndex = min(request.LeaderCommitIndex, request.PrevLogEntry+uint64(len(request.Entries)))
	// What the checkpoint covers is committed, so it matches, although the journal may no longer show that.
	if covered := s.checkpoint.Load().Index; request.PrevLogEntry <= covered {
		request.Entries = request.Entries[min(covered-request.PrevLogEntry, uint64(len(request.Entries))):]
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
	}
	response, err := in.transport.deliver(request)
	if err != nil {
		return nil, err
	}
	return appendAnswer{*response.(*raft.AppendEntriesResponse), s.stalled.Load()}.encode(), nil
}

func (s *Shard) receiveVote(_ context.Context, from peer.Identity, asked ballot) (verdict, error) {
	// Without an ID, Raft also votes for a replica whose promotion this one has yet to hear of.
	header := headerFrom(from)
	header.ID = nil
	response, err := s.instance.Load().transport.deliver(&raft.RequestVoteRequest{
		RPCHeader: header, Term: asked.Term, LastLogIndex: asked.LastIndex, LastLogTerm: asked.LastTerm, LeadershipTransfer: asked.Urgent,
	})
	if err != nil {
		return verdict{}, err
	}
	s.host.changed.Fire()
	vote := response.(*raft.RequestVoteResponse)
	return verdict{vote.Term, vote.Granted}, nil
}

func (s *Shard) receivePreVote(_ context.Context, from peer.Identity, asked ballot) (verdict, error) {
	response, err := s.instance.Load().transport.deliver(&raft.RequestPreVoteRequest{
		RPCHeader: headerFrom(from), Term: asked.Term, LastLogIndex: asked.LastIndex, LastLogTerm: asked.LastTerm,
	})
	if err != nil {
		return verdict{}, err
	}
	vote := response.(*raft.RequestPreVoteResponse)
	return verdict{vote.Term, vote.Granted}, nil
}

func (s *Shard) receiveTimeoutNow(_ context.Context, _ peer.Identity, asked ballot) (verdict, error) {
	if asked.Term != s.Term() || s.stalled.Load() || !slices.Contains(s.Voters(), s.host.config.Self) {
		return verdict{}, errors.New("this replica cannot take over")
	}
	s.instance.Load().campaign()
	return verdict{asked.Term, true}, nil
}
