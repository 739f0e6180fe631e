// Package sqljobs_test runs `broker sql`, and the jobs that it makes, with the real binary.
package sqljobs_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

const patience = 90 * time.Second

var shared = harness.Shared{Options: options(nil)}

func TestMain(m *testing.M) { os.Exit(shared.Run(m)) }

func options(more map[string]string) harness.Options {
	settings := harness.WireSettings()
	settings["sql.job.memory.bytes"] = "4000000000" // for the race detector
	settings["disk.reserve.bytes"] = "16777216"
	maps.Copy(settings, more)
	return harness.Options{Settings: settings}
}

// A user runs commands with some variables, and no others.
type user struct {
	*testing.T
	env []string
}

func newUser(t *testing.T, brokers ...string) user {
	// Nothing may depend on the local zone.
	return user{t, []string{"HOME=" + t.TempDir(), "TZ=Asia/Tokyo", "SILLAGE_BROKERS=" + strings.Join(brokers, ","), "GORACE=" + os.Getenv("GORACE") + " atexit_sleep_ms=0"}}
}

func onSharedBroker(t *testing.T) user {
	t.Parallel()
	return newUser(t, shared.Addr(t))
}

func onOwnBroker(t *testing.T, options harness.Options) (user, *harness.Broker) {
	t.Parallel()
	broker, err := harness.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(harness.Tail(broker.Log(), 40))
		}
		_ = broker.Close()
	})
	return newUser(t, broker.Addr).with("SILLAGE_REGISTRY=" + broker.HTTPAddr), broker
}

func (u user) with(env ...string) user { return user{u.T, slices.Concat(u.env, env)} }

func (u user) check(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u user) equal(got, want any) {
	u.Helper()
	if got != want {
		u.Fatalf("got:\n%.3000v\nwant:\n%.3000v", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (u user) contains(text string, phrases ...string) {
	u.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			u.Fatalf("%q is not in:\n%s", phrase, text)
		}
	}
}

// awaits calls look until what it returns has all the phrases.
func (u user) awaits(look func() string, phrases ...string) {
	u.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		text := look()
		if !slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) }) {
			return
		}
		if time.Now().After(deadline) {
			u.contains(text, phrases...)
		}
	}
}

// A transcript can be read while a process writes to it.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

type process struct {
	user
	cmd            *exec.Cmd
	stdout, stderr transcript
}

func (u user) command(args ...string) *process {
	u.Helper()
	binary, err := harness.Binary()
	u.check(err)
	ctx, cancel := context.WithTimeout(u.Context(), 2*patience)
	u.Cleanup(cancel)
	p := &process{user: u, cmd: harness.Command(ctx, binary, args...)}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = u.env, &p.stdout, &p.stderr
	return p
}

func (u user) start(input string, args ...string) *process {
	u.Helper()
	p := u.command(args...)
	p.cmd.Stdin = strings.NewReader(input)
	u.check(p.cmd.Start())
	return p
}

// exits waits for an exit code and for phrases on standard error, and returns standard output.
func (p *process) exits(code int, phrases ...string) string {
	p.Helper()
	if err := p.cmd.Wait(); !errors.As(err, new(*exec.ExitError)) {
		p.check(err)
	}
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.Fatalf("%q exited with %d, want %d\n%s", p.cmd.Args[1:], got, code, &p.stderr)
	}
	p.contains(p.stderr.String(), phrases...)
	return p.stdout.String()
}

func (p *process) interrupt() {
	p.Helper()
	p.check(p.cmd.Process.Signal(os.Interrupt))
	p.exits(0)
}

// run takes a command line with no spaces in its arguments.
func (u user) run(line string) string {
	u.Helper()
	return u.start("", strings.Fields(line)...).exits(0)
}

func (u user) produce(topic string, records ...string) {
	u.Helper()
	u.start(strings.Join(records, "\n")+"\n", "produce", topic).exits(0)
}

// sql returns the rows as lines of JSON.
func (u user) sql(statements string) string {
	u.Helper()
	return u.start("", "sql", "--format", "json", "-e", statements).exits(0)
}

// asking is sql for awaits. A failure, as during an election, is only a wrong answer.
func (u user) asking(statements string) func() string {
	return func() string {
		p := u.start("", "sql", "--format", "json", "-e", statements)
		if p.cmd.Wait() != nil {
			return p.stderr.String()
		}
		return p.stdout.String()
	}
}

func (u user) refused(statements string, phrases ...string) {
	u.Helper()
	u.start("", "sql", "-e", statements).exits(1, phrases...)
}

type job struct {
	State, Group string
	Brokers      []worker
}

type worker struct{ PID, Partitions int }

func (u user) describe(name string) (described job) {
	u.Helper()
	u.check(json.Unmarshal([]byte(u.sql("DESCRIBE JOB "+name)), &described))
	return described
}

// clicks declares a table of a user's clicks, with no delay in its watermark.
func clicks(name string) string {
	return fmt.Sprintf("CREATE TABLE %s (who STRING, ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH ('scan.watermark.idle-timeout' = '0s');", name)
}

var epoch = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)

func click(who string, second int) string {
	return fmt.Sprintf(`{"who":%q,"ts":%q}`, who, epoch.Add(time.Duration(second)*time.Second).Format(time.DateTime))
}

func perMinute(table string) string {
	return "SELECT window_start, who, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE " + table + ", DESCRIPTOR(ts), INTERVAL '1' MINUTE)) GROUP BY window_start, window_end, who"
}

func minuteRow(minute int, who string, count int) string {
	return fmt.Sprintf(`{"window_start":%q,"who":%q,"n":%d}`+"\n", epoch.Add(time.Duration(minute)*time.Minute).Format(time.DateTime), who, count)
}
