package server

import (
	"context"
	"maps"
	"math"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/internal/quota"
	"github.com/sillage-io/sillage/internal/server/memory"
	"github.com/sillage-io/sillage/internal/settings"
)

const (
	// keptDescriptors are for segments, journals and peers: a broker that cannot open a file has to stop.
	keptDescriptors = 4096
	lookupTimeout   = 2 * time.Second
	// limitWarningInterval spaces the log lines about clients that meet a limit.
	limitWarningInterval = 10 * time.Second
)

// admission decides which connections are served.
type admission struct {
	// descriptors is how many connections the limit on open files allows.
	descriptors int
	// freed wakes a listener that waits at max.connections.
	freed    chan struct{}
	refused  atomic.Int64
	warnings sync.Map // of *rate.Sometimes, by message

	// byHost is guarded by Server.mu.
	byHost map[string]int

	resolving sync.Mutex
	overrides map[string]int
	resolved  map[string]int
}

func newAdmission() *admission {
	files := unix.Rlimit{Cur: math.MaxInt32}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &files) // Without an answer there is no limit to keep to.
	most := int(min(files.Cur, math.MaxInt32))
	return &admission{descriptors: max(most-keptDescriptors, most/4), freed: make(chan struct{}, 1), byHost: map[string]int{}}
}

// admit serves a connection. As in Kafka, it holds up the listener while the
// broker has too many, and closes one whose address has too many.
func (s *Server) admit(c *connection) {
	for {
		limits := &s.member.Settings().Limits
		perHost := s.admission.limitOf(s.ctx, c.caller.host, limits)
		switch hostHasRoom, started := s.tryStart(c, min(limits.MaxConnections, s.admission.descriptors), perHost); {
		case started:
			return
		case !hostHasRoom:
			s.admission.refused.Add(1)
			s.warnOfLimit("closing a connection: its address is at max.connections.per.ip", c)
			c.abort()
			return
		}
		s.warnOfLimit("new connections wait: the broker is at max.connections, or at its limit on open files", c)
		select {
		case <-s.admission.freed:
		case <-time.After(acceptRetryDelay):
		case <-s.stopping:
			c.abort()
			return
		}
	}
}

func (s *Server) tryStart(c *connection, most, mostPerHost int) (hostHasRoom, started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	host := c.caller.host
	if hostHasRoom = s.admission.byHost[host] < mostPerHost; !hostHasRoom || len(s.connections) >= most {
		return hostHasRoom, false
	}
	s.connections[c] = struct{}{}
	s.admission.byHost[host]++
	s.running.Go(func() {
		c.serve()
		s.forget(c, host)
	})
	return true, true
}

func (s *Server) forget(c *connection, host string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.connections, c)
	if s.admission.byHost[host]--; s.admission.byHost[host] == 0 {
		delete(s.admission.byHost, host)
	}
	select {
	case s.admission.freed <- struct{}{}:
	default:
	}
}

// limitOf looks up the names in the overrides once for each change to them.
func (a *admission) limitOf(ctx context.Context, host string, limits *settings.Limits) int {
	if host == guestListener {
		return math.MaxInt
	}
	a.resolving.Lock()
	defer a.resolving.Unlock()
	if !maps.Equal(a.overrides, limits.MaxConnectionsByHost) {
		a.overrides, a.resolved = limits.MaxConnectionsByHost, map[string]int{}
		for name, count := range a.overrides {
			for _, address := range addressesOf(ctx, name) {
				a.resolved[address.Unmap().String()] = count
			}
		}
	}
	if count, overridden := a.resolved[host]; overridden {
		return count
	}
	return limits.MaxConnectionsPerIP
}

// addressesOf returns none for a name that is not known.
func addressesOf(ctx context.Context, name string) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	return addresses
}

func (s *Server) warnOfLimit(message string, c *connection) {
	spacing, _ := s.admission.warnings.LoadOrStore(message, &rate.Sometimes{Interval: limitWarningInterval})
	spacing.(*rate.Sometimes).Do(func() { s.logger.Warn(message, "client", c.socket.RemoteAddr().String()) })
}

// clientLoad is what clients are taking of a server. Its counts run from the server's start.
type clientLoad struct {
	Connections int
	// RefusedConnections were closed at max.connections.per.ip.
	RefusedConnections int64
	Memory             memory.Usage
	// Throttled is the sum of the throttle times in replies.
	Throttled map[quota.Kind]time.Duration
}

// currentLoad returns the figures as they are now.
func (s *Server) currentLoad() clientLoad {
	load := clientLoad{RefusedConnections: s.admission.refused.Load(), Memory: s.memory.Usage(), Throttled: s.quotas.Paused()}
	s.mu.Lock()
	defer s.mu.Unlock()
	load.Connections = len(s.connections)
	return load
}
