package partition

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/log/logtest"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var eagerly = log.Compaction{MaxLagMs: math.MaxInt64, TombstoneMs: 100, MarkerMs: 50, SegmentBytes: 1 << 20, MergeSpanMs: math.MaxInt64}

// keyed makes a batch of records written as key=value, or as a bare key for a tombstone.
func keyed(pairs string) protocol.Batch {
	var records []protocol.Record
	for pair := range strings.FieldsSeq(pairs) {
		key, value, hasValue := strings.Cut(pair, "=")
		records = append(records, protocol.Record{Timestamp: 1, Key: []byte(key)})
		if hasValue {
			records[len(records)-1].Value = []byte(value)
		}
	}
	return protocol.NewBatch(records)
}

func inTransaction(producerID int64, pairs string) protocol.Batch {
	batch := keyed(pairs)
	batch.MakeTransactional(producerID, 0)
	return batch
}

// fillSegment writes batches and ends their segment.
func (r *replica) fillSegment(batches ...protocol.Batch) {
	r.t.Helper()
	for _, batch := range batches {
		check(r.t, r.sendGuarded(batch, NoGuard, math.MaxInt32).Err)
	}
	check(r.t, r.apply(RollEntry([]ID{first})).Err)
}

func (r *replica) cleaningAt(nowMs int64) log.Cleaning {
	return log.Cleaning{
		Compaction: eagerly, NowMs: nowMs, End: r.Get(first).Need(eagerly, math.MaxInt64, nowMs).End, MapBytes: 1 << 20,
		Pace: func(int, bool) error { return nil },
	}
}

func atOnce(change func() error) error { return change() }

func (r *replica) cleanAt(nowMs int64) {
	r.t.Helper()
	_, err := r.Clean(r.Get(first), r.cleaningAt(nowMs), atOnce)
	check(r.t, err)
}

// unstable lets a consumer read into open transactions.
type unstable struct{ *Partition }

func (p unstable) LastStable() int64 {
	_, end := p.Bounds()
	return end
}

// wantLog compares the batches, each as its base offset and its records, a marker's outcome, or nothing when it is empty.
func (r *replica) wantLog(want string) {
	r.t.Helper()
	var got []string
	contents, err := logtest.Read(unstable{r.Get(first)}, 1<<20)
	check(r.t, err)
	for _, batch := range contents.Batches {
		var parts []string
		check(r.t, batch.EachRecord(func(record protocol.Record) bool {
			parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s=%s", record.Key, record.Value), "="))
			return true
		}))
		if ended, err := batch.Marker(); err == nil {
			parts = []string{map[bool]string{true: "commit", false: "abort"}[ended.Commit]}
		}
		got = append(got, fmt.Sprintf("%d%v", batch.BaseOffset(), parts))
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("the log is\n%s, want\n%s", strings.Join(got, " "), want)
	}
}

func (r *replica) fileNames() []string {
	r.checkpoint()
	check(r.t, r.Sweep())
	files, err := crashfs.Files(r.disk, stateDir)
	check(r.t, err)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return strings.HasSuffix(name, "/") })
}

// pull catches up from source's last checkpoint as a shard does, and returns the bytes that it copied.
func (r *replica) pull(source *replica) (copied int) {
	rows, err := source.table.Rows()
	check(r.t, err)
	rows, err = r.Pull(rows, func(name string, position int64, length int) ([]byte, error) {
		copied += length
		return source.ReadFile(name, position, length)
	})
	check(r.t, err)
	batch := r.table.NewBatch()
	batch.Clear(r.table)
	for _, row := range rows {
		batch.Put(r.table, string(row.Key), row.Value)
	}
	check(r.t, errors.Join(batch.Commit(), r.Load(), r.Sweep()))
	return copied
}

