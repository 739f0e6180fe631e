package group

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DeleteOffsets handles OffsetDelete.
func (c *Coordinator) DeleteOffsets(now time.Time, req *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	c.now = now
	g := c.groups[req.Group]
	if g == nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: kerr.GroupIDNotFound.Code}
	}
	if err := g.admitOffsetDelete(); err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: err.Code}
	}
	resp := kmsg.NewPtrOffsetDeleteResponse()
	for _, asked := range req.Topics {
		topic, _ := c.topics.ByName(asked.Topic)
		answer := kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic}
		for _, p := range asked.Partitions {
			var err *kerr.Error
			switch _, committed := c.offsets.get(req.Group, asked.Topic, p.Partition); {
			case !topic.has(p.Partition):
				err = kerr.UnknownTopicOrPartition
			case g.subscribesTo(asked.Topic):
				err = kerr.GroupSubscribedToTopic
			case committed || c.pending.has(req.Group, asked.Topic, p.Partition):
				c.write(offsetKey(req.Group, asked.Topic, p.Partition), nil)
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: code(err)})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

// SetTopics moves to a newer view of the topics, and deletes the offsets of those that are
// gone. A topic that was deleted and created again is told apart by its id.
func (c *Coordinator) SetTopics(now time.Time, topics Topics) {
	c.now, c.topics = now, topics
	c.topicsView++
	for _, groupID := range sortedKeys(c.pending.byGroup) {
		c.deletePendingIf(groupID, func(name string, value *kmsg.OffsetCommitValue) bool {
			topic, found := topics.ByName(name)
			return !found || value.TopicID != noTopicID && value.TopicID != topic.ID
		})
	}
	var changed []string
	for name, readers := range c.offsets.byTopic {
		if topic, found := topics.ByName(name); !found || topic.ID != readers.checkedID {
			changed = append(changed, name)
		}
	}
	slices.Sort(changed)
	for _, name := range changed {
		topic, found := topics.ByName(name)
		readers := c.offsets.byTopic[name]
		replaced := !found || readers.checkedID != noTopicID
		readers.checkedID = topic.ID
		for _, groupID := range sortedKeys(readers.groups) {
			c.deleteOffsetsIf(groupID, name, func(offset committedOffset) bool {
				return replaced || offset.topicID != noTopicID && offset.topicID != topic.ID
			})
		}
	}
}

func (c *Coordinator) scheduleExpiry() {
	c.after(max(c.config.RetentionCheckInterval, time.Millisecond), &c.expiryTimer, func() {
		for _, id := range sortedKeys(c.groups) {
			c.expire(id)
		}
		c.scheduleExpiry()
	})
}

// expire deletes a group's offsets that are past their retention, and the group itself once it
// has neither offsets nor members.
func (c *Coordinator) expire(groupID string) {
	if len(c.pending.byGroup[groupID]) > 0 {
		return // A tombstone would take the transaction's offset with it.
	}
	if c.IsShareGroup(groupID) {
		return // As in Kafka, it keeps its progress until it is deleted.
	}
	g := c.groups[groupID]
	nowMs := c.now.UnixMilli()
	for _, topic := range sortedKeys(c.offsets.byGroup[groupID]) {
		if g.subscribesTo(topic) {
			continue
		}
		c.deleteOffsetsIf(groupID, topic, func(offset committedOffset) bool {
			sinceMs, expires := g.retainedSinceMs(offset)
			if offset.expiresAtMs != -1 {
				return expires && nowMs >= offset.expiresAtMs
			}
			return expires && nowMs-sinceMs >= c.config.OffsetsRetention.Milliseconds()
		})
	}
	if g.isEmpty() && len(c.offsets.byGroup[groupID]) == 0 {
		c.deleteGroup(groupID)
	}
}

func (c *Coordinator) deleteOffsetsIf(groupID, topic string, matches func(committedOffset) bool) {
	var partitions []int32
	for partition, offset := range c.offsets.byGroup[groupID][topic] {
		if matches(offset) {
			partitions = append(partitions, partition)
		}
	}
	slices.Sort(partitions)
	for _, partition := range partitions {
		c.write(offsetKey(groupID, topic, partition), nil)
	}
}
