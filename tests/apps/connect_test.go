//go:build apps

package apps

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestConnectCopiesAFileThroughKills(t *testing.T) {
	onOneAndThree(t, func(w *world) {
		settings := map[string]string{"exactly.once.source.support": "enabled", "consumer.isolation.level": "read_committed"}
		plugin := lineFilesPlugin(w)
		workers := []*worker{w.startWorker(plugin, settings), w.startWorker(plugin, settings)}
		files := fileCopy{w: w, source: filepath.Join(w.TempDir(), "source.txt"), sink: filepath.Join(w.TempDir(), "sink.txt")}
		files.write()
		for _, worker := range workers {
			worker.awaitReady()
		}
		workers[0].putConnector("source", map[string]string{
			"connector.class": "LineFiles$Source", "file": files.source, "topic": "lines", "exactly.once.support": "required",
			"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "-1",
		})
		workers[0].awaitTask("source")
		workers[1].putConnector("sink", map[string]string{"connector.class": "LineFiles$Sink", "file": files.sink, "topics": "lines"})
		files.await()

		// The survivor learns the connectors and the source's position from Connect's topics, and fences the old task.
		if workers[0].awaitTask("source") != workers[0].addr {
			slices.Reverse(workers)
		}
		files.write()
		workers[0].kill()
		files.writeAndAwait()

		topics, err := w.admin.ListTopics(w.Context(), "lines")
		w.check(err)
		w.crash(w.cluster.Broker(topics["lines"].Partitions[0].Leader), files.writeAndAwait)
		files.writeAndAwait()

		for _, connector := range []string{"source", "sink"} {
			if addr := workers[1].awaitTask(connector); addr != workers[1].addr {
				w.Errorf("the %s is said to run on %s, which is dead", connector, addr)
			}
		}
		w.eventually("the topic has each line once, in order", func() error {
			return w.committedValues("lines").differenceFrom(valuesByKey{"": files.lines})
		})
	})
}

func lineFilesPlugin(w *world) string {
	w.Helper()
	plugin := w.compile(w.kafkaClasspath(), "LineFiles")
	services := filepath.Join(plugin, "META-INF", "services")
	w.check(os.MkdirAll(services, 0o700))
	for service, class := range map[string]string{"source.SourceConnector": "LineFiles$Source", "sink.SinkConnector": "LineFiles$Sink"} {
		w.check(os.WriteFile(filepath.Join(services, "org.apache.kafka.connect."+service), []byte(class), 0o600))
	}
	return plugin
}

// A fileCopy is the file that the source connector reads, and the one that the sink connector writes.
type fileCopy struct {
	w            *world
	source, sink string
	lines        []string
}

func (f *fileCopy) write() {
	f.w.Helper()
	first := len(f.lines)
	for i := range 1000 {
		f.lines = append(f.lines, fmt.Sprint("line-", first+i))
	}
	file, err := os.OpenFile(f.source, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	f.w.check(err)
	_, err = file.WriteString(strings.Join(f.lines[first:], "\n") + "\n")
	f.w.check(err)
	f.w.check(file.Close())
}

// await lets the sink repeat lines, as it may after a rebalance.
func (f *fileCopy) await() {
	f.w.Helper()
	f.w.eventually(fmt.Sprintf("the sink has %d lines", len(f.lines)), func() error {
		text, err := os.ReadFile(f.sink)
		if err != nil {
			return err
		}
		missing := f.lines
		for line := range strings.Lines(string(text)) {
			// A killed sink may have left half a line, which the next one continues.
			if len(missing) > 0 && strings.HasSuffix(line, missing[0]+"\n") {
				missing = missing[1:]
			}
		}
		if len(missing) > 0 {
			return fmt.Errorf("it lacks %s", missing[0])
		}
		return nil
	})
}

func (f *fileCopy) writeAndAwait() {
	f.w.Helper()
	f.write()
	f.await()
}
