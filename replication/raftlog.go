package replication

import (
	"errors"
	"io"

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
	_, last := l.journal.Bounds()
	return last, nil
}

func (l raftLog) GetLog(index uint64, out *raft.Log) error { return l.journal.GetLog(index, out) }

func (l raftLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l raftLog) StoreLogs(entries []*raft.Log) error {
	if l.failed.Load() {
		return errFailed
	}
	l.appendTicks.Store(1)
	err := l.journal.Append(entries)
	l.appendTicks.Store(0)
	if err != nil {
		l.fail(err)
	}
	return err
}

// DeleteRange drops entries that conflict with the leader's. Trimming the start is left to the checkpoints.
func (l raftLog) DeleteRange(first, last uint64) error {
	if last > l.checkpoint.Load().Index {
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
	if m.uncheckpointedBytes() >= m.host.config.Limits.CheckpointBytes {
		m.requestCheckpoint()
	}
	return results
}

func (m raftMachine) applyOne(entry *raft.Log) (result any) {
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
	captured, err := m.machine.Capture()
	if err != nil {
		m.fail(err)
		return nil, err
	}
	m.captured = append(m.captured, captured)
	m.wantsSweep.Store(false)
	return emptySnapshot{}, nil
}

func (raftMachine) Restore(io.ReadCloser) error {
	return errors.New("a checkpoint is installed by restarting Raft")
}

type emptySnapshot struct{}

func (emptySnapshot) Persist(raft.SnapshotSink) error { return nil }
func (emptySnapshot) Release()                        {}
