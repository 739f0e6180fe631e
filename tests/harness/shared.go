package harness

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

// BrokerVariable names the environment variable that points tests at a broker
// that is already running, as HOST:PORT.
const BrokerVariable = "SILLAGE_TEST_BROKER"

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

	once   sync.Once
	broker *Broker
	err    error
}

// Addr returns the broker's address.
func (s *Shared) Addr(t testing.TB) string {
	t.Helper()
	if addr := os.Getenv(BrokerVariable); addr != "" {
		return addr
	}
	s.once.Do(func() { s.broker, s.err = Start(s.Options) })
	if s.err != nil {
		t.Fatalf("start the shared broker: %v", s.err)
	}
	return s.broker.Addr
}

// Run runs the tests, stops the broker and returns the exit code. A broker that
// crashed or does not shut down cleanly fails the run.
func (s *Shared) Run(m *testing.M) int {
	code := m.Run()
	if s.broker == nil {
		return code
	}
	if err := s.broker.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	if code != 0 {
		lines := strings.Split(s.broker.Log(), "\n")
		fmt.Fprintf(os.Stderr, "The broker's log ends:\n%s", strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
	}
	return code
}

// WireSettings returns the broker settings that tests/wire needs, on either
// kind of broker. They only shorten waits.
func WireSettings() map[string]string {
	return map[string]string{
		"group.initial.rebalance.delay.ms":    "0",
		"group.min.session.timeout.ms":        "500",
		"log.initial.task.delay.ms":           "0",
		"log.retention.check.interval.ms":     "200",
		"offsets.retention.check.interval.ms": "500",
		"offsets.topic.num.partitions":        "4",
	}
}
