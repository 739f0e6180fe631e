package wire

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wantFailed checks the whole answer for a partition that cannot be read.
func wantFailed(t *testing.T, what string, result fetched, want *kerr.Error) {
	t.Helper()
	wantCode(t, what, result.ErrorCode, want)
	equal(t, what+": records", result.RecordBatches, []byte{})
	equal(t, what+": high watermark, last stable offset, log start",
		[3]int64{result.HighWatermark, result.LastStableOffset, result.LogStartOffset}, [3]int64{-1, -1, -1})
}

func TestFetchReturnsRecordsAndBounds(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		p := newPartition(t)
		want := kmsg.NewFetchResponseTopicPartition()
		want.LastStableOffset, want.LogStartOffset, want.RecordBatches = 0, since[int64](version, 5, 0, -1), []byte{}
		equal(t, "an empty partition", p.fetchWith(t, fetchRequest(version, p.at(0))), want)

		p.append(t, values("a"), values("b", "c"), values("d"))
		p.trim(t, 1)
		want.HighWatermark, want.LastStableOffset, want.LogStartOffset = 4, 4, since[int64](version, 5, 1, -1)
		equal(t, "at the end", p.fetchWith(t, fetchRequest(version, p.at(4))), want)

		response := call[*kmsg.FetchResponse](t, p.leader, longPoll(version, p.at(2)))
		equal(t, "session", response.SessionID, 0)
		topic := only(t, response.Topics)
		equal(t, "topic name", topic.Topic, since(version, 13, "", p.topic))
		equal(t, "topic id", topic.TopicID, since(version, 13, p.topicID, [16]byte{}))
		result := only(t, topic.Partitions)
		equal(t, "whole batches from the middle of one", valuesIn(t, result.RecordBatches), "b c d")
		result.RecordBatches = []byte{}
		equal(t, "the rest of the answer", result, want)
	})
}

func TestFetchFailsAtOnce(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		p := newPartition(t)
		failure := func(position kmsg.FetchRequestTopic) fetched { return p.fetchWith(t, longPoll(version, position)) }
		wantFailed(t, "past the end of an empty log", failure(p.at(1)), kerr.OffsetOutOfRange)
		p.append(t, values("a", "b"))
		p.trim(t, 1)
		wantFailed(t, "one past the end", failure(p.at(3)), kerr.OffsetOutOfRange)
		wantFailed(t, "before the start", failure(p.at(0)), kerr.OffsetOutOfRange)
		wantFailed(t, "a negative offset", failure(p.at(-1)), kerr.OffsetOutOfRange)
		wantFailed(t, "an unknown partition", failure(p.withIndex(1).at(0)), kerr.UnknownTopicOrPartition)
		wantFailed(t, "a negative partition", failure(p.withIndex(-1).at(0)), kerr.UnknownTopicOrPartition)
		wantFailed(t, "an unknown topic", failure(p.inUnknownTopic().at(0)),
			since(version, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
	})
}

func TestFetchAnswersEachPartitionOnItsOwn(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		ps := newNeighbours(t, 4)
		ps[0].append(t, values("a"))
		ps[3].append(t, values("b"), values("c"))
		request := fetchRequest(version, ps[0].at(0), ps[1].at(0), ps[2].at(9), ps[0].withIndex(999).at(0), ps[3].at(0))
		got := map[int32]string{}
		for _, result := range fetchedIn(t, call[*kmsg.FetchResponse](t, ps[0].leader, request)) {
			got[result.Partition] = codeName(result.ErrorCode) + ": " + valuesIn(t, result.RecordBatches)
		}
		equal(t, "answers", got, map[int32]string{
			ps[0].index: "no error: a", ps[1].index: "no error: ", ps[2].index: "OFFSET_OUT_OF_RANGE: ",
			999: "UNKNOWN_TOPIC_OR_PARTITION: ", ps[3].index: "no error: b c",
		})
	})
}

func TestFetchReadCommittedWithoutTransactions(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		p := newPartition(t)
		p.append(t, values("a"))
		request := fetchRequest(version, p.at(0))
		request.IsolationLevel = 1
		result := p.fetchWith(t, request)
		equal(t, "values", valuesIn(t, result.RecordBatches), "a")
		equal(t, "last stable offset", result.LastStableOffset, 1)
		equal(t, "aborted transactions", len(result.AbortedTransactions), 0)
	})
}

