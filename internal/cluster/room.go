package cluster

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication"
)

var errNoRoomToCopy = errors.New("the disk is full")

// watchDisk tells the other brokers when this one's disk is full.
func (m *Member) watchDisk(ctx context.Context) {
	m.config.Folder.Disk.Watch(ctx, func(full bool) {
		m.host.Announce(func(standing *replication.Standing) { standing.DiskFull = full })
	})
}

// watchDatabase stops the broker even if the write that failed was one of Pebble's own.
func (m *Member) watchDatabase() {
	select {
	case <-m.config.Folder.Failed():
		m.failStorage(m.config.Folder.Err())
	case <-m.ctx.Done():
	}
}

// checkRoom refuses a write that this broker, or a follower, has no room for. heldBytes are those of the
// same request that the disk does not expect yet.
func (m *Member) checkRoom(write Write, heldBytes int) error {
	disk, bytes := m.config.Folder.Disk, replication.DiskBytes(len(write.Batch))
	node := m.ID()
	var full bool
	if !write.FromProducer {
		full = !disk.KeepsBooks(bytes)
	} else if full = !disk.Admits(bytes, replication.DiskBytes(heldBytes)); !full {
		node, full = write.Replica.shard.FullFollower()
	}
	if !full {
		return nil
	}
	m.refusedWrites.Add(1)
	return protocol.Errorf(kerr.KafkaStorageError, "the disk of broker %d is full; writes resume when it has room", node)
}

// writesRefusedForSpace counts the batches that this broker has refused because a disk was full.
func (m *Member) writesRefusedForSpace() int64 { return m.refusedWrites.Load() }
