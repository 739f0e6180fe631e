package group

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func withInitialDelay(c *Config) { c.InitialRebalanceDelay = 3 * time.Second }

// pair starts a story with ann leading bob in generation 1.
func pair(t *testing.T, adjust ...func(*Config)) (s *story, ann, bob *client) {
	s = newStory(t, adjust...)
	ann, bob = s.client("ann"), s.client("bob")
	s.form(ann, bob)
	return s, ann, bob
}

func TestLifeOfAGroup(t *testing.T) {
	s := newStory(t)
	ann, bob := s.client("ann"), s.client("bob")

	ann.join()
	s.expect("ann join: MEMBER_ID_REQUIRED", "log: generation 0 []")
	ann.join()
	s.wait(0)
	s.expect("ann join: generation 1, range, led by ann, members [ann]")
	ann.sync("ann=p0 p1")
	s.expect("ann sync: [p0 p1]", "log: generation 1 [ann=p0 p1]")

	bob.enter()
	ann.heartbeat()
	s.showGroup()
	s.expect("ann heartbeat: REBALANCE_IN_PROGRESS", "group: PreparingRebalance [ann bob]")
	ann.join()
	s.expect(
		"ann join: generation 2, range, led by ann, members [ann bob]",
		"bob join: generation 2, range, led by ann")
	bob.sync()
	bob.heartbeat()
	s.showGroup()
	s.expect("bob heartbeat: ok", "group: CompletingRebalance [ann bob]")
	ann.sync("ann=p0", "bob=p1")
	s.expect("ann sync: [p0]", "log: generation 2 [ann=p0 bob=p1]", "bob sync: [p1]")

	ann.leave()
	bob.join()
	s.expect("ann leave: ok", "bob join: generation 3, range, led by bob, members [bob]")
	bob.leave()
	s.showGroup()
	s.expect("bob leave: ok", "log: generation 4 []", "group: Empty []")
}

func TestCooperativeRebalanceTakesTwoRounds(t *testing.T) {
	s := newStory(t)
	ann, bob := s.client("ann"), s.client("bob")
	s.form(ann)

	bob.enter()
	ann.owned = "p0 p1"
	ann.join()
	ann.sync("ann=p0")
	bob.sync()
	s.expect(
		"ann join: generation 2, range, led by ann, members [ann bob]",
		"bob join: generation 2, range, led by ann",
		"ann sync: [p0]", "log: generation 2 [ann=p0 bob=]", "bob sync: []")

	// Having given up p1, ann rejoins. Commits go on while the joins are collected.
	ann.owned = "p0"
	ann.join()
	bob.commit("orders", 2, 7)
	bob.join()
	ann.sync("ann=p0", "bob=p1")
	bob.sync()
	s.expect(
		"bob commit: ok", "log: orders/2 at 7",
		"ann join: generation 3, range, led by ann, members [ann bob]",
		"bob join: generation 3, range, led by ann",
		"ann sync: [p0]", "log: generation 3 [ann=p0 bob=p1]", "bob sync: [p1]")
}

func TestRejoinRebalancesOnlyForAReason(t *testing.T) {
	s, ann, bob := pair(t)
	bob.join()
	ann.heartbeat()
	s.expect("bob join: generation 1, range, led by ann", "ann heartbeat: ok")

	bob.topics = []string{"refunds"}
	bob.join()
	ann.heartbeat()
	s.expect("ann heartbeat: REBALANCE_IN_PROGRESS")
	ann.join()
	s.skip()

	ann.join() // her answer was lost
	s.expect("ann join: generation 2, range, led by ann, members [ann bob]")
	ann.sync()
	s.skip()
	ann.join() // now that the group is stable, the leader means it
	bob.heartbeat()
	s.expect("bob heartbeat: REBALANCE_IN_PROGRESS")
}

func TestInitialDelayStretchesWhileMembersArrive(t *testing.T) {
	s := newStory(t, withInitialDelay)
	s.client("ann").enter()
	s.wait(2 * time.Second)
	s.client("bob").enter()
	s.wait(4*time.Second - time.Millisecond)
	s.expect()
	s.wait(time.Millisecond)
	s.expect(
		"ann join: generation 1, range, led by ann, members [ann bob]",
		"bob join: generation 1, range, led by ann")
}

func TestInitialDelayEndsAtTheRebalanceTimeout(t *testing.T) {
	s := newStory(t, withInitialDelay)
	first := s.client("first")
	first.enter()
	for range rebalanceTimeout / time.Second {
		if first.unanswered == 0 {
			t.Fatalf("the wait ended early, at %v", s.now)
		}
		s.client("next").enter()
		s.wait(time.Second)
	}
	if first.generation != 1 {
		t.Fatal("the wait outlasted the rebalance timeout")
	}
}

