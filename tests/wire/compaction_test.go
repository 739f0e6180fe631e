package wire

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	deleteHorizonBit = 0x40
	tableSegmentMs   = 120_000
	// helperKey starts the keys of the records that a table writes to roll and to watch the cleaner.
	helperKey = "~"
)

// table is a compacted partition that is cleaned whenever a segment ends.
type table struct {
	partition
	nowMs, rolledMs int64
}

func newTable(t *testing.T, configs ...string) *table {
	t.Helper()
	defaults := []string{"cleanup.policy=compact", "min.cleanable.dirty.ratio=0", fmt.Sprint("segment.ms=", tableSegmentMs)}
	for _, config := range configs {
		name, _, _ := strings.Cut(config, "=")
		defaults = slices.DeleteFunc(defaults, func(other string) bool { return strings.HasPrefix(other, name+"=") })
	}
	nowMs := time.Now().UnixMilli()
	return &table{newPartition(t, append(defaults, configs...)...), nowMs, nowMs}
}

// keyed makes a batch of records written as key=value, or as a bare key for a tombstone.
func keyed(timestamp int64, pairs string) batch {
	var records []record
	for i, pair := range strings.Fields(pairs) {
		key, value, hasValue := strings.Cut(pair, "=")
		records = append(records, record{Offset: int64(i), Timestamp: timestamp, Key: []byte(key)})
		if hasValue {
			records[i].Value = []byte(value)
		}
	}
	return batchOf(records...)
}

func (p *table) put(t *testing.T, batches ...string) {
	t.Helper()
	for _, pairs := range batches {
		p.append(t, keyed(p.nowMs, pairs))
	}
}

// roll starts a segment with one record of the helper's.
func (p *table) roll(t *testing.T) {
	t.Helper()
	p.rolledMs += 2 * tableSegmentMs
	p.append(t, keyed(p.rolledMs, helperKey+"roll=x"))
}

// clean returns once all that has been written has been through a cleaning. It takes three offsets.
func (p *table) clean(t *testing.T) {
	t.Helper()
	first := p.produce(t, keyed(p.nowMs, helperKey+"watch=old "+helperKey+"watch=new")).BaseOffset
	p.roll(t)
	eventually(t, "the record that a cleaning removes is there", false, func() bool {
		return slices.ContainsFunc(recordsIn(t, p.stored(t)...), func(r record) bool { return r.Offset == first })
	})
}

// cleanUntil cleans again and again, as Kafka removes what has expired only on the way to something new.
func (p *table) cleanUntil(t *testing.T, want string) {
	t.Helper()
	for range 5 {
		if p.clean(t); p.layout(t) == want {
			return
		}
	}
	equal(t, "the batches", p.layout(t), want)
}

// layout shows each batch but the helper's as its base offset, and its records or its marker.
func (p *table) layout(t *testing.T) string {
	t.Helper()
	var batches []string
	for _, b := range p.stored(t) {
		var parts []string
		for _, r := range recordsIn(t, b) {
			if b.Attributes&controlBit != 0 {
				r.Key, r.Value = []byte([]string{"abort", "commit"}[r.Key[3]]), nil
			}
			parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%s", r.Key, r.Value), "="))
		}
		// A segment that ended in a batch of the helper's may keep it, empty.
		helpers := len(parts) > 0 && strings.HasPrefix(parts[0], helperKey) || len(parts) == 0 && b.ProducerID < 0
		if !helpers {
			batches = append(batches, fmt.Sprintf("%d%v", b.FirstOffset, parts))
		}
	}
	return strings.Join(batches, " ")
}

func TestCompactionKeepsTheLastRecordOfEachKeyAtItsOffset(t *testing.T) {
	t.Parallel()
	p := newTable(t)
	p.put(t, "a=1", "b=1 c=1 d=1", "a=2", "b=2 d=2")
	p.clean(t)
	p.put(t, "a=3", "a=4")
	equal(t, "the batches", p.layout(t), "1[c=1] 4[a=2] 5[b=2 d=2] 10[a=3] 11[a=4]")
	equal(t, "the log start", p.offset(t, earliest), 0)
	first := parseBatches(t, p.fetch(t, 0).RecordBatches)[0]
	equal(t, "the offsets of a thinned batch", []int64{first.FirstOffset, int64(first.LastOffsetDelta), recordsIn(t, first)[0].Offset}, []int64{1, 2, 2})
	equal(t, "the first offset by time", p.offset(t, p.nowMs), 2)
	p.clean(t)
	equal(t, "the batches", p.layout(t), "1[c=1] 5[b=2 d=2] 11[a=4]")
}

