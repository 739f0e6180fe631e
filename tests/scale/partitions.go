package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	maxResidentMB    = 1000
	topicsPerRequest = 100
)

func partitionsCheck(flags *flag.FlagSet) func(context.Context) (report, error) {
	count := flags.Int("partitions", 100_000, "partitions in all")
	perTopic := flags.Int("per-topic", 100, "partitions of each topic")
	return func(ctx context.Context) (report, error) {
		if *perTopic < 1 || *count < 1 || *count%*perTopic != 0 {
			return nil, fmt.Errorf("-partitions %d must be a positive multiple of -per-topic %d", *count, *perTopic)
		}
		var descriptors, descriptorLimit float64
		c, err := spread("partitions", *count, func(size int) layout { return layout{size / *perTopic, *perTopic, topicsPerRequest} }).run(ctx, *count, func(b *broker) error {
			if err := b.awaitCheckpoint(ctx); err != nil {
				return err
			}
			m, err := b.metrics(ctx, "process_open_fds", "process_max_fds", "go_memstats_next_gc_bytes")
			if err == nil {
				descriptors, descriptorLimit = max(descriptors, m[0]), max(descriptorLimit, m[1])
				log.Printf("Read back every partition, %v after the start. The heap's goal is %.0f MB.", time.Since(b.StartedAt).Round(time.Second), m[2]/megabyte)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		log.Printf("The broker's CPU time was %.1f s, and %.1f s after kill -9.", c.fill.cpu.Seconds(), c.restart.cpu.Seconds())
		return report{
			{"peak resident memory", "MB", 0, float64(c.fill.peakBytes) / megabyte, maxResidentMB},
			{"peak resident memory after kill -9", "MB", 0, float64(c.restart.peakBytes) / megabyte, maxResidentMB},
			{"limit on descriptors", "", 0, descriptorLimit, maxDescriptors},
			{"descriptors open at the end", "", 0, descriptors, maxDescriptors},
		}, nil
	}
}

// awaitCheckpoint waits until the journals hold nothing that a checkpoint lacks, as storing every partition takes memory too.
func (b *broker) awaitCheckpoint(ctx context.Context) error {
	for {
		m, err := b.metrics(ctx, "sillage_journal_uncheckpointed_bytes")
		if err != nil || m[0] == 0 {
			return err
		}
		time.Sleep(2 * time.Second)
	}
}

// layout is a number of topics of the same size, and how many of them one request creates.
type layout struct{ topics, perTopic, perRequest int }

// spread is the job of making topics, writing a record to each partition, and reading them all with one consumer.
func spread(name string, size int, layoutOf func(partitions int) layout) job {
	return job{
		name, size,
		func(ctx context.Context, b *broker, size int) error { return layoutOf(size).fill(ctx, b) },
		func(ctx context.Context, b *broker, size int) error { return layoutOf(size).verify(ctx, b) },
	}
}

// names have a dot and a shared prefix, which make the broker look for a topic that each collides with.
func (l layout) names() (names []string) {
	for n := range l.topics {
		names = append(names, fmt.Sprint("scale.topic-", n))
	}
	return names
}

func valueOf(topic string, partition int32) []byte {
	return fmt.Appendf(nil, "%-100s", fmt.Sprint(topic, "/", partition))
}

func (l layout) fill(ctx context.Context, b *broker) error {
	for names := range slices.Chunk(l.names(), l.perRequest) {
		created, err := b.admin.CreateTopics(ctx, int32(l.perTopic), 1, nil, names...)
		if err := errors.Join(err, created.Error()); err != nil {
			return fmt.Errorf("create topics: %w", err)
		}
	}
	// A client asks about all its topics again as it meets new ones, so one for them all would make the job itself quadratic.
	const topicsPerProducer = 1000
	for names := range slices.Chunk(l.names(), topicsPerProducer) {
		if err := l.write(ctx, b, names); err != nil {
			return err
		}
	}
	return nil
}

func (l layout) write(ctx context.Context, b *broker, topics []string) error {
	var records []*kgo.Record
	for _, topic := range topics {
		for partition := range int32(l.perTopic) {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: valueOf(topic, partition)})
		}
	}
	return b.withClient(func(client *kgo.Client) error {
		return client.ProduceSync(ctx, records...).FirstErr()
	}, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(len(records)))
}

func (l layout) verify(ctx context.Context, b *broker) error {
	return b.consume(ctx, l.topics*l.perTopic, func(record *kgo.Record) bool {
		return record.Offset == 0 && bytes.Equal(record.Value, valueOf(record.Topic, record.Partition))
	}, l.names()...)
}

// consume reads count records from the start of topics, and fails at one that is not as expected.
func (b *broker) consume(ctx context.Context, count int, expected func(*kgo.Record) bool, topics ...string) error {
	return b.withClient(func(client *kgo.Client) error {
		for read := 0; read < count; {
			pollCtx, cancel := context.WithTimeout(ctx, patience)
			fetches := client.PollFetches(pollCtx)
			cancel()
			if err := fetches.Err(); err != nil {
				return fmt.Errorf("read %d of %d records: %w", read, count, err)
			}
			for record := range fetches.RecordsAll() {
				if read++; !expected(record) {
					return fmt.Errorf("offset %d of %s-%d holds %.40q, which was not written there", record.Offset, record.Topic, record.Partition, record.Value)
				}
			}
		}
		return nil
	}, kgo.ConsumeTopics(topics...), kgo.FetchMaxWait(500*time.Millisecond))
}
