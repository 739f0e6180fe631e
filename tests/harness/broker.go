package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 3 * time.Minute // a JVM on a busy machine
	stopTimeout  = time.Minute
	readyPoll    = 5 * time.Millisecond
)

// Options describes a broker to start. The zero value is a default broker.
type Options struct {
	DataDir  string            // a temporary folder when empty
	Settings map[string]string // under Kafka's names
	Args     []string          // more flags for `broker serve`, or for Kafka's JVM
	Env      []string          // more variables, as KEY=value
}

// Broker is a broker process, ours or Apache Kafka. Stop, Kill, Restart and
// Close must not be called concurrently.
type Broker struct {
	Addr     string // the Kafka listener
	HTTPAddr string // empty for Apache Kafka
	DataDir  string

	StartedAt time.Time // when the current, or last, process was executed

	argv    []string
	env     []string
	ready   func(context.Context) error
	workDir string // holds the log, and the data unless the caller chose a folder
	cmd     *exec.Cmd
	exited  chan struct{}
}

// newBroker reserves what both kinds of broker need. Preparing, spawning and
// waiting are separate steps because the members of a cluster must know each
// other's addresses, and become ready only together.
func newBroker(options Options) (*Broker, error) {
	workDir, err := TempDir("broker")
	if err != nil {
		return nil, err
	}
	b := &Broker{DataDir: options.DataDir, workDir: workDir}
	if b.DataDir == "" {
		b.DataDir = filepath.Join(workDir, "data")
	}
	// The developer's own broker settings must not reach a broker under test.
	b.env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "SILLAGE_") || strings.HasPrefix(variable, "KAFKA_") ||
			strings.HasPrefix(variable, "CLUSTER_ID=")
	})
	b.env = append(b.env, options.Env...)
	b.Addr, err = FreeAddr()
	return b, err
}

func (b *Broker) start() error {
	if err := b.spawn(); err != nil {
		return err
	}
	return b.awaitReady()
}

func (b *Broker) spawn() error {
	log, err := os.OpenFile(b.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()

	cmd := Command(context.Background(), b.argv[0], b.argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = b.env, log, log
	b.StartedAt = time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	b.cmd, b.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // the outcome is read from ProcessState
		close(exited)
	}()
	return nil
}

func (b *Broker) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := b.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-b.exited:
			return fmt.Errorf("the broker ended before it was ready (%v):\n%s", b.cmd.ProcessState, b.Log())
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("the broker was not ready after %v: %w\n%s", startTimeout, err, b.Log()), b.Kill())
		case <-time.After(readyPoll):
		}
	}
}

// PID returns the id of the current, or last, process.
func (b *Broker) PID() int { return b.cmd.Process.Pid }

// Running reports whether the process is alive.
func (b *Broker) Running() bool {
	select {
	case <-b.exited:
		return false
	default:
		return true
	}
}

// Stop sends SIGTERM and waits. It fails unless the broker shuts down cleanly.
func (b *Broker) Stop() error {
	if err := b.signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-b.exited:
	case <-time.After(stopTimeout):
		return errors.Join(fmt.Errorf("the broker still ran %v after SIGTERM:\n%s", stopTimeout, b.Log()), b.Kill())
	}
	const jvmTerminated = 128 + int(syscall.SIGTERM)
	if code := b.cmd.ProcessState.ExitCode(); code != 0 && code != jvmTerminated {
		return fmt.Errorf("the broker did not shut down cleanly (%v):\n%s", b.cmd.ProcessState, b.Log())
	}
	return nil
}

// Kill sends SIGKILL and waits for the process to end.
func (b *Broker) Kill() error {
	if err := b.signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-b.exited
	return nil
}

// Restart starts the broker again on the same ports and data, and returns when
// it is ready. A running broker is stopped first.
func (b *Broker) Restart() error {
	if b.Running() {
		if err := b.Stop(); err != nil {
			return err
		}
	}
	return b.start()
}

// Close kills the broker and removes its log and its temporary data folder. A
// folder given in Options stays.
func (b *Broker) Close() error {
	return errors.Join(b.Kill(), os.RemoveAll(b.workDir))
}

// Log returns all that the broker has printed, across restarts.
func (b *Broker) Log() string {
	text, err := os.ReadFile(b.logPath())
	if err != nil {
		return fmt.Sprintf("(no log: %v)", err)
	}
	return string(text)
}

func (b *Broker) logPath() string { return filepath.Join(b.workDir, "output.log") }

func (b *Broker) signal(signal syscall.Signal) error {
	if err := b.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}
