// Package server answers Kafka clients: it owns the listeners and connections,
// and has a handler file for each API or close family of them.
//
// It is not offered to other programs.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/server/memory"
)

const (
	// shutdownPatience is how long handlers may go on after Shutdown before their context ends.
	shutdownPatience = 250 * time.Millisecond
	acceptRetryDelay = 100 * time.Millisecond
)

// Config is what a Server needs. Every field is required.
type Config struct {
	Member  *cluster.Member
	Logger  *slog.Logger
	Metrics *metrics.Metrics
	// Policies say what each listener asks of its clients. One that has none is open.
	Policies map[string]*login.Policy
	// MaxRequestBytes is socket.request.max.bytes.
	MaxRequestBytes int
	// IdleTimeout is connections.max.idle.ms. When it is not positive, connections never time out.
	IdleTimeout time.Duration
	// JobCommand has the arguments that make this program the worker of a SQL job. With none, jobs are refused.
	JobCommand []string
	// ServeHTTP takes over a job's connection to the schema registry.
	ServeHTTP func(Guest, net.Conn)
}

// Server serves the Kafka protocol on any number of listeners.
type Server struct {
	config Config
	member *cluster.Member
	logger *slog.Logger
	apis   apiTable
	groups *groupRuntime
	txns   transactions
	shares shares
	jobs   sqlJobs
	guests cluster.Tunnels[Guest]

	schemas schemas

	// malformedLogRate keeps a stranger from filling the disk with warnings.
	malformedLogRate *rate.Limiter

	traffic traffic
	lags    cluster.Service[[]position, []lag]

	admission     *admission
	memory        *memory.Budget
	quotas        *quota.Meter
	fetchSessions fetchSessions
	refusals      *login.Refusals
	authorizer    *authorizer // nil when ACLs are off

	// stopping is closed when Shutdown begins; ctx ends a little later.
	stopping chan struct{}
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*connection]struct{}
}

// New returns a server with no listeners yet. It must be shut down.
func New(config Config) *Server {
	s := &Server{
		config:      config,
		member:      config.Member,
		logger:      config.Logger,
		stopping:    make(chan struct{}),
		connections: make(map[*connection]struct{}),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.malformedLogRate = rate.NewLimiter(denialsLoggedPerSecond, denialLogBurst)
	s.refusals = login.NewRefusals(s.logger)
	s.authorizer = newAuthorizer(s.member.Settings())
	s.admission, s.memory, s.quotas = newAdmission(), memory.NewBudget(s.member.Settings().RequestMemoryBytes), newQuotaMeter(s.member.Settings())
	s.apis = newAPITable(s.families())
	s.startGroups()
	s.startTransactions()
	s.startShares()
	s.startRegistry()
	s.startMetrics()
	s.startJobs()
	return s
}

// Serve starts accepting clients under the listener's name, and returns at
// once. The server closes the listener when it shuts down.
func (s *Server) Serve(name string, listener net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isStopping() {
		_ = listener.Close()
		return
	}
	s.listeners = append(s.listeners, listener)
	s.running.Go(func() { s.accept(name, listener) })
}

func (s *Server) accept(name string, listener net.Listener) {
	for failing := false; ; {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			failing = false
			s.admit(newConnection(s, name, socket))
			continue
		}
		if !failing {
			s.logger.Warn("cannot accept clients", "listener", name, "error", err)
		}
		failing = true
		select {
		case <-time.After(acceptRetryDelay):
		case <-s.stopping:
			return
		}
	}
}

// Shutdown stops taking requests, wakes those that are parked, and waits for
// the replies in flight. If ctx ends first, it drops them and returns ctx's error.
func (s *Server) Shutdown(ctx context.Context) error {
	s.StopJobs()
	s.mu.Lock()
	if !s.isStopping() {
		close(s.stopping)
	}
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	s.mu.Unlock()
	s.eachConnection((*connection).interruptRead)

	defer s.cancel()
	defer time.AfterFunc(shutdownPatience, s.cancel).Stop()
	stopWatching := context.AfterFunc(ctx, func() { s.eachConnection((*connection).abort) })
	s.running.Wait()
	s.fetchSessions.close()
	s.txns.close()
	s.shares.close()
	s.groups.Close()
	if !stopWatching() {
		return ctx.Err()
	}
	return nil
}

func (s *Server) eachConnection(do func(*connection)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.connections {
		do(c)
	}
}

func (s *Server) isStopping() bool { return isClosed(s.stopping) }

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
