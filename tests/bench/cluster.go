package main

import (
	"errors"
	"strings"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// contender is a kind of broker. Both run with their default settings, but for min.insync.replicas in a cluster.
type contender struct {
	name         string
	startBroker  func(harness.Options) (*harness.Broker, error)
	startCluster func(int, harness.Options) (*harness.Cluster, error)
}

// The report divides the first by the second.
var contenders = []contender{
	{"sillage", harness.Start, harness.StartCluster},
	{"kafka", harness.StartKafka, harness.StartKafkaCluster},
}

func (c contender) String() string { return c.name }

func (c contender) start(size int) (cluster, error) {
	if size == 1 {
		broker, err := c.startBroker(harness.Options{})
		return cluster{broker}, err
	}
	started, err := c.startCluster(size, harness.Options{Settings: map[string]string{"min.insync.replicas": "2"}})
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

func (c cluster) cpuTime() (time.Duration, error) { return sum(c, cpuTime) }

func (c cluster) memory(field string) (int64, error) {
	return sum(c, func(pid int) (int64, error) { return memory(pid, field) })
}

func sum[T ~int64](c cluster, read func(pid int) (T, error)) (total T, err error) {
	for _, broker := range c {
		value, err := read(broker.PID())
		if err != nil {
			return 0, err
		}
		total += value
	}
	return total, nil
}

func (c cluster) log() string {
	var logs []string
	for _, broker := range c {
		logs = append(logs, broker.Log())
	}
	return strings.Join(logs, "\n")
}

// close kills the brokers and deletes their data, whose dirty pages then need no writing.
func (c cluster) close() (err error) {
	for _, broker := range c {
		err = errors.Join(err, broker.Close())
	}
	return err
}
