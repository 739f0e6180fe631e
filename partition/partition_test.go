package partition

import (
	"errors"
	"log/slog"
	"math"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const stateDir = "/state"

var first, second = ID{Topic: [16]byte{1}}, ID{Topic: [16]byte{1}, Index: 1}

var check = expect.NoError

var wantError = expect.Error

// replica is a set on a simulated disk, with the test in the place of Raft.
type replica struct {
	*Set
	t     testing.TB
	disk  *crashfs.FS
	term  uint64
	nowMs int64
}

func loadReplica(t testing.TB, disk *crashfs.FS) *replica {
	quiet := slog.New(slog.DiscardHandler)
	check(t, disk.MkdirAll(stateDir))
	folder, err := storage.OpenFolder(disk, "/", quiet)
	check(t, err)
	t.Cleanup(func() { check(t, folder.Close()) })
	r := &replica{Set: NewSet(log.NewFiles(disk, 8), stateDir, folder.Table("set")), t: t, disk: disk}
	check(t, r.Load())
	return r
}

// newReplica holds first and second, opened at revision 1. Their leader epoch is the term.
func newReplica(t testing.TB) *replica {
	r := loadReplica(t, crashfs.New())
	check(t, r.apply(OpenEntry(1, []Opening{{ID: first, Generation: 1}, {ID: second, Generation: 1}})).Err)
	return r
}

func (r *replica) applyAll(entry []byte) []Result {
	r.t.Helper()
	results, err := r.Apply(r.term, entry)
	check(r.t, err)
	return results.([]Result)
}

func (r *replica) apply(entry []byte) Result { return r.applyAll(entry)[0] }

func (r *replica) writeOf(id ID, batch protocol.Batch) Write {
	return Write{ID: id, LeaderEpoch: int32(r.term), SegmentBytes: 300, SegmentMs: math.MaxInt64, Batch: batch}
}

func (r *replica) send(id ID, batch protocol.Batch) Result {
	return r.apply(WriteEntry(r.nowMs, []Write{r.writeOf(id, batch)}))
}

func (r *replica) fill(id ID, batches int) {
	for range batches {
		check(r.t, r.send(id, batchtest.New(200, 1)).Err)
	}
}

func (r *replica) checkpoint() {
	r.t.Helper()
	persist, err := r.Capture()
	check(r.t, err)
	batch := r.table.NewBatch()
	check(r.t, persist(batch))
	check(r.t, batch.Commit())
}

func (r *replica) segmentFiles() (count int) {
	files, err := crashfs.Files(r.disk, stateDir)
	check(r.t, err)
	for name := range files {
		if strings.HasSuffix(name, ".log") {
			count++
		}
	}
	return count
}

func sequenced(producerID int64, epoch int16, sequence int32, records int) protocol.Batch {
	return batchtest.From(producerID, epoch, sequence, batchtest.New(1, make([]int64, records)...))
}

func TestIdempotence(t *testing.T) {
	r := newReplica(t)
	for _, step := range []struct {
		why          string
		batch        protocol.Batch
		offset, end  int64
		wantRejected error
	}{
		{"an unknown producer starts anywhere", sequenced(1, 3, 7, 2), 0, 2, nil},
		{"the next sequence", sequenced(1, 3, 9, 1), 2, 3, nil},
		{"a gap", sequenced(1, 3, 11, 1), -1, 3, kerr.OutOfOrderSequenceNumber},
		{"a repeat with another length", sequenced(1, 3, 7, 1), -1, 3, kerr.OutOfOrderSequenceNumber},
		{"another producer", sequenced(2, 0, 9, 1), 3, 4, nil},
		{"third", sequenced(1, 3, 10, 1), 4, 5, nil},
		{"fourth", sequenced(1, 3, 11, 1), 5, 6, nil},
		{"fifth", sequenced(1, 3, 12, 1), 6, 7, nil},
		{"the oldest of the last five again", sequenced(1, 3, 7, 2), 0, 7, nil},
		{"sixth", sequenced(1, 3, 13, 1), 7, 8, nil},
		{"older than the last five", sequenced(1, 3, 7, 2), -1, 8, kerr.OutOfOrderSequenceNumber},
		{"an older epoch", sequenced(1, 2, 14, 1), -1, 8, kerr.InvalidProducerEpoch},
		{"a newer epoch past sequence 0", sequenced(1, 4, 13, 1), -1, 8, kerr.OutOfOrderSequenceNumber},
		{"a newer epoch", sequenced(1, 4, 0, 1), 8, 9, nil},
		{"a repeat from the fenced epoch", sequenced(1, 3, 13, 1), -1, 9, kerr.InvalidProducerEpoch},
		{"a batch across the largest sequence", sequenced(3, 0, math.MaxInt32, 2), 9, 11, nil},
		{"the same again", sequenced(3, 0, math.MaxInt32, 2), 9, 11, nil},
		{"after the wrap", sequenced(3, 0, 1, 1), 11, 12, nil},
		{"no producer", batchtest.New(1, 0), 12, 13, nil},
		{"no producer, so no repeat", batchtest.New(1, 0), 13, 14, nil},
	} {
		result := r.send(first, step.batch)
		if _, end := r.Get(first).Bounds(); result.BaseOffset != step.offset || end != step.end || !errors.Is(result.Err, step.wantRejected) {
			t.Fatalf("%s: got %+v and the end %d", step.why, result, end)
		}
		r.checkpoint()
		check(t, r.Load())
	}
}

func TestProducersOutliveTheirRecordsUntilTheyExpire(t *testing.T) {
	r := newReplica(t)
	for id := range int64(2) {
		r.nowMs = 100 + id
		check(t, r.send(first, sequenced(id, 0, 0, 1)).Err)
	}
	check(t, r.apply(TrimEntry([]Trim{{first, 2}})).Err)
	if p := r.Get(first); p.HasProducerIdleSince(100) || !p.HasProducerIdleSince(101) {
		t.Fatal("the first producer last wrote at 100")
	}
	check(t, r.apply(ExpireProducersEntry(101, []ID{first})).Err)
	if expired, kept := r.send(first, sequenced(0, 0, 0, 1)), r.send(first, sequenced(1, 0, 0, 1)); expired.BaseOffset != 2 || kept.BaseOffset != 1 || kept.LogStart != 2 {
		t.Fatalf("the expired producer got %+v, and the other %+v", expired, kept)
	}
}

func TestStaleOpenAndCloseAreRejected(t *testing.T) {
	r := newReplica(t)
	r.fill(second, 1)
	check(t, r.apply(CloseEntry(5, []ID{first})).Err)
	r.checkpoint()
	check(t, r.Load())
	wantError(t, r.apply(OpenEntry(4, []Opening{{ID: first, Generation: 1}})).Err, errStale)
	wantError(t, r.apply(CloseEntry(4, []ID{second})).Err, errStale)
	check(t, r.apply(OpenEntry(5, []Opening{{ID: second, Generation: 1}})).Err)
	if _, end := r.Get(second).Bounds(); r.Get(first) != nil || end != 1 {
		t.Fatal("a stale or repeated entry changed the set")
	}
}

func TestOneRefusedWriteLeavesTheOthersOfItsEntry(t *testing.T) {
	r, batch := newReplica(t), batchtest.New(1, 0)
	r.term = 3
	deposed := r.writeOf(first, batch)
	deposed.LeaderEpoch = 2
	results := r.applyAll(WriteEntry(0, []Write{deposed, r.writeOf(ID{}, batch), r.writeOf(first, batch[:len(batch)-1]), r.writeOf(first, batch)}))
	for i, want := range []error{kerr.NotLeaderForPartition, kerr.NotLeaderForPartition, kerr.CorruptMessage, nil} {
		wantError(t, results[i].Err, want)
	}
	if results[0].BaseOffset != -1 || results[3].BaseOffset != 0 {
		t.Fatalf("got %+v", results)
	}
}

func TestEpochEnd(t *testing.T) {
	r := newReplica(t)
	for _, r.term = range []uint64{2, 2, 5, 6} {
		r.fill(first, 1)
	}
	const current = 8
	p := r.Get(first)
	want := func(asked, wantEpoch int32, wantEnd int64) {
		t.Helper()
		if epoch, end := p.EpochEnd(asked, current); epoch != wantEpoch || end != wantEnd {
			t.Errorf("epoch %d: got epoch %d ending at %d, want %d at %d", asked, epoch, end, wantEpoch, wantEnd)
		}
	}
	want(-1, -1, -1)
	want(1, 1, 0)
	want(2, 2, 2)
	want(4, 2, 2)
	want(5, 5, 3)
	want(7, 6, 4)
	want(8, 8, 4)
	want(9, -1, -1)
	for offset, epoch := range []int32{2, 2, 5, 6, current} {
		if got := p.EpochAt(int64(offset), current); got != epoch {
			t.Errorf("offset %d has epoch %d, want %d", offset, got, epoch)
		}
	}
	check(t, r.apply(TrimEntry([]Trim{{first, 3}})).Err)
	want(2, 2, 3)
	want(6, 6, 4)
}

func TestTrimStaysInsideTheLog(t *testing.T) {
	r := newReplica(t)
	r.fill(first, 3)
	results := r.applyAll(TrimEntry([]Trim{{first, 4}, {first, -1}, {first, 2}, {first, 1}}))
	wantError(t, results[0].Err, kerr.OffsetOutOfRange)
	wantError(t, results[1].Err, kerr.OffsetOutOfRange)
	if results[2].LogStart != 2 || results[3].LogStart != 2 {
		t.Fatalf("got %+v", results)
	}
	for _, outside := range []int64{1, 4} {
		_, err := r.Get(first).Read(outside, 1, true)
		wantError(t, err, kerr.OffsetOutOfRange)
	}
}

func TestFilesAreMadeAtTheFirstWriteAndRemovedOnlyAfterACheckpoint(t *testing.T) {
	r := newReplica(t)
	r.checkpoint()
	if folders, err := r.disk.List(stateDir); err != nil || len(folders) > 0 {
		t.Fatalf("empty partitions have the folders %q, %v", folders, err)
	}
	r.fill(first, 3)
	r.fill(second, 2)
	check(t, r.apply(TrimEntry([]Trim{{first, 2}})).Err)
	check(t, r.apply(CloseEntry(2, []ID{second})).Err)
	check(t, r.Sweep())
	if !r.HasUnneededFiles() || r.segmentFiles() != 5 {
		t.Fatalf("%d segments are left before the checkpoint", r.segmentFiles())
	}
	r.checkpoint()
	r = loadReplica(t, r.disk.Survivor(0))
	check(t, r.Sweep())
	for seed := range uint64(10) {
		if left := (&replica{t: t, disk: r.disk.Survivor(seed)}).segmentFiles(); left != 1 {
			t.Fatalf("%d segments are left after the sweep", left)
		}
	}
}

type countingWatcher struct{ calls int }

func (w *countingWatcher) Changed(ID) { w.calls++ }

func TestWatchersHearOfGrowthTrimsAndDeletion(t *testing.T) {
	r := newReplica(t)
	p, staying, leaving := r.Get(first), &countingWatcher{}, &countingWatcher{}
	p.Watch(staying)
	p.Watch(leaving)
	r.fill(first, 1)
	r.fill(second, 1)
	p.Unwatch(leaving)
	r.apply(TrimEntry([]Trim{{first, 1}}))
	r.apply(CloseEntry(2, []ID{first}))
	if staying.calls != 3 || leaving.calls != 1 {
		t.Fatalf("the watchers were called %d and %d times", staying.calls, leaving.calls)
	}
	wantError(t, p.Err(), kerr.NotLeaderForPartition)
}

func TestNewerFormatsAreRefused(t *testing.T) {
	r := newReplica(t)
	entry := CloseEntry(2, []ID{first})
	entry[0]++
	_, err := r.Apply(0, entry)
	wantError(t, err, storage.ErrNewerFormat)

	stored := r.Get(first).encode(log.State{})
	stored[0]++
	check(t, r.table.Sub(partitionTable).Put(first.String(), stored))
	wantError(t, r.Load(), storage.ErrNewerFormat)
}
