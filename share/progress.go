package share

import (
	"fmt"
	"math"
)

// NoStart is the start of a partition that its group has not read yet. share.auto.offset.reset decides it.
const NoStart = -1

// Progress is how far a group has come in a partition.
type Progress struct {
	// Start is the first offset that is not done, or NoStart.
	Start int64 `json:"start"`
	// Ranges are the later records that are done or have been delivered, in order.
	Ranges []Range `json:"ranges,omitempty"`
}

// Range is consecutive records that are all done, or have all been delivered equally often.
type Range struct {
	First      int64 `json:"first"`
	Last       int64 `json:"last"`
	Done       bool  `json:"done,omitempty"`
	Deliveries int16 `json:"deliveries,omitempty"`
}

func (r Range) isContinuedBy(next Range) bool {
	return r.Last+1 == next.First && r.Done == next.Done && r.Deliveries == next.Deliveries
}

// Lag counts the offsets of a log that are not done.
func (p Progress) Lag(logStart, logEnd int64) int64 {
	first := max(p.Start, logStart)
	return max(0, logEnd-first) - p.countDone(first, logEnd)
}

func (p Progress) countDone(first, end int64) (count int64) {
	for _, r := range p.Ranges {
		if r.Done {
			count += max(0, min(r.Last+1, end)-max(r.First, first))
		}
	}
	return count
}

func (p Progress) check() error {
	if p.Start < NoStart || p.Start == NoStart && len(p.Ranges) > 0 {
		return fmt.Errorf("the start offset is %d", p.Start)
	}
	next := p.Start
	for _, r := range p.Ranges {
		if r.First < next || r.Last < r.First || r.Last == math.MaxInt64 || r.Deliveries < 0 {
			return fmt.Errorf("offsets %d to %d, with %d deliveries, cannot follow offset %d", r.First, r.Last, r.Deliveries, next-1)
		}
		next = r.Last + 1
	}
	return nil
}
