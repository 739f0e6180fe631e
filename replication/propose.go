package replication

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/sillage-io/sillage/replication/peer"
)

const (
	// maxProposals and maxProposedBytes bound what a shard has accepted and not yet applied.
	maxProposals     = 8192
	maxProposedBytes = 32 << 20
	maxEntryBytes    = peer.MaxPayloadBytes - 1<<10
)

var (
	// ErrNotLeader says that an entry was not written.
	ErrNotLeader = errors.New("this broker does not lead the shard")
	// ErrOutcomeUnknown says that an entry may be applied, now or later, or never.
	ErrOutcomeUnknown = errors.New("this broker stopped leading the shard before the entry was applied")
)

// Proposal is an entry on its way to being applied. A shard's proposals end in the order they were made.
type Proposal struct {
	done   chan struct{}
	future raft.ApplyFuture
	weight int64
	result any
	err    error
}

func failedProposal(err error) *Proposal {
	p := &Proposal{done: make(chan struct{}), err: err}
	close(p.done)
	return p
}

// Done is closed when Wait would return at once.
func (p *Proposal) Done() <-chan struct{} { return p.done }

// Wait returns what the machine made of the entry.
func (p *Proposal) Wait(ctx context.Context) (any, error) {
	select {
	case <-p.done:
		return p.result, p.err
	default:
	}
	select {
	case <-p.done:
		return p.result, p.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Propose queues an entry, which it keeps. It blocks while the queue or the journal is at its cap.
func (s *Shard) Propose(ctx context.Context, entry []byte) *Proposal {
	s.host.disk.Expect(DiskBytes(len(entry)))
	defer s.host.disk.Expect(-DiskBytes(len(entry))) // Once it is submitted, its weight counts.
	if err := s.awaitJournalRoom(ctx); err != nil {
		return failedProposal(err)
	}
	in := s.instance.Load()
	if len(entry) > maxEntryBytes {
		return failedProposal(fmt.Errorf("an entry of %d bytes is over the limit of %d", len(entry), maxEntryBytes))
	}
	weight := min(int64(len(entry)), maxProposedBytes)
	if err := in.proposedBytes.Acquire(ctx, weight); err != nil {
		return failedProposal(err)
	}
	return in.submit(weight, func() raft.ApplyFuture { return in.raft.Apply(entry, 0) })
}

// Barrier returns once this replica has proved that it still leads, and has applied all that came before.
func (s *Shard) Barrier(ctx context.Context) error {
	in, began := s.instance.Load(), time.Now()
	if _, serving := s.Serving(); serving && in.unfinished.Load() == 0 && len(s.Members()) == 1 {
		return nil // No other replica could have taken over.
	}
	_, err := in.barrier().Wait(ctx)
	if err == nil {
		in.provedAt.Store(&began)
	}
	return err
}

// BarrierSince is Barrier, unless one that began after since has already passed.
func (s *Shard) BarrierSince(ctx context.Context, since time.Time) error {
	if proved := s.instance.Load().provedAt.Load(); proved != nil && proved.After(since) {
		return nil
	}
	return s.Barrier(ctx)
}

func (s *Shard) awaitJournalRoom(ctx context.Context) error {
	full := func() bool {
		return s.uncheckpointedBytes() >= 2*s.checkpointBytes() && s.Elected()
	}
	for full() {
		next := s.checkpointed.Next()
		if !full() {
			break
		}
		s.requestCheckpoint()
		select {
		case <-next:
		case <-time.After(checkpointTick):
		case <-s.ctx.Done():
			return ErrNotLeader
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// noResponse lets a barrier, which has no result, wait in the queue with the entries.
type noResponse struct{ raft.Future }

func (noResponse) Index() uint64 { return 0 }
func (noResponse) Response() any { return nil }

func (in *instance) barrier() *Proposal {
	return in.submit(0, func() raft.ApplyFuture { return noResponse{in.raft.Barrier(0)} })
}

func (in *instance) submit(weight int64, start func() raft.ApplyFuture) *Proposal {
	in.proposing.Lock()
	defer in.proposing.Unlock()
	if in.draining || in.shard.failed.Load() || (weight > 0 && in.handingOver.Load()) {
		in.proposedBytes.Release(weight)
		return failedProposal(ErrNotLeader)
	}
	in.unfinished.Add(1)
	in.shard.host.disk.Expect(DiskBytes(int(weight)))
	p := &Proposal{done: make(chan struct{}), future: start(), weight: weight}
	in.proposals <- p
	return p
}

func (in *instance) completeProposals() {
	defer close(in.drained)
	for p := range in.proposals {
		switch err := p.future.Error(); {
		case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
			p.err = ErrNotLeader
		case err != nil, p.future.Response() == unapplied{}, in.shard.failed.Load():
			p.err = ErrOutcomeUnknown
		default:
			p.result = p.future.Response()
		}
		p.future = nil
		in.unfinished.Add(-1)
		in.shard.host.disk.Expect(-DiskBytes(int(p.weight)))
		in.proposedBytes.Release(p.weight)
		close(p.done)
	}
}

// drain refuses new proposals and waits for the others, which Raft would abandon if it stopped first.
func (in *instance) drain() {
	in.proposing.Lock()
	if !in.draining {
		in.draining = true
		close(in.proposals)
	}
	in.proposing.Unlock()
	<-in.drained
}
