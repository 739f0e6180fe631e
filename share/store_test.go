package share

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

var jobs = Key{Group: "g", Topic: [16]byte{1}}

// keeper drives a store as its caller must.
type keeper struct {
	*Store
	t   *testing.T
	now time.Time
	log []protocol.Record
}

func newKeeper(t *testing.T) *keeper { return &keeper{Store: NewStore(), t: t, now: time.Unix(1e9, 0)} }

func (k *keeper) do(action Action, key Key, snapshot Snapshot) Answer {
	k.t.Helper()
	k.now = k.now.Add(time.Millisecond)
	answer := k.Apply(k.now, Request{action, key, snapshot})
	records, err := k.TakeRecords()
	if err != nil {
		k.t.Fatal(err)
	}
	k.log = append(k.log, records...)
	return answer
}

func (k *keeper) open(partitions int32) {
	k.do(Open, Key{jobs.Group, jobs.Topic, partitions}, Snapshot{})
}

func (k *keeper) load(leaderEpoch int32) Snapshot {
	return k.do(Load, jobs, Snapshot{LeaderEpoch: leaderEpoch}).Entries[0].Snapshot
}

func (k *keeper) save(under Snapshot, sequence int32, start int64, want error) {
	k.t.Helper()
	under.Sequence, under.Start = sequence, start
	if err := kerr.ErrorForCode(k.do(Save, jobs, under).ErrorCode); !errors.Is(err, want) {
		k.t.Fatalf("saving start %d: got %v, want %v", start, err, want)
	}
}

func (k *keeper) wantStarts(want ...int64) {
	k.t.Helper()
	var starts []int64
	for _, entry := range k.do(Describe, jobs, Snapshot{}).Entries {
		starts = append(starts, entry.Snapshot.Start)
	}
	if !slices.Equal(starts, want) {
		k.t.Fatalf("the starts are %v, want %v", starts, want)
	}
}

func TestOnlyTheLatestLeaseSaves(t *testing.T) {
	k := newKeeper(t)
	k.open(1)
	old := k.load(3)
	k.save(old, 2, 20, nil)
	k.save(old, 1, 10, nil) // late
	k.wantStarts(20)

	sameLeader := k.load(3)
	k.save(old, 3, 30, kerr.FencedStateEpoch)
	current := k.load(4)
	k.save(sameLeader, 1, 30, kerr.FencedStateEpoch)
	if code := k.do(Load, jobs, Snapshot{LeaderEpoch: 3}).ErrorCode; code != kerr.FencedLeaderEpoch.Code {
		t.Errorf("a deposed leader's load got code %d", code)
	}
	k.save(current, 1, 40, nil)

	k.do(Reset, jobs, Snapshot{Progress: Progress{Start: 5}})
	k.save(current, 2, 50, kerr.FencedStateEpoch)
	k.wantStarts(5)
}

func TestALeaseDoesNotOutliveItsKey(t *testing.T) {
	k := newKeeper(t)
	k.open(1)
	old := k.load(0)
	k.do(DeleteGroup, jobs, Snapshot{})
	k.save(old, 1, 10, kerr.FencedStateEpoch)
	k.wantStarts()
	k.open(1)
	if again := k.load(0); again.Lease.Epoch != old.Lease.Epoch {
		t.Fatalf("the test needs the same epoch twice, and has %+v and %+v", old, again)
	}
	k.save(old, 1, 10, kerr.FencedStateEpoch)
}

func TestOpeningKeepsWhatThereIs(t *testing.T) {
	k := newKeeper(t)
	k.open(2)
	k.save(k.load(0), 1, 7, nil)
	k.open(3)
	k.wantStarts(7, NoStart, 0)
	k.DropTopics(k.now, func(topic [16]byte) bool { return topic != jobs.Topic })
	k.wantStarts(7, NoStart, 0)
	k.DropTopics(k.now, func(topic [16]byte) bool { return topic == jobs.Topic })
	k.wantStarts()
}

func TestReplayingTheLogGivesTheLiveStore(t *testing.T) {
	rng, k := rand.New(rand.NewPCG(1, 2)), newKeeper(t)
	for range 300 {
		key := Key{string(rune('a' + rng.IntN(2))), [16]byte{byte(rng.IntN(2))}, rng.Int32N(3)}
		snapshot, _ := k.get(key)
		snapshot.Sequence++
		snapshot.Progress = Progress{Start: rng.Int64N(5), Ranges: []Range{{First: 5, Last: 6, Deliveries: 2}, {First: 9, Last: 9, Done: true}}}
		k.do([]Action{Load, Save, Save, Save, Open, Open, Reset, DeleteTopic, DeleteGroup}[rng.IntN(9)], key, snapshot)

		compacted := NewStore()
		for i, record := range k.log {
			if !slices.ContainsFunc(k.log[i+1:], func(later protocol.Record) bool { return bytes.Equal(later.Key, record.Key) }) {
				if err := compacted.Replay(record); err != nil {
					t.Fatal(err)
				}
			}
		}
		if !reflect.DeepEqual(compacted.topics, k.topics) {
			t.Fatalf("the compacted log gives %v, and the store has %v", compacted.topics, k.topics)
		}
	}
}

var sample = Snapshot{
	Progress: Progress{Start: 5, Ranges: []Range{{First: 5, Last: 6, Deliveries: 2}, {First: 8, Last: 10, Done: true}}},
	Lease:    Lease{CreatedMs: 0x11, Epoch: 2}, Sequence: 1, LeaderEpoch: 3,
}

func TestRecordsAreKafkasShareSnapshots(t *testing.T) {
	const key = "0000" + "000167" + "01000000000000000000000000000000" + "00000000"
	const value = "0000" + "00000001" + "00000002" + "00000003" + "0000000000000005" + "0000000000000011" + "0000000000000022" + "03" +
		"0000000000000005" + "0000000000000006" + "00" + "0002" + "00" +
		"0000000000000008" + "000000000000000a" + "04" + "0000" + "00" + "01" + "0004" + "00000003"
	if gotKey, gotValue := hex.EncodeToString(jobs.encode()), hex.EncodeToString(sample.encode(0x22)); gotKey != key || gotValue != value {
		t.Errorf("got %s = %s, want %s = %s", gotKey, gotValue, key, value)
	}
}

func TestUnreadableRecordsAreRefused(t *testing.T) {
	key, value := jobs.encode(), sample.encode(0)
	overlapping := sample
	overlapping.Start = 6
	for name, c := range map[string]struct {
		key, value []byte
		newer      bool
	}{
		"a newer key":   {append([]byte{0, 2}, key[2:]...), value, true},
		"a newer value": {key, append([]byte{0, 1}, value[2:]...), true},
		"a short key":   {key[:9], value, false},
		"a short value": {key, value[:len(value)-1], false},
		"bad ranges":    {key, overlapping.encode(0), false},
	} {
		s := NewStore()
		if err := s.Replay(protocol.Record{Key: c.key, Value: c.value}); err == nil || errors.Is(err, errNewerFormat) != c.newer || len(s.topics) > 0 {
			t.Errorf("%s: got %v and the state %v", name, err, s.topics)
		}
	}
}

func FuzzReplay(f *testing.F) {
	f.Add(jobs.encode(), sample.encode(0))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		s := NewStore()
		if s.Replay(protocol.Record{Key: key, Value: value}) != nil {
			return
		}
		decoded, _ := decodeKey(key)
		if snapshot, found := s.get(decoded); found {
			if progress := Resume(snapshot.Progress).Progress(); progress.check() != nil {
				t.Fatalf("%+v resumes as %+v", snapshot, progress)
			}
		}
	})
}
