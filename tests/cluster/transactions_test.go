//go:build faults

package cluster

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var transactionSettings = map[string]string{"transaction.state.log.num.partitions": "3"}

func (c *cluster) transactionCoordinator(id string) (node int32) {
	admin := kadm.NewClient(c.client())
	await(c.t, "the coordinator of "+id, func() error {
		found := admin.FindTxnCoordinators(c.context(askTimeout), id)[id]
		node = found.NodeID
		return found.Err
	})
	return node
}

func TestAnOpenTransactionOutlivesAKill(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c := startCluster(t, size, options{settings: transactionSettings})
			for _, n := range c.newCounters() {
				ctx := c.context(patience)
				producer, err := n.newProducer()
				must(t, err)
				defer producer.Close()
				must(t, n.write(ctx, producer, 0))
				c.kill(c.ids()...)
				c.start(c.ids()...)
				must(t, producer.EndTransaction(ctx, kgo.TryCommit))
				n.commits.Store(1)
				must(t, n.write(ctx, producer, 1))
				c.kill(c.ids()...)
				c.start(c.ids()...)
				c.checkCounters(n)
				must(t, unless(producer.EndTransaction(ctx, kgo.TryCommit) != nil, "%s committed after it was fenced", n.name))
			}
		})
	}
}

func TestTransactionsAreAtomicUnderFaults(t *testing.T) {
	for name, scenario := range map[string]struct {
		size  int
		fault func(c *cluster, coordinator int32, awaitProgress func())
	}{
		"killed-alone": {1, func(c *cluster, coordinator int32, _ func()) {
			c.kill(coordinator)
			c.start(coordinator)
		}},
		"killed-coordinator": {3, func(c *cluster, coordinator int32, awaitProgress func()) {
			c.kill(coordinator)
			awaitProgress()
			c.start(coordinator)
		}},
		"cut-off-coordinator": {3, func(c *cluster, coordinator int32, awaitProgress func()) {
			c.setCutOff(coordinator, true)
			awaitProgress()
			c.setCutOff(coordinator, false)
		}},
		"moves": {4, func(c *cluster, _ int32, _ func()) {
			for p, placed := range topicIn(c.awaitHealthy(), topic).Partitions[:2] {
				target := append(without(c.ids(), placed.Replicas...), placed.Replicas[1:]...)
				c.reassign(int32(p), target...)
				c.awaitReplicas(int32(p), target)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, scenario.size, options{settings: transactionSettings})
			counters := c.newCounters()
			ctx, stop := context.WithCancel(t.Context())
			var counting sync.WaitGroup
			defer counting.Wait()
			defer stop()
			for _, n := range counters {
				counting.Go(func() {
					for ; ctx.Err() == nil; time.Sleep(pollInterval) {
						t.Logf("%s %s stopped: %v", clock(), n.name, n.count(ctx))
					}
				})
			}
			awaitProgress := func() {
				for _, n := range counters {
					goal := n.commits.Load() + 3
					await(t, n.name+" to commit", func() error { return unless(n.commits.Load() >= goal, "it is at %d", n.commits.Load()) })
				}
			}
			for _, n := range counters {
				awaitProgress()
				scenario.fault(c, c.transactionCoordinator(n.name), awaitProgress)
				c.awaitHealthy()
			}
			awaitProgress()
			stop()
			counting.Wait()
			c.checkCounters(counters...)
		})
	}
}

func TestACoordinatorWritesOnlyWithEnoughReplicasInSync(t *testing.T) {
	c := startCluster(t, 3, options{settings: map[string]string{"transaction.state.log.num.partitions": "1", "transaction.state.log.min.isr": "3"}})
	awaitInit := func(what string, succeeds bool) {
		await(t, what, func() error {
			request := &kmsg.InitProducerIDRequest{TransactionalID: new("id"), TransactionTimeoutMillis: 60_000, ProducerID: -1, ProducerEpoch: -1}
			answer, err := ask[*kmsg.InitProducerIDResponse](c.node(c.transactionCoordinator("id")), request)
			if err != nil {
				return err
			}
			refusal := kerr.ErrorForCode(answer.ErrorCode)
			return unless(succeeds && refusal == nil || !succeeds && kerr.IsRetriable(refusal), "the answer is %v", refusal)
		})
	}
	awaitInit("a write with three replicas", true)
	follower := without(c.ids(), c.transactionCoordinator("id"))[0]
	c.kill(follower)
	awaitInit("a retriable refusal with two", false)
	c.start(follower)
	awaitInit("a write with three again", true)
}
