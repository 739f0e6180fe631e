package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	plain     = Partition{"plain", 0}
	other     = Partition{"plain", 1}
	compacted = Partition{"compacted", 0}
	trimmed   = Partition{"trimmed", 0}
)

// A story builds a history, each event after the one before. logs is what the broker holds.
type story struct {
	History
	clock  time.Duration
	logs   map[Partition][]Entry
	ends   map[Partition]int64
	starts map[Partition]int64
	hidden map[string]bool
}

func newStory() *story {
	return &story{
		History: History{Topics: []Topic{
			{Name: "plain", Partitions: 2}, {Name: "compacted", Partitions: 1, Compacted: true}, {Name: "trimmed", Partitions: 1, Trimmed: true, KeptBytes: 100},
		}},
		logs: map[Partition][]Entry{}, ends: map[Partition]int64{}, starts: map[Partition]int64{}, hidden: map[string]bool{},
	}
}

func (s *story) span() Span {
	s.clock += 2 * time.Second
	return Span{s.clock - time.Second, s.clock}
}

func (s *story) store(p Partition, record Record) int64 {
	s.logs[p] = append(s.logs[p], Entry{s.ends[p], record})
	s.ends[p]++
	return s.ends[p] - 1
}

// send is a write that has reached no log.
func (s *story) send(p Partition, key string, outcome Outcome) *Write {
	w := &Write{Record: Record{ID: fmt.Sprint("r", len(s.Writes)), Key: key}, Span: s.span(), Producer: "p", Partition: p, Outcome: outcome}
	s.Writes = append(s.Writes, w)
	return w
}

func (s *story) acknowledge(w *Write) *Write {
	w.Outcome, w.Offsets = OK, append(w.Offsets, s.store(w.Partition, w.Record))
	return w
}

func (s *story) write(p Partition) *Write { return s.put(p, "k") }

func (s *story) put(p Partition, key string) *Write { return s.acknowledge(s.send(p, key, OK)) }

func (s *story) delete(key string) *Write {
	w := s.send(compacted, key, OK)
	w.Tombstone = true
	return s.acknowledge(w)
}

func (s *story) remove(writes ...*Write) {
	for _, w := range writes {
		s.logs[w.Partition] = slices.DeleteFunc(s.logs[w.Partition], func(e Entry) bool { return e.ID == w.ID })
	}
}

// forget removes the last write, and gives its offset to the next.
func (s *story) forget(w *Write) {
	s.remove(w)
	s.ends[w.Partition]--
}

// transact writes to each partition, and shows as many of those records as visible says.
func (s *story) transact(ending Ending, visible int, partitions ...Partition) *Transaction {
	t := &Transaction{ID: fmt.Sprint("t", len(s.Transactions)), Ending: ending}
	for i, p := range partitions {
		w := s.write(p)
		w.Transaction, s.hidden[w.ID] = t.ID, i >= visible
		s.store(p, Record{ID: "marker of " + t.ID, Marker: true})
	}
	t.CommitAsked, s.Transactions = s.span().Began, append(s.Transactions, t)
	return t
}

func (s *story) view(p Partition, readCommitted bool) Poll {
	entries := slices.DeleteFunc(slices.Clone(s.logs[p]), func(e Entry) bool { return e.Offset < s.starts[p] || readCommitted && s.hidden[e.ID] })
	return Poll{Reader: "reader", Partition: p, ReadCommitted: readCommitted, At: s.span().Ended, Next: s.ends[p], LogStart: s.starts[p], Entries: entries}
}

func (s *story) poll(p Partition, readCommitted bool) *Poll {
	s.Polls = append(s.Polls, s.view(p, readCommitted))
	return &s.Polls[len(s.Polls)-1]
}

func (s *story) readFinals() {
	for _, p := range []Partition{plain, other, compacted, trimmed} {
		for _, readCommitted := range []bool{false, true} {
			s.Finals = append(s.Finals, Final{Poll: s.view(p, readCommitted), LastStable: s.ends[p], Bytes: 100})
		}
	}
}

func (s *story) commit(offset int64, outcome Outcome) *Commit {
	s.Commits = append(s.Commits, Commit{Span: s.span(), Group: "g", Partition: plain, Offset: offset, Outcome: outcome})
	return &s.Commits[len(s.Commits)-1]
}

func (s *story) lookUp(offsets ...int64) {
	for _, offset := range offsets {
		s.Lookups = append(s.Lookups, Lookup{Span: s.span(), Group: "g", Partition: plain, Offset: offset})
	}
}

