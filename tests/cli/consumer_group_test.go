package cli_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAGroupOfBothProtocols(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "2"), uniqueName()
	c.store(topic, 0, "a")
	c.store(topic, 1, "a")
	modern, err := kgo.NewClient(kgo.SeedBrokers(c.addr), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.ServerSideBalancer(), kgo.DisableAutoCommit())
	c.check(err)
	defer modern.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c.check(modern.PollFetches(ctx).Err())
	classic := c.start("consume", topic, "--group", group)
	classic.expectLine("a")

	var described struct {
		Type, Assignor string
		Members        []struct {
			Protocol string
			Epoch    int32
			Target   map[string][]int32 `json:"target_assignment"`
		}
	}
	c.decode(&described, "group", "describe", group)
	c.equal(described.Type+" "+described.Assignor, "consumer uniform")
	byProtocol := map[string]string{}
	for _, m := range described.Members {
		byProtocol[m.Protocol] = fmt.Sprint(m.Epoch, len(m.Target[topic]))
	}
	c.equal(fmt.Sprint(byProtocol), "map[classic:3 1 consumer:3 1]")
	words := func(args ...string) string { return strings.Join(strings.Fields(c.run(args...)), " ") }
	c.contains(words("group", "describe", group), "PARTITIONS TARGET EPOCH PROTOCOL", " 1 1 3 classic", " 1 1 3 consumer")
	c.contains(words("group", "list"), group+" consumer Stable 2 ")
	c.fails("has active members", "group", "seek", group, "--to", "start", "--topic", topic)
	c.fails("has active members", "group", "delete", group)

	c.check(classic.cmd.Process.Signal(os.Interrupt))
	classic.exits(0)
	modern.Close()
	for c.describeGroup(group).State != "Empty" {
		c.check(ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
	c.run("group", "seek", group, "--to", "end")
	c.contains(words("group", "list"), group+" consumer Empty 0 0 0s")
	c.contains(c.run("group", "delete", group), "Deleted group")
}
