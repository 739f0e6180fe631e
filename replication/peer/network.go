package peer

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/internal/lobby"
	"github.com/sillage-io/sillage/storage"
)

const (
	greetingTimeout = 2 * time.Second
	// maxIdlePerPeer and maxConnections bound the sockets that a Network holds.
	maxIdlePerPeer = 32
	maxConnections = 4096
	// maxUngreeted keeps those who have proved nothing from taking all of them.
	maxUngreeted = 1024
)

// Handler answers one kind of request. ctx ends when the Network closes.
type Handler func(ctx context.Context, from Identity, shard uint64, payload []byte) ([]byte, error)

// Network is one broker's end of the connections between brokers.
type Network struct {
	listener  net.Listener
	security  Security // nil: none
	table     storage.Table
	ungreeted lobby.Lobby
	tunnels   atomic.Int64

	// Lock order: storing, then remembering, then mu.
	storing     sync.Mutex
	remembering sync.Mutex
	seen        map[Identity]sighting

	mu          sync.Mutex
	own         Greeting
	handlers    map[Method]Handler
	addresses   map[int32]address
	idle        map[Identity][]*connection
	connections map[*connection]Identity // each with whom it was dialled for

	tunnelHandlers map[Method]TunnelHandler

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Source says how an address became known. A later one overrides an earlier one.
type Source int

// The sources of an address.
const (
	FromMetadata Source = iota
	FromSettings
	fromGreeting
)

type address struct {
	hostPort string
	source   Source
}

// Listen serves peers on listener, which it takes over. table keeps this broker's history and what it has seen of others'.
func Listen(listener net.Listener, security Security, advertised string, self Identity, membership Membership, table storage.Table) (*Network, error) {
	n := &Network{
		listener: listener, security: security, table: table, seen: map[Identity]sighting{}, ungreeted: lobby.Lobby{Size: maxUngreeted},
		own:      Greeting{Identity: self, Membership: membership, Address: advertised, Run: rand.Text()},
		handlers: map[Method]Handler{}, tunnelHandlers: map[Method]TunnelHandler{}, addresses: map[int32]address{},
		idle: map[Identity][]*connection{}, connections: map[*connection]Identity{},
	}
	if err := n.Mark(); err != nil {
		return nil, err
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.running.Go(n.accept)
	return n, nil
}

// Become changes who this broker says it is.
func (n *Network) Become(self Identity, membership Membership) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.own.Identity, n.own.Membership = self, membership
}

// Claimant returns the address of a cluster's member that has called this broker as one of its own, if any has.
func (n *Network) Claimant() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.own.Claimant
}

// SetAddress says where a node takes connections.
func (n *Network) SetAddress(node int32, hostPort string, source Source) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if hostPort != "" && source >= n.addresses[node].source {
		n.addresses[node] = address{hostPort, source}
	}
}

// Handle sets the handler of a method.
func (n *Network) Handle(method Method, handler Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers[method] = handler
}

// HandleJSON sets the handler of a method whose request and answer are JSON.
func HandleJSON[Request, Answer any](n *Network, method Method, handler func(ctx context.Context, from Identity, shard uint64, request Request) (Answer, error)) {
	n.Handle(method, func(ctx context.Context, from Identity, shard uint64, payload []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(payload, &request); err != nil {
			return nil, err
		}
		answer, err := handler(ctx, from, shard, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(answer)
	})
}

// background runs work unless the Network is closed, and makes Close wait for it.
func (n *Network) background(work func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		n.running.Go(work)
	}
}

// track registers a connection, unless the Network is closed or full.
func (n *Network) track(c *connection, dialledFor Identity) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil || len(n.connections) >= maxConnections {
		_ = c.Close()
		return false
	}
	n.connections[c] = dialledFor
	return true
}

func (n *Network) close(c *connection) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closeLocked(c)
}

func (n *Network) closeLocked(c *connection) {
	delete(n.connections, c)
	_ = c.Close()
}

// Drop ends the calls to a peer that has fallen silent.
func (n *Network) Drop(to Identity) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.idle, to)
	for c, dialledFor := range n.connections {
		if dialledFor == to {
			n.closeLocked(c)
		}
	}
}

// Close ends every connection, and waits for the handlers.
func (n *Network) Close() {
	n.cancel()
	_ = n.listener.Close()
	n.mu.Lock()
	for c := range n.connections {
		n.closeLocked(c)
	}
	n.mu.Unlock()
	n.running.Wait()
}
