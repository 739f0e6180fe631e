package txn

import (
	"slices"
	"time"
)

// Deadline reports when Tick next has work to do. A started coordinator always has some.
func (c *Coordinator) Deadline() time.Time {
	deadline := c.expireAt
	if len(c.ongoing) > 0 && c.checkTimeoutsAt.Before(deadline) {
		deadline = c.checkTimeoutsAt
	}
	if len(c.marked) > 0 && c.completeAt.Before(deadline) {
		deadline = c.completeAt
	}
	return deadline
}

// Tick acts on every timeout that has passed.
func (c *Coordinator) Tick(now time.Time) {
	c.now = now
	if len(c.marked) > 0 && !now.Before(c.completeAt) {
		c.completeAll()
	}
	if !now.Before(c.checkTimeoutsAt) {
		c.checkTimeoutsAt = now.Add(c.config.TimeoutCheckInterval)
		c.abortOverdue()
	}
	if !now.Before(c.expireAt) {
		c.expireAt = now.Add(c.config.ExpiryCheckInterval)
		c.expireIdle()
	}
}

func (c *Coordinator) abortOverdue() {
	for _, id := range sortedKeys(c.ongoing) {
		t := c.transactions[id]
		switch openMs := c.now.UnixMilli() - t.startedMs; {
		case -openMs > c.config.TimeoutCheckInterval.Milliseconds():
			// It began by a clock that was ahead, and would hold its readers up for that much longer.
			t.startedMs = c.now.UnixMilli()
			c.store(t)
		case openMs > int64(t.timeoutMs):
			c.logger.Info("aborting a transaction that has timed out", "transactional.id", id, "transaction.timeout.ms", t.timeoutMs)
			c.prepare(t, false, Version2)
		}
	}
}

func (c *Coordinator) expireIdle() {
	var idle []string
	for id, t := range c.transactions {
		if !c.ongoing[id] && !t.isEnding() && c.now.UnixMilli()-t.updatedMs >= c.config.IDExpiration.Milliseconds() {
			idle = append(idle, id)
		}
	}
	slices.Sort(idle)
	for _, id := range idle {
		c.write(id, nil)
	}
}
