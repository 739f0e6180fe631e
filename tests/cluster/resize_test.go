//go:build faults

package cluster

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOneBrokerToThreeToFiveAndBack(t *testing.T) {
	c := startCluster(t, 1, options{})
	w := c.startWorkload()

	c.join()
	c.join()
	c.awaitVoters(3)
	c.awaitPartitions("the offsets to get three replicas, and the topic to stay", func(name string, p placement) bool {
		return len(p.ISR) == map[string]int{offsetsTopic: 3, topic: 1}[name]
	})
	c.raiseToThreeReplicas()
	c.kill(1)
	w.awaitProgress()
	c.start(1)

	c.join()
	c.change("rebalance")
	c.awaitSpread()
	c.setClusterDefault("auto.partition.rebalance.enable", "true")
	c.join()
	c.awaitSpread()
	c.awaitVoters(5)
	w.awaitProgress()

	// The broker that all began with leaves while it runs.
	c.change("decommission", "1")
	must(t, c.node(1).AwaitExit())
	c.setAbsent(1, true)
	c.awaitSpread()
	w.awaitProgress()

	c.kill(4)
	c.change("decommission", "4")
	c.awaitSpread()
	c.awaitVoters(3)

	c.kill(2)
	c.awaitFailover()
	w.awaitProgress()
	c.start(2)
	w.finish()
}

// awaitSpread waits until the brokers present, and no others, hold all replicas, and each leads a partition.
func (c *cluster) awaitSpread() {
	c.t.Helper()
	present := c.present()
	c.awaitMetadata(fmt.Sprint("the partitions to spread over ", present), func(metadata *kmsg.MetadataResponse) error {
		leaders := map[int32]bool{}
		for _, described := range metadata.Topics {
			for _, p := range described.Partitions {
				if len(p.Replicas) != 3 || len(without(p.Replicas, present...)) > 0 {
					return fmt.Errorf("%s %+v", *described.Topic, p)
				}
				leaders[p.Leader] = true
			}
		}
		return unless(!slices.ContainsFunc(present, func(id int32) bool { return !leaders[id] }), "the leaders are %v", leaders)
	})
	c.awaitMoves()
}
