package wire

import (
	"fmt"
	"maps"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	transactionTopic = "__transaction_state"
	readCommitted    = 1
	toCommit         = true
	toAbort          = false
)

// txnProtocol is the newest version of each request that belongs to one transaction protocol.
type txnProtocol struct{ produce, offsetCommit, end int16 }

var (
	classicTxn  = txnProtocol{produce: 11, offsetCommit: 4, end: 4}
	version2Txn = txnProtocol{produce: 13, offsetCommit: 6, end: 5}
)

func eachTxnProtocol(t *testing.T, test func(t *testing.T, protocol txnProtocol)) {
	t.Parallel()
	eachCase(t, map[string]txnProtocol{"classic": classicTxn, "version 2": version2Txn}, test)
}

// txnProducer plays a transactional producer's part, a step at a time.
type txnProducer struct {
	txnProtocol
	name, coordinator string
	id                int64
	epoch             int16
	sequences         map[string]int32
}

// findTxnProducer names a transactional id that does not exist yet, once its coordinator serves.
func findTxnProducer(t *testing.T, protocol txnProtocol, name string) *txnProducer {
	t.Helper()
	x := &txnProducer{txnProtocol: protocol, name: name, id: -1, epoch: -1}
	eventually(t, "the id's coordinator", codeName(kerr.TransactionalIDNotFound.Code), func() string {
		found := only(t, findCoordinators(t, newest(kmsg.FindCoordinator), transactionKey, name))
		if found.ErrorCode != 0 {
			return codeName(found.ErrorCode)
		}
		x.coordinator = hostPort(found.Host, found.Port)
		return codeName(x.describe(t).ErrorCode)
	})
	return x
}

func newTxnProducer(t *testing.T, protocol txnProtocol) *txnProducer {
	t.Helper()
	return findTxnProducer(t, protocol, uniqueName(t)).successor(t, foreverMs)
}

// successor starts another producer with the same transactional id.
func (x *txnProducer) successor(t *testing.T, timeoutMs int32) *txnProducer {
	t.Helper()
	request := initRequest(newest(kmsg.InitProducerID))
	request.TransactionTimeoutMillis = timeoutMs
	response := x.initWith(t, request)
	mustSucceed(t, "init the producer", response.ErrorCode)
	return x.as(response.ProducerID, response.ProducerEpoch)
}

// as returns a copy that has another producer id or epoch.
func (x *txnProducer) as(id int64, epoch int16) *txnProducer {
	other := *x
	if other.id, other.epoch, other.sequences = id, epoch, map[string]int32{}; id == x.id && epoch == x.epoch {
		maps.Copy(other.sequences, x.sequences)
	}
	return &other
}

// untilSettled repeats a request while the last transaction is ending, as clients do.
func untilSettled(t *testing.T, request func() int16) (code int16) {
	t.Helper()
	eventually(t, "the last transaction is ending", false, func() bool {
		code = request()
		return code == kerr.ConcurrentTransactions.Code || code == kerr.NotEnoughReplicas.Code || code == kerr.CoordinatorLoadInProgress.Code
	})
	return code
}

func (x *txnProducer) initWith(t *testing.T, request *kmsg.InitProducerIDRequest) (response *kmsg.InitProducerIDResponse) {
	t.Helper()
	request.TransactionalID = &x.name
	untilSettled(t, func() int16 {
		response = call[*kmsg.InitProducerIDResponse](t, x.coordinator, request)
		return response.ErrorCode
	})
	return response
}

// resume asks for the next epoch in the name of the current one (KIP-360).
func (x *txnProducer) resume(t *testing.T, version int16) *kmsg.InitProducerIDResponse {
	t.Helper()
	request := initRequest(version)
	request.ProducerID, request.ProducerEpoch = x.id, x.epoch
	return x.initWith(t, request)
}

// addAt returns the error of each partition by its index. From version 4 it sends what Kafka's brokers do.
func (x *txnProducer) addAt(t *testing.T, version int16, verifyOnly bool, partitions ...partition) (codes map[int32]string) {
	t.Helper()
	topic := kmsg.AddPartitionsToTxnRequestTopic{Topic: partitions[0].topic}
	for _, p := range partitions {
		topic.Partitions = append(topic.Partitions, p.index)
	}
	request := &kmsg.AddPartitionsToTxnRequest{
		Version: version, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Topics: []kmsg.AddPartitionsToTxnRequestTopic{topic},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, VerifyOnly: verifyOnly,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{kmsg.AddPartitionsToTxnRequestTransactionTopic(topic)},
		}},
	}
	untilSettled(t, func() (last int16) {
		response := call[*kmsg.AddPartitionsToTxnResponse](t, x.coordinator, request)
		codes = map[int32]string{}
		if version >= 4 {
			for _, p := range only(t, only(t, response.Transactions).Topics).Partitions {
				codes[p.Partition], last = codeName(p.ErrorCode), p.ErrorCode
			}
			return last
		}
		for _, p := range only(t, response.Topics).Partitions {
			codes[p.Partition], last = codeName(p.ErrorCode), p.ErrorCode
		}
		return last
	})
	return codes
}

