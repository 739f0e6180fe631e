package wire

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (x *txnProducer) offsetRequest(version int16, g group, p partition, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: g.name, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.topic, TopicID: p.topicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Partition: p.index, Offset: offset, LeaderEpoch: -1},
		}}},
	}
}

func (x *txnProducer) commitOffsetWith(t *testing.T, g group, request *kmsg.TxnOffsetCommitRequest) int16 {
	t.Helper()
	return untilSettled(t, func() int16 {
		return only(t, only(t, call[*kmsg.TxnOffsetCommitResponse](t, g.coordinator, request).Topics).Partitions).ErrorCode
	})
}

func (x *txnProducer) commitOffset(t *testing.T, g group, p partition, offset int64) {
	t.Helper()
	if x.txnProtocol == classicTxn {
		mustSucceed(t, "add offsets", x.addOffsets(t, 4, g))
	}
	mustSucceed(t, "commit in the transaction", x.commitOffsetWith(t, g, x.offsetRequest(x.offsetCommit, g, p, offset)))
}

// wantStable waits for the offset, as Kafka's group coordinator may apply a marker a moment after it is written.
func (g group) wantStable(t *testing.T, p partition, offset int64) {
	t.Helper()
	eventually(t, "the stable offset and its error", []int64{offset, 0}, func() []int64 {
		found := g.committed(t, p)
		return []int64{found.Offset, int64(found.ErrorCode)}
	})
}

func TestOffsetsInATransactionCountOnceItCommits(t *testing.T) {
	eachVersion(t, kmsg.TxnOffsetCommit, func(t *testing.T, version int16) {
		x, g, ps := newTxnProducer(t, since(version, 5, version2Txn, classicTxn)), newGroup(t), newTopic(t, 2)
		g.commit(t, ps[0], 1)
		g.commit(t, ps[1], 1)
		request := x.offsetRequest(version, g, ps[0], 7)
		request.Topics[0].Partitions[0].LeaderEpoch, request.Topics[0].Partitions[0].Metadata = 3, new("notes")
		if version < 5 {
			untilOwnWording(t, since(version, 4, kerr.TransactionAbortable, kerr.InvalidTxnState), func() int16 { return x.commitOffsetWith(t, g, request) })
			mustSucceed(t, "add offsets", x.addOffsets(t, version, g))
		}
		mustSucceed(t, "commit in the transaction", x.commitOffsetWith(t, g, request))

		unstable := nothingCommitted(0)
		unstable.ErrorCode = kerr.UnstableOffsetCommit.Code
		equal(t, "a stable read", g.committed(t, ps[0]), unstable)
		equal(t, "a stable read of another partition", g.committed(t, ps[1]).Offset, 1)
		equal(t, "any other read", only(t, only(t, g.fetchOffsets(t, 6, ps[0])).Partitions).Offset, 1)
		x.finish(t, toCommit)
		g.wantStable(t, ps[0], 7)
		equal(t, "the commit", g.committed(t, ps[0]), committed{Offset: 7, LeaderEpoch: since[int32](version, 2, 3, -1), Metadata: new("notes")})
	})
}

func TestAnAbortDropsItsOffsets(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, g, p := newTxnProducer(t, protocol), newGroup(t), newPartition(t)
		x.commitOffset(t, g, p, 1)
		x.decide(t, toAbort)
		g.wantStable(t, p, -1)
		x.commitOffset(t, g, p, 2)
		x.decide(t, toCommit)
		x.commitOffset(t, g, p, 3)
		x.successor(t, foreverMs)
		g.wantStable(t, p, 2)
	})
}

func TestTheLaterOffsetWinsWhicheverCommitsFirst(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, other, g, p := newTxnProducer(t, protocol), newTxnProducer(t, protocol), newGroup(t), newPartition(t)
		x.commitOffset(t, g, p, 1)
		g.commit(t, p, 2)
		x.finish(t, toCommit)
		g.wantStable(t, p, 2)

		x.commitOffset(t, g, p, 3)
		other.commitOffset(t, g, p, 4)
		other.finish(t, toCommit)
		wantCode(t, "while one is open", g.committed(t, p).ErrorCode, kerr.UnstableOffsetCommit)
		x.finish(t, toCommit)
		g.wantStable(t, p, 4)
	})
}

func TestDeletingAnOffsetDeletesWhatATransactionHasPending(t *testing.T) {
	t.Parallel()
	x, g, p := newTxnProducer(t, version2Txn), newGroup(t), newPartition(t)
	x.commitOffset(t, g, p, 1)
	mustSucceed(t, "delete the offset", g.deleteOffset(t, p))
	x.finish(t, toCommit)
	g.wantStable(t, p, -1)
}

func TestTxnOffsetCommitChecksTheMember(t *testing.T) {
	eachVersionFrom(t, kmsg.TxnOffsetCommit, 3, func(t *testing.T, version int16) {
		x, p := newTxnProducer(t, classicTxn), newPartition(t)
		m := newLastingGroup(t).newStaticMember("static")
		m.join(t) // It has not synced, which would refuse a plain commit.
		try := func(g group, generation int32, id string, instanceID *string) int16 {
			mustSucceed(t, "add offsets", x.addOffsets(t, 4, g))
			request := x.offsetRequest(version, g, p, 1)
			request.Generation, request.MemberID, request.InstanceID = generation, id, instanceID
			return x.commitOffsetWith(t, g, request)
		}
		wantCode(t, "the member", try(m.group, m.generation, m.id(), m.request.InstanceID), nil)
		wantCode(t, "no member", try(m.group, -1, "", nil), nil)
		wantCode(t, "another generation", try(m.group, m.generation+1, m.id(), nil), kerr.IllegalGeneration)
		wantCode(t, "a stranger", try(m.group, m.generation, "stranger", nil), kerr.UnknownMemberID)
		wantCode(t, "a replaced instance", try(m.group, m.generation, "stranger", m.request.InstanceID), kerr.FencedInstanceID)
		wantCode(t, "a missing group", try(newGroup(t), 1, m.id(), nil), since(version, 6, kerr.GroupIDNotFound, kerr.IllegalGeneration))
	})
}

func TestTxnOffsetCommitRefusesBadOffsets(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, g, p := newTxnProducer(t, protocol), newGroup(t), newPartition(t)
		x.commitOffset(t, g, p, 1)
		version := protocol.offsetCommit
		wantCode(t, "a missing partition", x.commitOffsetWith(t, g, x.offsetRequest(version, g, p.withIndex(9), 2)), kerr.UnknownTopicOrPartition)
		wantCode(t, "a missing topic", x.commitOffsetWith(t, g, x.offsetRequest(version, g, p.inUnknownTopic(), 2)),
			since(version, 6, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
		wordy := x.offsetRequest(version, g, p, 2)
		wordy.Topics[0].Partitions[0].Metadata = new(strings.Repeat("m", 4097))
		wantCode(t, "long metadata", x.commitOffsetWith(t, g, wordy), kerr.OffsetMetadataTooLarge)
		x.finish(t, toCommit)
		g.wantStable(t, p, 1)
	})
}
