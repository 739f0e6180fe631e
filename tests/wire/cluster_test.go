package wire

import (
	"crypto/rand"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// partition is one partition of a test's topic, and where to reach its leader.
type partition struct {
	topic    string
	topicID  [16]byte
	index    int32
	leader   string
	leaderID int32
	epoch    int32
}

// withIndex and inUnknownTopic address the same broker about a partition that
// does not exist.
func (p partition) withIndex(index int32) partition {
	p.index = index
	return p
}

func (p partition) inUnknownTopic() partition {
	p.topic += "-unknown"
	p.topicID = randomID()
	return p
}

func randomID() (id [16]byte) {
	_, _ = rand.Read(id[:]) // never fails
	return id
}

func hostPort(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func metadataRequest(version int16, topics ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{}}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request
}

func metadata(t *testing.T, request *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	t.Helper()
	return call[*kmsg.MetadataResponse](t, seed(t), request)
}

func describeTopic(t *testing.T, name string) kmsg.MetadataResponseTopic {
	t.Helper()
	return only(t, metadata(t, metadataRequest(newest(kmsg.Metadata), name)).Topics)
}

// brokers returns the address of every broker by its id.
func brokers(t *testing.T) map[int32]string {
	t.Helper()
	addrs := map[int32]string{}
	for _, broker := range metadata(t, metadataRequest(newest(kmsg.Metadata))).Brokers {
		addrs[broker.NodeID] = hostPort(broker.Host, broker.Port)
	}
	return addrs
}

func brokerIDs(t *testing.T) []int32 {
	t.Helper()
	return slices.Sorted(maps.Keys(brokers(t)))
}

func replicationFactor(t *testing.T) int16 {
	t.Helper()
	return int16(min(3, len(brokers(t))))
}

// topicSpec describes a topic to create, with configs written as name=value.
func topicSpec(t *testing.T, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	t.Helper()
	spec := kmsg.CreateTopicsRequestTopic{Topic: uniqueName(t), NumPartitions: partitions, ReplicationFactor: replicationFactor(t)}
	for _, config := range configs {
		name, value := splitConfig(config)
		spec.Configs = append(spec.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return spec
}

// splitConfig reads name=value. A bare name has a null value.
func splitConfig(config string) (string, *string) {
	name, value, hasValue := strings.Cut(config, "=")
	if !hasValue {
		return name, nil
	}
	return name, &value
}

func createRequest(version int16, specs ...kmsg.CreateTopicsRequestTopic) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: version, Topics: specs, TimeoutMillis: foreverMs}
}

// createTopics sends the request, and deletes what it made when the test ends.
func createTopics(t *testing.T, request *kmsg.CreateTopicsRequest) []kmsg.CreateTopicsResponseTopic {
	t.Helper()
	results := call[*kmsg.CreateTopicsResponse](t, seed(t), request).Topics
	for _, result := range results {
		if result.ErrorCode == 0 && !request.ValidateOnly {
			deleteAfterTest(t, result.Topic)
		}
	}
	return results
}

func deleteAfterTest(t *testing.T, topic string) {
	t.Cleanup(func() { deleteTopics(t, newest(kmsg.DeleteTopics), topic) })
}

func deleteTopics(t *testing.T, version int16, names ...string) []kmsg.DeleteTopicsResponseTopic {
	t.Helper()
	request := &kmsg.DeleteTopicsRequest{Version: version, TopicNames: names, TimeoutMillis: foreverMs}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	return call[*kmsg.DeleteTopicsResponse](t, seed(t), request).Topics
}

// newTopic creates a topic, and returns its partitions once they can be used.
func newTopic(t *testing.T, partitions int32, configs ...string) []partition {
	t.Helper()
	return newTopicFrom(t, topicSpec(t, partitions, configs...))
}

func newTopicFrom(t *testing.T, spec kmsg.CreateTopicsRequestTopic) []partition {
	t.Helper()
	result := only(t, createTopics(t, createRequest(newest(kmsg.CreateTopics), spec)))
	if result.ErrorCode != 0 {
		t.Fatalf("create a topic: %s: %s", codeName(result.ErrorCode), show(result.ErrorMessage))
	}
	return awaitTopic(t, spec.Topic, int(result.NumPartitions))
}

// newPartition creates a topic with one partition.
func newPartition(t *testing.T, configs ...string) partition {
	t.Helper()
	return newTopic(t, 1, configs...)[0]
}

// newNeighbours returns partitions of one new topic that have the same leader,
// so that one request can name them all.
func newNeighbours(t *testing.T, count int) []partition {
	t.Helper()
	byLeader := map[string][]partition{}
	for _, p := range newTopic(t, int32((count-1)*len(brokers(t))+1)) {
		byLeader[p.leader] = append(byLeader[p.leader], p)
	}
	return slices.MaxFunc(slices.Collect(maps.Values(byLeader)), func(a, b []partition) int { return len(a) - len(b) })[:count]
}

// awaitTopic waits until every broker knows the topic and every leader serves
// it. Kafka acknowledges a change before its brokers have applied it.
func awaitTopic(t *testing.T, name string, count int) []partition {
	t.Helper()
	awaitPartitionCount(t, name, count)
	addrs, topic := brokers(t), describeTopic(t, name)
	partitions := make([]partition, count)
	for _, p := range topic.Partitions {
		found := partition{name, topic.TopicID, p.Partition, addrs[p.Leader], p.Leader, p.LeaderEpoch}
		eventually(t, "the new partition's leader", codeName(0), func() string {
			return codeName(found.listOffset(t, newest(kmsg.ListOffsets), latest).ErrorCode)
		})
		partitions[p.Partition] = found
	}
	return partitions
}

// awaitPartitionCount with a count of 0 waits until a topic is gone.
func awaitPartitionCount(t *testing.T, name string, count int) {
	t.Helper()
	for _, addr := range brokers(t) {
		eventually(t, "partitions, and those in sync under their preferred leader", [2]int{count, count}, func() [2]int {
			response := call[*kmsg.MetadataResponse](t, addr, metadataRequest(newest(kmsg.Metadata), name))
			partitions, settled := only(t, response.Topics).Partitions, 0
			for _, p := range partitions {
				// Any other leader, who won while the preferred one was slow, would hand over amid the test.
				if p.Leader == p.Replicas[0] && len(p.ISR) == len(p.Replicas) {
					settled++
				}
			}
			return [2]int{len(partitions), settled}
		})
	}
}

// settle returns once every broker has applied all earlier changes to topics and
// configs, so that a test can tell that a change was not made.
func settle(t *testing.T) {
	t.Helper()
	newPartition(t)
}

// recreate deletes a topic of one partition and makes another under its name, on
// the same broker.
func recreate(t *testing.T, old partition) partition {
	t.Helper()
	mustSucceed(t, "delete the topic", only(t, deleteTopics(t, 6, old.topic)).ErrorCode)
	awaitPartitionCount(t, old.topic, 0)
	return newTopicFrom(t, assignedSpec(old.topic, []int32{old.leaderID}))[0]
}

// assignedSpec describes a topic by the replicas of each of its partitions.
func assignedSpec(name string, replicas ...[]int32) kmsg.CreateTopicsRequestTopic {
	spec := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for index, ids := range replicas {
		spec.ReplicaAssignment = append(spec.ReplicaAssignment,
			kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(index), Replicas: ids})
	}
	return spec
}
