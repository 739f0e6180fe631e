package wire

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTransactionsEndInEveryPartitionOfEveryTopic(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, partitions := newTxnProducer(t, protocol), append(newTopic(t, 3), newPartition(t))
		for _, outcome := range []bool{toCommit, toAbort} {
			for _, p := range partitions {
				x.write(t, p, "a", "b")
			}
			x.decide(t, outcome)
		}
		x.awaitState(t, "CompleteAbort")
		for _, p := range partitions {
			p.wantStory(t, "a", "b", "COMMIT", "a", "b", "ABORT")
			equal(t, "aborts", p.fetchCommitted(t, 0).AbortedTransactions, []aborted{{ProducerID: x.id, FirstOffset: 3}})
		}
	})
}

func TestAMarkerIsAControlBatchOfItsProducer(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, p := newTxnProducer(t, protocol), newPartition(t)
		x.write(t, p, "a")
		x.finish(t, toCommit)
		marker := p.stored(t)[1]
		equal(t, "attributes, producer, epoch and sequence", []any{marker.Attributes, marker.ProducerID, marker.ProducerEpoch, marker.FirstSequence},
			[]any{int16(controlBit | transactionalBit), x.id, x.epoch, int32(-1)})
		r := only(t, recordsIn(t, marker))
		equal(t, "key", r.Key, []byte{0, 0, 0, 1})
		equal(t, "value", r.Value, binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(keyPartition(t, transactionTopic, x.name).epoch)))
	})
}

func TestAddPartitionsToTxnAddsAllOrNone(t *testing.T) {
	eachVersion(t, kmsg.AddPartitionsToTxn, func(t *testing.T, version int16) {
		x, ps := newTxnProducer(t, classicTxn), newTopic(t, 3)
		equal(t, "with a missing partition", x.addAt(t, version, false, ps[0], ps[0].withIndex(7)),
			map[int32]string{0: kerr.OperationNotAttempted.Message, 7: kerr.UnknownTopicOrPartition.Message})
		equal(t, "a missing topic", x.addAt(t, version, false, ps[0].inUnknownTopic())[0], kerr.UnknownTopicOrPartition.Message)
		equal(t, "state", x.describe(t).State, "Empty")
		for range 2 {
			equal(t, "two that exist", x.addAt(t, version, false, ps[0], ps[2]), map[int32]string{0: codeName(0), 2: codeName(0)})
		}
		if version >= 4 {
			equal(t, "verifying", x.addAt(t, version, true, ps[0], ps[1]), map[int32]string{0: codeName(0), 1: kerr.TransactionAbortable.Message})
		} else {
			equal(t, "an internal topic", x.addAt(t, version, false, partition{topic: transactionTopic})[0], kerr.TopicAuthorizationFailed.Message)
		}
		equal(t, "partitions", slices.Sorted(slices.Values(only(t, x.describe(t).Topics).Partitions)), []int32{0, 2})
		x.finish(t, toCommit)
		ps[2].wantStory(t, "COMMIT")
		ps[1].wantStory(t)
	})
}

func TestAWriteNeedsItsPartitionInTheTransaction(t *testing.T) {
	eachVersion(t, kmsg.Produce, func(t *testing.T, version int16) {
		x, ps := newTxnProducer(t, classicTxn), newTopic(t, 2)
		x.enlist(t, ps[0])
		mustSucceed(t, "the partition that was added", x.produceAt(t, version, ps[0], values("a")).ErrorCode)
		if version >= 12 {
			mustSucceed(t, "a write that adds its partition", x.produceAt(t, version, ps[1], values("b")).ErrorCode)
			x.finish(t, toCommit)
			ps[1].wantStory(t, "b", "COMMIT")
			return
		}
		wantNotAdded := func(p partition) {
			untilOwnWording(t, since(version, 11, kerr.TransactionAbortable, kerr.InvalidTxnState), func() int16 {
				return x.produceAt(t, version, p, values("refused")).ErrorCode
			})
		}
		wantNotAdded(ps[1])
		x.finish(t, toCommit)
		wantNotAdded(ps[0])
		ps[0].wantStory(t, "a", "COMMIT")
		ps[1].wantStory(t)
	})
}

// untilOwnWording repeats a write that must be refused for a partition that was not added. Kafka verifies
// the writes of several clients together, and words every refusal for the version of one of them.
func untilOwnWording(t *testing.T, want *kerr.Error, write func() int16) {
	t.Helper()
	eventually(t, "the refusal", want.Message, func() string {
		code := write()
		if code != want.Code && (!isKafka(t) || code != kerr.TransactionAbortable.Code && code != kerr.InvalidTxnState.Code) {
			t.Fatalf("got %s, want %s", codeName(code), want.Message)
		}
		return codeName(code)
	})
}

func TestOneRequestIsVerifiedPartitionByPartition(t *testing.T) {
	t.Parallel()
	x, ps := newTxnProducer(t, classicTxn), newNeighbours(t, 3)
	x.write(t, ps[0], "open")
	x.enlist(t, ps[2])
	request := x.nextRequest(x.produce, ps[0], values("a"))
	for _, p := range ps[1:] {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, x.nextRequest(x.produce, p, values("a")).Topics[0].Partitions...)
	}
	got := map[int32]string{}
	for _, result := range only(t, call[*kmsg.ProduceResponse](t, ps[0].leader, request).Topics).Partitions {
		got[result.Partition] = show([]any{result.ErrorCode == 0, result.BaseOffset})
	}
	equal(t, "whether each was taken, and where", got, map[int32]string{ps[0].index: "[true 1]", ps[1].index: "[false -1]", ps[2].index: "[true 0]"})
}