func TestCompactionKeepsEachCodecAndAllOfARecord(t *testing.T) {
	t.Parallel()
	p := newTable(t)
	var want []record
	var wantCodecs []int16
	for name, c := range codecs {
		base, key := int64(len(wantCodecs)*3), []byte(name)
		kept := []record{
			{Offset: 1, Timestamp: p.nowMs - 7, Key: key, Value: []byte{}, Headers: []kmsg.Header{{Key: "h", Value: []byte("v")}, {Key: "null"}}},
			{Offset: 2, Timestamp: p.nowMs - 9, Key: append([]byte("deleted "), key...)},
		}
		p.append(t, batchOf(record{Timestamp: p.nowMs, Key: key, Value: []byte("old")}, kept[0], kept[1]).compressed(c))
		kept[0].Offset, kept[1].Offset = base+1, base+2
		want, wantCodecs = append(want, kept...), append(wantCodecs, c.id)
	}
	p.clean(t)
	stored := p.stored(t)[:len(codecs)]
	equal(t, "the records", recordsIn(t, stored...), want)
	for i, b := range stored {
		equal(t, "the attributes", b.Attributes, wantCodecs[i]|deleteHorizonBit)
		equal(t, "the latest time", b.MaxTimestamp, p.nowMs-7)
	}
}

func TestCompactionKeepsATombstoneUntilItsHorizon(t *testing.T) {
	t.Parallel()
	const hourMs = 3_600_000
	p := newTable(t, fmt.Sprint("delete.retention.ms=", hourMs))
	p.put(t, "a=1 b=1", "a")
	p.clean(t)
	horizonMs := p.stored(t)[1].FirstTimestamp
	if horizonMs < p.nowMs+hourMs || horizonMs > time.Now().UnixMilli()+hourMs {
		t.Errorf("the horizon is %d ms after the test began", horizonMs-p.nowMs)
	}
	// A horizon that is set does not follow the config.
	p.configure(t, "delete.retention.ms=0")
	p.put(t, "b c=1")
	p.cleanUntil(t, "2[a] 6[c=1]")
	equal(t, "the horizon", p.stored(t)[0].FirstTimestamp, horizonMs)
}

func TestCompactionKeepsTheLastBatchOfAProducer(t *testing.T) {
	t.Parallel()
	p, id := newTable(t), newProducerID(t)
	last := keyed(p.nowMs, "a=2 a=3").from(id, 0, 1).compressed(codecs["gzip"])
	p.append(t, keyed(p.nowMs, "a=1").from(id, 0, 0), last, keyed(p.nowMs, "a=4"))
	p.clean(t)
	equal(t, "the batches", p.layout(t), "1[] 3[a=4]")
	empty := p.stored(t)[0]
	equal(t, "the empty batch", []int64{int64(empty.Attributes), empty.ProducerID, int64(empty.FirstSequence), int64(empty.LastOffsetDelta), empty.FirstTimestamp, empty.MaxTimestamp},
		[]int64{0, id, 1, 1, noTimestamp, p.nowMs})
	p.wantOffset(t, "a retry", last, 1)
	p.wantOffset(t, "the next batch", keyed(p.nowMs, "b=1").from(id, 0, 3), 7)
}

func TestCompactionDropsRecordsFromBeforeKeysWereRequired(t *testing.T) {
	t.Parallel()
	p := newTable(t, "cleanup.policy=delete")
	p.append(t, stamped(p.nowMs), keyed(p.nowMs, "a=1"))
	p.configure(t, "cleanup.policy=compact")
	p.clean(t)
	equal(t, "the batches", p.layout(t), "1[a=1]")
}

func TestCompactionLeavesAloneWhatItShould(t *testing.T) {
	t.Parallel()
	kept := map[string]*table{
		"not compacted":   newTable(t, "cleanup.policy=delete"),
		"too young":       newTable(t, "min.compaction.lag.ms=3600000"),
		"under the ratio": newTable(t, "min.cleanable.dirty.ratio=1"),
	}
	for _, p := range kept {
		p.put(t, "a=1 a=2")
		p.roll(t)
	}
	witness := newTable(t)
	witness.clean(t)
	witness.clean(t)
	for name, p := range kept {
		equal(t, name, p.layout(t), "0[a=1 a=2]")
	}
	kept["too young"].configure(t, "min.compaction.lag.ms=1")
	kept["under the ratio"].configure(t, "max.compaction.lag.ms=1")
	for _, name := range []string{"too young", "under the ratio"} {
		eventually(t, "no longer "+name, "0[a=2]", func() string { return kept[name].layout(t) })
	}
}

func TestMaxCompactionLagReachesTheLastSegment(t *testing.T) {
	t.Parallel()
	p := newTable(t, "max.compaction.lag.ms=100", "min.cleanable.dirty.ratio=1")
	p.put(t, "a=1 a=2")
	if !eagerCompaction.applies(t) {
		p.append(t, keyed(p.nowMs+101, helperKey+"=x"))
	}
	eventually(t, "the batches", "0[a=2]", func() string { return p.layout(t) })
}

