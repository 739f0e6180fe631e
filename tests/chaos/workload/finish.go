package workload

import (
	"context"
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
	r.inspect(ctx, finalReads()...)
	r.mu.Lock()
	defer r.mu.Unlock()
	return new(r.history)
}

// inspect runs steps of the finish side by side, within the run's patience.
func (r *Run) inspect(ctx context.Context, steps ...func(*caller)) {
	ctx, cancel := context.WithTimeout(ctx, r.config.Patience)
	defer cancel()
	inspectors := newCrew(ctx)
	for _, step := range steps {
		r.spawn(inspectors, fmt.Sprint("final", r.streams), func(a *actor) {
			c := a.newCaller()
			defer c.client.Close()
			step(c)
		})
	}
	inspectors.running.Wait()
	inspectors.cancel()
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
						stalls = append(stalls, fmt.Sprintf("consumer %s is at offset %d of %s, which ends at %d; its last error: %v",
							name, at, p, ends[p], c.setbacks[name]))
					}
				}
			}
		})
		return stalls
	}))
}
