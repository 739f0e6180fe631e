package history

import (
	"cmp"
	"slices"
)

// checkWrites compares where each record was acknowledged with where it was read.
func (c *checker) checkWrites() {
	for _, w := range c.Writes {
		seen := c.sightings[w.ID]
		switch {
		case len(seen) > 1:
			c.report(Duplicate, w, "%s was read at offset %d by %s, and at %d by %s",
				w.describe(), seen[0].Offset, seen[0].poll.describe(), seen[1].Offset, seen[1].poll.describe())
		case len(w.Offsets) > 0 && slices.Min(w.Offsets) != slices.Max(w.Offsets):
			c.report(Duplicate, w, "%s was acknowledged at offsets %v", w.describe(), w.Offsets)
		case len(seen) == 0:
		case w.Outcome == Failed:
			c.report(Phantom, w, "%s was refused with %s, and read at offset %d by %s", w.describe(), w.Error, seen[0].Offset, seen[0].poll.describe())
		case len(w.Offsets) > 0 && seen[0].Offset != w.Offsets[0]:
			c.report(Misplaced, w, "%s was acknowledged at offset %d, and read at %d by %s", w.describe(), w.Offsets[0], seen[0].Offset, seen[0].poll.describe())
		}
	}
}

// checkAgreement wants one record at each offset, and that as it was written.
func (c *checker) checkAgreement() {
	type position struct {
		Partition
		offset int64
	}
	first := map[position]sighting{}
	for _, poll := range c.reads {
		for _, entry := range poll.Entries {
			at := position{poll.Partition, entry.Offset}
			if w := c.writes[entry.ID]; !entry.Marker && (w == nil || w.Record != entry.Record || w.Partition != poll.Partition) {
				c.report(Phantom, at, "%s read %+v in %s, which nobody wrote there", poll.describe(), entry, poll.Partition)
			}
			if earlier, found := first[at]; !found {
				first[at] = sighting{entry, poll}
			} else if earlier.Record != entry.Record {
				c.report(Divergent, at, "offset %d of %s is %s to %s, and %s to %s",
					entry.Offset, poll.Partition, earlier.ID, earlier.poll.describe(), entry.ID, poll.describe())
			}
		}
	}
	// This finds a loss even where retention or compaction has since removed the offset.
	for _, partition := range c.partitions() {
		log := c.logs[partition]
		for i, p := range log {
			if other, read := first[position{partition, p.offset}]; read && other.ID != p.ID && len(c.sightings[p.ID]) == 0 {
				c.report(Lost, p.Write, "%s was acknowledged at offset %d, where %s read %s", p.describe(), p.offset, other.poll.describe(), other.ID)
			} else if !read && i > 0 && log[i-1].offset == p.offset {
				c.report(Lost, log[i-1].Write, "%s and %s were both acknowledged at offset %d", log[i-1].describe(), p.describe(), p.offset)
			}
		}
	}
}

// checkWriteOrder wants each producer's acknowledged records in the order sent, and any record after those acknowledged before it was sent.
func (c *checker) checkWriteOrder() {
	type stream struct {
		Partition
		producer string
	}
	last := map[stream]*Write{}
	for _, w := range c.Writes {
		if w.Outcome != OK {
			continue
		}
		s := stream{w.Partition, w.Producer}
		if before := last[s]; before != nil && before.Offsets[0] > w.Offsets[0] {
			c.report(Reordered, w, "%s is at offset %d, and its producer's earlier %s at %d", w.describe(), w.Offsets[0], before.describe(), before.Offsets[0])
		}
		last[s] = w
	}
	for _, partition := range c.partitions() {
		var newest placement // of those at lower offsets, the one that was sent last
		for _, p := range c.logs[partition] {
			if newest.Write != nil && p.Outcome == OK && p.Ended < newest.Began && p.offset > newest.offset {
				c.report(Reordered, newest.Write, "%s is at offset %d, and the earlier %s at %d", newest.describe(), newest.offset, p.describe(), p.offset)
			}
			if newest.Write == nil || p.Began > newest.Began {
				newest = p
			}
		}
	}
}

// checkPolls wants every read in order, and every poll without omissions.
func (c *checker) checkPolls() {
	for _, poll := range c.reads {
		next := poll.From
		for _, entry := range poll.Entries {
			if entry.Offset < next {
				c.report(Reordered, poll, "%s got offset %d of %s when it had reached %d", poll.describe(), entry.Offset, poll.Partition, next)
			}
			next = entry.Offset + 1
		}
	}
	for i := range c.Polls {
		poll := &c.Polls[i]
		for _, p := range c.omissions(poll, poll.Next) {
			c.reportOmission(Skipped, poll, p)
		}
	}
}

// omissions returns the records before end that a read must have had, and lacks.
func (c *checker) omissions(poll *Poll, end int64) (omitted []placement) {
	topic, from := c.topics[poll.Partition.Topic], poll.From
	if topic.Trimmed {
		from = max(from, poll.LogStart)
	}
	had := make(map[string]bool, len(poll.Entries))
	for _, entry := range poll.Entries {
		had[entry.ID] = true
	}
	log := c.logs[poll.Partition]
	first, _ := slices.BinarySearchFunc(log, from, func(p placement, offset int64) int { return cmp.Compare(p.offset, offset) })
	for _, p := range log[first:] {
		if p.offset >= end {
			break
		}
		hidden := poll.ReadCommitted && !c.counts(p.Write)
		if !had[p.ID] && !hidden && (!topic.Compacted || c.survivesCompaction(p)) {
			omitted = append(omitted, p)
		}
	}
	return omitted
}

func (c *checker) survivesCompaction(p placement) bool {
	key := partitionKey{p.Partition, p.Key}
	return c.latest[key] == p && !p.Tombstone && !c.maybeDeleted[key]
}

func (c *checker) reportOmission(kind Kind, poll *Poll, p placement) {
	if t := c.transactions[p.Transaction]; t != nil && poll.ReadCommitted {
		c.report(Torn, t, "%s is visible or was acknowledged, but %s lacks its %s at offset %d", t.describe(), poll.describe(), p.describe(), p.offset)
		return
	}
	c.report(kind, p.Write, "%s at offset %d is not among offsets %d to %d of %s", p.describe(), p.offset, poll.From, poll.Next-1, poll.describe())
}
