package keystore

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/sillage-io/sillage/internal/auth/authtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	root         = authtest.NewAuthority("root")
	intermediate = root.Issue("intermediate", authtest.AsAuthority)
	own          = intermediate.Issue("own")

	encryptedKey = string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: must(pkcs8.MarshalPrivateKey(own.Key, []byte("key"), nil))}))
	//nolint:staticcheck // It is how such files were made.
	legacyKey = string(pem.EncodeToMemory(must(x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", must(x509.MarshalECPrivateKey(own.Key)), []byte("key"), x509.PEMCipherAES256))))
)

// tripleDESKey takes a key that another implementation encrypted out of a PKCS#12 file.
func tripleDESKey() string {
	store := must(pkcs12.LegacyDES.Encode(own.Key, own.Chain[0], nil, "kéy"))
	for {
		if _, found := decryptTripleDES(bytes.Clone(store), ""); found {
			return string(pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: store}))
		}
		store = store[1:]
	}
}

func TestEveryFormatGivesTheSameChain(t *testing.T) {
	for name, c := range map[string]struct {
		store     string
		passwords Passwords
	}{
		"PEM":                      {own.PEM(), Passwords{}},
		"PEM from Windows":         {"\uFEFFBag Attributes\r\n" + strings.ReplaceAll(own.PEM(), "\n", "\r\n"), Passwords{}},
		"PEM on one line":          {strings.ReplaceAll(own.PEM(), "\n", ""), Passwords{}},
		"PEM with escaped ends":    {strings.ReplaceAll(own.PEM(), "\n", `\n`), Passwords{}},
		"PEM out of order":         {authtest.NewAuthority("other").ChainPEM() + root.ChainPEM() + own.ChainPEM() + own.KeyPEM(), Passwords{}},
		"PEM with an unused one":   {own.PEM(), Passwords{Key: "key"}},
		"one PEM file named twice": {own.PEM() + own.PEM(), Passwords{}},
		"an encrypted one twice":   {strings.Repeat(tripleDESKey()+own.ChainPEM(), 2), Passwords{Key: "kéy"}},
		"encrypted PKCS#8":         {encryptedKey + own.ChainPEM(), Passwords{Key: "key"}},
		"OpenSSL's old encryption": {legacyKey + own.ChainPEM(), Passwords{Store: "key"}},
		"PBE-SHA1-3DES":            {tripleDESKey() + own.ChainPEM(), Passwords{Key: "kéy"}},
		"PKCS#12":                  {own.PKCS12("störe 船"), Passwords{Store: "störe 船"}},
		"old PKCS#12":              {string(must(pkcs12.LegacyRC2.Encode(own.Key, own.Chain[0], own.Chain[1:], "store"))), Passwords{Store: "store"}},
		"JKS":                      {own.JKS("st\xf6re", "key"), Passwords{"störe", "key"}},
	} {
		identity, err := Identity([]byte(c.store), c.passwords)
		if err != nil || !own.Key.Equal(identity.PrivateKey) || !identity.Leaf.Equal(own.Chain[0]) ||
			!bytes.Equal(bytes.Join(identity.Certificate, nil), bytes.Join([][]byte{own.Chain[0].Raw, own.Chain[1].Raw, own.Chain[2].Raw}, nil)) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBadStoresAreExplained(t *testing.T) {
	for _, c := range []struct{ store, password, want string }{
		{"", "", "it is empty"},
		{"hunter2", "", "not in the PEM, PKCS#12 or JKS format"},
		{own.KeyPEM(), "", "no certificate for its private key"},
		{own.ChainPEM(), "", "no RSA, ECDSA or Ed25519 private key"},
		{root.KeyPEM() + own.PEM(), "", "more than one private key"},
		{own.PEM()[:600], "", "block number 2 is cut short"},
		{encryptedKey + own.ChainPEM(), "", "password of its private key is wrong or missing"},
		{encryptedKey + own.ChainPEM(), "hunter2", "password of its private key is wrong"},
		{legacyKey + own.ChainPEM(), "hunter2", "password of its private key is wrong"},
		{own.PKCS12("store"), "hunter2", "the password is wrong"},
		{own.PKCS12("hunter2")[:500], "hunter2", "it is not PKCS#12"},
		{own.JKS("store", "hunter2"), "hunter2", "the password is wrong"},
		{own.JKS("hunter2", "key"), "hunter2", "password of its private key is wrong"},
		{own.JKS("hunter2", "hunter2")[:500], "hunter2", "damaged JKS"},
	} {
		_, err := Identity([]byte(c.store), Passwords{Store: c.password})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestTrustStores(t *testing.T) {
	want := x509.NewCertPool()
	want.AddCert(root.Chain[0])
	for name, c := range map[string]struct{ store, password string }{
		"PEM":                  {encryptedKey + root.ChainPEM(), ""},
		"DER":                  {string(root.Chain[0].Raw), ""},
		"PKCS#12":              {string(must(pkcs12.Modern.EncodeTrustStore(root.Chain, "store"))), "store"},
		"JKS with no password": {root.JKS("store", "key"), ""},
	} {
		if pool, err := Trust([]byte(c.store), c.password); err != nil || !pool.Equal(want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEachChangeOfAFileIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	path := authtest.File(t, root.ChainPEM())
	w := must(Watch([]string{path}, slog.New(slog.NewTextHandler(&log, nil)), func(content []byte) (*x509.CertPool, error) { return Trust(content, "") }))
	first := w.Current()
	look := func() *x509.CertPool {
		w.checkedAt = time.Time{}
		return w.Current()
	}
	authtest.Replace(t, path, "broken")
	kept := look() == first
	kept = look() == first && kept
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if kept = kept && look() == first && look() == first; !kept || strings.Count(log.String(), "stays in use") != 2 {
		t.Errorf("kept: %v, log:\n%s", kept, &log)
	}
	authtest.Replace(t, path, own.ChainPEM())
	if second := look(); second.Equal(first) || look() != second || strings.Count(log.String(), "reloaded") != 1 {
		t.Errorf("log:\n%s", &log)
	}
}

func FuzzPEM(f *testing.F) {
	f.Add([]byte(own.PEM()))
	f.Add([]byte(legacyKey))
	f.Fuzz(func(t *testing.T, content []byte) {
		_, _ = splitPEM(string(content))
		_, _ = decryptTripleDES(bytes.Clone(content), "key")
		blocks, err := splitPEM(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: content})))
		if err != nil || !bytes.Equal(blocks[0].Bytes, content) {
			t.Errorf("the block came back changed: %v", err)
		}
	})
}
