package replication

import (
	"fmt"

	"github.com/sillage-io/sillage/storage"
)

// formatVersion opens the records that this package stores.
const formatVersion = 1

const votesKey = "votes"

// The keys that Raft uses in its stable store.
const (
	raftTermKey      = "CurrentTerm"
	raftVoteTermKey  = "LastVoteTerm"
	raftCandidateKey = "LastVoteCand"
)

// votes is Raft's stable store. Raft gives a vote in two calls; they are stored as one.
type votes struct {
	shard  *Shard
	stored struct {
		Term      uint64 `json:"term"`
		VoteTerm  uint64 `json:"voteTerm"`
		Candidate string `json:"candidate"`
	}
	nextVoteTerm uint64
}

func loadVotes(s *Shard) (*votes, error) {
	v := &votes{shard: s}
	return v, s.table.GetJSON(votesKey, formatVersion, &v.stored)
}

func (v *votes) GetUint64(key []byte) (uint64, error) {
	if string(key) == raftVoteTermKey {
		return v.stored.VoteTerm, nil
	}
	// A founder's first entry and a copied checkpoint each bring a term that no call has stored.
	// So do the entries of a sole voter whose database was repaired.
	_, lastTerm := v.shard.lastEntry()
	return max(v.stored.Term, v.shard.checkpoint.Load().Term, lastTerm, 1), nil
}

func (v *votes) Get([]byte) ([]byte, error) {
	if v.stored.Candidate == "" {
		return nil, nil
	}
	return []byte(v.stored.Candidate), nil
}

func (v *votes) SetUint64(key []byte, term uint64) error {
	switch string(key) {
	case raftVoteTermKey:
		v.nextVoteTerm = term
	case raftTermKey:
		if term != v.stored.Term {
			v.stored.Term = term
			_ = v.store() // Raft would panic on an error, and the failed replica reaches no peer.
		}
	default:
		return fmt.Errorf("unknown Raft key %q", key)
	}
	return nil
}

func (v *votes) Set(key, candidate []byte) error {
	if string(key) != raftCandidateKey {
		return fmt.Errorf("unknown Raft key %q", key)
	}
	v.stored.VoteTerm, v.stored.Candidate = v.nextVoteTerm, string(candidate)
	return v.store()
}

func (v *votes) store() error {
	if v.shard.failed.Load() {
		return errFailed
	}
	err := v.shard.table.Put(votesKey, storage.EncodeJSON(formatVersion, v.stored))
	if err != nil {
		v.shard.fail(err)
	}
	return err
}
