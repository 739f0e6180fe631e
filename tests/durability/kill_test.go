// Package durability_test kills the real binary under load and checks what it kept.
package durability_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

var rounds = flag.Int("rounds", 6, "how many times to kill the broker")

const (
	topic      = "ledger"
	partitions = 4
	producers  = 3
)

type position struct {
	partition int32
	offset    int64
}

// identity tells records apart: the key is unique, and the checksum covers the value.
type identity struct {
	producer, number, checksum uint32
}

func identify(record *kgo.Record) identity {
	return identity{binary.BigEndian.Uint32(record.Key), binary.BigEndian.Uint32(record.Key[4:]), crc32.ChecksumIEEE(record.Value)}
}

// ledger holds what one kind of client was told.
type ledger struct {
	mu      sync.Mutex
	records map[position]identity
	problem error
}

func newLedger() *ledger { return &ledger{records: map[position]identity{}} }

func (l *ledger) note(record *kgo.Record, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		at := position{record.Partition, record.Offset}
		if _, taken := l.records[at]; taken {
			err = fmt.Errorf("two records at %+v", at)
		}
		l.records[at] = identify(record)
	}
	if l.problem == nil {
		l.problem = err
	}
}

func (l *ledger) count(t *testing.T) int {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	check(t, l.problem)
	return len(l.records)
}

func (l *ledger) await(ctx context.Context, t *testing.T, count int) {
	t.Helper()
	for l.count(t) < count {
		select {
		case <-ctx.Done():
			t.Fatalf("stuck at %d of %d records", l.count(t), count)
		case <-time.After(time.Millisecond):
		}
	}
}

var check = expect.NoError

func connect(t *testing.T, broker *harness.Broker, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options,
		kgo.AlwaysRetryEOF(), // Or a kill before a connection's first answer is taken for a missing login.
		kgo.SeedBrokers(broker.Addr),
		kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
	)...)
	check(t, err)
	t.Cleanup(client.Close)
	return client
}

// produce keeps the client's buffer full until load ends, and then waits for every answer.
func produce(ctx, load context.Context, client *kgo.Client, producer uint32, acknowledged *ledger) {
	source := rand.NewChaCha8([32]byte{byte(producer)})
	random := rand.New(source)
	for number := uint32(0); load.Err() == nil; number++ {
		value := make([]byte, random.IntN(2000))
		_, _ = source.Read(value)
		key := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, producer), number)
		client.Produce(ctx, &kgo.Record{Topic: topic, Partition: random.Int32N(partitions), Key: key, Value: value}, acknowledged.note)
	}
	if err := client.Flush(ctx); err != nil {
		acknowledged.note(nil, err)
	}
}

// follow reads the topic from its start until the test ends.
func follow(t *testing.T, broker *harness.Broker) *ledger {
	client := connect(t, broker, kgo.ConsumeTopics(topic), kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()))
	read := newLedger()
	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	following.Go(func() {
		for t.Context().Err() == nil {
			fetches := client.PollFetches(t.Context())
			fetches.EachRecord(func(record *kgo.Record) { read.note(record, nil) })
			if err := fetches.Err(); err != nil && t.Context().Err() == nil {
				t.Log("the consumer goes on after:", err)
			}
		}
	})
	return read
}

func TestKillUnderLoadLosesAndDuplicatesNothing(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Duration(*rounds)*10*time.Second)
	defer cancel()
	broker, err := harness.Start(harness.Options{})
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(broker.Log())
		}
		check(t, broker.Close())
	})
	admin := kadm.NewClient(connect(t, broker))
	_, err = admin.CreateTopic(ctx, partitions, 1, map[string]*string{"segment.bytes": new("1048576")}, topic)
	check(t, err)

	acknowledged, readLive := newLedger(), follow(t, broker)
	load, endLoad := context.WithCancel(ctx)
	defer endLoad()
	var producing sync.WaitGroup
	for producer := range uint32(producers) {
		client := connect(t, broker, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(16<<10),
			kgo.MaxBufferedRecords(500), kgo.StopProducerOnDataLossDetected())
		producing.Go(func() { produce(ctx, load, client, producer, acknowledged) })
	}

	random := rand.New(rand.NewPCG(1, 0))
	for range *rounds {
		acknowledged.await(ctx, t, acknowledged.count(t)+2000+random.IntN(15000))
		check(t, broker.Kill())
		check(t, broker.Restart())
	}
	endLoad()
	producing.Wait()
	total := acknowledged.count(t)
	readLive.await(ctx, t, total)

	check(t, broker.Kill())
	check(t, broker.Restart())
	readAfter := follow(t, broker)
	readAfter.await(ctx, t, total)
	ends, err := admin.ListEndOffsets(ctx, topic)
	check(t, err)
	check(t, ends.Error())

	// Every record was acknowledged in the end, so the log must be the acknowledgements and no more.
	stored := 0
	ends.Each(func(end kadm.ListedOffset) {
		var next [producers]uint32
		for offset := range end.Offset {
			at := position{end.Partition, offset}
			want, ok := acknowledged.records[at]
			if live, after := readLive.records[at], readAfter.records[at]; !ok || live != want || after != want {
				t.Fatalf("at %+v: acknowledged %+v (%t), read live %+v, read after the last kill %+v", at, want, ok, live, after)
			}
			if want.number < next[want.producer] {
				t.Fatalf("at %+v: %+v is out of order", at, want)
			}
			next[want.producer] = want.number + 1
			stored++
		}
	})
	if stored != total {
		t.Fatalf("%d records are stored and %d were acknowledged", stored, total)
	}
	t.Logf("%d records came through %d kills", total, *rounds+1)
}
