package cluster_test

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var powerCutSeeds = flag.Uint64("power-cut-seeds", 1, "how many workloads to cut the power under")

const (
	partitionsPerTopic = 2
	// inFlight is how many batches an idempotent producer may send, and so retry, at once.
	inFlight = 5
)

// promises is what clients have asked for and been told, up to some moment.
type promises struct {
	topics     map[[16]byte]topicPromises
	producerID int64 // the last one given out
}

type topicPromises struct {
	name                       string
	created, deleting, deleted bool
	partitions                 [partitionsPerTopic]partitionPromises
}

type partitionPromises struct {
	// sent holds each batch at its offset. One producer writes in order, so that is known beforehand.
	sent                 []protocol.Batch
	acknowledgedEnd      int64
	trimAsked, trimmedTo int64
	leaderEpoch          int32
}

func (p partitionPromises) sentEnd() int64 {
	if len(p.sent) == 0 {
		return 0
	}
	return p.sent[len(p.sent)-1].LastOffset() + 1
}

// cut is the disk just before one write, with what had been promised by then.
type cut struct {
	op   crashfs.Op
	disk *crashfs.FS
	promises
}

// workload drives a broker, and records a cut before each of its writes.
type workload struct {
	*broker
	disk   *crashfs.FS
	random *rand.Rand

	mu sync.Mutex
	promises
	cuts []cut
}

func (w *workload) startOn(t *testing.T, disk *crashfs.FS) {
	disk.Observe(func(op crashfs.Op) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.cuts = append(w.cuts, cut{op, disk.Clone(), promises{maps.Clone(w.topics), w.producerID}})
	})
	w.disk, w.broker = disk, start(t, disk, tinyConfig())
	id, err := w.NewProducerID(w.ctx)
	check(t, err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.producerID = id
}

// crashTo abandons the broker and goes on with disk, so that recovery is cut at each write too.
func (w *workload) crashTo(disk *crashfs.FS) {
	w.disk.Observe(nil)
	w.close()
	w.startOn(w.t, disk)
}

func (w *workload) note(id [16]byte, change func(*topicPromises)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	topic := w.topics[id]
	change(&topic)
	w.topics[id] = topic
}

func (w *workload) createTopic(name, segmentBytes string) (id [16]byte) {
	check(w.t, w.Update(w.ctx, func(draft *metadata.Draft) error {
		topic, err := draft.CreateTopic(metadata.TopicSpec{
			Name: name, Partitions: partitionsPerTopic, Configs: settings.Values{"internal.segment.bytes": segmentBytes},
		})
		if err == nil {
			id = topic.ID
			w.note(id, func(topic *topicPromises) { topic.name = name })
		}
		return err
	}))
	w.note(id, func(topic *topicPromises) { topic.created = true })
	return id
}

func (w *workload) deleteTopic(id [16]byte) {
	w.note(id, func(topic *topicPromises) { topic.deleting = true })
	w.delete(w.topics[id].name)
	w.note(id, func(topic *topicPromises) { topic.deleted = true })
}

// produce sends rounds of batches, several in flight, each to a random partition of the topics.
func (w *workload) produce(rounds int, ids ...[16]byte) {
	for range rounds {
		var answers []func()
		for range 1 + w.random.IntN(inFlight) {
			answers = append(answers, w.send(ids[w.random.IntN(len(ids))], w.random.IntN(partitionsPerTopic)))
		}
		for _, await := range answers {
			await()
		}
	}
}

