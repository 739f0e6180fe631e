package wire

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// newEmptyGroup returns a group whose one member has committed and left.
func newEmptyGroup(t *testing.T, p partition) group {
	t.Helper()
	m := newLastingGroup(t).newMember("gone")
	stabilize(t, m)
	mustSucceed(t, "commit", m.commit(t, p, 1))
	mustSucceed(t, "leave", m.leave(t, 5))
	return m.group
}

func TestDescribeGroupsFollowsAGroupsLife(t *testing.T) {
	eachVersion(t, kmsg.DescribeGroups, func(t *testing.T, version int16) {
		g, p := newGroup(t), newPartition(t)
		want := kmsg.DescribeGroupsResponseGroup{Group: g.name, State: "Dead", AuthorizedOperations: operationsNotAsked}
		check := func() {
			t.Helper()
			got := g.describeAt(t, version)
			equal(t, "has an error message", got.ErrorMessage != nil, want.ErrorCode != 0)
			got.ErrorMessage = nil
			for i, m := range got.Members {
				host, hasSlash := strings.CutPrefix(m.ClientHost, "/")
				if _, err := netip.ParseAddr(host); err != nil || !hasSlash {
					t.Errorf("client host %q is not a slash and an IP address", m.ClientHost)
				}
				got.Members[i].ClientHost = ""
			}
			equal(t, want.State, got, want)
		}
		want.ErrorCode = since(version, 6, kerr.GroupIDNotFound.Code, 0)
		check()

		g.commit(t, p, 1)
		want.ErrorCode, want.State = 0, "Empty"
		check()

		m := g.newStaticMember("instance")
		m.join(t)
		want.State, want.ProtocolType = "CompletingRebalance", plainProtocolType
		want.Members = []kmsg.DescribeGroupsResponseGroupMember{{
			MemberID: m.id(), InstanceID: since(version, 4, new("instance"), nil), ClientID: clientID,
			ProtocolMetadata: []byte{}, MemberAssignment: []byte{},
		}}
		check()

		m.sync(t, m)
		want.State, want.Protocol = "Stable", "range"
		want.Members[0].ProtocolMetadata, want.Members[0].MemberAssignment = []byte("instance"), m.share()
		check()

		m.leave(t, 5)
		want.State, want.Protocol, want.Members = "Empty", "", nil
		check()
	})
}

func TestDescribeGroupsAnswersEveryGroup(t *testing.T) {
	t.Parallel()
	m, _ := newPair(t)
	absent := m.neighbour(t)
	request := &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{m.name, absent.name}, IncludeAuthorizedOperations: true}
	states := map[string]string{}
	for _, described := range call[*kmsg.DescribeGroupsResponse](t, m.coordinator, request).Groups {
		states[described.Group] = described.State
		equal(t, "operations", described.AuthorizedOperations, groupOperations)
	}
	equal(t, "states", states, map[string]string{m.name: "Stable", absent.name: "Dead"})
}

// listGroups asks every broker, as clients do, and keeps the given groups in order.
func listGroups(t *testing.T, request *kmsg.ListGroupsRequest, among ...group) []kmsg.ListGroupsResponseGroup {
	t.Helper()
	var all, kept []kmsg.ListGroupsResponseGroup
	for _, addr := range brokers(t) {
		eventually(t, "list groups", codeName(0), func() string {
			response := call[*kmsg.ListGroupsResponse](t, addr, request)
			if response.ErrorCode == 0 {
				all = append(all, response.Groups...)
			}
			return codeName(response.ErrorCode)
		})
	}
	for _, g := range among {
		kept = append(kept, slices.DeleteFunc(slices.Clone(all), func(l kmsg.ListGroupsResponseGroup) bool { return l.Group != g.name })...)
	}
	return kept
}

func TestListGroups(t *testing.T) {
	eachVersion(t, kmsg.ListGroups, func(t *testing.T, version int16) {
		m, _ := newPair(t)
		p, offsetsOnly := newPartition(t), newGroup(t)
		offsetsOnly.commit(t, p, 1)
		groups := []group{m.group, newEmptyGroup(t, p), offsetsOnly, newGroup(t)}
		entry := func(g group, protocolType, state string) kmsg.ListGroupsResponseGroup {
			return kmsg.ListGroupsResponseGroup{
				Group: g.name, ProtocolType: protocolType, GroupState: since(version, 4, state, ""), GroupType: since(version, 5, "classic", ""),
			}
		}
		all := []kmsg.ListGroupsResponseGroup{
			entry(groups[0], plainProtocolType, "Stable"), entry(groups[1], plainProtocolType, "Empty"), entry(groups[2], "", "Empty"),
		}
		list := func(states, types []string) []kmsg.ListGroupsResponseGroup {
			return listGroups(t, &kmsg.ListGroupsRequest{Version: version, StatesFilter: states, TypesFilter: types}, groups...)
		}
		equal(t, "no filter", list(nil, nil), all)
		equal(t, "one state", list([]string{"Stable"}, nil), since(version, 4, all[:1], all))
		equal(t, "states in any case", list([]string{"EMPTY", "dead"}, nil), since(version, 4, all[1:], all))
		equal(t, "an unknown state", list([]string{"Sleepy"}, nil), since(version, 4, nil, all))
		equal(t, "the classic type", list(nil, []string{"Classic"}), all)
		equal(t, "other types", list(nil, []string{"consumer", "share"}), since(version, 5, nil, all))
	})
}

func TestDeleteGroups(t *testing.T) {
	eachVersion(t, kmsg.DeleteGroups, func(t *testing.T, version int16) {
		p := newPartition(t)
		empty := newEmptyGroup(t, p)
		active, absent := empty.neighbour(t).anchored(t).newMember("active"), empty.neighbour(t)
		stabilize(t, active)
		request := &kmsg.DeleteGroupsRequest{Version: version, Groups: []string{empty.name, active.name, absent.name}}
		got := map[string]string{}
		for _, result := range call[*kmsg.DeleteGroupsResponse](t, empty.coordinator, request).Groups {
			got[result.Group] = codeName(result.ErrorCode)
		}
		equal(t, "answers", got, map[string]string{empty.name: "no error", active.name: "NON_EMPTY_GROUP", absent.name: "GROUP_ID_NOT_FOUND"})

		wantCode(t, "the active group", active.heartbeat(t), nil)
		equal(t, "listed", listGroups(t, &kmsg.ListGroupsRequest{}, empty), nil)
		equal(t, "its offset", empty.committed(t, p), nothingCommitted(0))
		equal(t, "the generation of a new group of that name", empty.anchored(t).newMember("new").join(t).Generation, 1)
	})
}
