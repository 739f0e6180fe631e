package keystore

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

const pemBegin = "-----BEGIN "

var errWrongKeyPassword = errors.New("the password of its private key is wrong or missing")

// A properties file or a variable often brings PEM without its line ends, or with `\n` for them, which encoding/pem refuses.
var (
	pemBlock  = regexp.MustCompile(`(?s)^([A-Z0-9 ]+)-----(?:\s*Proc-Type: *4,ENCRYPTED\s*DEK-Info: *([\w-]+,[0-9A-Fa-f]+))?(.*?)-----END `)
	pemBlanks = regexp.MustCompile(`\s+`)
)

func splitPEM(text string) ([]*pem.Block, error) {
	var blocks []*pem.Block
	for i, section := range strings.Split(strings.ReplaceAll(text, `\n`, "\n"), pemBegin)[1:] {
		parts := pemBlock.FindStringSubmatch(section)
		if parts == nil {
			return nil, fmt.Errorf("PEM block number %d is cut short", i+1)
		}
		content, err := base64.StdEncoding.DecodeString(pemBlanks.ReplaceAllString(parts[3], ""))
		if err != nil {
			return nil, fmt.Errorf("PEM block number %d is not base64", i+1)
		}
		block := &pem.Block{Type: parts[1], Bytes: content}
		if parts[2] != "" {
			block.Headers = map[string]string{"DEK-Info": parts[2]}
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

func decodePEM(text []byte, password string, wantKey bool) (found contents, _ error) {
	blocks, err := splitPEM(string(text))
	if err != nil {
		return found, err
	}
	var keyBlock []byte
	for _, block := range blocks {
		switch {
		case block.Type == "CERTIFICATE":
			certificate, err := x509.ParseCertificate(block.Bytes)
			if err != nil {
				return found, err
			}
			found.certificates = append(found.certificates, certificate)
		case !wantKey || !strings.HasSuffix(block.Type, "PRIVATE KEY"):
		case found.key != nil && bytes.Equal(block.Bytes, keyBlock): // One file was named for both the certificate and the key.
		case found.key != nil:
			return found, errors.New("it holds more than one private key")
		default:
			keyBlock = bytes.Clone(block.Bytes) // Decrypting may overwrite it.
			if found.key, err = decodeKey(block, password); err != nil {
				return found, err
			}
		}
	}
	return found, nil
}

func decodeKey(block *pem.Block, password string) (crypto.PrivateKey, error) {
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY":
		return decryptPKCS8(block.Bytes, password)
	case block.Headers == nil:
		return parseKey(block.Bytes)
	}
	plain, err := x509.DecryptPEMBlock(block, []byte(password)) //nolint:staticcheck // Weak, but such files exist, and no attacker sees the outcome.
	if key, parseErr := parseKey(plain); err == nil && parseErr == nil {
		return key, nil
	}
	return nil, errWrongKeyPassword
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return x509.ParsePKCS8PrivateKey(der)
}

func decryptPKCS8(der []byte, password string) (crypto.PrivateKey, error) {
	if password == "" {
		return nil, errWrongKeyPassword
	}
	if plain, applies := decryptTripleDES(der, password); applies {
		if key, err := x509.ParsePKCS8PrivateKey(plain); err == nil {
			return key, nil
		}
		return nil, errWrongKeyPassword
	}
	key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	switch {
	case err == nil:
		return key, nil
	case strings.Contains(err.Error(), "incorrect password"):
		return nil, errWrongKeyPassword
	}
	return nil, fmt.Errorf("its private key is encrypted with neither PBES2 nor PBE-SHA1-3DES: %w", err)
}
