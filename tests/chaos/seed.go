package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/rig"
	"github.com/sillage-io/sillage/tests/chaos/history"
	"github.com/sillage-io/sillage/tests/chaos/workload"
	"github.com/sillage-io/sillage/tests/harness"
)

const pollInterval = 50 * time.Millisecond

// brokerSettings make checkpoints, catching up, the scrub and the cleaning of internal topics happen within seconds.
func brokerSettings() map[string]string {
	settings := map[string]string{
		"journal.checkpoint.bytes":            "262144",
		"journal.retention.bytes":             "1048576",
		"log.scrub.interval.ms":               "2000",
		"offsets.topic.segment.bytes":         "8192",
		"transaction.state.log.segment.bytes": "8192",
	}
	maps.Copy(settings, workload.BrokerSettings)
	return settings
}

// trial is the run of one seed.
type trial struct {
	options
	seed    uint64
	network *harness.Switchboard
	cluster *harness.Cluster
	nodes   []*node
	admin   *kadm.Client
	topics  kadm.TopicsList
	history *history.History

	mu       sync.Mutex
	result   *outcome
	timeline strings.Builder
}

func runSeed(seed uint64, o options) *outcome {
	if o.brokers == 0 {
		if o.brokers = 3; seed%5 == 0 {
			o.brokers = 1
		}
	}
	t, began := &trial{options: o, seed: seed, network: harness.NewSwitchboard(), result: newOutcome()}, time.Now()
	t.check(t.run())
	for _, n := range t.nodes {
		t.check(n.Kill())
		n.readLog()
	}
	t.network.Close()
	t.result.brokers, t.result.took = o.brokers, time.Since(began)
	if len(t.result.findings) > 0 && o.keepDir != "" || o.keepAll {
		t.check(t.keep())
	}
	for _, n := range t.nodes {
		t.check(errors.Join(n.Close(), os.RemoveAll(string(n.rig))))
	}
	return t.result
}

func (t *trial) run() error {
	if err := t.startBrokers(); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(t.cluster.Addrs()...), kgo.MetadataMinAge(100*time.Millisecond), kgo.AlwaysRetryEOF())
	if err != nil {
		return err
	}
	defer client.Close()
	t.admin = kadm.NewClient(client)

	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	clients, err := workload.Start(ctx, workload.Config{Seeds: t.cluster.Addrs(), Seed: t.seed, Replicas: min(t.brokers, 3), Patience: t.patience})
	if err != nil {
		return fmt.Errorf("start the clients: %w", err)
	}
	if err := t.listPartitions(ctx); err != nil {
		return fmt.Errorf("list the partitions: %w", err)
	}
	for _, n := range t.nodes {
		watching.Go(func() { n.watch(ctx) })
	}

	t.inflict(plan(t.seed, t.brokers, t.faults, t.duration))
	t.note("all faults are healed")

	healed, stop := context.WithTimeout(ctx, t.patience)
	defer stop()
	if !t.awaitReady(healed) {
		return nil // The clients would only wait for it.
	}
	t.awaitMoves(healed)
	t.note("the brokers are ready, and no partition is moving")
	t.history = clients.Finish(ctx)
	t.note("the clients have finished")
	for _, anomaly := range history.Check(t.history) {
		t.report(string(anomaly.Kind), "%v", anomaly)
	}
	did := t.history.Summary()
	t.note("%v", did)
	t.result.clients = counts{"acknowledged records": did.Acknowledged, "commits": did.Committed, "aborts": did.Aborted}
	return nil
}

func (t *trial) startBrokers() error {
	var setUpErr error
	cluster, err := harness.NewCluster(t.brokers, harness.Options{
		Binary: t.binary, Settings: brokerSettings(), Args: []string{"--log-level", "debug"},
		Customize: func(b *harness.Broker, o *harness.Options) {
			dir, err := harness.TempDir("rig")
			setUpErr = errors.Join(setUpErr, err, t.network.FrontPeerPort(b), t.network.FrontClientPort(b))
			o.Env = append(o.Env, rig.Variable+"="+dir)
			t.nodes = append(t.nodes, &node{Broker: b, trial: t, rig: rig.Rig(dir)})
		},
	})
	if err := errors.Join(err, setUpErr); err != nil {
		return err
	}
	t.cluster = cluster
	return cluster.Start()
}

// await polls until done, and reports whether that came before the end of ctx.
func await(ctx context.Context, done func() bool) bool {
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pollInterval):
		}
	}
	return true
}

func awaitFor(limit time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return await(ctx, done)
}

func (t *trial) awaitReady(ctx context.Context) bool {
	for _, n := range t.nodes {
		if !await(ctx, func() bool { return n.givenUp() || n.serves(ctx) }) || n.givenUp() {
			t.report(brokerFault, "broker %d is not ready after the faults have healed, or goes on with a failed disk", n.ID)
			return false
		}
	}
	return true
}

func (t *trial) note(format string, args ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintf(&t.timeline, "%s %s\n", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (t *trial) report(kind, format string, args ...any) {
	t.note("ANOMALY "+format, args...)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.findings = append(t.result.findings, finding{kind, fmt.Sprintf(format, args...)})
}

// check fails the seed for an error of the harness itself.
func (t *trial) check(err error) {
	if err != nil {
		t.report(notRun, "%v", err)
	}
}

func (t *trial) keep() error {
	if err := os.MkdirAll(t.keepDir, 0o750); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(t.keepDir, fmt.Sprintf("sillage-chaos-%d-", t.seed))
	if err != nil {
		return err
	}
	t.result.keptIn = dir
	save := func(name, text string) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	save("faults.txt", t.timeline.String())
	if t.history != nil {
		var events strings.Builder
		_, _ = t.history.WriteTo(&events) // A Builder does not fail.
		save("history.txt", events.String())
	}
	for _, n := range t.nodes {
		save(fmt.Sprintf("broker-%d.log", n.ID), n.Log())
		err = errors.Join(err, n.rig.Export(n.DataDir, filepath.Join(dir, fmt.Sprintf("data-%d", n.ID))))
	}
	return err
}
