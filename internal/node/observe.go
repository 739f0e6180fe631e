package node

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/metrics"
)

const defaultProfileSeconds, maxProfileSeconds = 30, 300

// observing is how a broker lets itself be seen, beyond its metrics.
type observing struct {
	logJSON   bool
	logLevel  slog.Level
	profiling bool
}

func (c *Config) readObserving(in *inputs) error {
	format := strings.ToLower(in.logFormat.orElse("text"))
	if c.observing.logJSON = format == "json"; format != "text" && format != "json" {
		return in.logFormat.wrongf("%.30q is not text or json", format)
	}
	if c.observing.logLevel.UnmarshalText([]byte(in.logLevel.orElse("info"))) != nil {
		return in.logLevel.wrongf("%.30q is not debug, info, warn or error", in.logLevel.value)
	}
	var err error
	if c.observing.profiling, err = strconv.ParseBool(in.profiling.orElse("false")); err != nil {
		return in.profiling.wrongf("%.30q is not true or false", in.profiling.value)
	}
	return nil
}

// NewLogger returns a logger with the format and level that were asked for.
func (c *Config) NewLogger(to io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: c.observing.logLevel}
	if c.observing.logJSON {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}

func (n *Node) mountObserving(config *Config) {
	n.metrics.Read(n.member.ReadMetrics)
	n.metrics.Read(func(scrape metrics.Scrape) { scrape.RefusedLogins("http", n.http.refusals.Total()) })
	n.http.mount("GET /metrics", acl.Describe, n.metrics.Handler(n.logger))
	if config.observing.profiling {
		n.http.mount("GET /debug/pprof/{kind}", acl.Alter, http.HandlerFunc(serveProfile))
	}
}

// serveProfile stands in for net/http/pprof, which would open its routes on the default mux of any
// program that embeds a broker, and which serves the command line, where passwords may be.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if profile := pprof.Lookup(r.PathValue("kind")); profile != nil {
		debug, _ := strconv.Atoi(r.FormValue("debug"))
		_ = profile.WriteTo(w, debug) // It fails only when the client has gone.
		return
	}
	if r.PathValue("kind") != "profile" {
		http.Error(w, "the profiles are profile (CPU), heap, allocs and goroutine", http.StatusNotFound)
		return
	}
	seconds := defaultProfileSeconds
	if text := r.FormValue("seconds"); text != "" {
		seconds, _ = strconv.Atoi(text)
	}
	if seconds < 1 || seconds > maxProfileSeconds {
		http.Error(w, fmt.Sprintf("seconds must be from 1 to %d", maxProfileSeconds), http.StatusBadRequest)
		return
	}
	duration, control := time.Duration(seconds)*time.Second, http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Time{})
	_ = control.SetWriteDeadline(time.Now().Add(duration + httpTimeout))
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(duration):
	case <-r.Context().Done():
	}
}
