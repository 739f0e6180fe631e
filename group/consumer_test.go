package group

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestPartitionsAreRevokedBeforeTheyMove(t *testing.T) {
	s := newConsumerStory(t, 0)
	ann, bob := s.subscriber("ann"), s.subscriber("bob")
	ann.heartbeat()
	bob.heartbeat()
	ann.heartbeat()
	s.restart()
	bob.heartbeat()
	s.showKind()
	ann.revoke()
	ann.heartbeat()
	bob.heartbeat()
	s.showKind()
	s.expectReplies(
		"ann: epoch 2 [orders/0 orders/1 orders/2]",
		"bob: epoch 3 []",
		"ann: epoch 2 [orders/0 orders/1]",
		"bob: epoch 3 []",
		"group: consumer Reconciling",
		"ann: epoch 3 [orders/0 orders/1]",
		"bob: epoch 3 [orders/2]",
		"group: consumer Stable",
	)
	written := len(s.log)
	s.announceTopics()
	s.settle(ann, bob)
	if len(s.log) != written {
		t.Fatalf("heartbeats of a stable group wrote %d records", len(s.log)-written)
	}
}

func TestSessionsAndRebalanceTimeoutsSurviveARestart(t *testing.T) {
	s := newConsumerStory(t, 0)
	ann, bob := s.subscriber("ann"), s.subscriber("bob")
	ann.heartbeat()
	bob.heartbeat()
	ann.heartbeat()
	s.restart()
	for range 5 {
		s.wait(rebalanceTimeout/5 - time.Millisecond)
		s.skip()
		ann.heartbeat()
		bob.heartbeat()
	}
	s.wait(5 * time.Millisecond)
	ann.heartbeat()
	bob.heartbeat()
	s.restart()
	s.wait(sessionTimeout - time.Millisecond)
	s.showKind()
	s.wait(time.Millisecond)
	s.showKind()
	s.expectReplies(
		"ann: epoch 2 [orders/0 orders/1]",
		"bob: epoch 3 []",
		"ann: UNKNOWN_MEMBER_ID",
		"bob: epoch 4 [orders/0 orders/1 orders/2]",
		"group: consumer Stable",
		"group: consumer Empty",
	)
}

func TestAssignmentsWaitForTheIntervalButUnsubscribingDoesNot(t *testing.T) {
	s := newConsumerStory(t, time.Second)
	ann, bob := s.subscriber("ann"), s.subscriber("bob")
	ann.heartbeat()
	bob.heartbeat()
	ann.topics = []string{"refunds"}
	ann.heartbeat()
	s.showKind()
	s.wait(time.Second)
	ann.revoke()
	ann.heartbeat()
	bob.heartbeat()
	s.expectReplies(
		"ann: epoch 2 [orders/0 orders/1 orders/2]",
		"bob: epoch 2 []",
		"ann: epoch 2 []",
		"group: consumer Assigning",
		"ann: epoch 4 [refunds/0 refunds/1 refunds/2]",
		"bob: epoch 4 [orders/0 orders/1 orders/2]",
	)
}

func TestTopicsThatChangeWhileNoCoordinatorRunsAreNoticed(t *testing.T) {
	s := newConsumerStory(t, 0)
	ann := s.subscriber("ann")
	s.settle(ann)
	s.createTopic("orders")
	s.restart()
	ann.heartbeat()
	ann.revoke()
	ann.heartbeat()
	s.expectReplies("ann: epoch 2 []", "ann: epoch 3 [orders/0 orders/1 orders/2]")
}

