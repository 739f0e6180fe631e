package cluster

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
)

// producerIDBlockSize is how many producer ids a broker takes at a time.
const producerIDBlockSize = 1000

// Sync returns metadata that has every change which any broker had acknowledged before the call.
func (m *Member) Sync(ctx context.Context) (*metadata.Image, error) {
	shard := m.host.Shard(metadataShard)
	err := m.await(ctx, func() bool {
		_, serving := shard.Serving()
		return serving && shard.Barrier(ctx) == nil
	})
	return m.Image(), err
}

// Preview runs edit on a draft of the latest metadata, and applies nothing.
func (m *Member) Preview(ctx context.Context, edit func(*metadata.Draft) error) error {
	image, err := m.Sync(ctx)
	if err != nil {
		return err
	}
	return edit(metadata.NewDraft(image, m.View()))
}

// Update changes the metadata, and returns once every running broker serves the result.
// edit runs again, on a new draft, when another change comes first. When it fails nothing is applied.
// Give ctx a deadline: without a majority of the metadata's voters, Update waits.
func (m *Member) Update(ctx context.Context, edit func(*metadata.Draft) error) error {
	revision, err := m.commit(ctx, edit)
	if err != nil {
		return err
	}
	return m.awaitSettled(ctx, revision)
}

// commit returns the revision that holds the change.
func (m *Member) commit(ctx context.Context, edit func(*metadata.Draft) error) (uint64, error) {
	select {
	case m.updating <- struct{}{}:
		defer func() { <-m.updating }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	image, err := m.Sync(ctx)
	if err != nil {
		return 0, err
	}
	draft := metadata.NewDraft(image, m.View())
	if err := edit(draft); err != nil || draft.Empty() {
		return image.Revision, err
	}
	if result, err := m.host.Shard(metadataShard).Propose(ctx, draft.Entry()).Wait(ctx); err != nil || result != nil {
		return 0, protocol.Errorf(kerr.RequestTimedOut, "the change may or may not have been applied")
	}
	return draft.Image().Revision, nil
}

func (m *Member) awaitSettled(ctx context.Context, revision uint64) error {
	return m.await(ctx, func() bool { return m.settled.Load() >= revision })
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
