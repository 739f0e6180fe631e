package group

import (
	"container/heap"
	"time"
)

// timer is a deadline that lives inside whatever it belongs to. Its zero value is stopped.
type timer struct {
	at       time.Time
	sequence uint64 // orders timers that are due at the same time
	position int    // in the heap, counted from 1; 0 when stopped
	fire     func()
}

func (t *timer) isRunning() bool { return t.position != 0 }

// timerQueue sets, moves and stops a timer in O(log timers).
type timerQueue struct {
	heap     timerHeap
	sequence uint64
}

func (q *timerQueue) set(t *timer, at time.Time, fire func()) {
	q.sequence++
	t.at, t.sequence, t.fire = at, q.sequence, fire
	if t.position == 0 {
		heap.Push(&q.heap, t)
	} else {
		heap.Fix(&q.heap, t.position-1)
	}
}

func (q *timerQueue) stop(t *timer) {
	if t.position != 0 {
		heap.Remove(&q.heap, t.position-1)
	}
}

func (q *timerQueue) earliest() time.Time {
	if len(q.heap) == 0 {
		return time.Time{}
	}
	return q.heap[0].at
}

func (q *timerQueue) fireDue(now time.Time) {
	for len(q.heap) > 0 && !q.heap[0].at.After(now) {
		due := q.heap[0]
		q.stop(due)
		due.fire()
	}
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if order := h[i].at.Compare(h[j].at); order != 0 {
		return order < 0
	}
	return h[i].sequence < h[j].sequence
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.position = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	t.position = 0
	return t
}
