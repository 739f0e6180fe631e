package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	// patience bounds every wait. It is long because no test here is about speed.
	patience     = 90 * time.Second
	pollInterval = 50 * time.Millisecond
	askTimeout   = 5 * time.Second
	logTailLines = 40
)

var must = expect.NoError

// await polls until check returns nil.
func await(t *testing.T, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s: %v", patience, what, err)
		}
	}
}

// unless returns an error when a condition does not hold.
func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// node is a broker process, with a client that talks to it alone.
type node struct {
	*harness.Broker
	direct *kgo.Broker
}

type options struct {
	settings map[string]string
	racks    map[int32]string
	dataDirs map[int32]string
	binary   string
	env      []string
}

// cluster is the brokers of one test. Only the test's goroutine changes it.
type cluster struct {
	t       *testing.T
	options options
	network *harness.Switchboard
	brokers *harness.Cluster

	mu    sync.Mutex
	nodes map[int32]*node
	// absent brokers are stopped, paused or cut off, so their word does not count.
	absent map[int32]bool
}

// startCluster founds a cluster of the brokers 1 to size.
func startCluster(t *testing.T, size int, o options) *cluster {
	t.Parallel()
	c := &cluster{t: t, options: o, network: harness.NewSwitchboard(), nodes: map[int32]*node{}, absent: map[int32]bool{}}
	t.Cleanup(c.network.Close)
	settings := map[string]string{"offsets.topic.num.partitions": "3", "group.initial.rebalance.delay.ms": "0"}
	maps.Copy(settings, o.settings)
	var err error
	c.brokers, err = harness.NewCluster(size, harness.Options{Settings: settings, Env: o.env, Binary: o.binary, Customize: c.enrol})
	must(t, err)
	c.start(c.ids()...)
	return c
}

// enrol puts a new broker behind the switchboard.
func (c *cluster) enrol(broker *harness.Broker, o *harness.Options) {
	id := broker.ID
	if rack := c.options.racks[id]; rack != "" {
		o.Args = append(o.Args, "--rack", rack)
	}
	if dir := c.options.dataDirs[id]; dir != "" {
		o.Args = append(o.Args, "--data-dir", dir)
	}
	must(c.t, c.network.FrontPeerPort(broker))
	c.t.Cleanup(func() {
		log := broker.Log()
		if strings.Contains(log, "\ngoroutine ") {
			c.t.Errorf("broker %d crashed:\n%s", id, log)
		} else if lines := strings.Split(log, "\n"); c.t.Failed() {
			c.t.Logf("broker %d:\n%s", id, strings.Join(lines[max(len(lines)-logTailLines, 0):], "\n"))
		}
		must(c.t, broker.Close())
	})
	c.redial(broker)
}

// redial gives a broker that is about to start a client without dead connections.
func (c *cluster) redial(broker *harness.Broker) {
	// Produce v12 names topics, where later versions take ids.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(0, 12)
	direct := c.client(kgo.SeedBrokers(broker.Addr), kgo.MaxVersions(versions), kgo.ProduceRequestTimeout(time.Second)).SeedBrokers()[0]
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes[broker.ID], c.absent[broker.ID] = &node{broker, direct}, true
}

// clientOptions retry sooner than franz-go does by default, which keeps the tests short.
func (c *cluster) clientOptions() []kgo.Opt {
	var seeds []string
	for _, id := range c.ids() {
		seeds = append(seeds, c.node(id).Addr)
	}
	return []kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(100 * time.Millisecond), kgo.MetadataMaxAge(5 * time.Second),
		kgo.RetryBackoffFn(func(int) time.Duration { return 200 * time.Millisecond }), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.AlwaysRetryEOF(), // Or a kill before a connection's first answer is taken for a missing login.
	}
}

func (c *cluster) client(more ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(c.clientOptions(), more...)...)
	must(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) node(id int32) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nodes[id]
}

func (c *cluster) ids() []int32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.nodes))
}

// present returns the brokers that are up and within reach of each other.
func (c *cluster) present() []int32 {
	ids := c.ids()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(ids, func(id int32) bool { return c.absent[id] })
}

func (c *cluster) setAbsent(id int32, absent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.absent[id] = absent
}

func (c *cluster) start(ids ...int32) {
	c.t.Helper()
	c.launch(ids...)
	c.awaitReady(ids...)
}

func (c *cluster) launch(ids ...int32) {
	c.t.Helper()
	c.t.Logf("%s start %v", clock(), ids)
	for _, id := range ids {
		c.redial(c.node(id).Broker)
		must(c.t, c.node(id).Launch())
	}
}

func (c *cluster) awaitReady(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		must(c.t, c.node(id).AwaitReady())
		c.setAbsent(id, false)
	}
}

func (c *cluster) kill(ids ...int32) {
	c.t.Helper()
	c.t.Logf("%s kill %v", clock(), ids)
	var killing sync.WaitGroup
	for _, id := range ids {
		if !c.node(id).Running() {
			c.t.Errorf("broker %d had stopped by itself", id)
		}
		c.setAbsent(id, true)
		killing.Go(func() {
			if err := c.node(id).Kill(); err != nil {
				c.t.Error(err)
			}
		})
	}
	killing.Wait()
}

func (c *cluster) stop(id int32) {
	c.t.Helper()
	c.t.Logf("%s stop %d", clock(), id)
	c.setAbsent(id, true)
	must(c.t, c.node(id).Stop())
}

func (c *cluster) setCutOff(id int32, cutOff bool) {
	c.t.Logf("%s cut off %d: %v", clock(), id, cutOff)
	c.setAbsent(id, cutOff)
	c.network.Set(harness.Cut{From: id, To: harness.AnyBroker, BothWays: true}, cutOff)
}

func (c *cluster) context(timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), timeout)
	c.t.Cleanup(cancel)
	return ctx
}

// clock lets the test's log be read beside the brokers'.
func clock() string { return time.Now().Format("15:04:05.000") }

func without(ids []int32, unwanted ...int32) []int32 {
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return slices.Contains(unwanted, id) })
}
