package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	topic        = "ledger"
	partitions   = 6
	group        = "auditors"
	groupMembers = 2
	offsetsTopic = "__consumer_offsets"

	// Each partition gets a record every sendInterval, unless maxUnacknowledged of its records wait.
	sendInterval      = 40 * time.Millisecond
	maxUnacknowledged = 200
	usualRecordBytes  = 100
	watchInterval     = 250 * time.Millisecond
	// stallTimeout is how soon the clients give up on a silent broker, and ask another.
	stallTimeout = 3 * time.Second
)

func now() int64 { return time.Now().UnixMilli() }

// workload is an idempotent producer and a consumer group that note all they are told.
type workload struct {
	cluster  *cluster
	producer *kgo.Client
	members  []*kgo.Client
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu          sync.Mutex
	recordBytes int // 0 holds the producer back
	sent        [partitions]int
	committed   [partitions]int64
	histories   [partitions]history
	// broken holds the errors that no fault excuses; hiccups the others that reached the application.
	broken, hiccups []error
}

// startWorkload creates the topic, with the default number of replicas, and returns once records flow.
func (c *cluster) startWorkload() *workload {
	c.t.Helper()
	must(c.t, c.node(c.present()[0]).createTopic(topic, partitions, -1))
	ctx, cancel := context.WithCancel(c.t.Context())
	w := &workload{cluster: c, cancel: cancel, recordBytes: usualRecordBytes}
	w.producer = c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProduceRequestTimeout(stallTimeout), kgo.RequestTimeoutOverhead(stallTimeout))
	for range groupMembers {
		member := c.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
			kgo.HeartbeatInterval(500*time.Millisecond), kgo.RebalanceTimeout(10*time.Second), kgo.RequestTimeoutOverhead(stallTimeout))
		w.members = append(w.members, member)
		w.running.Go(func() { w.consume(ctx, member) })
	}
	w.repeat(ctx, sendInterval, w.send)
	w.repeat(ctx, watchInterval, func() { w.watchCommits(ctx) })
	w.repeat(ctx, watchInterval, func() { w.watchLeaders(ctx) })
	c.t.Cleanup(w.halt)
	w.awaitProgress()
	return w
}

func (w *workload) repeat(ctx context.Context, interval time.Duration, step func()) {
	w.running.Go(func() {
		for ctx.Err() == nil {
			step()
			time.Sleep(interval)
		}
	})
}

func (w *workload) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *workload) setRecordBytes(size int) { w.locked(func() { w.recordBytes = size }) }

func (w *workload) sentSoFar() (sent [partitions]int) {
	w.locked(func() { sent = w.sent })
	return sent
}

func (w *workload) send() {
	var records []*kgo.Record
	w.locked(func() {
		for p := range int32(partitions) {
			if w.recordBytes > 0 && w.sent[p]-len(w.histories[p].acknowledged) < maxUnacknowledged {
				value := make([]byte, w.recordBytes)
				_, _ = rand.Read(value) // It never fails.
				records = append(records, &kgo.Record{Topic: topic, Partition: p, Key: fmt.Appendf(nil, "%d/%d", p, w.sent[p]), Value: value})
				w.sent[p]++
			}
		}
	})
	for _, record := range records {
		w.producer.Produce(context.Background(), record, func(record *kgo.Record, err error) {
			w.locked(func() {
				if h := &w.histories[record.Partition]; err == nil {
					h.acknowledged = append(h.acknowledged, entryOf(record))
				} else {
					w.broken = append(w.broken, fmt.Errorf("%s produce %s: %w", clock(), record.Key, err))
				}
			})
		})
	}
}

func (w *workload) consume(ctx context.Context, member *kgo.Client) {
	defer member.AllowRebalance()
	for ; ctx.Err() == nil; member.AllowRebalance() {
		// The timeout lets a commit that failed be made again while no records come.
		pollCtx, cancel := context.WithTimeout(ctx, time.Second)
		fetches := member.PollFetches(pollCtx)
		cancel()
		w.locked(func() {
			fetches.EachError(func(_ string, p int32, err error) {
				if lost := new(kgo.ErrDataLoss); errors.As(err, &lost) {
					w.broken = append(w.broken, err)
				} else if !errors.Is(err, pollCtx.Err()) {
					w.hiccups = append(w.hiccups, fmt.Errorf("%s poll of partition %d: %w", clock(), p, err))
				}
			})
			for record := range fetches.RecordsAll() {
				w.histories[record.Partition].consumed = append(w.histories[record.Partition].consumed, entryOf(record))
			}
		})
		offsets := member.UncommittedOffsets()[topic]
		err := member.CommitUncommittedOffsets(ctx)
		w.locked(func() {
			if err == nil {
				for p, offset := range offsets {
					w.committed[p] = max(w.committed[p], offset.Offset)
				}
			} else if ctx.Err() == nil {
				w.hiccups = append(w.hiccups, fmt.Errorf("%s commit: %w", clock(), err))
			}
		})
		time.Sleep(2 * sendInterval)
	}
}

