package main

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// The sides of the comparison.
const (
	sillage       = "sillage"
	kafka         = "kafka"
	kafkaFlushing = "kafka-flush" // the same brokers, with flush.messages=1 on the topic
	machine       = "machine"     // no broker at all
)

// contender is a kind of broker.
type contender struct {
	name         string
	startBroker  func(harness.Options) (*harness.Broker, error)
	startCluster func(int, harness.Options) (*harness.Cluster, error)
	settings     map[string]string
}

// Settings differ from the defaults so that retention, which would wait for minutes, acts within a
// run, and so that the one consumer group neither waits to form nor leaves 50 partitions behind.
var (
	commonSettings = map[string]string{
		"log.retention.check.interval.ms": "2000", "group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1",
	}
	contenders = []contender{
		{sillage, harness.Start, harness.StartCluster, nil},
		{kafka, harness.StartKafka, harness.StartKafkaCluster, map[string]string{"log.initial.task.delay.ms": "1000", "log.segment.delete.delay.ms": "1000"}},
	}
)

func (c contender) String() string { return c.name }

// start runs brokers on empty folders.
func (c contender) start(p *plan) (cluster, error) {
	options := harness.Options{Settings: maps.Clone(commonSettings)}
	maps.Copy(options.Settings, c.settings)
	if c.name == sillage && p.profiles != "" {
		options.Args = []string{"--profiling"}
	}
	flushDirtyPages()
	if p.brokers == 1 {
		broker, err := c.startBroker(options)
		if err != nil {
			return nil, err
		}
		return cluster{broker}, nil
	}
	options.Settings["min.insync.replicas"] = "2"
	started, err := c.startCluster(p.brokers, options)
	if err != nil {
		return nil, err
	}
	return started.Brokers, nil
}

// cluster is the brokers under test. Topics have a replica on each, and CPU and memory are their sums.
type cluster []*harness.Broker

func (c cluster) addrs() (addrs []string) {
	for _, broker := range c {
		addrs = append(addrs, broker.Addr)
	}
	return addrs
}

// newClient retries at once, so that no figure includes the client's own back-off.
func (c cluster) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.addrs()...),
		kgo.MetadataMinAge(retryWait),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryWait }),
		kgo.RequestRetries(int(stallLimit / retryWait)),
		kgo.ProduceRequestTimeout(30 * time.Second), // as in Kafka's Java client
		kgo.UnknownTopicRetries(-1),
		kgo.AlwaysRetryEOF(),
		kgo.DisableClientMetrics(),
	}, options...)...)
}

func (c cluster) administer(use func(*kadm.Client) error) error {
	client, err := c.newClient()
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(stallLimit.Milliseconds()))
	return use(admin)
}

func (c cluster) running() bool {
	return len(c) > 0 && !slices.ContainsFunc(c, func(b *harness.Broker) bool { return !b.Running() })
}

func (c cluster) each(do func(*harness.Broker) error) (err error) {
	for _, broker := range c {
		err = errors.Join(err, do(broker))
	}
	return err
}

func sum[T ~int64](c cluster, read func(pid int) (T, error)) (total T, err error) {
	err = c.each(func(b *harness.Broker) error {
		value, err := read(b.PID())
		total += value
		return err
	})
	return total, err
}

// logTail returns the last lines that each broker printed.
func (c cluster) logTail() string {
	var tails []string
	for _, broker := range c {
		lines := strings.Split(strings.TrimSpace(broker.Log()), "\n")
		tails = append(tails, lines[max(0, len(lines)-20):]...)
	}
	return strings.Join(tails, "\n")
}

// close kills the brokers and deletes their data, whose dirty pages then need no writing.
func (c cluster) close() error { return c.each((*harness.Broker).Close) }
