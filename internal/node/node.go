package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/metrics"
	"github.com/sillage-io/sillage/internal/server"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/storage"
)

const (
	// handOverTimeout is how long a stop waits for other brokers to take over what this one leads.
	handOverTimeout = 5 * time.Second
	// drainTimeout is how long it then waits for clients to take their last replies.
	drainTimeout = 5 * time.Second
)

var (
	errStarting = errors.New("starting")
	errStopping = errors.New("stopping")
)

// failedStopTimeout bounds the stop of a broker that has failed, whose disk may never answer.
const failedStopTimeout = 30 * time.Second

// redirectTime is how long a broker that has handed over goes on telling clients where to go.
// franz-go fails a write for good when a new connection closes before its first answer.
const redirectTime = 500 * time.Millisecond

// Node is a running broker.
type Node struct {
	logger  *slog.Logger
	metrics *metrics.Metrics
	// The parts, in the order that they start. Those after a failed one are nil.
	ports  *ports
	http   *httpServer
	folder *storage.Folder
	member *cluster.Member
	server *server.Server

	ready        atomic.Bool
	noSuccessors atomic.Bool // the whole cluster is stopping
	stopping     chan struct{}
	stop         func() error
}

// Run serves until ctx ends, which is no error, until the broker is removed from its cluster,
// which is none either, or until it fails.
func Run(ctx context.Context, config *Config, logger *slog.Logger) error {
	run := runBroker
	if config.localBrokers > 0 {
		run = runLocalCluster
	}
	if err := run(ctx, config, logger); err != nil && !errors.Is(err, ctx.Err()) {
		return err
	}
	logger.Info("stopped")
	return nil
}

// await returns when ctx ends or the node stops, and reports whether it could be closed.
func (n *Node) await(ctx context.Context) (bool, error) {
	select {
	case <-ctx.Done():
	case <-n.stopping:
	}
	closed := make(chan error, 1)
	go func() { closed <- n.Close() }()
	select {
	case err := <-closed:
		return true, err
	case <-n.member.Failed():
	}
	select {
	case err := <-closed:
		return true, err
	case <-time.After(failedStopTimeout):
		return false, fmt.Errorf("stopped: %w", n.member.Err())
	}
}

// Start returns a node that serves clients. ctx bounds only the start.
func Start(ctx context.Context, config *Config, logger *slog.Logger) (*Node, error) {
	config.logWarnings(logger)
	bound, err := bindPorts(config)
	if err != nil {
		return nil, err
	}
	return startOn(ctx, bound, config, logger)
}

func startOnce(ctx context.Context, bound *ports, config *Config, logger *slog.Logger) (*Node, error) {
	n := &Node{logger: logger, metrics: metrics.New(), ports: bound, stopping: make(chan struct{})}
	n.stop = sync.OnceValue(n.stopParts)
	if err := n.startParts(ctx, config); err != nil {
		return nil, errors.Join(err, n.stop())
	}
	n.ready.Store(true)
	n.logReady()
	go n.stopOnFailure()
	return n, nil
}

func (n *Node) startParts(ctx context.Context, config *Config) error {
	dataDir, err := filepath.Abs(config.dataDir)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	guards, err := config.openGuards(settings.NewScope(config.security.values), n.logger)
	if err != nil {
		return err
	}
	n.http = newHTTPServer(guards, n.notReady, n.logger)
	if n.ports.http != nil {
		go func() { _ = n.http.Serve(guards.withTLS(n.ports.http)) }() // it returns when closed
	}
	if config.disk == nil {
		if config.disk, err = machine(n.logger); err != nil {
			return err
		}
	}
	if n.folder, err = storage.OpenFolder(config.disk, dataDir, n.logger); err != nil {
		return err
	}
	if n.member, err = cluster.Open(ctx, n.memberConfig(config, guards)); err != nil {
		return err
	}
	if err := n.bootstrap(ctx, config.security.bootstrap); err != nil {
		return err
	}
	n.server = server.New(server.Config{
		Member:          n.member,
		Logger:          n.logger,
		Metrics:         n.metrics,
		Policies:        guards.policies,
		MaxRequestBytes: int(n.member.Settings().MaxRequestBytes),
		IdleTimeout:     n.member.Settings().ConnectionMaxIdle,
		JobCommand:      config.jobCommand,
		ServeHTTP:       n.http.serveGuest,
	})
	n.mountObserving(config)
	n.http.mountRegistry(n.server.AskRegistry)
	n.mountConsole()
	n.http.names = n.ownNames(config)
	n.http.open(n.server)
	for _, client := range n.ports.clients {
		n.server.Serve(client.name, client.socket)
	}
	return nil
}

