package wire

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type aborted = kmsg.FetchResponseTopicPartitionAbortedTransaction

func TestReadCommittedStopsAtTheFirstOpenTransaction(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		first, second, p := newTxnProducer(t, classicTxn), newTxnProducer(t, version2Txn), newPartition(t)
		want := func(offset, stable, end int64, story ...string) {
			t.Helper()
			result := p.fetchWith(t, committedOnly(fetchRequest(version, p.at(offset))))
			equal(t, "error, stable offset and end", []any{result.ErrorCode, result.LastStableOffset, result.HighWatermark}, []any{int16(0), stable, end})
			equal(t, "records", storyIn(t, result), story)
		}
		p.append(t, values("plain"))
		first.write(t, p, "first")
		second.write(t, p, "second")
		p.append(t, values("behind"))
		want(0, 1, 4, "plain")
		want(1, 1, 4)
		want(3, 1, 4)
		uncommitted := p.fetchWith(t, fetchRequest(version, p.at(0)))
		equal(t, "read_uncommitted", []any{uncommitted.LastStableOffset, len(storyIn(t, uncommitted))}, []any{int64(1), 4})

		first.finish(t, toCommit)
		want(0, 2, 5, "plain", "first")
		second.finish(t, toAbort)
		want(1, 6, 6, "first", "second", "behind", "COMMIT", "ABORT")
		equal(t, "aborts", p.fetchWith(t, committedOnly(fetchRequest(version, p.at(0)))).AbortedTransactions, []aborted{{ProducerID: second.id, FirstOffset: 2}})
		equal(t, "aborts under read_uncommitted", p.fetchWith(t, fetchRequest(version, p.at(0))).AbortedTransactions, nil)
	})
}

func TestAFetchListsTheAbortsThatOverlapIt(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, p := newTxnProducer(t, protocol), newPartition(t)
		for _, outcome := range []bool{toAbort, toCommit, toAbort} {
			x.write(t, p, "a")
			x.write(t, p, "b")
			x.finish(t, outcome)
		}
		first, last := aborted{ProducerID: x.id, FirstOffset: 0}, aborted{ProducerID: x.id, FirstOffset: 6}
		equal(t, "from the start", p.fetchCommitted(t, 0).AbortedTransactions, []aborted{first, last})
		equal(t, "from within the first", p.fetchCommitted(t, 1).AbortedTransactions, []aborted{first, last})
		equal(t, "from after the first", p.fetchCommitted(t, 3).AbortedTransactions, []aborted{last})
	})
}

func TestAnAbortIsListedForRecordsInEarlierSegments(t *testing.T) {
	t.Parallel()
	x, p := newTxnProducer(t, version2Txn), newPartition(t, "segment.bytes=1048576")
	for range 3 {
		x.write(t, p, strings.Repeat("x", 600_000))
	}
	x.finish(t, toAbort)
	for offset := range int64(3) {
		equal(t, "aborts at "+show(offset), p.fetchCommitted(t, offset).AbortedTransactions, []aborted{{ProducerID: x.id}})
	}
}

func TestAParkedReadCommittedFetchWakesAtTheMarker(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, p := newTxnProducer(t, protocol), newPartition(t)
		x.write(t, p, "a")
		c := dial(t, p.leader)
		parked := send[*kmsg.FetchResponse](t, c, committedOnly(longPoll(newest(kmsg.Fetch), p.at(0))))
		x.write(t, p, "b")
		c.wantHeld(t)
		x.decide(t, toCommit)
		equal(t, "records", storyIn(t, only(t, fetchedIn(t, parked.await(t)))), []string{"a", "b", "COMMIT"})
	})
}

func TestASessionHearsWhenATransactionEnds(t *testing.T) {
	t.Parallel()
	x, p := newTxnProducer(t, version2Txn), newPartition(t)
	s := openSession(t, newest(kmsg.Fetch), p)
	x.write(t, p, "a")
	open := only(t, fetchedIn(t, s.send(t, committedOnly(s.next()))))
	equal(t, "while it is open", []any{open.HighWatermark, open.LastStableOffset, len(open.RecordBatches)}, []any{int64(1), int64(0), 0})
	equal(t, "partitions with news", len(fetchedIn(t, s.send(t, committedOnly(s.next())))), 0)
	x.finish(t, toAbort)
	ended := only(t, fetchedIn(t, s.send(t, committedOnly(s.next()))))
	equal(t, "records", storyIn(t, ended), []string{"a", "ABORT"})
	equal(t, "aborts", ended.AbortedTransactions, []aborted{{ProducerID: x.id}})
}

func TestListOffsetsUnderReadCommittedSeesOnlyStableRecords(t *testing.T) {
	eachVersionFrom(t, kmsg.ListOffsets, 2, func(t *testing.T, version int16) {
		x, p := newTxnProducer(t, version2Txn), newPartition(t)
		stableOffset := func(timestamp int64) int64 {
			request := p.listRequest(version, timestamp)
			request.IsolationLevel = readCommitted
			result := p.listWith(t, request)
			mustSucceed(t, "list offsets", result.ErrorCode)
			return result.Offset
		}
		p.append(t, stamped(recent))
		mustSucceed(t, "produce", x.produceAt(t, x.produce, p, stamped(recent+10)).ErrorCode)
		equal(t, "latest, earliest and by time", []int64{stableOffset(latest), stableOffset(earliest), stableOffset(recent), stableOffset(recent + 1)}, []int64{1, 0, 0, -1})
		if version >= 7 {
			equal(t, "the newest record", stableOffset(maxTimestamp), -1)
		}
		equal(t, "under read_uncommitted", []int64{p.offset(t, latest), p.offset(t, recent+1)}, []int64{2, 1})
		x.finish(t, toCommit)
		equal(t, "after the commit", []int64{stableOffset(latest), stableOffset(recent + 1)}, []int64{3, 1})
	})
}
