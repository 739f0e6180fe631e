//go:build faults

package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	groups "github.com/sillage-io/sillage/group"
)

const (
	shareGroup      = "workers"
	shareStateTopic = "__share_group_state"
	shareLock       = 5 * time.Second
)

// queue is a producer and two share consumers, which note what the brokers have confirmed.
type queue struct {
	c       *cluster
	running sync.WaitGroup

	mu        sync.Mutex
	produced  []string
	delivered map[string]bool
	// confirmedAt says when a broker confirmed each job's acceptance.
	confirmedAt map[string]time.Time
	repeats     []string
}

func (q *queue) produce(ctx context.Context, producer *kgo.Client) {
	for n := 0; ctx.Err() == nil; n++ {
		job := &kgo.Record{Topic: topic, Partition: int32(n % partitions), Value: []byte(strconv.Itoa(n))}
		producer.Produce(q.c.t.Context(), job, func(_ *kgo.Record, err error) {
			q.mu.Lock()
			defer q.mu.Unlock()
			if err == nil {
				q.produced = append(q.produced, string(job.Value))
			}
		})
		time.Sleep(2 * time.Millisecond)
	}
}

// startWorker releases every seventh job once, and accepts the rest.
func (q *queue) startWorker(ctx context.Context) {
	var failedMu sync.Mutex
	failed := map[int32]bool{}
	worker := q.c.client(kgo.ShareGroup(shareGroup), kgo.ConsumeTopics(topic), kgo.ShareAckCallback(func(_ *kgo.Client, results kgo.ShareAckResults) {
		failedMu.Lock()
		defer failedMu.Unlock()
		for _, result := range results {
			failed[result.Partition] = failed[result.Partition] || result.Err != nil
		}
	}))
	q.running.Go(func() {
		for ctx.Err() == nil {
			var accepted []*kgo.Record
			for _, job := range worker.PollFetches(ctx).Records() {
				if q.noteDelivery(job); job.Offset%7 == 0 && job.DeliveryCount() == 1 {
					job.Ack(kgo.AckRelease)
				} else {
					job.Ack(kgo.AckAccept)
					accepted = append(accepted, job)
				}
			}
			if worker.FlushAcks(ctx) != nil {
				return
			}
			failedMu.Lock()
			q.mu.Lock()
			for _, job := range accepted {
				if q.delivered[string(job.Value)] = true; !failed[job.Partition] {
					q.confirmedAt[string(job.Value)] = time.Now()
				}
			}
			clear(failed)
			q.mu.Unlock()
			failedMu.Unlock()
		}
	})
}

// noteDelivery finds a job that was acquired after its acceptance had been confirmed.
func (q *queue) noteDelivery(job *kgo.Record) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if at, confirmed := q.confirmedAt[string(job.Value)]; confirmed && job.AcquisitionDeadline().Add(-shareLock).After(at) {
		q.repeats = append(q.repeats, fmt.Sprintf("%d@%d", job.Partition, job.Offset))
	}
}

func (q *queue) awaitProgress() {
	q.c.t.Helper()
	q.mu.Lock()
	want := len(q.confirmedAt) + 200
	q.mu.Unlock()
	await(q.c.t, "jobs to be accepted", func() error {
		q.mu.Lock()
		defer q.mu.Unlock()
		return unless(len(q.confirmedAt) >= want, "%d of %d are", len(q.confirmedAt), want)
	})
}

func TestShareGroupOutlivesItsBrokers(t *testing.T) {
	c := startCluster(t, 3, options{settings: map[string]string{
		"share.coordinator.state.topic.num.partitions": "3",
		"group.share.min.record.lock.duration.ms":      "1000",
		"group.share.record.lock.duration.ms":          strconv.FormatInt(shareLock.Milliseconds(), 10),
		"group.share.delivery.count.limit":             "10",
	}})
	must(t, c.node(1).createTopic(topic, partitions, 3))
	admin := kadm.NewClient(c.client())
	var starts kadm.Offsets
	for partition := range int32(partitions) {
		starts.AddOffset(topic, partition, 0, -1)
	}
	_, err := admin.AlterShareGroupOffsets(c.context(patience), shareGroup, starts)
	must(t, err)

	q := &queue{c: c, delivered: map[string]bool{}, confirmedAt: map[string]time.Time{}}
	defer q.running.Wait()
	working, stopWorking := context.WithCancel(t.Context())
	defer stopWorking()
	producing, stopProducing := context.WithCancel(working)
	defer stopProducing()
	producer, stopped := c.client(kgo.RecordPartitioner(kgo.ManualPartitioner())), make(chan struct{})
	q.running.Go(func() { q.produce(producing, producer); close(stopped) })
	q.startWorker(working)
	q.startWorker(working)
	q.awaitProgress()

	// Each of these brokers also leads two of the queue's partitions.
	keeper := topicIn(c.awaitHealthy(), shareStateTopic).Partitions[groups.PartitionFor(shareGroup, 3)].Leader
	c.kill(keeper)
	q.awaitProgress()
	c.start(keeper)
	other := without(c.ids(), keeper)[0]
	c.awaitHealthy()
	c.setCutOff(other, true)
	c.awaitFailover()
	q.awaitProgress()
	c.setCutOff(other, false)
	c.awaitHealthy()
	c.reassign(0, other, keeper)
	c.awaitMoves()
	q.awaitProgress()
	c.kill(c.ids()...)
	c.start(c.ids()...)
	q.awaitProgress()

	stopProducing()
	<-stopped
	must(t, producer.Flush(c.context(patience)))
	await(t, "the queue to be empty", func() error {
		described, err := admin.DescribeShareGroupOffsets(c.context(askTimeout), shareGroup)
		offsets := described[shareGroup].Offsets[topic]
		for _, offset := range offsets {
			err = errors.Join(err, offset.Err, unless(offset.Lag == 0, "%+v", offset))
		}
		return errors.Join(err, unless(len(offsets) == partitions, "%d partitions are described", len(offsets)))
	})
	await(t, "every job to have been accepted", func() error {
		q.mu.Lock()
		defer q.mu.Unlock()
		for _, job := range q.produced {
			if !q.delivered[job] {
				return fmt.Errorf("job %s has not, and the group has no lag", job)
			}
		}
		return nil
	})
	stopWorking()
	q.running.Wait()
	t.Logf("%d jobs, %d of them confirmed", len(q.produced), len(q.confirmedAt))
	must(t, unless(len(q.repeats) == 0, "these jobs came again after their acceptance was confirmed: %v", q.repeats))
}
