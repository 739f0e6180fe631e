package kafka

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// SurveyInterval is how often a Reader asks where its partitions end.
const SurveyInterval = time.Second

// Update is what a Reader has learned, or why it stopped.
type Update struct {
	Batches []Batch
	// SurveyedAt is when the brokers were asked for the batches' ends. It is zero for a fetch, whose age is not known.
	SurveyedAt time.Time
	Err        error
}

// Reader reads the committed records of a fixed set of partitions. It never skips an offset that is gone.
type Reader struct {
	Updates <-chan Update

	conn    *Conn
	client  *kgo.Client
	updates chan Update
	stop    context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	next   map[Partition]int64
	paused map[Partition]bool
}

// Read starts at the offsets, and fetches about fetchBytes at a time from each broker.
func (c *Conn) Read(offsets map[Partition]int64, fetchBytes int) (*Reader, error) {
	starts := map[string]map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		if starts[partition.Topic] == nil {
			starts[partition.Topic] = map[int32]kgo.Offset{}
		}
		starts[partition.Topic][partition.Index] = kgo.NoResetOffset().At(offset)
	}
	client, err := c.newClient(
		kgo.ConsumePartitions(starts), kgo.ConsumeResetOffset(kgo.NoResetOffset()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a partition that ends with a marker is read to its end only after that
		kgo.FetchMaxBytes(int32(fetchBytes)), kgo.FetchMaxPartitionBytes(int32(min(fetchBytes, 1<<20))),
		kgo.FetchMaxWait(500*time.Millisecond), // a resumed partition waits for the fetch that is out
	)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	updates := make(chan Update)
	r := &Reader{Updates: updates, conn: c, client: client, updates: updates, stop: stop, next: maps.Clone(offsets), paused: map[Partition]bool{}}
	r.running.Go(func() { r.poll(ctx) })
	r.running.Go(func() { r.survey(ctx) })
	return r, nil
}

// Close drops what was fetched and not received.
func (r *Reader) Close() {
	r.stop()
	r.running.Wait()
	r.client.Close()
}

// Pause stops or resumes fetching a partition. What was fetched may still come.
func (r *Reader) Pause(partition Partition, paused bool) {
	r.mu.Lock()
	r.paused[partition] = paused
	r.mu.Unlock()
	if which := ByTopic([]Partition{partition}); paused {
		r.client.PauseFetchPartitions(which)
	} else {
		r.client.ResumeFetchPartitions(which)
	}
}

func (r *Reader) poll(ctx context.Context) {
	for ctx.Err() == nil {
		var update Update
		r.client.PollFetches(ctx).EachPartition(func(fetched kgo.FetchTopicPartition) {
			partition := Partition{fetched.Topic, fetched.Partition}
			if fetched.Err != nil {
				update.Err = Failed(fetched.Err, "reading %v", partition)
			}
			if len(fetched.Records) == 0 {
				return
			}
			next := fetched.Records[len(fetched.Records)-1].Offset + 1
			records := slices.DeleteFunc(fetched.Records, func(record *kgo.Record) bool { return record.Attrs.IsControl() })
			update.Batches = append(update.Batches, Batch{Partition: partition, Records: records, Next: next, End: fetched.HighWatermark})
		})
		r.send(ctx, update)
	}
}

func (r *Reader) send(ctx context.Context, update Update) {
	if ctx.Err() != nil {
		return
	}
	select {
	case <-ctx.Done():
		return
	case r.updates <- update:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, batch := range update.Batches {
		r.next[batch.Partition] = max(r.next[batch.Partition], batch.Next)
	}
}

// survey reports the ends of the partitions, since a silent partition and an unreachable one fetch alike.
func (r *Reader) survey(ctx context.Context) {
	var before map[Partition]int64
	for Sleep(ctx, SurveyInterval) == nil {
		r.mu.Lock()
		next, paused := maps.Clone(r.next), maps.Clone(r.paused)
		r.mu.Unlock()
		brief, cancel := context.WithTimeout(ctx, 2*SurveyInterval)
		update := Update{SurveyedAt: time.Now()}
		ends, _ := r.conn.listOffsets(brief, Latest, slices.Collect(maps.Keys(next))) // no news is the report of a failure
		for partition, end := range ends {
			batch := Batch{Partition: partition, From: next[partition], Next: next[partition], End: end}
			if earlier, known := before[partition]; known && earlier == batch.From && batch.From < end && !paused[partition] {
				batch.Next = r.skipGap(brief, partition, batch.From)
			}
			update.Batches = append(update.Batches, batch)
		}
		cancel()
		before = next
		r.send(ctx, update)
	}
}

// skipGap returns the end of the offsets from from on that hold no committed record. The client passes over aborted
// and compacted batches in silence, so nothing else shows that a partition which ends in them has been read.
func (r *Reader) skipGap(ctx context.Context, partition Partition, from int64) int64 {
	for {
		batch, err := r.conn.fetch(ctx, partition, from, 64<<10)
		if err != nil || len(batch.Records) > 0 || batch.Next <= from {
			return from
		}
		from = batch.Next
	}
}
