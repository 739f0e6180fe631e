package history

import "math"

// checkFinals wants on every replica all that was ever acknowledged or read, but for what its topic may remove.
func (c *checker) checkFinals() {
	for i := range c.Finals {
		final := &c.Finals[i]
		topic, end := c.topics[final.Partition.Topic], int64(math.MaxInt64)
		if final.LastStable < final.Next {
			c.report(Stuck, final.Partition, "the last stable offset of %s is %d to %s, and its end %d", final.Partition, final.LastStable, final.describe(), final.Next)
			if final.ReadCommitted {
				end = final.LastStable
			}
		}
		for _, p := range c.omissions(&final.Poll, end) {
			c.reportOmission(Lost, &final.Poll, p)
		}
		switch {
		case topic.Compacted && final.ReadCommitted && final.LastStable == final.Next:
			c.checkLatestValues(final)
		case !topic.Compacted && !final.ReadCommitted:
			c.checkContiguous(final)
		}
		if !final.ReadCommitted && final.LogStart > 0 && (!topic.Trimmed || final.Bytes < topic.KeptBytes) {
			c.report(Lost, final.Partition, "%s starts at offset %d to %s, with %d bytes left, which its retention does not allow",
				final.Partition, final.LogStart, final.describe(), final.Bytes)
		}
	}
}

func (c *checker) checkContiguous(final *Final) {
	next := final.LogStart
	for _, entry := range final.Entries {
		if entry.Offset > next {
			break
		}
		next = entry.Offset + 1
	}
	if next < final.Next {
		c.report(Hole, final.Partition, "%s spans offsets %d to %d, and %s has nothing at %d", final.Partition, final.LogStart, final.Next-1, final.describe(), next)
	}
}

// checkLatestValues finds a key that has fallen back to an old value, as when its tombstone went before the value did.
func (c *checker) checkLatestValues(final *Final) {
	last := map[string]int64{}
	for _, entry := range final.Entries {
		last[entry.Key] = entry.Offset
	}
	for _, entry := range final.Entries {
		key := partitionKey{final.Partition, entry.Key}
		if latest, written := c.latest[key]; written && !entry.Marker && last[entry.Key] == entry.Offset && entry.Offset < latest.offset {
			c.report(StaleValue, key, "key %s ends with %s at offset %d to %s, though %s is at %d",
				entry.Key, entry.ID, entry.Offset, final.describe(), latest.describe(), latest.offset)
		}
	}
}