// watchCommits asks every broker, so that it sees a new coordinator's first answer.
func (w *workload) watchCommits(ctx context.Context) {
	for _, id := range w.cluster.present() {
		var acknowledged [partitions]int64
		w.locked(func() { acknowledged = w.committed })
		fetched, err := w.cluster.node(id).committedOffsets(ctx)
		if err != nil {
			continue
		}
		w.locked(func() {
			for p := range w.histories {
				w.histories[p].commits = append(w.histories[p].commits, commitSighting{acknowledged[p], fetched[p]})
			}
		})
	}
}

func (w *workload) watchLeaders(ctx context.Context) {
	for _, id := range w.cluster.present() {
		metadata, err := w.cluster.node(id).metadata(ctx)
		if err != nil {
			continue
		}
		w.locked(func() {
			for _, p := range topicIn(metadata, topic).Partitions {
				if h := &w.histories[p.Partition]; p.Leader >= 0 {
					h.leaders = append(h.leaders, sighting{id, p.Leader, p.LeaderEpoch})
				}
			}
		})
	}
}

// awaitCommits waits until the group has committed, in every partition, all that was sent so far and more records.
func (w *workload) awaitCommits(more int) {
	t := w.cluster.t
	t.Helper()
	sent := w.sentSoFar()
	await(t, "records to be written, consumed and committed", func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.broken) > 0 {
			t.Fatalf("%d errors, the first: %v", len(w.broken), w.broken[0])
		}
		for p := range w.histories {
			h, want := &w.histories[p], sent[p]+more
			if len(h.acknowledged) < want || len(h.commits) == 0 || h.commits[len(h.commits)-1].fetched < int64(want) {
				return fmt.Errorf("partition %d: of %d records, %d are acknowledged and %d committed, after %d polled; errors: %v",
					p, want, len(h.acknowledged), w.committed[p], len(h.consumed), w.hiccups[max(len(w.hiccups)-3, 0):])
			}
		}
		return nil
	})
}

func (w *workload) awaitProgress() {
	w.cluster.t.Helper()
	w.awaitCommits(3)
	w.cluster.t.Logf("%s records flow", clock())
}

// drain holds the producer back, and waits until the group has committed everything.
func (w *workload) drain() {
	w.cluster.t.Helper()
	w.setRecordBytes(0)
	w.awaitCommits(0)
}

func (w *workload) halt() {
	w.cancel()
	w.running.Wait()
}

// finish ends every test: it stops the clients and checks all that they were told.
func (w *workload) finish() {
	c := w.cluster
	c.t.Helper()
	w.awaitProgress()
	w.drain()
	w.halt()
	for _, member := range w.members {
		member.Close()
	}
	metadata := c.awaitHealthy()
	for _, p := range topicIn(metadata, offsetsTopic).Partitions {
		c.awaitEqualReplicas(offsetsTopic, p)
	}
	for _, p := range topicIn(metadata, topic).Partitions {
		w.histories[p.Partition].replicas = c.awaitEqualReplicas(topic, p)
	}
	w.readAfresh(c.client(kgo.ConsumeTopics(topic)))
	for p := range w.histories {
		if err := w.histories[p].check(); err != nil {
			c.t.Errorf("partition %d: %v", p, err)
		}
	}
}

func (w *workload) readAfresh(reader *kgo.Client) {
	t, ctx := w.cluster.t, w.cluster.context(patience)
	ends, err := kadm.NewClient(reader).ListEndOffsets(ctx, topic)
	must(t, errors.Join(err, ends.Error()))
	unread := func(end kadm.ListedOffset) bool { return int64(len(w.histories[end.Partition].read)) < end.Offset }
	var listed []kadm.ListedOffset
	ends.Each(func(end kadm.ListedOffset) { listed = append(listed, end) })
	for slices.ContainsFunc(listed, unread) {
		fetches := reader.PollFetches(ctx)
		must(t, fetches.Err())
		for record := range fetches.RecordsAll() {
			w.histories[record.Partition].read = append(w.histories[record.Partition].read, entryOf(record))
		}
	}
}
