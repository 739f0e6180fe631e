package node

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/lobby"
	"github.com/sillage-io/sillage/internal/schema"
	"github.com/sillage-io/sillage/protocol"
)

const (
	httpTimeout        = 10 * time.Second
	httpIdleTimeout    = time.Minute
	maxHTTPHeaderBytes = 16 << 10
	// maxHTTPConnections keeps strangers from using up the descriptors that segments need.
	maxHTTPConnections = 256
)

// httpBroker is what the HTTP port needs of the running broker.
type httpBroker interface {
	Credential(user string, hash sasl.Hash) (sasl.Credential, bool)
	AuthorizeHTTP(principal, host string, operation acl.Operation) error
}

// httpServer serves the health routes to anyone, and every other to the users of the Kafka listeners.
type httpServer struct {
	http.Server
	guards   *guards
	refusals *login.Refusals
	guarded  *http.ServeMux

	// These are set before isOpen.
	broker httpBroker
	names  func() []string
	isOpen atomic.Bool
}

// newHTTPServer takes notReady, which returns why clients should not be sent here, or nil.
func newHTTPServer(guards *guards, notReady func() error, logger *slog.Logger) *httpServer {
	h := &httpServer{guards: guards, refusals: login.NewRefusals(logger), guarded: http.NewServeMux()}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, nil) })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) { answerProbe(w, notReady()) })
	for _, probe := range []string{"/healthz", "/readyz"} {
		routes.HandleFunc(probe, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "a probe is a GET", http.StatusMethodNotAllowed)
		})
	}
	routes.HandleFunc("/", h.serveGuarded)
	connections := &lobby.Lobby{Size: maxHTTPConnections}
	h.Server = http.Server{
		Handler:        routes,
		ReadTimeout:    httpTimeout,
		WriteTimeout:   httpTimeout,
		IdleTimeout:    httpIdleTimeout,
		MaxHeaderBytes: maxHTTPHeaderBytes,
		ErrorLog:       slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				connections.Enter(conn)
			case http.StateClosed, http.StateHijacked:
				connections.Leave(conn)
			default:
			}
		},
	}
	return h
}

// open starts to serve the routes that need the broker's users and ACLs.
func (h *httpServer) open(broker httpBroker) {
	h.broker = broker
	h.isOpen.Store(true)
}

type principalKey struct{}

func principalOf(r *http.Request) string { return r.Context().Value(principalKey{}).(string) }

func (h *httpServer) serveGuarded(w http.ResponseWriter, r *http.Request) {
	if !h.isOpen.Load() {
		refuseHTTP(w, r, errStarting.Error(), http.StatusServiceUnavailable)
		return
	}
	switch principal, ok := h.identify(w, r); {
	case !ok:
	case principal == login.Anonymous && isFromBrowser(r) && !h.isOwnName(r.Host):
		refuseName(w, r)
	default:
		h.guarded.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), principalKey{}, principal)))
	}
}

// mount adds a route for the users whose ACLs allow an operation on the cluster.
func (h *httpServer) mount(pattern string, needs acl.Operation, handler http.Handler) {
	h.guarded.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		if err := h.broker.AuthorizeHTTP(principalOf(r), host, needs); err != nil {
			http.Error(w, *protocol.ErrorMessage(err), http.StatusForbidden)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// mountRegistry adds the schema registry's routes, which check the ACLs of each subject themselves.
func (h *httpServer) mountRegistry(forward schema.Forward) {
	handler := sync.OnceValue(func() http.Handler { return schema.NewHandler(forward, principalOf) })
	for _, root := range schema.Roots {
		for _, pattern := range []string{"/" + root, "/" + root + "/"} {
			h.guarded.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) })
		}
	}
}

// refuseHTTP answers in the form that the route's clients read.
func refuseHTTP(w http.ResponseWriter, r *http.Request, message string, status int) {
	if schema.Owns(r) {
		schema.Refuse(w, r, message, status)
	} else {
		http.Error(w, message, status)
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
