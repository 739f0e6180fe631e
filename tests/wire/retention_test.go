package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const smallSegments = "segment.bytes=1048576" // the least that Kafka allows

var yesterday = time.Now().Add(-24 * time.Hour).UnixMilli()

// segmentOf makes a one-record batch so large that two never share a small segment.
func segmentOf(timestamp int64) batch {
	return batchOf(record{Timestamp: timestamp, Key: []byte("key"), Value: []byte(strings.Repeat("x", 600_000))})
}

func (p partition) awaitStart(t *testing.T, want int64) {
	t.Helper()
	eventually(t, "the log start", want, func() int64 { return p.offset(t, earliest) })
}

// awaitRetentionPass returns once retention has looked at every partition.
func awaitRetentionPass(t *testing.T) {
	t.Helper()
	p := newPartition(t, "retention.ms=1000")
	for end := int64(1); end <= 2; end++ { // the second pass begins after the first has ended
		p.append(t, stamped(yesterday))
		p.awaitStart(t, end)
	}
}

func TestDeleteRecordsMovesTheLogStart(t *testing.T) {
	eachVersion(t, kmsg.DeleteRecords, func(t *testing.T, version int16) {
		p := newPartition(t)
		want := func(what string, p partition, before, lowWatermark int64, err *kerr.Error) {
			t.Helper()
			result := p.deleteRecords(t, version, before)
			wantCode(t, what, result.ErrorCode, err)
			equal(t, what+": low watermark", result.LowWatermark, lowWatermark)
		}
		want("an empty log", p, 0, 0, nil)
		p.append(t, values("a"), values("b", "c"), values("d"))
		want("the middle of a batch", p, 2, 2, nil)
		wantCode(t, "a fetch before the start", p.fetch(t, 1).ErrorCode, kerr.OffsetOutOfRange)
		equal(t, "a fetch at the start", valuesIn(t, p.fetch(t, 2).RecordBatches), "b c d")
		want("backwards", p, 1, 2, nil)
		want("past the end", p, 5, -1, kerr.OffsetOutOfRange)
		want("a negative offset", p, -2, -1, kerr.OffsetOutOfRange)
		want("an unknown partition", p.withIndex(1), 0, -1, kerr.UnknownTopicOrPartition)
		want("an unknown topic", p.inUnknownTopic(), 0, -1, kerr.UnknownTopicOrPartition)
		want("up to the end", p, latest, 4, nil)
		equal(t, "a time when all is deleted", p.offset(t, 0), -1)
		p.wantOffset(t, "the next record", values("e"), 4)
		p.wantValues(t, "e")
	})
}

func TestDeleteRecordsNeedsTheDeletePolicy(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]*kerr.Error{"compact": kerr.PolicyViolation, "compact,delete": nil, "": nil} {
		p := newPartition(t, "cleanup.policy="+policy)
		p.append(t, batchOf(record{Timestamp: recent, Key: []byte("key")}))
		wantCode(t, "policy "+show(policy), p.deleteRecords(t, 2, 1).ErrorCode, want)
	}
}

func TestRetentionByTimeStopsAtTheFirstYoungSegment(t *testing.T) {
	t.Parallel()
	p := newPartition(t, smallSegments, "retention.ms=3600000")
	p.append(t, segmentOf(yesterday), segmentOf(yesterday), segmentOf(recent), segmentOf(yesterday), segmentOf(recent))
	p.awaitStart(t, 2)
	awaitRetentionPass(t)
	equal(t, "batches left", len(p.stored(t)), 3)
	wantCode(t, "a fetch before the start", p.fetch(t, 1).ErrorCode, kerr.OffsetOutOfRange)
}

func TestRetentionByTimeEmptiesAnIdleLog(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "retention.ms=300")
	p.append(t, stamped(time.Now().UnixMilli(), time.Now().UnixMilli()))
	p.awaitStart(t, 2)
	equal(t, "the end", p.offset(t, latest), 2)
	wantCode(t, "a fetch at the end", p.fetch(t, 2).ErrorCode, nil)
	p.wantOffset(t, "the next record", values("next"), 2)
}

func TestRetentionBySizeKeepsAtLeastTheLimit(t *testing.T) {
	t.Parallel()
	p := newPartition(t, smallSegments, "retention.bytes=1500000")
	for range 6 {
		p.append(t, segmentOf(recent))
	}
	p.awaitStart(t, 3)
	awaitRetentionPass(t)
	equal(t, "batches left", len(p.stored(t)), 3)
}

func TestRetentionRollsSegmentsByTheirRecordsTimes(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "segment.ms=60000", "retention.ms=-1")
	p.append(t, stamped(yesterday), values("young"))
	p.configure(t, "retention.ms=3600000")
	p.awaitStart(t, 1)
	p.wantValues(t, "young")
}

func TestRetentionLeavesAloneWhatItShould(t *testing.T) {
	t.Parallel()
	kept := map[string]partition{
		"no time limit":     newPartition(t, smallSegments, "retention.ms=-1"),
		"within the limits": newPartition(t, smallSegments, "retention.bytes=5000000"),
		"only compacted":    newPartition(t, smallSegments, "cleanup.policy=compact", "retention.ms=1", "retention.bytes=1"),
		"no policy":         newPartition(t, smallSegments, "cleanup.policy=", "retention.ms=1", "retention.bytes=1"),
		"appended just now": newPartition(t, smallSegments, "message.timestamp.type=LogAppendTime", "retention.ms=3600000"),
	}
	for _, p := range kept {
		p.append(t, segmentOf(yesterday), segmentOf(yesterday))
	}
	kept["no timestamps"] = newPartition(t, smallSegments, "retention.ms=3600000")
	kept["no timestamps"].append(t, segmentOf(noTimestamp), segmentOf(noTimestamp))
	awaitRetentionPass(t)
	for name, p := range kept {
		equal(t, name+": the log start", p.offset(t, earliest), 0)
	}
}