func TestTombstoneOutlivesItsValuesByItsHorizon(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=1 b=1"), keyed("c=1"), keyed("a c=2"), keyed("b"))
	check(t, r.send(first, keyed("c=3")).Err)
	r.cleanAt(1000)
	r.wantLog("3[a c=2] 5[b] 6[c=3]")
	if need := r.Get(first).Need(eagerly, math.MaxInt64, 1099); need.Clean || need.ChangesMs != 1100 {
		t.Fatalf("before the horizon the need is %+v", need)
	}
	r.cleanAt(1099)
	r.wantLog("3[a c=2] 5[b] 6[c=3]")
	r.cleanAt(1100)
	r.wantLog("3[c=2] 5[] 6[c=3]")
}

func TestMarkerOutlivesItsRecordsByItsHorizon(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=1 b=1"), inTransaction(1, "a=aborted b"), inTransaction(2, "c=1"))
	r.fillSegment(marker(1, 0, false, 0), marker(2, 0, true, 0), keyed("d=1"))
	r.fillSegment(inTransaction(3, "a=open"), keyed("d=2"))
	r.apply(ExpireProducersEntry(math.MaxInt64, []ID{first}))
	r.cleanAt(1000)
	r.wantLog("0[a=1 b=1] 4[c=1] 5[abort] 6[commit] 7[d=1] 8[a=open] 9[d=2]")
	r.cleanAt(1050)
	r.wantLog("0[a=1 b=1] 4[c=1] 6[commit] 7[d=1] 8[a=open] 9[d=2]")
	if aborts, err := r.Get(first).Aborted(0, 10); len(aborts) > 0 || err != nil {
		t.Fatalf("%v outlived its marker: %v", aborts, err)
	}
	r.fillSegment(marker(3, 0, true, 0), keyed("c=2"))
	r.cleanAt(2000)
	r.wantLog("0[b=1] 6[commit] 8[a=open] 9[d=2] 10[commit] 11[c=2]")
	r.cleanAt(2050)
	r.wantLog("0[b=1] 8[a=open] 9[d=2] 10[commit] 11[c=2]")
}

// A group coordinator may ask long after the marker whether its offsets were aborted.
func TestProducerRemembersAnAbortThatWasCleanedAway(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(inTransaction(1, "a=1"), marker(1, 0, false, 0), marker(1, 0, true, 0), marker(1, 0, false, 0), keyed("b=1"))
	r.cleanAt(1000)
	r.cleanAt(2000)
	r.checkpoint()
	check(t, r.Load())
	if r.wantLog("3[] 4[b=1]"); r.Get(first).Producer(1).AbortedEnd != 2 {
		t.Fatalf("the producer is %+v", r.Get(first).Producer(1))
	}
}

func TestActiveProducersKeepTheirLastBatchAndTheirSequence(t *testing.T) {
	r := newReplica(t)
	last := batchtest.From(7, 0, 1, keyed("a=2 a=3"))
	r.fillSegment(batchtest.From(7, 0, 0, keyed("a=1")), last, marker(8, 0, false, 0), keyed("a=4"))
	r.cleanAt(1000)
	r.cleanAt(2000)
	r.wantLog("1[] 3[] 4[a=4]")
	if result := r.send(first, last); result.BaseOffset != 1 || result.Err != nil {
		t.Fatalf("a retry gave %+v", result)
	}
	r.apply(ExpireProducersEntry(math.MaxInt64, []ID{first}))
	r.fillSegment(keyed("b=1"))
	r.cleanAt(3000)
	r.wantLog("4[a=4] 5[b=1]")
}

