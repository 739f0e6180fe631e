package group

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// txnTopicIDVersion of TxnOffsetCommit also brought the errors that OffsetCommit has from version 9.
const txnTopicIDVersion = 6

// pendingOffset is an offset in a transaction that has not ended.
type pendingOffset struct {
	producerID int64
	value      *kmsg.OffsetCommitValue
	// overtaken says that a later record has set the offset. As in compaction, the later record
	// wins, whichever was committed first.
	overtaken bool
}

// pendingOffsets holds each offset's pending values in the order of their records.
type pendingOffsets struct {
	byGroup    map[string]map[kmsg.OffsetCommitKey][]pendingOffset
	byProducer map[int64]map[kmsg.OffsetCommitKey]bool
}

func newPendingOffsets() pendingOffsets {
	return pendingOffsets{map[string]map[kmsg.OffsetCommitKey][]pendingOffset{}, map[int64]map[kmsg.OffsetCommitKey]bool{}}
}

func (p pendingOffsets) of(key kmsg.OffsetCommitKey) []pendingOffset {
	return p.byGroup[key.Group][key]
}

func (p pendingOffsets) has(groupID, topic string, partition int32) bool {
	return len(p.of(keyOfOffset(groupID, topic, partition))) > 0
}

func (p pendingOffsets) add(key kmsg.OffsetCommitKey, offset pendingOffset) {
	p.remove(key, offset.producerID)
	if p.byGroup[key.Group] == nil {
		p.byGroup[key.Group] = map[kmsg.OffsetCommitKey][]pendingOffset{}
	}
	if p.byProducer[offset.producerID] == nil {
		p.byProducer[offset.producerID] = map[kmsg.OffsetCommitKey]bool{}
	}
	p.byGroup[key.Group][key], p.byProducer[offset.producerID][key] = append(p.of(key), offset), true
}

func (p pendingOffsets) remove(key kmsg.OffsetCommitKey, producerID int64) {
	if !p.byProducer[producerID][key] {
		return
	}
	if delete(p.byProducer[producerID], key); len(p.byProducer[producerID]) == 0 {
		delete(p.byProducer, producerID)
	}
	keys := p.byGroup[key.Group]
	if keys[key] = slices.DeleteFunc(keys[key], func(o pendingOffset) bool { return o.producerID == producerID }); len(keys[key]) == 0 {
		delete(keys, key)
	}
	if len(keys) == 0 {
		delete(p.byGroup, key.Group)
	}
}

func (p pendingOffsets) removeAll(key kmsg.OffsetCommitKey) {
	for len(p.of(key)) > 0 {
		p.remove(key, p.of(key)[0].producerID)
	}
}

func overtake(offsets []pendingOffset) {
	for i := range offsets {
		offsets[i].overtaken = true
	}
}

// CommitInTransaction handles a TxnOffsetCommit of the given version, which AsOffsetCommit has
// translated. The records that it writes must be appended as part of the producer's transaction.
func (c *Coordinator) CommitInTransaction(now time.Time, version int16, producerID int64, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	return c.commitOffsets(now, req, commitClaim{version: version, transactional: true}, func(key, value []byte) {
		c.writeThrough(func(record protocol.Record) error { return c.ReplayInTransaction(producerID, record) }, key, value)
	})
}

// AsOffsetCommit returns the OffsetCommit request that asks for the same offsets, and can have the same errors.
func AsOffsetCommit(req *kmsg.TxnOffsetCommitRequest) *kmsg.OffsetCommitRequest {
	plain := &kmsg.OffsetCommitRequest{
		Version: groupNotFoundOnCommitVersion - 1, Group: req.Group, RetentionTimeMillis: -1,
		Generation: req.Generation, MemberID: req.MemberID, InstanceID: req.InstanceID,
	}
	if req.Version >= txnTopicIDVersion {
		plain.Version = topicIDVersion
	}
	for _, asked := range req.Topics {
		topic := kmsg.OffsetCommitRequestTopic{Topic: asked.Topic, TopicID: asked.TopicID}
		for _, p := range asked.Partitions {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetCommitRequestTopicPartition{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata})
		}
		plain.Topics = append(plain.Topics, topic)
	}
	return plain
}

// AsTxnOffsetCommit turns the answer to AsOffsetCommit's request into that of the original.
func AsTxnOffsetCommit(version int16, plain *kmsg.OffsetCommitResponse) *kmsg.TxnOffsetCommitResponse {
	resp := kmsg.NewPtrTxnOffsetCommitResponse()
	for _, answered := range plain.Topics {
		topic := kmsg.TxnOffsetCommitResponseTopic{Topic: answered.Topic, TopicID: answered.TopicID}
		for _, p := range answered.Partitions {
			if version < txnTopicIDVersion && (p.ErrorCode == kerr.StaleMemberEpoch.Code || p.ErrorCode == kerr.GroupIDNotFound.Code) {
				p.ErrorCode = kerr.IllegalGeneration.Code
			}
			topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// ReplayInTransaction is Replay for a record that counts only once its producer's transaction commits.
func (c *Coordinator) ReplayInTransaction(producerID int64, record protocol.Record) error {
	if len(record.Key) < 2 || binary.BigEndian.Uint16(record.Key) > offsetKeyType || record.Value == nil {
		return fmt.Errorf("a transaction holds a record that sets no offset: %w", errNewerFormat)
	}
	var key kmsg.OffsetCommitKey
	value, err := decode[kmsg.OffsetCommitValue](record, &key, offsetVersion)
	if err != nil {
		return fmt.Errorf("offset record: %w", err)
	}
	c.ensureGroup(key.Group)
	c.pending.add(keyOfOffset(key.Group, key.Topic, key.Partition), pendingOffset{producerID: producerID, value: value})
	return nil
}

// EndTransaction applies a producer's marker. Only the offset records of the same producer need
// to be on the right side of it, so a live coordinator may hear of it late.
func (c *Coordinator) EndTransaction(producerID int64, commit bool) {
	for key := range c.pending.byProducer[producerID] {
		offsets := c.pending.of(key)
		at := slices.IndexFunc(offsets, func(o pendingOffset) bool { return o.producerID == producerID })
		if own := offsets[at]; commit && !own.overtaken {
			overtake(offsets[:at])
			c.setOffset(key, own.value)
			if c.topics != nil { // SetTopics leaves no pending offset of a deleted topic.
				topic, _ := c.topics.ByName(key.Topic)
				c.offsets.byTopic[key.Topic].checkedID = topic.ID
			}
		}
		c.pending.remove(key, producerID)
	}
}

// deletePendingIf tombstones a group's offsets that have a matching value pending.
func (c *Coordinator) deletePendingIf(groupID string, matches func(topic string, value *kmsg.OffsetCommitValue) bool) {
	var keys [][]byte
	for key, offsets := range c.pending.byGroup[groupID] {
		if slices.ContainsFunc(offsets, func(o pendingOffset) bool { return matches(key.Topic, o.value) }) {
			keys = append(keys, key.AppendTo(nil))
		}
	}
	slices.SortFunc(keys, slices.Compare)
	for _, key := range keys {
		c.write(key, nil)
	}
}
