package server

import (
	"context"
	"crypto/rand"
	"iter"
	"time"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/internal/wallclock"
)

type groupRuntime = coordinator.Runtime[*groupMachine]

// startGroups keeps the partitions of __consumer_offsets that this broker leads loaded, until
// the server stops. Shutdown closes the runtime once the last request is answered.
func (s *Server) startGroups() {
	s.groups = coordinator.New(coordinator.Config[*groupMachine]{
		Topic:         internalTopic{s.member, offsetsTopic},
		NewMachine:    s.newGroupMachine,
		CommitTimeout: s.member.Settings().OffsetsCommitTimeout,
		AtomicBytes:   group.MaxWriteBytes,
		Stopping:      s.stopping,
		Logger:        s.logger.With("topic", offsetsTopic),
	})
	s.followLeadership(s.groups.Reconcile)
}

// offsetsPartitionOf returns a group's partition, or -1 while __consumer_offsets does not exist.
func (s *Server) offsetsPartitionOf(groupID string) int32 {
	return internalTopic{s.member, offsetsTopic}.partitionOf(groupID)
}

func (s *Server) loadedPartition(ctx context.Context, index int32) (*coordinator.Partition[*groupMachine], error) {
	return loadedPartitionOf(ctx, internalTopic{s.member, offsetsTopic}, s.groups, index)
}

// groupMachine is a group coordinator that follows the cluster's metadata.
type groupMachine struct {
	*group.Coordinator
	member  *cluster.Member
	image   *metadata.Image
	replica cluster.Replica
	// openSince has, for each producer with an open transaction, an offset after its last marker and no later than its next.
	openSince map[int64]int64
}

func (s *Server) newGroupMachine(log coordinator.Log) *groupMachine {
	settings := s.member.Settings()
	return &groupMachine{member: s.member, replica: log.(internalLog).replica, openSince: map[int64]int64{}, Coordinator: group.New(group.Config{
		InitialRebalanceDelay:  settings.GroupInitialRebalanceDelay,
		MinSessionTimeout:      settings.GroupMinSessionTimeout,
		MaxSessionTimeout:      settings.GroupMaxSessionTimeout,
		MaxSize:                settings.GroupMaxSize,
		OffsetMetadataMaxSize:  settings.OffsetMetadataMaxBytes,
		OffsetsRetention:       settings.OffsetsRetention,
		RetentionCheckInterval: settings.OffsetsRetentionCheckInterval,
		Consumer:               s.consumerConfig(),
		Share:                  s.shareSettings,
	}, rand.Reader, s.logger)}
}

// Start catches up with the metadata first. The previous coordinator may have taken offsets for
// a topic that this broker has not heard of, and they must not pass for those of a deleted one.
func (m *groupMachine) Start(ctx context.Context) (err error) {
	if m.image, err = m.member.Sync(ctx); err == nil {
		m.Coordinator.Start(wallclock.Now(), groupTopics{m.image})
	}
	return err
}

func (m *groupMachine) Tick(now time.Time) {
	m.followMarkers()
	if image := m.member.Image(); image.Revision > m.image.Revision {
		// ACLs decide which topics a regular expression may match.
		if changed, known := image.TopicsChangedSince(m.image.Revision); !known || len(changed) > 0 || image.ACLs() != m.image.ACLs() {
			m.SetTopics(now, groupTopics{image})
		}
		m.image = image
	}
	m.Coordinator.Tick(now)
}

type groupTopics struct{ image *metadata.Image }

func (t groupTopics) ByName(name string) (group.Topic, bool) { return groupTopic(t.image.Topic(name)) }

func (t groupTopics) ByID(id [16]byte) (group.Topic, bool) { return groupTopic(t.image.TopicByID(id)) }

func (t groupTopics) All() iter.Seq[group.Topic] {
	return func(yield func(group.Topic) bool) {
		for topic := range t.image.Topics() {
			if converted, _ := groupTopic(topic); !yield(converted) {
				return
			}
		}
	}
}

func groupTopic(topic *metadata.Topic) (group.Topic, bool) {
	if topic == nil {
		return group.Topic{}, false
	}
	return group.Topic{Name: topic.Name, ID: topic.ID, Partitions: int32(len(topic.Partitions))}, true
}
