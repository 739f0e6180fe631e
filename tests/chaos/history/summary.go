package history

import "fmt"

// Summary counts what a run did.
type Summary struct {
	Acknowledged, Resent                            int
	Committed, Aborted, Refused, InDoubt, Abandoned int
	DelayedEnds, DelayedWrites                      int
	CommittedPolls, UncommittedPolls                int
	OffsetCommits, OffsetLookups                    int
	// Compacted and Trimmed are the offsets that the final reads no longer found, summed over the replicas.
	Compacted, Trimmed int
}

// Summary counts what the run did.
func (h *History) Summary() (s Summary) {
	for _, w := range h.Writes {
		count(&s.Acknowledged, w.Outcome == OK)
		count(&s.Resent, len(w.Offsets) > 1)
		count(&s.DelayedWrites, w.Delayed)
	}
	for _, t := range h.Transactions {
		count(&s.Committed, t.Ending == Committed)
		count(&s.Aborted, t.Ending == Aborted)
		count(&s.Refused, t.Ending == Refused)
		count(&s.InDoubt, t.Ending == InDoubt)
		count(&s.Abandoned, t.Abandoned)
		for _, end := range t.DelayedEnds {
			count(&s.DelayedEnds, end.Outcome != Unknown)
		}
	}
	for _, p := range h.Polls {
		count(&s.CommittedPolls, p.ReadCommitted)
		count(&s.UncommittedPolls, !p.ReadCommitted)
	}
	for _, c := range h.Commits {
		count(&s.OffsetCommits, c.Outcome == OK)
	}
	s.OffsetLookups = len(h.Lookups)
	for _, f := range h.Finals {
		if !f.ReadCommitted {
			s.Trimmed += int(f.LogStart)
			s.Compacted += int(f.Next-f.LogStart) - len(f.Entries)
		}
	}
	return s
}

func count(n *int, holds bool) {
	if holds {
		*n++
	}
}

func (s Summary) String() string {
	return fmt.Sprintf("%d records acknowledged (%d sent again); transactions: %d committed, %d aborted (%d abandoned), %d refused, %d in doubt; "+
		"%d delayed EndTxns, %d delayed writes; %d polls; %d offset commits, %d lookups; %d offsets compacted, %d trimmed",
		s.Acknowledged, s.Resent, s.Committed, s.Aborted, s.Abandoned, s.Refused, s.InDoubt, s.DelayedEnds, s.DelayedWrites,
		s.CommittedPolls+s.UncommittedPolls, s.OffsetCommits, s.OffsetLookups, s.Compacted, s.Trimmed)
}

// Shortfalls names what the clients have done too little of for the checks to mean something.
func (s Summary) Shortfalls() (shortfalls []string) {
	for _, need := range []struct {
		what       string
		has, least int
	}{
		{"acknowledged records", s.Acknowledged, 200},
		{"records acknowledged again", s.Resent, 5},
		{"committed transactions", s.Committed, 10},
		{"aborted transactions", s.Aborted, 5},
		{"abandoned transactions", s.Abandoned, 1},
		{"refused commits", s.Refused, 1},
		{"answers to a delayed EndTxn", s.DelayedEnds, 2},
		{"delayed writes", s.DelayedWrites, 1},
		{"read_committed polls", s.CommittedPolls, 10},
		{"read_uncommitted polls", s.UncommittedPolls, 10},
		{"offset commits", s.OffsetCommits, 10},
		{"offset lookups", s.OffsetLookups, 10},
	} {
		if need.has < need.least {
			shortfalls = append(shortfalls, fmt.Sprintf("%d %s, of at least %d", need.has, need.what, need.least))
		}
	}
	return shortfalls
}