func (w *workload) send(id [16]byte, index int) (await func()) {
	replica, offset := w.lead(w.topics[id].name, index), w.topics[id].partitions[index].sentEnd()
	timestamps := []int64{offset, offset + 1, offset + 2}[:1+w.random.IntN(3)]
	batch := batchtest.From(0, 0, int32(offset), batchtest.New(w.random.IntN(1500), timestamps...))
	stored := batchtest.Stored(batch, offset, 0)
	w.note(id, func(topic *topicPromises) {
		topic.partitions[index].sent = append(topic.partitions[index].sent, stored)
	})
	appending := w.Append(w.ctx, []cluster.Write{{Replica: replica, Batch: batch}})
	return func() {
		if result := appending.Wait(w.ctx)[0]; result.Err != nil || result.BaseOffset != offset {
			w.t.Fatalf("a write meant for offset %d gave %+v", offset, result)
		}
		w.note(id, func(topic *topicPromises) {
			topic.partitions[index].acknowledgedEnd, topic.partitions[index].leaderEpoch = stored.LastOffset()+1, replica.LeaderEpoch
		})
	}
}

func (w *workload) trim(id [16]byte, index int, percent int64) {
	offset := max(w.topics[id].partitions[index].sentEnd()*percent/100, w.topics[id].partitions[index].trimmedTo)
	w.note(id, func(topic *topicPromises) { topic.partitions[index].trimAsked = offset })
	_, err := w.lead(w.topics[id].name, index).Trim(w.ctx, offset)
	check(w.t, err)
	w.note(id, func(topic *topicPromises) { topic.partitions[index].trimmedTo = offset })
}

func runWorkload(t *testing.T, seed uint64) []cut {
	w := &workload{random: rand.New(rand.NewPCG(seed, 0)), promises: promises{topics: map[[16]byte]topicPromises{}, producerID: -1}}
	w.startOn(t, crashfs.New())
	rolling, indexed := w.createTopic("rolling", "5000"), w.createTopic("indexed", "30000")
	w.produce(10, rolling, indexed)
	w.trim(rolling, 0, 70)
	w.produce(4, indexed)
	w.crashTo(w.disk.Clone())
	w.produce(4, rolling, indexed)
	w.trim(rolling, 1, 100)
	w.produce(3, rolling)
	w.deleteTopic(rolling)
	rolling = w.createTopic("rolling", "5000")
	w.produce(5, rolling, indexed)
	w.crashTo(w.disk.Survivor(seed))
	w.produce(6, indexed)
	w.trim(indexed, 0, 90)
	w.close()
	w.startOn(t, w.disk)
	w.produce(3, rolling, indexed)
	w.close()
	return w.cuts
}

// verify checks that b keeps the promises, retries as a producer would, and returns what is promised after that.
func (p promises) verify(b *broker) promises {
	id, err := b.NewProducerID(b.ctx)
	check(b.t, err)
	if id <= p.producerID {
		b.t.Fatalf("producer id %d was given out after %d", id, p.producerID)
	}
	after := promises{map[[16]byte]topicPromises{}, id}
	for topicID, topic := range p.topics {
		exists := b.Image().TopicByID(topicID) != nil
		if exists && topic.deleted || !exists && topic.created && !topic.deleting {
			b.t.Fatalf("topic %s exists: %t; created: %t; deleted: %t", topic.name, exists, topic.created, topic.deleted)
		}
		topic.created, topic.deleting, topic.deleted = true, !exists, !exists
		for index := 0; exists && index < partitionsPerTopic; index++ {
			topic.partitions[index] = topic.partitions[index].verify(b, b.lead(topic.name, index))
		}
		after.topics[topicID] = topic
	}
	return after
}

func (p partitionPromises) verify(b *broker, replica cluster.Replica) partitionPromises {
	p.verifyLog(b, replica)
	for _, batch := range p.sent[max(0, len(p.sent)-inFlight):] {
		if result := b.write(replica, batch); result.Err != nil || result.BaseOffset != batch.BaseOffset() {
			b.t.Fatalf("%v: retrying the batch of offset %d gave %+v", replica.ID(), batch.BaseOffset(), result)
		}
	}
	p.acknowledgedEnd, p.leaderEpoch = p.sentEnd(), replica.LeaderEpoch
	p.trimmedTo, _ = replica.Bounds()
	p.trimAsked = p.trimmedTo
	p.verifyLog(b, replica)
	return p
}

