//go:build clients

package clients

import (
	"bytes"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// process is a client that runs beside the test.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	exited chan struct{}
}

// startProcess passes each line of the command's two outputs to a function. The
// process ends with the test, which shows its standard error on failure.
func startProcess(t *testing.T, cmd *exec.Cmd, onStdout, onStderr func(line string)) *process {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stdout = &lineWriter{onLine: onStdout}
	cmd.Stderr = io.MultiWriter(&stderr, &lineWriter{onLine: onStderr})
	stdin, err := cmd.StdinPipe()
	check(t, err)
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v (bash .ci/install installs the clients)", err)
	}
	p := &process{t: t, cmd: cmd, stdin: stdin, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome is read from ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
		if t.Failed() && stderr.Len() > 0 {
			t.Logf("standard error of %s ends:\n%s", cmd.Path, stderr.Bytes()[max(0, stderr.Len()-4000):])
		}
	})
	return p
}

func ignoreLine(string) {}

func (p *process) requireRunning() {
	p.t.Helper()
	select {
	case <-p.exited:
		p.t.Fatalf("%s ended early: %v", p.cmd.Path, p.cmd.ProcessState)
	default:
	}
}

func (p *process) awaitSuccess() {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s still runs after %v", p.cmd.Path, patience)
	}
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%s failed: %v", p.cmd.Path, p.cmd.ProcessState)
	}
}

// output runs a command to its end, and returns the lines of its standard output.
func output(t *testing.T, cmd *exec.Cmd, input string) []string {
	t.Helper()
	var lines []string
	p := startProcess(t, cmd, func(line string) { lines = append(lines, line) }, ignoreLine)
	go func() {
		_, _ = io.WriteString(p.stdin, input) // a process that stops reading says why as it exits
		_ = p.stdin.Close()
	}()
	p.awaitSuccess()
	return lines
}

type lineWriter struct {
	onLine  func(string)
	partial string
}

func (w *lineWriter) Write(data []byte) (int, error) {
	lines := strings.Split(w.partial+string(data), "\n")
	w.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		w.onLine(line)
	}
	return len(data), nil
}
