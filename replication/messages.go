package replication

import (
	"errors"

	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sillage-io/sillage/replication/peer"
)

var errMalformed = errors.New("a peer sent a malformed message")

// headerFrom is the header of a message that came from a peer, whose connection says who it is.
func headerFrom(id peer.Identity) raft.RPCHeader {
	name := []byte(id.String())
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: name, Addr: name}
}

// encodeAppend returns the parts of an AppendEntries request. The entries' data is not copied.
func encodeAppend(request *raft.AppendEntriesRequest) [][]byte {
	var head []byte
	for _, field := range []uint64{request.Term, request.PrevLogEntry, request.PrevLogTerm, request.LeaderCommitIndex} {
		head = kbin.AppendInt64(head, int64(field))
	}
	head = kbin.AppendArrayLen(head, len(request.Entries))
	parts := make([][]byte, 1, 1+len(request.Entries))
	for _, entry := range request.Entries {
		head = kbin.AppendInt32(kbin.AppendInt8(kbin.AppendInt64(head, int64(entry.Term)), int8(entry.Type)), int32(len(entry.Data)))
		parts = append(parts, entry.Data)
	}
	parts[0] = head
	return parts
}

func decodeAppend(payload []byte) (*raft.AppendEntriesRequest, error) {
	r := kbin.Reader{Src: payload}
	request := &raft.AppendEntriesRequest{
		Term: uint64(r.Int64()), PrevLogEntry: uint64(r.Int64()), PrevLogTerm: uint64(r.Int64()), LeaderCommitIndex: uint64(r.Int64()),
	}
	count := int(r.Int32())
	if count < 0 || count > groupCommitEntries {
		return nil, errMalformed
	}
	sizes := make([]int, count)
	for i := range sizes {
		entry := &raft.Log{Index: request.PrevLogEntry + 1 + uint64(i), Term: uint64(r.Int64()), Type: raft.LogType(r.Int8())}
		if sizes[i] = int(r.Int32()); sizes[i] < 0 || entry.Type > raft.LogConfiguration {
			return nil, errMalformed
		}
		request.Entries = append(request.Entries, entry)
	}
	for i, size := range sizes {
		request.Entries[i].Data = r.Span(size)
	}
	if !r.Ok() || len(r.Src) > 0 {
		return nil, errMalformed
	}
	return request, nil
}

// appendAnswer is Raft's answer, and whether the follower has stopped applying entries.
type appendAnswer struct {
	raft.AppendEntriesResponse
	stalled bool
}

func (a appendAnswer) encode() []byte {
	encoded := kbin.AppendInt64(kbin.AppendInt64(nil, int64(a.Term)), int64(a.LastLog))
	return kbin.AppendBool(kbin.AppendBool(kbin.AppendBool(encoded, a.Success), a.NoRetryBackoff), a.stalled)
}

func decodeAppendAnswer(payload []byte) (appendAnswer, error) {
	r := kbin.Reader{Src: payload}
	answer := appendAnswer{
		raft.AppendEntriesResponse{Term: uint64(r.Int64()), LastLog: uint64(r.Int64()), Success: r.Bool(), NoRetryBackoff: r.Bool()},
		r.Bool(),
	}
	return answer, r.Complete()
}

// ballot asks for a vote, or whether one would be given.
type ballot struct {
	Term      uint64 `json:"term"`
	LastIndex uint64 `json:"lastIndex"`
	LastTerm  uint64 `json:"lastTerm"`
	// Urgent overrides a voter's belief that it has a leader.
	Urgent bool `json:"urgent,omitempty"`
}

// verdict answers a ballot or a catchUpOrder.
type verdict struct {
	Term    uint64 `json:"term"`
	Granted bool   `json:"granted"`
}

// catchUpOrder tells a follower that the leader's journal no longer reaches back to it.
type catchUpOrder struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}
