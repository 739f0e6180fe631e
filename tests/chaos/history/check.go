package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Kind is a way to break a promise.
type Kind string

// The kinds of anomaly. docs/testing.md says what each means.
const (
	Lost             Kind = "lost"
	Duplicate        Kind = "duplicate"
	Misplaced        Kind = "misplaced"
	Divergent        Kind = "divergent"
	Phantom          Kind = "phantom"
	Reordered        Kind = "reordered"
	Skipped          Kind = "skipped"
	Hole             Kind = "hole"
	StaleValue       Kind = "stale-value"
	AbortedRead      Kind = "aborted-read"
	Torn             Kind = "torn"
	RefusedVisible   Kind = "refused-visible"
	DelayedEndTxn    Kind = "delayed-end-txn"
	Unfenced         Kind = "unfenced"
	OffsetsBackwards Kind = "offsets-backwards"
	Stuck            Kind = "stuck"
	ClientError      Kind = "client-error"
	TooLittle        Kind = "too-little"
)

// Anomaly is one broken promise.
type Anomaly struct {
	Kind     Kind
	Evidence string
}

func (a Anomaly) String() string { return string(a.Kind) + ": " + a.Evidence }

// Check returns every anomaly in a history. A run that did too little is one too.
func Check(h *History) []Anomaly {
	c := newChecker(h)
	c.checkSafety()
	c.checkCoverage()
	return c.anomalies
}

// A sighting is an entry, and the first poll that had it.
type sighting struct {
	Entry
	poll *Poll
}

// A placement is a write at the offset where it was acknowledged or, failing that, first read.
type placement struct {
	offset int64
	*Write
}

type partitionKey struct {
	Partition
	key string
}

type checker struct {
	*History
	anomalies []Anomaly
	reported  map[[2]any]bool

	topics       map[string]Topic
	writes       map[string]*Write
	transactions map[string]*Transaction
	// reads are the polls and the final reads.
	reads []*Poll
	// surfaced has the transactions that a read_committed reader or a lookup saw something of.
	surfaced map[string]bool
	// sightings has, by record id, one for each offset where the record was read.
	sightings map[string][]sighting
	// logs are in the order of their offsets.
	logs map[Partition][]placement
	// latest is the last record of each key that counts for compaction.
	latest map[partitionKey]placement
	// maybeDeleted has the keys with a tombstone that may have come and gone unseen.
	maybeDeleted map[partitionKey]bool
}

func newChecker(h *History) *checker {
	c := &checker{
		History: h, reported: map[[2]any]bool{}, topics: map[string]Topic{}, writes: map[string]*Write{},
		transactions: map[string]*Transaction{}, surfaced: map[string]bool{}, sightings: map[string][]sighting{},
		logs: map[Partition][]placement{}, latest: map[partitionKey]placement{}, maybeDeleted: map[partitionKey]bool{},
	}
	for _, topic := range h.Topics {
		c.topics[topic.Name] = topic
	}
	for _, w := range h.Writes {
		c.writes[w.ID] = w
	}
	for _, t := range h.Transactions {
		c.transactions[t.ID] = t
	}
	for i := range h.Polls {
		c.reads = append(c.reads, &h.Polls[i])
	}
	for i := range h.Finals {
		c.reads = append(c.reads, &h.Finals[i].Poll)
	}
	c.gatherSightings()
	c.place()
	return c
}

func (c *checker) gatherSightings() {
	for _, poll := range c.reads {
		for _, entry := range poll.Entries {
			w := c.writes[entry.ID]
			if w == nil {
				continue
			}
			if !slices.ContainsFunc(c.sightings[w.ID], func(s sighting) bool { return s.Offset == entry.Offset }) {
				c.sightings[w.ID] = append(c.sightings[w.ID], sighting{entry, poll})
			}
			if poll.ReadCommitted {
				c.surfaced[w.Transaction] = true
			}
		}
	}
	commits := c.commitsByRegister()
	for _, lookup := range c.Lookups {
		if sources := sourcesOf(lookup, commits[lookup.register()]); len(sources) == 1 {
			c.surfaced[sources[0].Transaction] = true
		}
	}
}

