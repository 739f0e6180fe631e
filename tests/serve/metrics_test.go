package serve_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

func httpGet(t *testing.T, addr, path string) (int, string) {
	t.Helper()
	response, err := http.Get("http://" + addr + path)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(body)
}

// scrape adds up each series over the brokers.
func scrape(t *testing.T, brokers ...*harness.Broker) map[string]float64 {
	t.Helper()
	series := map[string]float64{}
	for _, broker := range brokers {
		status, body := httpGet(t, broker.HTTPAddr, "/metrics")
		equal(t, "the status of /metrics", status, http.StatusOK)
		for line := range strings.Lines(body) {
			if cut := strings.LastIndex(line, " "); !strings.HasPrefix(line, "#") {
				value, err := strconv.ParseFloat(strings.TrimSpace(line[cut:]), 64)
				must(t, err)
				series[line[:cut]] += value
			}
		}
	}
	return series
}

func awaitSeries(t *testing.T, want map[string]float64, brokers ...*harness.Broker) map[string]float64 {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		got, wrong := scrape(t, brokers...), ""
		for name, value := range want {
			if have, present := got[name]; !present || have != value {
				wrong += fmt.Sprintf("%s is %v (present: %v), want %v\n", name, have, present, value)
			}
		}
		if wrong == "" {
			return got
		} else if time.Now().After(deadline) {
			t.Fatal(wrong)
		}
	}
}

func TestMetricsFollowACluster(t *testing.T) {
	t.Parallel()
	cluster, err := harness.StartCluster(3, harness.Options{Settings: map[string]string{
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
	}})
	must(t, err)
	defer func() { _ = cluster.Close() }()
	brokers, ctx, addr := cluster.Brokers, t.Context(), cluster.Brokers[0].Addr
	_, err = admin(t, addr).CreateTopic(ctx, 3, 3, map[string]*string{"min.insync.replicas": new("3"), "max.message.bytes": new("1000")}, "orders")
	must(t, err)
	producer := connect(t, addr, kgo.DefaultProduceTopic("orders"), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.TransactionalID("shop"))
	for _, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		must(t, producer.BeginTransaction())
		for i := range 12 {
			age := time.Duration(4-i/3) * time.Hour
			must(t, producer.ProduceSync(ctx, &kgo.Record{Partition: int32(i % 3), Value: []byte("x"), Timestamp: time.Now().Add(-age)}).FirstErr())
		}
		must(t, producer.EndTransaction(ctx, end))
	}
	// Each partition now has four records, a marker, four aborted records and a marker.
	const odd = "a \"quoted\"\ngroup"
	for group, at := range map[string]int64{odd: 2, "done": 4} {
		var offsets kadm.Offsets
		for partition := range int32(3) {
			offsets.AddOffset("orders", partition, at, -1)
		}
		must(t, admin(t, addr).CommitAllOffsets(ctx, group, offsets))
	}
	must(t, connect(t, addr, kgo.ConsumeTopics("orders")).PollFetches(ctx).Err())
	if connect(t, addr, kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: make([]byte, 2000)}).FirstErr() == nil {
		t.Fatal("a record over max.message.bytes was stored")
	}

	const oddLabels = `{group="a \"quoted\"\ngroup",topic="orders"}`
	got := awaitSeries(t, map[string]float64{
		`sillage_produced_records_total{topic="orders"}`:          24,
		`sillage_produce_errors_total{error="MESSAGE_TOO_LARGE"}`: 1,
		`sillage_group_lag_records` + oddLabels:                   3 * 8,
		`sillage_group_lag_records{group="done",topic="orders"}`:  0,
		`sillage_group_lag_seconds{group="done",topic="orders"}`:  0,
		`sillage_partitions_led`:                                  5,
		`sillage_partitions_held`:                                 3 * 5,
		`sillage_brokers_live`:                                    3 * 3,
		`sillage_partitions_under_replicated`:                     0,
	}, brokers...)
	if hours := got["sillage_group_lag_seconds"+oddLabels] / 3600; hours < 2 || hours >= 3 {
		t.Errorf("the lag is %.2f hours, and the next record is 2 hours old", hours)
	}
	for _, name := range []string{
		`sillage_fetched_bytes_total{topic="orders"}`, `sillage_topic_size_bytes{topic="orders"}`, `sillage_journal_sync_seconds_sum`,
		`sillage_request_seconds_count{api="Produce"}`, `sillage_request_seconds_sum{api="Metadata"}`, `sillage_disk_size_bytes`,
	} {
		if got[name] <= 0 {
			t.Errorf("%s is %v", name, got[name])
		}
	}
	checkNamesAgainstFiles(t, got)

	must(t, brokers[2].Kill())
	awaitSeries(t, map[string]float64{"sillage_brokers_live": 2 * 2, "sillage_partitions_under_replicated": 5, "sillage_partitions_under_min_isr": 3, "sillage_partitions_offline": 0}, brokers[:2]...)
	must(t, brokers[1].Kill())
	awaitSeries(t, map[string]float64{"sillage_partitions_offline": 5, "sillage_metadata_has_leader": 0}, brokers[0])
}

