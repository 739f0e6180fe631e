package partition

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/log/logtest"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var compactionSeeds = flag.Uint64("compaction-seeds", 6, "how many histories to compact")

// history makes the entries of one partition, and keeps the records that they commit in a plain list.
type history struct {
	random       *rand.Rand
	segmentBytes int32
	nowMs        int64

	entries    [][]byte
	start, end int64
	committed  []protocol.Record // in the order of their commits
	open       map[int64][]protocol.Record
}

func (h *history) write(batch protocol.Batch) {
	h.entries = append(h.entries, WriteEntry(h.nowMs, []Write{{ID: first, SegmentBytes: h.segmentBytes, SegmentMs: math.MaxInt64, Batch: batch, Guard: NoGuard}}))
	h.end += int64(batch.RecordCount())
}

func (h *history) produce(t *testing.T) {
	records := make([]protocol.Record, 1+h.random.IntN(6))
	for i := range records {
		records[i] = protocol.Record{Offset: h.end + int64(i), Timestamp: h.nowMs - h.random.Int64N(20), Key: fmt.Append(nil, h.random.IntN(40))}
		if h.random.IntN(4) > 0 {
			records[i].Value = bytes.Repeat(fmt.Append(nil, h.end), h.random.IntN(int(h.segmentBytes)/100))
		}
	}
	rules := protocol.Rules{
		MaxBatchBytes: math.MaxInt32, MaxInflatedRecordBytes: math.MaxInt32, NowMs: h.nowMs, TimestampBeforeMaxMs: math.MaxInt64,
		Compression: []string{"gzip", "snappy", "lz4", "zstd", "producer"}[min(h.random.IntN(16), 4)],
	}
	batch, err := rules.Admit(protocol.NewBatch(records))
	check(t, err)
	if id := h.random.Int64N(5); id < 3 {
		batch.MakeTransactional(id, 0)
		h.open[id] = append(h.open[id], records...)
	} else {
		h.committed = append(h.committed, records...)
	}
	h.write(batch)
}

func (h *history) endTransaction(id int64, commit bool) {
	if commit {
		h.committed = append(h.committed, h.open[id]...)
	}
	delete(h.open, id)
	h.write(marker(id, 0, commit, 0))
}

func (h *history) step(t *testing.T) {
	h.nowMs += h.random.Int64N(10)
	switch roll := h.random.IntN(200); {
	case roll < 1:
		h.start += h.random.Int64N((h.end-h.start)/2 + 1)
		h.entries = append(h.entries, TrimEntry([]Trim{{first, h.start}}))
	case roll < 5:
		h.entries = append(h.entries, RollEntry([]ID{first}))
	case roll < 10:
		h.entries = append(h.entries, ExpireProducersEntry(h.nowMs-20, []ID{first}))
	case roll < 70:
		h.endTransaction(h.random.Int64N(3), h.random.IntN(2) == 0)
	default:
		h.produce(t)
	}
}

// visible returns the committed records from the start up to stable.
func (h *history) visible(stable int64) []protocol.Record {
	records := slices.DeleteFunc(slices.Clone(h.committed), func(record protocol.Record) bool { return record.Offset < h.start || record.Offset >= stable })
	slices.SortFunc(records, func(a, b protocol.Record) int { return int(a.Offset - b.Offset) })
	return records
}

// follower is a replica that applies a history, and cleans, checkpoints and crashes as it pleases.
type follower struct {
	*replica
	*history
	applied, stored int
}

func (f *follower) catchUp() {
	for ; f.applied < len(f.entries); f.applied++ {
		check(f.t, f.apply(f.entries[f.applied]).Err)
	}
}

func (f *follower) store() {
	f.checkpoint()
	f.stored = f.applied
	check(f.t, f.Sweep())
	all, err := ReadStored(f.disk, stateDir, f.table)
	check(f.t, err)
	for _, p := range all {
		_, err := log.Verify(f.t.Context(), p.Segments, p.EpochAt, func(damage log.Damage) { f.t.Fatalf("sound files count as damaged: %+v", damage) })
		check(f.t, err)
	}
}

func (f *follower) rules() log.Compaction {
	return log.Compaction{MaxLagMs: math.MaxInt64, TombstoneMs: 40, MarkerMs: 40, SegmentBytes: int64(f.segmentBytes), MergeSpanMs: math.MaxInt64}
}

// verify compares what a consumer reads with the history.
func (f *follower) verify() logtest.Contents {
	p := f.Get(first)
	got, err := logtest.Read(p, 1+f.random.IntN(2*int(f.segmentBytes)))
	check(f.t, err)
	want := f.visible(p.LastStable())
	if start, end := p.Bounds(); start != f.start || end != f.end {
		f.t.Fatalf("the log holds %d to %d, want %d to %d", start, end, f.start, f.end)
	}
	if table := logtest.Table(got.Records); !maps.Equal(table, logtest.Table(want)) {
		f.t.Fatalf("a consumer ends up with\n%v, want\n%v", table, logtest.Table(want))
	}
	for _, record := range got.Records {
		i := slices.IndexFunc(want, func(other protocol.Record) bool { return other.Offset == record.Offset })
		if i < 0 || !reflect.DeepEqual(want[i], record) {
			f.t.Fatalf("%+v was not committed there, or is out of order", record)
		}
		want = want[i+1:]
	}
	return got
}

