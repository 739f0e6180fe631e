package cli_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

type groupDescription struct {
	State      string
	Lag        int64
	TimeLagMs  int64 `json:"time_lag_ms"`
	Members    []struct{ Assignment map[string][]int32 }
	Partitions []struct{ Lag int64 }
}

func (c cli) describeGroup(name string) (group groupDescription) {
	c.Helper()
	c.decode(&group, "group", "describe", name)
	return group
}

func TestLagInRecordsAndTime(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "3"), uniqueName()
	c.store(topic, 0, "abcd")
	c.store(topic, 1, "ef")
	c.run("group", "seek", group, "--topic", topic, "--partition", "0", "--to", "1")

	oldest := time.Date(2024, 3, 2, 0, 0, 0, 0, time.UTC)
	least := time.Since(oldest).Milliseconds()
	described := c.describeGroup(group)
	if most := time.Since(oldest).Milliseconds(); described.TimeLagMs < least || described.TimeLagMs > most {
		t.Errorf("time lag = %d ms, want %d to %d", described.TimeLagMs, least, most)
	}
	c.equal(fmt.Sprint(described.Lag, described.Partitions), "5 [{3} {2} {0}]")

	c.run("topic", "trim", topic, "--partition", "0", "--before", "3")
	c.equal(c.describeGroup(group).Lag, int64(3))
	c.consumes("d e f", topic, "--group", group, "--until", "end")
	c.equal(slices.ContainsFunc(strings.Split(c.run("group", "list"), "\n"), func(line string) bool {
		return strings.Join(strings.Fields(line), " ") == group+" classic Empty 0 0 0s"
	}), true)
}

func TestSeek(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "2"), uniqueName()
	c.store(topic, 0, "ace")
	c.store(topic, 1, "b")
	c.fails("does not exist", "group", "seek", group, "--to", "start")
	c.consumes("a b c e", topic, "--group", group, "--until", "end")
	c.contains(c.run("group", "seek", group, "--to", "start", "--dry-run", "--format", "json"), `"partition":0,"old_offset":3,"new_offset":0`)
	c.equal(c.describeGroup(group).Lag, int64(0))
	for to, want := range map[string]string{"start": "a b c e", "2": "e", "2024-03-02": "b c e", "end": ""} {
		c.run("group", "seek", group, "--to", to)
		c.consumes(want, topic, "--group", group, "--until", "end")
	}
}

func TestActiveGroup(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "2"), uniqueName()+"\x1b[2J"
	c.store(topic, 0, "a")
	member := c.start("consume", topic, "--group", group)
	member.expectLine("a")

	described := c.describeGroup(group)
	c.equal(fmt.Sprint(described.State, described.Members), "Stable[{map["+topic+":[0 1]]}]")
	for _, text := range []string{c.run("group", "describe", group), c.run("group", "list")} {
		c.contains(text, `\x1b[2J`)
		c.equal(strings.Contains(text, "\x1b"), false)
	}
	c.fails("has active members", "group", "seek", group, "--to", "start", "--topic", topic)
	c.fails("has active members", "group", "delete", group)

	c.check(member.cmd.Process.Signal(os.Interrupt))
	member.exits(0)
	c.contains(c.run("group", "delete", group), "Deleted group")
	c.fails("does not exist", "group", "describe", group)
}

func TestASecondMemberRepeatsNothing(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "2"), uniqueName()
	c.store(topic, 0, "a")
	c.store(topic, 1, "a")
	first := c.start("consume", topic, "--group", group)
	first.expectLine("a")
	first.expectLine("a")
	c.consumes("", topic, "--group", group, "--until", "end")
	for partition := range int32(2) {
		c.store(topic, partition, "b")
		first.expectLine("b")
	}
}
