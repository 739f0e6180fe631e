package wire

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	unknownBroker     = 999
	preferredElection = 0
	uncleanElection   = 1
)

// useOwnCluster gives a top-level test three of our brokers.
func useOwnCluster(t *testing.T) *harness.Cluster {
	t.Helper()
	cluster, err := harness.StartCluster(3, harness.Options{Settings: harness.WireSettings()})
	must(t, err)
	ownBrokers.Store(t.Name(), cluster.Broker(1).Addr)
	t.Cleanup(func() {
		ownBrokers.Delete(t.Name())
		must(t, cluster.Close())
	})
	return cluster
}

func (p partition) reassignRequest(version int16, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		Version: version, TimeoutMillis: foreverMs, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
			Topic: p.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: p.index, Replicas: replicas}},
		}},
	}
}

func reassign(t *testing.T, request *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	t.Helper()
	response := call[*kmsg.AlterPartitionAssignmentsResponse](t, seed(t), request)
	mustSucceed(t, "the request", response.ErrorCode)
	return response
}

func TestReassignmentsAreJudgedOneByOne(t *testing.T) {
	eachVersion(t, kmsg.AlterPartitionAssignments, func(t *testing.T, version int16) {
		p := newPartition(t)
		current := replicasOf(t, p.topic)[0]
		cases := []struct {
			name     string
			p        partition
			replicas []int32
			want     *kerr.Error
		}{
			{"an unknown topic", p.inUnknownTopic(), current, kerr.UnknownTopicOrPartition},
			{"an unknown partition", p.withIndex(1), current, kerr.UnknownTopicOrPartition},
			{"a negative partition", p.withIndex(-1), current, kerr.UnknownTopicOrPartition},
			{"where it is", p, current, nil},
			{"a cancellation", p, nil, kerr.NoReassignmentInProgress},
			{"no replicas", p, []int32{}, kerr.InvalidReplicaAssignment},
			{"an unknown broker", p, []int32{unknownBroker}, kerr.InvalidReplicaAssignment},
			{"a broker twice", p, []int32{p.leaderID, p.leaderID}, kerr.InvalidReplicaAssignment},
		}
		request := p.reassignRequest(version, nil)
		request.Topics = nil
		for _, c := range cases {
			request.Topics = append(request.Topics, c.p.reassignRequest(version, c.replicas).Topics...)
		}
		answers := reassign(t, request).Topics
		equal(t, "answers", len(answers), len(cases))
		for i, answer := range answers {
			got := only(t, answer.Partitions)
			equal(t, "partition", []any{answer.Topic, got.Partition}, []any{cases[i].p.topic, cases[i].p.index})
			wantCode(t, cases[i].name, got.ErrorCode, cases[i].want)
			if cases[i].want != nil && cases[i].replicas != nil {
				wantMessage(t, got.ErrorMessage)
			}
		}
		equal(t, "replicas", replicasOf(t, p.topic)[0], current)
	})
}

func TestAReassignmentCanForbidAnotherReplicationFactor(t *testing.T) {
	t.Parallel()
	if !isKafka(t) {
		useOwnCluster(t)
	}
	ids := brokerIDs(t)
	p := newTopicFrom(t, assignedSpec(uniqueName(t), ids[:1]))[0]
	cases := map[*kerr.Error][]int32{nil: ids[:1], kerr.InvalidReplicaAssignment: {ids[0], unknownBroker}}
	if len(ids) > 1 {
		cases[kerr.InvalidReplicationFactor] = ids
	}
	for want, replicas := range cases {
		request := p.reassignRequest(1, replicas)
		request.AllowReplicationFactorChange = false
		response := reassign(t, request)
		wantCode(t, show(replicas), only(t, only(t, response.Topics).Partitions).ErrorCode, want)
		equal(t, "the flag in the answer", response.AllowReplicationFactorChange, false)
	}
}

func TestOnlyMovingPartitionsAreListed(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	for _, topics := range [][]kmsg.ListPartitionReassignmentsRequestTopic{
		nil, {}, {{Topic: p.topic, Partitions: []int32{0, 7}}, {Topic: p.inUnknownTopic().topic, Partitions: []int32{0}}},
	} {
		response := call[*kmsg.ListPartitionReassignmentsResponse](t, seed(t), &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: foreverMs, Topics: topics})
		mustSucceed(t, "list", response.ErrorCode)
		for _, listed := range response.Topics {
			if topics != nil || listed.Topic == p.topic {
				t.Errorf("asking for %s lists %s", show(topics), show(listed))
			}
		}
	}
}

// elect returns the code of each partition that is answered for.
func elect(t *testing.T, version int16, kind int8, topics ...kmsg.ElectLeadersRequestTopic) (map[string]string, int16) {
	t.Helper()
	response := call[*kmsg.ElectLeadersResponse](t, seed(t), &kmsg.ElectLeadersRequest{Version: version, ElectionType: kind, Topics: topics, TimeoutMillis: foreverMs})
	codes := map[string]string{}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			codes[topic.Topic+"/"+show(p.Partition)] = codeName(p.ErrorCode)
		}
	}
	return codes, response.ErrorCode
}

func TestElectionsThatAreNotNeeded(t *testing.T) {
	eachVersion(t, kmsg.ElectLeaders, func(t *testing.T, version int16) {
		p := newPartition(t)
		other := p.inUnknownTopic().topic
		for _, kind := range []int8{preferredElection, uncleanElection} {
			codes, code := elect(t, version, kind, kmsg.ElectLeadersRequestTopic{Topic: p.topic, Partitions: []int32{0, 1}},
				kmsg.ElectLeadersRequestTopic{Topic: other, Partitions: []int32{0}})
			mustSucceed(t, "the request", code)
			equal(t, "outcomes", codes, map[string]string{
				p.topic + "/0": kerr.ElectionNotNeeded.Message, p.topic + "/1": kerr.UnknownTopicOrPartition.Message, other + "/0": kerr.UnknownTopicOrPartition.Message,
			})
		}
		codes, code := elect(t, version, preferredElection)
		mustSucceed(t, "asking for all", code)
		equal(t, "the outcome among all", codes[p.topic+"/0"], "")
	})
}

func TestAnUnknownKindOfElection(t *testing.T) {
	t.Parallel()
	p := newPartition(t)
	codes, code := elect(t, 2, 9, kmsg.ElectLeadersRequestTopic{Topic: p.topic, Partitions: []int32{0}})
	wantCode(t, "the request", code, kerr.InvalidRequest)
	equal(t, "outcomes", codes, map[string]string{p.topic + "/0": kerr.InvalidRequest.Message})
}

func TestNoElectionIsMadeWithoutAMajority(t *testing.T) {
	t.Parallel()
	if !noUncleanElections.applies(t) {
		t.Skip("in Kafka one replica is enough")
	}
	cluster := useOwnCluster(t)
	topic := newTopicFrom(t, assignedSpec(uniqueName(t), []int32{3, 1}))[0].topic
	must(t, cluster.Broker(3).Kill())
	eventually(t, "the leader", -1, func() int32 { return only(t, describeTopic(t, topic).Partitions).Leader })
	for kind, want := range map[int8]*kerr.Error{preferredElection: kerr.PreferredLeaderNotAvailable, uncleanElection: kerr.EligibleLeadersNotAvailable} {
		codes, _ := elect(t, 2, kind)
		equal(t, "outcomes", codes, map[string]string{topic + "/0": want.Message})
	}
	must(t, cluster.Broker(3).Restart()) // so that the topic is deleted without a wait
}