func TestPatternsFollowTopicsAndRights(t *testing.T) {
	s := newConsumerStory(t, 0)
	ann, bob := s.subscriber("ann"), s.subscriber("bob")
	ann.topics, ann.pattern, bob.topics, bob.pattern = nil, "o|o.*s", nil, "o|o.*s"
	bob.mayDescribe = func(topic string) bool { return topic != "offers" }
	ann.heartbeat()
	s.createTopic("offers")
	s.createTopic("orders-old")
	s.growTopic("offers", 1)
	ann.heartbeat()
	s.wait(matchInterval)
	ann.heartbeat()
	s.expectReplies(
		"ann: epoch 2 [orders/0 orders/1 orders/2]",
		"ann: epoch 2 [orders/0 orders/1 orders/2]",
		"ann: epoch 3 [orders/0 orders/1 orders/2 offers/0]",
	)

	s.settle(ann, bob)
	s.restart() // which forgets bob's rights
	s.settle(ann, bob)
	s.say("%v %v", s.name(ann.assigned), s.name(bob.assigned))
	bob.leaveWith(leavingEpoch)
	s.wait(matchInterval)
	ann.heartbeat()
	s.expectReplies("[orders/0 orders/1] [orders/2]", "bob: left", "ann: epoch 8 [orders/0 orders/1 orders/2 offers/0]")
}

func TestStaticMembersKeepTheirRangesAndMayCommitOnReturn(t *testing.T) {
	s := newConsumerStory(t, 0)
	ann, bob, successor := s.subscriber("ann"), s.subscriber("bob"), s.subscriber("zoe")
	ann.instanceID, bob.instanceID, successor.instanceID, bob.assignor = new("a"), new("b"), new("a"), new("range")
	s.settle(ann, bob)
	ann.leaveWith(awayEpoch)
	s.growTopic("orders", 4)
	bob.heartbeat()
	successor.heartbeat()
	successor.commitAt(0, "orders", 1)
	successor.leaveWith(awayEpoch)
	s.wait(sessionTimeout)
	s.showKind()
	s.expectReplies("ann: left", "bob: epoch 4 [orders/2 orders/3]", "zoe: epoch 4 [orders/0 orders/1]", "zoe commit: ok", "zoe: left", "group: consumer Empty")
}

func TestCommitsAreJudgedByWhenThePartitionWasAssigned(t *testing.T) {
	s := newConsumerStory(t, 0)
	ann, bob := s.subscriber("ann"), s.subscriber("bob")
	s.settle(ann)
	s.growTopic("orders", 4)
	s.settle(ann)
	bob.heartbeat()
	ann.heartbeat()
	s.restart()
	s.skip()
	ann.commitAt(2, "orders", 2) // being revoked, and held since epoch 2
	ann.commitAt(2, "orders", 3) // being revoked, and held since epoch 3
	ann.revoke()
	ann.heartbeat()
	ann.commitAt(3, "orders", 2)
	ann.commitAt(2, "orders", 0)
	s.expectReplies("ann commit: ok", "ann commit: STALE_MEMBER_EPOCH", "ann: epoch 4 [orders/0 orders/1]", "ann commit: STALE_MEMBER_EPOCH", "ann commit: ok")

	kept, lost := ann.assigned[:1], partitionSet{{s.topics["orders"].ID, 3}}
	for _, test := range []struct {
		claim commitClaim
		want  *kerr.Error
	}{
		{commitClaim{memberID: "ann", generation: 2, version: 3, partitions: kept}, nil},
		{commitClaim{memberID: "ann", generation: 3, version: 5, partitions: lost}, kerr.IllegalGeneration},
		{commitClaim{memberID: "ann", generation: 3, version: 6, partitions: lost}, kerr.StaleMemberEpoch},
		{commitClaim{memberID: "cat", generation: 4, version: 5, partitions: kept}, kerr.UnknownMemberID},
		{commitClaim{generation: -1, partitions: lost}, nil},
	} {
		test.claim.transactional = true
		if got := s.c.groups[testGroup].admitCommit(test.claim); code(got) != code(test.want) {
			t.Errorf("in a transaction, %+v: got %v, want %v", test.claim, got, test.want)
		}
	}
}

