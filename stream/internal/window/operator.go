package window

import (
	"context"
	"fmt"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/fold"
)

// operator is the life of a window of any shape. Whatever happens to one, a value or a timer, review then decides from
// its state alone whether it fires, whether it is over, and which timers it needs: at most one of each kind.
type operator[T, A, R any] struct {
	Config[T, R]
	step           *flow.Step
	fold           fold.Fold[T, A, R]
	events, clocks *flow.Timers
	// expiredBefore is the horizon that an earlier deployment, with another lateness, had reached.
	expiredBefore int64
	// round counts commits from 1, so that a cell is Put once in each.
	round uint32

	out         flow.Meta
	id, encoded []byte
}

func newOperator[T, A, R any](step *flow.Step, config Config[T, R], f fold.Fold[T, A, R]) *operator[T, A, R] {
	o := &operator[T, A, R]{Config: config, step: step, fold: f, round: 1, encoded: []byte{}}
	o.expiredBefore = recallHorizon(step, config.LatenessMillis)
	step.Deliver = func(context.Context) error {
		o.round = max(o.round+1, 1)
		return nil
	}
	return o
}

// recallHorizon keeps a redeploy that allows more lateness from reopening, empty, the windows that have expired.
func recallHorizon(step *flow.Step, latenessMillis int64) int64 {
	type rule struct{ latenessMillis, horizon int64 }
	stored := flow.NewCells(step, "lateness",
		func(dst []byte, r rule) ([]byte, error) { return appendInts(dst, r.latenessMillis, r.horizon), nil },
		func(data []byte) (rule, error) {
			r := flow.Reader{Data: data}
			last := rule{r.Int(), r.Int()}
			return last, r.Close()
		})
	last, found := stored.Get(nil)
	if !found {
		last.horizon = flow.Never
	}
	if last.latenessMillis != latenessMillis {
		last = rule{latenessMillis, max(last.horizon, flow.Shift(step.Watermark, -last.latenessMillis))}
		stored.Put(nil, last)
	}
	return last.horizon
}

// horizon is the time up to which windows have expired.
func (o *operator[T, A, R]) horizon() int64 {
	return max(o.expiredBefore, flow.Shift(o.step.Watermark, -o.LatenessMillis))
}

// listen declares the timers. wake gets the window's start and key, and the clock that its trigger is to be judged by.
func (o *operator[T, A, R]) listen(wake func(start int64, key []byte, clock int64)) {
	o.events = flow.EventTimers(o.step, func(_ int64, id []byte) { wake(flow.TimeOf(id), id[flow.TimeBytes:], atOnce) })
	o.clocks = flow.ClockTimers(o.step, func(_ int64, id []byte) { wake(flow.TimeOf(id), id[flow.TimeBytes:], o.step.Now()) })
}

// woken notes that the timer which called wake is no longer set.
func (w *state[A, R]) woken(clock int64) {
	if clock == atOnce {
		w.eventTimer = never
	} else {
		w.clockTimer = never
	}
}

// identify names a window in timers and cells, until the next call.
func (o *operator[T, A, R]) identify(start int64, key []byte) []byte {
	o.id = append(flow.AppendTime(o.id[:0], start), key...)
	return o.id
}

func (o *operator[T, A, R]) open(start, end int64) *state[A, R] {
	return &state[A, R]{start: start, end: end, latest: flow.Never, awaited: end > o.step.Watermark, eventTimer: never, clockTimer: never}
}

func (o *operator[T, A, R]) changeOf(meta *flow.Meta, value T) Changes {
	change := Changes{count: 1, since: o.step.Now()}
	for i, test := range o.Punctuations {
		if !meta.Retraction && test(value) {
			change.punctuations |= 1 << i
		}
	}
	return change
}

// apply adds a record to a window, or retracts it. If it fails, it has changed nothing.
func (o *operator[T, A, R]) apply(w *state[A, R], meta *flow.Meta, value T, change Changes) error {
	switch {
	case !meta.Retraction:
		if err := o.fold.Add(&w.acc, value); err != nil {
			return err
		}
		w.held, w.latest = w.held+1, max(w.latest, meta.Time)
	case w.held == 0 || o.fold.Retract == nil:
		return fold.ErrNotHeld
	default:
		if err := o.fold.Retract(&w.acc, value); err != nil {
			return err
		}
		if w.held--; w.held == 0 {
			w.empty()
		}
	}
	w.changes.add(change)
	return nil
}

