package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/internal/auth/login"
)

var (
	errRefused        = errors.New("the login was refused")
	errSessionExpired = errors.New("the login has expired, and the client did not renew it")
)

// A session is a connection's login.
type session struct {
	policy *login.Policy
	// mechanism is empty until a SASL login has succeeded.
	mechanism string
	// expires is zero when the login lasts as long as the connection.
	expires time.Time
	// guest is set if a broker vouches for the client.
	guest *Guest
}

func (s *session) hasExpired() bool { return !s.expires.IsZero() && time.Now().After(s.expires) }

// A tlsSocket hides the descriptor under it, so that a fetch copies its batches in place of sendfile.
type tlsSocket struct{ *tls.Conn }

// Close never waits to tell the client, as tls.Conn's would. See sayGoodbye.
func (s tlsSocket) Close() error { return s.NetConn().Close() }

var openPolicy = &login.Policy{}

// secure returns a listener's policy, and the socket to use under it. It does no I/O.
func (s *Server) secure(listener string, socket net.Conn) (session, net.Conn) {
	policy := s.config.Policies[listener]
	if policy == nil {
		policy = openPolicy
	}
	if policy.TLS != nil {
		socket = tlsSocket{tls.Server(socket, policy.TLS)}
	}
	return session{policy: policy}, socket
}

// sayGoodbye keeps a TLS client from reporting the close as an attack on the stream.
func (c *connection) sayGoodbye() {
	if secured, ok := c.socket.(tlsSocket); ok {
		defer time.AfterFunc(lingerTime, c.abort).Stop()
		_ = secured.CloseWrite()
	}
}

// logIn does what the listener asks for before a client's first ordinary request.
func (c *connection) logIn() error {
	if guest := c.session.guest; guest != nil {
		c.caller.principal, c.caller.host, c.caller.ownedPrefix = guest.Principal, guest.Host, guest.Owns
		return nil
	}
	policy := c.session.policy
	if policy.TLS == nil && len(policy.Mechanisms) == 0 {
		return nil
	}
	return c.attemptLogin(func(attempt *saslAttempt) error {
		if err := c.shakeHandsOverTLS(attempt); err != nil || len(policy.Mechanisms) == 0 {
			return err
		}
		return attempt.run()
	})
}

// attemptLogin runs a login within the listener's time limit.
func (c *connection) attemptLogin(run func(*saslAttempt) error) error {
	var late atomic.Bool
	timeout := c.session.policy.Timeout
	defer time.AfterFunc(timeout, func() {
		late.Store(true)
		c.abort()
	}).Stop()
	attempt := &saslAttempt{connection: c, Attempt: login.Attempt{Listener: c.caller.listener, Client: c.socket.RemoteAddr().String()}}
	err := run(attempt)
	if late.Load() {
		return attempt.log(fmt.Errorf("it took longer than connection.authentication.timeout.ms (%v)", timeout))
	}
	return err
}

func (c *connection) shakeHandsOverTLS(attempt *saslAttempt) error {
	secured, ok := c.socket.(tlsSocket)
	if !ok {
		return nil
	}
	err := secured.HandshakeContext(c.ctx)
	if err == nil {
		c.caller.principal, err = c.session.policy.CertificatePrincipal(secured.ConnectionState().PeerCertificates)
	}
	if err == nil || login.IsHangUp(err) || c.ctx.Err() != nil {
		return err
	}
	attempt.Mechanism = "TLS"
	return attempt.refuse(err, nil)
}
