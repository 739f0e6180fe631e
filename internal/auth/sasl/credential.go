package sasl

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
)

// The iterations that a credential may have, as in Kafka.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// A Hash is one of the SCRAM mechanisms, by its number on the wire.
type Hash int8

// The SCRAM mechanisms.
const (
	SHA256 Hash = 1
	SHA512 Hash = 2
)

// Hashes lists the SCRAM mechanisms.
var Hashes = []Hash{SHA256, SHA512}

// Mechanism returns the SASL name, or "" for a number that is none.
func (h Hash) Mechanism() string {
	switch h {
	case SHA256:
		return ScramSHA256
	case SHA512:
		return ScramSHA512
	}
	return ""
}

func (h Hash) new() hash.Hash {
	if h == SHA512 {
		return sha512.New()
	}
	return sha256.New()
}

func (h Hash) sum(message []byte) []byte {
	digest := h.new()
	digest.Write(message)
	return digest.Sum(nil)
}

func (h Hash) mac(key []byte, message string) []byte {
	digest := hmac.New(h.new, key)
	digest.Write([]byte(message))
	return digest.Sum(nil)
}

// saltPassword returns what a client derives from its password. Like Kafka, it does not normalize the text first.
func (h Hash) saltPassword(password string, salt []byte, iterations int32) []byte {
	salted, _ := pbkdf2.Key(h.new, password, salt, int(iterations), h.new().Size()) // the size is valid
	return salted
}

// A Credential checks a password, but cannot stand in for it.
type Credential struct {
	Salt       []byte `json:"salt"`
	Iterations int32  `json:"iterations"`
	StoredKey  []byte `json:"storedKey"`
	ServerKey  []byte `json:"serverKey"`
}

// Credential returns what is stored for a salted password.
func (h Hash) Credential(saltedPassword, salt []byte, iterations int32) Credential {
	return Credential{salt, iterations, h.sum(h.mac(saltedPassword, "Client Key")), h.mac(saltedPassword, "Server Key")}
}

// NewCredential salts a password anew.
func (h Hash) NewCredential(password string) Credential {
	salt := []byte(rand.Text())
	return h.Credential(h.saltPassword(password, salt, MinIterations), salt, MinIterations)
}

// matches reports whether a credential was made from the password.
func (h Hash) matches(credential Credential, password string) bool {
	derived := h.Credential(h.saltPassword(password, credential.Salt, credential.Iterations), nil, 0)
	return hmac.Equal(derived.StoredKey, credential.StoredKey)
}

// Credentials finds a user's credential for a mechanism.
type Credentials func(user string, hash Hash) (Credential, bool)

// Passwords checks passwords against a user's credential for the first of the hashes that it has one for.
func (stored Credentials) Passwords(hashes ...Hash) Passwords {
	return func(user, password string) error {
		for _, h := range hashes {
			if credential, found := stored(user, h); found && h.matches(credential, password) {
				return nil
			} else if found {
				return errWrongPassword
			}
		}
		return errUnknownUser
	}
}
