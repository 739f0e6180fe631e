//go:build clients

package clients

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/harness"
)

// withConsumerProtocol returns a driver whose consumers have group.protocol=consumer.
func withConsumerProtocol(name string) consumer {
	d := drivers[slices.IndexFunc(drivers, func(d driver) bool { return d.name == name })]
	return consumer{name + "-848", d.codecs, func(t *testing.T, addr, group string, topics ...string) *member {
		t.Helper()
		return d.consume(t, addr, request{Group: group, Topics: topics, Configs: map[string]string{"group.protocol": "consumer"}})
	}}
}

func serverAssignedConsumers() []consumer {
	return []consumer{withConsumerProtocol("java"), withConsumerProtocol("confluent-kafka")}
}

func (w *witness) awaitGroup(group, want string) {
	w.t.Helper()
	eventually(w.t, func() error {
		listed, err := w.admin.ListGroups(w.t.Context())
		check(w.t, err)
		return differs("the group", listed[group].GroupType+" "+listed[group].State, want)
	})
}

// Each client, on the classic protocol, is joined by a consumer of the new one, which subscribes
// by a regular expression and then leaves.
func TestGroupMigratesWhileItReads(t *testing.T) {
	t.Parallel()
	for _, classic := range allConsumers() {
		t.Run(classic.name, func(t *testing.T) {
			t.Parallel()
			w := newWitness(t, shared.Addr(t))
			topic, group := w.createTopic(4), uniqueName(t)
			allCommitted := func() error { return w.allCommitted(group, topic) }
			old := classic.join(t, w.addr, group, topic)
			old.expectRecords(w.write(topic, "classic", 40))
			eventually(t, allCommitted)

			modern := withConsumerProtocol("confluent-kafka")
			if classic.name == "java" {
				modern = withConsumerProtocol("java")
			}
			young := modern.join(t, w.addr, group, "^"+topic[:len(topic)-1]+".")
			ofYoung, ofOld := young.awaitAssigned(2), old.awaitAssigned(2)
			w.awaitGroup(group, "consumer Stable")
			written := w.write(topic, "mixed", 40)
			old.expectRecords(inPartitions(written, ofOld))
			young.expectRecords(inPartitions(written, ofYoung))
			eventually(t, allCommitted)

			young.leave()
			old.awaitAssigned(4)
			w.awaitGroup(group, "classic Stable")
			old.expectRecords(w.write(topic, "classic again", 40))
			old.leave()
			check(t, allCommitted())
		})
	}
}

func TestKafkaReadsAConsumerGroupAndItsRecords(t *testing.T) {
	t.Parallel()
	w := newWitness(t, startOwnBroker(t).Addr)
	topic, group := w.createTopic(2), "readers"
	ann := &kmsg.ConsumerGroupHeartbeatRequest{
		Group: group, MemberID: "ann", InstanceID: new("a"), RackID: new("north"), ServerAssignor: new("range"), RebalanceTimeoutMillis: 600_000,
		SubscribedTopicRegex: new(topic + ".*"), Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
	beat := func() {
		resp, err := ann.RequestWith(t.Context(), w.client)
		check(t, err)
		check(t, kerr.ErrorForCode(resp.ErrorCode))
		ann.MemberEpoch, ann.Topics = resp.MemberEpoch, nil
	}
	beat()
	commit := &kmsg.OffsetCommitRequest{Group: group, MemberID: "ann", Generation: ann.MemberEpoch, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: topic, TopicID: w.topicID(topic), Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: 1, Offset: 42}}},
	}}
	_, err := commit.RequestWith(t.Context(), w.client)
	check(t, err)
	classic, err := kgo.NewClient(kgo.SeedBrokers(w.addr), kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.Balancers(kgo.RangeBalancer()))
	check(t, err)
	defer classic.Close()
	eventually(t, func() error {
		beat()
		described, err := w.admin.DescribeConsumerGroups(t.Context(), group)
		check(t, err)
		return differs("the group's state", described[group].State, "Reconciling")
	})
	beat() // the target may be newer than the last one
	members := w.tool("kafka-consumer-groups --describe --group %s --members --verbose", group)
	requireLine(t, members, `readers\s+ann\s+a\s+/127.0.0.1\s+kgo\s+2\s+2\s+`+topic+`:0,1\s+3\s+`+topic+`:0\s+true`)
	ann.MemberEpoch = -1
	beat()

	records := w.groupRecords()
	for _, want := range []string{
		`ConsumerGroupMetadataKey {"groupId":"readers"} {"epoch":2,"metadataHash":…}`,
		`ConsumerGroupMemberMetadataKey {"groupId":"readers","memberId":"ann"} {"instanceId":"a","rackId":"north","clientId":"kgo","clientHost":"/127.0.0.1",` +
			`"subscribedTopicNames":[],"subscribedTopicRegex":"` + topic + `.*","rebalanceTimeoutMs":600000,"serverAssignor":"range"}`,
		`ConsumerGroupMemberMetadataKey …"classicMemberMetadata":{"sessionTimeoutMs":45000,"supportedProtocols":[{"name":"range","metadata":"…"}]}}`,
		`ConsumerGroupRegularExpressionKey {"groupId":"readers","regularExpression":"` + topic + `.*"} {"topics":["` + topic + `"],"version":0,"timestamp":1…}`,
		`ConsumerGroupTargetAssignmentMetadataKey {"groupId":"readers"} {"assignmentEpoch":3,"assignmentTimestamp":1…}`,
		`ConsumerGroupTargetAssignmentMemberKey {"groupId":"readers","memberId":"ann"} {"topicPartitions":[{"topicId":"…","partitions":[0,1]}]}`,
		`ConsumerGroupCurrentMemberAssignmentKey {"groupId":"readers","memberId":"ann"} {"memberEpoch":2,"previousMemberEpoch":2,"state":1,` +
			`"assignedPartitions":[{"topicId":"…","partitions":[0],"assignmentEpochs":[2]}],` +
			`"partitionsPendingRevocation":[{"topicId":"…","partitions":[1],"assignmentEpochs":[2]}]}`,
		`ConsumerGroupMetadataKey {"groupId":"readers"} null`,
		`GroupMetadataKey {"group":"readers"} {"protocolType":"consumer","generation":3,"protocol":"range",…`,
		`{"key":{"type":1,"data":{"group":"readers","topic":"` + topic + `","partition":1}},"value":{"version":4,"data":{"offset":42,…`,
	} {
		requireLine(t, records, "^"+strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".+")+"$")
	}
}

// groupRecords returns __consumer_offsets as java/GroupRecords.java prints it.
func (w *witness) groupRecords() []string {
	w.t.Helper()
	var input strings.Builder
	for _, r := range w.read("__consumer_offsets") {
		fmt.Fprintf(&input, "%x %x\n", r.Key, r.Value)
	}
	classpath, err := compileJava()
	check(w.t, err)
	return output(w.t, harness.Command(w.t.Context(), "java", quickJVM, "-cp", classpath, "GroupRecords"), input.String())
}

func (w *witness) topicID(topic string) [16]byte {
	w.t.Helper()
	topics, err := w.admin.ListTopics(w.t.Context(), topic)
	check(w.t, err)
	return topics[topic].ID
}
