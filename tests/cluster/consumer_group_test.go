//go:build faults

package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestConsumerGroupOutlivesItsCoordinator(t *testing.T) {
	const name = "assigned-by-brokers"
	c := startCluster(t, 3, options{settings: map[string]string{
		"group.consumer.heartbeat.interval.ms": "200", "group.consumer.min.heartbeat.interval.ms": "200",
	}})
	w := c.startWorkload()
	admin := kadm.NewClient(c.client())
	var lost atomic.Int32
	join := func() {
		c.client(kgo.ConsumerGroup(name), kgo.ConsumeTopics(topic), kgo.ServerSideBalancer(),
			kgo.OnPartitionsLost(func(context.Context, *kgo.Client, map[string][]int32) { lost.Add(1) }))
	}
	awaitStable := func(size int) (coordinator int32, state string) {
		await(t, "a stable group", func() error {
			groups, err := admin.DescribeConsumerGroups(c.context(askTimeout), name)
			g := groups[name]
			coordinator, state = g.Coordinator.NodeID, fmt.Sprint(g.Epoch)
			for _, m := range g.Members {
				state += fmt.Sprint(" ", m.MemberID, m.Assignment.Sorted())
				err = errors.Join(err, unless(len(m.Assignment[topic]) == partitions/size, "%+v", m))
			}
			return errors.Join(err, unless(g.State == "Stable" && len(g.Members) == size, "%+v", g))
		})
		return coordinator, state
	}
	join()
	for size := 1; size < 3; size++ {
		coordinator, before := awaitStable(size)
		c.awaitPartitions("all replicas in sync", func(_ string, p placement) bool { return len(p.ISR) == 3 })
		c.kill(coordinator)
		if successor, after := awaitStable(size); successor == coordinator || after != before {
			t.Errorf("the group was %s on broker %d, and is %s on broker %d", before, coordinator, after, successor)
		}
		join()
		awaitStable(size + 1)
		c.start(coordinator)
	}
	if lost.Load() > 0 {
		t.Errorf("members lost their partitions %d times", lost.Load())
	}
	w.finish()
}
