package replication

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	// maxAppendBytes bounds the entries of one request, unless the first is larger.
	maxAppendBytes = 8 << 20
	// callTimeout ends a call to a peer that is up and does not answer.
	callTimeout = 30 * time.Second
)

// transport sends one Raft instance's messages, one at a time to each follower.
// Entries gather while a request is out, so a follower syncs once for many.
type transport struct {
	in    *instance
	inbox chan raft.RPC
}

func newTransport(in *instance) *transport { return &transport{in: in, inbox: make(chan raft.RPC)} }

// deliver hands a request to Raft's main loop and returns its answer.
func (t *transport) deliver(request any) (any, error) {
	answer := make(chan raft.RPCResponse, 1)
	select {
	case t.inbox <- raft.RPC{Command: request, RespChan: answer}:
	case <-t.in.ctx.Done():
		return nil, raft.ErrRaftShutdown
	}
	response := <-answer
	if appended, isAppend := response.Response.(*raft.AppendEntriesResponse); isAppend && appended.Success {
		t.in.shard.backlog.await(math.MaxUint64) // A deposed leader may have just vouched for its own entries.
	}
	if t.in.shard.failed.Load() {
		return nil, errFailed
	}
	return response.Response, response.Error
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

func (t *transport) LocalAddr() raft.ServerAddress {
	return raft.ServerAddress(t.in.shard.host.config.Self.String())
}

func (*transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

func (*transport) DecodePeer(address []byte) raft.ServerAddress { return raft.ServerAddress(address) }

// SetHeartbeatHandler does nothing: Raft's fast path can raise the term under a leader.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

// call makes one attempt.
func (t *transport) call(timeout time.Duration, send func(context.Context, *peer.Network) error) error {
	<-t.in.started
	network := t.in.shard.host.config.Network
	if network == nil || t.in.shard.failed.Load() {
		return errFailed
	}
	ctx, cancel := context.WithTimeout(t.in.ctx, timeout)
	defer cancel()
	return send(ctx, network)
}

// persist repeats attempt for as long as it makes sense. Raft would back off for up to ten seconds on an error.
func (t *transport) persist(to peer.Identity, term uint64, attempt func(context.Context, *peer.Network) error) error {
	shard := t.in.shard
	for {
		changed := shard.host.changed.Next()
		err := errors.New("the peer is down")
		if !shard.host.Down(to) {
			if err = t.call(callTimeout, attempt); err == nil {
				return nil
			}
		}
		shard.noteProgress(term, to, func(p *Progress) { p.inSync = false })
		isMember := slices.ContainsFunc(shard.Members(), func(member Member) bool { return member.Identity == to })
		if !isMember || t.in.ctx.Err() != nil || !t.in.leadsIn(term) {
			return err
		}
		select {
		case <-changed:
		case <-time.After(redialInterval):
		}
	}
}

func (s *Shard) noteProgress(term uint64, of peer.Identity, edit func(*Progress)) {
	if s.followers.update(term, of, edit) {
		s.host.changed.Fire()
	}
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0
}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	shard, to := t.in.shard, peer.ParseIdentity(string(id))
	if err := shard.loadEntries(request); err != nil {
		return err
	}
	request.LeaderCommitIndex = shard.backlog.capAtSynced(request.LeaderCommitIndex)
	var answer appendAnswer
	send := func(ctx context.Context, network *peer.Network) error {
		encoded, err := network.Call(ctx, to, peer.AppendEntries, uint64(shard.id), encodeAppend(request)...)
		if err == nil {
			answer, err = decodeAppendAnswer(encoded)
			*response = answer.AppendEntriesResponse
		}
		return err
	}
	if isHeartbeat(request) {
		return t.call(silenceTimeout, send)
	}
	if shard.followers.get(request.Term, to).justHeard(request) {
		*response = raft.AppendEntriesResponse{Term: request.Term, Success: true}
		return nil
	}
	_, last := shard.journal.Bounds()
	shard.noteProgress(request.Term, to, func(p *Progress) { p.aim(last, time.Now()) })
	if err := t.persist(to, request.Term, send); err != nil || !answer.Success {
		return err
	}
	shard.noteProgress(request.Term, to, func(p *Progress) {
		p.reach(request.PrevLogEntry+uint64(len(request.Entries)), answer.stalled, time.Now())
		p.commitIndex = request.LeaderCommitIndex
	})
	if len(request.Entries) > 0 {
		shard.uncache()
	}
	return nil
}

// loadEntries fills in the entries' data, and cuts the request to size. Raft reads back how many were sent.
func (s *Shard) loadEntries(request *raft.AppendEntriesRequest) error {
	size := 0
	for i, entry := range request.Entries {
		data, err := s.journal.Data(entry)
		if err != nil {
			// A damaged entry that was applied leaves the journal at the next checkpoint, which the follower then copies.
			if outlived := errors.Is(err, storage.ErrCorrupt) && entry.Index <= s.appliedIndex.Load(); !outlived && !errors.Is(err, raft.ErrLogNotFound) {
				s.fail(err)
			}
			return err
		}
		if size += len(data); size > maxAppendBytes && i > 0 {
			request.Entries = request.Entries[:i]
			break
		}
		entry.Data = data
	}
	return nil
}

func (t *transport) ask(id raft.ServerID, method peer.Method, request any) (answer verdict, err error) {
	err = t.call(electionTimeout, func(ctx context.Context, network *peer.Network) error {
		answer, err = peer.CallJSON[verdict](ctx, network, peer.ParseIdentity(string(id)), method, uint64(t.in.shard.id), request)
		return err
	})
	return answer, err
}

func (t *transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	answer, err := t.ask(id, peer.RequestVote, ballot{request.Term, request.LastLogIndex, request.LastLogTerm, request.LeadershipTransfer})
	response.Term, response.Granted = answer.Term, answer.Granted
	return err
}

func (t *transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	answer, err := t.ask(id, peer.RequestPreVote, ballot{Term: request.Term, LastIndex: request.LastLogIndex, LastTerm: request.LastLogTerm})
	response.Term, response.Granted = answer.Term, answer.Granted
	return err
}

func (t *transport) TimeoutNow(id raft.ServerID, _ raft.ServerAddress, _ *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	_, err := t.ask(id, peer.TimeoutNow, ballot{Term: t.in.shard.Term()})
	return err
}

// InstallSnapshot sends no data: it tells the follower to pull a checkpoint, and waits until it has.
func (t *transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, _ io.Reader) error {
	to := peer.ParseIdentity(string(id))
	return t.persist(to, request.Term, func(ctx context.Context, network *peer.Network) error {
		answer, err := peer.CallJSON[verdict](ctx, network, to, peer.CatchUp, uint64(t.in.shard.id), catchUpOrder{request.Term, request.LastLogIndex})
		if err == nil && !answer.Granted && answer.Term <= request.Term {
			return errors.New("the follower is still catching up")
		}
		response.Term, response.Success = answer.Term, answer.Granted
		return err
	})
}
