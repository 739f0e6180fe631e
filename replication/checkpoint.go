package replication

import (
	"errors"
	"io"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/storage"
)

const (
	checkpointKey = "checkpoint"
	// checkpointTick is how often a shard looks for work that no write has prompted.
	checkpointTick = time.Second
)

// ErrNotApplying refuses a change to the machine of a replica that is catching up or has stopped.
var ErrNotApplying = errors.New("the replica is not applying entries")

// checkpoint is the place in the Raft log that the machine's stored state has reached.
type checkpoint struct {
	Index        uint64   `json:"index"`
	Term         uint64   `json:"term"`
	Members      []Member `json:"members"`
	MembersIndex uint64   `json:"membersIndex"`
	// Copied says that the state came from another replica, so the journal need not reach it.
	Copied bool `json:"copied,omitempty"`
}

func (s *Shard) loadCheckpoint() error {
	var stored checkpoint
	err := s.table.GetJSON(checkpointKey, formatVersion, &stored)
	s.checkpoint.Store(&stored)
	s.appliedIndex.Store(stored.Index)
	return err
}

// AppliedIndex is the last entry that the machine has been given.
func (s *Shard) AppliedIndex() uint64 { return s.appliedIndex.Load() }

// UncheckpointedBytes is how much of the journals a start after a crash would replay.
func (h *Host) UncheckpointedBytes() (total int64) {
	for _, shard := range h.Shards() {
		total += shard.uncheckpointedBytes()
	}
	return total
}

func (s *Shard) uncheckpointedBytes() int64 { return s.journal.BytesAfter(s.checkpoint.Load().Index) }

// checkpointBytes is this shard's share of Limits.CheckpointBytes. At twice as much, proposals wait.
func (s *Shard) checkpointBytes() int64 {
	s.host.mu.RLock()
	defer s.host.mu.RUnlock()
	// The journal and its copy in the segments must both fit.
	allShards := min(s.host.config.Limits.CheckpointBytes, s.host.disk.SpareBytes()/4)
	// One of the shards is the metadata's, which writes next to nothing.
	return max(allShards/int64(max(len(s.host.shards)-1, 1)), s.host.journalFileBytes())
}

func (s *Shard) requestCheckpoint() {
	select {
	case s.checkpointNow <- struct{}{}:
	default:
	}
}

func (s *Shard) runCheckpoints() {
	limits := s.host.config.Limits
	ticker := time.NewTicker(min(checkpointTick, limits.CheckpointInterval))
	defer ticker.Stop()
	for last, pending := time.Now(), int64(0); ; {
		lull := false
		select {
		case <-s.ctx.Done():
			return
		case <-s.checkpointNow:
		case <-ticker.C:
			// A lull after a burst is the cheapest time for a checkpoint.
			before := pending
			pending = s.uncheckpointedBytes()
			lull = before >= limits.JournalFileBytes && pending-before < limits.JournalFileBytes/4
		}
		s.catchUp()
		s.journal.SetFileBytes(s.journalFileBytes())
		s.tidy()
		s.check(s.journal.SyncWitness)
		overdue := time.Since(last) >= limits.CheckpointInterval
		if overdue && s.uncheckpointedBytes() < limits.JournalFileBytes || s.host.disk.SpareBytes() < limits.CheckpointBytes {
			s.check(s.journal.Shrink)
		}
		if overdue || lull || s.wantsSweep.Load() || s.journal.DamagedBefore() > 0 || s.uncheckpointedBytes() >= s.checkpointBytes() {
			s.Checkpoint()
			last, pending = time.Now(), 0
		}
	}
}

// check runs a step that needs working storage, and stops the replica when it fails.
func (s *Shard) check(step func() error) {
	if !s.failed.Load() {
		if err := step(); err != nil {
			s.fail(err)
		}
	}
}

// Checkpoint stores the state as far as it has been applied, unless Raft is changing leaders or members.
func (s *Shard) Checkpoint() {
	if s.stalled.Load() {
		return
	}
	s.checkpointing.Lock()
	if !s.closed && (s.uncheckpointedBytes() > 0 || s.appliedIndex.Load() > s.checkpoint.Load().Index) {
		// A failure of storage has stopped the replica by now. Any other passes by itself.
		if err := s.instance.Load().raft.Snapshot().Error(); err != nil {
			s.logger.Debug("checkpoint put off", "error", err)
		}
	}
	if !s.closed {
		s.check(s.storeAmendments)
	}
	s.checkpointing.Unlock()
	s.tidy()
}

