package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestFindCoordinatorNamesTheLeaderOfTheTransactionalIDsPartition(t *testing.T) {
	eachVersionFrom(t, kmsg.FindCoordinator, 1, func(t *testing.T, version int16) {
		x := findTxnProducer(t, classicTxn, uniqueName(t))
		found := only(t, findCoordinators(t, version, transactionKey, x.name))
		mustSucceed(t, "find the coordinator", found.ErrorCode)
		equal(t, "address", hostPort(found.Host, found.Port), keyPartition(t, transactionTopic, x.name).leader)
	})
}

func TestTransactionsAreRecordsInAnInternalTopic(t *testing.T) {
	t.Parallel()
	x, p := newTxnProducer(t, version2Txn), newPartition(t)
	x.write(t, p, "a")
	x.finish(t, toCommit)
	equal(t, "internal", describeTopic(t, transactionTopic).IsInternal, true)
	equal(t, "cleanup policy", topicResource(transactionTopic).value(t, "cleanup.policy"), "compact")
	var states []string
	for _, r := range recordsIn(t, keyPartition(t, transactionTopic, x.name).stored(t)...) {
		var key kmsg.TxnMetadataKey
		var value kmsg.TxnMetadataValue
		if must(t, key.ReadFrom(r.Key)); key.TransactionalID == x.name {
			must(t, value.ReadFrom(r.Value))
			equal(t, "version, producer and timeout", []any{value.Version, value.ProducerID, value.TimeoutMillis}, []any{int16(1), x.id, int32(foreverMs)})
			states = append(states, show([]any{value.State, value.ProducerEpoch, len(value.Topics), value.ClientTransactionVersion}))
		}
	}
	equal(t, "states", states, []string{"[Empty 0 0 0]", "[Ongoing 0 1 2]", "[PrepareCommit 1 1 2]", "[CompleteCommit 1 0 2]"})
}

func TestInitProducerIDRaisesTheEpochOfATransactionalID(t *testing.T) {
	eachVersion(t, kmsg.InitProducerID, func(t *testing.T, version int16) {
		x := findTxnProducer(t, classicTxn, uniqueName(t)+"é😀")
		first, second := x.initWith(t, initRequest(version)), x.initWith(t, initRequest(version))
		equal(t, "epochs", []int16{first.ErrorCode, first.ProducerEpoch, second.ErrorCode, second.ProducerEpoch}, []int16{0, 0, 0, 1})
		equal(t, "producer id", second.ProducerID, first.ProducerID)
		for _, timeoutMs := range []int32{-1, 0, 900_001} {
			request := initRequest(version)
			request.TransactionTimeoutMillis = timeoutMs
			refused := x.initWith(t, request)
			wantCode(t, "a timeout of "+show(timeoutMs), refused.ErrorCode, kerr.InvalidTransactionTimeout)
			equal(t, "producer id of a refusal", refused.ProducerID, -1)
		}
	})
}

func TestAProducerRaisesItsOwnEpochUnlessAnotherHasTakenOver(t *testing.T) {
	eachVersionFrom(t, kmsg.InitProducerID, 3, func(t *testing.T, version int16) {
		x, fenced := newTxnProducer(t, classicTxn), since(version, 4, kerr.ProducerFenced, kerr.InvalidProducerEpoch)
		for _, attempt := range []string{"the request", "its retry"} {
			response := x.resume(t, version)
			equal(t, attempt, []any{response.ErrorCode, response.ProducerID, response.ProducerEpoch}, []any{int16(0), x.id, int16(1)})
		}
		wantCode(t, "another producer id", x.as(x.id+1, 1).resume(t, version).ErrorCode, fenced)
		x.successor(t, foreverMs)
		wantCode(t, "the first epoch", x.resume(t, version).ErrorCode, fenced)
		wantCode(t, "the second epoch", x.as(x.id, 1).resume(t, version).ErrorCode, fenced)
	})
}

func TestANewProducerAbortsAndFencesTheOld(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		old, ps, g := newTxnProducer(t, protocol), newTopic(t, 2), newGroup(t)
		old.write(t, ps[0], "old")
		current := old.successor(t, foreverMs)
		equal(t, "epoch", current.epoch, old.epoch+2)
		for _, p := range ps {
			wantRefused(t, old.produceAt(t, protocol.produce, p, values("late")), kerr.InvalidProducerEpoch)
		}
		wantCode(t, "commit offsets", old.commitOffsetWith(t, g, old.offsetRequest(protocol.offsetCommit, g, ps[0], 1)), kerr.InvalidProducerEpoch)
		for _, version := range versionsOf(kmsg.EndTxn) {
			fenced := since(version, 2, kerr.ProducerFenced, kerr.InvalidProducerEpoch)
			wantCode(t, "end v"+show(version), old.endAt(t, version, toCommit).ErrorCode, fenced)
			wantCode(t, "add offsets", old.addOffsets(t, min(version, 4), g), fenced)
			equal(t, "add a partition", old.addAt(t, version, false, ps[1])[1], fenced.Message)
		}
		current.write(t, ps[0], "new")
		current.finish(t, toCommit)
		ps[0].wantStory(t, "old", "ABORT", "new", "COMMIT")
		ps[1].wantStory(t)
	})
}

func TestRequestsOfAnUnknownProducer(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		known, p, g := newTxnProducer(t, protocol), newPartition(t), newGroup(t)
		for _, x := range []*txnProducer{known.as(newProducerID(t), 0), findTxnProducer(t, protocol, uniqueName(t)).as(known.id, 0)} {
			equal(t, "add a partition", x.addAt(t, 3, false, p)[0], kerr.InvalidProducerIDMapping.Message)
			wantCode(t, "add offsets", x.addOffsets(t, 4, g), kerr.InvalidProducerIDMapping)
			wantRefused(t, x.produceAt(t, protocol.produce, p, values("x")), kerr.InvalidProducerIDMapping)
			response := x.endAt(t, protocol.end, toAbort)
			wantCode(t, "end", response.ErrorCode, kerr.InvalidProducerIDMapping)
			equal(t, "producer id of a refusal", response.ProducerID, -1)
		}
		known.name = ""
		wantCode(t, "an empty transactional id", known.endAt(t, protocol.end, toAbort).ErrorCode, kerr.InvalidRequest)
		p.wantStory(t)
	})
}

// testTransactionSettings needs a broker on which transactional ids expire soon.
func testTransactionSettings(t *testing.T) {
	open, p := findTxnProducer(t, classicTxn, uniqueName(t)), newPartition(t)
	request := initRequest(5)
	request.TransactionTimeoutMillis = foreverMs + 1
	wantCode(t, "a timeout above the limit", open.initWith(t, request).ErrorCode, kerr.InvalidTransactionTimeout)
	eventually(t, "a transaction begins before its id expires", codeName(0), func() string {
		open = open.successor(t, foreverMs)
		return open.addAt(t, 3, false, p)[0]
	})
	idle := newTxnProducer(t, classicTxn)
	eventually(t, "the idle id", kerr.TransactionalIDNotFound.Code, func() int16 { return idle.describe(t).ErrorCode })
	equal(t, "the id with a transaction", open.describe(t).State, "Ongoing")
	equal(t, "adding with the expired id", idle.addAt(t, 3, false, p)[0], kerr.InvalidProducerIDMapping.Message)
	resumed := idle.resume(t, 5)
	equal(t, "it starts over", []any{resumed.ErrorCode, resumed.ProducerID != idle.id, resumed.ProducerEpoch}, []any{int16(0), true, int16(0)})
}
