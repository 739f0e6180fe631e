package wire

import (
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type activeProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

func (p partition) describeProducers(t *testing.T) kmsg.DescribeProducersResponseTopicPartition {
	t.Helper()
	request := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}}}
	return only(t, only(t, call[*kmsg.DescribeProducersResponse](t, p.leader, request).Topics).Partitions)
}

func TestDescribeProducersFollowsATransaction(t *testing.T) {
	eachTxnProtocol(t, func(t *testing.T, protocol txnProtocol) {
		x, p := newTxnProducer(t, protocol), newPartition(t)
		equal(t, "at first", len(p.describeProducers(t).ActiveProducers), 0)
		p.append(t, values("plain"))
		x.write(t, p, "a", "b")
		equal(t, "while it is open", only(t, p.describeProducers(t).ActiveProducers),
			activeProducer{ProducerID: x.id, LastSequence: 1, LastTimestamp: recent, CoordinatorEpoch: -1, CurrentTxnStartOffset: 1})
		x.finish(t, toCommit)
		after := only(t, p.describeProducers(t).ActiveProducers)
		equal(t, "epoch, start and whether it has had a marker", []any{after.ProducerEpoch, after.CurrentTxnStartOffset, after.CoordinatorEpoch >= 0},
			[]any{int32(x.epoch), int64(-1), true})
		equal(t, "last sequence", after.LastSequence, map[txnProtocol]int32{classicTxn: 1, version2Txn: -1}[protocol])
	})
}

func TestDescribeProducersRefusesWhatIsNotThere(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	wantCode(t, "a missing partition", p.withIndex(3).describeProducers(t).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "a missing topic", p.inUnknownTopic().describeProducers(t).ErrorCode, kerr.UnknownTopicOrPartition)
	p.topic = "no spaces"
	wantCode(t, "an invalid name", p.describeProducers(t).ErrorCode, kerr.InvalidTopicException)
}

func TestDescribeTransactionsFollowsATransaction(t *testing.T) {
	t.Parallel()
	x, p := newTxnProducer(t, classicTxn), newPartition(t)
	want := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: x.name, State: "Empty", TimeoutMillis: foreverMs, StartTimestamp: -1, ProducerID: x.id}
	equal(t, "at first", x.describe(t), want)
	before := time.Now().UnixMilli()
	x.write(t, p, "a")
	open := x.describe(t)
	equal(t, "it began meanwhile", open.StartTimestamp >= before && open.StartTimestamp <= time.Now().UnixMilli(), true)
	want.State, want.StartTimestamp = "Ongoing", open.StartTimestamp
	want.Topics = []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: p.topic, Partitions: []int32{0}}}
	equal(t, "while it is open", open, want)
	x.finish(t, toAbort)
	want.State, want.Topics = "CompleteAbort", nil
	equal(t, "afterwards", x.describe(t), want)
	x.name = ""
	wantCode(t, "an empty id", x.describe(t).ErrorCode, kerr.InvalidRequest)
}

func TestListTransactionsFilters(t *testing.T) {
	eachVersion(t, kmsg.ListTransactions, func(t *testing.T, version int16) {
		open, empty := newTxnProducer(t, version2Txn), newTxnProducer(t, version2Txn)
		open.write(t, newPartition(t), "a")
		var last *kmsg.ListTransactionsResponse
		list := func(edit func(*kmsg.ListTransactionsRequest)) (states []string) {
			request := &kmsg.ListTransactionsRequest{Version: version, ProducerIDFilters: []int64{open.id, empty.id}, DurationFilterMillis: -1}
			edit(request)
			for _, addr := range brokers(t) {
				untilSettled(t, func() int16 {
					last = call[*kmsg.ListTransactionsResponse](t, addr, request)
					return last.ErrorCode
				})
				for _, found := range last.TransactionStates {
					equal(t, "the id of a producer", found.TransactionalID, map[int64]string{open.id: open.name, empty.id: empty.name}[found.ProducerID])
					states = append(states, found.TransactionState)
				}
			}
			slices.Sort(states)
			return states
		}
		equal(t, "by producer", list(func(*kmsg.ListTransactionsRequest) {}), []string{"Empty", "Ongoing"})
		equal(t, "by state", list(func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Dead", "empty"} }), []string{"Ongoing"})
		equal(t, "unknown states", last.UnknownStateFilters, []string{"empty"})
		if version >= 1 {
			equal(t, "by duration", list(func(r *kmsg.ListTransactionsRequest) {
				r.StateFilters, r.DurationFilterMillis = []string{"Ongoing"}, foreverMs
			}), nil)
		}
		if version >= 2 {
			byPattern := func(pattern string) []string {
				return list(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = &pattern })
			}
			equal(t, "by pattern", byPattern("Test|.*"+regexp.QuoteMeta(open.name[4:])), []string{"Ongoing"})
			equal(t, "by a pattern that matches a part", byPattern(open.name[4:]), nil)
			equal(t, "by an empty pattern", len(byPattern("")), 2)
			byPattern("(")
			wantCode(t, "a bad pattern", last.ErrorCode, kerr.InvalidRegularExpression)
		}
	})
}

func TestWriteTxnMarkersAbortsInOnePartition(t *testing.T) {
	eachVersion(t, kmsg.WriteTxnMarkers, func(t *testing.T, version int16) {
		x, ps := newTxnProducer(t, classicTxn).successor(t, foreverMs), newTopic(t, 2)
		x.write(t, ps[0], "kept")
		x.finish(t, toCommit)
		for _, p := range ps {
			x.write(t, p, "hanging")
		}
		known := only(t, ps[0].describeProducers(t).ActiveProducers)
		try := func(p partition, edit func(*kmsg.WriteTxnMarkersRequestMarker)) int16 {
			marker := kmsg.WriteTxnMarkersRequestMarker{
				ProducerID: x.id, ProducerEpoch: x.epoch, CoordinatorEpoch: known.CoordinatorEpoch,
				Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.topic, Partitions: []int32{p.index}}},
			}
			edit(&marker)
			request := &kmsg.WriteTxnMarkersRequest{Version: version, Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}
			answer := only(t, call[*kmsg.WriteTxnMarkersResponse](t, p.leader, request).Markers)
			equal(t, "producer", answer.ProducerID, x.id)
			return only(t, only(t, answer.Topics).Partitions).ErrorCode
		}
		asIs := func(*kmsg.WriteTxnMarkersRequestMarker) {}
		wantCode(t, "an old epoch", try(ps[0], func(m *kmsg.WriteTxnMarkersRequestMarker) { m.ProducerEpoch-- }), kerr.InvalidProducerEpoch)
		wantCode(t, "an old coordinator", try(ps[0], func(m *kmsg.WriteTxnMarkersRequestMarker) { m.CoordinatorEpoch-- }), kerr.TransactionCoordinatorFenced)
		wantCode(t, "a missing topic", try(ps[0].inUnknownTopic(), asIs), kerr.UnknownTopicOrPartition)
		if version >= 2 {
			wantCode(t, "version 2 without a bump", try(ps[0], func(m *kmsg.WriteTxnMarkersRequestMarker) { m.TransactionVersion = 2 }), kerr.InvalidProducerEpoch)
		}
		mustSucceed(t, "abort", try(ps[0], asIs))
		equal(t, "records", storyIn(t, ps[0].fetchCommitted(t, 0)), []string{"kept", "COMMIT", "hanging", "ABORT"})
		equal(t, "the other partition's stable offset", ps[1].fetchCommitted(t, 0).LastStableOffset, 0)
	})
}
