package node

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyReadinessFollowsTheNodesState(t *testing.T) {
	n := &Node{stopping: make(chan struct{})}
	routes := newHTTPServer(&guards{}, n.notReady, slog.New(slog.DiscardHandler)).Handler
	want := func(path string, status int, body string) {
		t.Helper()
		response := httptest.NewRecorder()
		routes.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil))
		if response.Code != status || response.Body.String() != body {
			t.Errorf("%s: %d %q, want %d %q", path, response.Code, response.Body, status, body)
		}
	}
	want("/healthz", http.StatusOK, "ok\n")
	want("/readyz", http.StatusServiceUnavailable, "starting\n")
	n.ready.Store(true)
	want("/readyz", http.StatusOK, "ok\n")
	close(n.stopping)
	want("/readyz", http.StatusServiceUnavailable, "stopping\n")
	want("/healthz", http.StatusOK, "ok\n")
}
