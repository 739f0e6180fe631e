package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/server/memory"
	"github.com/sillage-io/sillage/protocol"
)

const (
	// hangUpWatchDelay spares quick requests the cost of watching the socket.
	hangUpWatchDelay = time.Second
	// lingerTime is how long a closing connection discards what the client still sends.
	lingerTime = 50 * time.Millisecond
)

// A connection reads one client's requests and handles them in its own
// goroutine, one at a time, so that each sees the effects of those before it.
// Only pipelined requests finish elsewhere: see pipeline.
type connection struct {
	server  *Server
	socket  net.Conn
	caller  caller
	session session
	frames  *protocol.FrameReader
	// out belongs to the pipeline while that has requests in flight.
	out      output
	pipeline pipeline
	putOff   putOffWrites

	memory     *memory.Account
	arrival    arrival
	mutedUntil time.Time

	// ctx is for handlers. It may end while replies in flight are still wanted; alive does not.
	ctx, alive       context.Context
	cancel, endAlive context.CancelFunc

	hangUpTimer     *time.Timer
	watchEnded      chan struct{}
	watchIsUnwanted atomic.Bool
}

func newConnection(s *Server, listener string, socket net.Conn) *connection {
	host, _, _ := net.SplitHostPort(socket.RemoteAddr().String())
	session, socket := s.secure(listener, socket)
	c := &connection{
		session:    session,
		server:     s,
		socket:     socket,
		caller:     caller{listener: listener, host: host, principal: anonymous},
		out:        output{socket: socket, timeout: s.config.IdleTimeout},
		watchEnded: make(chan struct{}),
	}
	c.pipeline.connection = c
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	c.alive, c.endAlive = context.WithCancel(context.Background())
	c.caller.connected = c.alive
	c.frames = protocol.NewFrameReader(c, s.config.MaxRequestBytes)
	c.memory = s.memory.Open(c.evict)
	c.frames.Meter, c.caller.memory, c.out.memory = c, c.memory, c.memory
	return c
}

func (c *connection) serve() {
	defer c.abort()
	defer c.linger()
	defer c.sayGoodbye()
	defer c.pipeline.close()
	defer c.containPanic()
	defer c.memory.Finish()
	err := c.logIn()
	c.memory.Finish()
	for err == nil && !c.server.isStopping() && c.ctx.Err() == nil {
		if err = c.serveNext(); err == nil {
			c.sitOutThrottle()
		}
	}
	if errors.Is(err, protocol.ErrMalformed) && c.server.malformedLogRate.Allow() {
		c.server.logger.Warn("closing a connection", "client", c.socket.RemoteAddr().String(), "error", err)
	} else if err != nil && !errors.Is(err, io.EOF) {
		c.server.logger.Debug("connection ended", "client", c.socket.RemoteAddr().String(), "error", err)
	}
}

func (c *connection) serveNext() error {
	defer c.memory.Finish()
	frame, err := c.frames.Next()
	if err != nil {
		return err
	}
	header, body, err := protocol.ParseRequestHeader(frame.Bytes)
	if err != nil {
		return err
	}
	if c.session.hasExpired() && header.Key != kmsg.SASLHandshake {
		return errSessionExpired
	}
	if string(header.ClientID) != c.caller.clientID {
		c.caller.clientID = string(header.ClientID)
	}
	c.caller.api = header.Key
	row, known := c.server.apis[header.Key]
	if !row.pipelined {
		c.pipeline.drain()
	}
	if !known || header.Version < row.minVersion || header.Version > row.maxVersion {
		if header.Key == kmsg.ApiVersions {
			return c.out.send(header.CorrelationID, c.server.unsupportedAPIVersions())
		}
		return fmt.Errorf("%w: API %d (%s) is not served at version %d", protocol.ErrMalformed, header.Key, header.Key.Name(), header.Version)
	}
	if err := c.holdDecoded(header, body); err != nil {
		return err
	}
	if !row.borrowsFrame {
		body = append([]byte(nil), body...)
		frame.Release()
		return row.serve(c, header, body)
	}
	err = row.serve(c, header, body)
	frame.Release()
	return err
}

// Read reads the socket, for as long as the client does not go quiet.
func (c *connection) Read(p []byte) (n int, err error) {
	if err := c.socket.SetReadDeadline(c.readDeadline()); err != nil {
		return 0, err
	}
	// Checked after setting the deadline, which may have undone an interruptRead.
	if c.server.isStopping() || c.watchIsUnwanted.Load() {
		return 0, os.ErrDeadlineExceeded
	}
	if c.arrival.underWay {
		c.memory.Stall()
		defer func() { c.memory.Resume(n) }()
	}
	return c.socket.Read(p)
}

func deadlineAfter(timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}

func (c *connection) interruptRead() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) }

// watchForHangUp ends c.ctx if the client leaves, or stays silent for the idle
// timeout, while a request is parked. No frame may be read before stopWatching.
func (c *connection) watchForHangUp() {
	c.memory.Stall()
	if c.hangUpTimer != nil {
		c.hangUpTimer.Reset(hangUpWatchDelay)
		return
	}
	c.hangUpTimer = time.AfterFunc(hangUpWatchDelay, func() {
		c.releaseParkedJoin()
		if c.frames.AwaitError() != nil && !c.watchIsUnwanted.Load() && !c.server.isStopping() && !c.holdsBackWrites() {
			c.cancel()
		}
		c.watchEnded <- struct{}{}
	})
}

func (c *connection) stopWatching() {
	c.memory.Resume(0)
	if c.hangUpTimer.Stop() {
		return
	}
	c.watchIsUnwanted.Store(true)
	c.interruptRead()
	<-c.watchEnded
	c.watchIsUnwanted.Store(false)
}

// linger keeps unread requests from turning a shutdown's close into a reset,
// which would drop the replies that the kernel has not sent yet.
func (c *connection) linger() {
	socket, ok := c.socket.(interface{ CloseWrite() error })
	if ok && c.server.isStopping() && socket.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

// abort closes the connection at once. Any goroutine may call it.
func (c *connection) abort() {
	c.endAlive()
	c.cancel()
	_ = c.socket.Close()
}

// containPanic, when deferred, makes a handler's bug cost one connection and not the broker.
func (c *connection) containPanic() {
	if cause := recover(); cause != nil {
		c.server.logger.Error("closing a connection after a panic",
			"client", c.socket.RemoteAddr().String(), "panic", cause, "stack", string(debug.Stack()))
		c.abort()
	}
}
