package share

import (
	"math"
	"time"
)

// Claim is what a member asks for.
type Claim struct {
	Member     string
	MaxRecords int64
	// Exact forbids going past MaxRecords, or the cap on locks, to reach the end of a batch.
	Exact bool
	// RunLength is the length at which a run of acquired records ends with its batch.
	RunLength int64
}

// Batch is the offsets, from First up to End, of a batch in the log whose records may be delivered.
type Batch struct{ First, End int64 }

// Stretch is a part of the log. Its offsets that are in none of the batches are never delivered:
// they are markers, aborted records, or the holes that compaction leaves.
type Stretch struct {
	First, End int64
	Batches    []Batch
}

// Run is consecutive acquired records.
type Run struct {
	First, Last int64
	// Deliveries includes this one.
	Deliveries int16
}

// Wanted returns the offsets, from first up to end, that hold the next maxRecords available
// records. They may lie past the end of the log. With none available, first equals end.
func (d *Delivery) Wanted(maxRecords int64, rules Rules) (first, end int64) {
	want := func(from, to int64) {
		if taken := min(to-from, maxRecords); taken > 0 {
			if first == end {
				first = from
			}
			end, maxRecords = from+taken, maxRecords-taken
		}
	}
	newEnd := d.start + min(rules.MaxLocks, math.MaxInt64-d.start)
	for _, s := range d.spans {
		if s.state == available && s.deliveries > 0 {
			want(s.first, s.end)
		} else if s.state == available {
			want(s.first, min(s.end, newEnd))
		}
	}
	want(d.end(), newEnd)
	return first, end
}

// Acquire locks available records of a stretch for a member, and returns them in order.
func (d *Delivery) Acquire(now time.Time, claim Claim, stretch Stretch, rules Rules) []Run {
	d.skipHoles(stretch)
	_, end := d.Wanted(claim.MaxRecords, rules)
	a := acquisition{claim: claim, rules: rules, lockEnd: now.Add(rules.LockDuration), room: claim.MaxRecords, exact: claim.Exact}
	for _, batch := range stretch.Batches {
		if batch.First >= end || a.room <= 0 {
			break
		}
		if claim.Exact {
			batch.End = min(batch.End, end)
		}
		if !a.takeFrom(d, batch) {
			break
		}
	}
	d.tidy()
	return a.runs
}

func (d *Delivery) skipHoles(stretch Stretch) {
	skip := func(first, end int64) {
		if first >= end {
			return
		}
		holes := d.isolate(first, end)
		for i := range holes {
			if holes[i].state == available {
				holes[i].condition = condition{state: done}
				d.revision++
			}
		}
	}
	next := stretch.First
	for _, batch := range stretch.Batches {
		skip(next, batch.First)
		next = batch.End
	}
	skip(next, stretch.End)
	d.tidy()
}

// acquisition is one call of Acquire.
type acquisition struct {
	claim   Claim
	rules   Rules
	lockEnd time.Time
	room    int64
	exact   bool
	// wary is set once records that have often failed are being delivered.
	wary bool
	runs []Run
}

// takeFrom acquires a batch's available records, and reports whether the next batch may follow.
func (a *acquisition) takeFrom(d *Delivery, batch Batch) bool {
	d.extend(batch.End)
	for offset := max(batch.First, d.start); offset < batch.End; {
		s := d.spans[d.find(offset)]
		end := min(s.end, batch.End)
		if s.state == available {
			if !a.admit(s, batch) {
				return false
			}
			if a.exact {
				end = min(end, offset+a.room)
			}
			deliveries := min(s.deliveries, math.MaxInt16-1) + 1
			d.isolate(offset, end)[0].condition = condition{acquired, deliveries, a.claim.Member, a.lockEnd}
			a.add(Run{offset, end - 1, deliveries}, offset == batch.First)
			if a.room -= end - offset; a.exact && a.room <= 0 {
				return false
			}
		}
		offset = end
	}
	return true
}

// admit keeps one record that crashes its consumers from using up its neighbours' deliveries.
// From half the limit on, records go out apart from others and in ever smaller numbers; their
// last delivery is alone.
func (a *acquisition) admit(s span, batch Batch) bool {
	limit := int(a.rules.DeliveryLimit)
	excess := int(s.deliveries) - max(2, (limit+1)/2)
	last := int(s.deliveries) >= limit-1
	switch {
	case excess < 0:
		return !a.wary
	case len(a.runs) > 0:
		return a.wary && !last
	case last:
		a.room = 1
	default:
		a.room = min(a.room, max(1, max(s.end-s.first, batch.End-batch.First)>>(excess+1)))
	}
	a.wary, a.exact = true, true
	return true
}

func (a *acquisition) add(run Run, opensBatch bool) {
	if n := len(a.runs); n > 0 {
		before := &a.runs[n-1]
		full := opensBatch && !a.claim.Exact && before.Last-before.First+1 >= a.claim.RunLength
		if !full && before.Last+1 == run.First && before.Deliveries == run.Deliveries {
			before.Last = run.Last
			return
		}
	}
	a.runs = append(a.runs, run)
}
