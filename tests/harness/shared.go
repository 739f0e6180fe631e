package harness

import (
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// BrokerVariable names the environment variable that points tests at a broker
// that is already running, as HOST:PORT.
const BrokerVariable = "SILLAGE_TEST_BROKER"

// KafkaVariable names the environment variable that makes tests which need a broker
// with settings of their own start Apache Kafka for that.
const KafkaVariable = "SILLAGE_TEST_KAFKA"

// clusterSizeVariable names the environment variable that makes the shared broker
// a cluster of that many.
const clusterSizeVariable = "SILLAGE_TEST_CLUSTER_SIZE"

const logTailLines = 20

// Shared is one broker for all the tests of a package:
//
//	var shared = harness.Shared{Options: harness.Options{...}}
//
//	func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }
//	func TestX(t *testing.T)    { addr := shared.Addr(t); ... }
//
// It is ours, started on first use, unless SILLAGE_TEST_BROKER is set.
type Shared struct {
	Options Options

	once    sync.Once
	brokers []*Broker
	err     error
}

// Addr returns the broker's address.
func (s *Shared) Addr(t testing.TB) string {
	t.Helper()
	if addr := os.Getenv(BrokerVariable); addr != "" {
		return addr
	}
	s.once.Do(func() { s.brokers, s.err = s.start() })
	if s.err != nil {
		t.Fatalf("start the shared broker: %v", s.err)
	}
	// Each test keeps to one broker, and between them the tests use all.
	return s.brokers[crc32.ChecksumIEEE([]byte(t.Name()))%uint32(len(s.brokers))].Addr
}

func (s *Shared) start() ([]*Broker, error) {
	text := os.Getenv(clusterSizeVariable)
	if text == "" {
		broker, err := Start(s.Options)
		if err != nil {
			return nil, err
		}
		return []*Broker{broker}, nil
	}
	size, err := strconv.Atoi(text)
	if err != nil || size < 1 {
		return nil, fmt.Errorf("%s=%s is not a number of brokers", clusterSizeVariable, text)
	}
	cluster, err := StartCluster(size, s.Options)
	if err != nil {
		return nil, err
	}
	return cluster.Brokers, nil
}

// Run runs the tests, stops the brokers and returns the exit code. A broker that
// crashed or does not shut down cleanly fails the run.
func (s *Shared) Run(m *testing.M) int {
	code := m.Run()
	for _, broker := range s.brokers {
		if code != 0 {
			fmt.Fprintf(os.Stderr, "The log of broker %d ends:\n%s", broker.ID, Tail(broker.Log(), logTailLines))
		}
	}
	for _, broker := range s.brokers {
		if err := broker.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	return code
}

// Tail returns the last lines of a log.
func Tail(log string, count int) string {
	lines := strings.Split(log, "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}

// WireSettings returns the broker settings that tests/wire needs, on either
// kind of broker. They only shorten waits.
func WireSettings() map[string]string {
	return map[string]string{
		"group.consumer.assignment.interval.ms":    "0",
		"group.consumer.heartbeat.interval.ms":     "100",
		"group.consumer.min.heartbeat.interval.ms": "50",
		"group.consumer.min.session.timeout.ms":    "500",
		"group.initial.rebalance.delay.ms":         "0",
		"group.min.session.timeout.ms":             "500",
		"log.cleaner.backoff.ms":                   "100",
		"log.initial.task.delay.ms":                "0",
		"log.retention.check.interval.ms":          "200",
		"offsets.retention.check.interval.ms":      "500",
		"offsets.topic.num.partitions":             "4",

		"transaction.abort.timed.out.transaction.cleanup.interval.ms": "100",
		"transaction.state.log.num.partitions":                        "4",

		"group.share.min.heartbeat.interval.ms":        "100",
		"group.share.min.record.lock.duration.ms":      "1000",
		"group.share.min.session.timeout.ms":           "500",
		"share.coordinator.state.topic.num.partitions": "4",
	}
}
