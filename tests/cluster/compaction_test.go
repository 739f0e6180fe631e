//go:build faults

package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// table is a transactional producer for a compacted topic of one partition, and the values that it has committed.
type table struct {
	*cluster
	producer        *kgo.Client
	open, committed map[string]*string
}

func (c *cluster) createTable() *table {
	producer := c.client(kgo.TransactionalID("table"), kgo.DefaultProduceTopic(topic), kgo.TransactionTimeout(3*patience), kgo.ProducerBatchCompression(kgo.NoCompression()))
	configs := map[string]*string{"cleanup.policy": new("compact"), "max.compaction.lag.ms": new("200"), "delete.retention.ms": new("0")}
	_, err := kadm.NewClient(producer).CreateTopic(c.context(patience), 1, 3, configs, topic)
	must(c.t, err)
	return &table{cluster: c, producer: producer, committed: map[string]*string{}}
}

// put writes a tombstone for a nil value.
func (w *table) put(key string, value *string) {
	if w.open == nil {
		must(w.t, w.producer.BeginTransaction())
		w.open = map[string]*string{}
	}
	record := &kgo.Record{Key: []byte(key)}
	if w.open[key] = value; value != nil {
		record.Value = []byte(*value)
	}
	must(w.t, w.producer.ProduceSync(w.context(patience), record).FirstErr())
}

func (w *table) end(commit kgo.TransactionEndTry) {
	must(w.t, w.producer.EndTransaction(w.context(patience), commit))
	if commit {
		maps.Copy(w.committed, w.open)
		maps.DeleteFunc(w.committed, func(_ string, value *string) bool { return value == nil })
	}
	w.open = nil
}

func (w *table) churn(bytes int) {
	const valueBytes = 100_000
	for i := range bytes / valueBytes {
		w.put(fmt.Sprint("key ", i%5), new(fmt.Sprint(i, strings.Repeat("x", valueBytes))))
		w.end(i%3 > 0)
	}
}

// awaitOnlyCommitted waits until each broker's own replica holds the last committed value of each key, and no other record.
func (w *table) awaitOnlyCommitted(ids ...int32) {
	w.t.Helper()
	var want []string
	for key, value := range w.committed {
		want = append(want, digestOf([]byte(key), []byte(*value)))
	}
	slices.Sort(want)
	for _, id := range ids {
		await(w.t, fmt.Sprintf("broker %d to hold the table", id), func() error {
			entries, err := w.node(id).readReplica(topic, 0)
			if err != nil {
				return err
			}
			var got []string
			for _, entry := range entries {
				digest, _, _ := strings.Cut(entry.digest, timeInDigest)
				got = append(got, digest)
			}
			slices.Sort(got)
			return unless(slices.Equal(got, want), "it holds %q, want %q", got, want)
		})
	}
}

func TestCompactedTopicSurvivesAnAbsenceAndAMove(t *testing.T) {
	o := options{settings: map[string]string{"log.cleaner.backoff.ms": "100", "transaction.state.log.num.partitions": "3"}}
	maps.Copy(o.settings, shortJournal.settings)
	c := startCluster(t, 3, o)
	w := c.createTable()
	w.put("deleted", new("while a broker is away"))
	w.put("kept", new("throughout"))
	w.end(kgo.TryCommit)
	w.put("aborted", new("while a broker is away"))
	placed := topicIn(c.awaitHealthy(), topic).Partitions[0]
	away := without(placed.Replicas, placed.Leader)[0]
	c.awaitEqualReplicas(topic, placed)
	c.stop(away)

	w.end(kgo.TryAbort)
	w.put("deleted", nil)
	w.end(kgo.TryCommit)
	w.churn(3 * journalBytes)
	w.awaitOnlyCommitted(c.present()...)
	c.start(away)
	c.expectInLog(away, caughtUpByCopy)
	w.awaitOnlyCommitted(away)

	c.join()
	moved := []int32{4, away, placed.Leader}
	w.churn(journalBytes)
	c.reassign(0, moved...)
	w.churn(journalBytes)
	c.awaitReplicas(0, moved)
	w.awaitOnlyCommitted(moved...)
	c.kill(moved...)
	c.start(moved...)
	w.awaitOnlyCommitted(moved...)
}
