package cli_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestFromAndUntil(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "3") // the last stays empty
	c.store(topic, 0, "aceg")
	c.store(topic, 1, "bd")
	for flags, want := range map[string]string{
		"--until end":                          "a b c d e g",
		"--until 1h":                           "a b c d e g",
		"--until 2024-03-04":                   "a b c",
		"--until 2020-01-01":                   "",
		"--from start --until end":             "a b c d e g",
		"--from end --until end":               "",
		"--from 1 --until end":                 "c d e g",
		"--from 3 --until end":                 "g",
		"--from 99 --until end":                "",
		"--from 1 --until 2024-03-05":          "c d",
		"--from 2024-03-04 --until end":        "d e g",
		"--from 2024-03-02 --until 2024-03-05": "b c d",
		"--from 1h --until end":                "",
		"--from 9999d --until end":             "a b c d e g",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			c := cli{t, c.addr}
			c.consumes(want, topic, strings.Fields(flags)...)
			c.consumes(want, topic, append(strings.Fields(flags), "--group", uniqueName())...)
		})
	}
}

func TestTimesOutOfOrder(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "1"), uniqueName()
	c.store(topic, 0, "bzacd")
	c.consumes("b c", topic, "--from", "2024-03-02", "--until", "2024-03-04")
	// A group skips nothing: what it does not print now, it prints next time.
	c.consumes("b", topic, "--until", "2024-03-04", "--group", group)
	c.consumes("a c d z", topic, "--until", "end", "--group", group)
}

func TestUntilATimeToCome(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic()
	c.store(topic, 0, "a")
	until := time.Now().Add(2 * time.Second).Truncate(time.Millisecond)
	c.consumes("a", topic, "--until", until.Format(time.RFC3339Nano))
	c.equal(time.Now().Before(until), false)
}

func TestGroupCommitsOnlyWhatWasPrinted(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "1"), uniqueName()
	c.store(topic, 0, "abcdef")
	c.consumes("a b", topic, "--group", group, "-n", "2")

	resumed := c.start("consume", topic, "--group", group, "--from", "end")
	for _, line := range strings.Fields("c d e f") {
		resumed.expectLine(line)
	}
	c.check(resumed.cmd.Process.Signal(os.Interrupt))
	resumed.exits(0, "resumes from its committed offsets")

	closed := c.start("consume", topic, "--group", group)
	c.check(closed.pipe.Close())
	c.store(topic, 0, "gh")
	closed.exits(0)
	c.equal(closed.stderr.String(), "")
	c.consumes("g h", topic, "--group", group, "--until", "end")
	c.consumes("", topic, "--group", group, "--until", "end")
}

func TestClosedPipeEndsQuietly(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "1")
	for _, count := range []int{1, 50000} { // with nothing more to write, and in mid-write
		c.feed(numberedLines(count), "produce", topic).exits(0)
		consume := c.start("consume", topic)
		consume.expectLine("0")
		c.check(consume.pipe.Close())
		consume.exits(0)
		c.equal(consume.stderr.String(), "")
	}
}

func TestJSONKeepsBinaryAndNull(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "1")
	c.check(c.kafka().ProduceSync(t.Context(),
		&kgo.Record{Topic: topic, Key: []byte{0xff}, Value: []byte{0xfe, 0}, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0x80}}, {Key: "h"}}},
		&kgo.Record{Topic: topic, Key: []byte{}},
	).FirstErr())
	c.contains(c.run("consume", topic, "--until", "end", "--format", "json"),
		`"key":"/w==","key_encoding":"base64","headers":[{"key":"h","value":"gA==","value_encoding":"base64"},{"key":"h","value":null}],"value":"/gA=","value_encoding":"base64"}`+"\n",
		`"key":"","headers":[],"value":null}`+"\n")
}

func TestFollowingSeesNewPartitionsAndDeletion(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "1")
	c.store(topic, 0, "a")
	consume := c.start("consume", topic)
	consume.expectLine("a")
	c.run("topic", "alter", topic, "-p", "2")
	c.store(topic, 1, "b")
	consume.expectLine("b")
	c.run("topic", "delete", topic)
	consume.exits(1, topic, "was deleted")
}

func TestFollowingOutlivesARestart(t *testing.T) {
	c, broker := withOwnBroker(t, harness.Options{})
	topic := c.newTopic()
	c.store(topic, 0, "a")
	consume := c.start("consume", topic)
	consume.expectLine("a")
	c.check(broker.Restart())
	c.store(topic, 0, "b")
	consume.expectLine("b")
}

func TestUntilEndFailsWhenTheBrokerIsLost(t *testing.T) {
	c, broker := withOwnBroker(t, harness.Options{})
	topic := c.newTopic()
	// More than the consumer fetches ahead while its output is not being read.
	c.feed("first\n"+strings.Repeat(strings.Repeat("x", 1023)+"\n", 8192), "produce", topic).exits(0)
	consume := c.start("consume", topic, "--until", "end", "--timeout", "2s")
	consume.expectLine("first")
	c.check(broker.Kill())
	consume.exits(1, "lost contact with the cluster")
}

func TestUntilEndWithTransactions(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "1")
	begin := func(value string) *kgo.Client {
		client := c.kafka(kgo.TransactionalID(uniqueName()))
		c.check(client.BeginTransaction())
		c.check(client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
		return client
	}
	awaitMarker := func(end string) {
		c.eventually("the marker", func() bool {
			return strings.Contains(c.run("topic", "describe", topic, "--format", "json"), `"end_offset":`+end)
		})
	}
	c.check(begin("committed").EndTransaction(t.Context(), kgo.TryCommit))
	awaitMarker("2")
	c.consumes("committed", topic, "--until", "end")

	// The readable log now ends in an aborted record whose marker is behind an open transaction.
	aborted, _ := begin("aborted"), begin("open")
	c.check(aborted.EndTransaction(t.Context(), kgo.TryAbort))
	awaitMarker("5")
	c.consumes("committed", topic, "--until", "end")
	c.consumes("committed", topic, "--until", "end", "--group", uniqueName())
}
