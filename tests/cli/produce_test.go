package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/tests/harness"
)

func (c cli) file(name, content string) string {
	c.Helper()
	path := filepath.Join(c.TempDir(), name)
	c.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func numberedLines(count int) string {
	var lines strings.Builder
	for i := range count {
		fmt.Fprintln(&lines, i)
	}
	return lines.String()
}

func TestLinesComeBackInOrder(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "3")
	lines := numberedLines(50000) + "\n\xff\x00\x1b[2J\n"
	produce := c.feed(lines, "produce", topic, "--partition", "2")
	c.equal(produce.exits(0), "Stored 50002 records in "+topic+".\n")
	c.equal(produce.stderr.String(), "") // no progress bar off a terminal
	c.equal(c.run("consume", topic, "--partition", "2", "--until", "end"), lines)
}

func TestEachKeyKeepsItsOrder(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "4")
	const count, keys = 20000, 7
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, `{"key":%d,"n":%d}`+"\n", i%keys, i/keys)
	}
	c.run("produce", topic, "--file", c.file("in.jsonl", lines.String()), "--key-field", "key")
	next, total := map[int]int{}, 0
	for line := range strings.Lines(c.run("consume", topic, "--until", "end")) {
		var value struct{ Key, N int }
		c.check(json.Unmarshal([]byte(line), &value))
		c.equal(value.N, next[value.Key])
		next[value.Key]++
		total++
	}
	c.equal(total, count)
}

func TestCSVWithKeysTimesAndHeaders(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "1")
	path := c.file("in.csv", "\ufeffid;at;fare;note\r\n007;2019-03-23 20:21:09;7.0;\r\n")
	c.equal(c.run("produce", topic, "--file", path, "--key-field", "id", "--time-field", "at", "--number-fields", "fare", "-H", "a=b=c,d", "--format", "json"),
		`{"topic":"`+topic+`","stored":1,"skipped_lines":0,"last_line_sent":2}`+"\n")
	c.equal(c.run("consume", topic, "--until", "end", "--format", "json"),
		`{"topic":"`+topic+`","partition":0,"offset":0,"time":"2019-03-23T20:21:09.000Z","key":"007","headers":[{"key":"a","value":"b=c,d"}],"value":`+
			strconv.Quote(`{"id":"007","at":"2019-03-23 20:21:09","fare":7.0,"note":null}`)+"}\n")
}

func TestBadInputSaysWhatWasSent(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "1")
	const input = "1\n2\n{oops\n4\n"
	c.feed("", "produce", topic, "--file", c.file("in.jsonl", input)).exits(1, "line 3:", "Nothing was sent.")
	c.consumes("", topic, "--until", "end")
	c.feed(input, "produce", topic, "--input", "jsonl").exits(1, "line 3:", "Stored 2 records", "on line 2. Nothing after it was sent.")
	c.consumes("1 2", topic, "--until", "end")
	c.fails("no such file", "produce", topic, "--file", filepath.Join(t.TempDir(), "missing"))
}

func TestTopicRulesAreAppliedByLine(t *testing.T) {
	c := newCLI(t)
	const limit, framing = 2 << 20, 96
	large := c.newTopic("-p", "1", "-c", "max.message.bytes="+strconv.Itoa(limit))
	largest := strings.Repeat("x", limit-framing) + "\n"
	c.feed(largest+"x"+largest, "produce", large).exits(1, "line 2:", "max.message.bytes", "Stored 1 record")
	c.equal(c.run("consume", large, "--until", "end"), largest)

	c.feed("a\n", "produce", c.newTopic("-c", "cleanup.policy=compact")).exits(1, "line 1:", "no key", "Nothing was sent")
	c.feed("t\n2200-01-01\n", "produce", large, "--input", "csv", "--time-field", "t").exits(1, "line 2:", "message.timestamp.after.max.ms")
}

func TestProduceCreatesTheTopicAndWarnsOfRetention(t *testing.T) {
	c := newCLI(t)
	topic := uniqueName()
	c.feed("t\n2019-01-01\n", "produce", topic, "--input", "csv", "--time-field", "t").exits(0, "Created topic "+topic, "retention.ms may soon delete 1 record")
}

func TestProduceWithAutoCreationOff(t *testing.T) {
	c, _ := withOwnBroker(t, harness.Options{Settings: map[string]string{"auto.create.topics.enable": "false"}})
	c.feed("a\n", "produce", "missing").exits(1, `topic "missing" does not exist`, "auto.create.topics.enable", "Nothing was sent")
}

func TestSlowPipeIsSentAsItComes(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic()
	produce, consume := c.start("produce", topic), c.start("consume", topic)
	for _, line := range []string{"a", "b"} {
		produce.write(line + "\n")
		consume.expectLine(line)
	}
	c.check(produce.cmd.Process.Signal(os.Interrupt))
	produce.exits(1, "interrupted", "Stored 2 records")
	c.check(consume.cmd.Process.Signal(os.Interrupt))
	consume.exits(0)
}

func TestBrokerRefusesARound(t *testing.T) {
	c := newCLI(t)
	topic := c.newTopic("-p", "1")
	produce, consume := c.start("produce", topic), c.start("consume", topic, "-n", "1")
	produce.write("a\n")
	c.equal(consume.exits(0), "a\n")
	c.run("topic", "alter", topic, "-c", "max.message.bytes=100")
	c.eventually("the new limit", func() bool { return strings.Contains(c.run("topic", "describe", topic), "max.message.bytes") })
	produce.write(strings.Repeat("b", 200) + "\n")
	produce.exits(1, "line 2:", "MESSAGE_TOO_LARGE", "Stored 1 record", "Lines not stored: 2.")
}

func TestBrokerLostWhileProducing(t *testing.T) {
	c, broker := withOwnBroker(t, harness.Options{})
	topic := c.newTopic()
	produce := c.start("produce", topic, "--timeout", "3s")
	consume := c.start("consume", topic, "-n", "1")
	produce.write("a\n")
	c.equal(consume.exits(0), "a\n")
	c.check(broker.Kill())
	produce.write("b\n")
	produce.exits(1, "did not acknowledge", "may or may not be stored")
}
