//go:build faults

package stream

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

var (
	seed        = flag.Uint64("seed", 1, "repeats the input and the choice of faults, though not their timing")
	rounds      = flag.Int("rounds", 1, "how many times each fault strikes")
	onKafka     = flag.Bool("kafka", false, "run on Apache Kafka 4.4 instead, where no broker is added")
	atLeastOnce = flag.Bool("at-least-once", false, "run the workers without transactions, to see the test fail")
)

// A fault strikes one of the workers or brokers that it is given, and heals.
type fault struct {
	name   string
	strike func(*world, *worker, *harness.Broker)
}

var faults = []fault{
	{"kill a worker", func(w *world, victim *worker, _ *harness.Broker) {
		w.kill(victim)
		w.launch(victim)
	}},
	{"kill a worker and wipe its disk", func(w *world, victim *worker, _ *harness.Broker) {
		w.kill(victim)
		w.check(os.RemoveAll(victim.stateDir))
		w.launch(victim)
	}},
	{"pause a worker until the others have taken over", func(w *world, victim *worker, _ *harness.Broker) {
		w.pauseMidCommit(victim)
		w.awaitMembers(len(w.workers) - 1)
		w.awaitProgress()
		w.check(victim.Resume())
	}},
	{"add a worker", func(w *world, _ *worker, _ *harness.Broker) { w.addWorker() }},
	{"kill a broker", func(w *world, _ *worker, victim *harness.Broker) {
		w.check(victim.Kill())
		w.awaitProgress()
		w.check(victim.Restart())
		w.awaitReplicas()
	}},
	{"pause a broker past the workers' sessions", func(w *world, _ *worker, victim *harness.Broker) {
		w.check(victim.Pause())
		time.Sleep(sessionTimeout() * 5 / 4)
		w.check(victim.Resume())
		w.awaitReplicas()
	}},
	{"add a broker, to which partitions move", func(w *world, _ *worker, _ *harness.Broker) {
		if !*onKafka && len(w.cluster.Brokers) < 5 {
			_, err := w.cluster.Add()
			w.check(err)
		}
	}},
}

func TestResultsAreExactThroughFaults(t *testing.T) {
	w, random := newWorld(t), rand.New(rand.NewPCG(*seed, 0))
	shop, stop, traded := newShop(*seed), make(chan struct{}), make(chan error, 1)
	go func() { traded <- shop.trade(t.Context(), w.client, stop) }()
	for range 3 {
		w.addWorker()
	}
	w.awaitMembers(3)
	w.awaitProgress()

	schedule := slices.Repeat(faults, *rounds)
	random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
	for _, next := range schedule {
		worker, broker := random.IntN(len(w.workers)), w.cluster.Brokers[random.IntN(len(w.cluster.Brokers))]
		t.Logf("%s (worker %d or broker %d)", next.name, worker, broker.ID)
		next.strike(w, w.workers[worker], broker)
		w.awaitMembers(len(w.workers))
		w.awaitProgress()
	}

	close(stop)
	select {
	case err := <-traded:
		w.check(err)
	case <-time.After(patience):
		t.Fatal("the last input was not acknowledged")
	}
	w.checkResults(shop.answer())
}

func (w *world) checkResults(want results) {
	w.eventually("all results are out", func(ctx context.Context) error {
		got, err := w.read(ctx, kgo.ReadCommitted())
		missing, surplus := got.compare(want)
		w.check(surplus)
		return errors.Join(err, missing)
	})
	for _, one := range w.workers {
		one.ended = true
		w.check(one.Stop())
	}
	var committed, written results
	w.eventually("the results are read again", func(ctx context.Context) (err error) {
		if committed, err = w.read(ctx, kgo.ReadCommitted()); err == nil {
			written, err = w.read(ctx, kgo.ReadUncommitted())
		}
		return err
	})
	w.check(errors.Join(committed.compare(want)))
	w.Logf("%d results are exact; %d more were aborted", committed.count(), written.count()-committed.count())
}

func (w *world) kill(victim *worker) {
	w.pauseMidCommit(victim)
	victim.ended = true
	w.check(victim.Kill())
}

// pauseMidCommit freezes a worker, if it can with results that are written and not committed: most moments are between
// transactions, where a crash shows little. It gives up in the end, as a worker may have no task with results.
func (w *world) pauseMidCommit(victim *worker) {
	sum := func(list func(context.Context, ...string) (kadm.ListedOffsets, error)) (offsets int64) {
		listed, _ := list(w.Context(), outputs[0]) // an error only spoils the aim
		listed.Each(func(o kadm.ListedOffset) { offsets += o.Offset })
		return offsets
	}
	for giveUp := time.Now().Add(time.Second); ; w.check(victim.Resume()) {
		// A marker alone moves the end by one in each partition.
		for before, now := int64(0), int64(0); (before == 0 || now-before <= partitions) && time.Now().Before(giveUp); {
			before, now = now, sum(w.admin.ListEndOffsets)
		}
		w.check(victim.Pause())
		end := sum(w.admin.ListEndOffsets)
		time.Sleep(50 * time.Millisecond) // for the other workers' commits
		if *atLeastOnce || sum(w.admin.ListCommittedOffsets) < end || time.Now().After(giveUp) {
			return
		}
	}
}

func TestTheCheckCanFail(t *testing.T) {
	want := results{"a": 1, "b": 1}
	for verdict, got := range map[string]results{
		"<nil>":                            {"a": 1, "b": 1},
		"1 results are missing, such as b": {"a": 1},
		"1 results are wrong or repeated, such as a": {"a": 2, "b": 1},
		"1 results are wrong or repeated, such as c": {"a": 1, "b": 1, "c": 1},
	} {
		if err := errors.Join(got.compare(want)); fmt.Sprint(err) != verdict {
			t.Errorf("%v: got %v, want %s", got, err, verdict)
		}
	}
}