// Amend runs, between two entries, a change to the machine that is this replica's own affair.
// A checkpoint soon stores it, even if no entry follows.
func (s *Shard) Amend(change func() error) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	if s.failed.Load() || s.stalled.Load() {
		return ErrNotApplying
	}
	err := change()
	if err == nil {
		s.wantsSweep.Store(true)
	}
	return err
}

// storeAmendments stores the checkpoint anew when only Amend has changed the machine, for which Raft takes no snapshot.
func (s *Shard) storeAmendments() (err error) {
	at := *s.checkpoint.Load()
	s.applying.Lock()
	amended := !s.stalled.Load() && s.appliedIndex.Load() <= at.Index && (s.wantsSweep.Load() || len(s.captured) > 0)
	if amended {
		err = s.capture()
	}
	s.applying.Unlock()
	if !amended || err != nil {
		return err
	}
	return s.storeCheckpoint(&at)
}

// capture keeps the machine's changes for the next checkpoint that commits. The caller holds s.applying.
func (s *Shard) capture() error {
	captured, err := s.machine.Capture()
	if err == nil {
		s.captured = append(s.captured, captured)
		s.wantsSweep.Store(false)
	}
	return err
}

// tidy removes what the checkpoint has made unnecessary, and no peer is copying.
func (s *Shard) tidy() {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if s.closed {
		return
	}
	s.check(func() error { return s.journal.Trim(max(s.neededFrom(), s.pastDamage())) })
	// While this replica catches up, it may be copying anew a file that it had given up.
	if at := s.checkpoint.Load(); at != s.swept && len(s.leases.indexes()) == 0 && !s.stalled.Load() {
		s.check(s.machine.Sweep)
		s.swept = at
	}
}

func (s *Shard) commitCheckpoint(next *checkpoint) error {
	if next.Index <= s.checkpoint.Load().Index {
		return raft.ErrNothingNewToSnapshot
	}
	return s.storeCheckpoint(next)
}

// storeCheckpoint syncs the machine's files, then stores its state and next in one batch.
func (s *Shard) storeCheckpoint(next *checkpoint) error {
	s.applying.Lock()
	captured := s.captured
	s.captured = nil
	s.applying.Unlock()
	s.check(func() error {
		batch := s.table.NewBatch()
		for _, persist := range captured {
			if err := persist(batch); err != nil {
				return err
			}
		}
		batch.Put(s.table, checkpointKey, storage.EncodeJSON(formatVersion, next))
		return batch.Commit()
	})
	if s.failed.Load() {
		return errFailed
	}
	s.checkpoint.Store(next)
	s.checkpointed.Fire()
	s.logger.Debug("checkpoint stored", "entry", next.Index)
	return nil
}

// raftSnapshots shows the checkpoint to Raft as a snapshot with no contents.
type raftSnapshots struct{ *Shard }

func (s raftSnapshots) Create(_ raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	return checkpointSink{io.Discard, s.Shard, &checkpoint{Index: index, Term: term, Members: membersOf(members), MembersIndex: membersIndex}}, nil
}

func (s raftSnapshots) List() ([]*raft.SnapshotMeta, error) {
	at := s.checkpoint.Load()
	if at.Index == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{{
		Version: raft.SnapshotVersionMax, ID: checkpointKey, Index: at.Index, Term: at.Term,
		Configuration: configurationOf(at.Members), ConfigurationIndex: at.MembersIndex,
	}}, nil
}

func (s raftSnapshots) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	listed, _ := s.List()
	if len(listed) == 0 {
		return nil, nil, raft.ErrNothingNewToSnapshot
	}
	return listed[0], io.NopCloser(strings.NewReader("")), nil
}

type checkpointSink struct {
	io.Writer
	shard *Shard
	next  *checkpoint
}

func (checkpointSink) ID() string     { return checkpointKey }
func (checkpointSink) Cancel() error  { return nil }
func (c checkpointSink) Close() error { return c.shard.commitCheckpoint(c.next) }
