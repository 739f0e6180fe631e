//go:build apps && recipes

package apps

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// recipeJars fetches the jars of recipes/NAME/pom.xml, and returns their folder.
func (w *world) recipeJars(name string) string {
	w.Helper()
	pom, err := os.ReadFile(filepath.Join("recipes", name, "pom.xml"))
	w.check(err)
	jars, err := harness.Jars(name, pom)
	w.check(err)
	return jars
}

// recipeClasspath has a recipe's jars and its class.
func (w *world) recipeClasspath(name, class string) string {
	w.Helper()
	jars := harness.Classpath(w.recipeJars(name))
	return w.compile(jars, filepath.Join("..", "recipes", name, class)) + ":" + jars
}

// A ledger writes orders of the amounts 1, 2, 3 and so on, and knows what each customer's total has been.
type ledger struct {
	orders, totals valuesByKey
	sums           map[string]int
}

func newLedger() *ledger { return &ledger{valuesByKey{}, valuesByKey{}, map[string]int{}} }

func (l *ledger) order(w *world, count int) {
	w.Helper()
	var records []*kgo.Record
	for first, i := l.orders.count()+1, 0; i < count; i++ {
		customer := fmt.Sprint("customer", i%7)
		order := fmt.Sprint(customer, " ", first+i)
		l.sums[customer] += first + i
		l.orders[customer], l.totals[customer] = append(l.orders[customer], order), append(l.totals[customer], fmt.Sprint(l.sums[customer]))
		records = append(records, &kgo.Record{Topic: "orders", Key: []byte(customer), Value: []byte(order)})
	}
	w.check(w.client.ProduceSync(w.Context(), records...).FirstErr())
}

func TestRecipeFlink(t *testing.T) {
	w, shop := newWorld(t, *onKafka, 3), newLedger()
	w.createTopics(3, "orders", "totals")
	w.startJava("Flink", w.recipeClasspath("flink", "FlinkTotals"), "FlinkTotals", w.bootstrap())
	orderAndAwait := func() {
		shop.order(w, 1000)
		w.eventually("the totals are exact", func() error { return w.committedValues("totals").differenceFrom(shop.totals) })
	}
	orderAndAwait()
	w.crash(w.cluster.Brokers[0], orderAndAwait)
	orderAndAwait() // The job fails once amid these.
	if len(w.read("totals", kgo.ReadUncommitted())) == shop.totals.count() {
		t.Error("no result was aborted, so the job's failure proved nothing")
	}
}

func TestRecipeSpark(t *testing.T) {
	w, shop, checkpoint := newWorld(t, *onKafka, 3), newLedger(), t.TempDir()
	w.createTopics(3, "orders", "totals")
	args := []string{"-Xmx1G", "-Djava.io.tmpdir=" + t.TempDir(), "-cp", w.recipeClasspath("spark", "SparkTotals")}
	for _, opened := range []string{"java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch"} {
		args = append(args, "--add-opens=java.base/"+opened+"=ALL-UNNAMED")
	}
	for range 2 { // The second run goes on from the first one's checkpoint.
		shop.order(w, 1000)
		spark := harness.Command(t.Context(), "java", slices.Concat(briefJVM, args, []string{"SparkTotals", w.bootstrap(), checkpoint})...)
		spark.Dir, spark.Env = t.TempDir(), append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1")
		if output, err := spark.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, harness.Tail(string(output), logTailLines))
		}
		w.check(w.committedValues("totals").latest().differenceFrom(shop.totals.latest()))
	}
}

func (v valuesByKey) latest() valuesByKey {
	latest := valuesByKey{}
	for key, values := range v {
		latest[key] = values[len(values)-1:]
	}
	return latest
}

func TestRecipeMirrorMaker(t *testing.T) {
	kafka, w, shop := newWorld(t, true, 1), newWorld(t, *onKafka, 3), newLedger()
	_, err := kafka.admin.CreateTopic(t.Context(), 3, 1, map[string]*string{"retention.ms": new("123456789")}, "orders")
	w.check(err)
	// With its first records gone, the source's offsets differ from the copy's, and the group's must be translated.
	const trimmed = 10
	var starts kadm.Offsets
	for partition := range int32(3) {
		starts.AddOffset("orders", partition, trimmed, -1)
	}
	manual := kafka.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic("orders"), kgo.UnknownTopicRetries(-1))
	defer manual.Close()
	for i := range int32(3 * trimmed) {
		w.check(manual.ProduceSync(t.Context(), &kgo.Record{Partition: i % 3}).FirstErr())
	}
	_, err = kafka.admin.DeleteRecords(t.Context(), starts)
	w.check(err)
	shop.order(kafka, 1000)

	w.startJava("MirrorMaker", harness.Classpath(w.recipeJars("mirror"))+":"+w.kafkaClasspath(), "org.apache.kafka.connect.mirror.MirrorMaker", w.propertiesFile(map[string]string{
		"clusters":                         "old,new",
		"old.bootstrap.servers":            kafka.bootstrap(),
		"new.bootstrap.servers":            w.bootstrap(),
		"old->new.enabled":                 "true",
		"new->old.emit.heartbeats.enabled": "false",
		"replication.policy.class":         "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
		"sync.group.offsets.enabled":       "true",
		"offset.lag.max":                   "0",
		"replication.factor":               "3",
		// The source has one broker. The rest shorten waits.
		"offset-syncs.topic.replication.factor": "1",
		"plugin.discovery":                      "service_load",
		"sync.group.offsets.interval.seconds":   "1",
		"emit.checkpoints.interval.seconds":     "1",
		"refresh.groups.interval.seconds":       "1",
		"offset.flush.interval.ms":              "1000",
	}))
	awaitCopy := func() {
		w.eventually("the topic is there", func() error { return topicErr(w, "orders") })
		w.eventually("the records are copied", func() error { return w.committedValues("orders").differenceFrom(shop.orders) })
	}
	awaitCopy()
	shop.order(kafka, 1000)
	awaitCopy()
	configs, err := w.admin.DescribeTopicConfigs(t.Context(), "orders")
	w.check(err)
	if !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "retention.ms" && c.MaybeValue() == "123456789" }) {
		t.Error("the topic's retention.ms was not copied")
	}

	ends, err := kafka.admin.ListEndOffsets(t.Context(), "orders")
	w.check(err)
	kafka.eventually("the group commits", func() error { return kafka.admin.CommitAllOffsets(t.Context(), "billing", ends.Offsets()) })
	w.eventually("the group's offsets are translated", func() error { return w.caughtUp("billing", "orders") })
}

func topicErr(w *world, topic string) error {
	_, err := w.total(w.admin.ListEndOffsets, topic)
	return err
}
