package txn

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

func compacted(log []protocol.Record) (kept []protocol.Record) {
	seen := map[string]bool{}
	for _, record := range slices.Backward(log) {
		if !seen[string(record.Key)] && record.Value != nil {
			kept = append(kept, record)
		}
		seen[string(record.Key)] = true
	}
	return kept
}

// randomRun has several producers, current and outdated, contend for each of two ids.
type randomRun struct {
	*story
	random *rand.Rand
	given  map[string][]Producer
	// unmarked are the partitions that a producer id was let into, and that it has had no marker in since.
	unmarked map[int64]map[Partition]bool
}

func (r *randomRun) step() {
	id := []string{"a", "b"}[r.random.IntN(2)]
	known := r.given[id]
	p := known[max(len(known)-1-r.random.IntN(5)/3*r.random.IntN(3), 0)]
	version, next, err := Protocol(2*r.random.IntN(2)), p, error(nil)
	switch r.random.IntN(12) {
	case 0:
		current := []Producer{NoProducer, p}[r.random.IntN(2)]
		next, err = r.request("init", func() (Producer, error) { return r.c.Init(r.now, id, timeoutMs, current) })
	case 1, 2, 3:
		partition := Partition{id, r.random.Int32N(4)}
		if _, err = r.request("add", func() (Producer, error) { return p, r.c.Add(r.now, id, p, []Partition{partition}, version) }); err == nil {
			if r.unmarked[p.ID] == nil {
				r.unmarked[p.ID] = map[Partition]bool{}
			}
			r.unmarked[p.ID][partition] = true
		}
	case 4, 5, 6:
		commit := r.random.IntN(2) == 0
		next, err = r.request("end", func() (Producer, error) { return r.c.End(r.now, id, p, commit, version) })
	case 7, 8, 9:
		r.mark()
	case 10:
		r.wait([]time.Duration{time.Second, time.Second, time.Minute, 13 * time.Hour}[r.random.IntN(4)])
	default:
		r.takeOver()
	}
	if last := known[len(known)-1]; err == nil && next != p && next != last {
		if next.Epoch == math.MaxInt16 || next.ID < last.ID || next.ID == last.ID && next.Epoch < last.Epoch {
			r.t.Fatalf("%v was given out after %v", next, last)
		}
		r.given[id] = append(known, next)
	}
}

func (r *randomRun) mark() {
	for _, e := range r.marking {
		for _, partition := range e.Partitions {
			delete(r.unmarked[e.Producer.ID], partition)
		}
		if len(r.unmarked[e.Producer.ID]) > 0 {
			r.t.Fatalf("%+v leaves out %v", e, r.unmarked[e.Producer.ID])
		}
	}
	r.writeMarkers()
}

func TestReplayGivesTheLiveStateAndEveryTransactionGetsItsMarkers(t *testing.T) {
	for seed := range uint64(30) {
		r := &randomRun{story: newStory(t), random: rand.New(rand.NewPCG(seed, 0)), unmarked: map[int64]map[Partition]bool{}}
		r.given = map[string][]Producer{"a": {r.startAtEpoch("a", 0)}, "b": {r.startAtEpoch("b", lastUsableEpoch-2)}}
		for step := range 200 {
			r.step()
			for _, log := range [][]protocol.Record{r.log, compacted(r.log)} {
				if c := load(t, log); !reflect.DeepEqual(c.transactions, r.c.transactions) || !reflect.DeepEqual(c.ongoing, r.c.ongoing) {
					t.Fatalf("seed %d, step %d: replayed %+v, live %+v", seed, step, c.transactions, r.c.transactions)
				}
			}
		}
		r.wait(time.Hour)
		r.mark()
		for id, partitions := range r.unmarked {
			if len(partitions) > 0 {
				t.Fatalf("seed %d: producer %d has no marker in %v", seed, id, partitions)
			}
		}
		if r.wait(2 * testConfig.IDExpiration); len(compacted(r.log)) > 0 {
			t.Fatalf("seed %d: %+v are left after everyone fell silent", seed, r.c.transactions)
		}
	}
}

func TestReplayReadsKafkasOlderValueAndRefusesNewerFormats(t *testing.T) {
	old := kmsg.TxnMetadataValue{ProducerID: 7, ProducerEpoch: 3, State: kmsg.TransactionStatePrepareAbort, Topics: []kmsg.TxnMetadataValueTopic{{Topic: "t", Partitions: []int32{1, 0}}}}
	s := newStory(t)
	s.log = []protocol.Record{{Key: recordKey(testID), Value: old.AppendTo(nil)}}
	s.takeOver()
	s.writeMarkers()
	s.wait(time.Second)
	s.want("  markers: commit=false 7/3 [{t 0} {t 1}]", "  record: CompleteAbort 7/3 []")

	old.State = 9
	for what, record := range map[string]protocol.Record{
		"key":   {Key: []byte{0, 1, 0, 0}},
		"value": {Key: recordKey(testID), Value: []byte{0, 2}},
		"state": {Key: recordKey(testID), Value: old.AppendTo(nil)},
	} {
		if err := s.c.Replay(record); !errors.Is(err, errNewerFormat) || s.c.transactions[testID].producer != (Producer{7, 3}) {
			t.Errorf("a newer %s: got %v, and %+v", what, err, s.c.transactions)
		}
	}
}

func FuzzReplay(f *testing.F) {
	s := newStory(f)
	p := s.init(NoProducer)
	s.add(p, 0, 1)
	s.end(p, true, Version2)
	for _, record := range s.log {
		f.Add(record.Key, record.Value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		s := newStory(t)
		if record := (protocol.Record{Key: key, Value: value}); s.c.Replay(record) == nil {
			s.log = append(s.log, record)
			s.takeOver()
			s.wait(time.Minute)
			s.writeMarkers()
			s.wait(time.Minute)
		} else if len(s.c.transactions) > 0 {
			t.Fatal("a refused record changed the state")
		}
	})
}
