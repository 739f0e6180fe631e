package oauth

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/internal/auth/ssl"
	"github.com/sillage-io/sillage/internal/settings"
)

func newValidator(t *testing.T, url string, more settings.Values) *Validator {
	values := settings.Values{
		"sasl.oauthbearer.jwks.endpoint.url": url, "sasl.oauthbearer.expected.issuer": authtest.Issuer, "sasl.oauthbearer.expected.audience": authtest.Audience,
	}
	maps.Copy(values, more)
	scope, logger := settings.NewScope(values), slog.New(slog.DiscardHandler)
	client, err := ssl.NewEndpoint(scope, logger)
	if err != nil {
		t.Fatal(err)
	}
	v, err := NewValidator(scope, client, logger)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// want checks that a token stands for a user, or fails with a phrase.
func want(t *testing.T, v *Validator, token, outcome string) {
	t.Helper()
	user, expires, err := v.Validate(t.Context(), token)
	if err == nil && (user != outcome || time.Until(expires) <= 0) || err != nil && (!strings.Contains(err.Error(), outcome) || strings.Contains(err.Error(), token)) {
		t.Errorf("got %q until %v, %v; want %q", user, expires, err, outcome)
	}
}

func TestTokens(t *testing.T) {
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	signer := authtest.NewSigner("ec")
	withRSA := authtest.Signer{JSONWebKey: jose.JSONWebKey{Key: rsaKey, KeyID: "rsa", Algorithm: "RS256"}}
	otherAlgorithm, unnamed, forEncryption := withRSA, signer, authtest.NewSigner("enc")
	otherAlgorithm.Algorithm, unnamed.KeyID, forEncryption.Use = "PS256", "", "enc"
	shared := authtest.Signer{JSONWebKey: jose.JSONWebKey{Key: []byte(strings.Repeat("k", 32)), KeyID: "shared", Algorithm: "HS256"}}
	sharedKey, _ := shared.MarshalJSON()
	keys := strings.Replace(authtest.KeySet(signer, withRSA, forEncryption), "[", `[{"kty":"future"},`+string(sharedKey)+",", 1)
	url := "file://" + authtest.File(t, "\uFEFF"+keys)
	v, ago := newValidator(t, url, nil), func(d time.Duration) int64 { return time.Now().Add(-d).Unix() }
	payload := strings.Split(signer.Token("ann", nil), ".")[1]

	for token, outcome := range map[string]string{
		signer.Token("ann", nil): "ann", withRSA.Token("bo", nil): "bo", unnamed.Token("cy", nil): "cy",
		signer.Token("di", authtest.Claims{"aud": []string{"x", authtest.Audience}}): "di",
		signer.Token("ed", authtest.Claims{"exp": ago(time.Second)}):                 "ed",

		signer.Token("ann", authtest.Claims{"exp": ago(time.Minute)}): "expired at",
		signer.Token("ann", authtest.Claims{"nbf": ago(-time.Hour)}):  "not valid yet",
		signer.Token("ann", authtest.Claims{"exp": nil}):              "no exp claim",
		signer.Token("ann", authtest.Claims{"iss": nil}):              "issuer is",
		signer.Token("ann", authtest.Claims{"aud": nil}):              "audience is",
		signer.Token(" ", nil):                                        "no sub claim",
		authtest.NewSigner("ec").Token("ann", nil):                    "signature is wrong",
		otherAlgorithm.Token("ann", nil):                              "signature is wrong",
		forEncryption.Token("ann", nil):                               "has no key",
		shared.Token("ann", nil):                                      "is not a JWT that is signed with",

		base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + payload + ".": "is not a JWT that is signed with",
	} {
		want(t, v, token, outcome)
	}
	lenient := newValidator(t, url, settings.Values{
		"sasl.oauthbearer.sub.claim.name": "email", "sasl.oauthbearer.expected.audience": "", "sasl.oauthbearer.allow.unverified.audience": "true",
	})
	want(t, lenient, signer.Token("ann", authtest.Claims{"email": "a@b", "aud": "any"}), "a@b")
}

// An issuer publishes keys over https. With none, it fails.
type issuer struct {
	keys     atomic.Value
	requests atomic.Int32
}

func startIssuer(t *testing.T, refreshMs string, signers ...authtest.Signer) (*issuer, *Validator) {
	t.Parallel()
	i := &issuer{}
	i.keys.Store(authtest.KeySet(signers...))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if i.requests.Add(1); i.keys.Load() == "" {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, i.keys.Load().(string))
	}))
	t.Cleanup(server.Close)
	return i, newValidator(t, server.URL, settings.Values{
		"sasl.oauthbearer.jwks.endpoint.refresh.ms": refreshMs,
		"ssl.truststore.certificates":               string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	})
}

func TestANewKeyIsFetchedOnceForAllWhoWait(t *testing.T) {
	old, next := authtest.NewSigner("old"), authtest.NewSigner("next")
	i, v := startIssuer(t, "3600000", old)
	want(t, v, old.Token("ann", nil), "ann")
	want(t, v, old.Token("ann", nil), "ann")
	i.keys.Store(authtest.KeySet(next))
	var logins sync.WaitGroup
	for range 20 {
		logins.Go(func() { want(t, v, next.Token("bo", nil), "bo") })
	}
	if logins.Wait(); i.requests.Load() != 2 {
		t.Errorf("the issuer got %d requests", i.requests.Load())
	}
}

func TestAWithdrawnKeyStopsWorking(t *testing.T) {
	signer := authtest.NewSigner("old")
	i, v := startIssuer(t, "1", signer)
	want(t, v, signer.Token("ann", nil), "ann")
	i.keys.Store(authtest.KeySet())
	time.Sleep(2 * time.Millisecond)
	want(t, v, signer.Token("ann", nil), "has no key")
}

func TestKnownKeysOutlastTheIssuer(t *testing.T) {
	signer := authtest.NewSigner("old")
	i, v := startIssuer(t, "1", signer)
	want(t, v, signer.Token("ann", nil), "ann")
	i.keys.Store("")
	want(t, v, authtest.NewSigner("next").Token("bo", nil), "cannot be fetched: the server answers with status 502")
	want(t, v, signer.Token("ann", nil), "ann")
}