func TestFetchChecksTheLeaderEpoch(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	for version := int16(9); version <= newest(kmsg.Fetch); version++ {
		for epoch, want := range p.epochAnswers() {
			request := fetchRequest(version, p.at(0))
			request.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
			wantCode(t, fmt.Sprintf("v%d, epoch %d", version, epoch), p.fetchWith(t, request).ErrorCode, want)
		}
	}
}

// epochAnswers maps leader epochs that a client may claim to the answer.
func (p partition) epochAnswers() map[int32]*kerr.Error {
	answers := map[int32]*kerr.Error{-1: nil, p.epoch: nil, p.epoch + 1: kerr.UnknownLeaderEpoch}
	if p.epoch > 0 {
		answers[p.epoch-1] = kerr.FencedLeaderEpoch
	}
	return answers
}

func TestFetchTellsAClientWhereItsLogDiverges(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	p.append(t, values("a", "b"))
	after := func(offset int64, epoch int32) fetched {
		request := longPoll(12, p.at(offset))
		request.Topics[0].Partitions[0].LastFetchedEpoch = epoch
		return p.fetchWith(t, request)
	}
	equal(t, "the same history", valuesIn(t, after(1, p.epoch).RecordBatches), "a b")
	diverged := after(5, p.epoch)
	wantCode(t, "a longer history", diverged.ErrorCode, nil)
	equal(t, "where it diverges", diverged.DivergingEpoch, kmsg.FetchResponseTopicPartitionDivergingEpoch{Epoch: p.epoch, EndOffset: 2})
	equal(t, "records", diverged.RecordBatches, []byte{})
	wantCode(t, "an epoch from the future", after(1, p.epoch+1).ErrorCode, kerr.OffsetOutOfRange)
}

func TestFetchOfAPartitionNamedTwice(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	p.append(t, values("a"), values("b"))
	equal(t, "the later offset counts", valuesIn(t, p.fetchWith(t, fetchRequest(12, p.at(0), p.at(1))).RecordBatches), "b")
}

func TestFetchWithARackThatNoBrokerHas(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	p.append(t, values("a"))
	request := fetchRequest(11, p.at(0))
	request.Rack = "elsewhere"
	result := p.fetchWith(t, request)
	equal(t, "preferred replica", result.PreferredReadReplica, -1)
	equal(t, "values", valuesIn(t, result.RecordBatches), "a")
}

func TestFetchHonoursSizeLimits(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 3)
	empty, one, two := ps[0], ps[1], ps[2]
	for _, p := range ps[1:] {
		p.append(t, values("a"), values("b"), values("c"))
	}
	size := int32(len(values("a").bytes()))
	for name, c := range map[string]struct {
		partitionMax, totalMax int32
		one, two               string
	}{
		"room for all":                     {3 * size, 6 * size, "a b c", "a b c"},
		"partition limit":                  {2 * size, plenty, "a b", "a b"},
		"partition limit inside a batch":   {3*size - 1, plenty, "a b", "a b"},
		"total limit":                      {plenty, 4 * size, "a b c", "a"},
		"total limit inside a batch":       {plenty, 3*size - 1, "a b", ""},
		"first batch over partition limit": {1, plenty, "a", ""},
		"first batch over total limit":     {plenty, 1, "a", ""},
		"limits of zero":                   {0, 0, "a", ""},
	} {
		request := fetchRequest(12, empty.at(0), one.at(0), two.at(0))
		request.MaxBytes = c.totalMax
		for _, topic := range request.Topics {
			topic.Partitions[0].PartitionMaxBytes = c.partitionMax
		}
		equal(t, name, valuesByPartition(t, call[*kmsg.FetchResponse](t, one.leader, request)),
			map[int32]string{empty.index: "", one.index: c.one, two.index: c.two})
	}
}

func TestFetchFindsEveryOffsetAcrossSegments(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "segment.bytes=1048576")
	const count = 120
	for i := range count {
		p.append(t, values(strings.Repeat("x", i*i*4), "y"))
	}
	for offset := range int64(2 * count) {
		request := fetchRequest(12, p.at(offset))
		request.MaxBytes = 1
		equal(t, "the batch's offset", only(t, parseBatches(t, p.fetchWith(t, request).RecordBatches)).FirstOffset, offset/2*2)
	}
	equal(t, "batches", len(p.stored(t)), count)
}

