package group

import (
	"bytes"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// store writes the group's record, which makes it Stable, or Empty if it has no members.
// It reports false, and changes nothing, if the record would exceed MaxWriteBytes.
func (g *classicGroup) store(assignmentOf func(*member) []byte) bool {
	value := kmsg.GroupMetadataValue{
		Version:               classicVersion,
		ProtocolType:          g.protocolType,
		Generation:            g.generation,
		CurrentStateTimestamp: g.c.now.UnixMilli(),
	}
	if len(g.members) > 0 {
		value.Protocol, value.Leader = &g.protocol, &g.leader.id
	}
	for _, m := range g.members {
		value.Members = append(value.Members, kmsg.GroupMetadataValueMember{
			MemberID:               m.id,
			InstanceID:             m.instanceID,
			ClientID:               m.clientID,
			ClientHost:             m.clientHost,
			RebalanceTimeoutMillis: int32(m.rebalanceTimeout.Milliseconds()),
			SessionTimeoutMillis:   int32(m.sessionTimeout.Milliseconds()),
			Subscription:           m.metadata(g.protocol),
			Assignment:             assignmentOf(m),
		})
	}
	key, encoded := classicKey(g.id), value.AppendTo(nil)
	if size := len(key) + len(encoded); size > MaxWriteBytes {
		g.c.logger.Warn("group's subscriptions and assignments are too large to store",
			"group", g.id, "bytes", size, "limit", MaxWriteBytes)
		return false
	}
	g.c.write(key, encoded)
	return true
}

func (g *classicGroup) storeEmpty() { g.store(nil) }

// replayClassic makes a group match its record. Members that it already has keep what no
// record holds: their parked requests, their timers and the other protocols that they offer.
func (c *Coordinator) replayClassic(id string, value *kmsg.GroupMetadataValue) error {
	g := c.classicGroup(id)
	if value == nil {
		if g != nil {
			g.stop()
			delete(c.groups, id)
		}
		return nil
	}
	stored, err := indexMembers(value)
	if err != nil {
		return err
	}
	if g == nil {
		g = c.newClassicGroup(id)
	}

	g.generation, g.protocolType, g.protocol = value.Generation, value.ProtocolType, orEmpty(value.Protocol)
	g.storedAtMs = -1
	if value.Version >= 2 {
		g.storedAtMs = value.CurrentStateTimestamp
	}
	g.remove(func(m *member) bool {
		record := stored[m.id]
		return record == nil || !sameInstance(record.InstanceID, m.instanceID)
	})
	for _, record := range value.Members {
		g.replayMember(record, value.Version)
	}
	if leader := g.byID[orEmpty(value.Leader)]; leader != nil {
		g.leader = leader
	}
	g.state = stateStable
	if len(g.members) == 0 {
		g.state = stateEmpty
	}
	g.readSubscriptions()
	return nil
}

func (g *classicGroup) replayMember(record kmsg.GroupMetadataValueMember, version int16) {
	m := g.byID[record.MemberID]
	if m == nil {
		m = &member{id: record.MemberID, instanceID: record.InstanceID}
		g.add(m)
	}
	m.clientID, m.clientHost = record.ClientID, record.ClientHost
	m.sessionTimeout, m.rebalanceTimeout = millis(record.SessionTimeoutMillis), millis(record.RebalanceTimeoutMillis)
	if version == 0 {
		m.rebalanceTimeout = m.sessionTimeout
	}
	m.assignment = bytes.Clone(record.Assignment)

	chosen := kmsg.JoinGroupRequestProtocol{Name: g.protocol, Metadata: record.Subscription}
	for _, offered := range m.protocols {
		if sameProtocol(offered, chosen) {
			return
		}
	}
	g.setProtocols(m, copyProtocols([]kmsg.JoinGroupRequestProtocol{chosen}))
}

func indexMembers(value *kmsg.GroupMetadataValue) (map[string]*kmsg.GroupMetadataValueMember, error) {
	byID := make(map[string]*kmsg.GroupMetadataValueMember, len(value.Members))
	instances := map[string]bool{}
	for i := range value.Members {
		m := &value.Members[i]
		if byID[m.MemberID] != nil || m.InstanceID != nil && instances[*m.InstanceID] {
			return nil, errors.New("a member is listed twice")
		}
		byID[m.MemberID] = m
		if m.InstanceID != nil {
			instances[*m.InstanceID] = true
		}
	}
	return byID, nil
}

func sameInstance(a, b *string) bool {
	return (a == nil) == (b == nil) && orEmpty(a) == orEmpty(b)
}

func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
