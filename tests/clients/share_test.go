//go:build clients

package clients

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

// newQueue fills a topic of three partitions, and places a new share group at its start.
func (w *witness) newQueue(jobs []string) (topic, group string) {
	w.t.Helper()
	topic, group = w.createTopic(3), uniqueName(w.t)
	for chunk := range slices.Chunk(jobs, 60) {
		var records []*kgo.Record
		for i, job := range chunk {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % 3), Value: []byte(job)})
		}
		check(w.t, w.client.ProduceSync(w.t.Context(), records...).FirstErr())
	}
	var starts kadm.Offsets
	for partition := range int32(3) {
		starts.AddOffset(topic, partition, 0, -1)
	}
	_, err := w.admin.AlterShareGroupOffsets(w.t.Context(), group, starts)
	check(w.t, err)
	return topic, group
}

func (w *witness) shareLag(group, topic string) (lags []int64) {
	w.t.Helper()
	described, err := w.admin.DescribeShareGroupOffsets(w.t.Context(), group)
	check(w.t, err)
	for partition := range int32(len(described[group].Offsets[topic])) {
		lags = append(lags, described[group].Offsets[topic][partition].Lag)
	}
	return lags
}

func TestJavaShareConsumersDrainAQueue(t *testing.T) {
	t.Parallel()
	// What ShareWorker.java prints for each kind of job: the delivery count and the acknowledgement.
	histories := map[string][]string{
		"plain":  {"1 accept"},
		"retry":  {"1 release", "2 accept"},
		"slow":   {"1 accept", "1 renew"},
		"bad":    {"1 reject"},
		"poison": {"1 release", "2 release", "3 release", "4 release", "5 release"},
	}
	kinds := append(slices.Repeat([]string{"plain"}, 93), "retry", "retry", "slow", "bad", "poison")
	var jobs []string
	for i := range 2000 {
		jobs = append(jobs, fmt.Sprint(kinds[i%len(kinds)], "-", i))
	}
	w := newWitness(t, shared.Addr(t))
	topic, group := w.newQueue(jobs)
	classpath, err := compileJava()
	check(t, err)

	var mu sync.Mutex
	seen := map[string][]string{}
	var workers []*process
	for _, mode := range []string{"batch_optimized", "record_limit"} {
		cmd := harness.Command(t.Context(), "java", quickJVM, "-cp", classpath, "ShareWorker", w.addr, group, topic, mode)
		workers = append(workers, startProcess(t, cmd, func(line string) {
			mu.Lock()
			defer mu.Unlock()
			job, event, _ := strings.Cut(line, " ")
			seen[job] = append(seen[job], event)
		}, ignoreLine))
	}
	eventually(t, func() error {
		for _, worker := range workers {
			worker.requireRunning()
		}
		return differs("the lag", w.shareLag(group, topic), []int64{0, 0, 0})
	})
	for _, worker := range workers {
		_, err := io.WriteString(worker.stdin, "stop\n")
		check(t, err)
		worker.awaitSuccess()
	}
	for _, job := range jobs {
		kind, _, _ := strings.Cut(job, "-")
		check(t, differs(job, slices.Sorted(slices.Values(seen[job])), histories[kind]))
	}
}

func TestKafkaShareGroupTools(t *testing.T) {
	t.Parallel()
	w := newWitness(t, shared.Addr(t))
	jobs := []string{"a", "b", "c"}
	topic, group := w.newQueue(jobs)
	printed := w.tool("kafka-console-share-consumer --topic %s --group %s --max-messages 3", topic, group)
	check(t, differs("what the console consumer prints", slices.Sorted(slices.Values(printed)), jobs))

	requireLine(t, w.tool("kafka-share-groups --list --state"), `^`+group+`\s+Empty`)
	requireLine(t, w.tool("kafka-share-groups --describe --group %s", group), group+`\s+`+topic+`\s+2\s+1\s+0\s*$`)
	w.tool("kafka-share-groups --reset-offsets --group %s --topic %s --to-earliest --execute", group, topic)
	check(t, differs("the lag after a reset", w.shareLag(group, topic), []int64{1, 1, 1}))
	requireLine(t, w.tool("kafka-share-groups --delete-offsets --group %s --topic %s", group, topic), topic+`\s+Successful`)
	check(t, differs("the lag after deleting offsets", w.shareLag(group, topic), nil))
	requireLine(t, w.tool("kafka-share-groups --delete --group %s", group), "successful")
	check(t, differs("still listed", slices.Contains(w.groups(), group), false))
}

func TestKafkasClassesReadTheRecordsOfShareGroups(t *testing.T) {
	t.Parallel()
	w := newWitness(t, startOwnBroker(t).Addr)
	topic, group := w.newQueue([]string{"a", "b", "c", "d", "e", "f", "g"})
	member, err := kgo.NewClient(kgo.SeedBrokers(w.addr), kgo.ShareGroup(group), kgo.ConsumeTopics(topic))
	check(t, err)
	defer member.Close()
	for _, record := range member.PollFetches(t.Context()).Records() {
		if record.Offset > 0 {
			record.Ack(kgo.AckAccept)
		}
	}
	member.Close()

	records := w.groupRecords()
	for _, want := range []string{
		`^ShareGroupMetadataKey .*"epoch":2,`,
		`^ShareGroupMemberMetadataKey .*"clientId":"kgo",.*"subscribedTopicNames":\["` + topic,
		`^ShareGroupTargetAssignmentMetadataKey .*"assignmentEpoch":2,"assignmentTimestamp":1`,
		`^ShareGroupTargetAssignmentMemberKey .*"partitions":\[0,1,2\]`,
		`^ShareGroupCurrentMemberAssignmentKey .*"memberEpoch":2,"previousMemberEpoch":0,"state":0,.*"partitions":\[0,1,2\]`,
	} {
		requireLine(t, records, want)
	}
	console, err := harness.KafkaTool(t.Context(), toolClasses["kafka-console-consumer"], "--bootstrap-server", w.addr,
		"--topic", "__share_group_state", "--from-beginning", "--max-messages", fmt.Sprint(len(w.read("__share_group_state"))),
		"--formatter", "org.apache.kafka.tools.consumer.group.share.ShareGroupStateMessageFormatter")
	check(t, err)
	printed, err := console.Output()
	check(t, err)
	snapshots := strings.Split(string(printed), `{"key":`) // The formatter ends no lines.
	requireLine(t, snapshots, `"groupId":"`+group+`".*"startOffset":0,"deliveryCompleteCount":[12],.*"firstOffset":1,"lastOffset":[12],"deliveryState":4`)
}
