// Package share is the state of share groups' records: which are out with which member, and
// which are done. It has no sockets, files or clock, and is not offered to other programs.
//
// A partition's leader keeps a [Delivery] for each group that reads it. The part of it that
// outlasts the leader is a [Progress], which is saved in a [Store]: the state machine of one
// partition of __share_group_state.
package share

import (
	"slices"
	"sort"
	"time"
)

// Rules are a group's settings. They may differ from call to call.
type Rules struct {
	LockDuration  time.Duration
	DeliveryLimit int16
	// MaxLocks is how far past the first unfinished record new ones are handed out.
	MaxLocks     int64
	RenewAllowed bool
}

type state uint8

const (
	available state = iota
	acquired
	// done records were accepted, rejected or delivered too often, or are not for delivery.
	done
)

// condition is what is known of a record.
type condition struct {
	state      state
	deliveries int16
	// member holds the lock of an acquired record until lockEnd.
	member  string
	lockEnd time.Time
}

// span is the records from first up to end, which are all in one condition.
type span struct {
	first, end int64
	condition
}

// Delivery is one group's reading of one partition. It is not safe for concurrent use.
type Delivery struct {
	// Every record before start is done. The spans follow it without holes, and the first is not
	// done. Records after the last have never been delivered.
	start int64
	spans []span
	// revision rises with each change to Progress.
	revision uint64
}

// Resume carries on from saved progress. No record is locked.
func Resume(progress Progress) *Delivery {
	d := &Delivery{start: progress.Start}
	for _, r := range progress.Ranges {
		d.extend(r.First)
		saved := condition{deliveries: r.Deliveries}
		if r.Done {
			saved = condition{state: done}
		}
		d.spans = append(d.spans, span{r.First, r.Last + 1, saved})
	}
	d.tidy()
	return d
}

// Progress returns what must outlast this leader. A delivery that is still under way does not count.
func (d *Delivery) Progress() Progress {
	progress := Progress{Start: d.start}
	for _, s := range d.spans {
		r := Range{First: s.first, Last: s.end - 1, Done: s.state == done, Deliveries: s.deliveries}
		if s.state == acquired {
			r.Deliveries--
		}
		n := len(progress.Ranges)
		switch {
		case !r.Done && r.Deliveries == 0:
		case n > 0 && progress.Ranges[n-1].isContinuedBy(r):
			progress.Ranges[n-1].Last = r.Last
		default:
			progress.Ranges = append(progress.Ranges, r)
		}
	}
	return progress
}

// Revision rises whenever Progress changes.
func (d *Delivery) Revision() uint64 { return d.revision }

// Holds reports whether a member has a lock on any record.
func (d *Delivery) Holds(member string) bool {
	return slices.ContainsFunc(d.spans, func(s span) bool { return s.state == acquired && s.member == member })
}

// Deadline reports when the next lock ends, or false if there is none.
func (d *Delivery) Deadline() (earliest time.Time, found bool) {
	for _, s := range d.spans {
		if s.state == acquired && (!found || s.lockEnd.Before(earliest)) {
			earliest, found = s.lockEnd, true
		}
	}
	return earliest, found
}

// Expire releases the records whose locks have ended.
func (d *Delivery) Expire(now time.Time, rules Rules) {
	d.releaseIf(rules, func(c condition) bool { return !c.lockEnd.After(now) })
}

// ReleaseAll releases the records that a member holds.
func (d *Delivery) ReleaseAll(member string, rules Rules) {
	d.releaseIf(rules, func(c condition) bool { return c.member == member })
}

func (d *Delivery) releaseIf(rules Rules, matches func(condition) bool) {
	for i := range d.spans {
		if s := &d.spans[i]; s.state == acquired && matches(s.condition) {
			s.condition = s.released(rules)
			d.revision++
		}
	}
	d.tidy()
}

func (c condition) released(rules Rules) condition {
	if c.deliveries >= rules.DeliveryLimit {
		return condition{state: done}
	}
	return condition{deliveries: c.deliveries}
}

// Trim forgets the records before logStart, which the partition no longer has.
func (d *Delivery) Trim(logStart int64) {
	if logStart <= d.start {
		return
	}
	d.extend(logStart)
	kept := d.cut(logStart)
	d.start, d.spans = logStart, d.spans[kept:]
	d.revision++
	d.tidy()
}

func (d *Delivery) end() int64 {
	if len(d.spans) == 0 {
		return d.start
	}
	return d.spans[len(d.spans)-1].end
}

// extend makes the spans reach end.
func (d *Delivery) extend(end int64) {
	if first := d.end(); end > first {
		d.spans = append(d.spans, span{first: first, end: end})
	}
}

// find returns the index of the first span that ends after offset.
func (d *Delivery) find(offset int64) int {
	return sort.Search(len(d.spans), func(i int) bool { return d.spans[i].end > offset })
}

// cut is find, but first splits the span that has offset inside it.
func (d *Delivery) cut(offset int64) int {
	i := d.find(offset)
	if i == len(d.spans) || d.spans[i].first >= offset {
		return i
	}
	d.spans = slices.Insert(d.spans, i, d.spans[i])
	d.spans[i].end, d.spans[i+1].first = offset, offset
	return i + 1
}

// isolate returns spans that cover exactly the offsets from first up to end, less those before the start.
func (d *Delivery) isolate(first, end int64) []span {
	d.extend(end)
	from := d.cut(first)
	to := d.cut(end)
	return d.spans[from:to]
}

// tidy joins spans in the same condition, moves the start past those that are done, and drops
// the untouched records at the end.
func (d *Delivery) tidy() {
	kept := d.spans[:0]
	for _, s := range d.spans {
		switch n := len(kept); {
		case n == 0 && s.state == done:
			d.start = s.end
		case n > 0 && kept[n-1].condition == s.condition:
			kept[n-1].end = s.end
		default:
			kept = append(kept, s)
		}
	}
	if n := len(kept); n > 0 && kept[n-1].condition == (condition{}) {
		kept = kept[:n-1]
	}
	d.spans = kept
}
