package stream

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// JoinRig is a Driver whose sources start unloaded, which can batch records into one commit and show the state.
type JoinRig struct {
	*Driver
	StateBytesWritten int
	stores            []*flow.MemoryStore
}

type meteredStore struct {
	*flow.MemoryStore
	written *int
}

func (s meteredStore) Apply(key, value []byte) {
	*s.written += len(key) + len(value)
	s.MemoryStore.Apply(key, value)
}

func NewJoinRig(t testing.TB, p *Pipeline, now time.Time, bounded bool) *JoinRig {
	t.Helper()
	d := &Driver{t: t, now: now.UnixMilli(), offsets: map[string]int64{}, written: map[string][]*kgo.Record{}}
	r := &JoinRig{Driver: d}
	r.start(p, bounded)
	return r
}

// start runs a pipeline on the stores of the one before, if any.
func (r *JoinRig) start(p *Pipeline, bounded bool) {
	r.t.Helper()
	plan, err := p.graph.Plan()
	r.check(err)
	topics, tasks := map[string]int{}, 0
	for _, node := range p.graph.Nodes {
		if node.Source != nil {
			topics[node.Source.Topic] = 1
		}
	}
	r.local, err = flow.NewLocal(flow.LocalConfig{
		Plan: plan, Topics: topics, Bounded: bounded, BadRecords: p.badRecords,
		Write: func(record *kgo.Record) { r.written[record.Topic] = append(r.written[record.Topic], record) },
		NewStore: func() flow.Applier {
			if tasks++; tasks > len(r.stores) {
				r.stores = append(r.stores, flow.NewMemoryStore())
			}
			return meteredStore{r.stores[tasks-1], &r.StateBytesWritten}
		},
	}, r.now)
	r.check(err)
	r.settle()
}

// Redeploy changes to a pipeline whose first stages are the same.
func (r *JoinRig) Redeploy(p *Pipeline) { r.start(p, false) }

func (r *JoinRig) Load(sources ...string) {
	for _, source := range sources {
		r.source(source).Loaded()
	}
	r.settle()
}

// LoadAndCrash loads a source, and restarts after every commit until the work that this releases is done.
func (r *JoinRig) LoadAndCrash(source string) (commits int) {
	r.source(source).Loaded()
	for more := true; more; commits++ {
		var err error
		more, err = r.local.Tasks[0].Advance(r.now)
		r.check(err)
		r.check(r.local.Tasks[0].Flush(r.t.(testing.TB).Context(), r.stores[0].Apply))
		r.check(r.local.Restart())
	}
	return commits
}

// Crash is Restart, but loads no source.
func (r *JoinRig) Crash() {
	r.settle()
	r.check(r.local.Restart())
	r.settle()
}

// Feed appends a record, and leaves it to a later call to commit.
func (r *JoinRig) Feed(record *kgo.Record) {
	r.check(r.source(record.Topic).Feed([]*kgo.Record{record}))
}

func (r *JoinRig) Commit() { r.settle() }

// StateKeys counts what a step has stored, but for its watermark.
func (r *JoinRig) StateKeys(step string) (keys int) {
	prefix := []byte("step:" + step + "\x00")
	for _, store := range r.stores {
		r.check(store.Scan(prefix, flow.After(prefix), func(key, _ []byte) bool {
			if !bytes.HasPrefix(key[len(prefix):], []byte("#watermark")) {
				keys++
			}
			return true
		}))
	}
	return keys
}

func (k Keyed[K, T]) WithKeyCodec(keys Codec[K]) Keyed[K, T] {
	k.keys = keys
	return k
}

func FuzzPairCodec(f *testing.F) {
	pairs := pairCodec(String(), pairCodec(Bytes(), String()))
	f.Add([]byte{3, 0, 0, 0, 1, 'a', 2, 'b'})
	f.Fuzz(func(t *testing.T, data []byte) {
		pair, err := pairs.Decode(data)
		if err != nil {
			return
		}
		encoded, _ := pairs.Append(nil, pair)
		again, err := pairs.Decode(encoded)
		if err != nil || again.Left != pair.Left || again.Right.Right != pair.Right.Right || !bytes.Equal(again.Right.Left, pair.Right.Left) {
			t.Fatalf("%v came back as %v, %v", pair, again, err)
		}
	})
}
