package server

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/partition"
)

// fetchTargetBytes is roughly the memory that one partition of a fetchSet takes.
const fetchTargetBytes = 256

// maxPausedPartitions bounds fetchSet.paused.
const maxPausedPartitions = 1024

// A fetchSet is the partitions that a consumer reads. It queues those that may
// have something to report, so that a fetch costs nothing for the quiet ones.
type fetchSet struct {
	partitions map[partitionRef]*fetchTarget
	// paused keeps the sentTo of forgotten partitions. Java's consumer forgets each one while it has records of it in hand.
	paused map[partitionRef]int64
	// longNameBytes adds up the names, too long for any topic, that requests have used.
	longNameBytes int
	// wake holds a token once a watched partition has changed.
	wake chan struct{}

	// mu is taken under a partition's lock, so no partition may be called under it.
	mu    sync.Mutex
	queue []*fetchTarget
}

// A fetchTarget is one partition of a fetchSet.
type fetchTarget struct {
	set *fetchSet
	ref partitionRef

	offset                          int64
	maxBytes                        int32
	believedEpoch, lastFetchedEpoch int32

	// The bounds that the consumer was last told.
	knownStart, knownStable, knownEnd int64
	// sentTo is where the batches that it was last sent ended.
	sentTo int64

	watched   *partition.Partition
	forgotten bool
	queued    bool // guarded by set.mu
}

func newFetchSet() *fetchSet {
	return &fetchSet{partitions: make(map[partitionRef]*fetchTarget), wake: make(chan struct{}, 1)}
}

// update adds, changes and forgets partitions as a request says.
func (f *fetchSet) update(request *kmsg.FetchRequest) {
	byID := usesTopicIDs(request)
	for _, topic := range request.Topics {
		if len(topic.Topic) > fetchTargetBytes {
			f.longNameBytes += len(topic.Topic)
		}
		for _, asked := range topic.Partitions {
			ref := partitionRef{topicRef{topic.Topic, topic.TopicID, byID}, asked.Partition}
			target := f.partitions[ref]
			if target == nil {
				target = &fetchTarget{set: f, ref: ref, knownStart: -1, knownStable: -1, knownEnd: -1, sentTo: -1}
				if sentTo, resumes := f.paused[ref]; resumes {
					target.sentTo = sentTo
					delete(f.paused, ref)
				}
				f.partitions[ref] = target
			}
			target.offset, target.maxBytes = asked.FetchOffset, asked.PartitionMaxBytes
			target.believedEpoch, target.lastFetchedEpoch = asked.CurrentLeaderEpoch, asked.LastFetchedEpoch
			target.enqueue()
		}
	}
	if !isIncremental(request) {
		return
	}
	for _, topic := range request.ForgottenTopics {
		for _, index := range topic.Partitions {
			ref := partitionRef{topicRef{topic.Topic, topic.TopicID, byID}, index}
			if target := f.partitions[ref]; target != nil {
				target.watch(nil)
				target.forgotten = true
				delete(f.partitions, ref)
				f.pause(target)
			}
		}
	}
}

func (f *fetchSet) pause(target *fetchTarget) {
	if target.sentTo < 0 {
		return
	}
	if f.paused == nil || len(f.paused) >= maxPausedPartitions {
		f.paused = map[partitionRef]int64{}
	}
	f.paused[target.ref] = target.sentTo
}

// weight is the memory that the set holds, in partitions.
func (f *fetchSet) weight() int {
	return len(f.partitions) + len(f.paused) + f.longNameBytes/fetchTargetBytes
}

// take empties the queue. A change after it queues its partition again.
func (f *fetchSet) take() []*fetchTarget {
	select {
	case <-f.wake:
	default:
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	taken := f.queue[:0]
	for _, target := range f.queue {
		target.queued = false
		if !target.forgotten {
			taken = append(taken, target)
		}
	}
	f.queue = make([]*fetchTarget, 0, len(taken))
	return taken
}

// requeue puts first at the head of the queue and last at its tail.
func (f *fetchSet) requeue(first, last []*fetchTarget) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, target := range f.queue {
		target.queued = false
	}
	for _, target := range last {
		target.queued = true
	}
	changed := f.queue
	f.queue = nil
	for _, targets := range [][]*fetchTarget{first, changed} {
		for _, target := range targets {
			target.enqueueLocked()
		}
	}
	f.queue = append(f.queue, last...)
}

func (f *fetchSet) close() {
	for _, target := range f.partitions {
		target.watch(nil)
	}
}

// watch follows p, or nothing for nil, in place of the partition followed so far.
func (t *fetchTarget) watch(p *partition.Partition) {
	if t.watched == p {
		return
	}
	if t.watched != nil {
		t.watched.Unwatch(t)
	}
	if t.watched = p; p != nil {
		p.Watch(t)
	}
}

// Changed makes a partition.Watcher.
func (t *fetchTarget) Changed(partition.ID) {
	t.enqueue()
	select {
	case t.set.wake <- struct{}{}:
	default:
	}
}

func (t *fetchTarget) enqueue() {
	t.set.mu.Lock()
	defer t.set.mu.Unlock()
	t.enqueueLocked()
}

func (t *fetchTarget) enqueueLocked() {
	if !t.queued {
		t.queued, t.set.queue = true, append(t.set.queue, t)
	}
}
