package kafka

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// MaxBatchBytes is the largest batch that is written, and the max.message.bytes of a job's own topics.
const MaxBatchBytes = 8 << 20

// defaultBatchBytes is what a topic with Kafka's default configs takes.
const defaultBatchBytes = 1_000_012

// WriterConfig is what a Writer needs.
type WriterConfig struct {
	// Internal has the topics whose records name their partition. The others go by Kafka's hash of their key.
	Internal map[string]bool
	// Limits has the max.message.bytes of other topics, where it is known.
	Limits map[string]int
	Linger time.Duration
}

func (c WriterConfig) batchBytes(topic string) int32 {
	if c.Internal[topic] {
		return MaxBatchBytes
	}
	return int32(min(max(cmp.Or(c.Limits[topic], defaultBatchBytes), 512), MaxBatchBytes))
}

// ForTopic implements kgo.Partitioner.
func (c WriterConfig) ForTopic(topic string) kgo.TopicPartitioner {
	if c.Internal[topic] {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(topic)
}

// Writer produces records from any number of goroutines. After a failure it is of no more use.
type Writer struct {
	config  WriterConfig
	client  *kgo.Client
	settle  func(*kgo.Record, error) // made once, as a method value allocates
	failure atomic.Pointer[error]
}

// NewWriter returns a Writer with no transactions.
func (c *Conn) NewWriter(config WriterConfig) (*Writer, error) { return c.newWriter(config) }

func (c *Conn) newWriter(config WriterConfig, options ...kgo.Opt) (*Writer, error) {
	client, err := c.newClient(append(options,
		kgo.RecordPartitioner(config), kgo.ProducerBatchMaxBytesFn(config.batchBytes), kgo.ProducerLinger(config.Linger),
		kgo.UnknownTopicRetries(20))...)
	if err != nil {
		return nil, err
	}
	w := &Writer{config: config, client: client}
	w.settle = func(record *kgo.Record, err error) {
		if err != nil && w.failure.Load() == nil {
			failure := w.explain(record, err)
			w.failure.CompareAndSwap(nil, &failure)
		}
	}
	return w, nil
}

func (w *Writer) explain(record *kgo.Record, err error) error {
	if errors.Is(err, kerr.MessageTooLarge) {
		return Failed(err, "a record of %d bytes with the key %.200q is too large for topic %s, which takes %d",
			len(record.Key)+len(record.Value), record.Key, record.Topic, w.config.batchBytes(record.Topic))
	}
	return Failed(err, "writing to topic %s", record.Topic)
}

// Write queues a record, and blocks while the queue is full. Flush reports what became of it.
func (w *Writer) Write(ctx context.Context, record *kgo.Record) {
	w.client.Produce(ctx, record, w.settle)
}

// Flush waits until the brokers have every record, each of which then has its Offset.
func (w *Writer) Flush(ctx context.Context) error {
	err := w.client.Flush(ctx)
	if failure := w.failure.Load(); failure != nil {
		return *failure
	}
	return Failed(err, "writing records")
}

// Failed says that Flush would fail.
func (w *Writer) Failed() bool { return w.failure.Load() != nil }

// Close drops the records that are queued.
func (w *Writer) Close() { w.client.Close() }
