package cli

import (
	"sync"

	"github.com/sillage-io/sillage/internal/inspect"
)

// cursors track how far a consumer has come in each of its partitions, to tell
// when it has reached --until. A group's callbacks use them from other goroutines.
type cursors struct {
	mu         sync.Mutex
	partitions map[int32]*cursor
	ends       inspect.Offsets // nil while there is no end in sight
	// settled is false before the first assignment and during a rebalance.
	settled bool
}

type cursor struct {
	next    int64 // unplaced until the group's offsets have been fetched
	stopped bool
}

const unplaced = -1

type offsetRange struct{ next, end int64 }

func newCursors() *cursors { return &cursors{partitions: map[int32]*cursor{}} }

func (c *cursors) setEnds(ends inspect.Offsets) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ends = ends
}

func (c *cursors) bounded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ends != nil
}

func (c *cursors) assign(partitions []int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settled = true
	for _, partition := range partitions {
		if c.partitions[partition] == nil {
			c.partitions[partition] = &cursor{next: unplaced}
		}
	}
}

func (c *cursors) assigned(partition int32) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.partitions[partition] != nil
}

func (c *cursors) revoke(partitions []int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settled = false
	for _, partition := range partitions {
		delete(c.partitions, partition)
	}
}

func (c *cursors) place(partition int32, next int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.partitions[partition] = &cursor{next: next}
}

// advance moves past offset and returns true, unless the partition has ended
// or stop ends it here.
func (c *cursors) advance(partition int32, offset int64, stop bool) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := c.partitions[partition]
	if at == nil {
		return false
	}
	if at.stopped = at.stopped || stop || c.ends != nil && offset >= c.ends[partition]; at.stopped {
		return false
	}
	at.next = offset + 1
	return true
}

// unread returns what is left of each placed partition that has an end.
func (c *cursors) unread() map[int32]offsetRange {
	c.mu.Lock()
	defer c.mu.Unlock()
	left := map[int32]offsetRange{}
	for partition, at := range c.partitions {
		if at.next != unplaced && !at.stopped && at.next < c.ends[partition] {
			left[partition] = offsetRange{at.next, c.ends[partition]}
		}
	}
	return left
}

func (c *cursors) finished() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ends == nil || !c.settled {
		return false
	}
	for partition, at := range c.partitions {
		if !at.stopped && at.next < c.ends[partition] {
			return false
		}
	}
	return true
}
