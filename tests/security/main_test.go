// Package security_test runs the real binary with TLS and logins: as a broker, as a cluster and as a client.
package security_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/auth/authtest"
	"github.com/sillage-io/sillage/tests/harness"
)

const (
	patience = time.Minute
	// Every secret of these tests has this in it, and nothing that the binary prints or stores may.
	secret        = "hunter2"
	adminPassword = "admin " + secret
)

// A world is an authority, an issuer of tokens, and a home folder for the commands.
type world struct {
	*testing.T
	authority *authtest.Identity
	signer    authtest.Signer
	caFile    string
	home      string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, authority: authtest.NewAuthority("root"), signer: authtest.NewSigner("first"), home: t.TempDir()}
	w.caFile = w.file(w.authority.ChainPEM())
	return w
}

func (w *world) file(content string) string { return authtest.File(w.T, content) }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) contains(text string, phrases ...string) {
	w.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			w.Fatalf("%q is not in:\n%s", phrase, text)
		}
	}
}

// partOfToken starts as every JWT does, and is longer than a random id, which may start so too.
var partOfToken = regexp.MustCompile(`eyJ[\w-]{22}`)

func (w *world) wantNoSecret(text string) {
	w.Helper()
	if strings.Contains(text, secret) || partOfToken.MatchString(text) {
		w.Errorf("there is a secret in:\n%s", text)
	}
}

func (w *world) eventually(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (w *world) awaitLog(broker *harness.Broker, phrase string) {
	w.Helper()
	w.eventually("the log to say "+phrase, func() bool { return strings.Contains(broker.Log(), phrase) })
}

// options are those of a broker with ACLs whose only listener is SASL_SSL, and whose super user is admin.
func (w *world) options(settings map[string]string) harness.Options {
	options := harness.Options{
		Args: []string{"--bootstrap-user", "admin", "--bootstrap-password-file", w.file("\uFEFF" + adminPassword + "\r\n")},
		Settings: map[string]string{
			"listeners":               "SASL_SSL://:0",
			"authorizer.class.name":   "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"ssl.keystore.location":   w.file(w.authority.Issue("broker").JKS("store "+secret, "key "+secret)),
			"ssl.keystore.password":   "store " + secret,
			"ssl.key.password":        "key " + secret,
			"ssl.truststore.location": w.caFile,

			"connection.failed.authentication.delay.ms": "1",
			"group.initial.rebalance.delay.ms":          "0",
		},
	}
	maps.Copy(options.Settings, settings)
	return options
}

func (w *world) start(options harness.Options) *harness.Broker {
	w.Helper()
	broker, err := harness.Start(options)
	w.check(err)
	w.Cleanup(func() {
		if w.wantNoSecret(broker.Log()); w.Failed() {
			w.Log(broker.Log())
		}
		_ = broker.Close()
	})
	return broker
}

// A shell runs client commands with some variables, and no others.
type shell struct {
	*world
	env   []string
	input string
}

func (w *world) shell(env ...string) shell { return shell{world: w, env: env} }

func (w *world) as(user, password, addr string) shell {
	return w.shell("SILLAGE_BROKERS="+addr, "SILLAGE_TLS_CA="+w.caFile, "SILLAGE_USERNAME="+user, "SILLAGE_PASSWORD="+password)
}

func (s shell) feeding(input string) shell {
	s.input = input
	return s
}

// exits runs a command line, split at spaces, and returns standard output followed by standard error.
func (s shell) exits(code int, line string, more ...string) string {
	s.Helper()
	binary, err := harness.Binary()
	s.check(err)
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := harness.Command(ctx, binary, append(strings.Fields(line), more...)...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append([]string{"HOME=" + s.home}, s.env...), strings.NewReader(s.input), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		s.check(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != code {
		s.Fatalf("%s exited with %d, want %d\n%s", line, got, code, &stderr)
	}
	s.wantNoSecret(stdout.String() + stderr.String())
	return stdout.String() + stderr.String()
}

func (s shell) run(line string, more ...string) string {
	s.Helper()
	return s.exits(0, line, more...)
}

func (s shell) fails(phrase, line string, more ...string) {
	s.Helper()
	s.contains(s.exits(1, line, more...), phrase)
}

// get returns the status of an HTTP request.
func (w *world) get(url string, config *tls.Config, edit func(*http.Request)) int {
	w.Helper()
	request, err := http.NewRequestWithContext(w.Context(), http.MethodGet, url, nil)
	w.check(err)
	if edit != nil {
		edit(request)
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Do(request)
	w.check(err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	w.check(err)
	w.wantNoSecret(string(body))
	return response.StatusCode
}
