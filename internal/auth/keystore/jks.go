package keystore

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"
)

var jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}

// decodeJKS takes the first private key by alias. Like Java, it skips the checksum when given no password.
func decodeJKS(content []byte, passwords Passwords, wantKey bool) (found contents, _ error) {
	// The library takes each byte of a password for one of Java's characters.
	latin1 := charmap.ISO8859_1.NewEncoder()
	storePassword, storeErr := latin1.Bytes([]byte(passwords.Store))
	keyPassword, keyErr := latin1.Bytes([]byte(passwords.key()))
	if storeErr != nil || keyErr != nil {
		return found, errors.New("a JKS password must have only Latin-1 characters; convert the store to PKCS#12")
	}
	store := jks.New(jks.WithOrderedAliases())
	switch err := store.Load(bytes.NewReader(content), storePassword); {
	case err == nil:
	case !strings.Contains(err.Error(), "invalid digest"):
		return found, fmt.Errorf("it is a damaged JKS file: %w", err)
	case passwords.Store != "":
		return found, errWrongPassword
	}
	for _, alias := range store.Aliases() {
		chain, _ := store.GetPrivateKeyEntryCertificateChain(alias)
		if trusted, err := store.GetTrustedCertificateEntry(alias); err == nil {
			chain = []jks.Certificate{trusted.Certificate}
		} else if !wantKey {
			chain = chain[:min(len(chain), 1)] // Java trusts a key's certificate, but not its issuers.
		} else if found.key == nil {
			entry, err := store.GetPrivateKeyEntry(alias, keyPassword)
			if err != nil {
				return found, errWrongKeyPassword
			}
			if found.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey); err != nil {
				return found, err
			}
		}
		for _, link := range chain {
			certificate, err := x509.ParseCertificate(link.Content)
			if err != nil {
				return found, err
			}
			found.certificates = append(found.certificates, certificate)
		}
	}
	return found, nil
}
