//go:build faults

package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/harness"
)

// join starts an empty broker with the next id.
func (c *cluster) join() {
	c.t.Helper()
	joined, err := c.brokers.Add()
	must(c.t, err)
	c.t.Logf("%s joined %d", clock(), joined.ID)
	c.setAbsent(joined.ID, false)
}

// run runs the broker binary as a command, which must succeed.
func (c *cluster) run(args ...string) string {
	c.t.Helper()
	c.t.Logf("%s broker %v", clock(), args)
	binary, err := harness.Binary()
	must(c.t, err)
	output, err := harness.Command(c.context(patience), binary, args...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("broker %v: %v\n%s", args, err, output)
	}
	return string(output)
}

// change runs a `broker cluster` command against the first broker present.
func (c *cluster) change(args ...string) {
	c.t.Helper()
	c.run(slices.Concat([]string{"cluster"}, args, []string{"--brokers", c.node(c.present()[0]).Addr})...)
}

func (c *cluster) setClusterDefault(name, value string) {
	c.t.Helper()
	responses, err := kadm.NewClient(c.client()).AlterBrokerConfigs(c.context(patience), []kadm.AlterConfig{{Name: name, Value: &value}})
	must(c.t, err)
	must(c.t, responses[0].Err)
}

func reassignment(partition int32, replicas []int32) kmsg.Request {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{
		{Partition: partition, Replicas: replicas},
	}}}
	return request
}

// reassign starts to move a partition of the workload's topic. Without replicas, it cancels the move.
func (c *cluster) reassign(partition int32, replicas ...int32) {
	c.t.Helper()
	c.t.Logf("%s reassign partition %d to %v", clock(), partition, replicas)
	response, err := ask[*kmsg.AlterPartitionAssignmentsResponse](c.node(c.present()[0]), reassignment(partition, replicas))
	must(c.t, err)
	must(c.t, kerr.ErrorForCode(response.ErrorCode))
	must(c.t, kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode))
}

func (c *cluster) moves() ([]kmsg.ListPartitionReassignmentsResponseTopic, error) {
	response, err := ask[*kmsg.ListPartitionReassignmentsResponse](c.node(c.present()[0]), kmsg.NewPtrListPartitionReassignmentsRequest())
	if err != nil {
		return nil, err
	}
	return response.Topics, kerr.ErrorForCode(response.ErrorCode)
}

func (c *cluster) awaitMoves() {
	c.t.Helper()
	await(c.t, "the moves to end", func() error {
		moves, err := c.moves()
		return errors.Join(err, unless(len(moves) == 0, "%+v", moves))
	})
}

func (c *cluster) awaitReplicas(partition int32, replicas []int32) {
	c.t.Helper()
	c.awaitMoves()
	c.awaitPartitions(fmt.Sprint("the replicas ", replicas), func(name string, p placement) bool {
		return name != topic || p.Partition != partition || slices.Equal(p.Replicas, replicas)
	})
}

// raiseToThreeReplicas spreads the workload's topic over the brokers 1 to 3.
func (c *cluster) raiseToThreeReplicas() {
	c.t.Helper()
	for p := range int32(partitions) {
		c.reassign(p, p%3+1, (p+1)%3+1, (p+2)%3+1)
	}
	c.awaitMoves()
	c.awaitPartitions("three replicas in sync", func(_ string, p placement) bool { return len(p.ISR) == 3 })
}
