package window

import (
	"fmt"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// sessions has the windows whose bounds follow from the data. A key's sessions never overlap. One ends a gap after its
// latest value or, if that value closed it, a millisecond after.
type sessions[T, A, R any] struct {
	*operator[T, A, R]
	shelf  *shelf[T, A, R]
	values *journal // nil unless a value can close a session
}

func buildSessions[T, A, R any](o *operator[T, A, R]) {
	s := &sessions[T, A, R]{operator: o, shelf: newShelf(o)}
	if o.Closes != nil {
		s.values = &journal{sorted: flow.NewSorted(o.step, "values")}
	}
	o.listen(s.wake)
	flow.Accept(o.step, 0, s.take)
}

func (s *sessions[T, A, R]) take(meta *flow.Meta, value T) {
	key, at := meta.Key, meta.Time
	closes := s.Closes != nil && s.Closes(value)
	h := s.shelf.head(key)
	within, next := s.shelf.around(key, h, at)
	// Behind the horizon, a record might belong to a session that is gone, or end one that should be.
	if at < s.horizon() && (within == nil || closes) {
		s.tooLate(meta, value)
		return
	}
	if next != nil && (closes || next.start >= at+s.Gap || within != nil && within.closed) {
		next = nil // out of reach
	}
	w := within
	if w == nil {
		w, next = next, nil
	}
	isNew := w == nil
	if isNew {
		w = s.open(at, at+s.Gap)
	}
	if err := s.admit(h, w, meta, value); err != nil {
		s.step.Reject(meta, err)
		return
	}
	if !isNew {
		s.shelf.remove(key, h, w)
	}
	var rest *state[A, R]
	switch {
	case closes:
		rest = s.close(w, meta)
	case next != nil:
		s.shelf.remove(key, h, next)
		s.merge(key, w, next)
	case at < w.start:
		s.silence(key, w) // its timers name its start
		w.start = at
	case !w.closed && at+s.Gap > w.end:
		s.moveEnd(w, at+s.Gap)
	}
	s.settle(key, h, w, atOnce)
	if rest != nil {
		s.settle(key, h, rest, atOnce)
	}
	s.shelf.save(key, h)
}

func (s *sessions[T, A, R]) admit(h *head[A, R], w *state[A, R], meta *flow.Meta, value T) (err error) {
	if s.values != nil {
		if s.encoded, err = s.AppendValue(s.encoded[:0], value); err != nil {
			return err
		}
	}
	if err = s.apply(w, meta, value, s.changeOf(meta, value)); err == nil && s.values != nil {
		h.serial++
		s.values.add(meta.Key, meta.Time, h.serial, s.encoded)
	}
	return err
}

func (s *sessions[T, A, R]) moveEnd(w *state[A, R], end int64) {
	if end != w.end {
		w.end, w.awaited = end, end > s.step.Watermark
	}
}

func (s *sessions[T, A, R]) merge(key []byte, w, next *state[A, R]) {
	s.silence(key, next)
	if next.held > 0 {
		if err := s.fold.Merge(&w.acc, &next.acc); err != nil {
			s.step.Fail(fmt.Errorf("merging sessions of key %q: %w", key, err))
		}
	}
	w.end, w.awaited, w.closed, w.latest = next.end, next.awaited, next.closed, next.latest
	w.held += next.held
	w.changes.add(next.changes)
	w.standing = append(w.standing, next.standing...)
}

// close ends a session at a record that it has taken. If it held later ones, they are returned as a session of their own.
func (s *sessions[T, A, R]) close(w *state[A, R], meta *flow.Meta) (rest *state[A, R]) {
	end := meta.Time + 1
	if w.latest >= end {
		rest = s.open(end, w.end)
		rest.closed, rest.changes = w.closed, w.changes
		rest.start = s.refold(meta, rest)
	}
	s.moveEnd(w, end)
	w.closed = true
	if rest != nil {
		s.refold(meta, w)
	}
	return rest
}

// refold makes a session's accumulator again from the values within its bounds, and returns the time of the first.
func (s *sessions[T, A, R]) refold(meta *flow.Meta, w *state[A, R]) (first int64) {
	w.empty()
	first = w.end - 1
	for entry := range s.values.between(meta.Key, w.start, w.end) {
		w.latest = timeInJournal(entry)
		first = min(first, w.latest)
		value, err := s.DecodeValue(entry.Value)
		if err != nil {
			s.step.Fail(fmt.Errorf("reading a value of key %q: %w", meta.Key, err))
			break
		}
		if err := s.fold.Add(&w.acc, value); err != nil {
			s.step.Reject(meta, fmt.Errorf("it splits a session, and an earlier value was refused: %w", err))
			continue
		}
		w.held++
	}
	return first
}

func (s *sessions[T, A, R]) wake(start int64, key []byte, clock int64) {
	h := s.shelf.head(key)
	w, _ := s.shelf.around(key, h, start)
	if w == nil {
		s.step.Fail(fmt.Errorf("a timer of key %q has no session: %w", key, flow.ErrMalformed))
		return
	}
	w.woken(clock)
	s.shelf.remove(key, h, w)
	s.settle(key, h, w, clock)
	s.shelf.save(key, h)
}

// settle reviews a session that is off the shelf, and puts it back unless it is over.
func (s *sessions[T, A, R]) settle(key []byte, h *head[A, R], w *state[A, R], clock int64) {
	if s.review(key, w, clock) {
		s.shelf.place(key, h, w)
	} else if s.values != nil {
		s.values.forget(key, w.start, w.end)
	}
}
