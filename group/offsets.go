package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// noTopicID is the topic id of an offset whose record format has no room for one.
var noTopicID [16]byte

type committedOffset struct {
	offset        int64
	leaderEpoch   int32
	metadata      string
	topicID       [16]byte
	committedAtMs int64
	expiresAtMs   int64 // set by clients that choose their own retention; otherwise -1
}

// offsetStore is kept apart from the groups, as offsets outlive a change of a group's type.
type offsetStore struct {
	byGroup map[string]map[string]map[int32]committedOffset // group, topic, partition
	byTopic map[string]*topicReaders
}

// topicReaders finds the offsets of a deleted topic without a look at every group.
type topicReaders struct {
	groups map[string]bool
	// checkedID is the id under which the topic was last seen; noTopicID during recovery.
	checkedID [16]byte
}

func newOffsetStore() offsetStore {
	return offsetStore{
		byGroup: map[string]map[string]map[int32]committedOffset{},
		byTopic: map[string]*topicReaders{},
	}
}

func (s offsetStore) get(groupID, topic string, partition int32) (committedOffset, bool) {
	offset, found := s.byGroup[groupID][topic][partition]
	return offset, found
}

func (s offsetStore) put(key kmsg.OffsetCommitKey, offset committedOffset) {
	if s.byGroup[key.Group] == nil {
		s.byGroup[key.Group] = map[string]map[int32]committedOffset{}
	}
	topics := s.byGroup[key.Group]
	if topics[key.Topic] == nil {
		topics[key.Topic] = map[int32]committedOffset{}
		if s.byTopic[key.Topic] == nil {
			s.byTopic[key.Topic] = &topicReaders{groups: map[string]bool{}}
		}
		s.byTopic[key.Topic].groups[key.Group] = true
	}
	topics[key.Topic][key.Partition] = offset
}

func (s offsetStore) delete(key kmsg.OffsetCommitKey) {
	topics := s.byGroup[key.Group]
	partitions := topics[key.Topic]
	delete(partitions, key.Partition)
	if partitions == nil || len(partitions) > 0 {
		return
	}
	if delete(topics, key.Topic); len(topics) == 0 {
		delete(s.byGroup, key.Group)
	}
	readers := s.byTopic[key.Topic]
	if delete(readers.groups, key.Group); len(readers.groups) == 0 {
		delete(s.byTopic, key.Topic)
	}
}

func (c *Coordinator) replayOffset(key kmsg.OffsetCommitKey, value *kmsg.OffsetCommitValue) {
	if key.Version = offsetKeyType; value == nil {
		c.offsets.delete(key)
		c.pending.removeAll(key)
		return
	}
	overtake(c.pending.of(key))
	c.setOffset(key, value)
}

// ensureGroup makes a group that only stores offsets, which has no record of its own.
func (c *Coordinator) ensureGroup(id string) {
	if c.groups[id] == nil {
		c.newClassicGroup(id)
	}
}

func (c *Coordinator) setOffset(key kmsg.OffsetCommitKey, value *kmsg.OffsetCommitValue) {
	c.ensureGroup(key.Group)
	offset := committedOffset{
		offset:        value.Offset,
		leaderEpoch:   -1,
		metadata:      value.Metadata,
		topicID:       value.TopicID,
		committedAtMs: value.CommitTimestamp,
		expiresAtMs:   -1,
	}
	if value.Version == expiringOffsetVersion {
		offset.expiresAtMs = value.ExpireTimestamp
	}
	if value.Version >= 3 {
		offset.leaderEpoch = value.LeaderEpoch
	}
	c.offsets.put(key, offset)
}

// sortedKeys keeps replies and records in the same order from run to run.
func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K {
	return slices.Sorted(maps.Keys(m))
}
