package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/log/logtest"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
)

// table is a transactional producer for one compacted partition, and what it has committed.
type table struct {
	*ledger
	index  int32
	random *rand.Rand

	end             int64
	sequence        int32
	open, committed []protocol.Record
	transactions    atomic.Int64
}

func (f *fleet) createTables(assignments ...[]int32) (tables []*table) {
	f.update(func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: "table", Assignments: assignments, Configs: compactedAtOnce})
		return err
	})
	for index := range assignments {
		tables = append(tables, &table{ledger: &ledger{fleet: f, topic: "table"}, index: int32(index), random: rand.New(rand.NewPCG(f.random.Uint64(), 0))})
	}
	return tables
}

// send retries until a leader has the batch, or the test is over.
func (w *table) send(batch protocol.Batch, guard int64) {
	t := w.fleet.t
	for ; t.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
		for _, id := range w.fleet.up() {
			b := w.fleet.broker(id)
			replica, found := w.replica(id, w.index)
			if b == nil || !found || !replica.Leads {
				continue
			}
			result := b.Append(t.Context(), []cluster.Write{{Replica: replica, Batch: batch, Guard: guard}}).Wait(t.Context())[0]
			if result.Err != nil {
				continue
			}
			if result.BaseOffset != w.end {
				t.Errorf("a batch for offset %d of partition %d was acknowledged at %d", w.end, w.index, result.BaseOffset)
			}
			w.end += int64(batch.RecordCount())
			return
		}
	}
}

func (w *table) put(records ...protocol.Record) {
	for i := range records {
		records[i].Offset, records[i].Timestamp = w.end+int64(i), 1
	}
	batch := batchtest.From(1, 0, w.sequence, protocol.NewBatch(records))
	batch.MakeTransactional(1, 0)
	w.send(batch, partition.NoGuard)
	w.sequence, w.open = w.sequence+int32(len(records)), append(w.open, records...)
}

func (w *table) finish(commit bool) {
	w.send(protocol.MarkerBatch(protocol.Marker{ProducerID: 1, Commit: commit}, 1), w.transactions.Add(1))
	if commit {
		w.committed = append(w.committed, w.open...)
	}
	w.open = nil
}

func (w *table) churn() {
	w.put(randomRecords(w.random, w.end)...)
	w.finish(w.random.IntN(3) > 0)
}

// awaitReplica returns what a consumer reads from one broker's replica, once that has every write and satisfies done.
func (w *table) awaitReplica(id int32, done func(logtest.Contents) bool) (contents logtest.Contents) {
	f := w.fleet
	f.t.Helper()
	f.await(fmt.Sprintf("partition %d is as expected on broker %d", w.index, id), func() bool {
		replica, found := w.replica(id, w.index)
		if !found || replica.LastStable() < w.end {
			return false
		}
		contents = f.broker(id).consume(replica)
		if got, want := logtest.Table(contents.Records), logtest.Table(w.committed); !maps.Equal(got, want) {
			f.t.Fatalf("partition %d on broker %d has the table\n%.20v, want\n%.20v", w.index, id, got, want)
		}
		return done(contents)
	})
	return contents
}

func TestAReplicaThatWasAwayDuringCleaningReturnsWithTheSameRecords(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 10, 1, 2, 3)
	f.configure = cleanOften
	f.start(1, 2, 3)
	w := f.createTables([]int32{1, 2, 3})[0]
	w.put(protocol.Record{Key: []byte("deleted"), Value: []byte("while away")}, protocol.Record{Key: []byte("kept"), Value: []byte("old")})
	w.finish(true)
	w.put(protocol.Record{Key: []byte("kept"), Value: []byte("new")})
	w.finish(true)
	w.awaitReplica(3, fullyCleaned)
	w.put(protocol.Record{Key: []byte("aborted"), Value: []byte("while away")})
	f.await("broker 3 has the open transaction", func() bool {
		replica, _ := w.replica(3, 0)
		_, end := replica.Bounds()
		return end == w.end
	})
	f.stop(3)

	abortOffset := w.end
	w.finish(false)
	w.put(protocol.Record{Key: []byte("deleted")})
	w.finish(true)
	for range 200 { // This outlasts the journal.
		w.churn()
	}
	forgotten := func(contents logtest.Contents) bool {
		return fullyCleaned(contents) && !slices.ContainsFunc(contents.Batches, func(batch protocol.Batch) bool { return batch.BaseOffset() == abortOffset })
	}
	for _, id := range f.up() {
		w.awaitReplica(id, forgotten)
		f.broker(id).CheckpointShards()
	}

	// It cannot clean now, so whatever it has forgotten, it has by copying.
	f.configure = func(config *cluster.Config) { config.Settings["log.cleaner.enable"] = "false" }
	f.start(3)
	w.awaitReplica(3, forgotten)
	f.cutPower(3)
	f.configure = cleanOften
	f.start(3)
	f.awaitWhole()
	f.cutPower(1)
	w.churn()
	w.awaitReplica(3, forgotten)
}

func TestPowerCutsAmidMovesAndCleaning(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*stormSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFleet(t, seed, 1, 2, 3)
			f.configure = cleanOften
			f.start(1, 2, 3)
			f.start(4)
			tables := f.createTables([]int32{1, 2, 3}, []int32{2, 3, 4})
			ctx, cancel := context.WithCancel(t.Context())
			var writing sync.WaitGroup
			t.Cleanup(writing.Wait)
			for _, w := range tables {
				writing.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
						w.churn()
					}
				})
			}
			for round := range 4 {
				f.awaitCleanedCopies(tables)
				for _, w := range tables {
					replicas := slices.Delete([]int32{1, 2, 3, 4}, (round+int(w.index)*2)%4, (round+int(w.index)*2)%4+1)
					f.random.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
					if err := f.tryUpdate(func(draft *metadata.Draft) error { return draft.Reassign("table", w.index, replicas) }); !errors.Is(err, kerr.ReassignmentInProgress) {
						check(t, err)
					}
				}
				if round > 0 {
					f.start(f.cutPowerAmidMoves()...)
				}
				f.awaitWhole()
			}
			cancel()
			writing.Wait()
			for _, w := range tables {
				view := f.any().View()
				for _, id := range view.Partition(view.Topic("table"), w.index).Replicas {
					w.awaitReplica(id, fullyCleaned)
				}
			}
		})
	}
}

// awaitCleanedCopies waits for more writes, and until three brokers each have a cleaned segment that no other has.
func (f *fleet) awaitCleanedCopies(tables []*table) {
	for _, w := range tables {
		before := w.transactions.Load()
		f.await("the table takes writes", func() bool { return w.transactions.Load() > before+10 })
	}
	f.await("the replicas' files differ", func() bool {
		holders := map[string][]int32{}
		for _, id := range f.up() {
			names, _ := segmentFiles(f.t, f.disks[id])
			for _, name := range names {
				if cleanedFile.MatchString(name) {
					holders[path.Base(name)] = append(holders[path.Base(name)], id)
				}
			}
		}
		unique := map[int32]bool{}
		for _, ids := range holders {
			if len(ids) == 1 {
				unique[ids[0]] = true
			}
		}
		return len(unique) >= 3
	})
}
