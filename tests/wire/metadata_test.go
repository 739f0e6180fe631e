package wire

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The authorized operations that a broker without ACLs reports.
var (
	operationsNotAsked = int32(math.MinInt32)
	topicOperations    = operations(kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate,
		kmsg.ACLOperationDelete, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
	clusterOperations = operations(kmsg.ACLOperationCreate, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe,
		kmsg.ACLOperationClusterAction, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
		kmsg.ACLOperationIdempotentWrite)
	groupOperations = operations(kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs)
)

func operations(allowed ...kmsg.ACLOperation) (bits int32) {
	for _, operation := range allowed {
		bits |= 1 << operation
	}
	return bits
}

var invalidTopicNames = []string{"", ".", "..", "a b", "a/b", "../up", "é", "nul\x00", strings.Repeat("x", 250)}

func topicNames(response *kmsg.MetadataResponse) []string {
	var names []string
	for _, topic := range response.Topics {
		names = append(names, *topic.Topic)
	}
	return names
}

func TestMetadataDescribesBrokersAndPartitions(t *testing.T) {
	eachVersion(t, kmsg.Metadata, func(t *testing.T, version int16) {
		partitions, ids := newTopic(t, 3), brokerIDs(t)
		response := metadata(t, metadataRequest(version, partitions[0].topic))
		mustSucceed(t, "metadata", response.ErrorCode)
		equal(t, "brokers", len(response.Brokers), len(ids))
		for _, broker := range response.Brokers {
			dial(t, hostPort(broker.Host, broker.Port)).wantUsable(t)
			equal(t, "rack", broker.Rack, nil)
		}
		if version >= 1 && !slices.Contains(ids, response.ControllerID) {
			t.Errorf("controller %d is not among the brokers %v", response.ControllerID, ids)
		}
		if version >= 2 && (response.ClusterID == nil || *response.ClusterID == "") {
			t.Error("the cluster has no id")
		}
		equal(t, "cluster operations", response.AuthorizedOperations, operationsNotAsked)

		topic := only(t, response.Topics)
		mustSucceed(t, "the topic", topic.ErrorCode)
		equal(t, "name", topic.Topic, &partitions[0].topic)
		equal(t, "has an id", topic.TopicID != [16]byte{}, version >= 10)
		equal(t, "internal", topic.IsInternal, false)
		equal(t, "topic operations", topic.AuthorizedOperations, operationsNotAsked)
		var indexes []int32
		for _, p := range topic.Partitions {
			indexes = append(indexes, p.Partition)
			mustSucceed(t, "a partition", p.ErrorCode)
			equal(t, "replicas", len(p.Replicas), int(replicationFactor(t)))
			equal(t, "the leader is a replica", slices.Contains(p.Replicas, p.Leader), true)
			equal(t, "in-sync replicas", slices.Sorted(slices.Values(p.ISR)), slices.Sorted(slices.Values(p.Replicas)))
			equal(t, "offline replicas", len(p.OfflineReplicas), 0)
			equal(t, "has a leader epoch", p.LeaderEpoch >= 0, version >= 7)
		}
		slices.Sort(indexes)
		equal(t, "partitions", indexes, []int32{0, 1, 2})
	})
}

func TestMetadataTellsAllTopicsFromNone(t *testing.T) {
	eachVersion(t, kmsg.Metadata, func(t *testing.T, version int16) {
		p, request := newPartition(t), metadataRequest(version)
		if version >= 1 {
			equal(t, "topics for an empty list", topicNames(metadata(t, request)), nil)
			request.Topics = nil
		}
		equal(t, "all topics include the new one", slices.Contains(topicNames(metadata(t, request)), p.topic), true)
	})
}

func TestMetadataAnswersOnceForARepeatedName(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	equal(t, "topics", topicNames(metadata(t, metadataRequest(12, p.topic, p.topic))), []string{p.topic})
}

func TestMetadataReportsAuthorizedOperations(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	for version := int16(8); version <= newest(kmsg.Metadata); version++ {
		request := metadataRequest(version, p.topic)
		request.IncludeClusterAuthorizedOperations, request.IncludeTopicAuthorizedOperations = true, true
		response := metadata(t, request)
		equal(t, "topic operations", only(t, response.Topics).AuthorizedOperations, topicOperations)
		equal(t, "cluster operations", response.AuthorizedOperations, since(version, 11, operationsNotAsked, clusterOperations))
	}
}

func TestMetadataFindsTopicsByID(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	for _, version := range []int16{12, 13} {
		request := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{TopicID: p.topicID}}}
		topic := only(t, metadata(t, request).Topics)
		wantCode(t, "a known id", topic.ErrorCode, nil)
		equal(t, "name", topic.Topic, &p.topic)
		equal(t, "partitions", len(topic.Partitions), 1)

		request.Topics[0].TopicID, request.AllowAutoTopicCreation = randomID(), true
		topic = only(t, metadata(t, request).Topics)
		wantCode(t, "an unknown id", topic.ErrorCode, kerr.UnknownTopicID)
		equal(t, "name", topic.Topic, nil)
		equal(t, "id", topic.TopicID, request.Topics[0].TopicID)
	}
	for _, version := range []int16{10, 11} {
		request := &kmsg.MetadataRequest{Version: version, Topics: []kmsg.MetadataRequestTopic{{TopicID: p.topicID}}}
		wantCode(t, "an id before v12", only(t, metadata(t, request).Topics).ErrorCode, kerr.InvalidRequest)
	}
}

