package group

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestWhoMayCommit(t *testing.T) {
	s, ann, bob := pair(t)
	tool := s.client("tool")
	tool.commit("orders", 0, 1)
	ann.commit("orders", 0, 2)
	s.expect("tool commit: UNKNOWN_MEMBER_ID", "ann commit: ok", "log: orders/0 at 2")

	ann.join()
	bob.commit("orders", 1, 3)
	s.expect("bob commit: ok", "log: orders/1 at 3")
	stale := *bob
	bob.join()
	s.skip()
	bob.commit("orders", 1, 4)
	stale.commit("orders", 1, 4)
	s.expect("bob commit: REBALANCE_IN_PROGRESS", "bob commit: ILLEGAL_GENERATION")

	ann.leave()
	bob.leave()
	s.skip()
	tool.commit("orders", 0, 5)
	s.restart()
	s.showOffsets()
	s.expect("tool commit: ok", "log: orders/0 at 5", "offsets: [orders/0=5 orders/1=3]")
}

func TestCommitToAMissingGroup(t *testing.T) {
	s := newStory(t)
	ann := s.client("ann")
	ann.generation = 4
	req := ann.commitRequest("orders", 0, 1)
	ann.sendCommit(req)
	req.Version = 9
	ann.sendCommit(req)
	s.showGroup()
	s.expect("ann commit: ILLEGAL_GENERATION", "ann commit: GROUP_ID_NOT_FOUND", "group: Dead []")

	s.client("tool").commit("orders", 0, 1)
	s.showGroup()
	s.expect("tool commit: ok", "log: orders/0 at 1", "group: Empty []")
}

func TestCommitJudgesEachPartition(t *testing.T) {
	s := newStory(t)
	tool := s.client("tool")
	req := tool.commitRequest("missing", 0, 1)
	req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: "orders", Partitions: []kmsg.OffsetCommitRequestTopicPartition{
		{Partition: 0, Offset: 1, Metadata: new(strings.Repeat("é", 4096))},
		{Partition: 3},
		{Partition: 1, Metadata: new(strings.Repeat("x", 4097))},
		{Partition: -1},
	}})
	tool.sendCommit(req)
	s.expect(
		"tool commit: UNKNOWN_TOPIC_OR_PARTITION, ok, UNKNOWN_TOPIC_OR_PARTITION, OFFSET_METADATA_TOO_LARGE, UNKNOWN_TOPIC_OR_PARTITION",
		"log: orders/0 at 1")
}

func TestOversizedCommitWritesNothing(t *testing.T) {
	s := newStory(t)
	tool := s.client("tool")
	req := tool.commitRequest("orders", 0, 1)
	req.Topics[0].Partitions[0].Metadata = new(strings.Repeat("x", 4096))
	req.Topics[0].Partitions = slices.Repeat(req.Topics[0].Partitions, MaxWriteBytes/4096)
	tool.sendCommit(req)
	tool.group = strings.Repeat("x", maxStringBytes+1)
	tool.commit("orders", 0, 1)
	s.expect("tool commit: INVALID_COMMIT_OFFSET_SIZE", "tool commit: INVALID_GROUP_ID")
}

func TestFetchByNameAndByID(t *testing.T) {
	s := newStory(t)
	tool, ordersID := s.client("tool"), s.topics["orders"].ID
	req := tool.commitRequest("", 1, 42)
	req.Version = 10
	tool.sendCommit(req)
	req.Topics[0].TopicID = ordersID
	req.Topics[0].Partitions[0].LeaderEpoch, req.Topics[0].Partitions[0].Metadata = 7, new("note")
	tool.sendCommit(req)
	s.expect("tool commit: UNKNOWN_TOPIC_ID", "tool commit: ok", "log: orders/1 at 42")

	fetch := func(version int16, topics ...kmsg.OffsetFetchRequestGroupTopic) {
		for _, topic := range s.c.FetchOffsets(version, kmsg.OffsetFetchRequestGroup{Group: testGroup, Topics: topics}).Topics {
			for _, p := range topic.Partitions {
				s.say("%s (%d) %d: %d, epoch %d, %q, %s", topic.Topic, topic.TopicID[1], p.Partition, p.Offset, p.LeaderEpoch, *p.Metadata, verdict(p.ErrorCode))
			}
		}
	}
	type topic = kmsg.OffsetFetchRequestGroupTopic
	fetch(9, topic{Topic: "orders", Partitions: []int32{1, 0, 1}}, topic{Topic: "missing", Partitions: []int32{0}})
	s.expect(`orders (0) 1: 42, epoch 7, "note", ok`, `orders (0) 0: -1, epoch -1, "", ok`, `missing (0) 0: -1, epoch -1, "", ok`)
	fetch(10, topic{TopicID: ordersID, Partitions: []int32{1}}, topic{TopicID: [16]byte{9, 9}, Partitions: []int32{0}})
	s.expect(`orders (1) 1: 42, epoch 7, "note", ok`, ` (9) 0: -1, epoch -1, "", UNKNOWN_TOPIC_ID`)
	s.restart()
	fetch(10)
	s.expect(`orders (1) 1: 42, epoch 7, "note", ok`)
	fetch(10, []topic{}...)
	s.expect()
}

