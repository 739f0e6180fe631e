package history

import (
	"fmt"
	"slices"
	"time"
)

// A register is where a group keeps one offset.
type register struct {
	group     string
	partition Partition
}

func (l Lookup) register() register { return register{l.Group, l.Partition} }

func (l Lookup) describe() string {
	return fmt.Sprintf("group %s had offset %d for %s (%s)", l.Group, l.Offset, l.Partition, l.Span)
}

func (c *checker) commitsByRegister() map[register][]Commit {
	commits := map[register][]Commit{}
	for _, commit := range c.Commits {
		r := register{commit.Group, commit.Partition}
		commits[r] = append(commits[r], commit)
	}
	return commits
}

// sourcesOf returns the commits that a lookup's answer could come from.
func sourcesOf(lookup Lookup, commits []Commit) (sources []Commit) {
	if lookup.Offset == NoOffset {
		return []Commit{{Offset: NoOffset, Outcome: OK, Span: Span{Began: -1, Ended: -1}}}
	}
	for _, commit := range commits {
		if commit.Offset == lookup.Offset && commit.Outcome != Failed && commit.Began <= lookup.Ended {
			sources = append(sources, commit)
		}
	}
	return sources
}

// A landmark says that by a certain time a commit had taken effect which was sent no earlier than sent.
type landmark struct {
	by, sent time.Duration
	offset   int64
}

// checkOffsets treats each offset as a linearizable register. Comparing numbers would not do: a commit
// that timed out may rightly take effect after a later one. An offset in a transaction counts from its
// own acknowledgement, because a stable lookup gets no answer between then and the marker.
func (c *checker) checkOffsets() {
	commits, landmarks := c.commitsByRegister(), map[register][]landmark{}
	for _, commit := range c.Commits {
		if commit.Outcome != OK {
			continue
		}
		if commit.Zombie {
			c.report(Unfenced, commit, "group %s took offset %d for %s from a generation that had passed (%s)", commit.Group, commit.Offset, commit.Partition, commit.Span)
		}
		if r := (register{commit.Group, commit.Partition}); commit.Transaction == "" || c.committed(commit.Transaction) {
			landmarks[r] = append(landmarks[r], landmark{by: commit.Ended, sent: commit.Began, offset: commit.Offset})
		}
	}
	sources := make([][]Commit, len(c.Lookups))
	for i, lookup := range c.Lookups {
		r := lookup.register()
		if sources[i] = sourcesOf(lookup, commits[r]); len(sources[i]) > 0 {
			seen := landmark{by: lookup.Ended, sent: lookup.Ended, offset: lookup.Offset}
			for _, source := range sources[i] {
				seen.sent = min(seen.sent, source.Began)
			}
			landmarks[r] = append(landmarks[r], seen)
		}
	}
	for i, lookup := range c.Lookups {
		c.checkLookup(lookup, sources[i], landmarks[lookup.register()])
	}
}

func (c *checker) checkLookup(lookup Lookup, sources []Commit, landmarks []landmark) {
	subject := [2]any{lookup.register(), lookup.Offset}
	if len(sources) == 0 {
		c.report(Phantom, subject, "%s, which nobody had committed", lookup.describe())
		return
	}
	if t := c.transactions[sources[0].Transaction]; t != nil && len(sources) == 1 {
		c.checkVisible(t, lookup.Ended, lookup.describe)
	}
	for _, mark := range landmarks {
		mayFollow := func(source Commit) bool { return source.Outcome == Unknown || source.Ended >= mark.sent }
		if mark.by < lookup.Began && !slices.ContainsFunc(sources, mayFollow) {
			c.report(OffsetsBackwards, subject, "%s, though %d had replaced it by %.3fs", lookup.describe(), mark.offset, mark.by.Seconds())
			return
		}
	}
}

// checkDeliveries wants a group's members, between them, to have got every record up to the last that any of them got.
func (c *checker) checkDeliveries() {
	var registers []register
	merged := map[register]*Poll{}
	for _, poll := range c.Polls {
		if poll.Group == "" {
			continue
		}
		r := register{poll.Group, poll.Partition}
		if merged[r] == nil {
			registers = append(registers, r)
			merged[r] = &Poll{Reader: "group " + poll.Group, Partition: poll.Partition, ReadCommitted: poll.ReadCommitted}
		}
		all := merged[r]
		all.Entries, all.Next, all.LogStart, all.At = append(all.Entries, poll.Entries...), max(all.Next, poll.Next), max(all.LogStart, poll.LogStart), poll.At
	}
	for _, r := range registers {
		for _, p := range c.omissions(merged[r], merged[r].Next) {
			c.reportOmission(Skipped, merged[r], p)
		}
	}
}