// checkNamesAgainstFiles keeps the manual, the dashboard and the alerts from drifting away from the broker.
func checkNamesAgainstFiles(t *testing.T, series map[string]float64) {
	root, err := harness.ModuleRoot()
	must(t, err)
	name, suffix := regexp.MustCompile(`\b(sillage|process)_\w+`), regexp.MustCompile(`_(bucket|sum|count)$`)
	served := map[string]bool{"sillage_damaged_file": true} // A healthy broker has none; tests/cli looks for it.
	for one := range series {
		served[suffix.ReplaceAllString(name.FindString(one), "")] = true
	}
	for _, path := range []string{"docs/monitoring.md", "packaging/monitoring/alerts.yml", "packaging/monitoring/dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(root, path))
		must(t, err)
		for _, used := range name.FindAllString(string(text), -1) {
			if !served[suffix.ReplaceAllString(used, "")] && !strings.HasPrefix(used, "sillage_sql_") { // tests/sqljobs looks for those.
				t.Errorf("%s names %s, which is not served", path, used)
			}
		}
		for one := range served {
			if strings.HasPrefix(path, "docs") && strings.HasPrefix(one, "sillage") && !strings.Contains(string(text), "`"+one+"`") {
				t.Errorf("%s lacks %s", path, one)
			}
		}
	}
}

func TestProfilesNeedTheirFlag(t *testing.T) {
	t.Parallel()
	status, _ := httpGet(t, serve(t, nil, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0").reported("http"), "/debug/pprof/heap")
	equal(t, "the status without the flag", status, http.StatusNotFound)
	addr := serve(t, nil, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--profiling").reported("http")
	for path, want := range map[string]int{
		"heap": http.StatusOK, "profile?seconds=1": http.StatusOK, "profile?seconds=301": http.StatusBadRequest, "cmdline": http.StatusNotFound,
	} {
		status, body := httpGet(t, addr, "/debug/pprof/"+path)
		equal(t, "the status of "+path, status, want)
		equal(t, "whether "+path+" is a gzipped profile", strings.HasPrefix(body, "\x1f\x8b"), want == http.StatusOK)
	}
}

func TestLogAsJSON(t *testing.T) {
	t.Parallel()
	p := launch(t, []string{"SILLAGE_LOG_FORMAT=json"}, "--listen", "127.0.0.1:0", "--http", "off").awaitLog(`"ready"`)
	p.stop(syscall.SIGTERM)
	var messages []string
	for line := range strings.Lines(p.log()) {
		var entry struct{ Msg string }
		must(t, json.Unmarshal([]byte(line), &entry))
		messages = append(messages, entry.Msg)
	}
	equal(t, "a healthy broker's log", strings.Join(messages, ","), "ready,stopped")
	launch(t, nil, "--log-level", "loud").wantExit(2, "not debug, info, warn or error")
}
