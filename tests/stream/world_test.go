//go:build faults

package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	patience     = 3 * time.Minute
	logTailLines = 40
)

// A world is three brokers, and the workers of one job.
type world struct {
	*testing.T
	cluster *harness.Cluster
	client  *kgo.Client
	admin   *kadm.Client
	workers []*worker
}

type worker struct {
	*harness.Process
	stateDir string
	ended    bool // by the test
}

func newWorld(t *testing.T) *world {
	// These shorten waits, and have changelogs compacted within the test.
	settings := map[string]string{
		"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "500", "log.cleaner.backoff.ms": "500", "log.roll.ms": "2000",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	}
	start, own := harness.StartCluster, map[string]string{"auto.partition.rebalance.enable": "true"}
	if *onKafka {
		start, own = harness.StartKafkaCluster, map[string]string{"default.replication.factor": "3", "min.insync.replicas": "2"}
	}
	maps.Copy(settings, own)
	w := &world{T: t}
	var err error
	w.cluster, err = start(3, harness.Options{Settings: settings})
	w.check(err)
	t.Cleanup(func() {
		for _, broker := range w.cluster.Brokers {
			w.logIfFailed(fmt.Sprint("broker ", broker.ID), &broker.Process)
		}
		w.check(w.cluster.Close())
	})
	w.client, err = kgo.NewClient(kgo.SeedBrokers(w.cluster.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.AlwaysRetryEOF(), kgo.UnknownTopicRetries(-1), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))
	w.check(err)
	t.Cleanup(w.client.Close)
	w.admin = kadm.NewClient(w.client)
	created, err := w.admin.CreateTopics(t.Context(), partitions, 3, nil, slices.Concat(inputs, outputs)...)
	w.check(errors.Join(err, created.Error()))
	return w
}

func (w *world) addWorker() {
	added, name := &worker{stateDir: w.TempDir()}, fmt.Sprint("worker ", len(w.workers))
	self, err := os.Executable()
	w.check(err)
	added.Process, err = harness.NewProcess([]string{self, fmt.Sprint("-kafka=", *onKafka), fmt.Sprint("-at-least-once=", *atLeastOnce)},
		brokersVariable+"="+strings.Join(w.cluster.Addrs(), ","), stateVariable+"="+added.stateDir)
	w.check(err)
	w.launch(added)
	w.workers = append(w.workers, added)
	w.Cleanup(func() {
		w.check(added.Kill())
		w.logIfFailed(name, added.Process)
	})
}

func (w *world) launch(one *worker) {
	one.ended = false
	w.check(one.Launch())
}

func (w *world) logIfFailed(name string, process *harness.Process) {
	if w.Failed() {
		w.Logf("the log of %s ends:\n%s", name, harness.Tail(process.Log(), logTailLines))
	}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// eventually polls until condition returns nil. It gives up at once if a worker has ended by itself.
func (w *world) eventually(what string, condition func(context.Context) error) {
	w.Helper()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(w.Context(), patience/10)
		err := condition(ctx)
		cancel()
		switch ended := slices.IndexFunc(w.workers, func(one *worker) bool { return !one.ended && !one.Running() }); {
		case ended >= 0:
			w.Fatalf("worker %d has ended by itself", ended)
		case err == nil:
			if waited := time.Since(began); waited > time.Second {
				w.Logf("%s: after %v", what, waited.Round(100*time.Millisecond))
			}
			return
		case time.Since(began) > patience:
			w.Fatalf("%s: after %v, %v", what, patience, err)
		}
	}
}

// awaitMembers returns when that many workers share the job.
func (w *world) awaitMembers(count int) {
	w.Helper()
	w.eventually(fmt.Sprint(count, " workers share the job"), func(ctx context.Context) error {
		groups, err := w.admin.DescribeGroups(ctx, job)
		if group := groups[job]; err == nil && (group.State != "Stable" || len(group.Members) != count) {
			err = fmt.Errorf("the group is %s, with %d members", group.State, len(group.Members))
		}
		return err
	})
}

// awaitProgress returns when every partition of the first output is committed past where it ended at the call.
func (w *world) awaitProgress() {
	w.Helper()
	var before kadm.ListedOffsets
	w.eventually("more results are committed", func(ctx context.Context) error {
		if before == nil {
			ends, err := w.admin.ListEndOffsets(ctx, outputs[0])
			if err = errors.Join(err, ends.Error()); err != nil {
				return err
			}
			before = ends
		}
		stable, err := w.admin.ListCommittedOffsets(ctx, outputs[0])
		before.Each(func(end kadm.ListedOffset) {
			// An abort adds only a marker.
			if now, _ := stable.Lookup(end.Topic, end.Partition); now.Offset < end.Offset+10 {
				err = fmt.Errorf("partition %d is stable up to %d, and ended at %d", end.Partition, now.Offset, end.Offset)
			}
		})
		return err
	})
}

func (w *world) awaitReplicas() {
	w.Helper()
	w.eventually("every replica is in sync", func(ctx context.Context) error {
		topics, err := w.admin.ListTopicsWithInternal(ctx)
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s/%d has the leader %d and the replicas %v in sync", p.Topic, p.Partition, p.Leader, p.ISR)
			}
		})
		return err
	})
}

func (w *world) read(ctx context.Context, isolation kgo.IsolationLevel) (got results, err error) {
	got = results{}
	for _, topic := range outputs {
		err = errors.Join(err, harness.ReadTopic(ctx, w.cluster.Addrs(), topic, isolation, func(record *kgo.Record) {
			got[topic+" "+string(record.Value)]++
		}))
	}
	return got, err
}