func (n *Node) memberConfig(config *Config, guards *guards) cluster.Config {
	member := cluster.Config{
		Folder: n.folder, NodeID: config.nodeID, ClusterID: config.clusterID, Rack: config.rack,
		Endpoints: n.endpoints(), Settings: n.staticSettings(config), Logger: n.logger,
		OnSync: func(took time.Duration) { n.metrics.JournalSeconds.Observe(took.Seconds()) },
	}
	if n.ports.peer == nil {
		return member
	}
	member.PeerListener, member.PeerAddress = n.ports.peer.socket, n.ports.peer.advertised.String()
	member.PeerSecurity = guards.peers
	member.Peers = map[int32]string{}
	for id, at := range config.peers {
		member.Peers[id] = at.String()
	}
	for _, at := range config.join {
		member.Join = append(member.Join, at.String())
	}
	return member
}

func (n *Node) endpoints() []metadata.Endpoint {
	var endpoints []metadata.Endpoint
	for _, client := range n.ports.clients {
		endpoints = append(endpoints, metadata.Endpoint{Listener: client.name, Host: client.advertised.host, Port: int32(client.advertised.port)})
	}
	return endpoints
}

// staticSettings describes what is in force, whichever flag or setting chose it.
func (n *Node) staticSettings(config *Config) settings.Values {
	static := maps.Clone(config.static)
	static["node.id"] = strconv.Itoa(int(config.nodeID))
	static["broker.id"] = static["node.id"]
	static["log.dirs"] = n.folder.Path
	static["listeners"], static["advertised.listeners"] = n.listenerLists()
	return static
}

func (n *Node) listenerLists() (bound, advertised string) {
	var binds, advertisements []string
	for _, client := range n.ports.clients {
		binds = append(binds, endpoint{client.name, client.bind}.String())
		advertisements = append(advertisements, endpoint{client.name, client.advertised}.String())
	}
	return strings.Join(binds, ","), strings.Join(advertisements, ",")
}

func (n *Node) logReady() {
	bound, advertised := n.listenerLists()
	fields := []any{"node", n.member.ID(), "listeners", bound}
	if advertised != bound {
		fields = append(fields, "advertised", advertised)
	}
	if n.ports.peer != nil {
		fields = append(fields, "peer", n.ports.peer.advertised.String())
	}
	if n.ports.http != nil {
		fields = append(fields, "http", n.ports.http.Addr().String())
	}
	n.logger.Info("ready", append(fields, "data", n.folder.Path, "cluster", n.member.Image().ID)...)
}

func (n *Node) notReady() error {
	select {
	case <-n.stopping:
		return errStopping
	default:
	}
	if !n.ready.Load() {
		return errStarting
	}
	return nil
}

// stopOnFailure closes the ports of a broker that can no longer write, so that its clients look elsewhere.
func (n *Node) stopOnFailure() {
	select {
	case <-n.member.Failed():
		_ = n.stop() // Close reports it
	case <-n.stopping:
	}
}

// Addr returns the address that the first listener advertises.
func (n *Node) Addr() string { return n.ports.clients[0].advertised.String() }

// HTTPAddr returns where this machine reaches the HTTP port, which must be on.
func (n *Node) HTTPAddr() string {
	bound := n.ports.http.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		return net.JoinHostPort(loopback, strconv.Itoa(bound.Port))
	}
	return bound.String()
}

// Close stops the node, and reports a failure that stopped it earlier. Later calls return the same.
func (n *Node) Close() error { return n.stop() }

func (n *Node) handOver() {
	if n.noSuccessors.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	if n.member.HandOver(ctx); ctx.Err() != nil {
		n.logger.Warn("stopping before other brokers have taken over every partition")
	}
	if n.member.Err() == nil && len(n.member.View().LiveBrokers()) > 1 {
		time.Sleep(redirectTime)
	}
}

func (n *Node) stopParts() error {
	close(n.stopping)
	if n.server != nil {
		n.server.StopJobs()
		n.handOver()
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if n.server.Shutdown(ctx) != nil {
			n.logger.Warn("closed connections that had replies waiting")
		}
	}
	var err error
	if n.member != nil {
		err = n.member.Close()
		if failure := n.member.Err(); errors.Is(failure, cluster.ErrDecommissioned) {
			n.logger.Info("this broker has been removed from its cluster; its data folder can be deleted", "data", n.folder.Path)
		} else if failure != nil {
			err = fmt.Errorf("stopped: %w", failure)
		}
	}
	if n.folder != nil {
		err = errors.Join(err, n.folder.Close())
	}
	if n.http != nil {
		_ = n.http.Close()
	}
	n.ports.close()
	return err
}
