//go:build apps

package apps

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// A worker is Kafka Connect in distributed mode. The workers of a world form one cluster.
type worker struct {
	*process
	addr string // of its REST API, and so its id
}

// startWorker runs a worker with one plugin: a folder of classes, or of jars from harness.Jars. It does not wait for it.
func (w *world) startWorker(plugin string, more map[string]string) *worker {
	w.Helper()
	addr, err := harness.FreeAddr()
	w.check(err)
	plugins := w.TempDir()
	w.check(os.Symlink(plugin, filepath.Join(plugins, "plugin")))
	settings := map[string]string{
		"bootstrap.servers": w.bootstrap(),
		"group.id":          "connect",
		"listeners":         "http://" + addr,
		"key.converter":     "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":   "org.apache.kafka.connect.storage.StringConverter",
		"plugin.path":       plugins,
		// The rest shorten waits.
		"plugin.discovery":                 "service_load",
		"offset.flush.interval.ms":         "1000",
		"scheduled.rebalance.max.delay.ms": "0",
		"session.timeout.ms":               "6000",
		"heartbeat.interval.ms":            "1000",
		"consumer.session.timeout.ms":      "6000",
		"consumer.heartbeat.interval.ms":   "1000",
	}
	for _, store := range []string{"config", "offset", "status"} {
		settings[store+".storage.topic"], settings[store+".storage.replication.factor"] = "connect-"+store, "-1"
	}
	maps.Copy(settings, more)
	return &worker{w.startJava("the worker at "+addr, w.kafkaClasspath(), "org.apache.kafka.connect.cli.ConnectDistributed", w.propertiesFile(settings)), addr}
}

var restClient = http.Client{Timeout: 30 * time.Second}

// call sends request, if any, as JSON, and decodes the answer into response, if any.
func (k *worker) call(method, path string, request, response any) error {
	var body bytes.Buffer
	if request != nil {
		k.w.check(json.NewEncoder(&body).Encode(request))
	}
	asked, err := http.NewRequestWithContext(k.w.Context(), method, "http://"+k.addr+path, &body)
	k.w.check(err)
	asked.Header.Set("Content-Type", "application/json")
	answer, err := restClient.Do(asked)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Body.Close() }()
	text, err := io.ReadAll(answer.Body)
	switch {
	case err != nil:
		return err
	case answer.StatusCode >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %s: %s", method, path, answer.Status, text)
	case response == nil:
		return nil
	}
	return json.Unmarshal(text, response)
}

func (k *worker) awaitReady() {
	k.w.Helper()
	k.w.eventually(k.name+" is ready", func() error { return k.call(http.MethodGet, "/health", nil, nil) })
}

// putConnector tries until it succeeds: workers refuse changes while they rebalance.
func (k *worker) putConnector(name string, config map[string]string) {
	k.w.Helper()
	k.w.eventually("the connector "+name+" is created", func() error { return k.call(http.MethodPut, "/connectors/"+name+"/config", config, nil) })
}

// awaitTask returns the address of the worker that runs a connector's first task. A failed task fails the test.
func (k *worker) awaitTask(connector string) (addr string) {
	k.w.Helper()
	k.w.eventually("the task of "+connector+" runs", func() error {
		var status struct {
			State, Trace string
			Worker       string `json:"worker_id"`
		}
		err := k.call(http.MethodGet, "/connectors/"+connector+"/tasks/0/status", nil, &status)
		if status.State == "FAILED" {
			k.w.Fatalf("the task of %s failed: %s", connector, status.Trace)
		}
		if addr = status.Worker; err == nil && status.State != "RUNNING" {
			err = fmt.Errorf("it is %s", status.State)
		}
		return err
	})
	return addr
}
