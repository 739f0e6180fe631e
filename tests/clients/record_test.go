//go:build clients

package clients

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// record is a record as the drivers exchange it. A nil key or value is null.
type record struct {
	Topic     string   `json:"topic"`
	Partition int32    `json:"partition"`
	Offset    int64    `json:"offset"`
	Timestamp int64    `json:"timestamp"`
	Key       *string  `json:"key"`
	Value     *string  `json:"value"`
	Headers   []header `json:"headers"`
}

type header struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func (r record) String() string {
	quote := func(text *string) string {
		if text == nil {
			return "null"
		}
		return strconv.Quote(*text)
	}
	return fmt.Sprintf("%s[%d]@%d time=%d headers=%q key=%s value=%s",
		r.Topic, r.Partition, r.Offset, r.Timestamp, r.Headers, quote(r.Key), quote(r.Value))
}

// filler makes any batch shrink when compressed. Some clients skip the codec otherwise.
var filler = strings.Repeat("sillage ", 40)

// sampleRecords mixes ordinary records with null and empty fields, one record of 100 KB,
// and timestamps that do not rise.
func sampleRecords(label string, count int) []record {
	hourAgo := time.Now().Add(-time.Hour).UnixMilli()
	records := make([]record, count)
	for i := range records {
		r := record{
			Timestamp: hourAgo + int64(i*37%101)*1000,
			Key:       new(fmt.Sprintf("clé-%d", i)),
			Value:     new(fmt.Sprintf("%s %d 船 %s", label, i, filler)),
			Headers:   []header{{"origin", label}, {"número", strconv.Itoa(i)}}[:i%3],
		}
		switch i {
		case 3:
			r.Key = nil
		case 5:
			r.Value = nil
		case 7:
			r.Value = new("")
		case 11:
			r.Value = new(strings.Repeat(filler, 320))
		}
		records[i] = r
	}
	return records
}

// sameRecords fails unless each partition has the wanted records in the order of their offsets.
func sameRecords(got, want []record) error {
	byPartition := func(a, b record) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	}
	got = slices.SortedStableFunc(slices.Values(got), byPartition)
	want = slices.SortedFunc(slices.Values(want), func(a, b record) int {
		return cmp.Or(byPartition(a, b), cmp.Compare(a.Offset, b.Offset))
	})
	for i := range min(len(got), len(want)) {
		if got[i].String() != want[i].String() {
			return fmt.Errorf("record %d of %d:\n got %.250s\nwant %.250s", i, len(want), got[i], want[i])
		}
	}
	return differs("records", len(got), len(want))
}

// write spreads count sample records over the partitions, and returns them as stored.
func (w *witness) write(topic, label string, count int) []record {
	w.t.Helper()
	partitions := len(w.endOffsets(topic))
	records := sampleRecords(label, count)
	sent := make([]*kgo.Record, count)
	for i, r := range records {
		sent[i] = &kgo.Record{
			Topic: topic, Partition: int32(i % partitions), Timestamp: time.UnixMilli(r.Timestamp),
			Key: bytesOf(r.Key), Value: bytesOf(r.Value),
		}
		for _, h := range r.Headers {
			sent[i].Headers = append(sent[i].Headers, kgo.RecordHeader{Key: h.Key, Value: []byte(h.Value)})
		}
	}
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	check(w.t, w.client.ProduceSync(ctx, sent...).FirstErr())
	return recordsOf(sent)
}

// read returns all that the topic holds. Its log must start at offset 0.
func (w *witness) read(topic string) []*kgo.Record {
	w.t.Helper()
	var total int
	for _, end := range w.endOffsets(topic) {
		total += int(end)
	}
	return w.readCount(topic, total)
}

// readCount returns a topic's first records, aborted ones included, once it has that many.
func (w *witness) readCount(topic string, total int) []*kgo.Record {
	w.t.Helper()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(w.addr), kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond))
	check(w.t, err)
	defer consumer.Close()
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	var records []*kgo.Record
	for len(records) < total {
		fetches := consumer.PollFetches(ctx)
		check(w.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func recordsOf(stored []*kgo.Record) []record {
	records := make([]record, len(stored))
	for i, r := range stored {
		records[i] = record{
			Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(),
			Key: textOf(r.Key), Value: textOf(r.Value),
		}
		for _, h := range r.Headers {
			records[i].Headers = append(records[i].Headers, header{h.Key, string(h.Value)})
		}
	}
	return records
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func textOf(data []byte) *string {
	if data == nil {
		return nil
	}
	return new(string(data))
}