func kindsOf(anomalies []Anomaly) []Kind {
	kinds := map[Kind]bool{}
	for _, a := range anomalies {
		kinds[a.Kind] = true
	}
	return slices.Sorted(maps.Keys(kinds))
}

type tale struct {
	name string
	want []Kind
	tell func(s *story)
}

// judge wants exactly the kinds named. A tale that makes no final reads gets them at its end.
func judge(t *testing.T, tales []tale) {
	for _, tale := range tales {
		t.Run(tale.name, func(t *testing.T) {
			s := newStory()
			if tale.tell(s); s.Finals == nil {
				s.readFinals()
			}
			c := newChecker(&s.History)
			if c.checkSafety(); !slices.Equal(kindsOf(c.anomalies), slices.Sorted(slices.Values(tale.want))) {
				t.Errorf("got %q, want the kinds %v", c.anomalies, tale.want)
			}
		})
	}
}

func TestRecords(t *testing.T) {
	judge(t, []tale{
		{"an unknown write may be missing, or land late", nil, func(s *story) {
			s.send(plain, "k", Unknown)
			late := s.send(plain, "k", Unknown)
			s.write(plain)
			s.store(plain, late.Record)
		}},
		{"a batch sent again gets its first offset", nil, func(s *story) { w := s.write(plain); w.Offsets = append(w.Offsets, 0) }},
		{"the tail is lost", []Kind{Lost}, func(s *story) { s.write(plain); s.forget(s.write(plain)) }},
		{"one replica lacks the tail", []Kind{Lost}, func(s *story) {
			w := s.write(plain)
			s.readFinals()
			s.forget(w)
			s.readFinals()
		}},
		{"a record that was only read is lost", []Kind{Lost}, func(s *story) {
			w := s.send(plain, "k", Unknown)
			s.store(plain, w.Record)
			s.poll(plain, false)
			s.forget(w)
		}},
		{"an offset is given twice, and trimmed unread", []Kind{Lost}, func(s *story) {
			s.forget(s.write(trimmed))
			s.write(trimmed)
			s.starts[trimmed] = 1
		}},
		{"a replaced record is overwritten", []Kind{Lost}, func(s *story) {
			s.forget(s.write(compacted))
			s.write(compacted)
			s.write(compacted)
		}},
		{"a record is stored twice", []Kind{Duplicate}, func(s *story) { s.store(plain, s.write(plain).Record) }},
		{"a batch sent again gets a new offset, and is trimmed unread", []Kind{Duplicate}, func(s *story) {
			s.acknowledge(s.write(trimmed))
			s.starts[trimmed] = 2
		}},
		{"a record is at another offset", []Kind{Misplaced}, func(s *story) { s.write(plain).Offsets[0] = 7 }},
		{"two readers disagree", []Kind{Divergent, Lost}, func(s *story) {
			w := s.write(plain)
			s.poll(plain, false)
			s.forget(w)
			s.write(plain)
			s.Polls[0].Next = 0
		}},
		{"nobody wrote it", []Kind{Phantom}, func(s *story) { s.store(plain, Record{ID: "stranger"}) }},
		{"its value has changed", []Kind{Phantom}, func(s *story) { s.write(plain).Checksum++ }},
		{"a refused write is stored", []Kind{Phantom}, func(s *story) { s.store(plain, s.send(plain, "k", Failed).Record) }},
		{"a producer's records in flight are swapped", []Kind{Reordered}, func(s *story) {
			first, second := s.send(plain, "k", OK), s.send(plain, "k", OK)
			first.Ended = second.Ended
			s.acknowledge(second)
			s.acknowledge(first)
		}},
		{"a record gets in before one that was acknowledged", []Kind{Reordered}, func(s *story) {
			first, second := s.send(plain, "k", OK), s.send(plain, "k", OK)
			s.acknowledge(second).Producer = "another"
			s.acknowledge(first)
		}},
		{"a reader goes back", []Kind{Reordered}, func(s *story) { s.write(plain); s.poll(plain, false).From = 1 }},
		{"a reader skips", []Kind{Skipped}, func(s *story) {
			s.write(plain)
			s.write(plain)
			poll := s.poll(plain, false)
			poll.Entries = poll.Entries[1:]
		}},
		{"a group resumes too far on", []Kind{Skipped}, func(s *story) {
			s.write(plain)
			s.write(plain)
			poll := s.poll(plain, false)
			poll.Group, poll.From, poll.Entries = "g", 1, poll.Entries[1:]
		}},
		{"a client is stuck", []Kind{Stuck}, func(s *story) { s.Stalls = []string{"producer p"} }},
		{"a client gets a fatal error", []Kind{ClientError}, func(s *story) { s.Errors = []string{"OUT_OF_ORDER_SEQUENCE_NUMBER"} }},
	})
}

