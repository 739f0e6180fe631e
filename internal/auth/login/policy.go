// Package login says what a listener asks of its clients, from Kafka's settings:
// TLS, a certificate, SASL, or nothing. It is not offered to other programs.
package login

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/auth/jaas"
	"github.com/sillage-io/sillage/internal/auth/ssl"
	"github.com/sillage-io/sillage/internal/settings"
)

// Anonymous is the principal of a client that has not had to log in.
const Anonymous = "User:ANONYMOUS"

// Principal returns how ACLs and quotas name a user.
func Principal(user string) string { return "User:" + user }

// A Protocol is one of Kafka's security protocols.
type Protocol string

// The security protocols.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

// Protocols lists the security protocols.
var Protocols = []Protocol{Plaintext, SSL, SASLPlaintext, SASLSSL}

// HasTLS reports whether connections are encrypted.
func (p Protocol) HasTLS() bool { return p == SSL || p == SASLSSL }

// HasSASL reports whether clients log in by SASL.
func (p Protocol) HasSASL() bool { return p == SASLPlaintext || p == SASLSSL }

// A Listener is the configuration that a Policy is made from.
type Listener struct {
	Name     string
	Protocol Protocol
	Scope    settings.Scope
	// JAASFile holds the sections of java.security.auth.login.config, if there is one.
	JAASFile map[string][]jaas.Module
}

// A Policy is what one listener asks of its clients. The zero Policy asks nothing.
type Policy struct {
	// TLS is nil on a listener without it.
	TLS *tls.Config
	// Mechanisms is empty on a listener without SASL.
	Mechanisms []string
	// Timeout bounds the TLS handshake and the login together.
	Timeout time.Duration
	// FailureDelay comes before the answer to a refused login.
	FailureDelay time.Duration
	// MaxRequestBytes bounds the requests of a login.
	MaxRequestBytes int

	endpoint   *ssl.Endpoint
	clientAuth tls.ClientAuthType
	rules      ssl.Rules
	mechanisms map[string]*mechanism
}

// NewPolicy reads a listener's settings and the files that they name.
func NewPolicy(l Listener, logger *slog.Logger) (*Policy, error) {
	p := &Policy{}
	if l.Protocol == Plaintext {
		return p, nil
	}
	p.Timeout = l.Scope.Duration("connection.authentication.timeout.ms", time.Millisecond)
	p.FailureDelay = l.Scope.Duration("connection.failed.authentication.delay.ms", time.Millisecond)
	if l.Protocol.HasTLS() {
		if err := p.readTLS(l, logger); err != nil {
			return nil, err
		}
	}
	if l.Protocol.HasSASL() {
		if err := p.readSASL(l, logger); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// refuseClass stops a start that asks for Java code of the operator's own, which might admit fewer clients than we would.
func refuseClass(scope settings.Scope, setting string, kafkasOwn ...string) error {
	class := scope.Text(setting)
	for _, own := range kafkasOwn {
		if strings.HasPrefix(class, "org.apache.kafka.") && strings.HasSuffix(class, "."+own) {
			return nil
		}
	}
	if class == "" {
		return nil
	}
	return scope.Errorf(setting, "this broker cannot run the Java class %.200q, and will not start with less security than was asked for", class)
}

// RefusePrincipalBuilder fails if a listener's settings ask for principals other than Kafka's own.
func RefusePrincipalBuilder(scope settings.Scope) error {
	return refuseClass(scope, "principal.builder.class", "DefaultKafkaPrincipalBuilder")
}

// NewServerEndpoint is ssl.NewEndpoint for a port that cannot do without a certificate.
func NewServerEndpoint(scope settings.Scope, logger *slog.Logger) (*ssl.Endpoint, error) {
	if err := refuseClass(scope, "ssl.engine.factory.class", "DefaultSslEngineFactory"); err != nil {
		return nil, err
	}
	if !ssl.HasKeyStore(scope) {
		return nil, errors.New("TLS needs a certificate: set ssl.keystore.location, or ssl.keystore.key and ssl.keystore.certificate.chain")
	}
	return ssl.NewEndpoint(scope, logger)
}

func (p *Policy) readTLS(l Listener, logger *slog.Logger) (err error) {
	if p.endpoint, err = NewServerEndpoint(l.Scope, logger); err != nil {
		return err
	}
	authScope := l.Scope
	if l.Protocol.HasSASL() { // As in Kafka, only its own setting makes such a listener ask for certificates too.
		authScope = l.Scope.OwnOnly()
	}
	switch strings.ToLower(authScope.Text("ssl.client.auth")) {
	case "required":
		p.clientAuth = tls.RequireAndVerifyClientCert
	case "requested":
		p.clientAuth = tls.VerifyClientCertIfGiven
	}
	p.TLS = p.endpoint.Server(p.clientAuth)
	if p.clientAuth == tls.NoClientCert {
		return nil
	}
	if !ssl.HasTrustStore(l.Scope) {
		return authScope.Errorf("ssl.client.auth", "%w", errNoTrustStore)
	}
	if !l.Protocol.HasSASL() {
		p.rules, err = readRules(l.Scope)
	}
	return err
}

var errNoTrustStore = errors.New("checking certificates needs ssl.truststore.location or ssl.truststore.certificates; the system's authorities would admit anyone's")

func readRules(scope settings.Scope) (ssl.Rules, error) {
	rules, err := ssl.ParseRules(cmp.Or(scope.Text("ssl.principal.mapping.rules"), "DEFAULT"))
	if err != nil {
		return nil, scope.Errorf("ssl.principal.mapping.rules", "%w", err)
	}
	return rules, nil
}

// RequiresLogin reports whether the listener turns anonymous clients away.
func (p *Policy) RequiresLogin() bool {
	return len(p.Mechanisms) > 0 || p.clientAuth == tls.RequireAndVerifyClientCert
}

// AsksForCertificates reports whether a certificate counts for anything.
func (p *Policy) AsksForCertificates() bool { return p.clientAuth != tls.NoClientCert }

// CertificatePrincipal names the client that showed a verified chain, or none. With SASL, that decides instead.
func (p *Policy) CertificatePrincipal(chain []*x509.Certificate) (string, error) {
	if len(chain) == 0 || len(p.Mechanisms) > 0 {
		return Anonymous, nil
	}
	user, err := p.rules.User(ssl.Subject(chain[0]))
	return Principal(user), err
}
