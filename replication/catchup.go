package replication

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

// A replica that cannot go on from its journal stalls: it stops applying entries, but still
// votes and stores them. It copies the files of another replica's checkpoint past the ends that
// its own checkpoint covers, so a crash on the way loses nothing. Then it stops Raft, adopts
// that checkpoint in one batch, and starts Raft anew.

const catchUpRetry = 500 * time.Millisecond

// stall stops applying until a checkpoint at or after index is installed. The caller holds s.applying.
func (s *Shard) stall(index uint64) {
	s.catchUpTo.Store(max(s.catchUpTo.Load(), index, s.appliedIndex.Load()+1))
	if !s.stalled.Swap(true) {
		s.logger.Info("catching up from another replica's files", "entry", index)
		s.requestCheckpoint()
		s.host.changed.Fire()
	}
}

func (s *Shard) receiveCatchUp(ctx context.Context, from peer.Identity, order catchUpOrder) (verdict, error) {
	// Raft hears of the leader and its term as from a heartbeat.
	response, err := s.instance.Load().transport.deliver(&raft.AppendEntriesRequest{RPCHeader: headerFrom(from), Term: order.Term})
	if err != nil {
		return verdict{}, err
	}
	if heard := response.(*raft.AppendEntriesResponse); !heard.Success {
		return verdict{Term: heard.Term}, nil
	}
	checkpointed := s.checkpointed.Next()
	s.applying.Lock()
	// Applied entries are committed, so they match the leader's.
	caughtUp := s.appliedIndex.Load() >= order.Index
	if !caughtUp {
		s.leader.Store(&from)
		s.stall(order.Index)
	}
	s.applying.Unlock()
	if !caughtUp {
		select {
		case <-checkpointed:
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
	return verdict{order.Term, caughtUp}, nil
}

// catchUp runs on the goroutine that makes checkpoints.
func (s *Shard) catchUp() {
	for attempt := 0; s.stalled.Load() && s.ctx.Err() == nil && !s.failed.Load(); attempt++ {
		sources := s.sources()
		if s.Elected() {
			var nodes []int32
			for _, source := range sources {
				nodes = append(nodes, source.Node)
			}
			_ = s.HandOver(s.ctx, nodes) // The next round tries again.
		}
		err := errors.New("no other replica is up")
		if len(sources) > 0 {
			err = s.pull(sources[attempt%len(sources)])
		}
		if err != nil && s.ctx.Err() == nil {
			if attempt%20 == 19 {
				s.logger.Warn("cannot catch up yet", "error", err)
			}
			sleep(s.ctx, catchUpRetry)
		}
		if errors.Is(err, errNoRoom) {
			// The lease must run out between attempts: it keeps the source from deleting files.
			s.awaitRoom(s.ctx, 3*leaseTime)
		}
	}
}

// sources returns the other replicas that may be up, the leader that last called first.
func (s *Shard) sources() []peer.Identity {
	var sources []peer.Identity
	if leader := s.leader.Load(); leader != nil {
		sources = append(sources, *leader)
	}
	for _, member := range s.Members() {
		if member.Identity != s.host.config.Self && !slices.Contains(sources, member.Identity) {
			sources = append(sources, member.Identity)
		}
	}
	return slices.DeleteFunc(sources, s.host.Down)
}

func (s *Shard) pull(source peer.Identity) error {
	ctx, cancel := context.WithTimeout(s.ctx, callTimeout)
	theirs, err := peer.CallJSON[exported](ctx, s.host.config.Network, source, peer.ExportCheckpoint, uint64(s.id), s.catchUpTo.Load())
	cancel()
	if err != nil {
		return err
	}
	// No checkpoint of this replica may be under way, and sweeping what it gave up, while files are copied.
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if theirs.Checkpoint.Index <= s.checkpoint.Load().Index {
		return errors.New("the other replica's checkpoint is no newer")
	}
	read := s.host.ReadFrom(s.ctx, source, peer.ReadCheckpoint, s.id)
	var readErr error
	rows, err := s.machine.Pull(theirs.Rows, func(name string, position int64, length int) (data []byte, _ error) {
		if !s.host.disk.Fits(int64(length)) {
			readErr = errNoRoom
			return nil, readErr
		}
		data, readErr = read(name, position, length)
		return data, readErr
	})
	if err != nil {
		if damaged, ok := errors.AsType[*storage.DamagedSourceError](err); ok {
			s.host.Blame(s.ctx, source, s.id, damaged.Name)
		} else if readErr == nil {
			s.fail(err) // A sync that failed here could succeed next time, with the bytes gone.
		}
		return err
	}
	theirs.Checkpoint.Copied = true
	s.restart(func() error { return s.install(theirs.Checkpoint, rows) })
	return nil
}

func (s *Shard) install(at checkpoint, rows []storage.Row) error {
	batch := s.table.NewBatch()
	batch.Clear(s.machineTable())
	for _, row := range rows {
		batch.Put(s.machineTable(), string(row.Key), row.Value)
	}
	batch.Put(s.table, checkpointKey, storage.EncodeJSON(formatVersion, at))
	if err := batch.Commit(); err != nil {
		return err
	}
	s.checkpoint.Store(&at)
	return s.alignJournal()
}

// restart runs change while Raft is stopped, and starts again from the checkpoint. The caller holds s.checkpointing.
func (s *Shard) restart(change func() error) {
	s.check(s.instance.Load().stop)
	s.check(change)
	s.applying.Lock()
	s.check(s.loadCheckpoint)
	s.check(s.machine.Load)
	s.captured = nil
	s.catchUpTo.Store(0)
	s.stalled.Store(false)
	s.applying.Unlock()
	s.check(s.startInstance)
	s.checkpointed.Fire()
	s.host.changed.Fire()
}
