package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Process is a program that can be launched, paused, killed and launched again. The methods that start or end it must
// not be called concurrently.
type Process struct {
	StartedAt time.Time // when the current, or last, process was executed

	argv    []string
	env     []string
	workDir string // holds the log
	cmd     *exec.Cmd
	exited  chan struct{}
}

// NewProcess prepares a program, with more variables as KEY=value, and does not launch it.
func NewProcess(argv []string, env ...string) (*Process, error) {
	workDir, err := TempDir("process")
	return &Process{argv: argv, env: env, workDir: workDir}, err
}

// Launch starts a process that is not running, and does not wait for it.
func (p *Process) Launch() error {
	if p.Running() {
		return errors.New("the process is already running")
	}
	log, err := os.OpenFile(p.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cmd := Command(context.Background(), p.argv[0], p.argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(p.env), log, log
	p.StartedAt = time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the outcome is read from ProcessState
		close(exited)
	}()
	return nil
}

// PID returns the id of the current, or last, process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Running reports whether the process is alive.
func (p *Process) Running() bool {
	if p.cmd == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Stop sends SIGTERM and waits. It fails unless the process shuts down cleanly.
func (p *Process) Stop() error {
	if err := errors.Join(p.signal(syscall.SIGTERM), p.Resume()); err != nil {
		return err
	}
	return p.AwaitExit()
}

// AwaitExit waits for the process to end, and fails unless it does so cleanly.
func (p *Process) AwaitExit() error {
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		return errors.Join(fmt.Errorf("the process still ran after %v:\n%s", stopTimeout, p.Log()), p.Kill())
	}
	const jvmTerminated = 128 + int(syscall.SIGTERM)
	if code := p.cmd.ProcessState.ExitCode(); code != 0 && code != jvmTerminated {
		return fmt.Errorf("the process did not shut down cleanly (%v):\n%s", p.cmd.ProcessState, p.Log())
	}
	return nil
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() error {
	if !p.Running() {
		return nil
	}
	if err := p.signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-p.exited
	return nil
}

// Pause freezes the process with SIGSTOP. Its connections stay open, and silent.
func (p *Process) Pause() error { return p.signal(syscall.SIGSTOP) }

// Resume lets a paused process go on.
func (p *Process) Resume() error { return p.signal(syscall.SIGCONT) }

// Log returns all that the process has printed, across restarts.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.logPath())
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(text)
}

func (p *Process) logPath() string { return filepath.Join(p.workDir, "output.log") }

func (p *Process) signal(signal syscall.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
