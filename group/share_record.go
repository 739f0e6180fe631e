package group

import (
	"fmt"

	"github.com/sillage-io/sillage/protocol"
)

// The types of a share group's records. Kafka has one more, for which partitions have state in
// __share_group_state. Here that topic holds all of a group's state in one partition, and so knows.
const (
	shareMemberKeyType     = 10
	shareGroupKeyType      = 11
	shareAssignmentKeyType = 12
	shareTargetKeyType     = 13
	shareCurrentKeyType    = 14

	stableShareMember = 0
)

// advance starts a new epoch of the group.
func (g *shareGroup) advance(topicsHash int64) { g.storeEpoch(g.epoch+1, topicsHash) }

func (g *shareGroup) storeEpoch(epoch int32, topicsHash int64) {
	w := newValue()
	w.int32(epoch)
	w.int64(topicsHash)
	g.c.write(recordKey(shareGroupKeyType, g.id), w.end())
}

func (g *shareGroup) storeAssignmentEpoch(assignedAtMs int64) {
	g.c.write(recordKey(shareAssignmentKeyType, g.id), epochValue(g.epoch, assignedAtMs))
}

func (g *shareGroup) storeMember(m shareMember) {
	w := newValue()
	w.nullableString(m.rack)
	w.string(m.client.ID)
	w.string(m.client.Host)
	w.strings(m.topics)
	g.c.write(recordKey(shareMemberKeyType, g.id, m.id), w.end())
}

func (g *shareGroup) storeTarget(m *shareMember, target partitionSet) {
	w := newValue()
	w.partitions(target)
	g.c.write(recordKey(shareTargetKeyType, g.id, m.id), w.end())
}

func (g *shareGroup) storeCurrent(m *shareMember, epoch int32, assigned partitionSet) {
	w := newValue()
	w.int32(epoch)
	w.int32(m.epoch)
	w.int8(stableShareMember)
	w.partitions(assigned)
	g.c.write(recordKey(shareCurrentKeyType, g.id, m.id), w.end())
}

// replayShare takes a group's records in any order, as compaction leaves them.
func (c *Coordinator) replayShare(keyType uint16, record protocol.Record) (err error) {
	var groupID, memberID string
	if keyType == shareGroupKeyType || keyType == shareAssignmentKeyType {
		if err = readKey(record.Key, &groupID); err == nil {
			err = c.replayShareGroup(keyType, groupID, record.Value)
		}
	} else if err = readKey(record.Key, &groupID, &memberID); err == nil {
		err = c.replayShareMember(keyType, groupID, memberID, record.Value)
	}
	if err != nil {
		return fmt.Errorf("share group record: %w", err)
	}
	return nil
}

func (c *Coordinator) replayShareGroup(keyType uint16, groupID string, value []byte) error {
	if value == nil {
		if g := c.shareGroup(groupID); g != nil && keyType == shareGroupKeyType {
			g.stop()
			delete(c.groups, groupID)
		}
		return nil
	}
	var epoch int32
	var hashOrTime int64
	err := readValue(value, func(r *fieldReader) {
		if keyType == shareGroupKeyType {
			epoch, hashOrTime = r.Int32(), r.Int64()
			r.end()
		} else {
			epoch, hashOrTime = r.epochValue()
		}
	})
	if err != nil {
		return err
	}
	if g := c.replayedShareGroup(groupID); keyType == shareGroupKeyType {
		g.epoch, g.topicsHash = epoch, hashOrTime
	} else {
		g.assignmentEpoch, g.assignedAtMs = epoch, hashOrTime
	}
	return nil
}

func (c *Coordinator) replayShareMember(keyType uint16, groupID, memberID string, value []byte) error {
	if value == nil {
		// A member's three tombstones are written together, and this one comes last.
		if g := c.shareGroup(groupID); g != nil && g.members[memberID] != nil && keyType == shareMemberKeyType {
			c.timers.stop(&g.members[memberID].session)
			delete(g.members, memberID)
		}
		return nil
	}
	var read shareMember
	err := readValue(value, func(r *fieldReader) {
		switch keyType {
		case shareMemberKeyType:
			read.rack, read.client, read.topics = r.CompactNullableString(), Client{ID: r.CompactString(), Host: r.CompactString()}, r.strings()
		case shareTargetKeyType:
			read.target = r.partitions()
		default:
			read.epoch, read.previousEpoch, _, read.assigned = r.Int32(), r.Int32(), r.Int8(), r.partitions()
		}
		r.end()
	})
	if err != nil {
		return err
	}
	g := c.replayedShareGroup(groupID)
	if g.members[memberID] == nil {
		g.members[memberID] = &shareMember{id: memberID}
	}
	switch m := g.members[memberID]; keyType {
	case shareMemberKeyType:
		m.rack, m.client, m.topics = read.rack, read.client, read.topics
	case shareTargetKeyType:
		m.target = read.target
	default:
		m.epoch, m.previousEpoch, m.assigned = read.epoch, read.previousEpoch, read.assigned
	}
	return nil
}

func (c *Coordinator) replayedShareGroup(id string) *shareGroup {
	if g := c.shareGroup(id); g != nil {
		return g
	}
	return c.newShareGroup(id)
}
