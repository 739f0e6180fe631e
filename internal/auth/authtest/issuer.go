package authtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// What tokens say unless told otherwise.
const (
	Issuer   = "https://issuer.test"
	Audience = "brokers"
)

// A Signer is one of an issuer's keys.
type Signer struct{ jose.JSONWebKey }

// NewSigner returns a new ES256 key.
func NewSigner(id string) Signer {
	return Signer{jose.JSONWebKey{Key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), KeyID: id, Algorithm: string(jose.ES256), Use: "sig"}}
}

// KeySet returns the JWKS that publishes the keys.
func KeySet(signers ...Signer) string {
	set := jose.JSONWebKeySet{Keys: []jose.JSONWebKey{}}
	for _, signer := range signers {
		set.Keys = append(set.Keys, signer.Public())
	}
	return string(must(json.Marshal(set)))
}

// Claims replace those of a token. A nil value leaves one out.
type Claims = map[string]any

// Token returns a JWT for a user that is valid for an hour, but for the given claims.
func (s Signer) Token(user string, changed Claims) string {
	claims := Claims{"sub": user, "iss": Issuer, "aud": Audience, "iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changed)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(s.Algorithm), Key: s.JSONWebKey}, nil))
	return must(jwt.Signed(signer).Claims(claims).Serialize())
}
