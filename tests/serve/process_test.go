// Package serve_test checks how the real binary is configured, starts, refuses
// to start and stops.
package serve_test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/tests/harness"
)

const patience = time.Minute

// anyPorts keeps a test off the default ports when it does not care about them.
var anyPorts = []string{"SILLAGE_LISTEN=127.0.0.1:0", "SILLAGE_HTTP=127.0.0.1:0"}

// A process is `broker serve` with exactly the flags and variables that a test
// gives, in a working folder of its own.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
}

func launch(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return launchAfter(t, ":", env, args...)
}

// launchAfter runs a shell command, such as ulimit, in the process that becomes the broker.
func launchAfter(t *testing.T, command string, env []string, args ...string) *process {
	t.Helper()
	binary, err := harness.Binary()
	must(t, err)
	p := &process{t: t, logPath: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	must(t, err)
	defer func() { _ = log.Close() }()
	p.cmd = harness.Command(context.Background(), "sh", append([]string{"-c", command + ` && exec "$0" serve "$@"`, binary}, args...)...)
	p.cmd.Dir, p.cmd.Env, p.cmd.Stderr = t.TempDir(), append([]string{}, env...), log
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the outcome is read from ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.exited
	})
	return p
}

// serve returns once the broker has printed its ready line.
func serve(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	return launch(t, env, args...).awaitReady()
}

func (p *process) awaitReady() *process {
	p.t.Helper()
	return p.awaitLog("level=INFO msg=ready ")
}

func (p *process) awaitLog(part string) *process {
	p.t.Helper()
	for deadline := time.After(patience); !strings.Contains(p.log(), part); {
		select {
		case <-p.exited:
			p.t.Fatalf("the broker ended (%v):\n%s", p.cmd.ProcessState, p.log())
		case <-deadline:
			p.t.Fatalf("the log lacks %q:\n%s", part, p.log())
		case <-time.After(2 * time.Millisecond):
		}
	}
	return p
}

var readyLine = regexp.MustCompile(`level=INFO msg=ready( .*)\n`)

// reported returns a field of the ready line.
func (p *process) reported(field string) string {
	for pair := range strings.FieldsSeq(readyLine.FindStringSubmatch(p.log())[1]) {
		if value, found := strings.CutPrefix(pair, field+"="); found {
			return value
		}
	}
	return ""
}

// addr returns the address of the first listener.
func (p *process) addr() string {
	_, addr, _ := strings.Cut(p.reported("listeners"), "://")
	addr, _, _ = strings.Cut(addr, ",")
	return addr
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	must(p.t, err)
	return string(text)
}

func (p *process) wantLog(parts ...string) {
	p.t.Helper()
	for _, part := range parts {
		if log := p.log(); !strings.Contains(log, part) {
			p.t.Errorf("the log lacks %q:\n%s", part, log)
		}
	}
}

func (p *process) wantExit(code int, logParts ...string) {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("the broker still runs:\n%s", p.log())
	}
	if p.cmd.ProcessState.ExitCode() != code {
		p.t.Errorf("%v, want exit status %d:\n%s", p.cmd.ProcessState, code, p.log())
	}
	p.wantLog(logParts...)
}

func (p *process) stop(signal os.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(signal))
	p.wantExit(0)
}

func freeAddr(t *testing.T) string {
	t.Helper()
	addr, err := harness.FreeAddr()
	must(t, err)
	return addr
}

func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }

func writeFile(t *testing.T, folder, name, content string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func wantClosed(t *testing.T, addr string) {
	t.Helper()
	if conn, err := net.Dial("tcp", addr); err == nil {
		_ = conn.Close()
		t.Errorf("%s is open", addr)
	}
}

var must = expect.NoError

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
