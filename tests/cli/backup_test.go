package cli_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// emptyBroker is one of ours, also when the tests run on another kind.
func (c cli) emptyBroker() (cli, *harness.Broker) {
	broker, err := harness.Start(harness.Options{Settings: harness.WireSettings()})
	c.check(err)
	c.Cleanup(func() { _ = broker.Close() })
	return cli{c.T, broker.Addr}, broker
}

// committedView describes a topic's bounds, and each record that a read_committed consumer gets.
func (c cli) committedView(topic string) string {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	defer cancel()
	admin := kadm.NewClient(c.kafka())
	starts, err := admin.ListStartOffsets(ctx, topic)
	c.check(err)
	ends, err := admin.ListCommittedOffsets(ctx, topic)
	c.check(err)
	var view strings.Builder
	for partition := range int32(len(ends[topic])) {
		fmt.Fprintf(&view, "partition %d from %d to %d\n", partition, starts[topic][partition].Offset, ends[topic][partition].Offset)
		view.WriteString(c.run("consume", topic, "--partition", fmt.Sprint(partition), "--until", "end", "--format", "json"))
	}
	return view.String()
}

func (c cli) transact(producer *kgo.Client, topic string, values ...string) {
	c.Helper()
	c.check(producer.BeginTransaction())
	for _, value := range values {
		record := &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte(value)}}}
		c.check(producer.ProduceSync(c.Context(), record).FirstErr())
	}
}

func TestBackupAndRestoreKeepOffsets(t *testing.T) {
	c := newCLI(t)
	topic, stamped := c.newTopic("-p", "3", "-c", "max.message.bytes=50000"), c.newTopic("-c", "message.timestamp.type=LogAppendTime")
	c.store(topic, 1, "abcdef")
	c.store(topic, 1, "gh")
	c.run("topic", "trim", topic, "--partition", "1", "--before", "3")
	c.store(stamped, 0, "xyz")
	producer := c.kafka(kgo.TransactionalID(uniqueName()), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	for i, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		c.transact(producer, topic, fmt.Sprint(end, i), strings.Repeat("z", 1000))
		c.check(producer.EndTransaction(c.Context(), end))
	}
	c.transact(producer, topic, "still open")
	c.eventually("the last abort's marker", func() bool { return strings.Contains(c.committedView(topic), "partition 0 from 0 to 15\n") })
	group := uniqueName()
	var commit kadm.Offsets
	commit.Add(kadm.Offset{Topic: topic, Partition: 1, At: 5, LeaderEpoch: -1, Metadata: "a note"})
	c.eventually("a commit", func() bool { return kadm.NewClient(c.kafka()).CommitAllOffsets(c.Context(), group, commit) == nil })

	dir := filepath.Join(t.TempDir(), "backup")
	c.contains(c.run("backup", dir, "--topic", topic+","+stamped), "Saved 2 topics (15 records", "1 group")
	c.fails("is not empty", "backup", dir, "--topic", topic)

	target, broker := c.emptyBroker()
	c.contains(target.run("restore", dir, "--dry-run"), "Would restore 2 topics")
	target.fails("does not exist", "topic", "describe", topic)
	target.run("restore", dir)
	c.check(broker.Kill())
	c.check(broker.Launch())
	c.check(broker.AwaitReady())
	c.equal(target.committedView(topic), c.committedView(topic))
	c.equal(target.committedView(stamped), c.committedView(stamped))
	c.contains(target.run("topic", "describe", topic), "max.message.bytes", "50000")
	target.fails("exists; delete it", "restore", dir)
	restored, err := kadm.NewClient(target.kafka()).FetchOffsets(c.Context(), group)
	c.check(err)
	c.equal(restored[topic][1].Metadata, "a note")
	c.equal(restored[topic][1].At, int64(5))
	target.consumes("f g h", topic, "--from", "5", "--until", "end", "--partition", "1")

	target.store(topic, 0, "n")
	c.contains(target.committedView(topic), "partition 0 from 0 to 16\n")
	target.fails("records that this restore did not write", "restore", dir, "--resume")
}

func TestRestoreSurvivesFailoverAndInterruption(t *testing.T) {
	source, _ := withOwnBroker(t, harness.Options{})
	topic := source.newTopic("-p", "2")
	producer := source.kafka(kgo.ProducerBatchMaxBytes(2048), kgo.ProducerBatchCompression(kgo.NoCompression()))
	for i := range 12_000 {
		producer.Produce(t.Context(), &kgo.Record{Topic: topic, Partition: int32(i % 2), Value: []byte(strings.Repeat(rand.Text(), 50))}, nil)
	}
	source.check(producer.Flush(t.Context()))
	admin := kadm.NewClient(producer)
	_, err := admin.AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "log.retention.ms", Value: new("-1")}})
	source.check(err)
	source.run("group", "alter", "slow", "-c", "consumer.session.timeout.ms=50000")
	dir := t.TempDir()
	source.contains(source.run("backup", dir), "12000 records")

	target, broker := source.emptyBroker()
	watcher := kadm.NewClient(target.kafka(kgo.MetadataMinAge(10 * time.Millisecond)))
	awaitRecords := func() {
		target.eventually("some records", func() bool {
			ends, _ := watcher.ListEndOffsets(t.Context(), topic)
			return ends[topic][0].Offset > 0
		})
	}
	interrupted := target.start("restore", dir)
	awaitRecords()
	_ = interrupted.cmd.Process.Kill() // It may have finished.
	_ = interrupted.cmd.Wait()
	target.run("restore", dir, "--resume")
	target.equal(target.committedView(topic), source.committedView(topic))
	target.contains(target.run("group", "configs", "slow"), "50000")
	defaults, err := watcher.DescribeBrokerConfigs(t.Context())
	target.check(err)
	target.equal(defaults[0].Configs[0].Key, "log.retention.ms")

	target.run("topic", "delete", topic)
	restoring := target.start("restore", dir, "--timeout", "1m")
	awaitRecords()
	target.check(broker.Kill())
	target.check(broker.Launch())
	if _ = restoring.cmd.Wait(); !restoring.cmd.ProcessState.Success() {
		t.Fatal(&restoring.stderr)
	}
	target.check(broker.AwaitReady())
	target.equal(target.committedView(topic), source.committedView(topic))
}

func TestRestoreRefusesADamagedBackupUntouched(t *testing.T) {
	c, _ := withOwnBroker(t, harness.Options{})
	topic, dir := c.newTopic(), t.TempDir()
	c.store(topic, 0, "abc")
	c.fails("is not a backup", "restore", dir)
	c.run("backup", dir)
	c.run("topic", "delete", topic)
	c.fails("has no topic", "restore", dir, "--topic", "other")
	c.fails("no.such.config", "restore", dir, "-c", "no.such.config=1")
	for _, damage := range []struct {
		file, want string
		change     func([]byte) []byte
	}{
		{"0-0.batches", "does not match its checksum", func(b []byte) []byte { b[7]++; return b }},
		{"0-0.batches", "were written", func(b []byte) []byte { return b[:len(b)-1] }},
		{"manifest.json", "has format 2", func(b []byte) []byte { return bytes.Replace(b, []byte(`format": 1`), []byte(`format": 2`), 1) }},
	} {
		path := filepath.Join(dir, damage.file)
		whole, err := os.ReadFile(path)
		c.check(err)
		c.check(os.WriteFile(path, damage.change(bytes.Clone(whole)), 0o600))
		c.fails(damage.want, "restore", dir)
		c.check(os.WriteFile(path, whole, 0o600))
	}
	c.run("restore", dir)
	c.consumes("a b c", topic, "--until", "end")
}
