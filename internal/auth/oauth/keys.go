package oauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/sillage-io/sillage/internal/auth/keystore"
	"github.com/sillage-io/sillage/internal/auth/ssl"
	"github.com/sillage-io/sillage/internal/settings"
)

const (
	fetchTimeout = 5 * time.Second
	// fetchInterval keeps tokens with made-up key ids from becoming a flood of requests to the issuer.
	fetchInterval = time.Second
)

type keySet []jose.JSONWebKey

// A keySource returns the issuer's keys, having looked for the one with the given id.
type keySource func(ctx context.Context, id string) (keySet, error)

func newKeySource(scope settings.Scope, client *ssl.Endpoint, logger *slog.Logger) (keySource, error) {
	location, err := url.Parse(scope.Text("sasl.oauthbearer.jwks.endpoint.url"))
	switch {
	case err != nil:
		return nil, errors.New("it is not a URL")
	case location.Scheme == "file":
		file, err := keystore.Watch([]string{cmp.Or(location.Opaque, location.Path)}, logger, parseKeySet)
		return func(context.Context, string) (keySet, error) { return *file.Current(), nil }, err
	case location.Scheme != "https" && location.Scheme != "http" || location.Host == "":
		return nil, errors.New("OAUTHBEARER needs the https, http or file URL of the keys that sign its tokens; unsigned tokens are never accepted")
	case location.User != nil:
		return nil, errors.New("it must not hold a password, since clients can read this setting")
	}
	remote := &remoteKeys{
		url: location.String(), logger: logger, maxAge: scope.Duration("sasl.oauthbearer.jwks.endpoint.refresh.ms", time.Millisecond),
		client: &http.Client{
			Timeout:       fetchTimeout,
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: client.Client(location.Hostname()), DisableKeepAlives: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	return remote.get, nil
}

// parseKeySet passes over the keys that cannot check a signature here, as RFC 7517 asks.
func parseKeySet(content []byte) (*keySet, error) {
	var document struct{ Keys []json.RawMessage }
	if json.Unmarshal(bytes.TrimPrefix(content, []byte("\uFEFF")), &document) != nil || document.Keys == nil {
		return nil, errors.New(`it is not a JSON object with a list of "keys"`)
	}
	var keys keySet
	for _, encoded := range document.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(encoded) != nil || key.Use != "" && key.Use != "sig" {
			continue
		}
		if key = key.Public(); key.Valid() {
			keys = append(keys, key)
		}
	}
	return &keys, nil
}

// withID returns every key for a token that names none.
func withID(keys keySet, id string) keySet {
	return slices.DeleteFunc(slices.Clone(keys), func(key jose.JSONWebKey) bool { return id != "" && key.KeyID != id })
}

// remoteKeys fetches when its keys are old, or lack one. It keeps what it has while the issuer does not answer.
type remoteKeys struct {
	url    string
	client *http.Client
	maxAge time.Duration
	logger *slog.Logger

	mu                 sync.Mutex
	keys               keySet
	failure            error // of the last fetch
	fetchedAt, triedAt time.Time
	fetching           chan struct{} // nil unless a fetch is under way
}

func (r *remoteKeys) get(ctx context.Context, id string) (keySet, error) {
	if fetched := r.refresh(id); fetched != nil {
		select {
		case <-fetched:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(withID(r.keys, id)) == 0 && r.failure != nil {
		return nil, fmt.Errorf("the keys that sign tokens cannot be fetched: %w", r.failure)
	}
	return r.keys, nil
}

// refresh starts a fetch if one is due, and returns what to wait for, or nil.
func (r *remoteKeys) refresh(id string) <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := len(withID(r.keys, id)) > 0
	if known && time.Since(r.fetchedAt) < r.maxAge {
		return nil
	}
	if r.fetching == nil {
		r.fetching = make(chan struct{})
		time.AfterFunc(time.Until(r.triedAt.Add(fetchInterval)), r.update)
	}
	if known && r.failure != nil {
		return nil // An issuer that is down must not slow every login.
	}
	return r.fetching
}

func (r *remoteKeys) update() {
	keys, err := r.fetch()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.triedAt = time.Now(); err == nil {
		r.keys, r.fetchedAt = *keys, r.triedAt
	} else if r.failure == nil {
		r.logger.Warn("cannot fetch the keys that sign tokens; any fetched before stay in use", "url", r.url, "error", err)
	}
	close(r.fetching)
	r.failure, r.fetching = err, nil
}

func (r *remoteKeys) fetch() (*keySet, error) {
	response, err := r.client.Get(r.url)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answers with status %d", response.StatusCode)
	}
	content, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, keystore.MaxFileBytes))
	if err != nil {
		return nil, err
	}
	return parseKeySet(content)
}
