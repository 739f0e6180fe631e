package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// Kafka refuses a request that makes more than 10,000 metadata records.
	partitionsPerRequest = 5000
	retryWait            = 10 * time.Millisecond

	// A key is a producer's number, above that of its record.
	keyBytes     = 8
	sequenceBits = 48
)

// shape is a topic's settings and those of its producers.
type shape struct {
	partitions int
	configs    map[string]*string
	values     func() values

	producers int // above one, records have keys
	window    int // records that each producer may have unacknowledged
	linger    time.Duration
	codec     kgo.CompressionCodec
}

// topic is a topic whose content is known. A producer's record n has value n. It goes to
// partition n mod partitions or, if it has a key, to the one that the key hashes to.
type topic struct {
	shape     shape
	brokers   cluster
	name      string
	values    values
	producers []*producer
	checker   *checker // how far the topic has been read back
}

func newTopic(brokers cluster, s shape) *topic {
	t := &topic{shape: s, brokers: brokers, name: "bench-" + rand.Text(), values: s.values()}
	for number := range max(1, s.producers) {
		t.producers = append(t.producers, &producer{topic: t, number: uint64(number)})
	}
	t.checker = t.newChecker()
	return t
}

func createTopic(ctx context.Context, brokers cluster, s shape) (*topic, error) {
	t := newTopic(brokers, s)
	return t, brokers.administer(func(admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, int32(min(s.partitions, partitionsPerRequest)), int16(len(brokers)), s.configs, t.name)
		for made := partitionsPerRequest; err == nil && made < s.partitions; made += partitionsPerRequest {
			grown, growErr := admin.UpdatePartitions(ctx, min(s.partitions, made+partitionsPerRequest), t.name)
			err = cmp.Or(growErr, grown.Error())
		}
		return err
	})
}

// setFlushing has Kafka sync every batch of the topic, or go back to its default.
func (t *topic) setFlushing(ctx context.Context, on bool) error {
	change := kadm.AlterConfig{Op: kadm.DeleteConfig, Name: "flush.messages"}
	if on {
		change.Op, change.Value = kadm.SetConfig, new("1")
	}
	return t.brokers.administer(func(admin *kadm.Client) error {
		altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{change}, t.name)
		if err == nil {
			_, err = altered.On(t.name, func(r *kadm.AlterConfigsResponse) error { return r.Err })
		}
		return err
	})
}

// offsets returns an offset of each partition, as a method of kadm.Client lists it.
func (t *topic) offsets(ctx context.Context, list func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)) ([]int64, error) {
	offsets := make([]int64, t.shape.partitions)
	return offsets, t.brokers.administer(func(admin *kadm.Client) error {
		listed, err := list(admin, ctx, t.name)
		if err = cmp.Or(err, listed.Error()); err == nil {
			listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
		}
		return err
	})
}

func (t *topic) keyed() bool { return len(t.producers) > 1 }

// partitionOf takes a key as a number. With one producer, that is the number of the record.
func (t *topic) partitionOf(key uint64) int32 {
	if t.keyed() {
		key = (key ^ key>>31) * 0x9e3779b97f4a7c15
		key = (key ^ key>>29) * 0xbf58476d1ce4e5b9 >> 32
	}
	return int32(key % uint64(t.shape.partitions))
}

func splitKey(key []byte) (whole, producer uint64, n int64) {
	whole = binary.BigEndian.Uint64(key)
	return whole, whole >> sequenceBits, int64(whole & (1<<sequenceBits - 1))
}

// sent returns the records, and the bytes of their values, that all producers have sent.
func (t *topic) sent() (records, bytes int64) {
	for _, p := range t.producers {
		records, bytes = records+p.sent, bytes+p.sentBytes
	}
	return records, bytes
}
