package wire

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// shareOffsets asks about the given partitions, or about all of the group's.
func (g group) shareOffsets(t *testing.T, version int16, partitions ...partition) []kmsg.DescribeShareGroupOffsetsResponseGroupTopic {
	t.Helper()
	asked := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: g.name}
	for _, p := range partitions {
		asked.Topics = append(asked.Topics, kmsg.DescribeShareGroupOffsetsRequestGroupTopic{Topic: p.topic, Partitions: []int32{p.index}})
	}
	request := &kmsg.DescribeShareGroupOffsetsRequest{Version: version, Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{asked}}
	answer := only(t, call[*kmsg.DescribeShareGroupOffsetsResponse](t, g.coordinator, request).Groups)
	mustSucceed(t, "describe the offsets", answer.ErrorCode)
	return answer.Topics
}

func (g group) startAndLag(t *testing.T, p partition) [2]int64 {
	t.Helper()
	answer := only(t, only(t, g.shareOffsets(t, 1, p)).Partitions)
	mustSucceed(t, "the partition's offset", answer.ErrorCode)
	return [2]int64{answer.StartOffset, answer.Lag}
}

// alterShareOffset returns the group's error, or else the partition's.
func (g group) alterShareOffset(t *testing.T, p partition, offset int64) int16 {
	t.Helper()
	response := call[*kmsg.AlterShareGroupOffsetsResponse](t, g.coordinator, &kmsg.AlterShareGroupOffsetsRequest{
		GroupID: g.name, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
			Topic: p.topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{Partition: p.index, StartOffset: offset}},
		}},
	})
	if response.ErrorCode != 0 {
		return response.ErrorCode
	}
	return only(t, only(t, response.Topics).Partitions).ErrorCode
}

func (g group) deleteShareOffsets(t *testing.T, p partition) int16 {
	t.Helper()
	response := call[*kmsg.DeleteShareGroupOffsetsResponse](t, g.coordinator, &kmsg.DeleteShareGroupOffsetsRequest{
		GroupID: g.name, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: p.topic}},
	})
	if response.ErrorCode != 0 {
		return response.ErrorCode
	}
	return only(t, response.Topics).ErrorCode
}

func TestDescribeShareGroupOffsets(t *testing.T) {
	eachVersion(t, kmsg.DescribeShareGroupOffsets, func(t *testing.T, version int16) {
		g, p := newShareGroup(t), newQueue(t, 5, 5)
		equal(t, "of an unknown group", len(g.shareOffsets(t, version)), 0)
		s := g.joinToRead(t, p)
		equal(t, "before any fetch", g.startAndLag(t, p), [2]int64{-1, -1})
		equal(t, "of an unknown topic", g.startAndLag(t, p.inUnknownTopic()), [2]int64{-1, -1})

		s.wantRuns(t, "0-4x1", upTo(5))
		s.acknowledge(t, ack(0, 1, accept))
		s.acknowledge(t, ack(3, 4, reject))
		want := []kmsg.DescribeShareGroupOffsetsResponseGroupTopic{{
			Topic: p.topic, TopicID: p.topicID, Partitions: []kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition{
				{StartOffset: 2, LeaderEpoch: p.epoch, Lag: since[int64](version, 1, 6, -1)},
			},
		}}
		equal(t, "by name", g.shareOffsets(t, version, p), want)
		equal(t, "all", g.shareOffsets(t, version), want)
	})
}

func TestAlterShareGroupOffsets(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newQueue(t, 5, 5)
	mustSucceed(t, "alter a new group", g.alterShareOffset(t, p, 7))
	equal(t, "the state", g.describeShare(t).GroupState, "Empty")
	equal(t, "the start and lag", g.startAndLag(t, p), [2]int64{7, 3})
	wantCode(t, "an unknown topic", g.alterShareOffset(t, p.inUnknownTopic(), 0), kerr.UnknownTopicOrPartition)
	wantCode(t, "an unknown partition", g.alterShareOffset(t, p.withIndex(1), 0), kerr.UnknownTopicOrPartition)
	wantCode(t, "a classic group", newLastingGroup(t).alterShareOffset(t, p, 0), kerr.GroupIDNotFound)
	wantCode(t, "no name", group{"", g.coordinator}.alterShareOffset(t, p, 0), kerr.InvalidGroupID)

	s := g.joinToRead(t, p)
	s.wantRuns(t, "7-9x1")
	s.acknowledge(t, ack(7, 9, accept, release, accept))
	wantCode(t, "with a member", g.alterShareOffset(t, p, 0), kerr.NonEmptyGroup)
	s.quit(t)
	mustSucceed(t, "rewind", g.alterShareOffset(t, p, 5))
	g.joinToRead(t, p).wantRuns(t, "5-9x1")
}

