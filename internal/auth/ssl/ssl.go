// Package ssl turns Kafka's ssl.* settings into either end of a TLS connection,
// and a certificate into a user name. It is not offered to other programs.
package ssl

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/sillage-io/sillage/internal/auth/keystore"
	"github.com/sillage-io/sillage/internal/settings"
)

// An Endpoint is what one end of a connection shows, and whom it trusts. It follows changes to its files.
type Endpoint struct {
	identity *keystore.Watched[tls.Certificate] // nil: it shows none
	trust    *keystore.Watched[x509.CertPool]   // nil: the system's authorities
	base     *tls.Config
	// checksHost is false when a server's certificate need not name its host.
	checksHost bool
}

// HasKeyStore reports whether the settings give a certificate to show.
func HasKeyStore(scope settings.Scope) bool {
	return slices.ContainsFunc([]string{"ssl.keystore.location", "ssl.key.location", "ssl.keystore.key", "ssl.keystore.certificate.chain"}, scope.Has)
}

// HasTrustStore reports whether the settings say whom to trust.
func HasTrustStore(scope settings.Scope) bool {
	return scope.Has("ssl.truststore.location") || scope.Has("ssl.truststore.certificates")
}

// NewEndpoint reads the stores that the settings name.
func NewEndpoint(scope settings.Scope, logger *slog.Logger) (_ *Endpoint, err error) {
	// A resumed session would skip the trust store, which may have changed.
	e := &Endpoint{base: &tls.Config{SessionTicketsDisabled: true}}
	e.checksHost = strings.EqualFold(scope.Text("ssl.endpoint.identification.algorithm"), "https")
	if err := limitVersionsAndSuites(e.base, scope); err != nil {
		return nil, err
	}
	if HasKeyStore(scope) {
		if e.identity, err = watchIdentity(scope, logger); err != nil {
			return nil, err
		}
	}
	if HasTrustStore(scope) {
		if e.trust, err = watchTrust(scope, logger); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func given(scope settings.Scope, names ...string) (values []string, first string) {
	for _, name := range slices.Backward(names) {
		if scope.Has(name) {
			values, first = slices.Insert(values, 0, scope.Text(name)), name
		}
	}
	return values, first
}

// watch joins the files that some settings name and the PEM text that others hold.
func watch[T any](scope settings.Scope, logger *slog.Logger, fileSettings, textSettings []string, decode func([]byte) (*T, error)) (*keystore.Watched[T], error) {
	paths, blamed := given(scope, fileSettings...)
	texts, firstText := given(scope, textSettings...)
	if len(paths) > 0 && len(texts) > 0 {
		return nil, scope.Errorf(blamed, "%s is set too; give only one of them", scope.Name(firstText))
	}
	watched, err := keystore.Watch(paths, logger, func(content []byte) (*T, error) {
		return decode(append(content, strings.Join(texts, "\n")...))
	})
	if err != nil {
		return nil, scope.Errorf(blamed+firstText, "%w", err)
	}
	return watched, nil
}

func watchIdentity(scope settings.Scope, logger *slog.Logger) (*keystore.Watched[tls.Certificate], error) {
	scope.Text("ssl.keystore.type") // It counts as used, though the content decides.
	passwords := keystore.Passwords{Store: scope.Text("ssl.keystore.password"), Key: scope.Text("ssl.key.password")}
	files, texts := []string{"ssl.keystore.location", "ssl.key.location"}, []string{"ssl.keystore.key", "ssl.keystore.certificate.chain"}
	return watch(scope, logger, files, texts, func(content []byte) (*tls.Certificate, error) {
		identity, err := keystore.Identity(content, passwords)
		if err == nil && time.Now().After(identity.Leaf.NotAfter) {
			logger.Warn("the certificate has expired", "subject", Subject(identity.Leaf), "at", identity.Leaf.NotAfter)
		}
		return identity, err
	})
}

func watchTrust(scope settings.Scope, logger *slog.Logger) (*keystore.Watched[x509.CertPool], error) {
	scope.Text("ssl.truststore.type") // as for the key store
	password := scope.Text("ssl.truststore.password")
	return watch(scope, logger, []string{"ssl.truststore.location"}, []string{"ssl.truststore.certificates"},
		func(content []byte) (*x509.CertPool, error) { return keystore.Trust(content, password) })
}

func limitVersionsAndSuites(config *tls.Config, scope settings.Scope) error {
	protocols := scope.List("ssl.enabled.protocols")
	allows12, allows13 := slices.Contains(protocols, "TLSv1.2"), slices.Contains(protocols, "TLSv1.3")
	if len(protocols) == 0 {
		allows12, allows13 = true, true
	} else if !allows12 && !allows13 {
		return scope.Errorf("ssl.enabled.protocols", "it must have TLSv1.2 or TLSv1.3")
	}
	if names := scope.List("ssl.cipher.suites"); len(names) > 0 {
		has13 := false
		for _, suite := range tls.CipherSuites() {
			if !slices.Contains(names, suite.Name) {
				continue
			}
			if slices.Contains(suite.SupportedVersions, tls.VersionTLS13) {
				has13 = true
			} else {
				config.CipherSuites = append(config.CipherSuites, suite.ID)
			}
		}
		if allows12, allows13 = allows12 && len(config.CipherSuites) > 0, allows13 && has13; !allows12 && !allows13 {
			return scope.Errorf("ssl.cipher.suites", "it has no secure suite for the enabled protocols, such as TLS_AES_128_GCM_SHA256 or TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
		}
	}
	config.MinVersion, config.MaxVersion = tls.VersionTLS12, tls.VersionTLS13
	if !allows12 {
		config.MinVersion = tls.VersionTLS13
	}
	if !allows13 {
		config.MaxVersion = tls.VersionTLS12
	}
	return nil
}

// Certificate returns the certificate that the endpoint shows now. It must have a key store.
func (e *Endpoint) Certificate() *x509.Certificate { return e.identity.Current().Leaf }

func (e *Endpoint) roots() *x509.CertPool {
	if e.trust == nil {
		return nil
	}
	return e.trust.Current()
}

// Server returns the configuration for accepting connections. The endpoint must
// have a key store, and a trust store if clientAuth verifies certificates.
func (e *Endpoint) Server(clientAuth tls.ClientAuthType) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		config := e.base.Clone()
		config.Certificates, config.ClientAuth = []tls.Certificate{*e.identity.Current()}, clientAuth
		if clientAuth >= tls.VerifyClientCertIfGiven {
			config.ClientCAs = e.roots()
		}
		return config, nil
	}}
}

