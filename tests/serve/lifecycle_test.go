package serve_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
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