func TestPipelinedWritesKeepTheirOrderWhileTheFirstIsVerified(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, p := newTxnProducer(t, protocol), newPartition(t)
		x.enlist(t, p)
		c := dial(t, p.leader)
		var sent []pending[*kmsg.ProduceResponse]
		for i := range 5 {
			sent = append(sent, send[*kmsg.ProduceResponse](t, c, x.nextRequest(protocol.produce, p, values(show(i)))))
		}
		for i, request := range sent {
			result := onlyProduced(t, request.await(t))
			equal(t, "error and offset", []any{result.ErrorCode, result.BaseOffset}, []any{int16(0), int64(i)})
		}
		equal(t, "a retry's offset", p.produceWith(t, sent[3].request.(*kmsg.ProduceRequest)).BaseOffset, 3)
		wantRefused(t, p.produce(t, values("outside").from(x.id, x.epoch, 5)), kerr.InvalidTxnState)
	})
}

func TestEndTxnOfTheClassicProtocolKeepsTheEpoch(t *testing.T) {
	t.Parallel()
	for version := range classicTxn.end + 1 {
		x, p := newTxnProducer(t, classicTxn), newPartition(t)
		for _, outcome := range []bool{toCommit, toAbort} {
			wantCode(t, "ending no transaction", x.endAt(t, version, toAbort).ErrorCode, kerr.InvalidTxnState)
			x.write(t, p, "a")
			mustSucceed(t, "end", x.endAt(t, version, outcome).ErrorCode)
			mustSucceed(t, "a retry", x.endAt(t, version, outcome).ErrorCode)
			wantCode(t, "the other outcome", x.endAt(t, version, !outcome).ErrorCode, kerr.InvalidTxnState)
		}
		x.awaitState(t, "CompleteAbort")
		equal(t, "epoch", x.describe(t).ProducerEpoch, 0)
		p.wantStory(t, "a", "COMMIT", "a", "ABORT")
	}
}

func TestDelayedRequestsOfVersion2CannotTouchALaterTransaction(t *testing.T) {
	t.Parallel()
	x, ps := newTxnProducer(t, version2Txn), newTopic(t, 2)
	x.write(t, ps[0], "first")
	delayed := x.as(x.id, x.epoch)
	x.finish(t, toAbort)
	equal(t, "epoch", x.epoch, 1)
	retry := delayed.endAt(t, 5, toAbort)
	equal(t, "a retry", []any{retry.ErrorCode, retry.ProducerID, retry.ProducerEpoch}, []any{int16(0), x.id, x.epoch})

	x.write(t, ps[0], "second")
	wantCode(t, "a delayed end", delayed.endAt(t, 5, toAbort).ErrorCode, kerr.ProducerFenced)
	for _, p := range ps {
		wantRefused(t, delayed.produceAt(t, 13, p, values("delayed")), kerr.InvalidProducerEpoch)
	}
	delayed = x.as(x.id, x.epoch)
	x.finish(t, toCommit)
	wantCode(t, "aborting what was committed", delayed.endAt(t, 5, toAbort).ErrorCode, kerr.InvalidTxnState)
	ps[0].wantStory(t, "first", "ABORT", "second", "COMMIT")
	ps[1].wantStory(t)
}

func TestVersion2AbortsATransactionThatNeverBegan(t *testing.T) {
	t.Parallel()
	x, p := newTxnProducer(t, version2Txn), newPartition(t)
	for epoch := range int16(2) {
		wantCode(t, "a commit", x.endAt(t, 5, toCommit).ErrorCode, kerr.InvalidTxnState)
		x.finish(t, toAbort)
		equal(t, "epoch", x.epoch, epoch+1)
	}
	wantRefused(t, x.as(x.id, 1).produceAt(t, 13, p, values("delayed")), kerr.InvalidProducerEpoch)
}

func TestATransactionThatTimesOutIsAborted(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, p := newTxnProducer(t, protocol).successor(t, 1), newPartition(t)
		equal(t, "add a partition", x.addAt(t, 3, false, p)[0], codeName(0))
		x.awaitState(t, "CompleteAbort")
		equal(t, "epoch", x.describe(t).ProducerEpoch, x.epoch+1)
		wantRefused(t, x.produceAt(t, protocol.produce, p, values("late")), kerr.InvalidProducerEpoch)
		wantCode(t, "commit at v1", x.endAt(t, 1, toCommit).ErrorCode, kerr.InvalidProducerEpoch)
		wantCode(t, "commit at v4", x.endAt(t, 4, toCommit).ErrorCode, kerr.ProducerFenced)
		wantCode(t, "commit at v5", x.endAt(t, 5, toCommit).ErrorCode, kerr.InvalidTxnState)
		wantCode(t, "abort at v5", x.endAt(t, 5, toAbort).ErrorCode, nil)

		resumed := x.resume(t, 5)
		mustSucceed(t, "resume", resumed.ErrorCode)
		equal(t, "epoch", resumed.ProducerEpoch, x.epoch+1)
		p.wantStory(t, "ABORT")
	})
}

func TestATransactionEndsThoughATopicIsDeleted(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, deleted, kept := newTxnProducer(t, protocol), newPartition(t), newPartition(t)
		x.write(t, deleted, "a")
		x.write(t, kept, "a")
		mustSucceed(t, "delete the topic", only(t, deleteTopics(t, 6, deleted.topic)).ErrorCode)
		awaitPartitionCount(t, deleted.topic, 0)
		x.finish(t, toCommit)
		kept.wantStory(t, "a", "COMMIT")
	})
}
