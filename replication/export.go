package replication

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	// leaseTime is how long after a reader's last request a checkpoint's files, and the journal after it, are kept.
	leaseTime = 20 * time.Second
	// MaxReadBytes bounds one read of a peer's file.
	MaxReadBytes = 1 << 20
)

// exported is a checkpoint without the bytes of its files.
type exported struct {
	Checkpoint checkpoint    `json:"checkpoint"`
	Rows       []storage.Row `json:"rows"`
}

// fileRead asks for a part of one of a machine's files.
type fileRead struct {
	Name     string `json:"name"`
	Position int64  `json:"position"`
	Length   int    `json:"length"`
}

type lease struct {
	index   uint64
	expires time.Time
}

// leases holds the checkpoint that each peer is copying.
type leases struct {
	mu   sync.Mutex
	held map[peer.Identity]lease
}

func (l *leases) grant(to peer.Identity, index uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[peer.Identity]lease{}
	}
	l.held[to] = lease{index, time.Now().Add(leaseTime)}
}

func (l *leases) renew(of peer.Identity) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held, ok := l.held[of]; ok {
		l.held[of] = lease{held.index, time.Now().Add(leaseTime)}
	}
}

func (l *leases) indexes() []uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.held, func(_ peer.Identity, held lease) bool { return time.Now().After(held.expires) })
	var indexes []uint64
	for _, held := range l.held {
		indexes = append(indexes, held.index)
	}
	return indexes
}

// export leases a checkpoint at or after index to a peer.
func (s *Shard) export(_ context.Context, to peer.Identity, index uint64) (exported, error) {
	if s.checkpoint.Load().Index < index {
		s.Checkpoint()
	}
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	at := s.checkpoint.Load()
	if at.Index < index || s.ctx.Err() != nil {
		return exported{}, fmt.Errorf("node %d has no checkpoint at entry %d yet", s.host.config.Self.Node, index)
	}
	s.leases.grant(to, at.Index)
	rows, err := s.machineTable().Rows()
	return exported{*at, rows}, err
}

func (s *Shard) readExported(_ context.Context, by peer.Identity, payload []byte) ([]byte, error) {
	s.leases.renew(by)
	return s.ServeRead(payload)
}

// ServeRead answers a request from ReadFrom.
func (s *Shard) ServeRead(payload []byte) ([]byte, error) {
	var read fileRead
	if json.Unmarshal(payload, &read) != nil || read.Length < 0 || read.Length > MaxReadBytes || read.Position < 0 {
		return nil, errMalformed
	}
	return s.machine.ReadFile(read.Name, read.Position, read.Length)
}

// Blame tells a peer that a file which was read from it is damaged. If that is lost, its own scrub finds out.
func (h *Host) Blame(ctx context.Context, source peer.Identity, shard ShardID, name string) {
	h.config.Logger.Warn("another broker's copy of a file is damaged, and is not used", "node", source.Node, "shard", uint64(shard), "file", name)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, _ = peer.CallJSON[struct{}](ctx, h.config.Network, source, peer.BlameFile, uint64(shard), name)
}

// ReadFrom returns a function that reads the files of a peer's replica of a shard.
func (h *Host) ReadFrom(ctx context.Context, source peer.Identity, method peer.Method, shard ShardID) func(name string, position int64, length int) ([]byte, error) {
	return func(name string, position int64, length int) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		request, _ := json.Marshal(fileRead{name, position, length})
		data, err := h.config.Network.Call(ctx, source, method, uint64(shard), request)
		if err == nil && len(data) != length {
			return nil, errMalformed
		}
		return data, err
	}
}
