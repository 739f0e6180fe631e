package partition

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
)

func transactional(producerID int64, epoch int16, sequence int32) protocol.Batch {
	batch := sequenced(producerID, epoch, sequence, 1)
	batch.MakeTransactional(producerID, epoch)
	return batch
}

func marker(producerID int64, epoch int16, commit bool, coordinatorEpoch int32) protocol.Batch {
	return protocol.MarkerBatch(protocol.Marker{ProducerID: producerID, ProducerEpoch: epoch, Commit: commit, CoordinatorEpoch: coordinatorEpoch}, 1)
}

func (r *replica) sendGuarded(batch protocol.Batch, guard int64, segmentBytes int32) Result {
	write := r.writeOf(first, batch)
	write.Guard, write.SegmentBytes = guard, segmentBytes
	return r.apply(WriteEntry(r.nowMs, []Write{write}))
}

func TestTransactionRules(t *testing.T) {
	r := newReplica(t)
	for _, step := range []struct {
		why          string
		batch        protocol.Batch
		guard        int64
		stable, end  int64
		wantRejected error
	}{
		{"a batch ahead of its producer's first", transactional(1, 0, 1), FirstGuard, 0, 0, kerr.OutOfOrderSequenceNumber},
		{"a transaction begins", transactional(1, 0, 0), FirstGuard, 0, 1, nil},
		{"a write outside it", sequenced(1, 0, 1, 1), 0, 0, 1, kerr.InvalidTxnState},
		{"another begins", transactional(2, 0, 0), 0, 0, 2, nil},
		{"the first aborts", marker(1, 0, false, 5), 10, 1, 3, nil},
		{"a write that the abort overtook", transactional(1, 0, 1), 0, 1, 3, kerr.InvalidTxnState},
		{"the same in version 2", transactional(1, 0, 1), FirstGuard, 1, 3, kerr.InvalidTxnState},
		{"a repeat of a written batch", transactional(1, 0, 0), 0, 1, 3, nil},
		{"the second commits", marker(2, 0, true, 5), 11, 4, 4, nil},
		{"the first's next transaction", transactional(1, 0, 1), 3, 4, 5, nil},
		{"a delayed copy of the abort", marker(1, 0, false, 5), 10, 4, 5, nil},
		{"an earlier coordinator", marker(1, 0, false, 4), 99, 4, 5, kerr.TransactionCoordinatorFenced},
		{"a marker that raises the epoch", marker(1, 1, true, 6), 2, 6, 6, nil},
		{"a write in the old epoch", transactional(1, 0, 2), NoGuard, 6, 6, kerr.InvalidProducerEpoch},
		{"a marker in the old epoch", marker(1, 0, false, 6), NoGuard, 6, 6, kerr.InvalidProducerEpoch},
		{"the new epoch past sequence 0", transactional(1, 1, 2), NoGuard, 6, 6, kerr.OutOfOrderSequenceNumber},
		{"a coordinator's write, with no sequence", transactional(1, 1, -1), NoGuard, 6, 7, nil},
		{"an operator's abort", marker(1, 1, false, 6), NoGuard, 8, 8, nil},
		{"the serial from before it", marker(1, 1, true, 6), 2, 8, 8, nil},
	} {
		wantError(t, r.sendGuarded(step.batch, step.guard, 300).Err, step.wantRejected)
		if _, end := r.Get(first).Bounds(); end != step.end || r.Get(first).LastStable() != step.stable {
			t.Fatalf("%s: stable at %d of %d, want %d of %d", step.why, r.Get(first).LastStable(), end, step.stable, step.end)
		}
	}
}

func TestProducerWithAnOpenTransactionDoesNotExpire(t *testing.T) {
	r := newReplica(t)
	check(t, r.send(first, transactional(1, 0, 0)).Err)
	check(t, r.send(first, sequenced(2, 0, 0, 1)).Err)
	r.apply(ExpireProducersEntry(math.MaxInt64, []ID{first}))
	if left := r.Get(first).Producers(); len(left) != 1 || left[0].ID != 1 || left[0].TransactionStart != 0 {
		t.Fatalf("the producers left are %+v", left)
	}
}

// Small segments spread a transaction over many; a large one makes a list long enough to search.
func TestStableReadsMatchAModelAcrossRestarts(t *testing.T) {
	for _, segmentBytes := range []int32{500, 1 << 20} {
		random, r := rand.New(rand.NewPCG(1, uint64(segmentBytes))), newReplica(t)
		var aborts []log.Abort
		begun := map[int64]int64{}
		for step := range int64(3000) {
			id := random.Int64N(4)
			start, open := begun[id]
			batch, commit := transactional(id, 0, -1), random.IntN(3) == 0
			if random.IntN(3) == 0 {
				batch = marker(id, 0, commit, 0)
				if delete(begun, id); open && !commit {
					aborts = append(aborts, log.Abort{ProducerID: id, FirstOffset: start, MarkerOffset: step})
				}
			} else if !open {
				begun[id] = step
			}
			check(t, r.sendGuarded(batch, NoGuard, segmentBytes).Err)
			if step%1000 == 999 {
				r.checkpoint()
				r = loadReplica(t, r.disk.Survivor(uint64(step)))
			}
			stable := step + 1
			for _, start := range begun {
				stable = min(stable, start)
			}
			if got := r.Get(first).LastStable(); got != stable {
				t.Fatalf("step %d: stable at %d, want %d", step, got, stable)
			}
			checkStableRead(t, r.Get(first), max(0, stable-random.Int64N(1+step)), 100+random.IntN(2000), aborts)
		}
	}
}

func checkStableRead(t *testing.T, p *Partition, from int64, maxBytes int, aborts []log.Abort) {
	t.Helper()
	stable := p.LastStable()
	batches, err := p.ReadBefore(from, stable, maxBytes, true)
	check(t, err)
	defer batches.Release()
	data, err := batches.AppendTo(nil)
	check(t, err)
	next := from + int64(len(batchtest.Split(data)))
	if batches.Next != next || next > stable || (next == from) != (from == stable) || batches.More != (next < stable) {
		t.Fatalf("a read from %d before %d ends at %d, and says %d, more %v", from, stable, next, batches.Next, batches.More)
	}
	got, err := p.Aborted(from, next)
	check(t, err)
	for i := range got {
		got[i].StableOffset = 0
	}
	want := slices.DeleteFunc(slices.Clone(aborts), func(a log.Abort) bool { return a.MarkerOffset < from || a.FirstOffset >= next })
	if !slices.Equal(got, want) {
		t.Fatalf("aborts from %d to %d: got %v, want %v", from, next, got, want)
	}
}
