package group

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// staticPair starts a story with ann (instance "a") leading bob (instance "b") in generation 1.
func staticPair(t *testing.T) (s *story, ann, bob *client) {
	s = newStory(t)
	ann, bob = s.staticClient("ann", "a"), s.staticClient("bob", "b")
	ann.protocols, bob.protocols = []string{"range", "sticky"}, []string{"range", "sticky"}
	s.form(ann, bob)
	return s, ann, bob
}

func TestStaticMemberReturnsWithoutARebalance(t *testing.T) {
	s, ann, bob := staticPair(t)
	bob2 := s.staticClient("bob2", "b")
	bob2.join()
	bob2.sync()
	ann.heartbeat()
	s.expect(
		"bob2 join: generation 1, range, led by ann", "log: generation 1 [ann=p0 bob2=p1]",
		"bob2 sync: [p1]", "ann heartbeat: ok")

	for range 2 {
		bob.heartbeat()
		bob.sync()
		bob.commit("orders", 0, 1)
		bob.join()
		s.expect(
			"bob heartbeat: FENCED_INSTANCE_ID", "bob sync: FENCED_INSTANCE_ID",
			"bob commit: FENCED_INSTANCE_ID", "bob join: FENCED_INSTANCE_ID")
		s.restart()
	}
}

func TestReturningStaticLeaderDoesNotAssign(t *testing.T) {
	s, _, _ := staticPair(t)
	s.staticClient("ann2", "a").join()
	s.expect(
		"ann2 join: generation 1, range, led by ann2, members [ann2 bob], skip assignment",
		"log: generation 1 [ann2=p0 bob=p1]")

	// Before version 9 the only way to say so is to name the old leader.
	ann3 := s.staticClient("ann3", "a")
	ann3.version = 8
	ann3.join()
	s.expect("ann3 join: generation 1, range, led by ann2", "log: generation 1 [ann3=p0 bob=p1]")
}

func TestStaticMemberThatChangesTheProtocolRebalances(t *testing.T) {
	s, ann, _ := staticPair(t)
	bob2 := s.staticClient("bob2", "b")
	bob2.protocols = []string{"sticky"}
	bob2.join()
	ann.join()
	s.expect(
		"ann join: generation 2, sticky, led by ann, members [ann bob2]",
		"bob2 join: generation 2, sticky, led by ann")
}

func TestReplacementFencesParkedRequests(t *testing.T) {
	s, ann, bob := staticPair(t)
	ann.join()
	bob.join()
	bob.sync()
	s.skip()
	s.staticClient("bob2", "b").join()
	s.showGroup()
	s.expect("bob sync: FENCED_INSTANCE_ID", "group: PreparingRebalance [ann bob]")
	s.staticClient("bob3", "b").join()
	ann.join()
	s.expect(
		"bob2 join: FENCED_INSTANCE_ID",
		"ann join: generation 3, range, led by ann, members [ann bob3]",
		"bob3 join: generation 3, range, led by ann")
}

func TestAbsentStaticMemberKeepsItsPlaceButNotTheLead(t *testing.T) {
	s := newStory(t)
	ann, bob := s.staticClient("ann", "a"), s.client("bob")
	ann.session = 10 * rebalanceTimeout
	s.form(ann, bob)
	bob.owned = "p1"
	bob.join()
	s.wait(rebalanceTimeout)
	s.expect("bob join: generation 2, range, led by bob, members [ann bob]")
}

func TestRebalanceWaitsWhileOnlyAbsentStaticMembersAreLeft(t *testing.T) {
	s := newStory(t)
	ann, bob := s.staticClient("ann", "a"), s.client("bob")
	ann.session = 10 * rebalanceTimeout
	s.form(ann, bob)
	bob.leave()
	s.wait(9 * rebalanceTimeout)
	s.showGroup()
	s.expect("bob leave: ok", "group: PreparingRebalance [ann]")
	s.wait(rebalanceTimeout)
	s.expect("log: generation 2 []")
}

func TestBatchedLeave(t *testing.T) {
	s, ann, bob := staticPair(t)
	resp := s.c.Leave(s.now, &kmsg.LeaveGroupRequest{Version: 3, Group: testGroup, Members: []kmsg.LeaveGroupRequestMember{
		{MemberID: ann.id, InstanceID: new("b")},
		{InstanceID: new("nobody")},
		{},
		{InstanceID: new("a")},
		{MemberID: bob.id},
	}})
	for _, m := range resp.Members {
		s.say("%s", verdict(m.ErrorCode))
	}
	s.expect("FENCED_INSTANCE_ID", "log: generation 2 []", "UNKNOWN_MEMBER_ID", "UNKNOWN_MEMBER_ID", "ok", "ok")
}
