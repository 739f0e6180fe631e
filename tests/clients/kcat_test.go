//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// kcat's -F keeps the developer's own kcat.conf out.
func kcat(t *testing.T, addr string, args ...string) *exec.Cmd {
	return harness.Command(t.Context(), "kcat", append([]string{"-F", os.DevNull, "-b", addr}, args...)...)
}

func parseKcatRecord(t *testing.T, line string) record {
	var printed struct {
		record
		TS      int64
		Payload *string
		Headers []string `json:"headers"` // names and values in turn
	}
	if err := json.Unmarshal([]byte(line), &printed); err != nil {
		t.Errorf("kcat printed %.250q: %v", line, err)
	}
	r := printed.record
	r.Timestamp, r.Value = printed.TS, printed.Payload
	for pair := range slices.Chunk(printed.Headers, 2) {
		r.Headers = append(r.Headers, header{pair[0], pair[1]})
	}
	return r
}

// readWithKcat reads, outside any group, up to the end of each partition.
func readWithKcat(t *testing.T, addr, topic string, args ...string) (records []record) {
	t.Helper()
	for _, line := range output(t, kcat(t, addr, append([]string{"-C", "-t", topic, "-J", "-e"}, args...)...), "") {
		records = append(records, parseKcatRecord(t, line))
	}
	return records
}

var kcatPartition = regexp.MustCompile(`\[(\d+)\]`)

func joinWithKcat(t *testing.T, addr, group string, topics ...string) *member {
	t.Helper()
	m := &member{}
	cmd := kcat(t, addr, append([]string{"-J", "-u", "-X", "auto.offset.reset=earliest", "-G", group}, topics...)...)
	m.process = startProcess(t, cmd, func(line string) { m.noteRecord(parseKcatRecord(t, line)) }, func(line string) {
		if _, list, found := strings.Cut(line, "): assigned: "); found {
			var partitions []int32
			for _, match := range kcatPartition.FindAllStringSubmatch(list, -1) {
				partition, _ := strconv.Atoi(match[1])
				partitions = append(partitions, int32(partition))
			}
			m.noteAssigned(partitions)
		}
	})
	m.interrupt = func() error { return cmd.Process.Signal(os.Interrupt) }
	return m
}

// produceWithKcat writes to one partition, because kcat does not say where each record went.
func produceWithKcat(w *witness, topic, codec string) {
	t := w.t
	t.Helper()
	var input strings.Builder
	sent := make([]record, 200)
	for i := range sent {
		key, value := fmt.Sprintf("clé-%d", i), fmt.Sprintf("kcat %d 船 %s", i, filler)
		fmt.Fprintf(&input, "%s\t%s\n", key, value)
		sent[i] = record{Topic: topic, Partition: 1, Offset: int64(i), Key: &key, Value: &value, Headers: []header{{"codec", codec}}}
	}
	before := time.Now().UnixMilli()
	output(t, kcat(t, w.addr, "-P", "-t", topic, "-p", "1", "-K", "\t", "-H", "codec="+codec, "-z", codec,
		"-X", "enable.idempotence=true"), input.String())
	stored := w.read(topic)
	check(t, sameRecords(withoutTimestamps(t, recordsOf(stored), before), sent))
	requireCodecAndIdempotence(t, stored, codec)
}

// withoutTimestamps clears timestamps that a client took from its clock, which must lie between since and now.
func withoutTimestamps(t *testing.T, records []record, since int64) []record {
	t.Helper()
	for i, r := range records {
		if r.Timestamp < since || r.Timestamp > time.Now().UnixMilli() {
			t.Fatalf("the timestamp is not the time of writing: %.250s", r)
		}
		records[i].Timestamp = 0
	}
	return records
}

func TestKcatListsAndSeeks(t *testing.T) {
	t.Parallel()
	w := newWitness(t, shared.Addr(t))
	topic := w.createTopic(1)
	written := w.write(topic, "seek", 20)

	listing := output(t, kcat(t, w.addr, "-L", "-t", topic), "")
	requireLine(t, listing, `broker 1 at `+regexp.QuoteMeta(w.addr))
	requireLine(t, listing, `topic "`+topic+`" with 1 partitions`)
	requireLine(t, listing, `partition 0, leader 1, replicas: 1, isrs: 1$`)

	// No earlier record is as late as this one.
	const sought = 8
	at := written[sought].Timestamp
	requireLine(t, output(t, kcat(t, w.addr, "-Q", "-t", fmt.Sprintf("%s:0:%d", topic, at)), ""), fmt.Sprintf(`offset %d$`, sought))
	for from, first := range map[string]int{"beginning": 0, "15": 15, "-3": 17, "end": 20, fmt.Sprint("s@", at): sought} {
		if err := sameRecords(readWithKcat(t, w.addr, topic, "-o", from), written[first:]); err != nil {
			t.Errorf("from %s: %v", from, err)
		}
	}
}
