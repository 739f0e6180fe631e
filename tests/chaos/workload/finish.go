package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

// Finish ends the run, once every fault is healed. Each producer must write again, each consumer must
// reach the end, and each transaction must end; then it reads every replica. What fails to is in the history.
func (r *Run) Finish(ctx context.Context) *history.History {
	defer context.AfterFunc(ctx, r.halt)()
	r.locked(func() { r.healed = true })
	r.noteStalls(r.awaitProducers(ctx))
	r.inspect(ctx, (*caller).awaitCoverage)
	r.producers.halt(r.config.Patience)
	r.inspect(ctx, (*caller).awaitConsumers)
	r.consumers.halt(0)
	r.inspect(ctx, (*caller).readFinals)
	r.mu.Lock()
	defer r.mu.Unlock()
	return new(r.history)
}

// inspect runs one step of the finish, which has the run's patience.
func (r *Run) inspect(ctx context.Context, step func(*caller)) {
	ctx, cancel := context.WithTimeout(ctx, r.config.Patience)
	defer cancel()
	crew := newCrew(ctx)
	defer crew.halt(0)
	c := r.newActor(crew, fmt.Sprint("final", r.streams)).newCaller()
	defer c.client.Close()
	step(c)
}

// await asks what is pending until nothing is, or ctx ends, and returns the last answer.
func await(ctx context.Context, pending func() []string) []string {
	for {
		if left := pending(); len(left) == 0 || !sleep(ctx, backoff) {
			return left
		}
	}
}

func (r *Run) noteStalls(stalls []string) {
	r.locked(func() { r.history.Stalls = append(r.history.Stalls, stalls...) })
}

func (a *actor) stalled(what string) { a.noteStalls([]string{a.name + ": " + what}) }

func (a *actor) owes() (owes bool) {
	a.locked(func() { owes = a.owing[a.name] })
	return owes
}

func (r *Run) finishing() (healed bool) {
	r.locked(func() { healed = r.healed })
	return healed
}

// awaitProducers waits for each producer to complete a write or a transaction that it begins from now on.
func (r *Run) awaitProducers(ctx context.Context) (stalls []string) {
	ctx, cancel := context.WithTimeout(ctx, r.config.Patience)
	defer cancel()
	r.locked(func() {
		r.owing, r.owedSince = map[string]bool{}, r.now()
		for _, name := range r.producers.names {
			r.owing[name] = true
		}
	})
	return await(ctx, func() (stalls []string) {
		r.locked(func() {
			for _, name := range slices.Sorted(maps.Keys(r.owing)) {
				stalls = append(stalls, fmt.Sprintf("producer %s has completed nothing since %.3fs; its last error: %v", name, r.owedSince.Seconds(), r.setbacks[name]))
			}
		})
		return stalls
	})
}

// awaitCoverage lets the clients make up for what the faults kept them from. The checker reports what is still short.
func (c *caller) awaitCoverage() {
	await(c.crew.ctx, func() (shortfalls []string) {
		c.locked(func() { shortfalls = c.history.Summary().Shortfalls() })
		if start, _ := c.listOffset(partitionsOf(capped)[0], earliest); start == 0 {
			shortfalls = append(shortfalls, "retention")
		}
		p := partitionsOf(compacted)[0]
		leader, _ := toLeader(p).find(c)
		if read, _ := c.fetch(leader, p, 0, false); read.Next == int64(len(read.Entries)) {
			shortfalls = append(shortfalls, "compaction")
		}
		return shortfalls
	})
}

// awaitConsumers writes a last batch to each partition, and waits until every reader has it and every group has committed it.
func (c *caller) awaitConsumers() {
	ends, s := map[history.Partition]int64{}, c.initIdempotent()
	if s == nil {
		c.stalled("a new producer gets no id")
		return
	}
	for _, p := range allPartitions {
		b := c.newBatch(s, p, "")
		if r := c.produce(b); r.err != nil {
			c.stalled(fmt.Sprintf("%s takes no write: %v", p, r.err))
			return
		}
		ends[p] = b.writes[len(b.writes)-1].Offsets[0] + 1
	}
	c.noteStalls(await(c.crew.ctx, func() (stalls []string) {
		c.locked(func() {
			for _, name := range slices.Sorted(maps.Keys(c.duties)) {
				for _, p := range c.duties[name] {
					if at := c.reached[name][p]; at < ends[p] {
						stalls = append(stalls, fmt.Sprintf("consumer %s is at offset %d of %s, which ends at %d; its last error: %v", name, at, p, ends[p], c.setbacks[name]))
					}
				}
			}
		})
		return stalls
	}))
}

// readFinals reads every replica and every group's offsets, once no transaction is open or the time is nearly up.
func (c *caller) readFinals() {
	settling, cancel := context.WithTimeout(c.crew.ctx, c.config.Patience/2)
	defer cancel()
	finals := map[history.Partition][]history.Final{}
	unread, unsettled := map[history.Partition]error{}, slices.Clone(allPartitions)
	await(c.crew.ctx, func() []string {
		unsettled = slices.DeleteFunc(unsettled, func(p history.Partition) bool {
			finals[p], unread[p] = c.readReplicas(p)
			open := slices.ContainsFunc(finals[p], func(f history.Final) bool { return f.LastStable < f.Next })
			return unread[p] == nil && (!open || settling.Err() != nil)
		})
		return make([]string, len(unsettled))
	})
	for _, p := range allPartitions {
		c.locked(func() { c.history.Finals = append(c.history.Finals, finals[p]...) })
		if unread[p] != nil {
			c.stalled(fmt.Sprintf("%s cannot be read: %v", p, unread[p]))
		}
	}
	for _, group := range groupNames() {
		c.noteStalls(await(c.crew.ctx, func() []string {
			if err := c.lookUp(group); err != nil {
				return []string{fmt.Sprintf("group %s has no stable offsets: %v", group, err)}
			}
			return nil
		}))
	}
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