func TestReadGivesEmptyBatchesAloneOnlyAtTheEnd(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=1").Emptied(), keyed("a=1").Emptied())
	r.fillSegment(keyed("a=1").Emptied(), keyed("a=1"), keyed("a=1").Emptied())
	for _, test := range []struct {
		offset, limit int64
		maxBytes      int
		want          []int64
	}{{0, 5, 1000, []int64{2, 3, 4}}, {0, 5, 1, []int64{3}}, {0, 2, 1000, []int64{0, 1}}, {0, 3, 1000, []int64{2}}, {4, 5, 1000, []int64{4}}} {
		found, err := r.Get(first).ReadBefore(test.offset, test.limit, test.maxBytes, true)
		check(t, err)
		data, err := found.AppendTo(nil)
		found.Release()
		check(t, err)
		var got []int64
		for _, batch := range batchtest.Split(data) {
			got = append(got, batch.BaseOffset())
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestKeysThatDoNotFitTakeMorePasses(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=1 b=1 c=1 d=1 e=1"), keyed("e=2 d c=2 b=2 a=2"))
	passes := 0
	for ; r.Get(first).Need(eagerly, math.MaxInt64, 0).Clean; passes++ {
		cleaning := r.cleaningAt(0)
		cleaning.MapBytes = 1
		_, err := r.Clean(r.Get(first), cleaning, atOnce)
		check(t, err)
	}
	if r.wantLog("5[e=2 d c=2 b=2 a=2]"); passes != 9 {
		t.Fatalf("nine runs of a key took %d passes with room for one", passes)
	}
}

func TestLargeSegmentWithNothingToDropIsNotRewritten(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=" + strings.Repeat("x", 2<<20)))
	r.fillSegment(keyed("b=1"))
	before := r.fileNames()
	r.cleanAt(0)
	if after := r.fileNames(); !slices.Equal(before, after) || r.Get(first).Need(eagerly, math.MaxInt64, 0).Clean {
		t.Fatalf("%v became %v, or is still due", before, after)
	}
}

func TestFailedCleaningLeavesNothingBehind(t *testing.T) {
	for _, kind := range []crashfs.Kind{crashfs.Create, crashfs.Write, crashfs.Sync} {
		r := newReplica(t)
		r.fillSegment(keyed("a=1"), keyed("a=2"))
		before := r.fileNames()
		r.disk.FailOnce(func(op crashfs.Op) bool { return op.Kind == kind && strings.HasPrefix(op.Path, stateDir) })
		if _, err := r.Clean(r.Get(first), r.cleaningAt(0), atOnce); err == nil || !slices.Equal(r.fileNames(), before) {
			t.Fatalf("a failed %s gave %v, and left %v", kind, err, r.fileNames())
		}
		r.wantLog("0[a=1] 1[a=2]")
		r.cleanAt(0)
		r.wantLog("1[a=2]")
	}
}

func TestDamagedBatchIsNotRewritten(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=1 b=value"), keyed("a=2"))
	name := r.fileNames()[0]
	contents, err := crashfs.ReadFile(r.disk, name)
	check(t, err)
	file, err := r.disk.Open(name, storage.Existing)
	check(t, err)
	_, err = file.WriteAt([]byte("V"), int64(strings.Index(string(contents), "value")))
	check(t, errors.Join(err, file.Close()))
	_, err = r.Clean(r.Get(first), r.cleaningAt(0), atOnce)
	wantError(t, err, storage.ErrCorrupt)
}

func TestSealedOrClosedPartitionTakesNoCleanedSegment(t *testing.T) {
	for _, entry := range [][]byte{SealEntry(2, []Seal{{first, 2}}), CloseEntry(2, []ID{first})} {
		r := newReplica(t)
		r.fillSegment(keyed("a=1"), keyed("a=2"))
		before := r.fileNames()
		_, err := r.Clean(r.Get(first), r.cleaningAt(0), func(change func() error) error {
			r.apply(entry)
			return change()
		})
		wantError(t, err, kerr.NotLeaderForPartition)
		if after := r.fileNames(); len(after) > 0 && !slices.Equal(after, before) {
			t.Fatalf("%v became %v", before, after)
		}
	}
}

func TestFetchInFlightOutlivesACleaning(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=1"), keyed("a=2"))
	found, err := r.Get(first).Read(0, 1000, true)
	check(t, err)
	defer found.Release()
	r.cleanAt(0)
	if names := r.fileNames(); len(names) != 1 {
		t.Fatalf("the files are %v", names)
	}
	if data, err := found.AppendTo(nil); err != nil || len(batchtest.Split(data)) != 2 {
		t.Fatalf("the fetch read %d bytes: %v", len(data), err)
	}
}

// Each round swaps out a segment's batches, index and aborts, and removes their files, under readers.
func TestReadersAmidCleaningsSeeOnlyCommittedRecords(t *testing.T) {
	r := newReplica(t)
	r.fillSegment(keyed("a=committed"))
	p, stop, failures := r.Get(first), make(chan struct{}), make(chan error)
	go func() {
		var err error
		for !isClosed(stop) && err == nil {
			var got logtest.Contents
			if got, err = logtest.Read(p, 5000); err == nil && slices.ContainsFunc(got.Records, func(record protocol.Record) bool { return string(record.Value) == "aborted" }) {
				err = errors.New("an aborted record was read")
			}
			if err == nil {
				_, err = p.FirstAtOrAfter(1)
			}
		}
		failures <- err
	}()
	filler := keyed("b=" + strings.Repeat("x", 9000))
	for round := range int64(100) {
		r.fillSegment(inTransaction(1, "a=aborted"), filler, filler, marker(1, 0, false, 0), filler)
		r.cleanAt(round * 200)
		r.cleanAt(round*200 + 100)
		r.fileNames()
	}
	close(stop)
	check(t, <-failures)
}

func isClosed(signal chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestCatchingUpCopiesCleanedSegmentsOnlyWhenItMust(t *testing.T) {
	source, away := newReplica(t), newReplica(t)
	for _, r := range []*replica{source, away} {
		r.fillSegment(keyed("a=1"), keyed("a=2 b=1"))
		r.cleanAt(0)
		r.checkpoint()
	}
	source.fillSegment(keyed("b"), keyed("c=1"))
	source.checkpoint()
	if copied := away.pull(source); copied != len(keyed("b"))+len(keyed("c=1")) {
		t.Fatalf("it copied %d bytes for two batches", copied)
	}
	away.wantLog("1[a=2 b=1] 3[b] 4[c=1]")

	source.fillSegment(keyed("a"), keyed("c=2"))
	source.cleanAt(1000)
	source.cleanAt(2000)
	want := source.fileNames()
	away.pull(source)
	if away.wantLog("6[c=2]"); !slices.Equal(away.fileNames(), want) {
		t.Fatalf("its files are %v, want %v", away.fileNames(), want)
	}
}

func TestAdoptionKeepsTheSegmentsThatEachReplicaCopied(t *testing.T) {
	cleaned, uncleaned := newReplica(t), newReplica(t)
	cleaned.fillSegment(keyed("a=1"), keyed("a=2"))
	uncleaned.fillSegment(keyed("a=1"), keyed("a=2"))
	cleaned.cleanAt(0)
	target := loadReplica(t, crashfs.New())
	target.apply(OpenEntry(2, []Opening{{ID: first, Generation: 2, Arriving: true}}))
	arrival := target.Receive(target.Get(first))
	// The source's leader changes during the move.
	for _, source := range []*replica{uncleaned, cleaned} {
		arrived, err := arrival.Pass(source.Get(first).Export(), source.ReadFile)
		if check(t, err); arrived {
			t.Fatal("it arrived before the seal")
		}
		source.apply(SealEntry(2, []Seal{{first, 2}}))
	}
	_, err := arrival.Pass(cleaned.Get(first).Export(), cleaned.ReadFile)
	check(t, err)
	check(t, target.apply(AdoptEntry(3, []Adoption{{ID: first, Generation: 2, Sealed: uncleaned.Get(first).Export()}})).Err)
	if target.fileNames(); target.segmentFiles() != 1 {
		t.Fatalf("its files are %v", target.fileNames())
	}
	target.wantLog("1[a=2]")
}