func TestCompactionWithRetentionAndDeleteRecords(t *testing.T) {
	t.Parallel()
	p := newTable(t, "cleanup.policy=compact,delete", "retention.ms=-1")
	p.nowMs = yesterday
	p.put(t, "a=1", "b=1", "c=1", "b=2")
	p.clean(t)
	p.trim(t, 1)
	equal(t, "from a start in a gap", p.layout(t), "2[c=1] 3[b=2]")
	p.configure(t, "retention.ms=3600000")
	p.awaitStart(t, 6)
}

// transactor writes batches of key=value pairs to a table, in transactions.
type transactor struct{ *kgo.Client }

func (p *table) newTransactor(t *testing.T) transactor {
	return transactor{newClient(t, kgo.TransactionalID(uniqueName(t)), kgo.DefaultProduceTopic(p.topic), kgo.TransactionTimeout(2*patience))}
}

func (w transactor) begin(t *testing.T, key, value string) {
	t.Helper()
	must(t, w.BeginTransaction())
	must(t, w.ProduceSync(patientContext(t), kgo.KeyStringRecord(key, value)).FirstErr())
}

func (w transactor) end(t *testing.T, p *table, commit kgo.TransactionEndTry) {
	t.Helper()
	end := p.offset(t, latest)
	must(t, w.EndTransaction(patientContext(t), commit))
	eventually(t, "the end after the marker", end+1, func() int64 { return p.offset(t, latest) })
}

func TestCompactionOfTransactions(t *testing.T) {
	t.Parallel()
	p := newTable(t, "delete.retention.ms=0")
	writer := p.newTransactor(t)
	p.put(t, "a=1")
	for _, step := range []struct {
		key, value string
		commit     kgo.TransactionEndTry
	}{{"a", "aborted", kgo.TryAbort}, {"b", "replaced", kgo.TryCommit}, {"b", "kept", kgo.TryCommit}} {
		writer.begin(t, step.key, step.value)
		writer.end(t, p, step.commit)
	}
	p.cleanUntil(t, "0[a=1] 5[b=kept] 6[commit]")
	request := fetchRequest(newest(kmsg.Fetch), p.at(0))
	request.IsolationLevel = 1
	equal(t, "aborted transactions", len(p.fetchWith(t, request).AbortedTransactions), 0)
}

func TestCompactionStopsAtAnOpenTransaction(t *testing.T) {
	t.Parallel()
	p, witness := newTable(t), newTable(t)
	writer := p.newTransactor(t)
	p.put(t, "a=1 a=2")
	p.roll(t)
	writer.begin(t, "a", "open")
	p.put(t, "b=1 b=2")
	p.roll(t)
	eventually(t, "the batches", "0[a=2] 3[a=open] 4[b=1 b=2]", func() string { return p.layout(t) })
	witness.clean(t)
	witness.clean(t)
	equal(t, "the batches", p.layout(t), "0[a=2] 3[a=open] 4[b=1 b=2]")
	writer.end(t, p, kgo.TryCommit)
	p.clean(t)
	equal(t, "the batches", p.layout(t), "3[a=open] 4[b=2] 7[commit]")
}

func TestCompactionOfASegmentThatEndsInAnAbortedBatch(t *testing.T) {
	t.Parallel()
	p := newTable(t)
	writer := p.newTransactor(t)
	p.put(t, "a=1")
	writer.begin(t, "a", "aborted")
	p.roll(t)
	must(t, writer.ProduceSync(patientContext(t), kgo.KeyStringRecord("b", "aborted")).FirstErr())
	writer.end(t, p, kgo.TryAbort)
	want := "0[a=1] 3[b=aborted] 4[abort]"
	if emptyLastBatches.applies(t) {
		want = "0[a=1] 1[] 3[b=aborted] 4[abort]"
	}
	eventually(t, "the batches", want, func() string { return p.layout(t) })
	records := consume(t, newClient(t, kgo.ConsumeTopics(p.topic), kgo.FetchIsolationLevel(kgo.ReadCommitted())), 2)
	equal(t, "the offsets that a consumer reads", []int64{records[0].Offset, records[1].Offset}, []int64{0, 2})
}

// Were the batch gone, a consumer would never reach the end of the log.
func TestCompactionKeepsTheBatchOfAMarkerThatEndsTheLog(t *testing.T) {
	t.Parallel()
	p := newTable(t, "delete.retention.ms=0")
	writer := p.newTransactor(t)
	writer.begin(t, "a", "aborted")
	writer.end(t, p, kgo.TryAbort)
	want := "1[abort]"
	if eagerCompaction.applies(t) {
		p.configure(t, "max.compaction.lag.ms=1")
		want = "1[]"
	} else {
		p.roll(t)
	}
	eventually(t, "the batches", want, func() string { return p.layout(t) })
	equal(t, "the kind of the batch", p.stored(t)[0].Attributes&(controlBit|transactionalBit), controlBit|transactionalBit)
}
