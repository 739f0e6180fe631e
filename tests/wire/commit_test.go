package wire

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type committed = kmsg.OffsetFetchResponseGroupTopicPartition

func nothingCommitted(index int32) committed {
	return committed{Partition: index, Offset: -1, LeaderEpoch: -1, Metadata: new("")}
}

func (p partition) commitOf(offset int64) kmsg.OffsetCommitRequestTopic {
	return kmsg.OffsetCommitRequestTopic{Topic: p.topic, TopicID: p.topicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
		{Partition: p.index, Offset: offset, LeaderEpoch: -1},
	}}
}

// commitRequest commits from outside the group, as tools and plain consumers do.
func (g group) commitRequest(version int16, topics ...kmsg.OffsetCommitRequestTopic) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: version, Group: g.name, Generation: -1, RetentionTimeMillis: -1, Topics: topics}
}

func (g group) commitWith(t *testing.T, request *kmsg.OffsetCommitRequest) int16 {
	t.Helper()
	return only(t, only(t, call[*kmsg.OffsetCommitResponse](t, g.coordinator, request).Topics).Partitions).ErrorCode
}

func (g group) commit(t *testing.T, p partition, offset int64) {
	t.Helper()
	mustSucceed(t, "commit", g.commitWith(t, g.commitRequest(newest(kmsg.OffsetCommit), p.commitOf(offset))))
}

func (m *member) commitAt(t *testing.T, version int16, p partition, offset int64) int16 {
	t.Helper()
	request := m.commitRequest(version, p.commitOf(offset))
	request.Generation, request.MemberID, request.InstanceID = m.generation, m.id(), m.request.InstanceID
	return m.commitWith(t, request)
}

func (m *member) commit(t *testing.T, p partition, offset int64) int16 {
	t.Helper()
	return m.commitAt(t, newest(kmsg.OffsetCommit), p, offset)
}

// fetchOffsets asks for partitions of one topic, or for everything when given
// none. It puts the answers of all versions into the newest one's shape.
func (g group) fetchOffsets(t *testing.T, version int16, partitions ...partition) []kmsg.OffsetFetchResponseGroupTopic {
	t.Helper()
	request := &kmsg.OffsetFetchRequest{
		Version: version, Group: g.name, RequireStable: true,
		Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.name, MemberEpoch: -1}},
	}
	if len(partitions) > 0 {
		topic := kmsg.OffsetFetchRequestGroupTopic{Topic: partitions[0].topic, TopicID: partitions[0].topicID}
		for _, p := range partitions {
			topic.Partitions = append(topic.Partitions, p.index)
		}
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: topic.Topic, Partitions: topic.Partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{topic}
	}
	response := call[*kmsg.OffsetFetchResponse](t, g.coordinator, request)
	mustSucceed(t, "fetch offsets", response.ErrorCode)
	if version >= 8 {
		answer := only(t, response.Groups)
		mustSucceed(t, "fetch the group's offsets", answer.ErrorCode)
		equal(t, "group", answer.Group, g.name)
		return answer.Topics
	}
	var topics []kmsg.OffsetFetchResponseGroupTopic
	for _, old := range response.Topics {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: old.Topic}
		for _, p := range old.Partitions {
			topic.Partitions = append(topic.Partitions, committed(p))
		}
		topics = append(topics, topic)
	}
	return topics
}

func (g group) committed(t *testing.T, p partition) committed {
	t.Helper()
	return only(t, only(t, g.fetchOffsets(t, 9, p)).Partitions)
}

