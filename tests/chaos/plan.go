package main

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	minHold = 200 * time.Millisecond
	// maxHold is longer than it takes brokers to give up on a silent one, and on a leadership.
	maxHold = 3 * time.Second
)

// fault is one entry of a seed's plan.
type fault struct {
	kind
	name   string
	after  time.Duration // since the one before began
	hold   time.Duration
	victim int
	// random makes the fault's other choices, whatever the timing of the rest.
	random *rand.Rand
}

// plan deals the kinds like cards, so that each comes once before any comes again.
func plan(seed uint64, brokers, count int, duration time.Duration) (faults []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	longest := maxHold
	if brokers == 1 {
		longest /= 4 // Nothing else happens while the only broker is away.
	}
	for len(faults) < count {
		for _, i := range random.Perm(len(kinds)) {
			if kinds[i].needsPeers && brokers == 1 {
				continue
			}
			faults = append(faults, fault{
				kind: kinds[i], name: fmt.Sprintf("#%d %s", len(faults)+1, kinds[i].label),
				after:  between(random, 0, 2*duration/time.Duration(count)),
				hold:   between(random, minHold, between(random, longest/2, longest)),
				victim: random.IntN(brokers), random: rand.New(rand.NewPCG(seed, uint64(len(faults)+1))),
			})
		}
	}
	return faults[:count]
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)+1))
}

// inflict returns when every fault has healed.
func (t *trial) inflict(faults []fault) {
	var ongoing sync.WaitGroup
	for _, f := range faults {
		time.Sleep(f.after)
		run := func() {
			happened := f.run(t, t.nodes[f.victim], f)
			t.note("%s is over; it took effect: %v", f.name, happened)
			t.mu.Lock()
			defer t.mu.Unlock()
			if happened {
				t.result.faults[f.label]++
			}
		}
		if f.stopsAll {
			run() // The faults after it would hit nothing.
		} else {
			ongoing.Go(run)
		}
	}
	ongoing.Wait()
}
