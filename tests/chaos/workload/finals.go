package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

// finalReads are the steps that read every partition and every group's offsets.
func finalReads() (steps []func(*caller)) {
	for _, p := range allPartitions {
		steps = append(steps, func(c *caller) { c.readFinal(p) })
	}
	for _, group := range groupNames() {
		steps = append(steps, func(c *caller) { c.lookUpFinal(group) })
	}
	return steps
}

// readFinal reads every replica of a partition, once it has no open transaction or half of the time is up.
func (c *caller) readFinal(p history.Partition) {
	settling, cancel := context.WithTimeout(c.crew.ctx, c.config.Patience/2)
	defer cancel()
	var best []history.Final
	for {
		finals, err := c.readReplicas(p)
		if len(finals) >= len(best) || err == nil {
			best = finals
		}
		open := slices.ContainsFunc(finals, func(f history.Final) bool { return f.LastStable < f.Next })
		if err == nil && (!open || settling.Err() != nil) {
			break
		}
		if !sleep(c.crew.ctx, 2*backoff) {
			c.stalled(fmt.Sprintf("%s has not settled: %v", p, cmp.Or(err, errors.New("a transaction is open"))))
			break
		}
	}
	c.locked(func() { c.history.Finals = append(c.history.Finals, best...) })
}

func (c *caller) lookUpFinal(group string) {
	c.noteStalls(await(c.crew.ctx, func() []string {
		if err := c.lookUp(group); err != nil {
			return []string{fmt.Sprintf("group %s has no stable offsets: %v", group, err)}
		}
		return nil
	}))
}

// readReplicas reads each replica of a partition at both isolation levels. With an error, it returns those that it could read.
func (c *caller) readReplicas(p history.Partition) (finals []history.Final, _ error) {
	placement, err := c.locate(p)
	if err != nil {
		return nil, err
	}
	end, err := c.listOffset(p, latest)
	if err != nil {
		return nil, err
	}
	start, err := c.listOffset(p, earliest)
	if err != nil {
		return nil, err
	}
	for _, replica := range placement.Replicas {
		for _, readCommitted := range []bool{false, true} {
			final, failure := c.readSteadily(replica, p, start, end, readCommitted)
			if failure != nil {
				err = errors.Join(err, fmt.Errorf("broker %d: %w", replica, failure))
				break
			}
			finals = append(finals, final)
		}
	}
	return finals, err
}

// readSteadily wants two equal reads: a cleaning during one could show it a value, and hide that value's tombstone.
func (c *caller) readSteadily(replica int32, p history.Partition, start, end int64, readCommitted bool) (history.Final, error) {
	first, err := c.readAll(replica, p, start, end, readCommitted)
	if err != nil || p.Topic != compacted.Name {
		return first, err
	}
	second, err := c.readAll(replica, p, start, end, readCommitted)
	if err == nil && !slices.Equal(first.Entries, second.Entries) {
		err = errors.New("two reads in a row differ")
	}
	return second, err
}

func (c *caller) readAll(replica int32, p history.Partition, start, end int64, readCommitted bool) (all history.Final, _ error) {
	for next := start; ; {
		read, err := c.fetch(replica, p, next, readCommitted)
		switch {
		case err != nil:
			return all, err
		case read.LogStart != start:
			return all, fmt.Errorf("it starts at offset %d, and its leader at %d", read.LogStart, start)
		}
		read.Entries, read.Bytes = append(all.Entries, read.Entries...), all.Bytes+read.Bytes
		if all = read; read.Next > next {
			next = read.Next
			continue
		}
		all.From, all.Next = 0, end
		if heldBack := readCommitted && read.LastStable < end; next != end && !heldBack {
			return all, fmt.Errorf("it ends at offset %d, and its leader at %d", next, end)
		}
		return all, nil
	}
}
