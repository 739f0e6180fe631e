package replication

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/sync/semaphore"

	"github.com/sillage-io/sillage/replication/peer"
)

const (
	// raftTimeout exceeds the stalls of a busy disk, because every RPC waits its turn behind the syncs.
	raftTimeout = 3 * time.Second
	// leaseTimeout is how long a leader goes on without hearing from a majority.
	leaseTimeout = 2 * time.Second
	// electionTimeout is how long a split vote, or a handover of leadership, may take.
	electionTimeout = raftTimeout
	// commitTimeout is how long a follower of a quiet shard waits to learn of a commit.
	commitTimeout = 50 * time.Millisecond
	// groupCommitEntries bounds the entries that share one sync.
	groupCommitEntries = 512
)

// instance is one life of a raft.Raft. A shard starts a new one after it installs a checkpoint.
type instance struct {
	shard     *Shard
	raft      *raft.Raft
	transport *transport
	// servingTerm is the last term in which this replica led and had applied all earlier entries.
	servingTerm      atomic.Uint64
	handingOver      atomic.Bool
	heartbeatWaiting atomic.Bool
	// started is closed once raft is set, which the goroutines of Raft may otherwise find missing.
	started chan struct{}

	proposing     sync.Mutex
	draining      bool
	proposals     chan *Proposal
	proposedBytes *semaphore.Weighted
	drained       chan struct{}
	unfinished    atomic.Int64
	provedAt      atomic.Pointer[time.Time]

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (s *Shard) startInstance() error {
	votes, err := loadVotes(s)
	if err != nil {
		return err
	}
	in := &instance{
		shard: s, proposals: make(chan *Proposal, maxProposals), drained: make(chan struct{}), started: make(chan struct{}),
		proposedBytes: semaphore.NewWeighted(maxProposedBytes),
	}
	in.ctx, in.cancel = context.WithCancel(context.Background())
	in.transport = newTransport(in)
	config := raft.DefaultConfig()
	config.LocalID = raft.ServerID(s.host.config.Self.String())
	config.HeartbeatTimeout, config.LeaderLeaseTimeout, config.ElectionTimeout = raftTimeout, leaseTimeout, electionTimeout
	config.CommitTimeout = commitTimeout
	config.MaxAppendEntries, config.BatchApplyCh = groupCommitEntries, true
	config.SnapshotThreshold, config.SnapshotInterval, config.TrailingLogs = math.MaxUint64, 24*time.Hour, math.MaxUint64
	config.NoSnapshotRestoreOnStart, config.ShutdownOnRemove, config.NoLegacyTelemetry = true, false, true
	config.Logger = hclog.NewNullLogger()
	if in.raft, err = raft.NewRaft(config, raftMachine{s}, raftLog{s}, votes, raftSnapshots{s}, in.transport); err != nil {
		in.cancel()
		return err
	}
	s.instance.Store(in)
	close(in.started)
	go in.completeProposals()
	in.running.Go(in.followLeadership)
	if slices.Equal(s.Voters(), []peer.Identity{s.host.config.Self}) {
		in.campaign()
	}
	return nil
}

// campaign starts an election at once. Raft checks nothing here, so the caller must be a voter.
func (in *instance) campaign() {
	_, _ = in.transport.deliver(&raft.TimeoutNowRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}})
	in.shard.host.changed.Fire()
}

// followLeadership lets a new leader serve once a barrier shows that it has applied every earlier entry.
func (in *instance) followLeadership() {
	for {
		select {
		case <-in.ctx.Done():
			return
		case <-in.raft.LeaderCh():
		}
		in.shard.host.changed.Fire()
		for term := in.raft.CurrentTerm(); in.leadsIn(term) && in.ctx.Err() == nil; {
			if _, err := in.barrier().Wait(in.ctx); err == nil && in.leadsIn(term) {
				in.servingTerm.Store(term)
				break
			}
			time.Sleep(commitTimeout)
		}
		in.shard.host.changed.Fire()
	}
}

func (in *instance) leadsIn(term uint64) bool {
	return in.raft.State() == raft.Leader && in.raft.CurrentTerm() == term && !in.shard.failed.Load()
}

func (in *instance) stop() error {
	in.drain()
	in.cancel()
	err := in.raft.Shutdown().Error()
	in.running.Wait()
	in.shard.backlog.await(math.MaxUint64)
	return err
}

// Serving returns the term in which this replica leads and is up to date, if it does.
func (s *Shard) Serving() (term uint64, ok bool) {
	in := s.instance.Load()
	term = in.servingTerm.Load()
	return term, in.leadsIn(term) && !in.handingOver.Load() && !s.stalled.Load()
}

// Elected reports whether this replica has won an election, and serves or soon will.
func (s *Shard) Elected() bool {
	in := s.instance.Load()
	return in.leadsIn(in.raft.CurrentTerm())
}

// Term is the latest term that this replica has seen.
func (s *Shard) Term() uint64 { return s.instance.Load().raft.CurrentTerm() }

// CommitIndex is the last entry that this replica knows to be committed.
func (s *Shard) CommitIndex() uint64 {
	return s.backlog.capAtSynced(s.instance.Load().raft.CommitIndex())
}
