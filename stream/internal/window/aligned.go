package window

import (
	"cmp"
	"fmt"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// The global window's bounds. Its end is the latest watermark that a timer can see.
const (
	globalStart = 0
	globalEnd   = flow.Ended - 1
)

// aligned has the windows whose bounds follow from a time alone: fixed, hopping and global. Each is a cell.
type aligned[T, A, R any] struct {
	*operator[T, A, R]
	cells *flow.Cells[*state[A, R]]
}

func buildAligned[T, A, R any](o *operator[T, A, R]) {
	a := &aligned[T, A, R]{o, flow.NewCells(o.step, "windows", o.appendState, o.decodeState)}
	o.listen(a.wake)
	flow.Accept(o.step, 0, a.take)
}

func (a *aligned[T, A, R]) take(meta *flow.Meta, value T) {
	change, horizon := a.changeOf(meta, value), a.horizon()
	start, end, count := a.windowsOf(meta.Time)
	if count > 0 && end <= horizon {
		a.tooLate(meta, value)
	}
	var refusal error
	for ; count > 0; start, end, count = start+a.Every, end+a.Every, count-1 {
		if end <= horizon {
			continue
		}
		w, found := a.cells.Get(a.identify(start, meta.Key))
		if !found {
			w = a.open(start, end)
		}
		if err := a.apply(w, meta, value, change); err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		a.settle(meta.Key, w, atOnce)
	}
	if refusal != nil {
		a.step.Reject(meta, refusal)
	}
}

// windowsOf returns the earliest window that holds a time, and how many do.
func (s Shape) windowsOf(at int64) (start, end, count int64) {
	if s.Global() {
		return globalStart, globalEnd, 1
	}
	into := (at - s.Offset) % s.Every // how far into the latest
	if into < 0 {
		into += s.Every
	}
	count = (s.Size - into + s.Every - 1) / s.Every
	start = at - into - (count-1)*s.Every
	return start, start + s.Size, count
}

func (a *aligned[T, A, R]) wake(start int64, key []byte, clock int64) {
	w, found := a.cells.Get(a.identify(start, key))
	if !found {
		a.step.Fail(fmt.Errorf("a timer of key %q has no window: %w", key, flow.ErrMalformed))
		return
	}
	w.woken(clock)
	a.settle(key, w, clock)
}

func (a *aligned[T, A, R]) settle(key []byte, w *state[A, R], clock int64) {
	if !a.review(key, w, clock) {
		a.cells.Delete(a.identify(w.start, key))
	} else if w.round != a.round {
		w.round = a.round
		a.cells.Put(a.identify(w.start, key), w)
	}
}
