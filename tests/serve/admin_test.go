package serve_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These are the admin APIs' own limits and guards. What they share with Kafka is in tests/wire.

func TestAdminRequestsCannotAskForHugeReplies(t *testing.T) {
	t.Parallel()
	addr := serve(t, anyPorts).addr()
	create := kmsg.NewPtrCreateTopicsRequest()
	for i := range 10_001 {
		create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{Topic: strconv.Itoa(i), NumPartitions: 1, ReplicationFactor: 1})
	}
	equal(t, "the code for too many topics", ask[*kmsg.CreateTopicsResponse](t, addr, create).Topics[0].ErrorCode, kerr.PolicyViolation.Code)
	equal(t, "the count of topics", len(metadata(t, addr).Topics), 0)

	broker := []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}}
	answers := ask[*kmsg.DescribeConfigsResponse](t, addr, &kmsg.DescribeConfigsRequest{Resources: slices.Repeat(broker, 102)}).Resources
	equal(t, "the code for the 100th repeat", answers[100].ErrorCode, 0)
	equal(t, "the code for the 101st repeat", answers[101].ErrorCode, kerr.InvalidRequest.Code)
}

func TestConcurrentAppendsAreAllKept(t *testing.T) {
	t.Parallel()
	const name, writers = "leader.replication.throttled.replicas", 16
	addr := serve(t, anyPorts).addr()
	must(t, produce(t, addr, "shared", "x"))
	var running sync.WaitGroup
	for i := range writers {
		client := admin(t, addr)
		running.Go(func() {
			change := kadm.AlterConfig{Op: kadm.AppendConfig, Name: name, Value: new(fmt.Sprintf("%d:1", i))}
			if responses, err := client.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{change}, "shared"); err != nil || responses[0].Err != nil {
				t.Errorf("append %d: %v, %v", i, responses, err)
			}
		})
	}
	running.Wait()
	equal(t, "the count of items", strings.Count(described(t, addr, kmsg.ConfigResourceTypeTopic, "shared")[name], ":"), writers)
}

func TestTheOffsetsTopicCannotGrow(t *testing.T) {
	t.Parallel()
	addr := serve(t, anyPorts, "--set", "offsets.topic.num.partitions=2").addr()
	client := admin(t, addr)
	must(t, client.FindGroupCoordinators(t.Context(), "readers").Error())
	grown, err := client.UpdatePartitions(t.Context(), 3, "__consumer_offsets")
	must(t, err)
	equal[error](t, "the outcome of growing it", grown["__consumer_offsets"].Err, kerr.InvalidRequest)
	equal(t, "its partition count", len(metadata(t, addr).Topics[0].Partitions), 2)
}
