package replication

import (
	"context"
	"errors"
	"io"

	"github.com/hashicorp/raft"
)

var errNoPeers = errors.New("this broker has no peers")

// transport carries one Raft instance's messages.
type transport struct {
	in    *instance
	inbox chan raft.RPC
}

func newTransport(in *instance) *transport { return &transport{in: in, inbox: make(chan raft.RPC)} }

// deliver hands a request to Raft's main loop and returns its answer.
func (t *transport) deliver(ctx context.Context, request any) (any, error) {
	answer := make(chan raft.RPCResponse, 1)
	select {
	case t.inbox <- raft.RPC{Command: request, RespChan: answer}:
		response := <-answer
		return response.Response, response.Error
	case <-ctx.Done():
		return nil, ctx.Err()
	}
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

func (*transport) AppendEntries(raft.ServerID, raft.ServerAddress, *raft.AppendEntriesRequest, *raft.AppendEntriesResponse) error {
	return errNoPeers
}

func (*transport) RequestVote(raft.ServerID, raft.ServerAddress, *raft.RequestVoteRequest, *raft.RequestVoteResponse) error {
	return errNoPeers
}

func (*transport) InstallSnapshot(raft.ServerID, raft.ServerAddress, *raft.InstallSnapshotRequest, *raft.InstallSnapshotResponse, io.Reader) error {
	return errNoPeers
}

func (*transport) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errNoPeers
}
