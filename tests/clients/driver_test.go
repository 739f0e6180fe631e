//go:build clients

package clients

// A driver is a small program around one client library. It takes the broker's
// address as its argument, reads one JSON request a line, and answers each with
// one JSON line. On any error it exits with a failure.
//
//	op             request                      reply
//	createTopic    topic, partitions, configs
//	growTopic      topic, partitions
//	setConfigs     topic, configs
//	describeTopic  topic                        partitions, configs
//	listTopics                                  names
//	deleteTopic    topic
//	listGroups                                  names
//	describeGroup  group                        state, members
//	groupOffsets   group, topic                 committed
//	deleteGroup    group
//	produce        topic, codec, records        acks, in the order of the records
//	transact       topic, partitions, group, commits
//	consume        topics, group                a line for each new "assigned" and each "record"
//
// For each of commits, transact runs a transaction that commits or aborts. It writes its number,
// from 0, to each partition, and as the group's offset in partition 0.
//
// A consumer reads until the driver's input ends, and then closes as an
// application would. Drivers keep their library's default settings, but turn on
// idempotence and start new groups at the earliest offset. The Java and
// confluent-kafka drivers also take configs for a consumer, and read a topic
// that starts with ^ as a regular expression for the broker to match.
// The Java and Python drivers add the settings in DRIVER_SETTINGS, a JSON object.

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

type request struct {
	Op         string            `json:"op"`
	Topic      string            `json:"topic,omitempty"`
	Topics     []string          `json:"topics,omitempty"`
	Group      string            `json:"group,omitempty"`
	Partitions int               `json:"partitions,omitempty"`
	Configs    map[string]string `json:"configs,omitempty"`
	Codec      string            `json:"codec,omitempty"`
	Records    []record          `json:"records,omitempty"`
	Commits    []bool            `json:"commits,omitempty"`
}

type reply struct {
	Partitions int
	Configs    map[string]string
	Names      []string
	State      string
	Members    int
	Committed  offsets
	Acks       []struct {
		Partition int32
		Offset    int64
	}
	Assigned []int32
	Record   *record
}

// allCodecs is in the order of the codecs' numbers in a record batch.
var allCodecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

type driver struct {
	name    string
	codecs  []string
	command func(t *testing.T, addr string) *exec.Cmd
}

var drivers = []driver{
	{"java", allCodecs, javaDriver},
	{"confluent-kafka", allCodecs, pythonDriver("confluent_kafka_driver.py")},
	{"kafka-python", allCodecs, pythonDriver("kafka_python_driver.py")},
	{"sarama", allCodecs, saramaDriver},
	{"kafkajs", []string{"none", "gzip"}, kafkaJSDriver}, // its other codecs are plug-ins
}

func forEachDriver(t *testing.T, test func(*testing.T, driver, *witness)) {
	t.Parallel()
	for _, d := range drivers {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			test(t, d, newWitness(t, shared.Addr(t)))
		})
	}
}

// start runs the driver, and returns a function that sends it a request and waits for the reply.
func (d driver) start(t *testing.T, addr string) func(request) reply {
	t.Helper()
	lines := make(chan string, 1)
	p := startProcess(t, d.command(t, addr), func(line string) { lines <- line }, ignoreLine)
	return func(req request) (r reply) {
		t.Helper()
		check(t, json.NewEncoder(p.stdin).Encode(req))
		select {
		case line := <-lines:
			check(t, json.Unmarshal([]byte(line), &r))
		case <-p.exited:
			t.Fatalf("%s failed: %v", req.Op, p.cmd.ProcessState)
		case <-time.After(patience):
			t.Fatalf("%s has no reply after %v", req.Op, patience)
		}
		return r
	}
}

func (d driver) join(t *testing.T, addr, group string, topics ...string) *member {
	t.Helper()
	return d.consume(t, addr, request{Group: group, Topics: topics})
}

func (d driver) consume(t *testing.T, addr string, req request) *member {
	t.Helper()
	m := &member{}
	m.process = startProcess(t, d.command(t, addr), func(line string) {
		var r reply
		switch err := json.Unmarshal([]byte(line), &r); {
		case err != nil:
			t.Errorf("the driver printed %.250q: %v", line, err)
		case r.Record != nil:
			m.noteRecord(*r.Record)
		default:
			m.noteAssigned(r.Assigned)
		}
	}, ignoreLine)
	m.interrupt = m.stdin.Close
	req.Op = "consume"
	check(t, json.NewEncoder(m.stdin).Encode(req))
	return m
}

func pythonDriver(script string) func(*testing.T, string) *exec.Cmd {
	return func(t *testing.T, addr string) *exec.Cmd {
		return harness.Command(t.Context(), harness.Installed(t, "python-clients/bin/python"), "-B", "python/"+script, addr)
	}
}

func kafkaJSDriver(t *testing.T, addr string) *exec.Cmd {
	cmd := harness.Command(t.Context(), "node", "kafkajs/driver.js", addr)
	cmd.Env = append(os.Environ(), "NODE_PATH="+harness.Installed(t, "kafkajs/node_modules"))
	return cmd
}

func saramaDriver(t *testing.T, addr string) *exec.Cmd {
	dir, err := compileSarama()
	check(t, err)
	return harness.Command(t.Context(), filepath.Join(dir, "sarama"), addr)
}

func javaDriver(t *testing.T, addr string) *exec.Cmd {
	classpath, err := compileJava()
	check(t, err)
	return harness.Command(t.Context(), "java", quickJVM, "-cp", classpath, "Driver", addr)
}

// quickJVM leaves out the optimizing compiler, which a short-lived JVM pays for and never uses.
const quickJVM = "-XX:TieredStopAtLevel=1"

var compileSarama = sync.OnceValues(func() (string, error) {
	return compile(func(dir string) []string { return []string{"go", "build", "-C", "sarama", "-o", dir, "."} })
})

var compileJava = sync.OnceValues(func() (string, error) {
	classpath, err := harness.KafkaClasspath()
	if err != nil {
		return "", err
	}
	dir, err := compile(func(dir string) []string {
		return []string{"javac", "-proc:none", "-cp", classpath, "-d", dir, "java/Driver.java", "java/GroupRecords.java", "java/ShareWorker.java"}
	})
	return dir + string(os.PathListSeparator) + classpath, err
})

// compile runs a compiler that writes into a new temporary folder, and returns the folder.
func compile(commandFor func(dir string) []string) (string, error) {
	dir, err := harness.TempDir("driver")
	if err != nil {
		return "", err
	}
	argv := commandFor(dir)
	if printed, err := harness.Command(context.Background(), argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", argv[0], err, printed)
	}
	return dir, nil
}
