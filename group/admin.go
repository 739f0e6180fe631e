package group

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

const groupNotFoundOnDescribeVersion = 6

// List returns the groups that pass a ListGroups request's filters, which ignore case.
func (c *Coordinator) List(req *kmsg.ListGroupsRequest) []kmsg.ListGroupsResponseGroup {
	states, types := newFilter(req.StatesFilter), newFilter(req.TypesFilter)
	var listed []kmsg.ListGroupsResponseGroup
	for id, g := range c.groups {
		groupType, state, protocolType := g.summary()
		if states.passes(state) && types.passes(groupType) {
			listed = append(listed, kmsg.ListGroupsResponseGroup{
				Group: id, ProtocolType: protocolType, GroupState: state, GroupType: groupType,
			})
		}
	}
	slices.SortFunc(listed, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return listed
}

// filter is a set of names in lower case. An empty one lets everything pass.
type filter map[string]bool

func newFilter(names []string) filter {
	f := filter{}
	for _, name := range names {
		f[strings.ToLower(strings.TrimSpace(name))] = true
	}
	return f
}

func (f filter) passes(name string) bool { return len(f) == 0 || f[strings.ToLower(name)] }

// Describe answers one group's part of a DescribeGroups request of the given version.
func (c *Coordinator) Describe(version int16, groupID string) kmsg.DescribeGroupsResponseGroup {
	described := kmsg.NewDescribeGroupsResponseGroup()
	described.Group = groupID
	g := c.classicGroup(groupID)
	if g == nil {
		described.State = "Dead"
		if version >= groupNotFoundOnDescribeVersion {
			described.ErrorCode = kerr.GroupIDNotFound.Code
			described.ErrorMessage = protocol.ErrorMessage(c.groupNotFound(groupID, "classic"))
		}
		return described
	}
	described.State, described.ProtocolType = string(g.state), g.protocolType
	if g.state == stateStable {
		described.Protocol = g.protocol
	}
	for _, m := range g.members {
		member := kmsg.DescribeGroupsResponseGroupMember{
			MemberID:         m.id,
			InstanceID:       m.instanceID,
			ClientID:         m.clientID,
			ClientHost:       m.clientHost,
			MemberAssignment: m.assignment,
		}
		if g.state == stateStable {
			member.ProtocolMetadata = m.metadata(g.protocol)
		}
		described.Members = append(described.Members, member)
	}
	return described
}

// groupNotFound is the error for a group that is missing, or not of the type that a request is for.
func (c *Coordinator) groupNotFound(groupID, groupType string) error {
	if c.groups[groupID] == nil {
		return protocol.Errorf(kerr.GroupIDNotFound, "Group %.1000s not found.", groupID)
	}
	return protocol.Errorf(kerr.GroupIDNotFound, "Group %.1000s is not a %s group.", groupID, groupType)
}

// Delete answers one group's part of a DeleteGroups request.
func (c *Coordinator) Delete(now time.Time, groupID string) kmsg.DeleteGroupsResponseGroup {
	c.now = now
	var err *kerr.Error
	switch g := c.groups[groupID]; {
	case g == nil:
		err = kerr.GroupIDNotFound
	case !g.isEmpty():
		err = kerr.NonEmptyGroup
	default:
		c.deleteGroup(groupID)
	}
	return kmsg.DeleteGroupsResponseGroup{Group: groupID, ErrorCode: code(err)}
}

// deleteGroup tombstones the offsets first, so that a deletion cut short leaves a whole group.
func (c *Coordinator) deleteGroup(groupID string) {
	c.deletePendingIf(groupID, func(string, *kmsg.OffsetCommitValue) bool { return true })
	for _, topic := range sortedKeys(c.offsets.byGroup[groupID]) {
		c.deleteOffsetsIf(groupID, topic, func(committedOffset) bool { return true })
	}
	c.forgetGroup(c.groups[groupID])
}

// forgetGroup deletes a group but not its offsets.
func (c *Coordinator) forgetGroup(g group) {
	for _, key := range g.recordKeys() {
		c.write(key, nil)
	}
}