// enlist adds a partition to the transaction, if the protocol leaves that to the producer.
func (x *txnProducer) enlist(t *testing.T, p partition) {
	t.Helper()
	if x.txnProtocol == classicTxn {
		equal(t, "add the partition", x.addAt(t, 3, false, p)[p.index], codeName(0))
	}
}

func (x *txnProducer) addOffsets(t *testing.T, version int16, g group) int16 {
	t.Helper()
	request := &kmsg.AddOffsetsToTxnRequest{Version: version, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Group: g.name}
	return untilSettled(t, func() int16 { return call[*kmsg.AddOffsetsToTxnResponse](t, x.coordinator, request).ErrorCode })
}

func (p partition) key() string { return fmt.Sprint(p.topicID, p.index) }

// nextRequest holds the producer's next batch for a partition, and counts it as sent.
func (x *txnProducer) nextRequest(version int16, p partition, b batch) *kmsg.ProduceRequest {
	b = b.from(x.id, x.epoch, x.sequences[p.key()])
	b.Attributes |= transactionalBit
	x.sequences[p.key()] += b.NumRecords
	request := p.produceRequest(version, b.bytes())
	request.TransactionID = &x.name
	return request
}

func (x *txnProducer) produceAt(t *testing.T, version int16, p partition, b batch) (result produced) {
	t.Helper()
	request := x.nextRequest(version, p, b)
	if untilSettled(t, func() int16 {
		result = p.produceWith(t, request)
		return result.ErrorCode
	}) != 0 {
		x.sequences[p.key()] -= b.NumRecords
	}
	return result
}

// write puts values in the transaction, as one batch.
func (x *txnProducer) write(t *testing.T, p partition, texts ...string) {
	t.Helper()
	x.enlist(t, p)
	mustSucceed(t, "produce in the transaction", x.produceAt(t, x.produce, p, values(texts...)).ErrorCode)
}

func (x *txnProducer) endAt(t *testing.T, version int16, commit bool) (response *kmsg.EndTxnResponse) {
	t.Helper()
	request := &kmsg.EndTxnRequest{Version: version, TransactionalID: x.name, ProducerID: x.id, ProducerEpoch: x.epoch, Commit: commit}
	untilSettled(t, func() int16 {
		response = call[*kmsg.EndTxnResponse](t, x.coordinator, request)
		return response.ErrorCode
	})
	return response
}

// decide ends the transaction, and does not wait for its markers.
func (x *txnProducer) decide(t *testing.T, commit bool) {
	t.Helper()
	response := x.endAt(t, x.end, commit)
	mustSucceed(t, "end the transaction", response.ErrorCode)
	if x.txnProtocol == version2Txn {
		*x = *x.as(response.ProducerID, response.ProducerEpoch)
	}
}

// finish ends the transaction, and waits for its markers.
func (x *txnProducer) finish(t *testing.T, commit bool) {
	t.Helper()
	x.decide(t, commit)
	x.awaitState(t, map[bool]string{toCommit: "CompleteCommit", toAbort: "CompleteAbort"}[commit])
}

func (x *txnProducer) describe(t *testing.T) kmsg.DescribeTransactionsResponseTransactionState {
	t.Helper()
	request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.name}}
	return only(t, call[*kmsg.DescribeTransactionsResponse](t, x.coordinator, request).TransactionStates)
}

func (x *txnProducer) awaitState(t *testing.T, state string) {
	t.Helper()
	eventually(t, "the transaction's state", state, func() string { return x.describe(t).State })
}

func committedOnly(request *kmsg.FetchRequest) *kmsg.FetchRequest {
	request.IsolationLevel = readCommitted
	return request
}

func (p partition) fetchCommitted(t *testing.T, offset int64) fetched {
	t.Helper()
	result := p.fetchWith(t, committedOnly(fetchRequest(newest(kmsg.Fetch), p.at(offset))))
	mustSucceed(t, "fetch", result.ErrorCode)
	return result
}

// storyIn gives a fetch's records as words: the values, and COMMIT or ABORT for each marker.
func storyIn(t *testing.T, result fetched) (story []string) {
	t.Helper()
	for _, b := range parseBatches(t, result.RecordBatches) {
		for _, r := range recordsIn(t, b) {
			if b.Attributes&controlBit != 0 {
				r.Value = []byte([]string{"ABORT", "COMMIT"}[r.Key[3]])
			}
			story = append(story, string(r.Value))
		}
	}
	return story
}

func (p partition) wantStory(t *testing.T, want ...string) {
	t.Helper()
	equal(t, "the partition's records", storyIn(t, p.fetch(t, 0)), want)
}
