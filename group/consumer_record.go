package group

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The records of a consumer group, with Kafka's names for them.
const (
	consumerEpochKeyType       = 3  // ConsumerGroupMetadata
	consumerTopicsKeyType      = 4  // ConsumerGroupPartitionMetadata, which the topics' hash has replaced
	consumerProfileKeyType     = 5  // ConsumerGroupMemberMetadata
	consumerTargetEpochKeyType = 6  // ConsumerGroupTargetAssignmentMetadata
	consumerTargetKeyType      = 7  // ConsumerGroupTargetAssignmentMember
	consumerProgressKeyType    = 8  // ConsumerGroupCurrentMemberAssignment
	consumerPatternKeyType     = 16 // ConsumerGroupRegularExpression
)

// storeConsumerEpoch creates the group if there is none.
func (c *Coordinator) storeConsumerEpoch(groupID string, epoch int32, topicsHash int64) {
	c.write(recordKey(consumerEpochKeyType, groupID), epochValue(epoch, topicsHash))
}

// storeTargetEpoch declares the stored targets to be those of the group's epoch.
func (g *consumerGroup) storeTargetEpoch(assignedAtMs int64) {
	g.c.write(recordKey(consumerTargetEpochKeyType, g.id), epochValue(g.epoch, assignedAtMs))
}

// epochValue is the layout that both kinds of epoch have: the epoch, and a tagged number.
func epochValue(epoch int32, tagged int64) []byte {
	w := newValue()
	w.int32(epoch)
	if tagged == 0 {
		return w.end()
	}
	return w.endWithTag(func(field *fieldWriter) { field.int64(tagged) })
}

func (r *fieldReader) epochValue() (epoch int32, tagged int64) {
	epoch = r.Int32()
	r.endWithTag(func(field *fieldReader) { tagged = field.Int64() })
	return epoch, tagged
}

func (g *consumerGroup) storeTarget(memberID string, target partitionSet) {
	w := newValue()
	w.partitions(target)
	g.c.write(recordKey(consumerTargetKeyType, g.id, memberID), w.end())
}

func (g *consumerGroup) storeMatches(pattern string, topics []string) {
	w := newValue()
	w.strings(topics)
	w.int64(0) // the version of the metadata, which only Kafka's own refresh goes by
	w.int64(g.c.now.UnixMilli())
	g.c.write(recordKey(consumerPatternKeyType, g.id, pattern), w.end())
}

// storeProfile creates the member if there is none.
func (g *consumerGroup) storeProfile(memberID string, p consumerProfile) {
	w := newValue()
	w.nullableString(p.instanceID)
	w.nullableString(p.rack)
	w.string(p.clientID)
	w.string(p.clientHost)
	w.strings(p.topics)
	w.string(p.pattern)
	w.int32(int32(p.rebalanceTimeout.Milliseconds()))
	w.nullableString(p.assignor)
	if !p.isClassic() {
		w.end()
	} else {
		w.endWithTag(func(field *fieldWriter) {
			field.int8(1) // the struct is not null
			field.int32(int32(p.sessionTimeout.Milliseconds()))
			field.arrayLength(len(p.protocols))
			for _, offered := range p.protocols {
				field.string(offered.Name)
				field.blob(offered.Metadata)
				field.end()
			}
			field.end()
		})
	}
	g.c.write(recordKey(consumerProfileKeyType, g.id, memberID), w.bytes)
}

func (r *fieldReader) consumerProfile() (p consumerProfile) {
	p.instanceID, p.rack = r.CompactNullableString(), r.CompactNullableString()
	p.clientID, p.clientHost = r.CompactString(), r.CompactString()
	p.topics, p.pattern = sortedNames(r.strings()), orEmpty(r.CompactNullableString())
	p.rebalanceTimeout, p.assignor = millis(r.Int32()), r.CompactNullableString()
	r.endWithTag(func(field *fieldReader) {
		if field.Int8() <= 0 {
			return
		}
		p.sessionTimeout = millis(field.Int32())
		p.protocols = readArray(field, func() kmsg.JoinGroupRequestProtocol {
			defer field.end()
			return kmsg.JoinGroupRequestProtocol{Name: field.CompactString(), Metadata: bytes.Clone(field.CompactBytes())}
		})
		field.end()
	})
	return p
}

func (g *consumerGroup) storeProgress(memberID string, p consumerProgress) {
	w := newValue()
	w.int32(p.epoch)
	w.int32(p.previousEpoch)
	w.int8(int8(p.state))
	for _, partitions := range []partitionSet{p.assigned, p.revoking} {
		w.arrayLength(partitions.topicCount())
		for topicID, indexes := range partitions.byTopic() {
			w.uuid(topicID)
			w.int32s(indexes)
			w.endWithTag(func(field *fieldWriter) {
				field.arrayLength(len(indexes))
				for _, index := range indexes {
					field.int32(p.since[topicPartition{topicID, index}])
				}
			})
		}
	}
	g.c.write(recordKey(consumerProgressKeyType, g.id, memberID), w.end())
}

func (r *fieldReader) consumerProgress() (p consumerProgress) {
	p.epoch, p.previousEpoch, p.state = r.Int32(), r.Int32(), consumerState(r.Int8())
	p.since = map[topicPartition]int32{}
	readTopic := func() []topicPartition {
		partitions := appendPartitions(nil, r.Uuid(), r.int32s())
		var epochs []int32
		r.endWithTag(func(field *fieldReader) { epochs = field.int32s() })
		for i, partition := range partitions {
			p.since[partition] = max(p.epoch, 0) // for a record from before partitions had epochs
			if len(epochs) == len(partitions) {
				p.since[partition] = epochs[i]
			}
		}
		return partitions
	}
	p.assigned = newPartitionSet(slices.Concat(readArray(r, readTopic)...))
	p.revoking = newPartitionSet(slices.Concat(readArray(r, readTopic)...))
	r.end()
	return p
}

// memberKeys lists a member's records in the order in which they are deleted.
func (g *consumerGroup) memberKeys(memberID string) [][]byte {
	return [][]byte{
		recordKey(consumerProgressKeyType, g.id, memberID),
		recordKey(consumerTargetKeyType, g.id, memberID),
		recordKey(consumerProfileKeyType, g.id, memberID),
	}
}

func (g *consumerGroup) erase(m *consumer) {
	for _, key := range g.memberKeys(m.id) {
		g.c.write(key, nil)
	}
}

func (g *consumerGroup) recordKeys() (keys [][]byte) {
	for _, id := range sortedKeys(g.members) {
		keys = append(keys, g.memberKeys(id)...)
	}
	for _, pattern := range sortedKeys(g.matches) {
		keys = append(keys, recordKey(consumerPatternKeyType, g.id, pattern))
	}
	return append(keys, recordKey(consumerTargetEpochKeyType, g.id), recordKey(consumerEpochKeyType, g.id))
}