func TestOldClientsJoinWithoutFetchingAnID(t *testing.T) {
	s := newStory(t)
	ann, bob := s.client("ann"), s.client("bob")
	ann.version, bob.version = 0, 0
	ann.join()
	s.wait(0)
	ann.sync()
	s.expect(
		"log: generation 0 []", "ann join: generation 1, range, led by ann, members [ann]",
		"ann sync: []", "log: generation 1 [ann=]")

	// At version 0 the session timeout is the rebalance timeout too.
	bob.join()
	s.keepAlive(sessionTimeout, ann)
	s.expect("bob join: generation 2, range, led by bob, members [bob]")
}

func TestPendingMemberHoldsARebalanceUntilItGoes(t *testing.T) {
	for name, depart := range map[string]func(*story, *client){
		"times out": func(s *story, _ *client) { s.wait(sessionTimeout) },
		"leaves":    func(_ *story, c *client) { c.leave() },
	} {
		t.Run(name, func(t *testing.T) {
			s, ann, bob := pair(t)
			eve := s.client("eve")
			eve.join()
			ann.join()
			bob.join()
			s.expect("eve join: MEMBER_ID_REQUIRED")
			depart(s, eve)
			s.skip()
			s.showGroup()
			eve.join()
			s.expect("group: CompletingRebalance [ann bob]", "eve join: UNKNOWN_MEMBER_ID")
		})
	}
}

func TestSilentMemberLosesItsSession(t *testing.T) {
	s, ann, bob := pair(t)
	s.wait(sessionTimeout - time.Millisecond)
	bob.commit("orders", 0, 1) // counts as a heartbeat
	s.skip()
	s.wait(time.Millisecond)
	ann.heartbeat()
	bob.join()
	s.expect("ann heartbeat: UNKNOWN_MEMBER_ID", "bob join: generation 2, range, led by bob, members [bob]")
	s.wait(sessionTimeout)
	s.expect("log: generation 3 []")
}

func TestMemberThatDoesNotRejoinIsDropped(t *testing.T) {
	s, ann, bob := pair(t)
	bob.owned = "p1"
	bob.join() // he waits longer than his session, and that is not held against him
	s.keepAlive(rebalanceTimeout-time.Second, ann)
	s.expect()
	s.wait(time.Second)
	ann.heartbeat()
	s.expect("bob join: generation 2, range, led by bob, members [bob]", "ann heartbeat: UNKNOWN_MEMBER_ID")
}

func TestLeaderThatDoesNotSyncIsDropped(t *testing.T) {
	s, ann, bob := pair(t)
	ann.join()
	bob.join()
	bob.sync()
	s.skip()
	s.keepAlive(rebalanceTimeout, ann)
	s.showGroup()
	s.expect("bob sync: REBALANCE_IN_PROGRESS", "group: PreparingRebalance [bob]")
}

func TestFollowerThatDoesNotSyncIsDropped(t *testing.T) {
	s, ann, bob := pair(t)
	ann.join()
	bob.join()
	ann.sync()
	s.skip()
	s.keepAlive(rebalanceTimeout, ann, bob)
	s.showGroup()
	s.expect("group: PreparingRebalance [ann]")
}

func TestStableGroupOutlastsTheRebalanceTimeout(t *testing.T) {
	s, ann, bob := pair(t)
	s.keepAlive(3*rebalanceTimeout, ann, bob)
	s.showGroup()
	s.expect("group: Stable [ann bob]")
}

func TestNewMemberGivesUpOnAnEndlessRebalance(t *testing.T) {
	s, ann, bob := pair(t)
	eve := s.client("eve")
	eve.version = 3
	req := eve.joinRequest()
	req.RebalanceTimeoutMillis = int32(time.Hour.Milliseconds())
	eve.send(req)
	s.keepAlive(newMemberTimeout, ann, bob)
	s.expect("eve join: UNKNOWN_MEMBER_ID")
}

func TestNoParkedRequestIsLeftUnanswered(t *testing.T) {
	s, ann, bob := pair(t)
	ann.join()
	ann.join()
	s.expect("ann join: REBALANCE_IN_PROGRESS")
	bob.join()
	s.skip()
	bob.sync()
	bob.sync()
	bob.leave()
	s.expect("bob sync: REBALANCE_IN_PROGRESS", "bob sync: UNKNOWN_MEMBER_ID", "bob leave: ok")
}

func TestProtocolIsChosenByVote(t *testing.T) {
	s := newStory(t)
	ann, bob, eve := s.client("ann"), s.client("bob"), s.client("eve")
	ann.protocols = []string{"range", "sticky", "range"}
	bob.protocols = []string{"custom", "sticky", "range"}
	eve.protocols = []string{"sticky", "range"}
	s.form(ann, bob, eve)
	eve.join()
	s.expect("eve join: generation 1, sticky, led by ann")

	eve.leave()
	bob.join()
	ann.join()
	s.expect(
		"eve leave: ok",
		"ann join: generation 2, range, led by ann, members [ann bob]",
		"bob join: generation 2, range, led by ann")
}

