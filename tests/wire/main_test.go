package wire

import (
	"crypto/rand"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	// patience bounds every wait for something that must happen.
	patience = 30 * time.Second
	// foreverMs is a timeout that outlasts patience: a test that gives it to the
	// broker passes only if the broker answers without waiting it out.
	foreverMs = 120_000
	// glance is how long a test watches for something that must not happen.
	glance = 150 * time.Millisecond
)

var shared = harness.Shared{Options: harness.Options{Settings: harness.WireSettings()}}

func TestMain(m *testing.M) {
	// The tests mostly wait, so the default of one per core is too few.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	os.Exit(shared.Run(m))
}

// ownBrokers holds the address for each top-level test that called useOwnBroker.
var ownBrokers sync.Map

// seed returns the address of the broker under test.
func seed(t *testing.T) string {
	t.Helper()
	top, _, _ := strings.Cut(t.Name(), "/")
	if addr, ok := ownBrokers.Load(top); ok {
		return addr.(string)
	}
	return shared.Addr(t)
}

// useOwnBroker gives a top-level test and its subtests a broker of the same kind
// as the shared one, with other settings.
func useOwnBroker(t *testing.T, settings map[string]string) *harness.Broker {
	t.Helper()
	return useOwnBrokerWith(t, harness.Options{Settings: settings})
}

func useOwnBrokerWith(t *testing.T, options harness.Options) *harness.Broker {
	t.Helper()
	start, settings := harness.Start, options.Settings
	options.Settings = harness.WireSettings()
	if isKafka(t) {
		start = harness.StartKafka
	}
	maps.Copy(options.Settings, settings)
	broker, err := start(options)
	must(t, err)
	ownBrokers.Store(t.Name(), broker.Addr)
	t.Cleanup(func() {
		ownBrokers.Delete(t.Name())
		must(t, broker.Close())
	})
	return broker
}

// eachVersion runs a parallel subtest for every version of an API that is served.
func eachVersion(t *testing.T, key kmsg.Key, test func(t *testing.T, version int16)) {
	eachVersionFrom(t, key, versionsOf(key)[0], test)
}

func eachVersionFrom(t *testing.T, key kmsg.Key, first int16, test func(t *testing.T, version int16)) {
	t.Parallel()
	for version := first; version <= newest(key); version++ {
		t.Run(fmt.Sprintf("v%d", version), func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

// eachCase runs a parallel subtest for every named case.
func eachCase[C any](t *testing.T, cases map[string]C, test func(t *testing.T, c C)) {
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

var notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// uniqueName makes a topic or group name that says which test it belongs to.
func uniqueName(t *testing.T) string {
	return fmt.Sprintf("%.100s-%.10s", notInNames.ReplaceAllString(t.Name(), "-"), rand.Text())
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %.600s, want %.600s", what, show(got), show(want))
	}
}

func show(value any) string {
	switch v := value.(type) {
	case *string:
		if v == nil {
			return "null"
		}
		return fmt.Sprintf("%q", *v)
	case []byte:
		if v == nil {
			return "null"
		}
		return fmt.Sprintf("%q", v)
	case string:
		return fmt.Sprintf("%q", v)
	}
	return fmt.Sprintf("%+v", value)
}

func codeOf(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

func codeName(code int16) string {
	if code == 0 {
		return "no error"
	}
	return kerr.TypedErrorForCode(code).Message
}

// wantCode checks an error code; a nil want means success.
func wantCode(t *testing.T, what string, got int16, want *kerr.Error) {
	t.Helper()
	if got != codeOf(want) {
		t.Errorf("%s: got %s, want %s", what, codeName(got), codeName(codeOf(want)))
	}
}

func mustSucceed(t *testing.T, what string, code int16) {
	t.Helper()
	if code != 0 {
		t.Fatalf("%s: %s", what, codeName(code))
	}
}

var must = expect.NoError

// wantMessage checks that an error comes with words. They need not be Kafka's.
func wantMessage(t *testing.T, message *string) {
	t.Helper()
	if message == nil || *message == "" {
		t.Error("the error has no message")
	}
}

func only[T any](t *testing.T, items []T) T {
	t.Helper()
	if len(items) != 1 {
		t.Fatalf("got %d of %T, want one: %.600s", len(items), items, show(items))
	}
	return items[0]
}

// eventually polls until observe returns want.
func eventually[T any](t *testing.T, what string, want T, observe func() T) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		got := observe()
		if reflect.DeepEqual(got, want) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: still %.600s after %v, want %.600s", what, show(got), patience, show(want))
		}
		time.Sleep(pause)
	}
}

// since returns value from the version that added its field, and absent before.
func since[T any](version, added int16, value, absent T) T {
	if version >= added {
		return value
	}
	return absent
}
