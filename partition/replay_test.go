package partition

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// randomEntry is mostly a sound write, among repeats, gaps, trims, expiries and stale metadata.
func randomEntry(random *rand.Rand, r *replica, step int) []byte {
	id, revision := ID{Index: random.Int32N(3)}, uint64(step+random.IntN(30))
	switch roll := random.IntN(100); {
	case roll < 10:
		return OpenEntry(revision, []Opening{{ID: id, Generation: uint64(step)}})
	case roll < 12:
		return CloseEntry(revision, []ID{id})
	case roll < 18:
		return TrimEntry([]Trim{{id, random.Int64N(20)}})
	case roll < 21:
		return ExpireProducersEntry(int64(step-10), []ID{id})
	}
	producerID, sequence := random.Int64N(2), int32(0)
	if p := r.Get(id); p != nil && p.producers[producerID] != nil {
		recent := p.producers[producerID].recent
		sequence = recent[len(recent)-1].lastSequence + []int32{1, 1, 1, 1, 0, 2}[random.IntN(6)]
	}
	return WriteEntry(int64(step), []Write{r.writeOf(id, sequenced(producerID, 0, sequence, 1+random.IntN(2)))})
}

func (r *replica) describe() map[string]string {
	r.checkpoint()
	check(r.t, r.Sweep())
	described, err := crashfs.Files(r.disk, stateDir)
	check(r.t, err)
	partitions, revision := r.All()
	described["revision"] = fmt.Sprint(revision)
	for _, p := range partitions {
		described[p.id.String()] = string(p.encode(p.log.State()))
	}
	return described
}

// A replica that checkpoints and loses power must give the same answers, and end
// with the same bytes, as one that applies each entry once.
func TestReplayIsDeterministic(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			calm, crashing := loadReplica(t, crashfs.New()), loadReplica(t, crashfs.New())
			var journal []func()
			for step := range 400 {
				term := uint64(step / 50)
				calm.term = term
				entry := randomEntry(random, calm, step)
				want := calm.applyAll(entry)
				replay := func() {
					if crashing.term = term; !reflect.DeepEqual(crashing.applyAll(entry), want) {
						t.Fatalf("step %d does not give %+v again", step, want)
					}
				}
				replay()
				journal = append(journal, replay)
				switch random.IntN(30) {
				case 0:
					crashing.checkpoint()
					journal = nil
				case 1:
					check(t, crashing.Sweep())
				case 2:
					crashing = loadReplica(t, crashing.disk.Survivor(random.Uint64()))
					for _, replay := range journal {
						replay()
					}
				}
			}
			if !maps.Equal(calm.describe(), crashing.describe()) {
				t.Fatal("the replicas differ")
			}
		})
	}
}

func wantClassified(t *testing.T, err error) {
	if !errors.Is(err, storage.ErrCorrupt) && !errors.Is(err, storage.ErrNewerFormat) {
		t.Fatalf("unclassified error %v", err)
	}
}

func FuzzApply(f *testing.F) {
	r := newReplica(f)
	r.fill(first, 2)
	r.checkpoint()
	f.Add(WriteEntry(1, []Write{r.writeOf(first, sequenced(1, 0, 0, 2))}))
	f.Add(OpenEntry(2, []Opening{{ID: ID{Index: 7}}}))
	f.Add(CloseEntry(2, []ID{first}))
	f.Add(TrimEntry([]Trim{{first, 1}}))
	f.Add(ExpireProducersEntry(1, []ID{second}))
	f.Fuzz(func(t *testing.T, entry []byte) {
		check(t, r.Load())
		original := bytes.Clone(entry)
		if _, err := r.Apply(0, entry); err != nil {
			if wantClassified(t, err); len(r.changed) > 0 {
				t.Fatal("part of a malformed entry was applied")
			}
		}
		if !bytes.Equal(entry, original) {
			t.Fatal("applying changed the entry's bytes")
		}
	})
}

func FuzzDecodeRecord(f *testing.F) {
	r := newReplica(f)
	check(f, r.send(first, sequenced(1, 0, 0, 2)).Err)
	f.Add(r.Get(first).encode(r.Get(first).log.State()))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		decoded, err := decodeRecord(encoded)
		if err != nil {
			wantClassified(t, err)
			return
		}
		if again, err := decodeRecord(r.newPartition(decoded).encode(decoded.log)); err != nil || !reflect.DeepEqual(again, decoded) {
			t.Fatalf("%+v came back as %+v, %v", decoded, again, err)
		}
	})
}
