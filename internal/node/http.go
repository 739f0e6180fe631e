package node

import (
	"io"
	"log/slog"
	"net/http"
	"time"
)

const (
	httpTimeout        = 10 * time.Second
	httpIdleTimeout    = time.Minute
	maxHTTPHeaderBytes = 16 << 10
)

// newHTTPServer serves the health routes. notReady returns why clients should
// not be sent here, or nil.
func newHTTPServer(notReady func() error, logger *slog.Logger) *http.Server {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, nil) })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, notReady()) })
	return &http.Server{
		Handler:        routes,
		ReadTimeout:    httpTimeout,
		WriteTimeout:   httpTimeout,
		IdleTimeout:    httpIdleTimeout,
		MaxHeaderBytes: maxHTTPHeaderBytes,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
}

func answerProbe(w http.ResponseWriter, problem error) {
	w.Header().Set("Cache-Control", "no-store")
	if problem != nil {
		http.Error(w, problem.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}
