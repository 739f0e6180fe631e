package wire

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var nothingListed = listed{Timestamp: -1, Offset: -1, LeaderEpoch: -1}

func (p partition) found(version int16, offset, timestamp int64) listed {
	return listed{Partition: p.index, Offset: offset, Timestamp: timestamp, LeaderEpoch: since(version, 4, p.epoch, -1)}
}

func listFailure(index int32, err *kerr.Error) listed {
	failure := nothingListed
	failure.Partition, failure.ErrorCode = index, err.Code
	return failure
}

func TestListOffsetsFindsBoundsAndTimes(t *testing.T) {
	eachVersion(t, kmsg.ListOffsets, func(t *testing.T, version int16) {
		p := newPartition(t)
		want := func(what string, timestamp int64, want listed) {
			t.Helper()
			equal(t, what, p.listOffset(t, version, timestamp), want)
		}
		want("the start of an empty log", earliest, p.found(version, 0, -1))
		want("the end of an empty log", latest, p.found(version, 0, -1))
		want("a time in an empty log", 0, nothingListed)

		p.append(t, stamped(recent+10, recent+20), stamped(recent+30))
		want("the start", earliest, p.found(version, 0, -1))
		want("the end", latest, p.found(version, 3, -1))
		want("time zero", 0, p.found(version, 0, recent+10))
		want("an exact time", recent+20, p.found(version, 1, recent+20))
		want("a time between records", recent+21, p.found(version, 2, recent+30))
		want("a time after the last", recent+31, nothingListed)

		committed := p.listRequest(version, latest)
		committed.IsolationLevel = 1
		equal(t, "the end for read_committed", p.listWith(t, committed), p.found(version, 3, -1))

		p.trim(t, 1)
		want("the start after a trim", earliest, p.found(version, 1, -1))
		want("a time that was trimmed", recent, p.found(version, 1, recent+20))
	})
}

func TestListOffsetsKnowsEachSpecialTimeFromItsVersion(t *testing.T) {
	eachVersion(t, kmsg.ListOffsets, func(t *testing.T, version int16) {
		p := newPartition(t)
		unsupported := listFailure(0, kerr.UnsupportedVersion)
		equal(t, "the max timestamp of an empty log", p.listOffset(t, version, maxTimestamp), since(version, 7, nothingListed, unsupported))
		p.append(t, stamped(recent, recent+9, recent+1))
		for timestamp, want := range map[int64]listed{
			maxTimestamp:          since(version, 7, p.found(version, 1, recent+9), unsupported),
			earliestLocal:         since(version, 8, p.found(version, 0, -1), unsupported),
			latestTiered:          since(version, 9, nothingListed, unsupported),
			earliestPendingUpload: since(version, 11, nothingListed, unsupported),
			-7:                    unsupported,
		} {
			equal(t, fmt.Sprint("timestamp ", timestamp), p.listOffset(t, version, timestamp), want)
		}
	})
}

func TestListOffsetsLooksInsideEveryCodec(t *testing.T) {
	t.Parallel()
	eachCase(t, codecs, func(t *testing.T, c codec) {
		p := newPartition(t)
		p.append(t, stamped(recent+1).compressed(c), stamped(recent+2, recent+8, recent+4, recent+8).compressed(c), stamped(recent+8).compressed(c))
		equal(t, "the first record that is late enough", p.listOffset(t, 7, recent+3), p.found(7, 2, recent+8))
		equal(t, "the first record with the max timestamp", p.listOffset(t, 7, maxTimestamp), p.found(7, 2, recent+8))
	})
}

