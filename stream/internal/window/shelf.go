package window

import (
	"encoding/binary"
	"fmt"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// shelf stores sessions. A key's last is in its cell, where records that come in order find it with no search. The
// others, of which a bounded run can hold millions, are sorted by their ends, and read two at a time.
type shelf[T, A, R any] struct {
	o         *operator[T, A, R]
	heads     *flow.Cells[*head[A, R]]
	earlier   *flow.Sorted
	id, value []byte
}

type head[A, R any] struct {
	last       *state[A, R] // may be nil
	earlier    int64        // how many other sessions the key has
	earlierEnd int64        // none of them ends later
	serial     int64        // of the last value in the journal
	round      uint32       // in which it was last Put; not stored
}

func newShelf[T, A, R any](o *operator[T, A, R]) *shelf[T, A, R] {
	s := &shelf[T, A, R]{o: o, earlier: flow.NewSorted(o.step, "earlier-sessions")}
	s.heads = flow.NewCells(o.step, "sessions", s.appendHead, s.decodeHead)
	return s
}

func (s *shelf[T, A, R]) appendHead(dst []byte, h *head[A, R]) ([]byte, error) {
	dst = appendInts(dst, h.earlier, h.earlierEnd, h.serial)
	if h.last == nil {
		return dst, nil
	}
	return s.o.appendState(dst, h.last)
}

func (s *shelf[T, A, R]) decodeHead(data []byte) (_ *head[A, R], err error) {
	r := flow.Reader{Data: data}
	h := &head[A, R]{earlier: r.Int(), earlierEnd: r.Int(), serial: r.Int()}
	if len(r.Data) == 0 {
		return h, r.Close()
	}
	h.last, err = s.o.decodeState(r.Data)
	return h, err
}

func (s *shelf[T, A, R]) head(key []byte) *head[A, R] {
	if h, found := s.heads.Get(key); found {
		return h
	}
	return &head[A, R]{}
}

func (s *shelf[T, A, R]) save(key []byte, h *head[A, R]) {
	if h.last == nil && h.earlier == 0 {
		s.heads.Delete(key)
	} else if h.round != s.o.round {
		h.round = s.o.round
		s.heads.Put(key, h)
	}
}

// appendKeyAndTime sorts by key, then time. The length keeps one key from being the start of another.
func appendKeyAndTime(dst, key []byte, at int64) []byte {
	return flow.AppendTime(append(binary.AppendUvarint(dst, uint64(len(key))), key...), at)
}

// around returns the session that holds a time, and the first that starts after it. Either may be nil.
func (s *shelf[T, A, R]) around(key []byte, h *head[A, R], at int64) (within, next *state[A, R]) {
	if h.last != nil && at >= h.last.start {
		if at < h.last.end {
			return h.last, nil
		}
		return nil, nil
	}
	if h.earlier == 0 || at >= h.earlierEnd {
		return nil, h.last
	}
	for _, entry := range s.earlier.Range(appendKeyAndTime(nil, key, at+1), appendKeyAndTime(nil, key, flow.Ended), 2) {
		w, err := s.o.decodeState(entry.Value)
		if err != nil {
			s.o.step.Fail(fmt.Errorf("reading a session of key %q: %w", key, err))
			break
		}
		if w.start > at {
			return within, w
		}
		within = w
	}
	return within, h.last
}

// remove takes a session off the shelf, before its end changes.
func (s *shelf[T, A, R]) remove(key []byte, h *head[A, R], w *state[A, R]) {
	if w == h.last {
		h.last = nil
		return
	}
	s.id = appendKeyAndTime(s.id[:0], key, w.end)
	s.earlier.Delete(s.id)
	if h.earlier--; h.earlier == 0 {
		h.earlierEnd = 0
	}
}

func (s *shelf[T, A, R]) place(key []byte, h *head[A, R], w *state[A, R]) {
	if h.last == nil && (h.earlier == 0 || w.end > h.earlierEnd) {
		h.last = w
		return
	}
	if h.last != nil && w.end > h.last.end {
		h.last, w = w, h.last
	}
	var err error
	if s.value, err = s.o.appendState(s.value[:0], w); err != nil {
		s.o.step.Fail(fmt.Errorf("encoding a session of key %q: %w", key, err))
		return
	}
	s.id = appendKeyAndTime(s.id[:0], key, w.end)
	s.earlier.Add(s.id, s.value)
	if h.earlier++; h.earlier == 1 || w.end > h.earlierEnd {
		h.earlierEnd = w.end
	}
}