func TestCompactionAndRetention(t *testing.T) {
	judge(t, []tale{
		{"replaced, deleted and aborted records go", nil, func(s *story) {
			s.remove(s.put(compacted, "a"), s.put(compacted, "b"), s.delete("b"))
			s.put(compacted, "a")
			s.transact(Aborted, 0, compacted)
			s.remove(s.Writes[len(s.Writes)-1])
			s.poll(compacted, false)
		}},
		{"a tombstone of unknown fate may have deleted its key", nil, func(s *story) {
			s.remove(s.put(compacted, "a"))
			s.send(compacted, "a", Unknown).Tombstone = true
		}},
		{"the start moves", nil, func(s *story) {
			s.write(trimmed)
			s.write(trimmed)
			s.starts[trimmed] = 1
			s.poll(trimmed, true)
		}},
		{"the latest value goes", []Kind{Lost}, func(s *story) { s.remove(s.put(compacted, "a")); s.put(compacted, "b") }},
		{"an aborted record replaces a value", []Kind{Lost}, func(s *story) { s.remove(s.write(compacted)); s.transact(Aborted, 0, compacted) }},
		{"a deleted key returns", []Kind{StaleValue}, func(s *story) { s.put(compacted, "a"); s.remove(s.delete("a")) }},
		{"an offset above the start is empty", []Kind{Hole}, func(s *story) { s.write(trimmed); s.ends[trimmed]++; s.write(trimmed) }},
		{"retention takes too much", []Kind{Lost}, func(s *story) {
			s.write(trimmed)
			s.starts[trimmed] = 1
			s.readFinals()
			s.Finals[6].Bytes = 99
		}},
		{"a topic without retention is trimmed", []Kind{Lost}, func(s *story) { s.write(plain); s.starts[plain] = 1 }},
	})
}

func TestTransactions(t *testing.T) {
	delayedWrite := func(s *story, outcome Outcome) *Write {
		t := s.transact(Committed, 1, plain)
		w := s.send(plain, "k", outcome)
		w.Transaction, w.Delayed, s.hidden[w.ID] = t.ID, true, true
		return w
	}
	judge(t, []tale{
		{"each ending is kept to", nil, func(s *story) {
			s.transact(Committed, 2, plain, other).DelayedEnds = []DelayedEnd{{Outcome: Failed}, {Outcome: Unknown}}
			s.transact(Aborted, 0, plain, other)
			s.transact(Refused, 0, plain, other).Fenced = true
			s.transact(InDoubt, 0, plain, other)
			s.transact(InDoubt, 2, plain, other)
			delayedWrite(s, Failed)
			s.poll(plain, true)
		}},
		{"an aborted one is read", []Kind{AbortedRead}, func(s *story) { s.transact(Aborted, 1, plain, other) }},
		{"an open one is read", []Kind{AbortedRead}, func(s *story) {
			t := s.transact(Committed, 1, plain)
			t.CommitAsked = s.poll(plain, true).At + 1
		}},
		{"a committed one is torn", []Kind{Torn}, func(s *story) { s.transact(Committed, 1, plain, other) }},
		{"a committed one is hidden", []Kind{Torn}, func(s *story) { s.transact(Committed, 0, plain, other) }},
		{"one in doubt is torn", []Kind{Torn}, func(s *story) { s.transact(InDoubt, 1, plain, other) }},
		{"one reader misses a part", []Kind{Torn}, func(s *story) { s.transact(Committed, 2, plain, other); s.poll(other, true).Entries = nil }},
		{"a refused commit is read", []Kind{RefusedVisible}, func(s *story) { s.transact(Refused, 2, plain, other) }},
		{"a delayed abort is accepted", []Kind{DelayedEndTxn}, func(s *story) { s.transact(Refused, 0, plain).DelayedEnds = []DelayedEnd{{Outcome: OK}} }},
		{"a delayed commit works unanswered", []Kind{DelayedEndTxn, AbortedRead}, func(s *story) {
			s.transact(Aborted, 1, plain).DelayedEnds = []DelayedEnd{{Commit: true, Outcome: Unknown}}
		}},
		{"a fenced producer commits", []Kind{Unfenced}, func(s *story) { s.transact(InDoubt, 1, plain).Fenced = true }},
		{"a delayed write is taken", []Kind{Unfenced, Torn}, func(s *story) { s.acknowledge(delayedWrite(s, OK)) }},
		{"the last stable offset is stuck", []Kind{Stuck}, func(s *story) {
			s.transact(Aborted, 0, plain)
			s.write(plain)
			s.readFinals()
			s.Finals[1].LastStable, s.Finals[1].Entries = 0, nil
		}},
	})
}