func TestListOffsetsAgreesWithAScanAcrossSegments(t *testing.T) {
	t.Parallel()
	p, random := newPartition(t, "segment.bytes=1048576"), rand.New(rand.NewPCG(1, 2))
	var times []int64
	for range 80 {
		var records []record
		for delta := range int64(3) {
			timestamp := recent + int64(len(times))*5 + random.Int64N(200) // rising, but not in order
			times = append(times, timestamp)
			records = append(records, record{Offset: delta, Timestamp: timestamp, Value: []byte(strings.Repeat("x", random.IntN(24_000)))})
		}
		p.append(t, batchOf(records...))
	}
	for _, start := range []int{0, 100} {
		p.trim(t, int64(start))
		// Kafka finds nothing until it has removed the segments before the start.
		eventually(t, "the first record", int64(start), func() int64 { return p.offset(t, 0) })
		for timestamp := recent; timestamp <= slices.Max(times); timestamp += 11 {
			want := start + slices.IndexFunc(times[start:], func(at int64) bool { return at >= timestamp })
			equal(t, fmt.Sprintf("time +%d from offset %d", timestamp-recent, start), p.offset(t, timestamp), int64(want))
		}
		equal(t, "the max timestamp", p.offset(t, maxTimestamp), int64(slices.Index(times, slices.Max(times))))
	}
}

func TestListOffsetsErrors(t *testing.T) {
	eachVersion(t, kmsg.ListOffsets, func(t *testing.T, version int16) {
		p := newPartition(t)
		equal(t, "an unknown partition", p.withIndex(1).listOffset(t, version, latest), listFailure(1, kerr.UnknownTopicOrPartition))
		equal(t, "an unknown topic", p.inUnknownTopic().listOffset(t, version, earliest), listFailure(0, kerr.UnknownTopicOrPartition))

		for epoch, want := range p.epochAnswers() {
			request := p.listRequest(version, latest)
			request.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
			wantCode(t, fmt.Sprint("epoch ", epoch), p.listWith(t, request).ErrorCode, since(version, 4, want, nil))
		}

		twice := p.listRequest(version, latest)
		twice.Topics[0].Partitions = slices.Repeat(twice.Topics[0].Partitions, 2)
		results := only(t, call[*kmsg.ListOffsetsResponse](t, p.leader, twice).Topics).Partitions
		equal(t, "a partition named twice", slices.CompactFunc(results, func(a, b listed) bool { return a.ErrorCode == b.ErrorCode }),
			[]listed{listFailure(0, kerr.InvalidRequest)})
	})
}

type epochEnd = kmsg.OffsetForLeaderEpochResponseTopicPartition

func (p partition) endOfEpoch(t *testing.T, version int16, current, asked int32) epochEnd {
	t.Helper()
	request := &kmsg.OffsetForLeaderEpochRequest{Version: version, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic:      p.topic,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: current, LeaderEpoch: asked}},
	}}}
	return only(t, only(t, call[*kmsg.OffsetForLeaderEpochResponse](t, p.leader, request).Topics).Partitions)
}

func TestOffsetForLeaderEpoch(t *testing.T) {
	eachVersion(t, kmsg.OffsetForLeaderEpoch, func(t *testing.T, version int16) {
		p := newPartition(t)
		undefined := epochEnd{LeaderEpoch: -1, EndOffset: -1}
		equal(t, "an epoch with no writes", p.endOfEpoch(t, version, -1, p.epoch), epochEnd{LeaderEpoch: p.epoch})
		p.append(t, values("a", "b", "c"))
		equal(t, "the current epoch", p.endOfEpoch(t, version, -1, p.epoch), epochEnd{LeaderEpoch: p.epoch, EndOffset: 3})
		equal(t, "a future epoch", p.endOfEpoch(t, version, -1, p.epoch+1), undefined)
		equal(t, "no epoch", p.endOfEpoch(t, version, -1, -1), undefined)
		if p.epoch > 0 {
			equal(t, "an epoch before the first write", p.endOfEpoch(t, version, -1, p.epoch-1), epochEnd{LeaderEpoch: p.epoch - 1})
		}
		for epoch, want := range p.epochAnswers() {
			wantCode(t, fmt.Sprint("current epoch ", epoch), p.endOfEpoch(t, version, epoch, p.epoch).ErrorCode, want)
		}
		undefined.ErrorCode = kerr.UnknownTopicOrPartition.Code
		equal(t, "an unknown topic", p.inUnknownTopic().endOfEpoch(t, version, -1, 0), undefined)
		wantCode(t, "an unknown partition", p.withIndex(1).endOfEpoch(t, version, -1, 0).ErrorCode, kerr.UnknownTopicOrPartition)
	})
}