func TestOffsetCommitStoresWhatItsVersionCarries(t *testing.T) {
	eachVersion(t, kmsg.OffsetCommit, func(t *testing.T, version int16) {
		g, p := newGroup(t), newPartition(t)
		request := g.commitRequest(version, p.commitOf(1<<40)) // offsets are not checked against the log
		request.Topics[0].Partitions[0].LeaderEpoch, request.Topics[0].Partitions[0].Metadata = 3, new("notes é")
		equal(t, "the answer", call[*kmsg.OffsetCommitResponse](t, g.coordinator, request).Topics, []kmsg.OffsetCommitResponseTopic{{
			Topic: since(version, 10, "", p.topic), TopicID: since(version, 10, p.topicID, [16]byte{}),
			Partitions: []kmsg.OffsetCommitResponseTopicPartition{{}},
		}})
		equal(t, "the commit", g.committed(t, p), committed{Offset: 1 << 40, LeaderEpoch: since[int32](version, 6, 3, -1), Metadata: new("notes é")})

		mustSucceed(t, "commit backwards", g.commitWith(t, g.commitRequest(version, p.commitOf(2))))
		equal(t, "a commit with null metadata", g.committed(t, p), committed{Offset: 2, LeaderEpoch: -1, Metadata: new("")})
	})
}

func TestOffsetCommitAnswersEachPartitionOnItsOwn(t *testing.T) {
	eachVersion(t, kmsg.OffsetCommit, func(t *testing.T, version int16) {
		g, ps := newGroup(t), newTopic(t, 2)
		topic := ps[0].commitOf(7)
		topic.Partitions[0].Metadata = new(strings.Repeat("m", 4096))
		topic.Partitions = append(topic.Partitions,
			kmsg.OffsetCommitRequestTopicPartition{Partition: 1, Metadata: new(strings.Repeat("m", 4097))},
			kmsg.OffsetCommitRequestTopicPartition{Partition: 2})
		request := g.commitRequest(version, topic, ps[0].inUnknownTopic().withIndex(3).commitOf(7))
		got := map[int32]string{}
		for _, topic := range call[*kmsg.OffsetCommitResponse](t, g.coordinator, request).Topics {
			for _, result := range topic.Partitions {
				got[result.Partition] = codeName(result.ErrorCode)
			}
		}
		equal(t, "answers", got, map[int32]string{
			0: "no error", 1: "OFFSET_METADATA_TOO_LARGE", 2: "UNKNOWN_TOPIC_OR_PARTITION",
			3: since(version, 10, "UNKNOWN_TOPIC_ID", "UNKNOWN_TOPIC_OR_PARTITION"),
		})
		equal(t, "the one offset stored", only(t, only(t, g.fetchOffsets(t, 9)).Partitions).Offset, 7)
	})
}

func TestOffsetCommitChecksTheMember(t *testing.T) {
	eachVersion(t, kmsg.OffsetCommit, func(t *testing.T, version int16) {
		m, _ := newPair(t)
		p := newPartition(t)
		wantCode(t, "a member", m.commitAt(t, version, p, 1), nil)
		wantCode(t, "a stranger", m.asStranger().commitAt(t, version, p, 2), kerr.UnknownMemberID)
		wantCode(t, "an old generation", m.inGeneration(m.generation-1).commitAt(t, version, p, 2), kerr.IllegalGeneration)
		wantCode(t, "from outside", m.commitWith(t, m.commitRequest(version, p.commitOf(2))), kerr.UnknownMemberID)
		wantCode(t, "an unknown group", m.inGroup(newGroup(t)).commitAt(t, version, p, 2),
			since(version, 9, kerr.GroupIDNotFound, kerr.IllegalGeneration))
		equal(t, "the offset", m.committed(t, p).Offset, 1)
	})
}

func TestOffsetCommitDuringARebalance(t *testing.T) {
	t.Parallel()
	leader, follower := newPair(t)
	p := newPartition(t)
	join := leader.startJoin(t)
	follower.awaitRebalance(t)
	wantCode(t, "while joins are collected", follower.commit(t, p, 1), nil)
	follower.join(t)
	join.finish(t)
	wantCode(t, "between join and sync", follower.commit(t, p, 2), kerr.RebalanceInProgress)
	equal(t, "the offset meanwhile", follower.committed(t, p).Offset, 1)
	leader.sync(t)
	wantCode(t, "after the leader's sync", follower.commit(t, p, 3), nil)

	leader.leave(t, 5)
	follower.leave(t, 5)
	wantCode(t, "after leaving", follower.commit(t, p, 4), kerr.UnknownMemberID)
	equal(t, "the offset of the empty group", follower.committed(t, p).Offset, 3)
	follower.group.commit(t, p, 5)
}