func TestOffsets(t *testing.T) {
	inTransaction := func(s *story, offset int64, ending Ending, visible int) {
		id := s.transact(ending, visible, plain).ID
		s.commit(offset, OK).Transaction = id
	}
	judge(t, []tale{
		{"each commit counts", nil, func(s *story) {
			s.lookUp(NoOffset)
			s.commit(5, OK)
			s.commit(9, Failed)
			s.lookUp(5)
			s.commit(3, OK)
			inTransaction(s, 7, Aborted, 0)
			inTransaction(s, 8, InDoubt, 0)
			s.lookUp(3)
		}},
		{"a commit that timed out lands late", nil, func(s *story) { s.commit(1, Unknown); s.commit(2, OK); s.lookUp(2, 1) }},
		{"a lookup overlaps a commit", nil, func(s *story) {
			s.commit(1, OK)
			s.commit(2, OK).Ended += time.Hour
			s.lookUp(1)
		}},
		{"an acknowledged commit is undone", []Kind{OffsetsBackwards}, func(s *story) { s.commit(1, OK); s.commit(2, OK); s.lookUp(1) }},
		{"all commits are gone", []Kind{OffsetsBackwards}, func(s *story) { s.commit(1, OK); s.lookUp(NoOffset) }},
		{"an offset that was seen is undone", []Kind{OffsetsBackwards}, func(s *story) { s.commit(1, OK); s.commit(2, Unknown); s.lookUp(2, 1) }},
		{"a transaction's offset is missing", []Kind{OffsetsBackwards}, func(s *story) { inTransaction(s, 1, InDoubt, 1); s.lookUp(NoOffset) }},
		{"a transaction has only its offset", []Kind{Torn}, func(s *story) { inTransaction(s, 1, InDoubt, 0); s.lookUp(1) }},
		{"an aborted offset counts", []Kind{AbortedRead}, func(s *story) { inTransaction(s, 1, Aborted, 0); s.lookUp(1) }},
		{"a refused commit counts", []Kind{Phantom}, func(s *story) { s.commit(1, Failed); s.lookUp(1) }},
		{"an old generation commits", []Kind{Unfenced}, func(s *story) { s.commit(1, OK).Zombie = true }},
	})
}

func fullRun() *story {
	s := newStory()
	for i := range int64(50) {
		resent := s.write(trimmed)
		resent.Offsets = append(resent.Offsets, resent.Offsets[0])
		s.remove(s.write(compacted))
		s.transact(Committed, 2, plain, compacted).DelayedEnds = []DelayedEnd{{Outcome: Failed}}
		s.transact(Aborted, 0, other).Abandoned = true
		delayed := s.send(plain, "k", Failed)
		delayed.Delayed, delayed.Transaction = true, s.transact(Refused, 0, other).ID
		s.poll(plain, true)
		s.poll(compacted, false)
		s.commit(i, OK)
		s.lookUp(i)
	}
	s.starts[trimmed] = 10
	s.readFinals()
	return s
}

func TestFullRunIsClean(t *testing.T) {
	s := fullRun()
	if anomalies := Check(&s.History); len(anomalies) > 0 {
		t.Error(anomalies)
	}
	want := Summary{
		Acknowledged: 300, Resent: 50, Committed: 50, Aborted: 50, Refused: 50, Abandoned: 50, DelayedEnds: 50, DelayedWrites: 50,
		CommittedPolls: 50, UncommittedPolls: 50, OffsetCommits: 50, OffsetLookups: 50, Compacted: 50, Trimmed: 10,
	}
	if got := s.Summary(); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	var text strings.Builder
	if _, err := s.WriteTo(&text); err != nil || strings.Count(text.String(), "\nwrite {") != len(s.Writes) {
		t.Errorf("%d writes were written as %.200s, %v", len(s.Writes), text.String(), err)
	}
}

func TestTooLittleFails(t *testing.T) {
	for name, spoil := range map[string]func(h *History){
		"nothing happened":     func(h *History) { *h = History{} },
		"nobody polled":        func(h *History) { h.Polls = nil },
		"no offset was read":   func(h *History) { h.Lookups = nil },
		"a final read is gone": func(h *History) { h.Finals = h.Finals[1:] },
	} {
		s := fullRun()
		spoil(&s.History)
		if anomalies := Check(&s.History); !slices.Equal(kindsOf(anomalies), []Kind{TooLittle}) {
			t.Errorf("%s: got %q", name, anomalies)
		}
	}
}
