// Package replication runs shards: Raft groups on hashicorp/raft whose log is
// a short-lived journal, and whose snapshots are checkpoints of a state machine
// that keeps its own files.
//
// It is not offered to other programs.
package replication

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

// ShardID names a shard. It is never reused.
type ShardID uint64

// Limits sizes a shard's journal. A zero field takes its default.
type Limits struct {
	// JournalFileBytes is the size of one journal file.
	JournalFileBytes int64
	// CheckpointBytes of journal since the last checkpoint start the next one.
	CheckpointBytes int64
	// JournalCapBytes of journal since the last checkpoint hold proposals back.
	JournalCapBytes int64
	// TrailingBytes bounds the journal that is kept for a follower that is behind.
	TrailingBytes int64
	// CheckpointInterval is the longest that an applied entry waits for a checkpoint.
	CheckpointInterval time.Duration
}

func (l Limits) withDefaults() Limits {
	return Limits{
		JournalFileBytes:   cmp.Or(l.JournalFileBytes, 32<<20),
		CheckpointBytes:    cmp.Or(l.CheckpointBytes, 128<<20),
		JournalCapBytes:    cmp.Or(l.JournalCapBytes, 512<<20),
		TrailingBytes:      cmp.Or(l.TrailingBytes, 512<<20),
		CheckpointInterval: cmp.Or(l.CheckpointInterval, 30*time.Second),
	}
}

// Config is what a Host runs with.
type Config struct {
	Folder *storage.Folder
	Self   peer.Identity
	Limits Limits
	Logger *slog.Logger
	// OnChange is called, and must not block, when a shard's leader or replicas in sync may have changed.
	OnChange func()
	// OnFailure is called, and must not block, when a replica has stopped because its storage failed.
	OnFailure func(error)
}

// Host holds one broker's replicas of shards.
type Host struct {
	config Config

	mu     sync.RWMutex
	shards map[ShardID]*Shard
}

// NewHost returns a host that runs no shard yet.
func NewHost(config Config) *Host {
	config.Limits = config.Limits.withDefaults()
	return &Host{config: config, shards: map[ShardID]*Shard{}}
}

// Shard returns a running shard, or nil.
func (h *Host) Shard(id ShardID) *Shard {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.shards[id]
}

// Shards returns the running shards in the order of their ids.
func (h *Host) Shards() []*Shard {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return slices.SortedFunc(maps.Values(h.shards), func(a, b *Shard) int { return cmp.Compare(a.id, b.id) })
}

func (h *Host) dir(id ShardID) string {
	return filepath.Join(h.config.Folder.Path, storage.ShardsFolder, strconv.FormatUint(uint64(id), 10))
}

func (h *Host) table(id ShardID) storage.Table {
	return h.config.Folder.Table("shard").Sub(strconv.FormatUint(uint64(id), 10))
}

// Start recovers a shard from the data folder, or makes it, and runs it. Founders are its first
// voters; any other replica waits to be added. newMachine gets the places for the shard's state.
func (h *Host) Start(id ShardID, founders []peer.Identity, newMachine func(dir string, table storage.Table) Machine) (*Shard, error) {
	shard, err := openShard(h, id, founders, newMachine)
	if err != nil {
		return nil, fmt.Errorf("shard %d: %w", id, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.shards[id] = shard
	return shard, nil
}

// Close checkpoints and stops every shard.
func (h *Host) Close() error {
	shards := h.Shards()
	errs := make([]error, len(shards))
	var closing sync.WaitGroup
	for i, shard := range shards {
		closing.Go(func() { errs[i] = shard.close(true) })
	}
	closing.Wait()
	return errors.Join(errs...)
}