func (w *state[A, R]) empty() {
	var none A
	w.acc, w.held = none, 0
}

func (o *operator[T, A, R]) tooLate(meta *flow.Meta, value T) {
	o.step.Counts.Late++
	if o.TooLate != nil {
		o.TooLate(meta, value)
	}
}

// review fires a window if it is due, and reports whether it is still needed. Only a clock timer passes the clock; all
// else passes atOnce, so that a delay of 0 still gathers the records of one round into one pane.
func (o *operator[T, A, R]) review(key []byte, w *state[A, R], clock int64) (needed bool) {
	horizon := o.horizon()
	timing, trigger := Early, o.Early
	if o.step.Watermark >= w.end {
		timing, trigger = Late, o.Late
		if w.awaited {
			timing, w.awaited = OnTime, false
		}
	}
	due := int64(never)
	if w.changes.count > 0 && trigger != nil {
		due = trigger(&w.changes)
	}
	if due <= clock || timing == OnTime && o.AtWatermark || w.changes.count > 0 && w.earliestEnd() <= horizon {
		o.fire(key, w, timing)
		due = never
	}
	if w.end <= horizon || o.spent(w) {
		o.silence(key, w)
		return false
	}
	next := w.earliestEnd() + o.LatenessMillis
	if w.awaited {
		next = min(next, w.end)
	}
	// A timer that is too early stays, and is set again when it fires: a session's end moves with most records.
	if next < w.eventTimer {
		o.reset(o.events, &w.eventTimer, next, w.start, key)
	}
	if due != w.clockTimer {
		o.reset(o.clocks, &w.clockTimer, due, w.start, key)
	}
	return true
}

// earliestEnd is the window's end, or that of a pane from before its session grew. Such a pane must be replaced before
// it expires, or its retraction would be too late for the steps that follow.
func (w *state[A, R]) earliestEnd() int64 {
	end := w.end
	for i := range w.standing {
		end = min(end, w.standing[i].End)
	}
	return end
}

// spent says that a window knows nothing that a new one would not. A session knows its bounds.
func (o *operator[T, A, R]) spent(w *state[A, R]) bool {
	if w.held > 0 || len(w.standing) > 0 || o.Gap > 0 {
		return false
	}
	owesPane := w.awaited && o.AtWatermark && o.emitsEmpty()
	return !owesPane
}

func (o *operator[T, A, R]) emitsEmpty() bool { return o.Mode == Discarding && o.fold.OfNothing }

func (o *operator[T, A, R]) reset(timers *flow.Timers, timer *int64, at, start int64, key []byte) {
	if *timer != never {
		timers.Cancel(*timer, o.identify(start, key))
	}
	if *timer = at; at != never {
		timers.Add(at, o.identify(start, key))
	}
}

func (o *operator[T, A, R]) silence(key []byte, w *state[A, R]) {
	o.reset(o.events, &w.eventTimer, never, w.start, key)
	o.reset(o.clocks, &w.clockTimer, never, w.start, key)
}

func (o *operator[T, A, R]) fire(key []byte, w *state[A, R], timing Timing) {
	pane := Pane[R]{Start: w.start, End: w.end, Timing: timing, time: w.end - 1}
	if o.Global() {
		pane.time = w.latest
	}
	emits := w.held > 0 || o.emitsEmpty()
	if emits {
		var err error
		if pane.Value, err = o.fold.Result(&w.acc, w.held); err != nil {
			o.out, emits = flow.Meta{Key: key, Time: pane.time}, false
			o.step.Reject(&o.out, fmt.Errorf("the result for key %q: %w", key, err))
		}
	}
	if o.Mode == Retracting || !emits {
		for _, withdrawn := range w.standing {
			o.out = flow.Meta{Key: key, Time: withdrawn.time, Retraction: true}
			o.Emit(&o.out, withdrawn)
		}
	}
	clear(w.standing)
	w.standing, w.changes = w.standing[:0], Changes{}
	if emits {
		o.out = flow.Meta{Key: key, Time: pane.time}
		o.Emit(&o.out, pane)
		if o.Withdraws {
			w.standing = append(w.standing, pane)
		}
	}
	if o.Mode == Discarding {
		w.empty()
	}
}
