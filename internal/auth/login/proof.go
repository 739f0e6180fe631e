package login

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"

	"github.com/sillage-io/sillage/internal/auth/sasl"
)

// A Proof is what a client brings all at once, as with an HTTP request.
type Proof struct {
	// Chain is not verified, but the client holds the key of its first certificate.
	Chain          []*x509.Certificate
	User, Password string
	Token          string
}

// HasSecret reports whether there is a password or a token, which then decides who the client is.
func (p Proof) HasSecret() bool { return p.User != "" || p.Password != "" || p.Token != "" }

// ErrOtherProof is the answer of a listener that does not take that kind of proof.
var ErrOtherProof = errors.New("no listener takes this kind of login")

// Admit returns the principal that the listener would give a client with the same proof.
func (p *Policy) Admit(ctx context.Context, proof Proof, stored sasl.Credentials) (string, error) {
	hasSASL := len(p.Mechanisms) > 0
	if hasSASL != proof.HasSecret() || !hasSASL && !p.AsksForCertificates() {
		return "", ErrOtherProof
	}
	if !hasSASL || p.clientAuth == tls.RequireAndVerifyClientCert {
		if err := p.endpoint.VerifyClient(proof.Chain); err != nil {
			return "", err
		}
	}
	if !hasSASL {
		return p.CertificatePrincipal(proof.Chain)
	}
	err := ErrOtherProof
	for _, name := range p.Mechanisms {
		user := proof.User
		switch m := p.mechanisms[name]; {
		case m.tokens != nil && proof.Token != "":
			user, _, err = m.tokens(ctx, proof.Token)
		case m.passwords != nil && proof.Password != "":
			err = m.passwords(stored)(user, proof.Password)
		}
		if err == nil {
			return Principal(user), nil
		}
	}
	return "", err
}
