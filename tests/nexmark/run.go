package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/segmentio/encoding/json"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	patience = 3 * time.Minute
	// roundEvents span the allowed delay. No more are sent until the worker has committed them, since Kafka Streams would
	// drop a partition's events as late if another's ran further ahead.
	roundEvents = eventsPerSecond * int(delay/time.Second)
	probeEvents = 1000
)

// figures are what one run measured.
type figures struct {
	events             int
	cpu, compilerCPU   time.Duration // the worker's without its compilers, and theirs
	brokerCPU          time.Duration
	peakBytes          int64
	recovery, diskLoss time.Duration
	results            int
}

// run is one engine's worker on one query, with a broker of its own.
type run struct {
	query     query
	broker    *harness.Broker
	client    *kgo.Client
	admin     *kadm.Client
	worker    *harness.Process
	stateDir  string
	generator *generator
	figures
}

func (p *plan) measure(ctx context.Context, e engine, q query) (_ figures, err error) {
	r := &run{query: q, generator: newGenerator(q.ofBids, time.Now().Add(-wholeRun).Truncate(time.Hour))}
	// These shorten waits that would count towards recovery.
	if r.broker, err = harness.Start(harness.Options{Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"}}); err != nil {
		return figures{}, err
	}
	defer func() { err = errors.Join(err, r.broker.Close()) }()
	if r.client, err = kgo.NewClient(kgo.SeedBrokers(r.broker.Addr), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(roundEvents)); err != nil {
		return figures{}, err
	}
	defer r.client.Close()
	r.admin = kadm.NewClient(r.client)
	created, err := r.admin.CreateTopics(ctx, partitions, 1, nil, personsTopic, auctionsTopic, bidsTopic, resultsTopic)
	if err = errors.Join(err, created.Error()); err != nil {
		return figures{}, err
	}
	if r.stateDir, err = harness.TempDir("state"); err != nil {
		return figures{}, err
	}
	argv, err := p.command(e, q, r.broker.Addr, r.stateDir)
	if err != nil {
		return figures{}, err
	}
	if r.worker, err = harness.NewProcess(argv); err != nil {
		return figures{}, err
	}
	defer func() { err = errors.Join(err, r.worker.Kill(), os.RemoveAll(r.stateDir)) }()
	if err := r.perform(ctx, p, e); err != nil {
		return figures{}, fmt.Errorf("%w\nThe worker's log ends:\n%s", err, harness.Tail(r.worker.Log(), 30))
	}
	return r.figures, nil
}

func (r *run) perform(ctx context.Context, p *plan, e engine) (err error) {
	if err := r.worker.Launch(); err != nil {
		return err
	}
	if err := r.feed(ctx, p.warmupEvents); err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	if err := r.time(ctx, p.events); err != nil {
		return err
	}
	if r.query.stateful && e != sillageSQL && p.profiles == "" {
		if r.recovery, err = r.crash(ctx, false); err != nil {
			return fmt.Errorf("recover: %w", err)
		}
		if r.diskLoss, err = r.crash(ctx, true); err != nil {
			return fmt.Errorf("recover with no disk: %w", err)
		}
	}
	if err := r.send(ctx, r.generator.sentinels()); err != nil {
		return err
	}
	if err := r.await(ctx, r.caughtUp); err != nil {
		return err
	}
	want := r.query.answer(&r.generator.events)
	if len(want) == 0 {
		return errors.New("the query has no result: give it more events")
	}
	if err := r.await(ctx, func(ctx context.Context) error { return r.compare(ctx, want) }); err != nil || p.profiles == "" {
		return err
	}
	return r.worker.Stop()
}

func (r *run) time(ctx context.Context, events int) error {
	usage := func() (all, compilers, broker time.Duration, _ error) {
		all, err1 := harness.CPUTime(r.worker.PID())
		compilers, err2 := compilerTime(r.worker.PID())
		broker, err3 := harness.CPUTime(r.broker.PID())
		return all, compilers, broker, errors.Join(err1, err2, err3)
	}
	all, compilers, broker, err := usage()
	if err != nil {
		return err
	}
	if err := r.feed(ctx, events); err != nil {
		return err
	}
	if r.cpu, r.compilerCPU, r.brokerCPU, err = usage(); err != nil {
		return err
	}
	r.events, r.compilerCPU, r.brokerCPU = events, r.compilerCPU-compilers, r.brokerCPU-broker
	r.cpu -= all + r.compilerCPU
	r.peakBytes, err = harness.Memory(r.worker.PID(), harness.ResidentPeak)
	return err
}

// feed returns when the worker has committed that many more events.
func (r *run) feed(ctx context.Context, events int) error {
	for records := r.generator.next(min(events, roundEvents)); len(records) > 0; {
		if err := r.send(ctx, records); err != nil {
			return err
		}
		events -= len(records)
		records = r.generator.next(min(events, roundEvents))
		if err := r.await(ctx, r.caughtUp); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) send(ctx context.Context, records []*kgo.Record) error {
	return r.client.ProduceSync(ctx, records...).FirstErr()
}

// crash kills the worker, and returns how long the next takes from its start to committing new events in every stage.
func (r *run) crash(ctx context.Context, loseDisk bool) (time.Duration, error) {
	if err := r.worker.Kill(); err != nil {
		return 0, err
	}
	if loseDisk {
		if err := os.RemoveAll(r.stateDir); err != nil {
			return 0, err
		}
	}
	if err := errors.Join(r.send(ctx, r.generator.next(probeEvents)), r.worker.Launch()); err != nil {
		return 0, err
	}
	err := r.await(ctx, r.caughtUp)
	return time.Since(r.worker.StartedAt), err
}

func (r *run) await(ctx context.Context, condition func(context.Context) error) error {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		switch err := condition(ctx); {
		case err == nil, ctx.Err() != nil:
			return err
		case !r.worker.Running():
			return errors.New("the worker has ended")
		case time.Since(began) > patience:
			return fmt.Errorf("after %v: %w", patience, err)
		}
	}
}

// caughtUp fails unless the job has committed the end of its input and of its repartitions.
func (r *run) caughtUp(ctx context.Context) error {
	// In this order, the ends include all that was written along with the commits.
	committed, err := r.admin.FetchOffsets(ctx, job)
	if err != nil {
		return err
	}
	ends, err := r.admin.ListEndOffsets(ctx)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	ends.Each(func(end kadm.ListedOffset) {
		var markers int64
		switch {
		case strings.Contains(end.Topic, "repartition"):
			markers = 1
		case end.Topic == resultsTopic, strings.HasPrefix(end.Topic, job), strings.HasPrefix(end.Topic, "_"):
			return
		}
		if at, _ := committed.Lookup(end.Topic, end.Partition); max(at.At, 0) < end.Offset-markers {
			err = fmt.Errorf("%s/%d is committed up to %d of %d", end.Topic, end.Partition, at.At, end.Offset)
		}
	})
	return err
}

func (r *run) compare(ctx context.Context, want rows) error {
	got, latest := rows{}, map[int64]row{}
	var unreadable error
	err := harness.ReadTopic(ctx, []string{r.broker.Addr}, resultsTopic, kgo.ReadCommitted(), func(record *kgo.Record) {
		var result row
		if err := json.Unmarshal(record.Value, &result); err != nil {
			unreadable = fmt.Errorf("the result %q: %w", record.Value, err)
		} else if !r.query.updates {
			got[result]++
		} else if result.Auction >= 0 { // a sentinel's window has updates, though it never closes
			latest[result.Start] = result
		}
	})
	for _, result := range latest {
		got[result]++
	}
	r.results = len(want)
	return errors.Join(err, unreadable, got.differenceFrom(want))
}
