package node

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/sillage-io/sillage/internal/auth/login"
	"github.com/sillage-io/sillage/internal/auth/sasl"
)

// identify returns the principal of a request. When it returns false, it has answered.
func (h *httpServer) identify(w http.ResponseWriter, r *http.Request) (principal string, ok bool) {
	var proof login.Proof
	if conn, _ := r.Context().Value(connKey{}).(*eitherConn); conn != nil && conn.secured != nil {
		proof.Chain = conn.secured.ConnectionState().PeerCertificates
	} else if h.guards.httpTLS != nil && !h.guards.httpIsOpen {
		refuseHTTP(w, r, "this route needs https", http.StatusForbidden)
		return "", false
	}
	if token, isBearer := sasl.CutBearer(r.Header.Get("Authorization")); isBearer {
		proof.Token = token
	}
	proof.User, proof.Password, _ = r.BasicAuth()

	principal, delay, err := h.admit(r.Context(), proof)
	if err == nil {
		return principal, true
	}
	if errors.Is(err, login.ErrOtherProof) && h.guards.httpIsOpen {
		return login.Anonymous, true
	}
	if proof.HasSecret() || len(proof.Chain) > 0 {
		h.refusals.Log(login.Attempt{Listener: httpListener, Client: r.RemoteAddr, User: proof.User}, err)
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
		}
	}
	askForLogin(w, r)
	return "", false
}

func askForLogin(w http.ResponseWriter, r *http.Request) {
	w.Header()["Www-Authenticate"] = []string{`Basic realm="sillage", charset="UTF-8"`, `Bearer realm="sillage"`}
	refuseHTTP(w, r, "log in with the password, token or certificate that a Kafka listener takes", http.StatusUnauthorized)
}

// admit lets in whoever any listener would.
func (h *httpServer) admit(ctx context.Context, proof login.Proof) (principal string, delay time.Duration, refusal error) {
	if !proof.HasSecret() && len(proof.Chain) == 0 {
		return "", 0, login.ErrOtherProof
	}
	for _, name := range slices.Sorted(maps.Keys(h.guards.policies)) {
		policy := h.guards.policies[name]
		principal, err := policy.Admit(ctx, proof, h.broker.Credential)
		if err == nil {
			return principal, 0, nil
		}
		if delay = max(delay, policy.FailureDelay); !errors.Is(err, login.ErrOtherProof) {
			refusal = cmp.Or(refusal, err)
		}
	}
	return "", delay, cmp.Or(refusal, login.ErrOtherProof)
}

// withTLS lets a port take TLS beside plain HTTP, which health probes go on using.
func (g *guards) withTLS(port net.Listener) net.Listener {
	if g.httpTLS == nil {
		return port
	}
	clientAuth := tls.NoClientCert
	for _, policy := range g.policies {
		if policy.AsksForCertificates() {
			clientAuth = tls.RequestClientCert // Each listener's trust store judges it later.
		}
	}
	return eitherListener{port, g.httpTLS.Server(clientAuth)}
}

type eitherListener struct {
	net.Listener
	config *tls.Config
}

func (l eitherListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &eitherConn{Conn: socket, config: l.config}, nil
}

type connKey struct{}

// An eitherConn decides at its first read, which net/http makes before it uses the connection in any other way.
type eitherConn struct {
	net.Conn
	config  *tls.Config
	stream  net.Conn  // nil until decided
	secured *tls.Conn // nil without TLS
}

// tlsHandshakeRecord is the first byte of TLS, and of no HTTP method.
const tlsHandshakeRecord = 0x16

func (c *eitherConn) Read(p []byte) (int, error) {
	if c.stream == nil {
		reader := bufio.NewReaderSize(c.Conn, 0)
		first, err := reader.Peek(1)
		if err != nil {
			return 0, err
		}
		if c.stream = (peekedConn{c.Conn, reader}); first[0] == tlsHandshakeRecord {
			c.secured = tls.Server(c.stream, c.config)
			c.stream = c.secured
		}
	}
	return c.stream.Read(p)
}

func (c *eitherConn) Write(p []byte) (int, error) { return cmp.Or(c.stream, c.Conn).Write(p) }

type peekedConn struct {
	net.Conn
	reader io.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
