//go:build clients

package clients

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

// patience bounds each wait. It allows for several JVMs starting on a busy machine.
const patience = 2 * time.Minute

// The broker has no settings: stock clients must work with what a new user gets.
var shared harness.Shared

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// startOwnBroker starts a broker that the test may restart.
func startOwnBroker(t *testing.T) *harness.Broker {
	t.Helper()
	broker, err := harness.Start(harness.Options{})
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the broker's log:\n%s", broker.Log())
		}
		check(t, broker.Close())
	})
	return broker
}

var check = expect.NoError

// eventually polls until condition returns nil.
func eventually(t *testing.T, condition func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		err := condition()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", patience, err)
		}
	}
}

// differs compares two values as they print, and names what they are if they differ.
func differs[T any](what string, got, want T) error {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		return fmt.Errorf("%s: got %v, want %v", what, got, want)
	}
	return nil
}

// uniqueName returns a topic or group name that is new even to a broker that outlives the tests.
func uniqueName(t *testing.T) string {
	return strings.NewReplacer("/", "-", "_", "-").Replace(t.Name()) + "-" + rand.Text()[:6]
}

// witness is a franz-go client, which sets the scene and checks what the client under test did.
type witness struct {
	t      *testing.T
	addr   string
	client *kgo.Client
	admin  *kadm.Client
}

func newWitness(t *testing.T, addr string) *witness {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MetadataMinAge(10*time.Millisecond))
	check(t, err)
	t.Cleanup(client.Close)
	return &witness{t: t, addr: addr, client: client, admin: kadm.NewClient(client)}
}

func (w *witness) createTopic(partitions int) string {
	w.t.Helper()
	topic := uniqueName(w.t)
	_, err := w.admin.CreateTopic(w.t.Context(), int32(partitions), -1, nil, topic)
	check(w.t, err)
	w.awaitPartitions(topic, partitions)
	return topic
}

// awaitPartitions waits until the topic has that many partitions; 0 means that it is gone.
// The tests wait after each change because Kafka's metadata may lag its acknowledgement.
func (w *witness) awaitPartitions(topic string, want int) {
	w.t.Helper()
	eventually(w.t, func() error {
		topics, err := w.admin.ListTopics(w.t.Context())
		check(w.t, err)
		return differs("partitions of "+topic, len(topics[topic].Partitions), want)
	})
}

func (w *witness) awaitConfig(topic, name, want string) {
	w.t.Helper()
	eventually(w.t, func() error {
		described, err := w.admin.DescribeTopicConfigs(w.t.Context(), topic)
		check(w.t, err)
		configs := described[0].Configs
		i := slices.IndexFunc(configs, func(c kadm.Config) bool { return c.Key == name })
		if i < 0 {
			return fmt.Errorf("%s has no config %s: %v", topic, name, described[0].Err)
		}
		return differs(name, configs[i].MaybeValue(), want)
	})
}

// offsets maps a topic's partitions to offsets.
type offsets map[int32]int64

func (w *witness) endOffsets(topic string) offsets {
	w.t.Helper()
	ends := offsets{}
	eventually(w.t, func() error {
		listed, err := w.admin.ListEndOffsets(w.t.Context(), topic)
		check(w.t, err)
		listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
		return listed.Error()
	})
	return ends
}

func (w *witness) committed(group string) offsets {
	w.t.Helper()
	fetched, err := w.admin.FetchOffsets(w.t.Context(), group)
	check(w.t, err)
	check(w.t, fetched.Error())
	committed := offsets{}
	fetched.Each(func(o kadm.OffsetResponse) { committed[o.Partition] = o.At })
	return committed
}

func (w *witness) allCommitted(group, topic string) error {
	w.t.Helper()
	return differs("committed offsets", w.committed(group), w.endOffsets(topic))
}

func (w *witness) groups() []string {
	w.t.Helper()
	listed, err := w.admin.ListGroups(w.t.Context())
	check(w.t, err)
	return listed.Groups()
}
