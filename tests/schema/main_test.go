// Package schema_test drives the schema registry of the real binary: over HTTP, with franz-go's client and with the commands.
package schema_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/tests/harness"
)

const patience = time.Minute

// sharedBroker is for tests that keep to subjects of their own.
var sharedBroker = sync.OnceValues(func() (*harness.Broker, error) { return harness.Start(harness.Options{}) })

func TestMain(m *testing.M) { os.Exit(m.Run()) }

// A site is one test's view of a broker.
type site struct {
	*testing.T
	broker *harness.Broker
	url    string
	http   *http.Client
	// header goes with each request, and env with each command.
	header http.Header
	env    []string
}

func newSite(t *testing.T, broker *harness.Broker) *site {
	s := &site{T: t, broker: broker, url: "http://" + broker.HTTPAddr, http: &http.Client{Timeout: patience}, header: http.Header{}}
	s.env = []string{"HOME=" + t.TempDir(), "SILLAGE_BROKERS=" + broker.Addr, "SILLAGE_REGISTRY=" + broker.HTTPAddr}
	return s
}

func shared(t *testing.T) *site {
	t.Parallel()
	broker, err := sharedBroker()
	if err != nil {
		t.Fatal(err)
	}
	return newSite(t, broker)
}

func start(t *testing.T, options harness.Options) *site {
	t.Helper()
	broker, err := harness.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(broker.Log())
		}
		_ = broker.Close()
	})
	return newSite(t, broker)
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) equal(got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Fatalf("got  %v\nwant %v", got, want)
	}
}

func (s *site) contains(text string, phrases ...string) {
	s.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			s.Fatalf("%q is not in:\n%.2000s", phrase, text)
		}
	}
}

func (s *site) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s", what)
		}
	}
}

// with returns a view whose requests have one more header.
func (s *site) with(name, value string) *site {
	other := *s
	other.header = s.header.Clone()
	other.header.Set(name, value)
	return &other
}

// send makes a request, given as "METHOD PATH", with at most one body.
func (s *site) send(line string, body ...string) (status int, header http.Header, answer string) {
	s.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(strings.Join(body, "")))
	s.check(err)
	request.Header, request.Host = s.header.Clone(), s.header.Get("Host")
	response, err := s.http.Do(request)
	s.check(err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	s.check(err)
	return response.StatusCode, response.Header, string(content)
}

func (s *site) ok(line string, body ...string) string {
	s.Helper()
	status, _, answer := s.send(line, body...)
	if status != http.StatusOK {
		s.Fatalf("%s: %d %s", line, status, answer)
	}
	return answer
}

// refused returns the message of an answer that has the error code, and the status that the code begins with.
func (s *site) refused(code int, line string, body ...string) string {
	s.Helper()
	status, _, answer := s.send(line, body...)
	var refusal sr.ResponseError
	if json.Unmarshal([]byte(answer), &refusal) != nil || refusal.ErrorCode != code || fmt.Sprint(status) != fmt.Sprint(code)[:3] {
		s.Fatalf("%s: %d %.2000s, want the code %d", line, status, answer, code)
	}
	return refusal.Message
}

func (s *site) register(subject, body string) (id int) {
	s.Helper()
	_, err := fmt.Sscanf(s.ok("POST /subjects/"+subject+"/versions", body), `{"id":%d}`, &id)
	s.check(err)
	return id
}

// schema is a request's body. Each of more is a field of it, in JSON.
func schema(text string, more ...string) string {
	quoted, _ := json.Marshal(text)
	return "{" + strings.Join(append(more, `"schema":`+string(quoted)), ",") + "}"
}

// record is an Avro record whose fields are NAME:TYPE, or NAME:TYPE=DEFAULT.
func record(name string, fields ...string) string {
	for i, field := range fields {
		fieldName, kind, _ := strings.Cut(field, ":")
		kind, fallback, hasDefault := strings.Cut(kind, "=")
		if hasDefault {
			fallback = `,"default":` + fallback
		}
		fields[i] = fmt.Sprintf(`{"name":%q,"type":%q%s}`, fieldName, kind, fallback)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

func refersTo(name, subject string, version int) string {
	return fmt.Sprintf(`"references":[{"name":%q,"subject":%q,"version":%d}]`, name, subject, version)
}

const protobuf, jsonSchema = `"schemaType":"PROTOBUF"`, `"schemaType":"JSON"`

func (s *site) kafka(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.broker.Addr))...)
	s.check(err)
	s.Cleanup(client.Close)
	return client
}

// exits runs a command line, split at spaces, and returns standard output followed by standard error.
func (s *site) exits(code int, line string, more ...string) string {
	s.Helper()
	binary, err := harness.Binary()
	s.check(err)
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := harness.Command(ctx, binary, append(strings.Fields(line), more...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = s.env, &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		s.check(err)
	}
	if got := cmd.ProcessState.ExitCode(); got != code {
		s.Fatalf("%s exited with %d, want %d\n%s%s", line, got, code, &stdout, &stderr)
	}
	return stdout.String() + stderr.String()
}

func (s *site) run(line string, more ...string) string {
	s.Helper()
	return s.exits(0, line, more...)
}
