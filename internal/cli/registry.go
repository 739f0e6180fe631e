package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/internal/settings"
)

const (
	registryFlag        = "registry"
	defaultRegistryPort = "9080"
	// tokenReuse is how long the registry is shown one token, before its file or its issuer is asked again.
	tokenReuse = 10 * time.Second
)

// The registry's error codes that commands act on.
const (
	registryDenied          = 40301
	registryNoSubject       = 40401
	registrySubjectDeleted  = 40404
	registryVersionDeleted  = 40406
	registryNoSubjectConfig = 40408
	registryNoSubjectMode   = 40409
	registryNotPermitted    = 42205
)

func hasRegistryCode(err error, codes ...int) bool {
	answer, ok := errors.AsType[*sr.ResponseError](err)
	return ok && slices.Contains(codes, answer.ErrorCode)
}

// runOnRegistry is run for a command that asks only the registry.
func (f *clientFlags) runOnRegistry(cmd *cobra.Command, command func(context.Context, registryClient) error) error {
	cluster, err := resolveAccess(cmd)
	if err == nil {
		err = f.checkTimeout()
	}
	if err != nil {
		return err
	}
	registry, err := cluster.registryClient(cmd, f.timeout)
	if err != nil {
		return err
	}
	err = command(cmd.Context(), registryClient{newPrinter(cmd, f.format == "json"), registry})
	if cmd.Context().Err() != nil && errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return registryFailure(err)
}

// registryClient is a command's connection to the registry, and its output.
type registryClient struct {
	*printer
	*sr.Client
}

// addRegistryFlag gives --registry to cmd and to the commands under it.
func addRegistryFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().String(registryFlag, "", "the schema registry, as `URL,...` (default: port "+defaultRegistryPort+" of the brokers' hosts)")
}

// registryURLs returns those to try in turn.
func (a access) registryURLs() ([]*url.URL, error) {
	scheme := "http"
	if a.usesTLS() {
		scheme = "https"
	}
	var urls []*url.URL
	list, given := a[keyRegistry]
	if !given {
		for _, address := range a.brokers() {
			host, _, _ := net.SplitHostPort(address)
			urls = append(urls, &url.URL{Scheme: scheme, Host: net.JoinHostPort(host, defaultRegistryPort)})
		}
		return urls, checkBrokers(a.brokers())
	}
	for _, text := range settings.SplitList(list) {
		if !strings.Contains(text, "://") {
			text = scheme + "://" + text
		}
		parsed, err := url.Parse(strings.TrimRight(text, "/"))
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" || parsed.RawQuery != "" || parsed.Fragment != "" {
			// The text is left out, as it may hold a password.
			return nil, usageErrorf("--registry is not a URL such as http://127.0.0.1:%s", defaultRegistryPort)
		}
		urls = append(urls, parsed)
	}
	if len(urls) == 0 {
		return nil, usageErrorf("--registry is empty")
	}
	return urls, nil
}

// checkKnowsRegistry keeps the secret of the profile in use by default from a host that the profile does not name.
func (a access) checkKnowsRegistry(profile string, given access) error {
	secrets := []string{keyPassword, keyPasswordFile, keyToken, keyTokenFile, keyTokenURL}
	if !given.hasAny(keyRegistry) || given.hasAny(secrets...) || !a.hasAny(secrets...) {
		return nil
	}
	wanted, err := given.registryURLs()
	known, _ := a.registryURLs()
	for _, at := range wanted {
		if wanted[0].User == nil && !slices.ContainsFunc(known, func(own *url.URL) bool { return own.Hostname() == at.Hostname() }) {
			return usageErrorf("the profile in use does not name the host %s; to send its login there, add --profile %s", at.Hostname(), profile)
		}
	}
	return err
}

