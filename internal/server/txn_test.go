package server

import (
	"context"
	"errors"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/txn"
)

const testTxnID = "billing"

var trips0 = txn.Partition{Topic: "trips"}

// txnServer is a coordinator of groups and transactions, with one transactional producer.
type txnServer struct {
	*testServer
	t        *testing.T
	conn     *testConn
	producer txn.Producer
	trips    cluster.Replica
}

func startTxnServer(t *testing.T) *txnServer {
	t.Parallel()
	ts := startCoordinator(t, 1)
	x := &txnServer{testServer: ts, t: t, conn: ts.dial(t), trips: must(ts.leadNow(trips0))}
	x.check(ts.ensureTransactionTopic(t.Context()))
	x.producer = must(ts.initProducer(t.Context(), caller{}, &kmsg.InitProducerIDRequest{
		TransactionalID: new(testTxnID), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1,
	}))
	return x
}

func (x *txnServer) check(err error) {
	x.t.Helper()
	x.wantError(err, nil)
}

func (x *txnServer) wantError(got, want error) {
	x.t.Helper()
	if !errors.Is(got, want) {
		x.t.Fatalf("got %v, want %v", got, want)
	}
}

func (x *txnServer) batch(sequence int32) protocol.Batch {
	batch := kmsg.RecordBatch{}
	x.check(batch.ReadFrom(batchOf("v")))
	batch.FirstSequence = sequence
	encoded := protocol.Batch(batch.AppendTo(nil))
	encoded.MakeTransactional(x.producer.ID, x.producer.Epoch)
	return encoded
}

func (x *txnServer) write(sequence int32) error {
	request := newProduce(x.member.Image().Topic("trips"), 0, "")
	request.TransactionID, request.Topics[0].Partitions[0].Records = new(testTxnID), x.batch(sequence)
	return kerr.ErrorForCode(call[*kmsg.ProduceResponse](x.t, x.conn, request).Topics[0].Partitions[0].ErrorCode)
}

func (x *txnServer) end(version int16, commit bool) {
	x.t.Helper()
	resp := call[*kmsg.EndTxnResponse](x.t, x.conn, &kmsg.EndTxnRequest{
		Version: version, TransactionalID: testTxnID, ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch, Commit: commit,
	})
	if x.check(kerr.ErrorForCode(resp.ErrorCode)); version >= bumpingEndVersion {
		x.producer = txn.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
	}
}

func (x *txnServer) awaitStable(end int64) {
	x.t.Helper()
	eventually(x.t, "the marker is written", func() bool { return x.trips.LastStable() == end })
}

// overwriteState appends a record behind the coordinator's back, and has it load its partition again.
func (x *txnServer) overwriteState(value kmsg.TxnMetadataValue) {
	value.ProducerID, value.ProducerEpoch, value.TimeoutMillis = x.producer.ID, x.producer.Epoch, 60_000
	value.LastUpdateTimestamp, value.StartTimestamp = time.Now().UnixMilli(), time.Now().UnixMilli()
	record := protocol.Record{Key: (&kmsg.TxnMetadataKey{TransactionalID: testTxnID}).AppendTo(nil), Value: value.AppendTo(nil)}
	log, _ := x.transactionTopic().Led(x.transactionTopic().partitionOf(testTxnID))
	x.check(log.Append(x.t.Context(), []coordinator.Batch{{Batch: protocol.NewBatch([]protocol.Record{record})}}))
	_ = x.inTransactionalID(x.t.Context(), testTxnID, 0, nil) // the nil op panics, which unloads the partition
	eventually(x.t, "the partition loads", func() bool {
		return x.inTransactionalID(x.t.Context(), testTxnID, 0, func(*txnMachine, time.Time) error { return nil }) == nil
	})
}

func TestAVerifiedWriteThatAnAbortOvertakesIsRefused(t *testing.T) {
	x := startTxnServer(t)
	x.check(x.addClassic(t.Context(), testTxnID, x.producer, []txn.Partition{trips0}))
	e := entrance{partition: trips0, replica: x.trips}
	x.enter(t.Context(), verification{TransactionalID: testTxnID, Producer: x.producer}, []*entrance{&e})
	x.check(e.err)
	x.end(4, false)
	x.awaitStable(1)
	late := cluster.Write{Replica: x.trips, Batch: x.batch(0), Guard: e.guard}
	x.wantError(x.member.Append(t.Context(), []cluster.Write{late}).Wait(t.Context())[0].Err, kerr.InvalidTxnState)
}

func TestAVerdictHoldsOnlyIfNoMarkerCouldHaveOutdatedIt(t *testing.T) {
	x := startTxnServer(t)
	e := []*entrance{{partition: trips0, replica: x.trips}}
	needingVerification(x.producer, e)
	marker := protocol.Marker{ProducerID: x.producer.ID, CoordinatorEpoch: 5}
	x.writeMarkers(t.Context(), []markerOrder{{marker, partition.NoGuard, []txn.Partition{trips0}}})
	if unsettled, overtaken := (verdict{CoordinatorEpoch: 5}).settle(x.producer.ID, e); len(unsettled) != 1 || !overtaken {
		t.Error("a verdict held across a marker")
	}
	needingVerification(x.producer, e)
	for epoch, want := range map[int32]int{4: 1, 5: 0} {
		if unsettled, _ := (verdict{CoordinatorEpoch: epoch}).settle(x.producer.ID, e); len(unsettled) != want {
			t.Errorf("a coordinator of epoch %d leaves %d unsettled", epoch, len(unsettled))
		}
	}
}

