package server

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
)

const (
	// loadChunkBytes is how much of its log a loading coordinator reads at a time.
	loadChunkBytes = 1 << 20
	// internalTopicPatience is how long a request waits for an internal topic to be created.
	internalTopicPatience = 5 * time.Second
	minSegmentBytes       = 1 << 20
	// inSyncPatience lets the followers of a new leader report, before an append is refused for want of them.
	inSyncPatience, inSyncPoll = time.Second, 10 * time.Millisecond
)

// compactedTopic is the spec of an internal topic. A factor of 0 lets the cluster pick.
func compactedTopic(name string, partitions int32, factor int16, segmentBytes int32) metadata.TopicSpec {
	return metadata.TopicSpec{Name: name, Partitions: partitions, ReplicationFactor: factor, Configs: settings.Values{
		"cleanup.policy":   "compact",
		"compression.type": "producer",
		"segment.bytes":    strconv.Itoa(max(int(segmentBytes), minSegmentBytes)),
	}}
}

// ensureInternalTopic creates a topic unless it exists.
func (s *Server) ensureInternalTopic(ctx context.Context, spec metadata.TopicSpec) error {
	if s.member.Image().Topic(spec.Name) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, internalTopicPatience)
	defer cancel()
	// Coordinators must work with fewer brokers than a server.properties from Kafka asks for.
	spec.ReplicationFactor = int16(min(int(spec.ReplicationFactor), len(s.member.View().LiveBrokers())))
	err := s.member.Update(ctx, func(draft *metadata.Draft) (err error) {
		if draft.Image().Topic(spec.Name) == nil {
			_, err = draft.CreateTopic(spec)
		}
		return err
	})
	if err != nil {
		return protocol.Errorf(kerr.CoordinatorNotAvailable, "%s could not be created: %v", spec.Name, err)
	}
	return nil
}

// followLeadership calls a runtime's Reconcile at every change, until the server stops.
func (s *Server) followLeadership(reconcile func()) {
	s.running.Go(func() {
		for {
			changed := s.member.Changed()
			reconcile()
			select {
			case <-changed:
			case <-s.stopping:
				return
			}
		}
	})
}

// loadedPartitionOf waits briefly for a partition that this broker is about to lead, or loading.
func loadedPartitionOf[M coordinator.Machine](
	ctx context.Context, t internalTopic, runtime *coordinator.Runtime[M], index int32,
) (*coordinator.Partition[M], error) {
	topic := t.member.Image().Topic(t.name)
	if topic == nil || index < 0 {
		return nil, kerr.NotCoordinator
	}
	switch _, err := t.member.Lead(ctx, topic, index); {
	case errors.Is(err, kerr.NotLeaderForPartition):
		return nil, kerr.NotCoordinator
	case err != nil:
		return nil, kerr.CoordinatorNotAvailable
	}
	return runtime.Partition(ctx, index)
}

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

// partitionOf returns a key's partition, or -1 while the topic does not exist.
func (t internalTopic) partitionOf(key string) int32 {
	if count := t.Partitions(); count > 0 {
		return group.PartitionFor(key, count)
	}
	return -1
}

func (t internalTopic) Led(index int32) (coordinator.Log, bool) {
	topic := t.member.Image().Topic(t.name)
	if topic == nil {
		return nil, false
	}
	replica, err := t.member.Local(topic, index)
	return internalLog{t, replica}, err == nil && replica.Leads
}

// internalLog keeps the replica that it was made with, whose leader epoch fences its writes.
type internalLog struct {
	topic   internalTopic
	replica cluster.Replica
}

func (l internalLog) Leadership() coordinator.Leadership {
	return coordinator.Leadership{Replica: l.replica.Partition, Epoch: l.replica.LeaderEpoch}
}

func (l internalLog) Barrier(ctx context.Context) error { return l.replica.Barrier(ctx) }

func (l internalLog) Append(ctx context.Context, batches []coordinator.Batch) error {
	member, replica, configs := l.topic.member, l.replica, *l.replica.Settings
	if topic := member.Image().Topic(l.topic.name); topic != nil {
		configs = *topic.Settings(member.Settings())
	}
	replica.Settings = &configs
	if err := awaitInSync(ctx, replica); err != nil {
		return err
	}
	writes := make([]cluster.Write, len(batches))
	for i, batch := range batches {
		// A batch larger than a segment gets one of its own. If it were refused, the coordinator
		// would load again and could write the same batch for ever.
		configs.SegmentBytes = max(configs.SegmentBytes, int32(len(batch.Batch)))
		writes[i] = cluster.Write{Replica: replica, Batch: batch.Batch, Guard: batch.Guard}
	}
	for _, result := range member.Append(ctx, writes).Wait(ctx) {
		if result.Err != nil {
			return result.Err
		}
	}
	return nil
}

func awaitInSync(ctx context.Context, replica cluster.Replica) error {
	for waited := time.Duration(0); ; waited += inSyncPoll {
		if err := replica.CheckInSync(); err == nil || waited >= inSyncPatience || ctx.Err() != nil {
			return err
		}
		time.Sleep(inSyncPoll)
	}
}

func (l internalLog) Read(ctx context.Context, visit func(protocol.Batch) error) error {
	return l.readFrom(ctx, 0, visit)
}

func (l internalLog) readFrom(ctx context.Context, offset int64, visit func(protocol.Batch) error) error {
	defer l.replica.HoldCleaning()()
	var chunk []byte
	start, end := l.replica.Bounds()
	for offset = max(offset, start); offset < end && ctx.Err() == nil; {
		batches, err := l.replica.Read(offset, loadChunkBytes, true)
		if err != nil {
			return err
		}
		chunk, err = l.replica.Contents(chunk[:0], batches, offset)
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
