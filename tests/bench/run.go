package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	stallLimit  = 4 * time.Minute  // for one run; only a broker that hangs reaches it
	deleteLimit = 20 * time.Second // for a deleted topic's files to go

	// firstWarmups is how many times -warmup Kafka must have worked in all before its first measured run.
	firstWarmups = 4
)

// system is a contender's brokers. They stay up from one workload to the next, so that Kafka stays warm.
type system struct {
	contender
	brokers cluster
	stored  *topic        // what the backlog and restart workloads share
	current *topic        // of the workload under way, kept for all its runs
	worked  time.Duration // under load, since the brokers started
}

// trial is one side's part in a workload.
type trial struct {
	*plan
	workload workload
	side     string
	system   *system
	round    int // from 0
	warming  bool
	worked   time.Duration // under load, without the waits and checks around it
	failed   bool
}

// execute runs every workload, whatever happens to the others, and reports whether all went well.
func (p *plan) execute(ctx context.Context) bool {
	ok := true
	for _, w := range p.workloads {
		if ctx.Err() == nil {
			ok = p.compare(ctx, w) && ok
		}
	}
	for _, s := range p.systems {
		s.stop()
	}
	return ok && ctx.Err() == nil
}

// compare runs the sides in turn. Each round reverses the order, so that a machine that drifts favours none.
func (p *plan) compare(ctx context.Context, w workload) bool {
	trials := p.trials(w)
	for _, t := range trials {
		t.warmUp(ctx)
	}
	runs := min(p.runs, cmp.Or(w.maxRuns, p.runs))
	for round := range runs {
		for _, t := range trials {
			t.round = round
			t.attempt(ctx, fmt.Sprintf("run %d of %d", round+1, runs))
		}
		slices.Reverse(trials)
	}
	for _, s := range p.systems {
		p.cleanUp(ctx, s)
	}
	return !slices.ContainsFunc(trials, func(t *trial) bool { return t.failed })
}

func (p *plan) trials(w workload) (trials []*trial) {
	if w.brokers == none {
		return []*trial{{plan: p, workload: w, side: machine}}
	}
	for _, s := range p.systems {
		trials = append(trials, &trial{plan: p, workload: w, side: s.name, system: s})
		if s.name == kafka && w.alsoFlushing {
			trials = append(trials, &trial{plan: p, workload: w, side: kafkaFlushing, system: s})
		}
	}
	return trials
}

// warmUp repeats the workload unmeasured: on Kafka for -warmup, and on Sillage, which has no compiler to wait for, once.
func (t *trial) warmUp(ctx context.Context) {
	if t.warmup == 0 || t.workload.brokers != warm || t.side == kafkaFlushing {
		return
	}
	t.warming = true
	t.attempt(ctx, "warm-up")
	least := time.Duration(max(1, t.workload.warmups)) * t.warmup
	for t.side == kafka && !t.failed && ctx.Err() == nil && (t.worked < least || t.system.worked < firstWarmups*t.warmup) {
		t.attempt(ctx, "warm-up")
	}
	t.warming = false
}

// attempt makes one run and records its outcome. A side that has failed makes no more runs of that workload.
func (t *trial) attempt(ctx context.Context, what string) {
	if t.failed || ctx.Err() != nil {
		return
	}
	figures, err := t.run(ctx)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		t.failed = true
		t.progress("%s, %s, %s FAILED: %v", t.workload, t.side, what, err)
		if t.system != nil {
			log.Print(t.system.brokers.logTail())
			t.cleanUp(ctx, t.system) // Its producers would go on retrying during the other sides' runs.
		}
	default:
		t.progress("%s, %s, %s: %s", t.workload, t.side, what, harness.CommaList(figures))
	}
	if t.warming && err == nil {
		return
	}
	t.results.record(seriesKey{t.brokers, t.workload.name, t.side}, t.origin, figures, err)
	if err := t.results.save(t.out); err != nil {
		t.progress("The results were not saved: %v", err)
	}
}

func (t *trial) run(ctx context.Context) (_ []figure, err error) {
	switch s := t.system; {
	case t.workload.brokers == fresh:
		t.system = &system{contender: s.contender}
		defer func() {
			if err != nil {
				log.Print(t.system.brokers.logTail())
			}
			t.system.stop()
			t.system = s
		}()
		t.system.brokers, err = s.start(t.plan)
	case s != nil && !s.brokers.running():
		s.stop()
		t.progress("Starting %s", s)
		s.brokers, err = s.start(t.plan)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	return t.workload.run(ctx, t)
}

// topic returns the workload's topic, which is made at the first call.
func (t *trial) topic(ctx context.Context, s shape) (_ *topic, err error) {
	if t.system.current == nil {
		t.system.current, err = t.system.brokers.settledTopic(ctx, s)
	}
	return t.system.current, err
}

// connectedTopic is topic, ready for this side's producers. Kafka's two sides share it.
func (t *trial) connectedTopic(ctx context.Context, s shape) (*topic, error) {
	current, err := t.topic(ctx, s)
	if err != nil {
		return nil, err
	}
	if t.workload.alsoFlushing && t.side != sillage {
		if err := current.setFlushing(ctx, t.side == kafkaFlushing); err != nil {
			return nil, fmt.Errorf("set flush.messages: %w", err)
		}
	}
	return current, current.connect(ctx)
}

func (c cluster) settledTopic(ctx context.Context, s shape) (*topic, error) {
	t, err := createTopic(ctx, c, s)
	if err == nil {
		_, err = t.awaitSettled(ctx)
	}
	return t, err
}

// cleanUp readies a system for another workload, if need be with new brokers.
func (p *plan) cleanUp(ctx context.Context, s *system) {
	if ctx.Err() != nil {
		return
	}
	if err := p.dropTopic(ctx, s); err != nil {
		p.progress("The brokers of %s will be replaced, as they did not delete a topic: %v", s, err)
		s.stop()
	}
}

// dropTopic deletes a workload's topic, and waits so that the brokers are not still at it during the next one.
func (p *plan) dropTopic(ctx context.Context, s *system) error {
	t := s.current
	if t == nil {
		return nil
	}
	s.current = nil
	t.disconnect()
	ctx, cancel := context.WithTimeout(ctx, deleteLimit)
	defer cancel()
	if err := s.brokers.administer(func(admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, t.name)
		return err
	}); err != nil {
		return err
	}
	for _, b := range s.brokers {
		// Kafka names a partition's folder after its topic, and removes it after a delay.
		for ; p.settleLimit > 0 && ctx.Err() == nil; time.Sleep(quietPeriod) {
			if left, _ := filepath.Glob(filepath.Join(b.DataDir, t.name+"*")); len(left) == 0 {
				break
			}
		}
	}
	p.settle(s.brokers)
	return nil
}

func (s *system) stop() {
	for _, t := range []*topic{s.stored, s.current} {
		if t != nil {
			t.disconnect()
		}
	}
	if err := s.brokers.close(); err != nil {
		log.Printf("Stop %s: %v", s, err)
	}
	*s = system{contender: s.contender}
}

func (p *plan) progress(format string, args ...any) {
	elapsed := int(time.Since(p.origin.Began).Seconds())
	log.Printf("%2d:%02d %s", elapsed/60, elapsed%60, fmt.Sprintf(format, args...))
}