func (c *checker) place() {
	for _, w := range c.Writes {
		switch seen := c.sightings[w.ID]; {
		case len(w.Offsets) > 0:
			c.logs[w.Partition] = append(c.logs[w.Partition], placement{w.Offsets[0], w})
		case len(seen) > 0:
			c.logs[w.Partition] = append(c.logs[w.Partition], placement{seen[0].Offset, w})
		case w.Tombstone && w.Outcome == Unknown && c.counts(w):
			c.maybeDeleted[partitionKey{w.Partition, w.Key}] = true
		}
	}
	for partition, log := range c.logs {
		slices.SortStableFunc(log, func(a, b placement) int { return cmp.Compare(a.offset, b.offset) })
		for _, p := range log {
			if c.counts(p.Write) {
				c.latest[partitionKey{partition, p.Key}] = p
			}
		}
	}
}

// committed reports whether a transaction must be visible in full. One in doubt must, once any of it is.
func (c *checker) committed(id string) bool {
	t := c.transactions[id]
	return t.Ending == Committed || t.Ending == InDoubt && c.surfaced[id]
}

// counts reports whether a write, if it is in the log, must be visible under read_committed.
func (c *checker) counts(w *Write) bool { return w.Transaction == "" || c.committed(w.Transaction) }

func (c *checker) partitions() []Partition {
	return slices.SortedFunc(maps.Keys(c.logs), func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
}

// report keeps one anomaly of each kind for each subject, however many readers met it.
func (c *checker) report(kind Kind, subject any, format string, args ...any) {
	if key := [2]any{kind, subject}; !c.reported[key] {
		c.reported[key] = true
		c.anomalies = append(c.anomalies, Anomaly{kind, fmt.Sprintf(format, args...)})
	}
}

func (c *checker) checkSafety() {
	c.checkFinals()
	c.checkWrites()
	c.checkAgreement()
	c.checkWriteOrder()
	c.checkPolls()
	c.checkIsolation()
	c.checkFencing()
	c.checkOffsets()
	c.checkDeliveries()
	for _, stall := range c.Stalls {
		c.report(Stuck, stall, "%s", stall)
	}
	for _, err := range c.Errors {
		c.report(ClientError, err, "%s", err)
	}
}

func (c *checker) checkCoverage() {
	summary := c.Summary()
	shortfalls := summary.Shortfalls()
	if summary.Compacted == 0 {
		shortfalls = append(shortfalls, "compaction removed nothing")
	}
	if summary.Trimmed == 0 {
		shortfalls = append(shortfalls, "retention removed nothing")
	}
	for _, topic := range c.Topics {
		for index := range topic.Partitions {
			for _, readCommitted := range []bool{false, true} {
				p := Partition{topic.Name, index}
				if !slices.ContainsFunc(c.Finals, func(f Final) bool { return f.Partition == p && f.ReadCommitted == readCommitted }) {
					shortfalls = append(shortfalls, fmt.Sprintf("no final %s read of %s", isolation(readCommitted), p))
				}
			}
		}
	}
	for _, shortfall := range shortfalls {
		c.report(TooLittle, shortfall, "%s", shortfall)
	}
}

func isolation(readCommitted bool) string {
	if readCommitted {
		return "read_committed"
	}
	return "read_uncommitted"
}

func (p *Poll) describe() string {
	return fmt.Sprintf("%s (%s, at %.3fs)", p.Reader, isolation(p.ReadCommitted), p.At.Seconds())
}

func (w *Write) describe() string {
	return fmt.Sprintf("record %s of %s (%s, %s)", w.ID, w.Partition, w.Outcome, w.Span)
}

func (t *Transaction) describe() string {
	return fmt.Sprintf("transaction %s (producer %d, epoch %d, %s)", t.ID, t.ProducerID, t.ProducerEpoch, t.Ending)
}