func (p partitionPromises) verifyLog(b *broker, replica cluster.Replica) {
	first, end := replica.Bounds()
	if first != p.trimmedTo && first != p.trimAsked || end < p.acknowledgedEnd || end > p.sentEnd() {
		b.t.Fatalf("%v holds offsets %d to %d; it was trimmed to %d, acknowledged to %d and sent to %d",
			replica.ID(), first, end, p.trimmedTo, p.acknowledgedEnd, p.sentEnd())
	}
	if replica.LeaderEpoch < p.leaderEpoch {
		b.t.Fatalf("%v: the leader epoch fell from %d to %d", replica.ID(), p.leaderEpoch, replica.LeaderEpoch)
	}
	want := slices.DeleteFunc(slices.Clone(p.sent), func(batch protocol.Batch) bool {
		return batch.LastOffset() < first || batch.BaseOffset() >= end
	})
	if !slices.EqualFunc(b.read(replica), want, func(got, want protocol.Batch) bool {
		return bytes.Equal(batchtest.Stored(got, got.BaseOffset(), 0), want)
	}) {
		b.t.Fatalf("%v does not hold the batches that were sent", replica.ID())
	}
	// A record's timestamp is its offset, and a lookup by time goes through the index.
	for offset := first; offset < end; offset += 3 {
		if found, err := replica.FirstAtOrAfter(offset); err != nil || found.Offset != offset {
			b.t.Fatalf("%v: time %d is at %+v, %v", replica.ID(), offset, found, err)
		}
	}
}

// recoverOn verifies a broker on disk. It returns that broker's promises, and its disk before it shut down.
func (p promises) recoverOn(t *testing.T, disk *crashfs.FS) (promises, *crashfs.FS) {
	b := start(t, disk, tinyConfig())
	after, running := p.verify(b), disk.Clone()
	b.close()
	folders, _ := disk.List(statePath) // There is none before the first topic.
	for id, topic := range after.topics {
		if topic.deleted && strings.Contains(strings.Join(folders, " "), fmt.Sprintf("%x", id)) {
			t.Fatalf("the files of the deleted topic %s are still there", topic.name)
		}
	}
	if open := disk.OpenFiles(); open != 0 {
		t.Fatalf("%d files are open after shutting down", open)
	}
	return after, running
}

func TestPowerCutAtEachWrite(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // Thousands of short-lived brokers make much garbage.
	for seed := range *powerCutSeeds {
		cuts := runWorkload(t, seed)
		requireCoverage(t, cuts)
		for i, cut := range cuts {
			cut.try(t, seed<<32+uint64(i))
		}
		t.Logf("seed %d: survived %d cuts", seed, len(cuts))
	}
}

func (c cut) try(t *testing.T, seed uint64) {
	defer func() {
		if t.Failed() {
			t.Logf("the cut came before %v, with seed %#x", c.op, seed)
		}
	}()
	c.recoverOn(t, c.disk.Survivor(seed))
	// After a kill, recovery reads what was never synced. A power cut must not undo what it then promises.
	after, running := c.recoverOn(t, c.disk)
	after.recoverOn(t, running.Survivor(seed))
}

// requireCoverage keeps the workload honest: each mechanism must really have been cut.
func requireCoverage(t *testing.T, cuts []cut) {
	for _, want := range []struct {
		what   string
		kind   crashfs.Kind
		suffix string
	}{
		{"a journal write", crashfs.Write, ".journal"},
		{"a journal roll", crashfs.Rename, "0003.journal"},
		{"a journal trim", crashfs.Rename, ".spare"},
		{"a checkpoint", crashfs.Sync, "00000000000000000000.log"},
		{"an index write", crashfs.Sync, ".index"},
		{"a segment's removal", crashfs.Remove, "00000000000000000000.log"},
	} {
		if !slices.ContainsFunc(cuts, func(c cut) bool { return c.op.Kind == want.kind && strings.HasSuffix(c.op.Path, want.suffix) }) {
			t.Fatalf("the workload never reached %s", want.what)
		}
	}
}