func (a access) registryClient(cmd *cobra.Command, timeout time.Duration) (*sr.Client, error) {
	urls, err := a.registryURLs()
	if err != nil {
		return nil, err
	}
	options, err := a.registryLogin(cmd, urls)
	if err != nil {
		return nil, err
	}
	// A third each, so that a silent broker leaves time to try the next.
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: timeout / 3}).DialContext, IdleConnTimeout: 30 * time.Second}
	if slices.ContainsFunc(urls, func(at *url.URL) bool { return at.Scheme == "https" }) {
		if transport.DialTLSContext, err = a.tlsDialer(timeout / 3); err != nil {
			return nil, err
		}
	}
	var origins []string
	for _, at := range urls {
		at.User = nil
		origins = append(origins, at.String())
	}
	return sr.NewClient(append(options, sr.URLs(origins...), sr.UserAgent("sillage-cli"), sr.HTTPClient(&http.Client{
		Transport:     transport,
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))...)
}

// registryLogin prefers a user in the first URL, as Confluent's clients take one, to the login for the brokers.
func (a access) registryLogin(cmd *cobra.Command, urls []*url.URL) ([]sr.ClientOpt, error) {
	switch user := urls[0].User; {
	case user != nil:
		password, _ := user.Password()
		return []sr.ClientOpt{sr.BasicAuth(user.Username(), password)}, nil
	case a.usesToken():
		return []sr.ClientOpt{sr.PreReq(a.bearer())}, nil
	case !a.hasAny(keyUsername, keyPassword, keyPasswordFile):
		return nil, nil
	case a[keyUsername] == "":
		return nil, usageErrorf("a login needs --username")
	}
	// Unasked, a password never leaves the machine in the clear.
	asked := a.hasAny(keyRegistry) || strings.EqualFold(a[keyMechanism], sasl.Plain)
	for _, at := range urls {
		if !asked && at.Scheme == "http" && at.Hostname() != "localhost" && !net.ParseIP(at.Hostname()).IsLoopback() {
			return nil, usageErrorf("the registry would get the password in the clear; give --registry https://%s, or --registry %s to accept that", at.Host, at)
		}
	}
	password, err := a.password(cmd)
	return []sr.ClientOpt{sr.BasicAuth(a[keyUsername], password)}, err
}

func (a access) bearer() func(*http.Request) error {
	var mu sync.Mutex
	var token string
	var fetched time.Time
	return func(request *http.Request) (err error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(fetched) > tokenReuse {
			if token, err = a.token(request.Context()); err != nil {
				return err
			}
			fetched = time.Now()
		}
		request.Header.Set("Authorization", "Bearer "+token)
		return nil
	}
}

// registryFailure words an error of an sr.Client, wrapped or not, which stays in its chain. It returns any other as it is.
func registryFailure(err error) error {
	if answer, ok := errors.AsType[*sr.ResponseError](err); ok {
		switch {
		case answer.StatusCode == http.StatusUnauthorized:
			return inspect.Reword(err, errors.New("the registry wants a login, or refused this one; check --username and its password, --token-file or --tls-cert"))
		case answer.StatusCode == http.StatusForbidden && answer.Message == "this route needs https":
			return inspect.Reword(err, errors.New("the registry takes logins only over TLS; add --tls, or give --registry an https URL"))
		case answer.ErrorCode == 0:
			return inspect.Reword(err, fmt.Errorf("%s answers with status %d and %.200q; check --registry", answer.URL, answer.StatusCode, strings.TrimSpace(string(answer.Raw))))
		}
		return inspect.Reword(err, fmt.Errorf("%s (%d)", strings.TrimSuffix(err.Error(), "."), answer.ErrorCode))
	}
	failure, ok := errors.AsType[*url.Error](err)
	if !ok || errors.Is(err, context.Canceled) {
		return err
	}
	at := failure.URL
	if parsed, err := url.Parse(at); err == nil {
		at = parsed.Scheme + "://" + parsed.Host
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return inspect.Reword(err, fmt.Errorf("cannot trust the registry at %s: %w; give its authority with --tls-ca", at, untrusted.Err))
	}
	return inspect.Reword(err, fmt.Errorf("cannot reach a schema registry at %s: %w; give a broker's HTTP port with --registry", at, failure.Err))
}