func TestOffsetCommitToTheGroupWithNoName(t *testing.T) {
	t.Parallel()
	g, p := groupNamed(t, ""), newPartition(t)
	g.commit(t, p, 5)
	equal(t, "the offset", g.committed(t, p).Offset, 5)
}

func TestOffsetCommitKeepsTheOrderOfPipelinedRequests(t *testing.T) {
	t.Parallel()
	g, p := newGroup(t), newPartition(t)
	c := dial(t, g.coordinator)
	var commits []pending[*kmsg.OffsetCommitResponse]
	for offset := range int64(30) {
		commits = append(commits, send[*kmsg.OffsetCommitResponse](t, c, g.commitRequest(8, p.commitOf(offset))))
	}
	for _, commit := range commits {
		mustSucceed(t, "commit", only(t, only(t, commit.await(t).Topics).Partitions).ErrorCode)
	}
	equal(t, "the offset", g.committed(t, p).Offset, 29)
}

func TestOffsetFetch(t *testing.T) {
	eachVersion(t, kmsg.OffsetFetch, func(t *testing.T, version int16) {
		g, ps := newGroup(t), newTopic(t, 2)
		answer := func(partitions ...committed) []kmsg.OffsetFetchResponseGroupTopic {
			return []kmsg.OffsetFetchResponseGroupTopic{{
				Topic: since(version, 10, "", ps[0].topic), TopicID: since(version, 10, ps[0].topicID, [16]byte{}), Partitions: partitions,
			}}
		}
		equal(t, "an unknown group", g.fetchOffsets(t, version, ps...), answer(nothingCommitted(0), nothingCommitted(1)))
		if version >= 2 {
			equal(t, "all of an unknown group", len(g.fetchOffsets(t, version)), 0)
		}
		equal(t, "the group afterwards", g.describeAt(t, 5).State, "Dead")

		request := g.commitRequest(9, ps[1].commitOf(7))
		request.Topics[0].Partitions[0].LeaderEpoch, request.Topics[0].Partitions[0].Metadata = 3, new("notes")
		mustSucceed(t, "commit", g.commitWith(t, request))
		stored := committed{Partition: 1, Offset: 7, LeaderEpoch: since[int32](version, 5, 3, -1), Metadata: new("notes")}
		equal(t, "named partitions", g.fetchOffsets(t, version, ps[0], ps[1], ps[0].withIndex(9)),
			answer(nothingCommitted(0), stored, nothingCommitted(9)))
		if version >= 2 {
			equal(t, "all partitions", g.fetchOffsets(t, version), answer(stored))
		}

		unknown := nothingCommitted(0)
		unknown.ErrorCode = since(version, 10, kerr.UnknownTopicID.Code, 0)
		equal(t, "an unknown topic", only(t, g.fetchOffsets(t, version, ps[0].inUnknownTopic())).Partitions, []committed{unknown})
	})
}

// neighbour returns another new group with the same coordinator.
func (g group) neighbour(t *testing.T) group {
	t.Helper()
	for {
		if other := newGroup(t); other.coordinator == g.coordinator {
			return other
		}
	}
}

func TestOffsetFetchOfSeveralGroups(t *testing.T) {
	t.Parallel()
	all, p := newGroup(t), newPartition(t)
	none, absent := all.neighbour(t), all.neighbour(t)
	all.commit(t, p, 1)
	none.commit(t, p, 2)
	request := &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{
		{Group: all.name}, {Group: none.name, Topics: []kmsg.OffsetFetchRequestGroupTopic{}}, {Group: absent.name},
	}}
	topics := map[string]int{}
	for _, answer := range call[*kmsg.OffsetFetchResponse](t, all.coordinator, request).Groups {
		wantCode(t, answer.Group, answer.ErrorCode, nil)
		topics[answer.Group] = len(answer.Topics)
	}
	equal(t, "topics by group", topics, map[string]int{all.name: 1, none.name: 0, absent.name: 0})
}