func TestRefusedJoinsDisturbNobody(t *testing.T) {
	tooLong := strings.Repeat("x", maxStringBytes+1)
	for name, test := range map[string]struct {
		spoil func(*client)
		want  string
	}{
		"no common protocol":   {func(c *client) { c.protocols = []string{"sticky"} }, "INCONSISTENT_GROUP_PROTOCOL"},
		"no protocol":          {func(c *client) { c.protocols = nil }, "INCONSISTENT_GROUP_PROTOCOL"},
		"another type":         {func(c *client) { c.protocolType = "connect" }, "INCONSISTENT_GROUP_PROTOCOL"},
		"short session":        {func(c *client) { c.session = time.Second }, "INVALID_SESSION_TIMEOUT"},
		"long session":         {func(c *client) { c.session = 2 * time.Hour }, "INVALID_SESSION_TIMEOUT"},
		"made-up id":           {func(c *client) { c.id = "made-up" }, "UNKNOWN_MEMBER_ID"},
		"id in no group":       {func(c *client) { c.id, c.group = "made-up", "other" }, "UNKNOWN_MEMBER_ID"},
		"huge group id":        {func(c *client) { c.group = tooLong }, "INVALID_GROUP_ID"},
		"huge protocol name":   {func(c *client) { c.protocols = []string{"range", tooLong} }, "INVALID_REQUEST"},
		"no room for the UUID": {func(c *client) { c.instanceID = new(tooLong[10:]) }, "INVALID_REQUEST"},
	} {
		t.Run(name, func(t *testing.T) {
			s, ann, _ := pair(t, func(c *Config) { c.MaxSessionTimeout = time.Hour })
			eve := s.client("eve")
			test.spoil(eve)
			eve.join()
			ann.heartbeat()
			s.expect("eve join: "+test.want, "ann heartbeat: ok")
		})
	}
}

func TestSyncAndHeartbeatCheckTheirSender(t *testing.T) {
	s, ann, bob := pair(t)
	bob.sendSync(&kmsg.SyncGroupRequest{Group: testGroup, Generation: 1, MemberID: bob.id, Protocol: new("sticky")})
	bob.sendSync(&kmsg.SyncGroupRequest{Group: testGroup, Generation: 1, MemberID: bob.id, ProtocolType: new("connect")})
	s.expect("bob sync: INCONSISTENT_GROUP_PROTOCOL", "bob sync: INCONSISTENT_GROUP_PROTOCOL")
	ann.join()
	bob.sync()
	s.expect("bob sync: REBALANCE_IN_PROGRESS")
	bob.generation++
	bob.sync()
	bob.heartbeat()
	s.expect("bob sync: ILLEGAL_GENERATION", "bob heartbeat: ILLEGAL_GENERATION")
	bob.group = "other"
	bob.sync()
	bob.heartbeat()
	bob.leave()
	s.expect("bob sync: UNKNOWN_MEMBER_ID", "bob heartbeat: UNKNOWN_MEMBER_ID", "bob leave: UNKNOWN_MEMBER_ID")
}

func TestAssignmentTooLargeToStore(t *testing.T) {
	s, ann, bob := pair(t)
	ann.join()
	bob.join()
	bob.sync()
	s.skip()
	ann.sync("bob=" + strings.Repeat("x", MaxWriteBytes))
	s.showGroup()
	s.expect("ann sync: UNKNOWN_SERVER_ERROR", "bob sync: UNKNOWN_SERVER_ERROR", "group: PreparingRebalance [ann bob]")
}

func TestGroupMaxSize(t *testing.T) {
	s, ann, bob := pair(t, func(c *Config) { c.MaxSize = 2 })
	s.client("eve").enter()
	ann.heartbeat()
	s.expect("eve join: GROUP_MAX_SIZE_REACHED", "ann heartbeat: ok")

	// Under a lower limit the group sheds whoever rejoins last.
	s.config.MaxSize = 1
	s.restart()
	bob.heartbeat()
	bob.join()
	ann.join()
	s.expect(
		"bob heartbeat: REBALANCE_IN_PROGRESS",
		"ann join: GROUP_MAX_SIZE_REACHED",
		"bob join: generation 2, range, led by bob, members [bob]")
}

func TestGroupCarriesOnAfterARestart(t *testing.T) {
	s, ann, bob := pair(t)
	s.wait(sessionTimeout - time.Second)
	s.restart()
	s.wait(sessionTimeout - time.Second)
	ann.heartbeat()
	ann.sync()
	s.expect("ann heartbeat: ok", "ann sync: [p0]")
	s.wait(time.Second)
	bob.heartbeat()
	s.expect("bob heartbeat: UNKNOWN_MEMBER_ID")
}

func TestRestartForgetsAGenerationWithoutAssignment(t *testing.T) {
	s, ann, bob := pair(t)
	ann.join()
	bob.join()
	s.skip()
	s.restart()
	ann.sync()
	ann.join()
	bob.join()
	s.expect(
		"ann sync: ILLEGAL_GENERATION",
		"ann join: generation 2, range, led by ann, members [ann bob]",
		"bob join: generation 2, range, led by ann")
}