func TestMetadataCreatesNothingUnlessAllowed(t *testing.T) {
	t.Parallel()
	name := uniqueName(t)
	for version := int16(4); version <= newest(kmsg.Metadata); version++ {
		response := metadata(t, metadataRequest(version, name))
		topic := only(t, response.Topics)
		wantCode(t, "a missing topic", topic.ErrorCode, kerr.UnknownTopicOrPartition)
		equal(t, "name", topic.Topic, &name)
		equal(t, "partitions", len(topic.Partitions), 0)
		equal(t, "the cluster has an id", response.ClusterID != nil, true)
	}
	settle(t)
	wantCode(t, "the topic afterwards", describeTopic(t, name).ErrorCode, kerr.UnknownTopicOrPartition)
}

func TestMetadataCreatesAMissingTopic(t *testing.T) {
	eachVersion(t, kmsg.Metadata, func(t *testing.T, version int16) {
		name := uniqueName(t)
		deleteAfterTest(t, name)
		request := metadataRequest(version, name)
		request.AllowAutoTopicCreation = true // implied before v4
		if code := only(t, metadata(t, request).Topics).ErrorCode; code != 0 {
			wantCode(t, "while the topic is being created", code, kerr.UnknownTopicOrPartition)
		}
		p := awaitTopic(t, name, 1)[0]
		p.append(t, values("first"))
		p.wantValues(t, "first")
	})
}

func TestMetadataRefusesInvalidNames(t *testing.T) {
	t.Parallel()
	for _, name := range invalidTopicNames {
		for _, create := range []bool{false, true} {
			request := metadataRequest(9, name)
			request.AllowAutoTopicCreation = create
			wantCode(t, show(name), only(t, metadata(t, request).Topics).ErrorCode, kerr.InvalidTopicException)
		}
	}
}

func TestDescribeClusterAgreesWithMetadata(t *testing.T) {
	eachVersion(t, kmsg.DescribeCluster, func(t *testing.T, version int16) {
		request := &kmsg.DescribeClusterRequest{Version: version, EndpointType: 1, IncludeFencedBrokers: true}
		response := call[*kmsg.DescribeClusterResponse](t, seed(t), request)
		mustSucceed(t, "describe the cluster", response.ErrorCode)
		equal(t, "cluster id", &response.ClusterID, metadata(t, metadataRequest(2)).ClusterID)
		equal(t, "endpoint type", response.EndpointType, 1)
		equal(t, "operations", response.ClusterAuthorizedOperations, operationsNotAsked)
		addrs := map[int32]string{}
		for _, broker := range response.Brokers {
			addrs[broker.NodeID] = hostPort(broker.Host, broker.Port)
			equal(t, "rack", broker.Rack, nil)
			equal(t, "fenced", broker.IsFenced, false)
		}
		equal(t, "brokers", addrs, brokers(t))
		equal(t, "the controller is a broker", addrs[response.ControllerID] != "", true)

		request.IncludeClusterAuthorizedOperations = true
		response = call[*kmsg.DescribeClusterResponse](t, seed(t), request)
		equal(t, "operations", response.ClusterAuthorizedOperations, clusterOperations)
	})
}

func TestDescribeClusterRefusesOtherEndpointTypes(t *testing.T) {
	t.Parallel()
	for endpoint, want := range map[int8]*kerr.Error{0: kerr.UnsupportedEndpointType, 2: kerr.MismatchedEndpointType, 9: kerr.UnsupportedEndpointType} {
		response := call[*kmsg.DescribeClusterResponse](t, seed(t), &kmsg.DescribeClusterRequest{Version: 1, EndpointType: endpoint})
		wantCode(t, "endpoint type "+show(endpoint), response.ErrorCode, want)
		wantMessage(t, response.ErrorMessage)
	}
}
