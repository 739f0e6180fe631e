package log

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const never = math.MaxInt64

func TestWhenCompactionIsDue(t *testing.T) {
	l, size := oneEach(t, crashfs.New(), 100, 200, 300, 400, 500)
	l.state.cleanedTo = 2
	for _, test := range []struct {
		why    string
		rules  Compaction
		stable int64
		want   Need
	}{
		{"over the ratio", Compaction{DirtyRatio: 0.4, MaxLagMs: never}, 5, Need{Clean: true, End: 4, ChangesMs: never}},
		{"at the ratio", Compaction{DirtyRatio: 0.5, MaxLagMs: never}, 5, Need{End: 2, ChangesMs: never}},
		{"a transaction is open", Compaction{MaxLagMs: never}, 3, Need{Clean: true, End: 3, ChangesMs: never}},
		{"a segment is too young", Compaction{MinLagMs: 650, MaxLagMs: never}, 5, Need{Clean: true, End: 3, ChangesMs: 1050}},
		{"not yet overdue", Compaction{DirtyRatio: 1, MaxLagMs: 701}, 5, Need{End: 2, ChangesMs: 1001}},
		{"overdue", Compaction{DirtyRatio: 1, MaxLagMs: 700}, 5, Need{Clean: true, End: 4, ChangesMs: 1200}},
		{"the last segment is overdue", Compaction{DirtyRatio: 1, MaxLagMs: 500}, 5, Need{Roll: true, Clean: true, End: 4, ChangesMs: never}},
		{"the last segment tips the ratio", Compaction{DirtyRatio: 0.5, MaxLagMs: never, RollBytes: size}, 5, Need{Roll: true, End: 2, ChangesMs: never}},
		{"the last segment is small", Compaction{DirtyRatio: 0.5, MaxLagMs: never, RollBytes: size + 1}, 5, Need{End: 2, ChangesMs: never}},
	} {
		if got := l.Need(test.rules, test.stable, 1000); got != test.want {
			t.Errorf("%s: got %+v, want %+v", test.why, got, test.want)
		}
	}
}

func cleanAll(t testing.TB, l *Log, rules Compaction) {
	t.Helper()
	_, end := l.Bounds()
	check(t, l.Roll())
	_, err := l.Clean(Cleaning{
		Compaction: rules, End: end, MapBytes: 128 << 20, Pace: func(int, bool) error { return nil },
		Guard: func(create func() error) error { return create() },
		Swap:  func(change func() []string) error { change(); return nil },
	})
	check(t, err)
}

func keyedAt(timestamp int64, key byte) protocol.Batch {
	return protocol.NewBatch([]protocol.Record{{Timestamp: timestamp, Key: []byte{key}, Value: make([]byte, 3000)}})
}

func TestMergesDoNotHoldRetentionBack(t *testing.T) {
	l := openOn(crashfs.New(), State{})
	for key, timestamp := range []int64{100, 110, 125, 126, 300} {
		appendAll(t, l, Placement{SegmentBytes: 1}, keyedAt(timestamp, byte(key)))
	}
	cleanAll(t, l, Compaction{SegmentBytes: 1 << 20, MergeSpanMs: 25})
	if got, start := baseOffsets(l), l.RetainedStart(Retention{Ms: 100, Bytes: -1}, 226); !slices.Equal(got, []int64{0, 3, 4}) || start != 3 {
		t.Fatalf("segments start at %v, and retention keeps from %d", got, start)
	}
}

func TestLookupsCrossGaps(t *testing.T) {
	l := openOn(crashfs.New(), State{})
	var kept []int64
	for offset := range int64(90) {
		key := byte(offset)
		if offset%3 > 0 {
			key = 255
		} else {
			kept = append(kept, offset)
		}
		appendAll(t, l, Placement{SegmentBytes: 40_000, SegmentMs: never}, keyedAt(offset*10, key))
	}
	cleanAll(t, l, Compaction{SegmentBytes: 1 << 20, MergeSpanMs: never})
	kept = append(kept, 89)
	for offset := range int64(90) {
		next, _ := slices.BinarySearch(kept, offset)
		data, err := read(l, offset, 7000, true)
		check(t, err)
		moment, err := l.FirstAtOrAfter(offset * 10)
		check(t, err)
		if batches := batchtest.Split(data); batches[0].BaseOffset() != kept[next] || len(batches) != min(2, len(kept)-next) || moment.Offset != kept[next] {
			t.Fatalf("offset %d gives %d batches from %d, and its time gives %d; want %d", offset, len(batches), batches[0].BaseOffset(), moment.Offset, kept[next])
		}
	}
}

func TestKeyMapGrowsWithinItsBudget(t *testing.T) {
	const budgetBytes = 4 << 20
	keys, count := newKeyMap(budgetBytes), int64(0)
	key := func(i int64) []byte { return binary.AppendVarint(nil, i) }
	if len(keys.slots)*keySlotBytes > budgetBytes/32 {
		t.Fatalf("an empty map has %d slots", len(keys.slots))
	}
	for keys.put(key(count), count+1) {
		count++
	}
	if peak := (len(keys.slots) + len(keys.slots)/keyMapGrowth) * keySlotBytes; peak > budgetBytes || count < budgetBytes/34 {
		t.Fatalf("%d keys took %d bytes", count, peak)
	}
	for i := range count {
		if !keys.supersedes(key(i), i) || keys.supersedes(key(i), i+1) {
			t.Fatalf("key %d is not at its offset", i)
		}
	}
	if keys.supersedes(key(count), 0) || !keys.put(key(0), 9) || !keys.supersedes(key(0), 8) {
		t.Fatal("a full map holds a refused key, or refuses a known one")
	}
	if newKeyMap(1).digest(key(0)) == keys.digest(key(0)) {
		t.Fatal("two maps hash a key alike, so a client could know how")
	}
}
