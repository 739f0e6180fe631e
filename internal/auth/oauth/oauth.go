// Package oauth checks JSON web tokens against the keys that their issuer publishes.
// It is not offered to other programs.
package oauth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/sillage-io/sillage/internal/auth/ssl"
	"github.com/sillage-io/sillage/internal/settings"
)

// algorithms are those with public keys: with a shared secret, whoever can read the key set could sign.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// A Validator checks tokens. It is safe for concurrent use.
type Validator struct {
	keys      keySource
	expected  jwt.Expected
	skew      time.Duration
	userClaim string
}

// NewValidator reads the sasl.oauthbearer.* settings. It reads a file of keys at once, and
// asks a server only when there is a token to check. client is its end of an https connection.
func NewValidator(scope settings.Scope, client *ssl.Endpoint, logger *slog.Logger) (*Validator, error) {
	keys, err := newKeySource(scope, client, logger)
	if err != nil {
		return nil, scope.Errorf("sasl.oauthbearer.jwks.endpoint.url", "%w", err)
	}
	for _, claim := range []string{"issuer", "audience"} {
		expected, waiver := "sasl.oauthbearer.expected."+claim, "sasl.oauthbearer.allow.unverified."+claim
		if !scope.Bool(waiver) && len(scope.List(expected)) == 0 {
			return nil, scope.Errorf(expected, "OAUTHBEARER needs it; to accept tokens with any %s, set %s=true", claim, waiver)
		}
	}
	return &Validator{
		keys:      keys,
		expected:  jwt.Expected{Issuer: scope.Text("sasl.oauthbearer.expected.issuer"), AnyAudience: scope.List("sasl.oauthbearer.expected.audience")},
		skew:      scope.Duration("sasl.oauthbearer.clock.skew.seconds", time.Second),
		userClaim: scope.Text("sasl.oauthbearer.sub.claim.name"),
	}, nil
}

// Validate returns whom a token stands for and until when. Its errors never quote the token.
func (v *Validator) Validate(ctx context.Context, token string) (user string, expires time.Time, _ error) {
	parsed, err := jwt.ParseSigned(token, algorithms)
	if err != nil {
		return "", expires, errors.New("the token is not a JWT that is signed with RSA, ECDSA or Ed25519")
	}
	var standard jwt.Claims
	var all map[string]any
	if err := v.verify(ctx, parsed, &standard, &all); err != nil {
		return "", expires, err
	}
	user, _ = all[v.userClaim].(string)
	switch user = strings.TrimSpace(user); {
	case user == "":
		return "", expires, fmt.Errorf("the token has no %s claim to name a user", v.userClaim)
	case standard.Expiry == nil:
		return user, expires, errors.New("the token has no exp claim")
	}
	if err := standard.ValidateWithLeeway(v.expected, v.skew); err != nil {
		return user, expires, v.explain(err, standard)
	}
	// A token that passes only thanks to the skew must not give a session that is over already.
	if expires = standard.Expiry.Time(); time.Until(expires) <= 0 {
		expires = expires.Add(v.skew)
	}
	return user, expires, nil
}

func (v *Validator) verify(ctx context.Context, token *jwt.JSONWebToken, claims ...any) error {
	header := token.Headers[0]
	keys, err := v.keys(ctx, header.KeyID)
	if err != nil {
		return err
	}
	keys = withID(keys, header.KeyID)
	if len(keys) == 0 {
		return fmt.Errorf("the key set has no key %.100q", header.KeyID)
	}
	if !slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
		return (key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key, claims...) == nil
	}) {
		return errors.New("the token's signature is wrong, or its claims are malformed")
	}
	return nil
}

func (v *Validator) explain(err error, claims jwt.Claims) error {
	switch {
	case errors.Is(err, jwt.ErrInvalidIssuer):
		return fmt.Errorf("the token's issuer is %.200q, not %q", claims.Issuer, v.expected.Issuer)
	case errors.Is(err, jwt.ErrInvalidAudience):
		return fmt.Errorf("the token's audience is %.200q, not one of %q", strings.Join(claims.Audience, ","), v.expected.AnyAudience)
	case errors.Is(err, jwt.ErrExpired):
		return fmt.Errorf("the token expired at %s", claims.Expiry.Time().UTC().Format(time.RFC3339))
	}
	return errors.New("the token is not valid yet")
}