func TestFetchServesZstdAtEveryVersion(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "compression.type=zstd")
	p.append(t, values("z"))
	for _, version := range versionsOf(kmsg.Fetch) {
		equal(t, fmt.Sprint("v", version), valuesIn(t, p.fetchWith(t, fetchRequest(version, p.at(0))).RecordBatches), "z")
	}
}

func TestLongPollWakesOnAppend(t *testing.T) {
	eachVersion(t, kmsg.Fetch, func(t *testing.T, version int16) {
		ps := newNeighbours(t, 2)
		var polls []pending[*kmsg.FetchResponse]
		for range 3 {
			polls = append(polls, send[*kmsg.FetchResponse](t, dial(t, ps[0].leader), longPoll(version, ps[0].at(0), ps[1].at(0))))
		}
		polls[0].conn.wantHeld(t)
		ps[1].append(t, values("news"))
		for _, poll := range polls {
			equal(t, "values", valuesByPartition(t, poll.await(t)), map[int32]string{ps[0].index: "", ps[1].index: "news"})
		}
	})
}

func TestLongPollWaitsForMinBytes(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 2)
	ps[0].append(t, values("a"))
	request := longPoll(12, ps[0].at(0), ps[1].at(0))
	request.MinBytes = int32(3 * len(values("a").bytes()))
	poll := send[*kmsg.FetchResponse](t, dial(t, ps[0].leader), request)
	ps[1].append(t, values("b"))
	poll.conn.wantHeld(t)
	ps[0].append(t, values("c"))
	equal(t, "values", valuesByPartition(t, poll.await(t)), map[int32]string{ps[0].index: "a c", ps[1].index: "b"})
}

func TestLongPollReturnsWhatItHasAtTheDeadline(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	p.append(t, values("a"))
	for offset, want := range []string{"a", ""} {
		request := fetchRequest(12, p.at(int64(offset)))
		request.MinBytes, request.MaxWaitMillis = 1<<20, 300
		start := time.Now()
		result := p.fetchWith(t, request)
		if waited := time.Since(start); waited < 250*time.Millisecond {
			t.Errorf("the fetch waited only %v of 300ms", waited)
		}
		wantCode(t, "fetch", result.ErrorCode, nil)
		equal(t, "values", valuesIn(t, result.RecordBatches), want)
	}
}

func TestLongPollDoesNotWaitWithoutReason(t *testing.T) {
	t.Parallel()
	ps := newNeighbours(t, 2)
	noMinimum, noWait := longPoll(12, ps[0].at(0)), longPoll(12, ps[0].at(0))
	noMinimum.MinBytes, noWait.MaxWaitMillis = 0, -1
	for name, request := range map[string]*kmsg.FetchRequest{
		"no minimum": noMinimum, "a negative wait": noWait, "no partitions": longPoll(12),
		"one partition out of range": longPoll(12, ps[0].at(0), ps[1].at(5)),
	} {
		equal(t, name, len(fetchedIn(t, call[*kmsg.FetchResponse](t, ps[0].leader, request))), len(request.Topics))
	}
}

func TestLongPollKeepsAnswersInOrder(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	c := dial(t, p.leader)
	poll := send[*kmsg.FetchResponse](t, c, longPoll(12, p.at(0)))
	next := send[*kmsg.MetadataResponse](t, c, metadataRequest(12, p.topic))
	c.wantHeld(t)
	p.append(t, values("a"))
	equal(t, "values", valuesByPartition(t, poll.await(t)), map[int32]string{0: "a"})
	equal(t, "topics", topicNames(next.await(t)), []string{p.topic})
}

func TestLongPollEndsWhenItsTopicIsDeleted(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	poll := send[*kmsg.FetchResponse](t, dial(t, p.leader), longPoll(12, p.at(0)))
	poll.conn.wantHeld(t)
	deleteTopics(t, 6, p.topic)
	// Which of the two depends on how far Kafka has got; clients treat them alike.
	if code := only(t, fetchedIn(t, poll.await(t))).ErrorCode; code != kerr.NotLeaderForPartition.Code {
		wantCode(t, "fetch", code, kerr.UnknownTopicOrPartition)
	}
}
