package log

import "math"

// Compaction says when a log is cleaned, and what a cleaning keeps.
type Compaction struct {
	// DirtyRatio is the share of the full segments' bytes, not yet cleaned, above which a cleaning is due.
	DirtyRatio float64
	// A segment is cleaned no sooner than MinLagMs after its newest record, and soon after MaxLagMs from its first.
	MinLagMs, MaxLagMs int64
	// RollBytes, unless 0, ends the last segment from this size on whenever that makes a cleaning due.
	RollBytes int64
	// TombstoneMs and MarkerMs are how long tombstones and markers outlive the records that they ended.
	TombstoneMs, MarkerMs int64
	// Cleaned segments are merged up to about SegmentBytes, and while their records span at most MergeSpanMs.
	SegmentBytes, MergeSpanMs int64
}

// Need is what compaction asks of a log at one moment.
type Need struct {
	// Roll says that the last segment should end, so that it can be cleaned.
	Roll bool
	// Clean says that a cleaning up to the offset End is due.
	Clean bool
	End   int64
	// ChangesMs is the first time at which the need may change by itself.
	ChangesMs int64
}

// later adds a delay to a time without overflow: "for ever" is often written as the largest long.
func later(ms, delayMs int64) int64 { return ms + min(delayMs, math.MaxInt64-max(ms, 0)) }

// Need looks at no file. Nothing at or after the offset stable is to be cleaned.
func (l *Log) Need(rules Compaction, stable, nowMs int64) Need {
	l.mu.RLock()
	defer l.mu.RUnlock()
	state := &l.state
	need := Need{End: state.dirtyStart(), ChangesMs: math.MaxInt64}
	reached := func(ms int64) bool {
		if ms > nowMs {
			need.ChangesMs = min(need.ChangesMs, ms)
		}
		return ms <= nowMs
	}
	var cleanBytes, dirtyBytes int64
	dirtyEnd, overdue, full := need.End, false, state.fullSegments()
	for i, seg := range full {
		need.Clean = need.Clean || seg.expiresMs > 0 && seg.baseOffset < state.cleanedTo && reached(seg.expiresMs)
		end := state.segmentEnd(i)
		if end <= need.End {
			cleanBytes += seg.sizeBytes
			continue
		}
		if end > stable || rules.MinLagMs > 0 && !reached(later(seg.newestMs(), rules.MinLagMs)) {
			break
		}
		dirtyBytes, dirtyEnd = dirtyBytes+seg.sizeBytes, end
		overdue = overdue || reached(later(seg.firstMs, rules.MaxLagMs))
	}
	tooDirty := func(bytes int64) bool { return float64(bytes) > rules.DirtyRatio*float64(cleanBytes+bytes) }
	// A cleaning that is only for expired tombstones takes in no new ones, or each would call for another.
	if overdue || tooDirty(dirtyBytes) {
		need.Clean, need.End = true, dirtyEnd
	}
	if len(full) < len(state.segments) {
		last := state.segments[len(full)]
		need.Roll = reached(later(last.firstMs, rules.MaxLagMs)) ||
			rules.RollBytes > 0 && last.sizeBytes >= rules.RollBytes && tooDirty(dirtyBytes+last.sizeBytes)
	}
	return need
}

func (s State) dirtyStart() int64 { return max(s.cleanedTo, s.Start) }

// Roll makes the next batch start a new segment.
func (l *Log) Roll() error {
	if err := l.FlushIndex(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.rolledAt = l.state.End
	return nil
}
