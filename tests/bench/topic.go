package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The values repeat, so that making and checking one costs next to nothing. The
// count is prime and above what a batch of 1 KB records holds, so no batch has a repeat.
const distinctValues = 1021

const (
	// Kafka refuses a request that makes more than 10,000 metadata records.
	partitionsPerRequest = 5000
	retryWait            = 10 * time.Millisecond
)

// topic is a topic whose content is known: record n goes to partition n mod
// partitions and has value n, so its place tells what it must hold.
type topic struct {
	brokers     cluster
	name        string
	partitions  int64
	recordBytes int
	values      []byte
	sent        int64
}

func newTopic(brokers cluster, partitions, recordBytes int) *topic {
	t := &topic{
		brokers: brokers, name: "bench-" + rand.Text(), partitions: int64(partitions),
		recordBytes: recordBytes, values: make([]byte, distinctValues*recordBytes),
	}
	_, _ = rand.Read(t.values) // it cannot fail
	return t
}

func createTopic(ctx context.Context, brokers cluster, partitions, recordBytes int) (*topic, error) {
	t := newTopic(brokers, partitions, recordBytes)
	client, err := t.newClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(stallLimit.Milliseconds()))
	_, err = admin.CreateTopic(ctx, int32(min(partitions, partitionsPerRequest)), int16(len(brokers)), nil, t.name)
	for made := partitionsPerRequest; err == nil && made < partitions; made += partitionsPerRequest {
		grown, growErr := admin.UpdatePartitions(ctx, min(partitions, made+partitionsPerRequest), t.name)
		err = cmp.Or(growErr, grown.Error())
	}
	return t, err
}

// newClient retries at once, so that no figure includes the client's own back-off.
func (t *topic) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(t.brokers.addrs()...),
		kgo.MetadataMinAge(retryWait),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryWait }),
		kgo.RequestRetries(int(stallLimit / retryWait)),
		kgo.UnknownTopicRetries(-1),
		kgo.DisableClientMetrics(),
	}, options...)...)
}

func (t *topic) value(n int64) []byte {
	start := int(n%distinctValues) * t.recordBytes
	return t.values[start : start+t.recordBytes]
}

// endOffsets returns how many of the records sent belong in each partition.
func (t *topic) endOffsets() []int64 {
	ends := slices.Repeat([]int64{t.sent / t.partitions}, int(t.partitions))
	for partition := range t.sent % t.partitions {
		ends[partition]++
	}
	return ends
}

// readBack consumes the whole topic, and fails unless it holds exactly what was sent.
func (t *topic) readBack(ctx context.Context) error {
	client, err := t.newClient(kgo.ConsumeTopics(t.name))
	if err != nil {
		return err
	}
	defer client.Close()
	check := t.newChecker()
	for check.remaining > 0 {
		fetches := client.PollFetches(ctx)
		err := fetches.Err()
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if err == nil {
				err = check.partition(p.FetchPartition)
			}
		})
		if err != nil {
			return fmt.Errorf("read back, with %d records to go: %w", check.remaining, err)
		}
	}
	return nil
}

// checker follows one pass over a topic.
type checker struct {
	topic      *topic
	next, ends []int64
	remaining  int64
}

func (t *topic) newChecker() *checker {
	return &checker{topic: t, next: make([]int64, t.partitions), ends: t.endOffsets(), remaining: t.sent}
}

func (c *checker) partition(fetched kgo.FetchPartition) error {
	p := fetched.Partition
	if fetched.HighWatermark != c.ends[p] {
		return fmt.Errorf("partition %d holds %d records, but %d were sent", p, fetched.HighWatermark, c.ends[p])
	}
	for _, r := range fetched.Records {
		if r.Offset != c.next[p] {
			return fmt.Errorf("partition %d gave offset %d in place of %d", p, r.Offset, c.next[p])
		}
		if !bytes.Equal(r.Value, c.topic.value(r.Offset*c.topic.partitions+int64(p))) {
			return fmt.Errorf("partition %d has the wrong value at offset %d", p, r.Offset)
		}
		c.next[p]++
		c.remaining--
	}
	return nil
}
