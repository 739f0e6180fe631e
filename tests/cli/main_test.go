// Package cli_test drives the client commands of the real binary. With
// SILLAGE_TEST_BROKER set, it runs them against that broker, such as Apache Kafka.
package cli_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/tests/harness"
)

const patience = time.Minute

var shared = harness.Shared{Options: harness.Options{Settings: harness.WireSettings()}}

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

// cli runs commands against one broker, or offline if it has no address.
type cli struct {
	*testing.T
	addr string
}

func newCLI(t *testing.T) cli {
	t.Parallel()
	return cli{t, shared.Addr(t)}
}

// withOwnBroker is for tests that stop their broker or need other settings.
func withOwnBroker(t *testing.T, options harness.Options) (cli, *harness.Broker) {
	if os.Getenv(harness.BrokerVariable) != "" {
		t.Skip("needs a broker of its own")
	}
	t.Parallel()
	broker, err := harness.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = broker.Close() })
	return cli{t, broker.Addr}, broker
}

func uniqueName() string { return "cli-" + strings.ToLower(rand.Text()[:12]) }

func (c cli) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// process is a command that has been started.
type process struct {
	cli
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	pipe   io.ReadCloser
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func (c cli) start(args ...string) *process {
	c.Helper()
	binary, err := harness.Binary()
	c.check(err)
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	c.Cleanup(cancel)
	if c.addr != "" {
		args = append(args, "-b", c.addr)
	}
	p := &process{cli: c, cmd: harness.Command(ctx, binary, args...)}
	p.cmd.Env = append(os.Environ(), "TZ=Asia/Tokyo") // nothing may depend on the local zone
	p.cmd.Stderr = &p.stderr
	p.stdin, err = p.cmd.StdinPipe()
	c.check(err)
	p.pipe, err = p.cmd.StdoutPipe()
	c.check(err)
	p.stdout = bufio.NewReader(p.pipe)
	c.check(p.cmd.Start())
	return p
}

func (p *process) write(text string) {
	p.Helper()
	_, err := io.WriteString(p.stdin, text)
	p.check(err)
}

func (p *process) expectLine(want string) {
	p.Helper()
	if got, err := p.stdout.ReadString('\n'); got != want+"\n" {
		_ = p.cmd.Wait()
		p.Fatalf("%q printed %q, %v; want %q\n%s", p.cmd.Args[1:], got, err, want, &p.stderr)
	}
}

// exits waits for the exit code and for phrases on standard error, and returns
// the rest of standard output.
func (p *process) exits(code int, phrases ...string) string {
	p.Helper()
	stdout, _ := io.ReadAll(p.stdout)
	if err := p.cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		p.Fatal(err)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.Fatalf("%q exited with %d, want %d\n%s", p.cmd.Args[1:], got, code, &p.stderr)
	}
	p.contains(p.stderr.String(), phrases...)
	return string(stdout)
}

func (c cli) feed(input string, args ...string) *process {
	c.Helper()
	p := c.start(args...)
	go func() {
		_, _ = io.WriteString(p.stdin, input) // a failing command need not read it all
		_ = p.stdin.Close()
	}()
	return p
}

func (c cli) run(args ...string) string {
	c.Helper()
	return c.feed("", args...).exits(0)
}

func (c cli) fails(phrase string, args ...string) {
	c.Helper()
	c.feed("", args...).exits(1, phrase)
}

func (c cli) decode(into any, args ...string) {
	c.Helper()
	c.check(json.Unmarshal([]byte(c.run(append(args, "--format", "json")...)), into))
}

func (c cli) contains(text string, phrases ...string) {
	c.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			c.Fatalf("%q is not in:\n%s", phrase, text)
		}
	}
}

func (c cli) equal(got, want any) {
	c.Helper()
	if got != want {
		c.Fatalf("got  %.2000v\nwant %.2000v", got, want)
	}
}

// consumes expects these values, in any order between partitions.
func (c cli) consumes(want string, topic string, args ...string) {
	c.Helper()
	got := strings.Fields(c.run(append([]string{"consume", topic}, args...)...))
	slices.Sort(got)
	c.equal(strings.Join(got, " "), want)
}

func (c cli) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("gave up waiting for %s", what)
		}
	}
}

// newTopic makes a topic that keeps records of any age.
func (c cli) newTopic(args ...string) string {
	c.Helper()
	name := uniqueName()
	c.run(append([]string{"topic", "create", name, "-c", "retention.ms=-1"}, args...)...)
	return name
}

func (c cli) kafka(options ...kgo.Opt) *kgo.Client {
	c.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	c.check(err)
	c.Cleanup(client.Close)
	return client
}

// store writes, with another client, a record for each letter, dated the day
// of March 2024 that is its place in the alphabet.
func (c cli) store(topic string, partition int32, letters string) {
	c.Helper()
	var records []*kgo.Record
	for _, letter := range []byte(letters) {
		day := time.Date(2024, 3, int(letter-'a')+1, 0, 0, 0, 0, time.UTC)
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: []byte{letter}, Timestamp: day})
	}
	c.check(c.kafka().ProduceSync(c.Context(), records...).FirstErr())
}
