// Package console_test drives the console and the demo of the real binary: over HTTP, and with the tag browser in Chromium.
package console_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

const patience = 90 * time.Second

type object = map[string]any

// sharedBroker is for tests that keep to names of their own.
var sharedBroker = sync.OnceValues(func() (*harness.Broker, error) { return harness.Start(options("console.max.queries", "64")) })

func options(namesAndValues ...string) harness.Options {
	settings := harness.WireSettings()
	settings["sql.job.memory.bytes"] = "4000000000" // for the race detector
	for i := 0; i < len(namesAndValues); i += 2 {
		settings[namesAndValues[i]] = namesAndValues[i+1]
	}
	return harness.Options{Settings: settings}
}

// A visitor sends what the console's page would.
type visitor struct {
	*testing.T
	addr, url string
	header    http.Header
}

func visit(t *testing.T, addr, httpAddr string) visitor {
	return visitor{t, addr, "http://" + httpAddr, http.Header{"X-Sillage-Console": {"1"}}}
}

func shared(t *testing.T) visitor {
	t.Parallel()
	broker, err := sharedBroker()
	if err != nil {
		t.Fatal(err)
	}
	return visit(t, broker.Addr, broker.HTTPAddr)
}

func start(t *testing.T, size int, options harness.Options) (visitor, *harness.Cluster) {
	t.Parallel()
	cluster, err := harness.StartCluster(size, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(harness.Tail(cluster.Log(), 40))
		}
		_ = cluster.Close()
	})
	return visit(t, cluster.Brokers[0].Addr, cluster.Brokers[0].HTTPAddr), cluster
}

func (v visitor) with(name, value string) visitor {
	v.header = v.header.Clone()
	v.header.Set(name, value)
	return v
}

func (v visitor) check(err error) {
	v.Helper()
	if err != nil {
		v.Fatal(err)
	}
}

func (v visitor) equal(got, want any) {
	v.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		v.Fatalf("got:\n%.2000s\nwant:\n%.2000s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (v visitor) contains(text string, phrases ...string) {
	v.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			v.Fatalf("%s is not in:\n%.2000s", phrase, text)
		}
	}
}

// open is a GET without a body, and otherwise a POST. A path with no leading slash is one of the page's own routes.
func (v visitor) open(path string, body any) *http.Response {
	v.Helper()
	if !strings.HasPrefix(path, "/") {
		path = "/console/api/" + path
	}
	method, content := http.MethodGet, new(bytes.Buffer)
	if body != nil {
		method = http.MethodPost
		v.check(json.NewEncoder(content).Encode(body))
	}
	request, err := http.NewRequestWithContext(v.Context(), method, v.url+path, content)
	v.check(err)
	request.Header, request.Host = v.header, v.header.Get("Host")
	response, err := (&http.Client{Timeout: patience}).Do(request)
	v.check(err)
	return response
}

func (v visitor) send(path string, body any) (int, string) {
	v.Helper()
	response := v.open(path, body)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	v.check(err)
	return response.StatusCode, string(text)
}

func (v visitor) gets(status int, path string, body any, phrases ...string) string {
	v.Helper()
	got, text := v.send(path, body)
	if got != status {
		v.Fatalf("%s: status %d, want %d: %.2000s", path, got, status, text)
	}
	v.contains(text, phrases...)
	return text
}

func ask[T any](v visitor, path string, body any) (answer T) {
	v.Helper()
	v.check(json.Unmarshal([]byte(v.gets(http.StatusOK, path, body)), &answer))
	return answer
}

func (v visitor) awaits(path string, body any, phrase string) {
	v.Helper()
	v.until(func() string { _, text := v.send(path, body); return text }, phrase)
}

func (v visitor) until(look func() string, phrase string) {
	v.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(look(), phrase); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			v.contains(look(), phrase)
		}
	}
}

func (v visitor) client(more ...kgo.Opt) *kgo.Client {
	v.Helper()
	client, err := kgo.NewClient(append(more, kgo.SeedBrokers(v.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	v.check(err)
	v.Cleanup(client.Close)
	return client
}

func (v visitor) admin(more ...kgo.Opt) *kadm.Client { return kadm.NewClient(v.client(more...)) }

func (v visitor) createTopic(name string, partitions int) {
	v.Helper()
	v.gets(http.StatusOK, "topics", object{"name": name, "partitions": partitions, "configs": object{"retention.ms": "-1"}})
}

func (v visitor) produce(records ...*kgo.Record) {
	v.Helper()
	v.check(v.client().ProduceSync(v.Context(), records...).FirstErr())
}

func (v visitor) register(subject, schema string) int {
	v.Helper()
	return ask[struct{ ID int }](v, "/subjects/"+subject+"/versions", object{"schema": schema}).ID
}