func TestOffsetsOfAConsumerGroupExpire(t *testing.T) {
	s := newConsumerStory(t, 0, func(c *ConsumerConfig) {
		c.Timing = func(string) ConsumerTiming { return ConsumerTiming{SessionTimeout: 30 * day} }
	})
	ann := s.subscriber("ann")
	s.settle(ann)
	ann.commitAt(ann.epoch, "orders", 0)
	ann.commitAt(ann.epoch, "refunds", 0)
	s.wait(8 * day)
	s.skip()
	s.showOffsets()
	ann.leaveWith(leavingEpoch)
	s.wait(6 * day)
	s.restart()
	s.showOffsets()
	s.wait(day + time.Hour)
	s.showOffsets()
	s.expectReplies("offsets: [orders/0=1]", "ann: left", "offsets: [orders/0=1]", "offsets: []")
	if left := compact(s.log); len(left) != 0 {
		t.Fatalf("%d records outlive the group", len(left))
	}
}

func TestARestartDuringADowngradeStillRebalances(t *testing.T) {
	s := newConsumerStory(t, 0)
	ann, old := s.subscriber("ann"), s.client("old")
	s.settle(ann)
	old.enter()
	old.sync()
	s.skip()
	ann.leaveWith(leavingEpoch)
	s.restart()
	s.keepAlive(sessionTimeout, old)
	old.heartbeat()
	old.join()
	s.expectReplies("ann: left", "old heartbeat: REBALANCE_IN_PROGRESS", "old join: generation 4, range, led by old, members [old]")
}

func TestMigrationPolicies(t *testing.T) {
	s := newConsumerStory(t, 0, func(c *ConsumerConfig) { c.Downgrade = false })
	ann, old := s.subscriber("ann"), s.client("old")
	s.settle(ann)
	old.enter()
	s.skip()
	ann.leaveWith(leavingEpoch)
	old.heartbeat()
	s.showKind()
	s.keepAlive(rebalanceTimeout, old)
	s.showKind()
	s.expectReplies("ann: left", "old heartbeat: REBALANCE_IN_PROGRESS", "group: consumer Reconciling", "group: consumer Empty")

	for want, config := range map[string]func(*ConsumerConfig){
		"ann: GROUP_ID_NOT_FOUND":     func(c *ConsumerConfig) { c.Upgrade = false },
		"ann: GROUP_MAX_SIZE_REACHED": func(c *ConsumerConfig) { c.MaxSize = 1 },
	} {
		s := newConsumerStory(t, 0, config)
		s.form(s.client("old"))
		s.subscriber("ann").heartbeat()
		s.showKind()
		s.expect(want, "group: classic Stable")
	}
}

func TestHeartbeatsThatCannotBeStoredAreRefused(t *testing.T) {
	long := strings.Repeat("x", maxStringBytes)
	for name, test := range map[string]struct {
		edit func(*kmsg.ConsumerGroupHeartbeatRequest)
		want *kerr.Error
	}{
		"member id": {func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.MemberID = long + "x" }, kerr.InvalidRequest},
		"topics": {func(r *kmsg.ConsumerGroupHeartbeatRequest) {
			r.SubscribedTopicNames = strings.Fields(strings.Repeat(long+" ", 129))
		}, kerr.InvalidRequest},
		"long pattern": {func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.SubscribedTopicRegex = new(long + "x") }, kerr.InvalidRegularExpression},
		"slow pattern": {func(r *kmsg.ConsumerGroupHeartbeatRequest) {
			r.SubscribedTopicRegex = new(strings.Repeat(".{1000}x", 51))
		}, kerr.InvalidRegularExpression},
	} {
		ann := newConsumerStory(t, 0).subscriber("ann")
		req := ann.request()
		test.edit(req)
		if _, err := ann.deliver(req); !errors.Is(err, test.want) {
			t.Errorf("%s: got %.200v", name, err)
		}
	}
}
