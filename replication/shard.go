package replication

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/journal"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const journalCacheBytes = 32 << 20

// Machine is the state that a shard replicates. Load, Apply, HasUnneededFiles and Capture run one at a time.
type Machine interface {
	// Load replaces the state with the last checkpoint.
	Load() error
	// Apply applies a committed entry, whose bytes it must not change. An error stops the replica,
	// except storage.ErrNotHere, after which it copies the state from another.
	Apply(term uint64, entry []byte) (result any, err error)
	// HasUnneededFiles reports whether a checkpoint would free disk space.
	HasUnneededFiles() bool
	// Capture notes what has changed since the last call. The function that it returns
	// runs later, beside Apply: it syncs files and adds the changes to a checkpoint's batch.
	Capture() (func(*storage.Batch) error, error)
	// Sweep removes the files that committed checkpoints have given up.
	Sweep() error
	// ReadFile returns a part of one of the machine's files, for another replica.
	ReadFile(name string, position int64, length int) ([]byte, error)
	// Pull makes durable the files behind another replica's checkpoint, harming nothing that its
	// own checkpoint covers. It returns the rows to store in place of its own. Apply does not run meanwhile.
	Pull(rows []storage.Row, read func(name string, position int64, length int) ([]byte, error)) ([]storage.Row, error)
}

// Shard is this broker's replica of one Raft group.
// Lock order: checkpointing, then applying.
type Shard struct {
	host    *Host
	id      ShardID
	logger  *slog.Logger
	table   storage.Table
	journal *journal.Journal
	backlog backlog
	machine Machine

	instance atomic.Pointer[instance]
	failed   atomic.Bool

	appendTicks     atomic.Int64 // 0 unless the journal is being written
	followers       followers
	leases          leases
	leaderlessSince time.Time
	stoodAt         time.Time
	rivals          map[peer.Identity]rivalry

	stalled   atomic.Bool
	catchUpTo atomic.Uint64
	leader    atomic.Pointer[peer.Identity] // who last told this replica to catch up

	applying      sync.Mutex
	appliedIndex  atomic.Uint64
	wantsSweep    atomic.Bool
	captured      []func(*storage.Batch) error // in order, not yet committed
	checkpointing sync.Mutex
	closed        bool
	swept         *checkpoint
	checkpoint    atomic.Pointer[checkpoint]
	checkpointed  Signal
	checkpointNow chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func openShard(host *Host, id ShardID, founders []peer.Identity, newMachine func(string, storage.Table) Machine) (*Shard, error) {
	s := &Shard{
		host: host, id: id, table: host.table(id), logger: host.config.Logger.With("shard", uint64(id)),
		checkpointNow: make(chan struct{}, 1),
	}
	s.backlog.synced.L = &s.backlog.mu
	journalDir, stateDir := host.journalDir(id), host.stateDir(id)
	s.machine = newMachine(stateDir, s.machineTable())
	if err := errors.Join(s.loadCheckpoint(), s.machine.Load()); err != nil {
		return nil, err
	}
	if err := errors.Join(storage.FinishReplacing(host.config.Folder.FS, journalDir), s.checkJournalExists()); err != nil {
		return nil, err
	}
	if err := s.makeFolders(journalDir, stateDir); err != nil {
		return nil, err
	}
	limits := host.config.Limits
	var err error
	s.journal, err = journal.Open(journal.Options{
		FS: host.config.Folder.FS, Dir: journalDir, Logger: s.logger, FileBytes: limits.JournalFileBytes,
		SpareFiles: int(2 * limits.CheckpointBytes / limits.JournalFileBytes), CacheBytes: journalCacheBytes,
	}, s.checkpoint.Load().Index)
	if err != nil {
		return nil, err
	}
	if err = s.alignJournal(); err == nil {
		err = s.found(founders)
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	if err == nil {
		err = s.startInstance()
	}
	if err != nil {
		s.cancel()
		return nil, errors.Join(err, s.journal.Close())
	}
	s.running.Go(s.runCheckpoints)
	return s, nil
}

func (s *Shard) machineTable() storage.Table { return s.table.Sub("machine") }

func (s *Shard) makeFolders(journalDir, stateDir string) error {
	folder, dir := s.host.config.Folder, s.host.dir(s.id)
	err := errors.Join(folder.FS.MkdirAll(journalDir), folder.FS.MkdirAll(stateDir))
	for _, parent := range []string{dir, filepath.Dir(dir), folder.Path} {
		if err == nil {
			err = folder.FS.SyncDir(parent)
		}
	}
	return err
}

func (s *Shard) alignJournal() error {
	if outdated, err := s.checkJournal(); !outdated {
		return err
	}
	return s.journal.Reset()
}

// checkJournal checks that the journal continues the checkpoint. Only a
// checkpoint that was copied from another replica may leave it outdated.
func (s *Shard) checkJournal() (outdated bool, _ error) {
	at := s.checkpoint.Load()
	first, last := s.journal.Bounds()
	var shared raft.Log
	switch {
	case first == at.Index+1, last == 0 && at.Index == 0, s.journal.Follows(at.Index):
		return false, nil
	case s.journal.GetLog(at.Index, &shared) == nil && shared.Term == at.Term:
		return false, nil
	case at.Copied && first <= at.Index:
		return true, nil
	}
	return false, fmt.Errorf("%w: the journal in %s holds entries %d to %d, which do not continue the checkpoint at entry %d",
		storage.ErrCorrupt, s.host.dir(s.id), first, last, at.Index)
}

// found writes the first entry, which every founder derives alike from the list of founders.
// One with no incarnation was lost before the shard began, and has no vote.
func (s *Shard) found(founders []peer.Identity) error {
	if _, last := s.journal.Bounds(); last > 0 || s.checkpoint.Load().Index > 0 || !slices.Contains(founders, s.host.config.Self) {
		return nil
	}
	if votes, err := loadVotes(s); err != nil || votes.stored.Term > 0 {
		return cmp.Or(err, s.journalGone())
	}
	return s.appendVoters(1, 1, slices.DeleteFunc(slices.Clone(founders), func(founder peer.Identity) bool { return founder.Incarnation == "" }))
}

// ID names the shard.
func (s *Shard) ID() ShardID { return s.id }

// Machine returns the shard's state.
func (s *Shard) Machine() Machine { return s.machine }

// fail stops the replica for good: it never retries a write, skips an entry or answers a peer again.
func (s *Shard) fail(err error) {
	if !s.failed.Swap(true) {
		s.host.config.OnFailure(fmt.Errorf("shard %d stopped: %w", s.id, err))
		s.checkpointed.Fire()
	}
}

func (s *Shard) close(checkpoint bool) error {
	s.cancel()
	s.running.Wait()
	s.instance.Load().drain()
	if checkpoint {
		s.Checkpoint()
	}
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	s.closed = true
	err := s.instance.Load().stop()
	s.check(s.journal.SyncWitness)
	return errors.Join(err, s.journal.Close())
}
