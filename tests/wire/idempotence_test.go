package wire

import (
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func initRequest(version int16) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: version, TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1}
}

// initProducer retries while Kafka waits for its next block of ids.
func initProducer(t *testing.T, addr string, request *kmsg.InitProducerIDRequest) (response *kmsg.InitProducerIDResponse) {
	t.Helper()
	eventually(t, "producer ids are loading", false, func() bool {
		response = call[*kmsg.InitProducerIDResponse](t, addr, request)
		return response.ErrorCode == kerr.CoordinatorLoadInProgress.Code
	})
	return response
}

func newProducerID(t *testing.T) int64 {
	t.Helper()
	response := initProducer(t, seed(t), initRequest(newest(kmsg.InitProducerID)))
	mustSucceed(t, "get a producer id", response.ErrorCode)
	return response.ProducerID
}

func (p partition) wantOffset(t *testing.T, what string, b batch, want int64) {
	t.Helper()
	result := p.produce(t, b)
	wantCode(t, what, result.ErrorCode, nil)
	equal(t, what+": base offset", result.BaseOffset, want)
}

func TestInitProducerIDGivesFreshIDs(t *testing.T) {
	eachVersion(t, kmsg.InitProducerID, func(t *testing.T, version int16) {
		seen := map[int64]bool{}
		for _, addr := range brokers(t) {
			request := initRequest(version)
			for range 3 {
				response := initProducer(t, addr, request)
				mustSucceed(t, "get a producer id", response.ErrorCode)
				if response.ProducerID < 0 || seen[response.ProducerID] {
					t.Errorf("producer id %d is negative or was given before", response.ProducerID)
				}
				seen[response.ProducerID] = true
				equal(t, "epoch", response.ProducerEpoch, 0)
				// Without a transactional id, naming the current id changes nothing.
				request.ProducerID, request.ProducerEpoch = response.ProducerID, response.ProducerEpoch
			}
		}
	})
}

func TestInitProducerIDRefusesBadRequests(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(*kmsg.InitProducerIDRequest){
		"an empty transactional id": func(r *kmsg.InitProducerIDRequest) { r.TransactionalID = new("") },
		"an id without an epoch":    func(r *kmsg.InitProducerIDRequest) { r.ProducerID = 5 },
		"an epoch without an id":    func(r *kmsg.InitProducerIDRequest) { r.ProducerEpoch = 5 },
	} {
		request := initRequest(4)
		edit(request)
		response := initProducer(t, seed(t), request)
		wantCode(t, name, response.ErrorCode, kerr.InvalidRequest)
		equal(t, name+": producer id", response.ProducerID, -1)
	}
}

func TestIdempotenceRemembersFiveBatches(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), newProducerID(t)
	nth := func(n int32) batch { return values(fmt.Sprint(n), "+").from(id, 0, 2*n) }
	for n := range int32(7) {
		p.wantOffset(t, "a new batch", nth(n), int64(2*n))
	}
	for n := int32(2); n < 7; n++ {
		p.wantOffset(t, "one of the last five again", nth(n), int64(2*n))
	}
	for n := range int32(2) {
		wantRefused(t, p.produce(t, nth(n)), kerr.OutOfOrderSequenceNumber)
	}
	p.wantValues(t, "0 + 1 + 2 + 3 + 4 + 5 + 6 +")
}

func TestIdempotenceRefusesGapsAndOverlaps(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), newProducerID(t)
	p.append(t, values("a", "b", "c").from(id, 0, 0))
	for _, b := range []batch{
		values("gap").from(id, 0, 4),
		values("a", "b").from(id, 0, 0),
		values("c").from(id, 0, 2),
		values("c", "d").from(id, 0, 2),
	} {
		result := p.produce(t, b)
		wantRefused(t, result, kerr.OutOfOrderSequenceNumber)
		equal(t, "log start, which clients use to explain the error", result.LogStartOffset, 0)
	}
	p.append(t, values("d").from(id, 0, 3))
	p.wantValues(t, "a b c d")
}

