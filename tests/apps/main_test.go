//go:build apps

package apps

import (
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// patience bounds each wait. It allows for several JVMs starting on a busy machine.
const patience = 3 * time.Minute

const logTailLines = 40

var onKafka = flag.Bool("kafka", false, "run the applications on Apache Kafka 4.4 instead")

// A world is a cluster of a test's own, and what runs on it.
type world struct {
	*testing.T
	cluster   *harness.Cluster
	client    *kgo.Client
	admin     *kadm.Client
	processes []*process
}

// onOneAndThree runs a test on one broker and, meanwhile, on three.
func onOneAndThree(t *testing.T, test func(*world)) {
	t.Parallel()
	for name, size := range map[string]int{"one": 1, "three": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newWorld(t, *onKafka, size))
		})
	}
}

func newWorld(t *testing.T, kafka bool, size int) *world {
	t.Helper()
	// These shorten waits, and have topics compacted within the test.
	start, settings := harness.StartCluster, map[string]string{"group.initial.rebalance.delay.ms": "0", "log.cleaner.backoff.ms": "500"}
	if kafka {
		start = harness.StartKafkaCluster
		maps.Copy(settings, map[string]string{"default.replication.factor": fmt.Sprint(size), "min.insync.replicas": fmt.Sprint(size/2 + 1)})
	}
	w := &world{T: t}
	var err error
	w.cluster, err = start(size, harness.Options{Settings: settings})
	w.check(err)
	t.Cleanup(func() {
		for _, broker := range w.cluster.Brokers {
			if t.Failed() {
				t.Logf("the log of broker %d ends:\n%s", broker.ID, harness.Tail(broker.Log(), logTailLines))
			}
		}
		w.check(w.cluster.Close())
	})
	w.client = w.newClient()
	w.admin = kadm.NewClient(w.client)
	t.Cleanup(w.client.Close)
	return w
}

func (w *world) newClient(options ...kgo.Opt) *kgo.Client {
	w.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(w.cluster.Addrs()...), kgo.AlwaysRetryEOF(),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))...)
	w.check(err)
	return client
}

func (w *world) bootstrap() string { return strings.Join(w.cluster.Addrs(), ",") }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// eventually polls until condition returns nil. It gives up at once if a process has ended by itself.
func (w *world) eventually(what string, condition func() error) {
	w.Helper()
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		err := condition()
		if err == nil {
			if waited := time.Since(began); waited > time.Second {
				w.Logf("%s: after %v", what, waited.Round(100*time.Millisecond))
			}
			return
		}
		for _, p := range w.processes {
			w.check(p.unexpectedEnd())
		}
		if time.Since(began) > patience {
			w.Fatalf("%s: after %v, %v", what, patience, err)
		}
	}
}

// crash kills a broker and starts it again. Where the others are a majority, meanwhile runs in between.
func (w *world) crash(broker *harness.Broker, meanwhile func()) {
	w.Helper()
	w.Logf("killing broker %d", broker.ID)
	w.check(broker.Kill())
	if len(w.cluster.Brokers) > 1 {
		meanwhile()
	}
	w.check(broker.Restart())
	w.eventually("every replica is in sync", func() error {
		topics, err := w.admin.ListTopicsWithInternal(w.Context())
		topics.EachPartition(func(p kadm.PartitionDetail) {
			if p.Leader < 0 || len(p.ISR) < len(p.Replicas) {
				err = fmt.Errorf("%s/%d has the leader %d and the replicas %v in sync", p.Topic, p.Partition, p.Leader, p.ISR)
			}
		})
		return err
	})
}
