//go:build clients

package clients

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// The log has a gap at its start, a thinned batch with a delete horizon, and a segment that ends in an empty batch.
func TestConsumersReadACompactedTopic(t *testing.T) {
	t.Parallel()
	broker, err := harness.Start(harness.Options{Settings: map[string]string{"log.cleaner.backoff.ms": "100", "group.initial.rebalance.delay.ms": "0"}})
	check(t, err)
	t.Cleanup(func() { check(t, broker.Close()) })
	w, topic := newWitness(t, broker.Addr), uniqueName(t)
	// Segments that are days apart are not merged under the default retention.
	_, err = w.admin.CreateTopic(t.Context(), 1, -1, map[string]*string{"cleanup.policy": new("compact,delete"), "segment.ms": new("3600000"), "min.cleanable.dirty.ratio": new("0")}, topic)
	check(t, err)
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr), kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ManualFlushing())
	check(t, err)
	defer producer.Close()
	send := func(daysAgo int, keys ...string) (sent []*kgo.Record) {
		for _, key := range keys {
			record := &kgo.Record{Key: []byte(key), Value: []byte(filler), Timestamp: time.Now().AddDate(0, 0, -daysAgo)}
			if sent = append(sent, record); key == "deleted" {
				record.Value = nil
			}
			producer.Produce(t.Context(), record, nil)
		}
		check(t, producer.Flush(t.Context()))
		return sent
	}
	send(6, "a")
	want := send(6, "a", "b", "deleted", "c", "a")[1:4]
	send(6, "a")
	want = append(want, send(3, "a")...)
	want = append(want, send(0, "d")...)
	eventually(t, func() error { return sameRecords(recordsOf(w.readCount(topic, len(want))), recordsOf(want)) })
	for _, c := range allConsumers() {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			m := c.join(t, broker.Addr, uniqueName(t), topic)
			m.expectRecords(recordsOf(want))
			m.leave()
		})
	}
}
