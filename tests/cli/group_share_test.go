package cli_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestShareGroup(t *testing.T) {
	c := newCLI(t)
	topic, group := c.newTopic("-p", "1"), uniqueName()
	c.store(topic, 0, "abcde")
	c.run("group", "seek", group, "--share", "--topic", topic, "--to", "1")
	c.equal(c.describeGroup(group).Lag, int64(4))

	// The member finishes all but the first of its records.
	member := c.kafka(kgo.ShareGroup(group), kgo.ConsumeTopics(topic))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	fetches := member.PollFetches(ctx)
	c.check(fetches.Err())
	c.equal(fetches.NumRecords(), 4)
	for _, record := range fetches.Records()[1:] {
		record.Ack(kgo.AckAccept)
	}
	c.check(member.FlushAcks(ctx))
	described := c.describeGroup(group)
	c.equal(fmt.Sprint(described.State, described.Members, described.Lag), "Stable[{map["+topic+":[0]]}] 1")
	c.contains(strings.Join(strings.Fields(c.run("group", "describe", group)), " "), "Type share", "START END LAG", topic+" 0 1 5 1")
	c.contains(strings.Join(strings.Fields(c.run("group", "list")), " "), group+" share Stable 1 1")
	c.fails("has active members", "group", "seek", group, "--to", "start")
	c.fails("has active members", "group", "delete", group)

	member.Close()
	c.contains(c.run("group", "seek", group, "--to", "start", "--format", "json"), `"old_offset":1,"new_offset":0`)
	c.equal(c.describeGroup(group).Lag, int64(5))
	c.run("group", "delete", group)
	c.run("group", "seek", group, "--topic", topic, "--to", "start")
	c.fails("not a share group", "group", "seek", group, "--share", "--topic", topic, "--to", "end")
}