func TestIdempotenceAcceptsANewProducerAtAnySequence(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), newProducerID(t)
	p.append(t, values("other"))
	p.wantOffset(t, "the first batch", values("a").from(id, 3, 7), 1)
	wantRefused(t, p.produce(t, values("x").from(id, 3, 0)), kerr.OutOfOrderSequenceNumber)
	p.wantOffset(t, "the next batch", values("b").from(id, 3, 8), 2)
}

func TestIdempotenceOnAPartitionWithoutRecords(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), newProducerID(t)
	p.wantOffset(t, "the first batch", values("a").from(id, 0, 7), 0)
}

func TestIdempotenceFencesOlderEpochs(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), newProducerID(t)
	first := values("a").from(id, 1, 0)
	p.append(t, first)
	wantRefused(t, p.produce(t, values("x").from(id, 0, 1)), kerr.InvalidProducerEpoch)
	wantRefused(t, p.produce(t, values("x").from(id, 2, 1)), kerr.OutOfOrderSequenceNumber)
	p.wantOffset(t, "a new epoch starts at sequence 0", values("b").from(id, 2, 0), 1)
	wantRefused(t, p.produce(t, first), kerr.InvalidProducerEpoch)
	p.wantValues(t, "a b")
}

func TestIdempotenceSequencesWrapAround(t *testing.T) {
	t.Parallel()
	p, across, after := newPartition(t), newProducerID(t), newProducerID(t)
	p.append(t, values("other"))
	wrapping := values("a", "b", "c").from(across, 0, math.MaxInt32-1)
	p.append(t, wrapping, values("d").from(across, 0, 1), wrapping)
	p.append(t, values("e").from(after, 0, math.MaxInt32), values("f").from(after, 0, 0))
	p.wantValues(t, "other a b c d e f")
}

func TestIdempotenceIsPerProducerAndPartition(t *testing.T) {
	t.Parallel()
	one, two := newProducerID(t), newProducerID(t)
	for _, p := range newTopic(t, 2) {
		p.append(t, values("a").from(one, 0, 0), values("b").from(two, 0, 0), values("c"), values("c"), values("d").from(one, 0, 1))
		p.wantValues(t, "a b c c d")
	}
}

func TestIdempotenceHoldsForRetriesInFlightTogether(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), newProducerID(t)
	var retries []pending[*kmsg.ProduceResponse]
	for range 4 {
		c := dial(t, p.leader)
		for sequence := range int32(5) {
			retries = append(retries, send[*kmsg.ProduceResponse](t, c, p.produceRequest(9, values(show(sequence)).from(id, 0, sequence).bytes())))
		}
	}
	for i, retry := range retries {
		result := onlyProduced(t, retry.await(t))
		wantCode(t, "produce", result.ErrorCode, nil)
		equal(t, "base offset", result.BaseOffset, int64(i%5))
	}
	p.wantValues(t, "0 1 2 3 4")
}

func TestIdempotenceRepeatsTheFirstAppendTime(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "message.timestamp.type=LogAppendTime")
	b := values("a").from(newProducerID(t), 0, 0)
	first := p.produce(t, b).LogAppendTime
	eventually(t, "the broker's clock has moved", true, func() bool { return p.produce(t, values("tick")).LogAppendTime > first })
	equal(t, "the retry's append time", p.produce(t, b).LogAppendTime, first)
}

func TestIdempotenceOutlivesDeletedRecords(t *testing.T) {
	t.Parallel()
	p, id := newPartition(t), newProducerID(t)
	b := values("a", "b").from(id, 0, 0)
	p.append(t, b)
	p.trim(t, 2)
	p.wantOffset(t, "a retry", b, 0)
	wantRefused(t, p.produce(t, values("gap").from(id, 0, 9)), kerr.OutOfOrderSequenceNumber)
	p.wantOffset(t, "the next batch", values("c").from(id, 0, 2), 2)
}
