package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// checker follows one pass over a topic.
type checker struct {
	topic          *topic
	next           []int64   // the offset, for each partition
	least          [][]int64 // the lowest record number that may come, for each partition and producer
	records, bytes int64
}

func (t *topic) newChecker() *checker {
	c := &checker{topic: t, next: make([]int64, t.shape.partitions)}
	for range t.shape.partitions {
		c.least = append(c.least, make([]int64, len(t.producers)))
	}
	return c
}

// record checks the next record of a partition, and returns its number. Keyed records that were all
// sent, are each in order and add up to the number sent, are every record exactly once.
func (c *checker) record(r *kgo.Record) (n int64, err error) {
	t, p := c.topic, r.Partition
	if r.Offset != c.next[p] {
		return 0, fmt.Errorf("partition %d gave offset %d in place of %d", p, r.Offset, c.next[p])
	}
	n = r.Offset*int64(t.shape.partitions) + int64(p)
	if t.keyed() {
		if n, err = c.key(r); err != nil {
			return 0, err
		}
	}
	if !bytes.Equal(r.Value, t.values.at(n)) {
		return 0, fmt.Errorf("partition %d has the wrong value at offset %d", p, r.Offset)
	}
	c.next[p]++
	c.records, c.bytes = c.records+1, c.bytes+int64(len(r.Value))
	return n, nil
}

func (c *checker) key(r *kgo.Record) (int64, error) {
	t, p := c.topic, r.Partition
	if len(r.Key) != keyBytes {
		return 0, fmt.Errorf("partition %d has a key of %d bytes at offset %d", p, len(r.Key), r.Offset)
	}
	key, producer, n := splitKey(r.Key)
	if producer >= uint64(len(t.producers)) || n >= t.producers[producer].sent || t.partitionOf(key) != p {
		return 0, fmt.Errorf("partition %d has a key at offset %d that was not sent to it", p, r.Offset)
	}
	if n < c.least[p][producer] {
		return 0, fmt.Errorf("partition %d has a repeated or overtaken record at offset %d", p, r.Offset)
	}
	c.least[p][producer] = n + 1
	return n, nil
}

// readBack reads what has not been read yet, and fails unless the topic holds exactly what was sent.
func (c *checker) readBack(ctx context.Context) error {
	sent, _ := c.topic.sent()
	ends, err := c.topic.offsets(ctx, (*kadm.Client).ListEndOffsets)
	if err != nil {
		return fmt.Errorf("list the end offsets: %w", err)
	}
	if held := total(ends); held != sent {
		return fmt.Errorf("the topic holds %d records, but %d were sent", held, sent)
	}
	reader, err := c.newConsumer()
	if err != nil {
		return err
	}
	defer reader.client.Close()
	return reader.readUpTo(ctx, sent, nil)
}

// readFor reads for a time, or to the topic's end, and returns how long that took.
func (c *checker) readFor(ctx context.Context, limit time.Duration) (elapsed time.Duration, _ error) {
	start := time.Now()
	reader, err := c.newConsumer()
	if err != nil {
		return 0, err
	}
	defer reader.client.Close()
	for sent, _ := c.topic.sent(); err == nil && c.records < sent && elapsed < limit; elapsed = time.Since(start) {
		err = reader.readUpTo(ctx, c.records+1, nil)
	}
	return elapsed, err
}

func (c *checker) skipToEnd(ctx context.Context) (err error) {
	c.next, err = c.topic.offsets(ctx, (*kadm.Client).ListEndOffsets)
	c.records = total(c.next)
	return err
}

// consumer reads a topic outside any group, from where its checker is.
type consumer struct {
	client  *kgo.Client
	checker *checker
}

func (c *checker) newConsumer() (*consumer, error) {
	from := map[int32]kgo.Offset{}
	for partition, offset := range c.next {
		from[int32(partition)] = kgo.NewOffset().At(offset)
	}
	client, err := c.topic.brokers.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic.name: from}),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.WithPools(&recycled))
	return &consumer{client, c}, err
}

// readUpTo checks records until it has had at least that many in all. It gives the number of each to seen, unless that is nil.
func (c *consumer) readUpTo(ctx context.Context, records int64, seen func(n int64, arrived time.Time)) error {
	for c.checker.records < records {
		if err := c.poll(ctx, seen); err != nil {
			return fmt.Errorf("read, with %d records to go: %w", records-c.checker.records, err)
		}
	}
	return nil
}

func (c *consumer) poll(ctx context.Context, seen func(int64, time.Time)) error {
	fetches := c.client.PollFetches(ctx)
	arrived := time.Now()
	if err := fetches.Err(); err != nil {
		return err
	}
	for r := range fetches.RecordsAll() {
		n, err := c.checker.record(r)
		if err != nil {
			return err
		}
		if r.Recycle(); seen != nil {
			seen(n, arrived)
		}
	}
	return nil
}

// recordPools spares franz-go two allocations for each fetched batch, of over 100 bytes a record.
type recordPools struct{ records, wire sync.Pool }

var recycled recordPools

func (p *recordPools) GetRecords(n int) []kgo.Record     { return reuse[kgo.Record](&p.records, n) }
func (p *recordPools) PutRecords(records []kgo.Record)   { p.records.Put(&records) }
func (p *recordPools) GetKRecords(n int) []kmsg.Record   { return reuse[kmsg.Record](&p.wire, n) }
func (p *recordPools) PutKRecords(records []kmsg.Record) { p.wire.Put(&records) }

func reuse[T any](pool *sync.Pool, n int) []T {
	if spare, ok := pool.Get().(*[]T); ok {
		return slices.Grow((*spare)[:0], n)[:n]
	}
	return make([]T, n)
}
