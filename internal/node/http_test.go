package node

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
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

func TestIdleHTTPConnectionsMakeRoomForAProbe(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config = &newHTTPServer(&guards{}, nil, slog.New(slog.DiscardHandler)).Server
	server.Config.ReadTimeout = 0 // Only the limit may close one.
	server.Start()
	defer server.Close()
	idle := make([]net.Conn, maxHTTPConnections)
	for i := range idle {
		var err error
		if idle[i], err = net.Dial("tcp", server.Listener.Addr().String()); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = idle[i].Close() }()
	}
	response, err := server.Client().Get(server.URL + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	_ = idle[0].SetReadDeadline(time.Now().Add(20 * time.Second))
	if _, err := idle[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest connection is not closed: %v", err)
	}
}