func TestABatchCannotOvertakeOneThatWasPutOff(t *testing.T) {
	x := startTxnServer(t)
	var putOff putOffWrites
	try := func(sequence int32, verified error) error {
		return putOff.order(cluster.Write{Replica: x.trips, Batch: x.batch(sequence)}, verified)
	}
	x.wantError(try(0, errUnverified), errUnverified)
	x.wantError(try(1, errUnverified), errUnverified)
	x.wantError(try(2, nil), kerr.OutOfOrderSequenceNumber)
	x.check(try(0, nil))
	x.check(try(1, nil))
}

// The first batch may have met a broker that did not lead the partition yet, or had too few replicas.
func TestABatchOfVersion2CannotOvertakeItsProducersFirst(t *testing.T) {
	x := startTxnServer(t)
	x.wantError(x.write(1), kerr.OutOfOrderSequenceNumber)
	x.check(x.write(0))
	x.check(x.write(1))
}

func TestTransactionsFollowEachOtherAcrossTheLastEpoch(t *testing.T) {
	x := startTxnServer(t)
	x.producer.Epoch = math.MaxInt16 - 2
	x.overwriteState(kmsg.TxnMetadataValue{})
	first := x.producer.ID
	for range 4 {
		x.check(x.write(0))
		x.end(5, true)
	}
	x.awaitStable(8)
	if x.producer.ID == first || x.producer.Epoch != 2 || x.trips.Producer(first).Epoch != math.MaxInt16 {
		t.Fatalf("the producer is %+v, and the partition has %+v", x.producer, x.trips.Producers())
	}
}

func TestALoadedCoordinatorWritesTheMarkersOfADecidedTransaction(t *testing.T) {
	x := startTxnServer(t)
	x.check(x.write(0))
	x.overwriteState(kmsg.TxnMetadataValue{State: kmsg.TransactionStatePrepareAbort, Topics: []kmsg.TxnMetadataValueTopic{
		{Topic: "deleted", Partitions: []int32{0}}, {Topic: "trips", Partitions: []int32{0}},
	}})
	x.awaitStable(2)
	if aborts := must(x.trips.Aborted(0, 2)); len(aborts) != 1 {
		t.Fatalf("got the aborts %v", aborts)
	}
	eventually(t, "the next transaction begins", func() bool { return x.write(1) == nil })
}

func TestOffsetsOfTransactionsAreLoadedAgain(t *testing.T) {
	x := startTxnServer(t)
	commit := func(offset int64) {
		resp := call[*kmsg.TxnOffsetCommitResponse](t, x.conn, &kmsg.TxnOffsetCommitRequest{
			Version: 5, TransactionalID: testTxnID, ProducerID: x.producer.ID, ProducerEpoch: x.producer.Epoch, Group: "g", Generation: -1,
			Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: "trips", Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset}}}},
		})
		x.check(kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
	}
	awaitOffset := func(stable bool, want int64) {
		t.Helper()
		eventually(t, "the offset is as it should be", func() bool {
			resp := call[*kmsg.OffsetFetchResponse](t, x.conn, &kmsg.OffsetFetchRequest{Version: 7, Group: "g", RequireStable: stable})
			return resp.ErrorCode == 0 && len(resp.Topics) > 0 && resp.Topics[0].Partitions[0].Offset == want
		})
	}
	stable := int64(0)
	for i, commits := range []bool{true, false, false, true} {
		commit(int64(i))
		if i > 0 {
			x.reloadGroups(t)
			awaitOffset(false, stable)
			awaitOffset(true, -1)
		}
		if x.end(5, commits); commits {
			stable = int64(i)
		}
		awaitOffset(true, stable)
	}
}

func TestACourierGathersWhatWaitsForACall(t *testing.T) {
	t.Parallel()
	ts := startServer(t, nil)
	loads, release := make(chan int, 100), make(chan struct{})
	c := newCourier(ts.member, peer.WriteMarkers, func(_ context.Context, requests []int) []int {
		loads <- len(requests)
		<-release
		return requests
	})
	defer c.close()
	var sending sync.WaitGroup
	send := func(request int) {
		sending.Go(func() {
			if answer, err := c.send(t.Context(), ts.member.ID(), request); answer != request || err != nil {
				t.Errorf("request %d got %d, %v", request, answer, err)
			}
		})
	}
	for i := range maxCallsPerBroker {
		send(-i)
		<-loads
	}
	for i := range 20 {
		send(i)
	}
	eventually(t, "the requests are queued", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return len(c.queues[ts.member.ID()]) == 20
	})
	close(release)
	if sending.Wait(); <-loads != 20 {
		t.Error("they went in several calls")
	}
	if _, err := c.send(t.Context(), 99, 1); err == nil {
		t.Error("a broker that does not exist answered")
	}
}
