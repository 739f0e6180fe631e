package server

import (
	"context"
	"fmt"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/protocol"
)

// loadChunkBytes is how much of its log a loading coordinator reads at a time.
const loadChunkBytes = 1 << 20

// internalTopic offers a topic of the cluster to a coordinator's runtime.
type internalTopic struct {
	member *cluster.Member
	name   string
}

func (t internalTopic) Partitions() int32 {
	if topic := t.member.Image().Topic(t.name); topic != nil {
		return int32(len(topic.Partitions))
	}
	return 0
}

func (t internalTopic) Led(index int32) (coordinator.Log, bool) {
	topic := t.member.Image().Topic(t.name)
	if topic == nil {
		return nil, false
	}
	replica, err := t.member.Local(topic, index)
	return internalLog{t.member, replica}, err == nil && replica.Leads
}

// internalLog keeps the replica that it was made with, whose leader epoch fences its writes.
type internalLog struct {
	member  *cluster.Member
	replica cluster.Replica
}

func (l internalLog) Leadership() coordinator.Leadership {
	return coordinator.Leadership{Replica: l.replica.Partition, Epoch: l.replica.LeaderEpoch}
}

func (l internalLog) Barrier(ctx context.Context) error { return l.replica.Barrier(ctx) }

func (l internalLog) Append(ctx context.Context, batch protocol.Batch) error {
	// A batch larger than a segment gets one of its own. If it were refused, the coordinator
	// would load again and could write the same batch for ever.
	replica, settings := l.replica, *l.replica.Settings
	settings.SegmentBytes = max(settings.SegmentBytes, int32(len(batch)))
	replica.Settings = &settings
	return l.member.Append(ctx, []cluster.Write{{Replica: replica, Batch: batch}}).Wait(ctx)[0].Err
}

func (l internalLog) Read(ctx context.Context, visit func(protocol.Batch) error) error {
	var chunk []byte
	for offset, end := l.replica.Bounds(); offset < end && ctx.Err() == nil; {
		batches, err := l.replica.Read(offset, loadChunkBytes, true)
		if err != nil {
			return err
		}
		chunk, err = batches.AppendTo(chunk[:0])
		batches.Release()
		if err != nil {
			return err
		}
		for rest := protocol.Batch(chunk); len(rest) > 0 || len(chunk) == 0; rest = rest[rest.Size():] {
			if len(rest) < protocol.BatchHeaderSize || rest.Size() < protocol.BatchHeaderSize || rest.Size() > len(rest) || rest.LastOffset() < offset {
				return fmt.Errorf("no whole batch at offset %d", offset)
			}
			if err := visit(rest[:rest.Size()]); err != nil {
				return err
			}
			offset = rest.LastOffset() + 1
		}
	}
	return ctx.Err()
}
