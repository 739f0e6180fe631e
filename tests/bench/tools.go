package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/sillage-io/sillage/tests/harness"
)

// toolsShare divides the bytes of a run of 1kb into those of a run of Kafka's tools, which are slower.
const toolsShare = 3

// runKafkaTools repeats 1kb with ProducerPerformance, and reads the records with ConsumerPerformance.
func runKafkaTools(ctx context.Context, t *trial) ([]figure, error) {
	topic, err := t.topic(ctx, kilobyte)
	if err != nil {
		return nil, err
	}
	payloads, err := writePayloads(topic.values)
	if err != nil {
		return nil, err
	}
	count := max(1, t.bytes/toolsShare/kilobyteRecord)
	common := []string{"--bootstrap-server", strings.Join(topic.brokers.addrs(), ","), "--topic", topic.name, "--num-records", fmt.Sprint(count)}

	var produced toolRun
	spent, err := t.measure(ctx, func() (err error) {
		produced, err = runTool(ctx, "ProducerPerformance", slices.Concat(common, []string{
			"--throughput", "-1", "--payload-file", payloads,
			"--command-property", "acks=all", "batch.size=1000000", fmt.Sprint("linger.ms=", kilobyte.linger.Milliseconds()),
		}))
		return err
	})
	if err != nil {
		return nil, err
	}
	spent.clientCPU = produced.cpu
	producedPerSecond, err := producerRate(produced.output, count)
	if err != nil {
		return nil, err
	}
	ends, err := topic.offsets(ctx, (*kadm.Client).ListEndOffsets)
	if err != nil {
		return nil, err
	}
	if held, sent := total(ends), count*int64(t.round+1); held != sent {
		return nil, fmt.Errorf("the topic holds %d records, but %d were sent", held, sent)
	}

	// The group goes on from where it was in the run before.
	consumed, err := runTool(ctx, "ConsumerPerformance", slices.Concat(common, []string{"--group", topic.name, "--timeout", "60000"}))
	if err != nil {
		return nil, err
	}
	consumedPerSecond, err := consumerRate(consumed.output, count)
	return append([]figure{
		{produceRate, "MB/s", producedPerSecond * kilobyteRecord / megabyte},
		{consumeRate, "MB/s", consumedPerSecond * kilobyteRecord / megabyte},
	}, spent.figures(count*kilobyteRecord, 0)...), err
}

// writePayloads spares the producer making up each record. It reads them as lines of text.
func writePayloads(from values) (string, error) {
	dir, err := harness.TempDir("payloads")
	if err != nil {
		return "", err
	}
	var lines [][]byte
	for _, value := range from {
		lines = append(lines, base64.StdEncoding.AppendEncode(nil, value)[:len(value)])
	}
	path := filepath.Join(dir, "payloads")
	return path, os.WriteFile(path, bytes.Join(lines, []byte("\n")), 0o600)
}

type toolRun struct {
	output string
	cpu    time.Duration
}

func runTool(ctx context.Context, class string, args []string) (toolRun, error) {
	cmd, err := harness.KafkaTool(ctx, "org.apache.kafka.tools."+class, args...)
	if err != nil {
		return toolRun{}, err
	}
	cmd.Env = append(os.Environ(), "LC_ALL=C") // for a decimal point in what it prints
	output, err := cmd.CombinedOutput()
	if err != nil {
		return toolRun{}, fmt.Errorf("%s: %w\n%s", class, err, output)
	}
	return toolRun{string(output), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, nil
}

// Each matches a tool's last line, for its count of records and its records a second. The consumer's rate leaves out joining the group.
var (
	producerSummary = regexp.MustCompile(`(?m)^(\d+) records sent, ([\d.]+) records/sec .* 99\.9th`)
	consumerSummary = regexp.MustCompile(`(?m)^(?:[^,\n]+, ){4}(\d+), (?:[-\d.]+, ){4}([\d.]+)$`)
)

func producerRate(output string, count int64) (float64, error) {
	return summaryRate(producerSummary, output, count)
}

func consumerRate(output string, count int64) (float64, error) {
	return summaryRate(consumerSummary, output, count)
}

func summaryRate(summary *regexp.Regexp, output string, count int64) (float64, error) {
	match := summary.FindStringSubmatch(output)
	if match == nil || match[1] != fmt.Sprint(count) {
		return 0, fmt.Errorf("the tool did not report %d records:\n%s", count, output)
	}
	return strconv.ParseFloat(match[2], 64)
}
