package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication/peer"
)

const (
	// producerIDBlockSize is how many producer ids a broker takes at a time.
	producerIDBlockSize = 1000
	settleTimeout       = 10 * time.Second
)

// Sync returns metadata that has every change which any broker had acknowledged before the call.
func (m *Member) Sync(ctx context.Context) (*metadata.Image, error) {
	var revision uint64
	err := m.retry(ctx, func() (err error) {
		revision, err = askLeader(ctx, m, metadataShard, peer.SyncMetadata, struct{}{}, m.answerSync)
		return err
	})
	if err == nil {
		err = m.await(ctx, func() bool { return m.Image().Revision >= revision })
	}
	return m.Image(), err
}

func (m *Member) answerSync(ctx context.Context, _ peer.Identity, _ uint64, _ struct{}) (uint64, error) {
	err := m.metadataShard().Barrier(ctx)
	return m.Image().Revision, err
}

func (m *Member) answerProposal(ctx context.Context, _ peer.Identity, _ uint64, entry []byte) (applied bool, _ error) {
	if err := metadata.CheckEntry(entry); err != nil {
		return false, err
	}
	shard := m.metadataShard()
	conflict, err := shard.Propose(ctx, entry).Wait(ctx)
	if err == nil {
		_ = shard.Barrier(ctx) // It tells the followers of the commit now, and not after a pause.
	}
	return conflict == nil, err
}

// Preview runs edit on a draft of the latest metadata, and applies nothing.
func (m *Member) Preview(ctx context.Context, edit func(*metadata.Draft) error) error {
	image, err := m.Sync(ctx)
	if err != nil {
		return err
	}
	return edit(m.newDraft(image))
}

func (m *Member) newDraft(base *metadata.Image) *metadata.Draft {
	draft := metadata.NewDraft(base, m.View())
	draft.MaxPartitions = m.Settings().MaxPartitions
	return draft
}

// Update changes the metadata, and returns once every running broker serves the result.
// edit runs again, on a new draft, when another change comes first. When it fails nothing is applied.
// Give ctx a deadline: without a majority of the metadata's voters, Update waits.
func (m *Member) Update(ctx context.Context, edit func(*metadata.Draft) error) error {
	revision, err := m.commit(ctx, edit)
	if err == nil {
		m.awaitSettled(ctx, revision)
	}
	return err
}

// commit returns the revision that holds the change.
func (m *Member) commit(ctx context.Context, edit func(*metadata.Draft) error) (uint64, error) {
	select {
	case m.updating <- struct{}{}:
		defer func() { <-m.updating }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	for {
		image, err := m.Sync(ctx)
		if err != nil {
			return 0, err
		}
		draft := m.newDraft(image)
		if err := edit(draft); err != nil || draft.Empty() {
			return image.Revision, err
		}
		if applied, err := m.submit(ctx, draft); applied || err != nil {
			return draft.Image().Revision, err
		}
	}
}

// submit proposes a draft until it is known whether it was applied. It can be applied only once.
func (m *Member) submit(ctx context.Context, draft *metadata.Draft) (applied bool, _ error) {
	entry, attempts := draft.Entry(), 0
	err := m.retry(ctx, func() (err error) {
		attempts++
		applied, err = askLeader(ctx, m, metadataShard, peer.ProposeMetadata, entry, m.answerProposal)
		return err
	})
	if err != nil || (!applied && attempts == 1) {
		return false, err
	}
	if applied {
		return true, m.await(ctx, func() bool { return m.Image().Revision >= draft.Image().Revision })
	}
	image, err := m.Sync(ctx)
	applied, known := draft.Outcome(image)
	if err != nil || (!applied && !known) {
		return false, protocol.Errorf(kerr.RequestTimedOut, "the change may or may not have been applied")
	}
	return applied, nil
}

// awaitSettled gives the running brokers a limited time to act on a revision, which is committed either way.
func (m *Member) awaitSettled(ctx context.Context, revision uint64) {
	_ = m.awaitBriefly(ctx, settleTimeout, func() bool {
		for _, broker := range m.Image().Brokers() {
			if standing, _ := m.host.Standing(broker.Identity()); standing.Ready && standing.Revision < revision {
				return false
			}
		}
		return true
	})
}

type producerIDBlock struct {
	mu        sync.Mutex
	next, end int64
}

// NewProducerID returns an id that no producer of this cluster has had.
func (m *Member) NewProducerID(ctx context.Context) (int64, error) {
	block := &m.producerIDs
	for {
		block.mu.Lock()
		id, available := block.next, block.next < block.end
		if available {
			block.next++
		}
		block.mu.Unlock()
		if available {
			return id, nil
		}
		var first int64
		if _, err := m.commit(ctx, func(draft *metadata.Draft) error {
			first = draft.ReserveProducerIDs(producerIDBlockSize)
			return nil
		}); err != nil {
			return -1, err
		}
		block.mu.Lock()
		block.next, block.end = first, first+producerIDBlockSize
		block.mu.Unlock()
	}
}
