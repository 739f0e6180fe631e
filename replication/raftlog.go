package replication

import (
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/storage"
)

var errFailed = errors.New("the replica has stopped")

// raftLog shows the journal to Raft.
type raftLog struct{ *Shard }

func (l raftLog) FirstIndex() (uint64, error) {
	first, _ := l.journal.Bounds()
	return first, nil
}

func (l raftLog) LastIndex() (uint64, error) {
	l.backlog.await(math.MaxUint64)
	_, last := l.journal.Bounds()
	return last, nil
}

func (l raftLog) GetLog(index uint64, out *raft.Log) error {
	if l.backlog.get(index, out) {
		return nil
	}
	if err := l.journal.GetLog(index, out); err == nil || !l.failed.Load() {
		return err
	}
	// Raft panics if an entry that it stored is missing. The failed replica applies and sends nothing.
	*out = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

func (l raftLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs waits for the disk, except for the commands that this replica adds as the leader.
func (l raftLog) StoreLogs(entries []*raft.Log) error {
	// Only a leader stamps entries with the time: those from the network have none.
	mustWait := func(entry *raft.Log) bool { return entry.AppendedAt.IsZero() || entry.Type != raft.LogCommand }
	if !l.failed.Load() && !slices.ContainsFunc(entries, mustWait) {
		l.storeLater(entries)
		return nil
	}
	l.backlog.await(math.MaxUint64)
	return l.store(entries)
}

func (s *Shard) store(entries []*raft.Log) error {
	if s.failed.Load() {
		return errFailed
	}
	s.appendTicks.Store(1)
	started := time.Now()
	err := s.journal.Append(entries)
	s.appendTicks.Store(0)
	if onSync := s.host.config.OnSync; onSync != nil {
		onSync(time.Since(started))
	}
	if err != nil {
		s.fail(err)
	}
	return err
}

// DeleteRange drops entries that conflict with the leader's. Trimming the start is left to the checkpoints.
func (l raftLog) DeleteRange(first, last uint64) error {
	if last > l.checkpoint.Load().Index {
		l.backlog.await(math.MaxUint64)
		l.journal.DropFrom(first)
	}
	return nil
}

// raftMachine shows the shard's Machine to Raft.
type raftMachine struct{ *Shard }

// unapplied is the result of a committed entry that this replica could not apply.
type unapplied struct{}

func (m raftMachine) Apply(entry *raft.Log) any { return m.ApplyBatch([]*raft.Log{entry})[0] }

func (m raftMachine) ApplyBatch(entries []*raft.Log) []any {
	m.applying.Lock()
	defer m.applying.Unlock()
	results := make([]any, len(entries))
	for i, entry := range entries {
		results[i] = m.applyOne(entry)
	}
	m.uncache()
	m.wantsSweep.Store(m.machine.HasUnneededFiles())
	if m.uncheckpointedBytes() >= m.checkpointBytes() {
		m.requestCheckpoint()
	}
	return results
}

func (m raftMachine) applyOne(entry *raft.Log) (result any) {
	m.backlog.await(entry.Index)
	if m.failed.Load() || m.stalled.Load() {
		return unapplied{}
	}
	if entry.Type == raft.LogCommand {
		data, err := m.journal.Data(entry)
		if err == nil {
			result, err = m.machine.Apply(entry.Term, data)
		}
		if errors.Is(err, storage.ErrNotHere) {
			m.stall(entry.Index)
			return unapplied{}
		}
		if err != nil {
			m.fail(err)
			return unapplied{}
		}
	}
	m.appliedIndex.Store(entry.Index)
	return result
}

// Snapshot keeps what it captures in the shard, because Raft may discard the result.
func (m raftMachine) Snapshot() (raft.FSMSnapshot, error) {
	m.applying.Lock()
	defer m.applying.Unlock()
	if m.failed.Load() || m.stalled.Load() {
		return nil, errFailed
	}
	if err := m.capture(); err != nil {
		m.fail(err)
		return nil, err
	}
	return emptySnapshot{}, nil
}

func (raftMachine) Restore(io.ReadCloser) error {
	return errors.New("a checkpoint is installed by restarting Raft")
}

type emptySnapshot struct{}

func (emptySnapshot) Persist(raft.SnapshotSink) error { return nil }
func (emptySnapshot) Release()                        {}
