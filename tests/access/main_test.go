package access

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	patience      = time.Minute
	timeoutMillis = 30_000
	password      = "pw"
	// userCount is how many users the broker knows. Each holds the ACLs of one case.
	userCount = 1000
)

var onKafka = os.Getenv(harness.KafkaVariable) != ""

// guarded is a broker that checks ACLs. On its plaintext listener everyone is a super user; at users they log in.
type guarded struct {
	*harness.Broker
	users    string
	lastUser atomic.Int32
}

func startGuarded(more map[string]string) (g *guarded, err error) {
	g = &guarded{}
	var logins strings.Builder
	for i := range userCount {
		fmt.Fprintf(&logins, ` user_u%d="%s"`, i+1, password)
	}
	options := harness.Options{Settings: harness.WireSettings(), Listeners: map[string]string{"USERS": "SASL_PLAINTEXT"}}
	for _, values := range []map[string]string{more, {
		"authorizer.class.name":                        settings.StandardAuthorizer,
		"super.users":                                  "User:nobody; User:ANONYMOUS",
		"sasl.enabled.mechanisms":                      "PLAIN",
		"listener.name.users.plain.sasl.jaas.config":   "org.apache.kafka.common.security.plain.PlainLoginModule required" + logins.String() + ";",
		"transaction.state.log.num.partitions":         "2",
		"share.coordinator.state.topic.num.partitions": "2",
	}} {
		maps.Copy(options.Settings, values)
	}
	start := harness.Start
	if onKafka {
		start = harness.StartKafka
	}
	if g.Broker, err = start(options); err != nil {
		return nil, err
	}
	g.users = g.Listeners["USERS"]
	return g, nil
}

var shared struct {
	once   sync.Once
	broker *guarded
	err    error
}

func sharedBroker(t *testing.T) *guarded {
	t.Helper()
	shared.once.Do(func() { shared.broker, shared.err = startGuarded(nil) })
	must(t, shared.err)
	return shared.broker
}

func ownBroker(t *testing.T, more map[string]string) *guarded {
	t.Helper()
	g, err := startGuarded(more)
	must(t, err)
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func TestMain(m *testing.M) {
	code := m.Run()
	if shared.broker != nil && !onKafka {
		if err := shared.broker.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func onlyOnSillage(t *testing.T) {
	if onKafka {
		t.Skip("this is not about Kafka's protocol")
	}
}

var must = expect.NoError

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// eventually repeats attempt until it finds no fault. Kafka acknowledges a change before its brokers act on it.
func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		err := attempt()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