// clean runs one pass, amid which more happens. It returns disks as power cuts during the pass would leave them.
func (f *follower) clean(t *testing.T, busy bool) (cuts []follower) {
	p := f.Get(first)
	need := p.Need(f.rules(), math.MaxInt64, f.history.nowMs)
	if !need.Clean {
		return nil
	}
	disk := f.disk
	disk.Observe(func(op crashfs.Op) {
		// Whether a checkpoint that is being committed survives is not known here.
		if strings.HasPrefix(op.Path, stateDir) && f.random.IntN(60) == 0 {
			cuts = append(cuts, follower{&replica{disk: disk.Survivor(f.random.Uint64())}, f.history, f.stored, f.stored})
		}
	})
	defer disk.Observe(nil)
	_, err := f.Clean(p, log.Cleaning{
		Compaction: f.rules(), NowMs: f.history.nowMs, End: need.End, MapBytes: []int64{200, 1 << 20}[f.random.IntN(2)],
		Pace: func(int, bool) error {
			if busy && f.random.IntN(8) == 0 {
				f.step(t)
				f.catchUp()
			}
			return nil
		},
	}, func(change func() error) error {
		err := change()
		if f.random.IntN(4) == 0 {
			f.store()
			f.verify()
		}
		return err
	})
	if !errors.Is(err, log.ErrOutOfRange) {
		check(t, err)
	}
	return cuts
}

func (f *follower) restartOn(t *testing.T, disk *crashfs.FS) {
	f.replica, f.applied = loadReplica(t, disk), f.stored
	f.catchUp()
}

func (f *follower) pullFrom(source *follower) {
	source.store()
	f.pull(source.replica)
	f.applied, f.stored = source.stored, source.stored
}

// settle cleans until nothing is due, now or later.
func (f *follower) settle(t *testing.T) {
	for passes := 0; ; passes++ {
		need := f.Get(first).Need(f.rules(), math.MaxInt64, f.history.nowMs)
		if !need.Clean && need.ChangesMs == math.MaxInt64 {
			return
		}
		if passes > 500 {
			t.Fatal("cleaning does not end")
		}
		if !need.Clean {
			f.history.nowMs = need.ChangesMs
		}
		f.clean(t, false)
	}
}

func TestCompactionFollowsAMapThroughCrashesAndAbsences(t *testing.T) {
	for seed := range *compactionSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			h := &history{random: rand.New(rand.NewPCG(seed, 0)), segmentBytes: []int32{900, 4000, 30_000}[seed%3], nowMs: 1000, open: map[int64][]protocol.Record{}}
			present, absent := &follower{replica: newReplica(t), history: h}, &follower{replica: newReplica(t), history: h}
			present.store()
			absent.store()
			for range 30 {
				for range h.random.IntN(30) {
					h.step(t)
				}
				present.catchUp()
				for _, cut := range present.clean(t, true) {
					cut.restartOn(t, cut.disk)
					if cut.verify(); h.random.IntN(2) == 0 {
						*present = cut
					}
				}
				present.verify()
				switch h.random.IntN(6) {
				case 0:
					absent.pullFrom(present)
					absent.restartOn(t, absent.disk.Survivor(seed))
					absent.verify()
					present, absent = absent, present
				case 1:
					absent.catchUp()
					absent.verify()
					present, absent = absent, present
				}
			}
			finishAndVerify(t, present)
			finishAndVerify(t, absent)
		})
	}
}

// finishAndVerify checks that in the end only the last value of each key is left, in few files.
func finishAndVerify(t *testing.T, f *follower) {
	for id := range int64(3) {
		f.endTransaction(id, id == 0)
	}
	f.entries = append(f.entries, ExpireProducersEntry(math.MaxInt64, []ID{first}))
	// A cleaned range's last batch stays, with its marker, until a later range takes it in.
	for range 3 {
		record := protocol.Record{Offset: f.end, Timestamp: f.history.nowMs, Key: []byte("last"), Value: []byte("value")}
		f.committed = append(f.committed, record)
		f.write(protocol.NewBatch([]protocol.Record{record}))
		f.entries = append(f.entries, RollEntry([]ID{first}))
		f.catchUp()
		f.settle(t)
	}
	got := f.verify()
	if live := len(logtest.Table(got.Records)); len(got.Records) != live || got.Markers() > live+f.segmentFiles() {
		t.Fatalf("%d records and %d markers are left for %d keys", len(got.Records), got.Markers(), live)
	}
	f.store()
	files, err := crashfs.Files(f.disk, stateDir)
	check(t, err)
	var onDisk int64
	for name, contents := range files {
		if strings.HasSuffix(name, ".log") {
			onDisk += int64(len(contents))
		}
	}
	if size := f.Get(first).SizeBytes(); onDisk != size || int64(f.segmentFiles()) > 2+3*size/int64(f.segmentBytes) {
		t.Fatalf("%d bytes of batches take %d bytes in %d files", size, onDisk, f.segmentFiles())
	}
}
