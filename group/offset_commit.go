package group

import (
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	groupNotFoundOnCommitVersion = 9
	topicIDVersion               = 10 // of OffsetCommit and OffsetFetch alike
)

// offsetWrite is an offset on its way into the log, and the place for its verdict.
type offsetWrite struct {
	topic     Topic
	partition *kmsg.OffsetCommitRequestTopicPartition
	errorCode *int16

	key, value []byte
}

// CommitOffsets handles OffsetCommit. The offsets that it accepts are written together.
func (c *Coordinator) CommitOffsets(now time.Time, req *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	return c.commitOffsets(now, req, commitClaim{version: req.Version}, c.write)
}

func (c *Coordinator) commitOffsets(now time.Time, req *kmsg.OffsetCommitRequest, claim commitClaim, write func(key, value []byte)) *kmsg.OffsetCommitResponse {
	c.now = now
	resp := CommitResponse(req, 0)
	var writes []offsetWrite
	for i, asked := range req.Topics {
		topic, topicErr := c.findTopic(req.Version, asked.Topic, asked.TopicID)
		for j := range asked.Partitions {
			w := offsetWrite{topic: topic, partition: &asked.Partitions[j], errorCode: &resp.Topics[i].Partitions[j].ErrorCode}
			switch {
			case topicErr != nil:
				*w.errorCode = topicErr.Code
			case !topic.has(w.partition.Partition):
				*w.errorCode = kerr.UnknownTopicOrPartition.Code
			default:
				writes = append(writes, w)
			}
		}
	}
	if len(writes) == 0 {
		return resp
	}
	err := c.admitCommit(req, claim, writes)
	if err == nil {
		err = c.writeOffsets(req, writes, write)
	}
	if err != nil {
		for _, w := range writes {
			*w.errorCode = err.Code
		}
	}
	return resp
}

// CommitResponse answers every partition of a request with the same error code.
func CommitResponse(req *kmsg.OffsetCommitRequest, errorCode int16) *kmsg.OffsetCommitResponse {
	resp := kmsg.NewPtrOffsetCommitResponse()
	for _, asked := range req.Topics {
		topic := kmsg.OffsetCommitResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID}
		for _, p := range asked.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: errorCode})
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// findTopic looks a topic up by name or by id, whichever the request's version uses.
func (c *Coordinator) findTopic(version int16, name string, id [16]byte) (Topic, *kerr.Error) {
	if version >= topicIDVersion {
		if topic, found := c.topics.ByID(id); found {
			return topic, nil
		}
		return Topic{}, kerr.UnknownTopicID
	}
	if topic, found := c.topics.ByName(name); found {
		return topic, nil
	}
	return Topic{}, kerr.UnknownTopicOrPartition
}

func (t Topic) has(partition int32) bool { return partition >= 0 && partition < t.Partitions }

func (c *Coordinator) admitCommit(req *kmsg.OffsetCommitRequest, claim commitClaim, writes []offsetWrite) *kerr.Error {
	switch g := c.groups[req.Group]; {
	case g != nil:
		claim.memberID, claim.instanceID, claim.generation = req.MemberID, req.InstanceID, req.Generation
		for _, w := range writes {
			claim.partitions = append(claim.partitions, topicPartition{w.topic.ID, w.partition.Partition})
		}
		return g.admitCommit(claim)
	case len(req.Group) > maxStringBytes:
		return kerr.InvalidGroupID
	case req.Generation < 0:
		return nil // replaying the offsets creates the group
	case req.Version >= groupNotFoundOnCommitVersion:
		return kerr.GroupIDNotFound
	}
	return kerr.IllegalGeneration
}

func (c *Coordinator) writeOffsets(req *kmsg.OffsetCommitRequest, writes []offsetWrite, write func(key, value []byte)) *kerr.Error {
	size := 0
	for i := range writes {
		w := &writes[i]
		if c.isTooLong(orEmpty(w.partition.Metadata)) {
			*w.errorCode = kerr.OffsetMetadataTooLarge.Code
			continue
		}
		w.key, w.value = offsetKey(req.Group, w.topic.Name, w.partition.Partition), c.offsetValue(req, w)
		if size += len(w.key) + len(w.value); size > MaxWriteBytes {
			return kerr.InvalidCommitOffsetSize
		}
	}
	for _, w := range writes {
		if w.key != nil {
			write(w.key, w.value)
		}
		if readers := c.offsets.byTopic[w.topic.Name]; readers != nil {
			readers.checkedID = w.topic.ID
		}
	}
	return nil
}

// isTooLong counts as Kafka does: in UTF-16 units, although the setting speaks of bytes.
func (c *Coordinator) isTooLong(metadata string) bool {
	if len(metadata) > maxStringBytes {
		return true
	}
	units := 0
	for _, r := range metadata {
		units += utf16.RuneLen(r)
	}
	return units > c.config.OffsetMetadataMaxSize
}

func (c *Coordinator) offsetValue(req *kmsg.OffsetCommitRequest, w *offsetWrite) []byte {
	value := kmsg.OffsetCommitValue{
		Version:         offsetVersion,
		Offset:          w.partition.Offset,
		LeaderEpoch:     w.partition.LeaderEpoch,
		Metadata:        orEmpty(w.partition.Metadata),
		CommitTimestamp: c.now.UnixMilli(),
		TopicID:         w.topic.ID,
	}
	if req.RetentionTimeMillis != -1 {
		const longestRetentionMs = 1 << 62 // "for ever" must not overflow into the past
		value.Version = expiringOffsetVersion
		value.ExpireTimestamp = value.CommitTimestamp + min(req.RetentionTimeMillis, longestRetentionMs)
	}
	return value.AppendTo(nil)
}
