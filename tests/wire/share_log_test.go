package wire

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// work acquires records as a client does, accepting those that are there and calling the other
// offsets gaps, until it has seen the value last. It returns the values.
func (s *sharer) work(t *testing.T, last string) string {
	t.Helper()
	var seen []string
	for !slices.Contains(seen, last) {
		got := s.acquire(t, upTo(3))
		present := map[int64]string{}
		for _, b := range parseBatches(t, got.Records) {
			if b.Attributes&controlBit == 0 {
				for _, r := range recordsIn(t, b) {
					present[r.Offset] = string(r.Value)
				}
			}
		}
		for _, run := range got.AcquiredRecords {
			types := make([]int8, run.LastOffset-run.FirstOffset+1)
			for i := range types {
				if value, found := present[run.FirstOffset+int64(i)]; found {
					seen, types[i] = append(seen, value), accept
				}
			}
			s.acknowledge(t, ack(run.FirstOffset, run.LastOffset, types...))
		}
	}
	return strings.Join(seen, " ")
}

func TestShareIsolationLevels(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	producer := newClient(t, kgo.TransactionalID(uniqueName(t)), kgo.DefaultProduceTopic(p.topic))
	begin := func(texts ...string) {
		must(t, producer.BeginTransaction())
		for _, text := range texts {
			must(t, producer.ProduceSync(patientContext(t), kgo.StringRecord(text)).FirstErr())
		}
	}
	end := func(how kgo.TransactionEndTry) { must(t, producer.EndTransaction(patientContext(t), how)) }
	begin("x1", "x2", "x3", "x4")
	end(kgo.TryAbort)
	begin("a", "b")
	end(kgo.TryCommit)
	begin("x5")
	p.append(t, values("c"))

	equal(t, "read_uncommitted", newShareGroup(t).joinToRead(t, p).work(t, "c"), "x1 x2 x3 x4 a b x5 c")
	g := newShareGroup(t, "share.isolation.level=read_committed")
	s := g.joinToRead(t, p)
	equal(t, "up to the open transaction", s.work(t, "b"), "a b")
	end(kgo.TryAbort)
	begin("d")
	end(kgo.TryCommit)
	p.append(t, values("e"))
	equal(t, "after it", s.work(t, "e"), "c d e")
	eventually(t, "the lag", 0, func() int64 { return g.startAndLag(t, p)[1] })
}

func TestShareGroupsCrossTheGapsOfCompaction(t *testing.T) {
	t.Parallel()
	p := newPartition(t, "cleanup.policy=compact", "min.cleanable.dirty.ratio=0", "segment.ms=100")
	keyed := func(pairs ...string) batch {
		var records []record
		for i, pair := range pairs {
			records = append(records, record{Offset: int64(i), Timestamp: recent, Key: []byte(pair[:1]), Value: []byte(pair)})
		}
		return batchOf(records...)
	}
	g := newShareGroup(t)
	s := g.joinToRead(t, p)
	p.append(t, keyed("a1", "a2"))
	s.wantRuns(t, "0-1x1")
	s.acknowledge(t, ack(0, 1, release))
	p.append(t, keyed("b1", "c1", "b2"), keyed("a3"), keyed("a4"), keyed("a5"), keyed("a6"), keyed("a7", "b3"))

	later := recent
	eventually(t, "the first records", "c1 a7 b3", func() string {
		later += 1000 // which rolls the segment
		p.append(t, batchOf(record{Timestamp: later, Key: []byte("z"), Value: []byte("z")}))
		var kept []string
		for _, r := range recordsIn(t, p.stored(t)...) {
			if r.Key[0] != 'z' {
				kept = append(kept, string(r.Value))
			}
		}
		return strings.Join(kept, " ")
	})
	p.append(t, keyed("end"))
	equal(t, "delivered", strings.ReplaceAll(s.work(t, "end"), " z", ""), "c1 a7 b3 end")
	eventually(t, "the lag", 0, func() int64 { return g.startAndLag(t, p)[1] })
}
