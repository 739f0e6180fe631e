// Package keystore reads certificates and private keys from PEM, PKCS#12 and
// JKS, and follows files as they are replaced. The content decides the format.
//
// It is not offered to other programs.
package keystore

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"

	"software.sslmate.com/src/go-pkcs12"
)

// Passwords open a store. Key is needed only where it differs from Store.
type Passwords struct{ Store, Key string }

func (p Passwords) key() string { return cmp.Or(p.Key, p.Store) }

// contents is what a store holds, whatever its format.
type contents struct {
	key          crypto.PrivateKey
	certificates []*x509.Certificate
}

var errWrongPassword = errors.New("the password is wrong or missing")

// Identity returns the private key of a store with its chain of certificates.
func Identity(store []byte, passwords Passwords) (*tls.Certificate, error) {
	found, err := decode(store, passwords, true)
	if err != nil {
		return nil, err
	}
	signer, canSign := found.key.(crypto.Signer)
	if !canSign {
		return nil, errors.New("it holds no RSA, ECDSA or Ed25519 private key")
	}
	public, _ := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	at := slices.IndexFunc(found.certificates, func(c *x509.Certificate) bool { return public != nil && public.Equal(c.PublicKey) })
	if at < 0 {
		return nil, errors.New("it holds no certificate for its private key")
	}
	identity := &tls.Certificate{PrivateKey: found.key, Leaf: found.certificates[at]}
	// Stores list certificates in any order, and some that are not of this chain.
	for rest := found.certificates; at >= 0; {
		link := rest[at]
		identity.Certificate = append(identity.Certificate, link.Raw)
		rest = slices.DeleteFunc(rest, link.Equal)
		at = slices.IndexFunc(rest, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, link.RawIssuer) })
	}
	return identity, nil
}

// Trust returns the certificates of a store.
func Trust(store []byte, password string) (*x509.CertPool, error) {
	found, err := decode(store, Passwords{Store: password}, false)
	if err != nil {
		return nil, err
	}
	if len(found.certificates) == 0 {
		return nil, errors.New("it holds no certificate")
	}
	pool := x509.NewCertPool()
	for _, certificate := range found.certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

const asn1Sequence = 0x30

func decode(store []byte, passwords Passwords, wantKey bool) (found contents, err error) {
	// The libraries hand unchecked lengths to block ciphers, and a damaged file must not stop a broker.
	defer func() {
		if recover() != nil {
			err = errors.New("it is damaged")
		}
	}()
	switch {
	case bytes.HasPrefix(store, jksMagic):
		return decodeJKS(store, passwords, wantKey)
	case bytes.Contains(store, []byte(pemBegin)):
		return decodePEM(store, passwords.key(), wantKey)
	case len(store) == 0:
		return found, errors.New("it is empty")
	case store[0] != asn1Sequence:
		return found, errors.New("it is not in the PEM, PKCS#12 or JKS format")
	}
	if found.certificates, err = x509.ParseCertificates(store); err == nil {
		return found, nil
	}
	return decodePKCS12(store, cmp.Or(passwords.Store, passwords.Key))
}

func decodePKCS12(store []byte, password string) (contents, error) {
	if certificates, err := pkcs12.DecodeTrustStore(store, password); err == nil {
		return contents{certificates: certificates}, nil
	}
	key, first, rest, err := pkcs12.DecodeChain(store, password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return contents{}, errWrongPassword
	}
	if err != nil {
		return contents{}, fmt.Errorf("it is not PKCS#12 with one private key, or with certificates that keytool marked as trusted: %w", err)
	}
	return contents{key, append(rest, first)}, nil
}
