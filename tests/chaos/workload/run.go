// Package workload runs the clients of a fault run, and notes in a history all that they are told.
// It is not offered to other programs.
package workload

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sillage-io/sillage/tests/chaos/history"
)

// BrokerSettings make timeouts, cleaning and retention happen within a run of some seconds. Every broker needs them.
var BrokerSettings = map[string]string{
	"log.cleaner.backoff.ms":                                      "500",
	"log.retention.check.interval.ms":                             "500",
	"transaction.abort.timed.out.transaction.cleanup.interval.ms": "250",
	"transaction.state.log.num.partitions":                        "3",
	"offsets.topic.num.partitions":                                "3",
	"group.initial.rebalance.delay.ms":                            "0",
	"group.min.session.timeout.ms":                                "1000",
	"group.consumer.assignment.interval.ms":                       "0",
	"group.consumer.min.heartbeat.interval.ms":                    "300",
	"group.consumer.heartbeat.interval.ms":                        "300",
	"group.consumer.min.session.timeout.ms":                       "3000",
	"group.consumer.session.timeout.ms":                           "3000",
}

const defaultPatience = 30 * time.Second

// Config says where the cluster is.
type Config struct {
	Seeds []string
	// Seed decides what each client does, though not how the clients interleave.
	Seed     uint64
	Replicas int
	// Patience limits each wait for a cluster without faults. The default is 30 s.
	Patience time.Duration
}

// Run is a set of running clients.
type Run struct {
	config   Config
	began    time.Time
	topicIDs map[string][16]byte
	streams  uint64
	// The producers stop first, so that the consumers can be seen to reach the end.
	producers, consumers *crew
	// duties has the partitions that each reader and group must read to the end.
	duties map[string][]history.Partition

	mu      sync.Mutex
	history history.History
	healed  bool
	// owing has the clients that have yet to complete something that they began after owedSince.
	owing     map[string]bool
	owedSince time.Duration
	// reached is how far each reader has read, and each group has committed.
	reached map[string]map[history.Partition]int64
	// setbacks has each client's last error, to explain a stall.
	setbacks map[string]error
}

// A crew is clients that stop together. They end their step once stopping is done, and drop it once ctx is.
type crew struct {
	ctx, stopping context.Context
	cancel, stop  context.CancelFunc
	names         []string
	running       sync.WaitGroup
}

func newCrew(ctx context.Context) *crew {
	c := &crew{}
	c.ctx, c.cancel = context.WithCancel(ctx)
	c.stopping, c.stop = context.WithCancel(c.ctx)
	return c
}

// rest sleeps, and reports whether to go on.
func (c *crew) rest(d time.Duration) bool { return sleep(c.stopping, d) }

func (c *crew) halt(grace time.Duration) {
	c.stop()
	defer time.AfterFunc(grace, c.cancel).Stop()
	c.running.Wait()
	c.cancel()
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Start creates the topics, and returns once every producer has written. The clients run until Finish, or the end of ctx.
func Start(ctx context.Context, config Config) (*Run, error) {
	config.Patience = cmp.Or(config.Patience, defaultPatience)
	r := &Run{
		config: config, began: time.Now(), producers: newCrew(ctx), consumers: newCrew(ctx),
		duties: map[string][]history.Partition{}, reached: map[string]map[history.Partition]int64{}, setbacks: map[string]error{},
	}
	if err := r.createTopics(ctx); err != nil {
		r.halt()
		return nil, fmt.Errorf("create the workload's topics: %w", err)
	}
	r.startProducers()
	r.startConsumers()
	if stalls := r.awaitProducers(ctx); len(stalls) > 0 {
		r.halt()
		return nil, fmt.Errorf("before any fault: %q", stalls)
	}
	return r, nil
}

func (r *Run) halt() {
	r.producers.halt(0)
	r.consumers.halt(0)
}

func (r *Run) startProducers() {
	r.spawn(r.producers, "stream", (*actor).produceStream)
	r.spawn(r.producers, "resender", (*actor).produceAndResend)
	r.spawn(r.producers, "txn-stock", (*actor).transactWithStockClient)
	for _, t := range transactors {
		r.spawn(r.producers, t.name, t.run)
	}
}

func (r *Run) startConsumers() {
	for _, readCommitted := range []bool{false, true} {
		level := map[bool]string{false: "uncommitted", true: "committed"}[readCommitted]
		r.spawn(r.consumers, "tail-"+level, func(a *actor) { a.tail(readCommitted) })
		r.spawn(r.consumers, "roam-"+level, func(a *actor) { a.roam(readCommitted) })
		r.duties["tail-"+level], r.duties["roam-"+level] = partitionsOf(tailed...), allPartitions
	}
	for _, g := range groups {
		r.spawn(r.consumers, g.name+"-steady", func(a *actor) { g.attend(a, false) })
		r.spawn(r.consumers, g.name+"-restless", func(a *actor) { g.attend(a, true) })
		r.duties[g.name] = plainPartitions
	}
	r.spawn(r.consumers, "offsets", (*actor).watchOffsets)
}

// An actor is one client, with a goroutine and a stream of random numbers of its own.
type actor struct {
	*Run
	crew    *crew
	name    string
	random  *rand.Rand
	records int
}

func (r *Run) newActor(c *crew, name string) *actor {
	r.streams++
	return &actor{Run: r, crew: c, name: name, random: rand.New(rand.NewPCG(r.config.Seed, r.streams))}
}

func (r *Run) spawn(c *crew, name string, act func(*actor)) {
	a := r.newActor(c, name)
	c.names = append(c.names, name)
	c.running.Go(func() { act(a) })
}

func (a *actor) oneIn(n int) bool { return a.random.IntN(n) == 0 }

func pick[T any](a *actor, from []T) T { return from[a.random.IntN(len(from))] }

func (r *Run) now() time.Duration { return time.Since(r.began) }

func (r *Run) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// succeeded notes that the actor has completed what it began at the given time.
func (a *actor) succeeded(began time.Duration) {
	a.locked(func() {
		if began >= a.owedSince {
			delete(a.owing, a.name)
		}
	})
}

// setback notes an error that a fault may explain.
func (a *actor) setback(err error) {
	a.locked(func() { a.setbacks[a.name] = fmt.Errorf("at %.3fs: %w", a.now().Seconds(), err) })
}

// complain notes an error that no fault explains.
func (a *actor) complain(format string, args ...any) {
	complaint := fmt.Sprintf("%s at %.3fs: ", a.name, a.now().Seconds()) + fmt.Sprintf(format, args...)
	a.locked(func() { a.history.Errors = append(a.history.Errors, complaint) })
}

// reach notes how far a reader or a group has come. The caller holds the lock.
func (r *Run) reach(name string, p history.Partition, offset int64) {
	if r.reached[name] == nil {
		r.reached[name] = map[history.Partition]int64{}
	}
	r.reached[name][p] = offset
}