// Client returns the configuration for one connection to host.
func (e *Endpoint) Client(host string) *tls.Config {
	config := e.base.Clone()
	config.ServerName = host
	if e.identity != nil {
		// Shown even when the server names other issuers, so that it can log whom it refused.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return e.identity.Current(), nil }
	}
	config.InsecureSkipVerify = true // VerifyConnection does it, with Java's rule for host names.
	config.VerifyConnection = func(state tls.ConnectionState) error {
		err := e.verify(state.PeerCertificates, x509.ExtKeyUsageServerAuth)
		if err == nil && e.checksHost {
			err = verifyHost(state.PeerCertificates[0], host)
		}
		if err != nil {
			return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
		}
		return nil
	}
	return config
}

// verifyHost falls back on the common name, as Java and OpenSSL do. Many Kafka clusters' certificates have no other.
func verifyHost(certificate *x509.Certificate, host string) error {
	if len(certificate.DNSNames) == 0 && certificate.Subject.CommonName != "" {
		named := *certificate
		named.DNSNames = []string{certificate.Subject.CommonName}
		certificate = &named
	}
	return certificate.VerifyHostname(host)
}

// VerifyClient checks a chain that a client showed on another port against this endpoint's trust store.
func (e *Endpoint) VerifyClient(chain []*x509.Certificate) error {
	return e.verify(chain, x509.ExtKeyUsageClientAuth)
}

func (e *Endpoint) verify(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	if len(chain) == 0 {
		return errors.New("no certificate was shown")
	}
	options := x509.VerifyOptions{Roots: e.roots(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("the certificate of %.200q is not trusted: %w", Subject(chain[0]), err)
	}
	return nil
}
