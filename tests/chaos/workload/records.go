package workload

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

// hotKeys are written so often that compaction has work, and coldKeys so seldom that it must keep old records.
const hotKeys, coldKeys = 4, 60

// newRecord makes a record that no other is like. Its id is in a header, so that a tombstone has one too.
func (a *actor) newRecord(p history.Partition) *kgo.Record {
	a.records++
	id := fmt.Sprintf("%s-%d", a.name, a.records)
	record := &kgo.Record{
		Topic: p.Topic, Partition: p.Index, Key: fmt.Appendf(nil, "k%d", a.random.IntN(pick(a, []int{hotKeys, coldKeys}))),
		Value: []byte(strings.Repeat(id, 1+a.random.IntN(4))), Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}},
	}
	if p.Topic == compacted.Name && a.oneIn(6) {
		record.Value = nil
	}
	return record
}

func contentOf(record *kgo.Record) history.Record {
	if record.Attrs.IsControl() {
		return history.Record{ID: fmt.Sprintf("marker %x of producer %d, epoch %d", record.Key, record.ProducerID, record.ProducerEpoch), Marker: true}
	}
	content := history.Record{Key: string(record.Key), Checksum: crc32.ChecksumIEEE(record.Value), Tombstone: record.Value == nil}
	for _, header := range record.Headers {
		content.ID += string(header.Value)
	}
	return content
}

func entriesOf(records []*kgo.Record) []history.Entry {
	entries := make([]history.Entry, len(records))
	for i, record := range records {
		entries[i] = history.Entry{Offset: record.Offset, Record: contentOf(record)}
	}
	return entries
}

// noteWrite enters a record in the history, before it is sent.
func (a *actor) noteWrite(record *kgo.Record, transaction string) *history.Write {
	w := &history.Write{
		Record: contentOf(record), Producer: a.name, Partition: history.Partition{Topic: record.Topic, Index: record.Partition},
		Transaction: transaction, Outcome: history.Unknown, Span: history.Span{Began: a.now()},
	}
	a.locked(func() { a.history.Writes = append(a.history.Writes, w) })
	return w
}

// settle notes an answer to a write. Once it is acknowledged, only further acknowledgements tell anything.
func (a *actor) settle(w *history.Write, offset int64, r result) {
	a.locked(func() {
		if w.Outcome != history.OK {
			w.Outcome, w.Ended, w.Error = r.outcome(), a.now(), errorText(r.err)
		}
		if r.err == nil {
			w.Offsets = append(w.Offsets, offset)
		}
	})
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// A session is a producer id and epoch, with the next sequence number for each partition.
type session struct {
	transactionalID *string
	id              int64
	epoch           int16
	sequences       map[history.Partition]int32
}

func newSession(transactionalID *string, id int64, epoch int16) *session {
	return &session{transactionalID: transactionalID, id: id, epoch: epoch, sequences: map[history.Partition]int32{}}
}

// encode returns the session's next batch for the records' partition.
func (s *session) encode(p history.Partition, records []*kgo.Record) []byte {
	const (
		transactionalBit                  = 0x10
		lengthAt, checksumAt, checkedFrom = 8, 17, 21
	)
	count, nowMs := int32(len(records)), time.Now().UnixMilli()
	batch := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: count - 1, FirstTimestamp: nowMs, MaxTimestamp: nowMs,
		ProducerID: s.id, ProducerEpoch: s.epoch, FirstSequence: s.sequences[p], NumRecords: count,
	}
	s.sequences[p] += count
	if s.transactionalID != nil {
		batch.Attributes = transactionalBit
	}
	for i, r := range records {
		record := kmsg.Record{OffsetDelta: int32(i), Key: r.Key, Value: r.Value, Headers: []kmsg.Header{kmsg.Header(r.Headers[0])}}
		record.Length = int32(len(record.AppendTo(nil)) - 1) // A length of 0 takes one byte.
		batch.Records = record.AppendTo(batch.Records)
	}
	encoded := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(encoded[lengthAt:], uint32(len(encoded)-lengthAt-4))
	binary.BigEndian.PutUint32(encoded[checksumAt:], crc32.Checksum(encoded[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded
}
