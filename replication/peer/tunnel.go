package peer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// maxTunnels leaves most of maxConnections to replication.
const maxTunnels = 1024

var errTooManyTunnels = fmt.Errorf("a broker has at most %d tunnels to and from others", maxTunnels)

// TunnelHandler judges a request for a tunnel. What it returns takes the connection over, and must close it.
type TunnelHandler func(payload []byte) (func(net.Conn), error)

// HandleTunnel sets the handler of a method after whose answer the connection carries bytes, and no more frames.
func (n *Network) HandleTunnel(method Method, handler TunnelHandler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tunnelHandlers[method] = handler
}

// OpenTunnel makes a connection of its own to a broker's TunnelHandler. ctx bounds only the opening.
func (n *Network) OpenTunnel(ctx context.Context, to Identity, method Method, payload []byte) (net.Conn, error) {
	n.mu.Lock()
	hostPort := n.addresses[to.Node].hostPort
	n.mu.Unlock()
	if hostPort == "" {
		return nil, fmt.Errorf("the address of node %d is not known", to.Node)
	}
	c, _, err := n.dial(ctx, hostPort, &to)
	if err != nil {
		return nil, err
	}
	t, err := n.newTunnel(c)
	if err != nil {
		n.close(c)
		return nil, err
	}
	answer, err := c.exchange(ctx, maxGuestBytes, method, 0, payload)
	if err == nil {
		_, err = answer.outcome()
	}
	if err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (n *Network) tunnelHandler(method Method) TunnelHandler {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.tunnelHandlers[method]
}

// serveTunnel returns when the connection has had its use.
func (n *Network) serveTunnel(c *connection, handler TunnelHandler, request frame) {
	var takeOver func(net.Conn)
	t, err := n.newTunnel(c)
	if err == nil {
		defer func() { _ = t.Close() }()
		takeOver, err = handler(request.payload)
	}
	if !c.reply(request, nil, err) || err != nil || c.SetDeadline(time.Time{}) != nil {
		return
	}
	takeOver(t)
	select {
	case <-t.closed:
	case <-n.ctx.Done():
	}
}

// A tunnel is a connection's stream of bytes, inside TLS if the peer port has that.
type tunnel struct {
	*connection
	close  func()
	closed chan struct{}
}

func (n *Network) newTunnel(c *connection) (*tunnel, error) {
	if n.tunnels.Add(1) > maxTunnels {
		n.tunnels.Add(-1)
		return nil, errTooManyTunnels
	}
	t := &tunnel{connection: c, closed: make(chan struct{})}
	t.close = sync.OnceFunc(func() {
		n.close(c)
		n.tunnels.Add(-1)
		close(t.closed)
	})
	return t, nil
}

func (t *tunnel) Read(p []byte) (int, error) { return t.reader.Read(p) }

func (t *tunnel) Write(p []byte) (int, error) {
	if t.secured == nil {
		return t.Conn.Write(p)
	}
	written, _ := t.secured.Write(p) // Flush reports it.
	return written, t.secured.Flush()
}

func (t *tunnel) Close() error {
	t.close()
	return nil
}
