package login

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"

	"github.com/sillage-io/sillage/internal/auth/ssl"
)

// Peers is mutual TLS between brokers.
type Peers struct {
	name     string
	endpoint *ssl.Endpoint
	server   *tls.Config
	rules    ssl.Rules
	isBroker func(principal string) bool
	refusals *Refusals
}

// NewPeers reads the settings of the peer port. A broker shows a trusted certificate, and either
// has this broker's subject or passes isBroker: the same authority may vouch for clients too.
func NewPeers(l Listener, isBroker func(principal string) bool, logger *slog.Logger) (*Peers, error) {
	endpoint, err := NewServerEndpoint(l.Scope, logger)
	if err != nil {
		return nil, err
	}
	if !ssl.HasTrustStore(l.Scope) {
		return nil, errNoTrustStore
	}
	l.Scope.Text("ssl.client.auth") // It counts as used, though here a certificate is always required.
	rules, err := readRules(l.Scope)
	return &Peers{l.Name, endpoint, endpoint.Server(tls.RequireAndVerifyClientCert), rules, isBroker, NewRefusals(logger)}, err
}

// Accept secures a connection that another broker made.
func (p *Peers) Accept(socket net.Conn) (net.Conn, error) {
	secured := tls.Server(socket, p.server)
	err := secured.Handshake()
	if err == nil {
		err = p.checkBroker(secured.ConnectionState().PeerCertificates[0])
	}
	if err != nil && !IsHangUp(err) {
		p.refusals.Log(Attempt{Listener: p.name, Client: socket.RemoteAddr().String(), Mechanism: "TLS"}, err)
	}
	return secured, err
}

// Dial secures a connection to the broker at host.
func (p *Peers) Dial(ctx context.Context, socket net.Conn, host string) (net.Conn, error) {
	secured := tls.Client(socket, p.endpoint.Client(host))
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return secured, p.checkBroker(secured.ConnectionState().PeerCertificates[0])
}

func (p *Peers) checkBroker(certificate *x509.Certificate) error {
	subject := ssl.Subject(certificate)
	if subject != "" && bytes.Equal(certificate.RawSubject, p.endpoint.Certificate().RawSubject) {
		return nil
	}
	user, err := p.rules.User(subject)
	if err == nil && !p.isBroker(Principal(user)) {
		return fmt.Errorf("%.200q is not in super.users, so it cannot be a broker", Principal(user))
	}
	return err
}
