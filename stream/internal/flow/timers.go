package flow

import "bytes"

const maxTimersRead = 512

// Timers calls a step back at times of one kind. They are part of its state, and fire in order of time, then id.
type Timers struct {
	step    *Step
	set     *Sorted
	event   bool
	onTimer func(at int64, id []byte)
	// floor is a key that no timer comes before, or nil if there is no timer. It spares most rounds a read.
	floor []byte
	// Changing a timer up to firingTo voids those that fire has read ahead.
	firingTo  int64
	disturbed bool
	scratch   []byte
}

// EventTimers declares, in Build, the timers that fire when the step's watermark reaches them.
func EventTimers(step *Step, onTimer func(at int64, id []byte)) *Timers {
	step.eventTimers = newTimers(step, "#event-timers", onTimer)
	step.eventTimers.event = true
	return step.eventTimers
}

// ClockTimers declares, in Build, the timers that fire when the processing time reaches them. Those still set when
// the input ends never fire.
func ClockTimers(step *Step, onTimer func(at int64, id []byte)) *Timers {
	step.clockTimers = newTimers(step, "#clock-timers", onTimer)
	return step.clockTimers
}

func newTimers(step *Step, name string, onTimer func(int64, []byte)) *Timers {
	return &Timers{step: step, set: NewSorted(step, name), onTimer: onTimer, floor: AppendTime(nil, Never)}
}

// Set sets a timer. Setting one again changes nothing.
func (t *Timers) Set(at int64, id []byte) { t.set.Put(t.lower(at, id), nil) }

// Add is Set for a timer that is known not to be set. It is cheaper if the timer goes before the next commit.
func (t *Timers) Add(at int64, id []byte) { t.set.Add(t.lower(at, id), nil) }

// Cancel removes a timer. One that fires is removed before its callback.
func (t *Timers) Cancel(at int64, id []byte) { t.set.Delete(t.key(at, id)) }

func (t *Timers) key(at int64, id []byte) []byte {
	t.disturbed = t.disturbed || at <= t.firingTo
	t.scratch = append(AppendTime(t.scratch[:0], at), id...)
	return t.scratch
}

func (t *Timers) lower(at int64, id []byte) []byte {
	key := t.key(at, id)
	if t.floor == nil || bytes.Compare(key, t.floor) < 0 {
		t.floor = bytes.Clone(key)
	}
	return key
}

// fire runs the timers up to a time. It returns false if the task's budget ran out first.
func (t *Timers) fire(to int64) bool {
	for limit := 8; t.floor != nil && TimeOf(t.floor) <= to && to != Never; {
		if t.step.task.budget <= 0 || t.step.Failed() {
			return false
		}
		entries := t.set.Range(t.floor, nil, limit)
		if len(entries) == 0 {
			t.floor = nil
			break
		}
		t.firingTo, t.disturbed = min(to, TimeOf(entries[len(entries)-1].Key)), false
		fired := t.fireRead(entries, to)
		limit = min(2*fired+1, maxTimersRead)
	}
	return true
}

func (t *Timers) fireRead(entries []Entry, to int64) (fired int) {
	for _, entry := range entries {
		at := TimeOf(entry.Key)
		if at > to && fired > 0 {
			break // those that fired may have set one before this
		}
		if t.floor = entry.Key; at > to {
			break
		}
		t.set.Delete(entry.Key)
		if t.event {
			t.step.Raise(min(at, Ended-1)) // Ended would say that all have fired
		}
		t.onTimer(at, entry.Key[TimeBytes:])
		t.step.task.budget--
		fired++
		if t.disturbed || t.step.Failed() {
			break
		}
	}
	return fired
}
