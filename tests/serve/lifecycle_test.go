package serve_test

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestHealthRoutes(t *testing.T) {
	t.Parallel()
	base := "http://" + serve(t, anyPorts).reported("http")
	for _, test := range []struct {
		method, path string
		want         int
	}{
		{http.MethodGet, "/healthz", http.StatusOK},
		{http.MethodGet, "/readyz", http.StatusOK},
		{http.MethodHead, "/readyz", http.StatusOK},
		{http.MethodPost, "/readyz", http.StatusMethodNotAllowed},
		{http.MethodGet, "/debug/pprof/", http.StatusNotFound},
	} {
		request, err := http.NewRequestWithContext(t.Context(), test.method, base+test.path, nil)
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		must(t, response.Body.Close())
		equal(t, "the status of "+test.method+" "+test.path, response.StatusCode, test.want)
	}
}

func TestSignalsStopAQuietBroker(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGINT} {
		p := serve(t, anyPorts)
		if _, err := os.Stat(filepath.Join(p.cmd.Dir, "data")); err != nil {
			t.Errorf("the default data folder: %v", err)
		}
		must(t, produce(t, p.addr(), "events", "x"))
		for _, addr := range []string{p.addr(), p.reported("http")} {
			silent, err := net.Dial("tcp", addr)
			must(t, err)
			t.Cleanup(func() { _ = silent.Close() })
		}
		p.stop(signal)
		lines := strings.Split(strings.TrimSpace(p.log()), "\n")
		if len(lines) != 2 || !strings.Contains(lines[1], "level=INFO msg=stopped") {
			t.Errorf("want a ready line and a stopped line:\n%s", p.log())
		}
	}
}

func TestAFailedDiskWriteExitsWithOneAndLosesNothing(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	p := launchAfter(t, "ulimit -f 8192", anyPorts, "--data-dir", folder).awaitReady() // no file grows past 4 or 8 MiB, by the shell
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	client := connect(t, p.addr(), kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	go func() {
		<-p.exited
		client.Close() // an idempotent producer would retry for ever
	}()
	acknowledged := int64(0)
	for acknowledged < 100 && client.ProduceSync(ctx, &kgo.Record{Topic: "full", Value: make([]byte, 500_000)}).FirstErr() == nil {
		acknowledged++
	}
	p.wantExit(1, folder, "file too large")

	ends, err := admin(t, serve(t, anyPorts, "--data-dir", folder).addr()).ListEndOffsets(ctx, "full")
	must(t, err)
	if end, _ := ends.Lookup("full", 0); acknowledged == 0 || end.Offset < acknowledged {
		t.Errorf("%d records were acknowledged, and the log ends at %d", acknowledged, end.Offset)
	}
}