func TestOffsetDelete(t *testing.T) {
	s, ann, bob := pair(t)
	ann.commit("orders", 0, 1)
	ann.commit("refunds", 0, 2)
	s.restart()
	s.skip()
	s.deleteOffset(testGroup, "orders", 0)
	s.deleteOffset(testGroup, "refunds", 0)
	s.deleteOffset(testGroup, "refunds", 1)
	s.deleteOffset(testGroup, "missing", 0)
	s.deleteOffset("other", "orders", 0)
	s.expect(
		"delete offset: GROUP_SUBSCRIBED_TO_TOPIC",
		"delete offset: ok", "log: refunds/0 deleted",
		"delete offset: ok",
		"delete offset: UNKNOWN_TOPIC_OR_PARTITION",
		"delete offset: group GROUP_ID_NOT_FOUND")
	ann.leave()
	bob.leave()
	s.skip()
	s.deleteOffset(testGroup, "orders", 0)
	s.expect("delete offset: ok", "log: orders/0 deleted")
}

func TestOffsetsAreSafeWhileSubscriptionsAreUnknown(t *testing.T) {
	for protocolType, want := range map[string]string{"connect": "group NON_EMPTY_GROUP", "consumer": "GROUP_SUBSCRIBED_TO_TOPIC"} {
		s := newStory(t)
		ann := s.staticClient("ann", "a")
		ann.protocolType, ann.session = protocolType, 20*day
		req := ann.joinRequest()
		req.Protocols[0].Metadata = []byte("no subscription")
		ann.send(req)
		s.wait(0)
		ann.sync()
		ann.commit("refunds", 0, 1)
		s.skip()
		s.wait(10 * day)
		s.deleteOffset(testGroup, "refunds", 0)
		s.expect("delete offset: " + want)
	}
}

func TestOffsetsOfAGroupWithoutMembersExpireOneByOne(t *testing.T) {
	s := newStory(t)
	tool := s.client("tool")
	tool.commit("orders", 0, 1)
	s.wait(day)
	tool.commit("orders", 1, 1)
	s.skip()
	s.wait(6*day - time.Minute)
	s.expect()
	s.wait(time.Minute)
	s.expect("log: orders/0 deleted")
	s.wait(day)
	s.showGroup()
	s.expect("log: orders/1 deleted", "log: group deleted", "group: Dead []")
}

func TestSubscribedOffsetsExpireOnlyAfterTheGroupEmpties(t *testing.T) {
	s := newStory(t)
	ann := s.client("ann")
	ann.session = 20 * day
	s.form(ann)
	ann.commit("orders", 0, 1)
	ann.commit("refunds", 0, 1)
	s.skip()
	s.wait(10 * day)
	s.expect("log: refunds/0 deleted")

	ann.leave()
	s.skip()
	s.wait(6 * day)
	s.restart()
	s.wait(day - time.Minute)
	s.expect()
	s.wait(time.Minute)
	s.expect("log: orders/0 deleted", "log: group deleted")
}

func TestClientChoosesItsOwnRetention(t *testing.T) {
	s := newStory(t)
	tool := s.client("tool")
	for partition, retentionMs := range []int64{time.Hour.Milliseconds(), math.MaxInt64} {
		req := tool.commitRequest("orders", int32(partition), 1)
		req.Version, req.RetentionTimeMillis = 2, retentionMs
		tool.sendCommit(req)
	}
	s.restart()
	s.skip()
	s.wait(time.Hour)
	s.expect("log: orders/0 deleted")
	s.wait(10 * day)
	s.expect()
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	for name, test := range map[string]struct{ recreate, whileDown, withoutTopicID bool }{
		"deleted":                             {},
		"deleted while down":                  {whileDown: true},
		"recreated":                           {recreate: true},
		"recreated while down":                {recreate: true, whileDown: true},
		"recreated, no id in record":          {recreate: true, withoutTopicID: true},
		"deleted while down, no id in record": {whileDown: true, withoutTopicID: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory(t)
			tool := s.client("tool")
			req := tool.commitRequest("orders", 0, 1)
			if test.withoutTopicID {
				req.RetentionTimeMillis = day.Milliseconds()
			}
			tool.sendCommit(req)
			tool.commit("refunds", 0, 2)
			s.skip()

			s.deleteTopic("orders")
			if test.recreate {
				s.createTopic("orders")
			}
			if test.whileDown {
				s.restart()
			} else {
				s.announceTopics()
			}
			s.showOffsets()
			s.expect("log: orders/0 deleted", "offsets: [refunds/0=2]")
		})
	}
}
