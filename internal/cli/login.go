package cli

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	kgosasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/term"

	"github.com/sillage-io/sillage/internal/auth/sasl"
	"github.com/sillage-io/sillage/internal/auth/ssl"
	"github.com/sillage-io/sillage/internal/node"
	"github.com/sillage-io/sillage/internal/settings"
)

const maxTokenAnswerBytes = 1 << 20

func (a access) usesTLS() bool   { return a[keyTLS] == "true" }
func (a access) usesToken() bool { return a.hasAny(keyToken, keyTokenFile, keyTokenURL) }

func (a access) brokers() []string {
	if list, given := a[keyBrokers]; given {
		return settings.SplitList(list)
	}
	return []string{defaultBrokers}
}

// dialer returns the option that opens connections, with TLS if that is wanted.
func (a access) dialer(timeout time.Duration) (kgo.Opt, error) {
	if !a.usesTLS() {
		return kgo.DialTimeout(timeout), nil
	}
	dial, err := a.tlsDialer(timeout)
	return kgo.Dialer(dial), err
}

func (a access) tlsDialer(timeout time.Duration) (func(ctx context.Context, network, address string) (net.Conn, error), error) {
	values := settings.Values(maps.Clone(a))
	var err error
	if values["ssl.keystore.password"], err = a.secret("ssl.keystore.password", keyTLSPasswordFile); err != nil {
		return nil, err
	}
	endpoint, err := ssl.NewEndpoint(settings.NewScope(values), slog.New(slog.DiscardHandler))
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: endpoint.Client(host)}
		return dialer.DialContext(ctx, network, address)
	}, err
}

func (a access) secret(key, fileKey string) (string, error) {
	if a[fileKey] != "" {
		return node.ReadSecret(a[fileKey])
	}
	return a[key], nil
}

// mechanisms returns those to try in turn, or none for a client that does not log in by SASL.
func (a access) mechanisms(cmd *cobra.Command) ([]kgosasl.Mechanism, error) {
	named := strings.ToUpper(a[keyMechanism])
	switch {
	case a.usesToken():
		return []kgosasl.Mechanism{oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			token, err := a.token(ctx)
			return oauth.Auth{Token: token}, err
		})}, nil
	case named == sasl.OAuthBearer:
		return nil, usageErrorf("OAUTHBEARER needs --token-file, SILLAGE_TOKEN, or %s in --command-config", keyTokenURL)
	case named != "" && named != sasl.Plain && named != sasl.ScramSHA256 && named != sasl.ScramSHA512:
		return nil, usageErrorf("the SASL mechanism %q is not one of SCRAM-SHA-512, SCRAM-SHA-256, PLAIN and OAUTHBEARER", named)
	case !a.hasAny(keyUsername, keyPassword, keyPasswordFile, keyMechanism):
		return nil, nil
	case a[keyUsername] == "":
		return nil, usageErrorf("a login needs --username")
	}
	password, err := a.password(cmd)
	salted := scram.Auth{User: a[keyUsername], Pass: password}
	var fitting []kgosasl.Mechanism
	for _, m := range []kgosasl.Mechanism{salted.AsSha512Mechanism(), salted.AsSha256Mechanism(), plain.Auth{User: salted.User, Pass: password}.AsMechanism()} {
		// Unasked, a password is never sent in the clear.
		if m.Name() == named || named == "" && (m.Name() != sasl.Plain || a.usesTLS()) {
			fitting = append(fitting, m)
		}
	}
	return fitting, err
}

// password keeps what it prompts for, so that a command which also asks the registry prompts once.
func (a access) password(cmd *cobra.Command) (string, error) {
	password, err := a.secret(keyPassword, keyPasswordFile)
	if err != nil || password != "" {
		return password, err
	}
	if !canPrompt(cmd) {
		return "", usageErrorf("--username needs --password-file or SILLAGE_PASSWORD")
	}
	a[keyPassword], err = promptPassword(cmd, fmt.Sprintf("Password of %s: ", printable(a[keyUsername])))
	return a[keyPassword], err
}

func canPrompt(cmd *cobra.Command) bool {
	return isTerminal(cmd.InOrStdin()) && isTerminal(cmd.ErrOrStderr())
}

// promptPassword puts the terminal right itself when interrupted, since the read cannot be.
func promptPassword(cmd *cobra.Command, prompt string) (string, error) {
	terminal := int(os.Stdin.Fd())
	before, err := term.GetState(terminal)
	if err != nil {
		return "", err
	}
	cmd.PrintErr(prompt)
	defer cmd.PrintErrln()
	var password []byte
	done := make(chan error, 1)
	go func() {
		var err error
		password, err = term.ReadPassword(terminal)
		done <- err
	}()
	select {
	case err := <-done:
		return string(password), err
	case <-cmd.Context().Done():
		return "", errors.Join(errInterrupted, term.Restore(terminal, before))
	}
}

// token asks an issuer by OAuth's client credentials grant, unless the token is at hand.
func (a access) token(ctx context.Context) (string, error) {
	if a[keyTokenURL] == "" {
		return a.secret(keyToken, keyTokenFile)
	}
	if path, isFile := strings.CutPrefix(a[keyTokenURL], "file:"); isFile {
		return node.ReadSecret(path)
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if a[keyTokenScope] != "" {
		form.Set("scope", a[keyTokenScope])
	}
	ctx, cancel := context.WithTimeout(ctx, defaultTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a[keyTokenURL], strings.NewReader(form.Encode()))
	if err != nil {
		return "", fmt.Errorf("%s is not a URL", keyTokenURL)
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.SetBasicAuth(a[keyClientID], a[keyClientSecret])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", tokenError{err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct {
		Token string `json:"access_token"`
		Error string `json:"error"`
	}
	if _ = json.NewDecoder(io.LimitReader(response.Body, maxTokenAnswerBytes)).Decode(&answer); answer.Token == "" {
		return "", tokenError{fmt.Sprintf("the issuer answers with status %d and the error %.100q", response.StatusCode, answer.Error)}
	}
	return answer.Token, nil
}

// A tokenError hides its cause, which would pass for a fault of the connection to a broker.
type tokenError struct{ cause string }

func (e tokenError) Error() string { return "cannot get a token: " + e.cause }

// loginFailure words an error of the first connection that is about TLS or a login. It returns nil for any other.
func (a access) loginFailure(err error) error {
	at := strings.Join(a.brokers(), ", ")
	if failure, ok := errors.AsType[tokenError](err); ok {
		return failure
	}
	if unreadable, ok := errors.AsType[*os.PathError](err); ok {
		return unreadable
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust the broker at %s: %w; give its authority with --tls-ca, and a host that its certificate names with -b", at, untrusted.Err)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return fmt.Errorf("the broker at %s refused the connection: %w; if it wants a certificate, give one that it trusts with --tls-cert", at, alert.Err)
	}
	switch {
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("the broker at %s does not take that kind of login; choose with --sasl-mechanism (without TLS, PLAIN is used only when named)", at)
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("the listener at %s takes no password or token; leave them out, or connect to one that does", at)
	case a.usesToken() && (errors.Is(err, kerr.SaslAuthenticationFailed) || strings.Contains(err.Error(), "oauth")):
		return fmt.Errorf("the broker at %s refused the token; its log says why", at)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("the broker at %s refused the login of %q; check the password and --sasl-mechanism", at, a[keyUsername])
	}
	return nil
}
