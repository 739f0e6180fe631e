// Package replication runs shards: Raft groups on hashicorp/raft whose log is
// a short-lived journal, and whose snapshots are checkpoints of a state machine
// that keeps its own files.
//
// It is not offered to other programs.
package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

// ShardID names a shard. It is never reused.
type ShardID uint64

// ErrRemoved says that a shard was removed from this broker, by metadata later than the caller's.
var ErrRemoved = errors.New("the shard was removed")

const (
	removedKey  = "removed"
	shardsTable = "shard"
	// minCheckpointBytes is as far as a small file system lowers Limits.CheckpointBytes.
	minCheckpointBytes  = 1 << 20
	maxJournalFileBytes = 32 << 20
)

// Limits sizes a shard's journal. A zero field takes its default.
type Limits struct {
	// JournalFileBytes is the size of one journal file.
	JournalFileBytes int64
	// CheckpointBytes of journal since their last checkpoints, over all of a broker's shards, start the next ones.
	CheckpointBytes int64
	// TrailingBytes bounds the journal that is kept for a follower that is behind.
	TrailingBytes int64
	// CheckpointInterval is the longest that an applied entry waits for a checkpoint.
	CheckpointInterval time.Duration
}

func (l Limits) withDefaults(diskBytes int64) Limits {
	checkpointBytes := min(cmp.Or(l.CheckpointBytes, 1<<30), max(diskBytes/16, minCheckpointBytes))
	return Limits{
		JournalFileBytes:   cmp.Or(l.JournalFileBytes, min(checkpointBytes/4, maxJournalFileBytes)),
		CheckpointBytes:    checkpointBytes,
		TrailingBytes:      cmp.Or(l.TrailingBytes, 512<<20),
		CheckpointInterval: cmp.Or(l.CheckpointInterval, 30*time.Second),
	}
}

// Config is what a Host runs with.
type Config struct {
	Folder *storage.Folder
	Self   peer.Identity
	// Network is nil on a broker that has no peer port.
	Network *peer.Network
	Limits  Limits
	Logger  *slog.Logger
	// Changed is fired when a leader, the replicas in sync or a peer's standing may have changed.
	Changed *Signal
	// OnRefusal is called, and must not block, when a peer refuses this broker.
	OnRefusal func(*peer.Refusal)
	// OnFailure is called, and must not block, when a replica has stopped because its storage failed.
	OnFailure func(error)
	// OnSync, if set, hears how long each write of a journal took.
	OnSync func(time.Duration)
}

// Host holds one broker's replicas of shards, and keeps in touch with the other brokers.
type Host struct {
	config  Config
	changed *Signal
	disk    *storage.Disk
	// fullPeers counts the neighbours that say that their disks are full.
	fullPeers atomic.Int32

	mu         sync.RWMutex
	shards     map[ShardID]*Shard
	standing   Standing
	peers      []peer.Identity
	neighbours map[peer.Identity]*neighbour
	terms      map[ShardID]uint64 // the highest that any peer has claimed

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// NewHost returns a host that runs no shard yet.
func NewHost(config Config) *Host {
	config.Limits = config.Limits.withDefaults(config.Folder.Disk.Usage().TotalBytes)
	h := &Host{
		config: config, disk: config.Folder.Disk, changed: cmp.Or(config.Changed, new(Signal)),
		shards: map[ShardID]*Shard{}, neighbours: map[peer.Identity]*neighbour{}, terms: map[ShardID]uint64{},
	}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	if config.Network != nil {
		h.handlePeers(config.Network)
		h.running.Go(h.watch)
	}
	return h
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

// StateDir is where in a data folder a shard's Machine keeps its files.
func StateDir(dataDir string, id ShardID) string {
	return filepath.Join(dataDir, storage.ShardsFolder, strconv.FormatUint(uint64(id), 10), "state")
}

func (h *Host) dir(id ShardID) string { return filepath.Dir(h.stateDir(id)) }

func (h *Host) stateDir(id ShardID) string { return StateDir(h.config.Folder.Path, id) }

func (h *Host) table(id ShardID) storage.Table {
	return h.config.Folder.Table(shardsTable).Sub(strconv.FormatUint(uint64(id), 10))
}

// Start recovers a shard from the data folder, or makes it, and runs it. Founders are its first
// voters; any other replica waits to be added. newMachine gets the places for the shard's state.
func (h *Host) Start(id ShardID, founders []peer.Identity, newMachine func(dir string, table storage.Table) Machine) (*Shard, error) {
	if removed, err := h.table(id).Get(removedKey); removed != nil || err != nil {
		return nil, cmp.Or(err, ErrRemoved)
	}
	shard, err := openShard(h, id, founders, newMachine)
	if err != nil {
		return nil, fmt.Errorf("shard %d: %w", id, err)
	}
	h.mu.Lock()
	h.shards[id] = shard
	h.mu.Unlock()
	h.changed.Fire()
	return shard, nil
}

// Stored returns the shards that have files in the data folder.
func (h *Host) Stored() ([]ShardID, error) {
	names, err := h.config.Folder.FS.List(filepath.Join(h.config.Folder.Path, storage.ShardsFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var ids []ShardID
	for _, name := range names {
		if id, err := strconv.ParseUint(name, 10, 64); err == nil {
			ids = append(ids, ShardID(id))
		}
	}
	return ids, nil
}

// Remove stops a shard and deletes its data, for good: starting it afterwards gives ErrRemoved.
// removeFiles deletes the files of its machine.
func (h *Host) Remove(id ShardID, removeFiles func(dir string) error) error {
	h.mu.Lock()
	shard := h.shards[id]
	delete(h.shards, id)
	delete(h.terms, id)
	h.mu.Unlock()
	if shard != nil {
		if err := shard.close(false); err != nil {
			return err
		}
	}
	table := h.table(id)
	batch := table.NewBatch()
	batch.Clear(table)
	batch.Put(table, removedKey, []byte{formatVersion})
	if err := batch.Commit(); err != nil {
		return err
	}
	if err := removeFiles(h.stateDir(id)); err != nil {
		return err
	}
	return h.config.Folder.FS.RemoveAll(h.dir(id))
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
	h.cancel()
	h.running.Wait()
	return errors.Join(errs...)
}
