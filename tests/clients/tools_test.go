//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// toolClasses says what each script in Kafka's bin/ runs.
var toolClasses = map[string]string{
	"kafka-acls":                   "org.apache.kafka.tools.AclCommand",
	"kafka-broker-api-versions":    "org.apache.kafka.tools.BrokerApiVersionsCommand",
	"kafka-cluster":                "org.apache.kafka.tools.ClusterTool",
	"kafka-configs":                "org.apache.kafka.tools.ConfigCommand",
	"kafka-console-consumer":       "org.apache.kafka.tools.consumer.ConsoleConsumer",
	"kafka-console-producer":       "org.apache.kafka.tools.ConsoleProducer",
	"kafka-consumer-groups":        "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
	"kafka-consumer-perf-test":     "org.apache.kafka.tools.ConsumerPerformance",
	"kafka-delete-records":         "org.apache.kafka.tools.DeleteRecordsCommand",
	"kafka-features":               "org.apache.kafka.tools.FeatureCommand",
	"kafka-leader-election":        "org.apache.kafka.tools.LeaderElectionCommand",
	"kafka-metadata-quorum":        "org.apache.kafka.tools.MetadataQuorumCommand",
	"kafka-reassign-partitions":    "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
	"kafka-get-offsets":            "org.apache.kafka.tools.GetOffsetShell",
	"kafka-log-dirs":               "org.apache.kafka.tools.LogDirsCommand",
	"kafka-producer-perf-test":     "org.apache.kafka.tools.ProducerPerformance",
	"kafka-share-groups":           "org.apache.kafka.tools.consumer.group.ShareGroupCommand",
	"kafka-console-share-consumer": "org.apache.kafka.tools.consumer.ConsoleShareConsumer",
	"kafka-topics":                 "org.apache.kafka.tools.TopicCommand",
}

// tool runs a command line, split at spaces, on the witness's broker, and returns what it prints.
func (w *witness) tool(format string, args ...any) []string {
	w.t.Helper()
	return w.toolWithInput("", format, args...)
}

func (w *witness) toolWithInput(input, format string, args ...any) []string {
	w.t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	w.t.Log(words)
	at := len(words)
	if words[0] == "kafka-features" || words[0] == "kafka-metadata-quorum" { // these want it before their verb
		at = 1
	}
	cmd, err := harness.KafkaTool(w.t.Context(), toolClasses[words[0]], slices.Insert(words, at, "--bootstrap-server", w.addr)[1:]...)
	check(w.t, err)
	cmd.Args = slices.Insert(cmd.Args, 1, quickJVM)
	return output(w.t, cmd, input)
}

func requireLine(t *testing.T, lines []string, pattern string) {
	t.Helper()
	if !slices.ContainsFunc(lines, regexp.MustCompile(pattern).MatchString) {
		t.Fatalf("no line matches %s in:\n%s", pattern, strings.Join(lines, "\n"))
	}
}

func TestKafkaTopicsAndConfigs(t *testing.T) {
	t.Parallel()
	w, topic := newWitness(t, shared.Addr(t)), uniqueName(t)

	w.tool("kafka-topics --create --topic %s --partitions 2 --config retention.ms=3600000", topic)
	w.awaitPartitions(topic, 2)
	requireLine(t, w.tool("kafka-topics --list"), "^"+topic+"$")

	w.tool("kafka-topics --alter --topic %s --partitions 3", topic)
	w.awaitPartitions(topic, 3)
	described := w.tool("kafka-topics --describe --topic %s", topic)
	requireLine(t, described, `TopicId: [\w-]{22}\sPartitionCount: 3\sReplicationFactor: 1\sConfigs: .*retention.ms=3600000`)
	requireLine(t, described, `Partition: 2\sLeader: 1\sReplicas: 1\sIsr: 1\b`)

	w.tool("kafka-configs --alter --topic %s --add-config max.message.bytes=5000 --delete-config retention.ms", topic)
	w.awaitConfig(topic, "max.message.bytes", "5000")
	w.awaitConfig(topic, "retention.ms", "604800000")
	overrides := w.tool("kafka-configs --describe --topic %s", topic)
	requireLine(t, overrides, `max.message.bytes=5000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:max.message.bytes=5000, DEFAULT_CONFIG:message.max.bytes=1048588}`)
	check(t, differs("lines, with the heading", len(overrides), 2))
	requireLine(t, w.tool("kafka-configs --describe --broker 1 --all"), `^\s*num.partitions=1 `)

	group := uniqueName(t)
	w.tool("kafka-configs --alter --group %s --add-config share.auto.offset.reset=earliest", group)
	requireLine(t, w.tool("kafka-configs --describe --group %s", group), `^\s*share.auto.offset.reset=earliest .*DYNAMIC_GROUP_CONFIG`)

	w.tool("kafka-topics --delete --topic %s", topic)
	w.awaitPartitions(topic, 0)
}

func TestKafkaConsoleProducerAndConsumer(t *testing.T) {
	t.Parallel()
	w := newWitness(t, shared.Addr(t))
	topic := w.createTopic(1)
	lines := []string{"origin:console,n:1\tfirst\tone", "origin:console\tsecond\ttwo words"}

	before := time.Now().UnixMilli()
	w.toolWithInput(strings.Join(lines, "\n")+"\n",
		"kafka-console-producer --topic %s --reader-property parse.key=true --reader-property parse.headers=true", topic)
	check(t, sameRecords(withoutTimestamps(t, recordsOf(w.read(topic)), before), []record{
		{Topic: topic, Offset: 0, Key: new("first"), Value: new("one"), Headers: []header{{"origin", "console"}, {"n", "1"}}},
		{Topic: topic, Offset: 1, Key: new("second"), Value: new("two words"), Headers: []header{{"origin", "console"}}},
	}))

	printed := w.tool("kafka-console-consumer --topic %s --from-beginning --max-messages 2"+
		" --formatter-property print.key=true --formatter-property print.headers=true", topic)
	check(t, differs("printed records", printed, lines))
}

