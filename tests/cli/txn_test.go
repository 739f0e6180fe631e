package cli_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// beginTransaction leaves one open, with a record in partition 1.
func (c cli) beginTransaction(id, topic, value string) *kgo.Client {
	c.Helper()
	client := c.kafka(kgo.TransactionalID(id))
	c.check(client.BeginTransaction())
	c.check(client.ProduceSync(c.Context(), &kgo.Record{Topic: topic, Partition: 1, Value: []byte(value)}).FirstErr())
	return client
}

type openTransaction struct {
	Partition   int32
	FirstOffset int64 `json:"first_offset"`
	ID          string
}

func TestTxnListDescribeAndAbort(t *testing.T) {
	c := newCLI(t)
	topic, id := c.newTopic("-p", "2"), uniqueName()
	c.store(topic, 1, "a")
	producer := c.beginTransaction(id, topic, "open")
	c.store(topic, 1, "b")
	c.consumes("a", topic, "--until", "end")
	c.consumes("a b open", topic, "--until", "end", "--isolation", "read_uncommitted")

	c.contains(c.run("txn", "list", "--open"), "OPEN FOR", id)
	var inTopic []openTransaction
	c.decode(&inTopic, "txn", "list", "--topic", topic)
	c.equal(fmt.Sprint(inTopic), fmt.Sprint([]openTransaction{{1, 1, id}}))
	var described struct {
		State      string
		OpenFor    *int64 `json:"open_for_ms"`
		Partitions []openTransaction
	}
	c.decode(&described, "txn", "describe", id)
	c.equal(fmt.Sprintf("%v %v %v", described.State, described.OpenFor != nil, described.Partitions), "Ongoing true [{1 1 }]")
	c.contains(c.run("txn", "describe", id), "FIRST OFFSET", topic)

	c.fails("belongs to \""+id+"\"", "txn", "abort", "--topic", topic, "--partition", "1", "--offset", "1")
	c.fails("no open transaction begins at offset 2", "txn", "abort", "--topic", topic, "--partition", "1", "--offset", "2")
	c.contains(c.run("txn", "abort", id), "Fenced the producer of "+id)
	c.consumes("a b", topic, "--until", "end")
	c.equal(errors.Is(producer.EndTransaction(t.Context(), kgo.TryCommit), kerr.ProducerFenced), true)
	c.equal(strings.Contains(c.run("txn", "list", "--open"), id), false)
	c.contains(c.run("txn", "list"), id)
	c.fails("has no open transaction", "txn", "abort", id)
	c.fails("did you mean \""+id+"\"?", "txn", "describe", id+"x")
}

func TestTxnAbortEndsAHangingTransaction(t *testing.T) {
	c, _ := withOwnBroker(t, harness.Options{Settings: harness.WireSettings()})
	topic := c.newTopic("-p", "2")
	c.beginTransaction("lost", topic, "hanging")
	c.store(topic, 1, "b")
	_, err := kadm.NewClient(c.kafka()).DeleteTopic(t.Context(), "__transaction_state")
	c.check(err)
	c.feed("", "txn", "list", "--topic", topic).exits(0, "is hanging")
	c.contains(c.run("txn", "abort", "--topic", topic, "--partition", "1", "--offset", "0"), "Aborted")
	c.consumes("b", topic, "--until", "end")
	c.equal(c.run("txn", "list", "--topic", topic, "--format", "json"), "[]\n")
}

func TestTxnUsage(t *testing.T) {
	c := newCLI(t)
	c.feed("", "txn", "abort").exits(2, "missing ID")
	c.feed("", "txn", "abort", "id", "--topic", "t").exits(2, "not both")
	c.feed("", "txn", "abort", "--topic", "t", "--partition", "0").exits(2, "go together")
	c.feed("", "txn", "describe", "").exits(2, "ID is empty")
	c.feed("", "consume", "t", "--isolation", "dirty").exits(2, "read_committed")
}