func TestAResetFencesTheSessionsThatLinger(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newQueue(t, 3)
	zombie := g.joinToRead(t, p)
	zombie.wantRuns(t, "0-2x1")
	zombie.leave(t)
	mustSucceed(t, "reset", g.alterShareOffset(t, p, 1))
	wantCode(t, "acknowledge", zombie.tryAcknowledge(t, ack(0, 2, accept)), kerr.NotLeaderForPartition)
	equal(t, "the start and lag", g.startAndLag(t, p), [2]int64{1, 2})
	zombie.wantRuns(t, "1-2x1")
	zombie.acknowledge(t, ack(1, 2, accept))

	// With nothing to acknowledge, only a new member's arrival can show the leader the next reset.
	mustSucceed(t, "reset again", g.alterShareOffset(t, p, 0))
	if s := g.joinToRead(t, p); sharesAreFenced.applies(t) {
		s.wantRuns(t, "0-2x1")
	} else {
		s.wantNothing(t)
	}
}

func TestDeleteShareGroupOffsets(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newQueue(t, 3)
	wantCode(t, "an unknown group", g.deleteShareOffsets(t, p), kerr.GroupIDNotFound)
	s := g.joinToRead(t, p)
	s.wantRuns(t, "0-2x1")
	s.acknowledge(t, ack(0, 2, accept))
	wantCode(t, "with a member", g.deleteShareOffsets(t, p), kerr.NonEmptyGroup)
	s.quit(t)
	wantCode(t, "an unknown topic", g.deleteShareOffsets(t, p.inUnknownTopic()), kerr.UnknownTopicOrPartition)
	mustSucceed(t, "delete", g.deleteShareOffsets(t, p))
	equal(t, "what is left", len(g.shareOffsets(t, 1)), 0)
	wantCode(t, "again", g.deleteShareOffsets(t, p), kerr.UnknownTopicOrPartition)
	g.joinToRead(t, p).wantRuns(t, "0-2x1")
}

func TestDeletingAShareGroupDeletesItsProgress(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newQueue(t, 3)
	remove := func() int16 {
		return only(t, call[*kmsg.DeleteGroupsResponse](t, g.coordinator, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{g.name}}).Groups).ErrorCode
	}
	s := g.joinToRead(t, p)
	s.wantRuns(t, "0-2x1")
	s.acknowledge(t, ack(0, 2, accept))
	wantCode(t, "with a member", remove(), kerr.NonEmptyGroup)
	s.quit(t)
	mustSucceed(t, "delete", remove())
	wantCode(t, "describe", g.describeShare(t).ErrorCode, kerr.GroupIDNotFound)
	equal(t, "the start and lag", g.startAndLag(t, p), [2]int64{-1, -1})
	g.joinToRead(t, p).wantRuns(t, "0-2x1")
}

func TestShareGroupsStartWhereTheirConfigSays(t *testing.T) {
	t.Parallel()
	p, now := newPartition(t), time.Now()
	p.append(t, stamped(now.Add(-3*time.Hour).UnixMilli()), stamped(now.Add(-time.Hour).UnixMilli()), stamped(now.UnixMilli()))
	newShareGroup(t, "share.auto.offset.reset=by_duration:PT2H").joinToRead(t, p).wantRuns(t, "1-2x1")

	s := newShareGroup(t, "share.auto.offset.reset=latest").joinToRead(t, p)
	var got shareFetched
	eventually(t, "a new record is delivered", true, func() bool {
		got = s.fetch(t)
		p.fill(t, 1)
		return len(got.AcquiredRecords) > 0
	})
	if first := got.AcquiredRecords[0].FirstOffset; first < 3 {
		t.Errorf("a group that starts at the latest offset got offset %d", first)
	}
}

func TestAnAddedPartitionIsSharedFromItsStart(t *testing.T) {
	t.Parallel()
	s := newShareGroup(t, "share.auto.offset.reset=latest").joinToRead(t, newPartition(t))
	mustSucceed(t, "grow", grow(t, 3, false, growth(s.p.topic, 2)).ErrorCode)
	s.p = awaitTopic(t, s.p.topic, 2)[1]
	s.p.fill(t, 2)
	s.awaitAssigned(t, s.p, 0, 1)
	s.conn = dial(t, s.p.leader)
	s.wantRuns(t, "0-1x1")
}

func TestShareGroupsSkipDeletedRecords(t *testing.T) {
	t.Parallel()
	g, p := newShareGroup(t), newQueue(t, 4, 4, 4)
	s := g.joinToRead(t, p)
	s.wantRuns(t, "0-3x1", upTo(4))
	s.acknowledge(t, ack(0, 0, release))
	p.trim(t, 8)
	s.wantRuns(t, "8-11x1")
	s.acknowledge(t, ack(1, 3, accept), ack(8, 11, accept))
	eventually(t, "the lag", 0, func() int64 { return g.startAndLag(t, p)[1] })
}

func TestARecreatedTopicIsSharedAfresh(t *testing.T) {
	t.Parallel()
	g, old := newShareGroup(t), newQueue(t, 3)
	s := g.joinToRead(t, old)
	s.wantRuns(t, "0-2x1")
	s.acknowledge(t, ack(0, 1, accept))
	p := recreate(t, old)
	p.fill(t, 2)
	wantCode(t, "acknowledge in the old topic", s.tryAcknowledge(t, ack(2, 2, accept)), kerr.UnknownTopicID)
	s.awaitAssigned(t, p, 0)
	s.p, s.conn, s.sessionEpoch = p, dial(t, p.leader), 0
	s.wantRuns(t, "0-1x1")
	equal(t, "the topic with offsets", only(t, g.shareOffsets(t, 1)).TopicID, p.topicID)
}
