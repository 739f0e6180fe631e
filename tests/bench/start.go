package main

import (
	"context"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// burstShare divides the stored bytes into those written just before each kill.
const burstShare = 20

// restartAfterKill kills all brokers straight after a burst, so that each has something to recover.
// It checks that burst after each restart, and the whole topic after the last.
func restartAfterKill(ctx context.Context, t *trial) ([]figure, error) {
	topic, err := t.storedTopic(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := topic.awaitInSync(ctx); err != nil {
		return nil, err
	}
	check := topic.newChecker()
	if t.round < t.runs-1 {
		if err := check.skipToEnd(ctx); err != nil {
			return nil, err
		}
	}
	if err := topic.append(ctx, t.storedBytes/int64(t.brokers)/burstShare); err != nil {
		return nil, err
	}
	brokers := t.system.brokers
	if err := brokers.each((*harness.Broker).Kill); err != nil {
		return nil, err
	}
	if err := harness.StartTogether(brokers...); err != nil {
		return nil, err
	}
	defer topic.disconnect()
	if err := topic.connect(ctx); err != nil {
		return nil, err
	}
	figures := []figure{brokers.sinceExecution()}
	t.settle(brokers)
	return figures, check.readBack(ctx)
}

// startEmpty creates a topic on brokers that have just started, and writes to it.
func startEmpty(ctx context.Context, t *trial) (_ []figure, err error) {
	brokers := t.system.brokers
	if t.system.current, err = createTopic(ctx, brokers, sparse(1)); err != nil {
		return nil, err
	}
	if err := t.system.current.connect(ctx); err != nil {
		return nil, err
	}
	started := brokers.sinceExecution()
	resident, err := sum(brokers, residentNow)
	if err != nil {
		return nil, err
	}
	return []figure{started, {"memory", "MB", float64(resident) / megabyte}}, t.system.current.checker.readBack(ctx)
}

func (c cluster) sinceExecution() figure {
	return figure{firstWrite, "ms", milliseconds(time.Since(c[0].StartedAt))}
}
