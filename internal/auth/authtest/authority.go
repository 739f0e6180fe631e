// Package authtest makes certificates and tokens for tests. It is not offered to other programs.
package authtest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// An Identity is a key with its certificate. One from NewAuthority can issue others.
type Identity struct {
	Key *ecdsa.PrivateKey
	// Chain starts with the identity's own certificate, and ends with its root.
	Chain []*x509.Certificate
}

// NewAuthority returns a root that nobody trusts yet.
func NewAuthority(name string) *Identity { return (*Identity)(nil).Issue(name, AsAuthority) }

// AsAuthority, given to Issue, makes an identity that can issue others.
func AsAuthority(c *x509.Certificate) {
	c.IsCA, c.BasicConstraintsValid, c.KeyUsage, c.ExtKeyUsage = true, true, x509.KeyUsageCertSign, nil
}

// Issue returns an identity with the subject CN=name, which suits a client, and a server on loopback.
func (id *Identity) Issue(name string, edits ...func(*x509.Certificate)) *Identity {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames: []string{"localhost"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for _, edit := range edits {
		edit(template)
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	parent, signer, issuers := template, key, []*x509.Certificate(nil)
	if id != nil {
		parent, signer, issuers = id.Chain[0], id.Key, id.Chain
	}
	own := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer))))
	return &Identity{key, append([]*x509.Certificate{own}, issuers...)}
}

// ChainPEM returns the certificates.
func (id *Identity) ChainPEM() (text string) {
	for _, link := range id.Chain {
		text += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: link.Raw}))
	}
	return text
}

// KeyPEM returns the key, not encrypted.
func (id *Identity) KeyPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(id.Key))}))
}

// PEM returns a key store.
func (id *Identity) PEM() string { return id.KeyPEM() + id.ChainPEM() }

// PKCS12 returns a key store.
func (id *Identity) PKCS12(password string) string {
	return string(must(pkcs12.Modern.Encode(id.Key, id.Chain[0], id.Chain[1:], password)))
}

// JKS returns a key store.
func (id *Identity) JKS(storePassword, keyPassword string) string {
	entry := jks.PrivateKeyEntry{PrivateKey: must(x509.MarshalPKCS8PrivateKey(id.Key))}
	for _, link := range id.Chain {
		entry.CertificateChain = append(entry.CertificateChain, jks.Certificate{Type: "X509", Content: link.Raw})
	}
	store, encoded := jks.New(), new(bytes.Buffer)
	check(store.SetPrivateKeyEntry("own", entry, []byte(keyPassword)))
	check(store.Store(encoded, []byte(storePassword)))
	return encoded.String()
}

// ClientConfig trusts an authority, and shows own unless that is nil.
func (id *Identity) ClientConfig(own *Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	config.RootCAs.AddCert(id.Chain[0])
	if own != nil {
		shown := must(tls.X509KeyPair([]byte(own.ChainPEM()), []byte(own.KeyPEM())))
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &shown, nil }
	}
	return config
}

// File writes a file that lasts as long as the test, and returns its path.
func File(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	Replace(t, path, content)
	return path
}

// Replace gives a file new content all at once.
func Replace(t testing.TB, path, content string) {
	t.Helper()
	err := os.WriteFile(path+".new", []byte(content), 0o600)
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		t.Fatal(err)
	}
}
