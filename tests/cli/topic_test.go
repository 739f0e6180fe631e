package cli_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

func TestTopicLifecycle(t *testing.T) {
	c := newCLI(t)
	name := uniqueName()
	c.equal(c.run("topic", "create", name, "-p", "2", "-r", "1", "-c", "cleanup.policy=compact,delete", "-c", "segment.ms=100000"),
		"Created topic "+name+" with 2 partitions and 1 replica.\n")
	c.fails("already exists", "topic", "create", name)
	c.contains(c.run("topic", "create", name, "--if-not-exists", "--format", "json"), `"partitions":2`, `"created":false`)

	type listed struct {
		Name       string
		Partitions int
	}
	var topics []listed
	c.decode(&topics, "topic", "list")
	c.equal(slices.Contains(topics, listed{name, 2}), true)
	c.equal(strings.Contains(c.run("topic", "list"), "__consumer_offsets"), false)

	c.fails("can only be added", "topic", "alter", name, "-p", "1")
	c.fails("INVALID_CONFIG", "topic", "alter", name, "-p", "9", "-c", "retention.ms=soon")
	c.fails(`did you mean "segment.ms"`, "topic", "alter", name, "--unset", "segmnt.ms")
	c.run("topic", "alter", name, "-p", "3", "-c", "retention.ms=5000", "--unset", "segment.ms")
	c.eventually("the new configs", func() bool {
		var topic struct {
			Partitions []struct{ Partition int }
			Configs    []struct{ Name, Value string }
		}
		c.decode(&topic, "topic", "describe", name)
		return fmt.Sprint(topic) == "{[{0} {1} {2}] [{cleanup.policy compact,delete} {retention.ms 5000}]}"
	})
	c.contains(c.run("topic", "describe", name, "--all-configs"), "max.message.bytes")

	c.equal(c.feed("", "topic", "delete", uniqueName(), name).exits(1, "does not exist"), "Deleted topic "+name+".\n")
	c.eventually("the deletion", func() bool { return !strings.Contains(c.run("topic", "list"), name) })
}

func TestRefusalsNameTheFlag(t *testing.T) {
	c := newCLI(t)
	c.fails("check -r", "topic", "create", uniqueName(), "-r", "99")
	c.fails("check -c", "topic", "create", uniqueName(), "-c", "no.such.config=1")
	c.fails("is not a topic name", "produce", "a b")
	c.fails("has no --partition 1", "consume", c.newTopic("-p", "1"), "--partition", "1")
}

func TestMissingTopicIsNotCreatedByLooking(t *testing.T) {
	c := newCLI(t)
	existing := c.newTopic()
	missing := existing + "x"
	for _, args := range [][]string{
		{"topic", "describe", missing},
		{"topic", "alter", missing, "-p", "2"},
		{"topic", "trim", missing, "--before", "end"},
		{"consume", missing},
		{"consume", missing, "--group", uniqueName()},
		{"group", "seek", uniqueName(), "--to", "end", "--topic", missing},
	} {
		c.fails(fmt.Sprintf("topic %q does not exist; did you mean %q?", missing, existing), args...)
	}
}

func TestTrim(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "2")
	c.store(topic, 0, "abcd")
	c.store(topic, 1, "ef")
	c.fails("nothing was deleted", "topic", "trim", topic, "--before", "3")
	c.contains(c.run("topic", "trim", topic, "--before", "end", "--dry-run"), "Nothing was changed")
	c.consumes("a b c d e f", topic, "--until", "end")

	c.equal(c.run("topic", "trim", topic, "--before", "1", "--partition", "1"), "PARTITION  OLD START  NEW START  END\n1          0          1          2\n")
	c.run("topic", "trim", topic, "--before", "2024-03-03")
	c.consumes("c d f", topic, "--from", "0", "--until", "end")
	c.contains(c.run("topic", "describe", topic, "--format", "json"), `"start_offset":2,"end_offset":4`)

	c.run("topic", "trim", topic, "--before", "end")
	c.consumes("", topic, "--until", "end")
	c.consumes("", topic, "--until", "end", "--group", uniqueName())
}

func TestUnreachableAdvertisedAddress(t *testing.T) {
	closed, err := harness.FreeAddr()
	cli{T: t}.check(err)
	c, _ := withOwnBroker(t, harness.Options{Args: []string{"--advertise", closed}})
	c.fails("sends clients on to "+closed, "topic", "list")
}

func TestUnreachableBroker(t *testing.T) {
	t.Parallel()
	closed, err := harness.FreeAddr()
	c := cli{t, closed}
	c.check(err)
	for _, args := range [][]string{{"topic", "list"}, {"group", "list"}, {"produce", "t"}, {"consume", "t"}} {
		// Retrying until this timeout would outlast the test's patience.
		c.feed("", append(args, "--timeout", "10m")...).exits(1, closed, "connection refused", "-b")
	}

	silent, err := net.Listen("tcp", "127.0.0.1:0")
	c.check(err)
	defer func() { _ = silent.Close() }()
	cli{t, silent.Addr().String()}.fails("no answer in time", "topic", "list", "--timeout", "1s")
	cli{t, closed + "," + shared.Addr(t)}.run("topic", "list")
}
