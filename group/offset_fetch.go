package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FetchStableOffsets is FetchOffsets for a consumer that must not resume from an offset which an open transaction may replace.
func (c *Coordinator) FetchStableOffsets(version int16, req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	resp := c.FetchOffsets(version, req)
	for _, topic := range resp.Topics {
		for i, p := range topic.Partitions {
			if c.pending.has(req.Group, topic.Topic, p.Partition) {
				topic.Partitions[i] = kmsg.OffsetFetchResponseGroupTopicPartition{
					Partition: p.Partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: kerr.UnstableOffsetCommit.Code,
				}
			}
		}
	}
	return resp
}

// FetchOffsets answers one group's part of an OffsetFetch request of the given version.
// A nil topic list asks for every offset that the group has.
func (c *Coordinator) FetchOffsets(version int16, req kmsg.OffsetFetchRequestGroup) kmsg.OffsetFetchResponseGroup {
	if err := c.admitFetch(req); err != nil {
		return kmsg.OffsetFetchResponseGroup{Group: req.Group, ErrorCode: err.Code}
	}
	asked := req.Topics
	if asked == nil {
		asked = c.committedPartitions(req.Group)
	}
	type namedPartition struct {
		topic     string
		partition int32
	}
	// Each offset is sent once, or a small request could ask for a huge reply.
	sent := map[namedPartition]bool{}

	resp := kmsg.OffsetFetchResponseGroup{Group: req.Group}
	for _, t := range asked {
		answer := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic, TopicID: t.TopicID}
		var errorCode int16
		if version >= topicIDVersion { // an unknown name is no error: it just has no offsets
			topic, err := c.findTopic(version, "", t.TopicID)
			answer.Topic, errorCode = topic.Name, code(err)
		}
		for _, partition := range t.Partitions {
			key := namedPartition{answer.Topic, partition}
			if sent[key] {
				continue
			}
			offset, found := c.offsets.get(req.Group, answer.Topic, partition)
			if found {
				sent[key] = true
			} else {
				offset = committedOffset{offset: -1, leaderEpoch: -1}
			}
			answer.Partitions = append(answer.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
				Partition:   partition,
				Offset:      offset.offset,
				LeaderEpoch: offset.leaderEpoch,
				Metadata:    new(offset.metadata),
				ErrorCode:   errorCode,
			})
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (c *Coordinator) committedPartitions(groupID string) []kmsg.OffsetFetchRequestGroupTopic {
	var all []kmsg.OffsetFetchRequestGroupTopic
	topics := c.offsets.byGroup[groupID]
	for _, name := range sortedKeys(topics) {
		all = append(all, kmsg.OffsetFetchRequestGroupTopic{
			Topic:      name,
			TopicID:    c.offsets.byTopic[name].checkedID,
			Partitions: sortedKeys(topics[name]),
		})
	}
	return all
}

// EachOffset visits every committed offset, in no order.
func (c *Coordinator) EachOffset(visit func(groupID, topic string, partition int32, offset int64)) {
	for groupID, topics := range c.offsets.byGroup {
		for topic, partitions := range topics {
			for partition, committed := range partitions {
				visit(groupID, topic, partition, committed.offset)
			}
		}
	}
}
