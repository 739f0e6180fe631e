package group

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestListFilters(t *testing.T) {
	s, _, _ := pair(t)
	tool := s.client("tool")
	tool.group = "archive"
	tool.commit("orders", 0, 1)
	s.skip()
	list := func(states, types []string) {
		for _, g := range s.c.List(&kmsg.ListGroupsRequest{StatesFilter: states, TypesFilter: types}) {
			s.say("%s: %s, %s, %q", g.Group, g.GroupType, g.GroupState, g.ProtocolType)
		}
	}
	list(nil, nil)
	s.expect(`archive: classic, Empty, ""`, `readers: classic, Stable, "consumer"`)
	list([]string{" STABLE ", "Dead"}, []string{"Classic"})
	s.expect(`readers: classic, Stable, "consumer"`)
	list(nil, []string{"consumer"})
	list([]string{"nonsense"}, nil)
	s.expect()
}

func TestDescribeShowsSubscriptionsOnlyWhenStable(t *testing.T) {
	s, ann, _ := staticPair(t)
	describe := func(version int16, groupID string) {
		g := s.c.Describe(version, groupID)
		s.say("%s %q %q %s", g.State, g.ProtocolType, g.Protocol, verdict(g.ErrorCode))
		for _, m := range g.Members {
			s.say("%s %s %s: %d bytes, %s", *m.InstanceID, m.ClientID, m.ClientHost, len(m.ProtocolMetadata), m.MemberAssignment)
		}
	}
	describe(6, testGroup)
	s.expect(`Stable "consumer" "range" ok`, "a ann /127.0.0.1: 18 bytes, p0", "b bob /127.0.0.1: 18 bytes, p1")
	ann.join()
	describe(6, testGroup)
	s.expect(`PreparingRebalance "consumer" "" ok`, "a ann /127.0.0.1: 0 bytes, p0", "b bob /127.0.0.1: 0 bytes, p1")
	describe(5, "other")
	describe(6, "other")
	s.expect(`Dead "" "" ok`, `Dead "" "" GROUP_ID_NOT_FOUND`)
}

func TestDeleteGroup(t *testing.T) {
	s, ann, bob := pair(t)
	ann.commit("orders", 0, 1)
	s.skip()
	s.deleteGroup(testGroup)
	s.expect("delete group: NON_EMPTY_GROUP")
	ann.leave()
	bob.leave()
	s.skip()
	s.deleteGroup(testGroup)
	s.restart()
	s.deleteGroup(testGroup)
	s.showOffsets()
	s.expect("delete group: ok", "log: orders/0 deleted", "log: group deleted", "delete group: GROUP_ID_NOT_FOUND", "offsets: []")
}

// The expected values are from Kafka's own Utils.abs(id.hashCode()) % 50.
func TestPartitionFor(t *testing.T) {
	for id, want := range map[string]int32{
		"":                       0,
		"readers":                28,
		"console-consumer-12345": 6,
		"polygenelubricants":     0,
		"\u00e9quipe \U0001F680": 28,
	} {
		if got := PartitionFor(id, 50); got != want {
			t.Errorf("PartitionFor(%q) = %d, want %d", id, got, want)
		}
	}
}
