package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	settleTime = 2 * time.Second  // from the first write until idle memory is read
	stallLimit = 10 * time.Minute // for one workload; only a broker that hangs reaches it
)

// execute runs the brokers in turn. Each round reverses the order, so that a
// machine that drifts favours neither.
func (p plan) execute(ctx context.Context) (*report, error) {
	results := &report{}
	order := slices.Clone(p.contenders)
	for p.round = range p.runs {
		for _, c := range order {
			log.Printf("Run %d of %d: %s", p.round+1, p.runs, c)
			err := p.runOnce(ctx, c, func(workload string, figures []figure) {
				log.Printf("  %s: %s", workload, commaList(figures))
				results.add(c.name, workload, figures)
			})
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c, err)
			}
		}
		slices.Reverse(order)
	}
	return results, nil
}

// runOnce runs every workload once.
func (p plan) runOnce(ctx context.Context, c contender, record func(workload string, figures []figure)) error {
	shared := p
	shared.workloads = slices.DeleteFunc(slices.Clone(p.workloads), workload.needsOwnCluster)
	if len(shared.workloads) > 0 {
		if err := p.withBrokers(c, func(brokers cluster) error { return shared.runFromStart(ctx, brokers, record) }); err != nil {
			return err
		}
	}
	for _, w := range p.workloads {
		if !w.ownCluster {
			continue
		}
		alone := p
		alone.workloads = []workload{w}
		if err := p.withBrokers(c, func(brokers cluster) error { return alone.runWorkloads(ctx, brokers, record) }); err != nil {
			return err
		}
	}
	return nil
}

// withBrokers starts brokers on empty folders, and removes their data after use.
func (p plan) withBrokers(c contender, use func(cluster) error) error {
	flushDirtyPages()
	brokers, err := c.start(p.brokers)
	if err != nil {
		return err
	}
	if err = use(brokers); err != nil {
		err = fmt.Errorf("%w\n%s", err, brokers.log())
	}
	return errors.Join(err, brokers.close())
}

// runFromStart measures new brokers, warms them up and takes them through the workloads.
func (p plan) runFromStart(ctx context.Context, brokers cluster, record func(workload string, figures []figure)) error {
	startup, err := firstWrite(ctx, brokers)
	if err != nil {
		return fmt.Errorf("first write: %w", err)
	}
	time.Sleep(settleTime)
	idle, err := brokers.memory(residentNow)
	if err != nil {
		return err
	}

	for began := time.Now(); time.Since(began) < p.warmup; {
		if err := p.runWorkloads(ctx, brokers, func(string, []figure) {}); err != nil {
			return fmt.Errorf("warm-up: %w", err)
		}
	}
	if err := p.runWorkloads(ctx, brokers, record); err != nil {
		return err
	}

	peak, err := brokers.memory(residentPeak)
	if err != nil {
		return err
	}
	record("process", []figure{
		{"start-up", "ms", milliseconds(startup)},
		{"idle memory", "MB", float64(idle) / megabyte},
		{"peak memory", "MB", float64(peak) / megabyte},
	})
	return nil
}

func (p plan) runWorkloads(ctx context.Context, brokers cluster, record func(string, []figure)) error {
	for _, w := range p.workloads {
		figures, err := p.runWorkload(ctx, brokers, w)
		if err != nil {
			return fmt.Errorf("%s: %w", w, err)
		}
		record(w.name, figures)
	}
	return nil
}

// Topics stay until the run ends, because a broker deletes in the background, during the next workload.
func (p plan) runWorkload(ctx context.Context, brokers cluster, w workload) ([]figure, error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	t, err := createTopic(ctx, brokers, w.partitions, w.recordBytes)
	if err != nil {
		return nil, err
	}
	return w.run(ctx, t, p)
}

// firstWrite creates a topic and writes to it, and returns the time since the broker was executed.
func firstWrite(ctx context.Context, brokers cluster) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	t, err := createTopic(ctx, brokers, 1, 1)
	if err != nil {
		return 0, err
	}
	p, err := t.newProducer(ctx, kgo.ProducerLinger(0))
	if err != nil {
		return 0, err
	}
	defer p.close()
	return time.Since(brokers[0].StartedAt), nil
}

// flushDirtyPages keeps the kernel from writing earlier data during the next measurement.
func flushDirtyPages() {
	if err := exec.Command("sync").Run(); err != nil {
		log.Printf("dirty pages were not flushed: %v", err)
	}
}
