//go:build clients

package clients

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/harness"
)

// startCluster starts three brokers, each in a rack of its own, whose leaders return only when asked to.
func startCluster(t *testing.T) (*harness.Cluster, *witness) {
	t.Helper()
	cluster, err := harness.StartCluster(3, harness.Options{
		Settings: map[string]string{"auto.leader.rebalance.enable": "false"},
		Customize: func(b *harness.Broker, o *harness.Options) {
			o.Args = append(o.Args, "--rack", fmt.Sprint("rack-", b.ID))
		},
	})
	check(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Log())
		}
		check(t, cluster.Close())
	})
	return cluster, newWitness(t, cluster.Broker(1).Addr)
}

// createTopicOn makes a topic whose partitions all have the given replicas.
func (w *witness) createTopicOn(partitions int32, replicas ...int32) string {
	w.t.Helper()
	spec := kmsg.CreateTopicsRequestTopic{Topic: uniqueName(w.t), NumPartitions: -1, ReplicationFactor: -1}
	for index := range partitions {
		spec.ReplicaAssignment = append(spec.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: index, Replicas: replicas})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, spec)
	response, err := request.RequestWith(w.t.Context(), w.client)
	check(w.t, err)
	check(w.t, kerr.ErrorForCode(response.Topics[0].ErrorCode))
	return spec.Topic
}

// awaitPlacement waits until every broker that is up says this of partition 0.
func (w *witness) awaitPlacement(topic string, leader int32, inSync ...int32) {
	w.t.Helper()
	eventually(w.t, func() error {
		brokers, err := w.admin.ListBrokers(w.t.Context())
		for _, id := range brokers.NodeIDs() {
			request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
			response, err := request.RequestWith(w.t.Context(), w.client.Broker(int(id)))
			if err != nil {
				return err
			}
			p := response.Topics[0].Partitions[0]
			if err := differs("leader and replicas in sync", []any{p.Leader, p.ISR}, []any{leader, inSync}); err != nil {
				return err
			}
		}
		return err
	})
}

func jsonFile(t *testing.T, format string, args ...any) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "tool.json")
	check(t, os.WriteFile(file, fmt.Appendf(nil, format, args...), 0o600))
	return file
}

func TestKafkaReassignPartitions(t *testing.T) {
	t.Parallel()
	_, w := startCluster(t)
	topic := w.createTopicOn(1, 1)
	for range 16 { // more than a throttle lets through at once
		value := make([]byte, 512<<10)
		_, _ = rand.Read(value)
		check(t, w.client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: value}).FirstErr())
	}
	const tool = "kafka-reassign-partitions "

	generated := w.tool(tool+"--generate --broker-list 2 --topics-to-move-json-file %s", jsonFile(t, `{"version":1,"topics":[{"topic":%q}]}`, topic))
	plan := jsonFile(t, "%s", generated[len(generated)-1])
	requireLine(t, w.tool(tool+"--execute --throttle 1000 --reassignment-json-file %s", plan), "^Successfully started")
	requireLine(t, w.tool(tool+"--list"), topic+`-0: replicas: 2,1\. adding: 2\. removing: 1\.`)
	requireLine(t, w.tool(tool+"--verify --reassignment-json-file %s", plan), "is still in progress")
	requireLine(t, w.tool(tool+"--cancel --reassignment-json-file %s", plan), "^Successfully cancelled")
	w.awaitPlacement(topic, 1, 1)

	// Cancelling lifted the throttle, or this would take hours.
	plan = jsonFile(t, `{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":[3,2,1]}]}`, topic)
	requireLine(t, w.tool(tool+"--execute --reassignment-json-file %s", plan), "^Successfully started")
	w.awaitPlacement(topic, 3, 3, 2, 1)
	requireLine(t, w.tool(tool+"--verify --reassignment-json-file %s", plan), topic+"-0 is completed")
	check(t, differs("records", len(w.read(topic)), 16))
}

func TestKafkaLeaderElection(t *testing.T) {
	t.Parallel()
	cluster, w := startCluster(t)
	topic := w.createTopicOn(2, 2, 3, 1)
	w.awaitPlacement(topic, 2, 2, 3, 1)
	check(t, cluster.Broker(2).Stop())
	check(t, cluster.Broker(2).Restart())
	w.awaitPlacement(topic, 3, 2, 3, 1)

	elected := w.tool("kafka-leader-election --election-type preferred --all-topic-partitions")
	requireLine(t, elected, "^Successfully completed leader election .*"+topic+"-0")
	requireLine(t, elected, "^Successfully completed leader election .*"+topic+"-1")
	w.awaitPlacement(topic, 2, 2, 3, 1)
	requireLine(t, w.tool("kafka-leader-election --election-type unclean --topic %s --partition 0", topic), "^Valid replica already elected")
}

func TestKafkaQuorumFeaturesAndUnregister(t *testing.T) {
	t.Parallel()
	cluster, w := startCluster(t)
	fourth, err := cluster.Add()
	check(t, err)
	topic := w.createTopicOn(1, fourth.ID)
	written := w.write(topic, "unregister", 20)

	status := w.tool("kafka-metadata-quorum describe --status")
	requireLine(t, status, `^LeaderId:\s+[123]$`)
	requireLine(t, status, `^CurrentVoters:.*"id": 3,.*CONTROLLER://`+regexp.QuoteMeta(cluster.Broker(3).PeerAddr))
	requireLine(t, status, `^CurrentObservers:.*"id": 4\b`)
	replication := w.tool("kafka-metadata-quorum describe --replication --human-readable")
	for _, role := range []string{`^[123]\s.*Leader`, `^[123]\s.*Follower`, `^4\s.*Observer`} {
		requireLine(t, replication, role)
	}
	requireLine(t, w.tool("kafka-features describe"), `Feature: sillage.version\s+SupportedMinVersion: 1\s+SupportedMaxVersion: 1\s+FinalizedVersionLevel: 1\s`)

	requireLine(t, w.tool("kafka-cluster unregister --id 4"), "Broker 4 is no longer registered")
	check(t, fourth.AwaitExit())
	check(t, sameRecords(readWithKcat(t, w.addr, topic), written))
	endpoints := w.tool("kafka-cluster list-endpoints --include-fenced-brokers")
	check(t, differs("lines, with the heading", len(endpoints), 4))
}

func TestKcatReadsFromItsOwnRack(t *testing.T) {
	t.Parallel()
	_, w := startCluster(t)
	topic := w.createTopicOn(1, 1, 2, 3)
	w.write(topic, "rack", 5)
	w.awaitPlacement(topic, 1, 1, 2, 3)
	sources := output(t, kcat(t, w.addr, "-C", "-t", topic, "-J", "-c", "5", "-X", "client.rack=rack-3"), "")
	check(t, differs("records from broker 3", len(slices.DeleteFunc(sources, func(line string) bool {
		return !regexp.MustCompile(`"broker":3\b`).MatchString(line)
	})), 5))
}