func TestKafkaConsumerGroups(t *testing.T) {
	t.Parallel()
	w := newWitness(t, shared.Addr(t))
	topic, group := w.createTopic(1), uniqueName(t)
	written := w.write(topic, "groups", 20)

	m := joinWithKcat(t, w.addr, group, topic)
	m.expectRecords(written)
	requireLine(t, w.tool("kafka-consumer-groups --list --state"), "^"+group+`\s+Stable`)
	requireLine(t, w.tool("kafka-consumer-groups --describe --group %s --members --verbose", group), `/127.0.0.1\s+rdkafka\s+1\s.*`+topic+`:0`)
	m.leave()

	const reset = "kafka-consumer-groups --reset-offsets --execute --group %s --topic %s %s"
	w.tool(reset, group, topic, "--to-datetime "+time.UnixMilli(written[8].Timestamp).UTC().Format("2006-01-02T15:04:05.000Z"))
	check(t, differs("offsets after the reset to a time", w.committed(group), offsets{0: 8}))
	w.tool(reset, group, topic, "--shift-by 7")
	requireLine(t, w.tool("kafka-consumer-groups --describe --group %s", group), topic+`\s+0\s+15\s+20\s+5\s`)
	check(t, differs("the next record", w.tool("kafka-console-consumer --topic %s --group %s --max-messages 1"+
		" --formatter-property print.offset=true --formatter-property print.value=false", topic, group), []string{"Offset:15"}))

	w.tool("kafka-consumer-groups --delete-offsets --group %s --topic %s", group, topic)
	check(t, differs("offsets after their deletion", w.committed(group), offsets{}))
	w.tool(reset, group, topic, "--to-earliest")
	check(t, differs("offsets after the reset to the start", w.committed(group), offsets{0: 0}))
	requireLine(t, w.tool("kafka-consumer-groups --delete --group %s", group), "was successful")
	check(t, differs("listed after deletion", slices.Contains(w.groups(), group), false))
}

func TestKafkaGetOffsetsAndDeleteRecords(t *testing.T) {
	t.Parallel()
	w := newWitness(t, shared.Addr(t))
	topic := w.createTopic(1)
	written := w.write(topic, "offsets", 20)
	expectOffset := func(at string, want int) {
		t.Helper()
		check(t, differs("offset at "+at, w.tool("kafka-get-offsets --topic %s --time %s", topic, at), []string{fmt.Sprint(topic, ":0:", want)}))
	}
	expectOffset("latest", 20)
	expectOffset("max-timestamp", 19)

	file := filepath.Join(t.TempDir(), "offsets.json")
	check(t, os.WriteFile(file, fmt.Appendf(nil, `{"version":1,"partitions":[{"topic":%q,"partition":0,"offset":6}]}`, topic), 0o600))
	requireLine(t, w.tool("kafka-delete-records --offset-json-file %s", file), `low_watermark: 6$`)
	expectOffset("earliest", 6)
	check(t, sameRecords(readWithKcat(t, w.addr, topic), written[6:]))
}

func TestKafkaClusterTools(t *testing.T) {
	t.Parallel()
	w := newWitness(t, shared.Addr(t))
	topic := w.createTopic(1)
	valueBytes := 0
	for _, r := range w.write(topic, "size", 20) {
		valueBytes += len(bytesOf(r.Value))
	}

	metadata, err := w.admin.BrokerMetadata(t.Context())
	check(t, err)
	check(t, differs("cluster id", w.tool("kafka-cluster cluster-id"), []string{"Cluster ID: " + metadata.Cluster}))

	versions := w.tool("kafka-broker-api-versions")
	requireLine(t, versions, "^"+regexp.QuoteMeta(w.addr)+` \(id: 1 `)
	requireLine(t, versions, `Produce\(0\): 0 to 13 \[usable: 13\]`)
	requireLine(t, versions, `Fetch\(1\): 4 to 18 \[usable: 18\]`)

	var report struct {
		Brokers []struct {
			LogDirs []struct {
				Partitions []struct {
					Partition string
					Size      int
				}
			}
		}
	}
	printed := w.tool("kafka-log-dirs --describe --topic-list %s", topic)
	check(t, json.Unmarshal([]byte(printed[len(printed)-1]), &report))
	partitions := report.Brokers[0].LogDirs[0].Partitions
	if len(partitions) != 1 || partitions[0].Partition != topic+"-0" || partitions[0].Size < valueBytes || partitions[0].Size > 2*valueBytes {
		t.Errorf("log dirs hold %+v, want only %s-0, with a little over %d bytes", partitions, topic, valueBytes)
	}
}

func TestKafkaPerformanceTools(t *testing.T) {
	t.Parallel()
	w := newWitness(t, shared.Addr(t))
	topic := w.createTopic(3)

	requireLine(t, w.tool("kafka-producer-perf-test --topic %s --num-records 16384 --record-size 1024 --throughput -1", topic), `^16384 records sent`)
	check(t, differs("stored records", len(w.read(topic)), 16384))
	// The columns are: start, end, MB read, MB a second, records read.
	requireLine(t, w.tool("kafka-consumer-perf-test --topic %s --num-records 16384 --timeout %d", topic, patience.Milliseconds()), `, 16\.0000, [\d.]+, 16384, `)
}
