package wire

import (
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const quorumTopic = "__cluster_metadata"

func describeQuorum(t *testing.T, version int16, topic string, index int32) (*kmsg.DescribeQuorumResponse, kmsg.DescribeQuorumResponseTopicPartition) {
	t.Helper()
	response := call[*kmsg.DescribeQuorumResponse](t, seed(t), &kmsg.DescribeQuorumRequest{
		Version: version, Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: index}}}},
	})
	mustSucceed(t, "the request", response.ErrorCode)
	equal(t, "topic", only(t, response.Topics).Topic, topic)
	return response, only(t, response.Topics[0].Partitions)
}

func TestDescribeQuorumFollowsTheMetadata(t *testing.T) {
	eachVersion(t, kmsg.DescribeQuorum, func(t *testing.T, version int16) {
		_, before := describeQuorum(t, version, quorumTopic, 0)
		began := time.Now().UnixMilli()
		settle(t)
		response, quorum := describeQuorum(t, version, quorumTopic, 0)
		mustSucceed(t, "the quorum", quorum.ErrorCode)
		equal(t, "the high watermark rose", quorum.HighWatermark > before.HighWatermark, true)
		equal(t, "has an epoch", quorum.LeaderEpoch > 0, true)
		equal(t, "nodes", len(response.Nodes), since(version, 2, len(quorum.CurrentVoters), 0))
		leader := only(t, slices.DeleteFunc(quorum.CurrentVoters, func(voter kmsg.DescribeQuorumResponseTopicPartitionReplicaState) bool {
			return voter.ReplicaID != quorum.LeaderID
		}))
		equal(t, "the leader has it all", leader.LogEndOffset >= quorum.HighWatermark, true)
		equal(t, "the leader's times are current", min(leader.LastFetchTimestamp, leader.LastCaughtUpTimestamp) >= began, version >= 1)
	})
}

func TestOnlyTheMetadataHasAQuorum(t *testing.T) {
	eachVersion(t, kmsg.DescribeQuorum, func(t *testing.T, version int16) {
		for topic, index := range map[string]int32{quorumTopic: 1, "other": 0} {
			_, quorum := describeQuorum(t, version, topic, index)
			wantCode(t, topic, quorum.ErrorCode, kerr.UnknownTopicOrPartition)
			equal(t, "partition", quorum.Partition, index)
		}
	})
}

func unregister(t *testing.T, id int32) *kmsg.UnregisterBrokerResponse {
	t.Helper()
	return call[*kmsg.UnregisterBrokerResponse](t, seed(t), &kmsg.UnregisterBrokerRequest{BrokerID: id})
}

func TestUnregisteringAnUnknownBroker(t *testing.T) {
	t.Parallel()
	response := unregister(t, unknownBroker)
	wantCode(t, "unregister", response.ErrorCode, kerr.BrokerIDNotRegistered)
	wantMessage(t, response.ErrorMessage)
}

func TestUnregisteringTheLastBroker(t *testing.T) {
	t.Parallel()
	useOwnBroker(t, nil)
	want := gentleUnregister.choose(t, kerr.InvalidRequest, nil)
	wantCode(t, "unregister", unregister(t, only(t, brokerIDs(t))).ErrorCode, want)
}

// versionFeature returns the feature that stands for the cluster's version, and its level.
func versionFeature(t *testing.T) (string, int16) {
	t.Helper()
	name := "metadata.version"
	if ownFeature.applies(t) {
		name = "sillage.version"
	}
	response := call[*kmsg.ApiVersionsResponse](t, seed(t), apiVersionsRequest(newest(kmsg.ApiVersions)))
	supported := only(t, slices.DeleteFunc(response.SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) bool { return f.Name != name }))
	level := only(t, slices.DeleteFunc(response.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool { return f.Name != name }))
	equal(t, "the level is one, and supported", level.MinVersionLevel == level.MaxVersionLevel &&
		supported.MinVersion <= level.MaxVersionLevel && level.MaxVersionLevel <= supported.MaxVersion, true)
	equal(t, "has an epoch", response.FinalizedFeaturesEpoch >= 0, true)
	return name, level.MaxVersionLevel
}

func TestUpdateFeatures(t *testing.T) {
	eachVersion(t, kmsg.UpdateFeatures, func(t *testing.T, version int16) {
		name, level := versionFeature(t)
		upgrade := func(name string, level int16) kmsg.UpdateFeaturesRequestFeatureUpdate {
			return kmsg.UpdateFeaturesRequestFeatureUpdate{Feature: name, MaxVersionLevel: level, UpgradeType: 1}
		}
		update := func(updates ...kmsg.UpdateFeaturesRequestFeatureUpdate) *kmsg.UpdateFeaturesResponse {
			return call[*kmsg.UpdateFeaturesResponse](t, seed(t), &kmsg.UpdateFeaturesRequest{Version: version, TimeoutMillis: foreverMs, FeatureUpdates: updates})
		}
		same := update(upgrade(name, level))
		mustSucceed(t, "the same level", same.ErrorCode)
		equal(t, "results", len(same.Results), since(version, 2, 0, 1))
		for what, response := range map[string]*kmsg.UpdateFeaturesResponse{
			"a level that is too high": update(upgrade(name, 1000)),
			"a lower level":            update(upgrade(name, level-1)),
			"an unknown feature":       update(upgrade(name, level), upgrade("no.such.version", 1)),
		} {
			wantCode(t, what, response.ErrorCode, kerr.InvalidUpdateVersion)
			wantMessage(t, response.ErrorMessage)
			equal(t, "results of a refusal", len(response.Results), 0)
		}
		_, after := versionFeature(t)
		equal(t, "level", after, level)
	})
}