func TestOffsetsExpireAndTakeTheirGroupAlong(t *testing.T) {
	t.Parallel()
	emptied, kept, ps := newGroup(t), newGroup(t), newTopic(t, 2)
	kept.commit(t, ps[1], 9)
	for _, g := range []group{kept, emptied} {
		request := g.commitRequest(4, ps[0].commitOf(5)) // the last version with a retention time
		request.RetentionTimeMillis = 100
		mustSucceed(t, "commit", g.commitWith(t, request))
	}
	emptied.awaitState(t, "Dead", 0)
	eventually(t, "the offset", -1, func() int64 { return kept.committed(t, ps[0]).Offset })
	equal(t, "the offset with the default retention", kept.committed(t, ps[1]).Offset, 9)
}

func TestOffsetsGoWithTheirTopic(t *testing.T) {
	t.Parallel()
	g, deleted, kept := newGroup(t), newPartition(t), newPartition(t)
	g.commit(t, deleted, 5)
	g.commit(t, kept, 6)
	again := recreate(t, deleted)
	eventually(t, "the offset in a new topic of that name", -1, func() int64 { return g.committed(t, again).Offset })
	equal(t, "the topic with an offset", only(t, g.fetchOffsets(t, 9)).Topic, kept.topic)
}

// deleteOffset returns the error for the request, or else the one for the partition.
func (g group) deleteOffset(t *testing.T, p partition) int16 {
	t.Helper()
	request := &kmsg.OffsetDeleteRequest{Group: g.name, Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: p.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: p.index}}},
	}}
	response := call[*kmsg.OffsetDeleteResponse](t, g.coordinator, request)
	if response.ErrorCode != 0 {
		return response.ErrorCode
	}
	return only(t, only(t, response.Topics).Partitions).ErrorCode
}

func TestOffsetDelete(t *testing.T) {
	t.Parallel()
	g, ps := newGroup(t), newTopic(t, 2)
	wantCode(t, "an unknown group", g.deleteOffset(t, ps[0]), kerr.GroupIDNotFound)
	wantCode(t, "no group id", groupNamed(t, "").deleteOffset(t, ps[0]), kerr.InvalidGroupID)
	g.commit(t, ps[0], 1)
	g.commit(t, ps[1], 2)
	wantCode(t, "a committed offset", g.deleteOffset(t, ps[0]), nil)
	wantCode(t, "the same again", g.deleteOffset(t, ps[0]), nil)
	wantCode(t, "an unknown partition", g.deleteOffset(t, ps[0].withIndex(2)), kerr.UnknownTopicOrPartition)
	wantCode(t, "an unknown topic", g.deleteOffset(t, ps[0].inUnknownTopic()), kerr.UnknownTopicOrPartition)
	equal(t, "the one offset left", only(t, only(t, g.fetchOffsets(t, 9)).Partitions).Offset, 2)

	stabilize(t, g.newMember("not a consumer"))
	wantCode(t, "members whose topics are unknown", g.deleteOffset(t, ps[1]), kerr.NonEmptyGroup)
}

func TestOffsetDeleteSparesSubscribedTopics(t *testing.T) {
	t.Parallel()
	for version := range int16(4) {
		m, subscribed, other := newLastingGroup(t).newMember(""), newPartition(t), newPartition(t)
		m.request.ProtocolType = "consumer"
		m.request.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{Version: version, Topics: []string{subscribed.topic}}).AppendTo(nil)
		stabilize(t, m)
		mustSucceed(t, "commit", m.commit(t, subscribed, 1))
		mustSucceed(t, "commit", m.commit(t, other, 1))
		wantCode(t, "a subscribed topic", m.deleteOffset(t, subscribed), kerr.GroupSubscribedToTopic)
		wantCode(t, "another topic", m.deleteOffset(t, other), nil)
		equal(t, "their offsets", []int64{m.committed(t, subscribed).Offset, m.committed(t, other).Offset}, []int64{1, -1})
	}
}
