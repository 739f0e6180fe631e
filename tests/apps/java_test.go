//go:build apps

package apps

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

// briefJVM suits programs that run for seconds, several to a core.
var briefJVM = []string{"-Xmx512M", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}

func (w *world) kafkaClasspath() string {
	w.Helper()
	classpath, err := harness.KafkaClasspath()
	w.check(err)
	return classpath
}

// compile builds java/CLASS.java, and returns the folder of its classes.
func (w *world) compile(classpath, class string) string {
	w.Helper()
	classes := w.TempDir()
	javac := harness.Command(w.Context(), "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", classpath, "-d", classes, filepath.Join("java", class+".java"))
	if output, err := javac.CombinedOutput(); err != nil {
		w.Fatalf("compile %s: %v\n%s", class, err, output)
	}
	return classes
}

// propertiesFile writes settings that need no escaping, and returns the file's path.
func (w *world) propertiesFile(settings map[string]string) string {
	w.Helper()
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s=%s\n", name, settings[name])
	}
	path := filepath.Join(w.TempDir(), "settings.properties")
	w.check(os.WriteFile(path, []byte(text.String()), 0o600))
	return path
}

// A process is an application that runs until it is stopped or killed, or the test ends.
type process struct {
	w       *world
	name    string
	argv    []string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
	ending  bool
}

// startJava runs a JVM. The arguments are flags for it, if any, then a class and the class's arguments.
func (w *world) startJava(name, classpath string, args ...string) *process {
	w.Helper()
	return w.start(name, slices.Concat([]string{"java"}, briefJVM, []string{"-Djava.io.tmpdir=" + w.TempDir(), "-cp", classpath}, args)...)
}

func (w *world) start(name string, argv ...string) *process {
	w.Helper()
	p := &process{w: w, name: name, argv: argv, logPath: filepath.Join(w.TempDir(), "output.log")}
	p.launch()
	w.processes = append(w.processes, p)
	w.Cleanup(func() {
		p.kill()
		if log, err := os.ReadFile(p.logPath); w.Failed() && err == nil {
			w.Logf("the log of %s ends:\n%s", name, harness.Tail(string(log), 2*logTailLines))
		}
	})
	return p
}

// launch starts a process that is not running.
func (p *process) launch() {
	p.w.Helper()
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	p.w.check(err)
	defer func() { _ = log.Close() }()
	cmd, exited := harness.Command(p.w.Context(), p.argv[0], p.argv[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	p.w.check(cmd.Start())
	p.cmd, p.exited, p.ending = cmd, exited, false
	go func() {
		_ = cmd.Wait() // the outcome is read from ProcessState
		close(exited)
	}()
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // unexpectedEnd tells of a process that is gone
}

func (p *process) kill() { p.end(syscall.SIGKILL) }
func (p *process) stop() { p.end(syscall.SIGTERM) }

func (p *process) end(signal syscall.Signal) {
	p.w.Helper()
	p.ending = true
	p.signal(signal)
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.w.Fatalf("%s still runs %v after the signal %q", p.name, patience, signal)
	}
}

func (p *process) unexpectedEnd() error {
	select {
	case <-p.exited:
		if !p.ending {
			return fmt.Errorf("%s ended by itself: %v", p.name, p.cmd.ProcessState)
		}
	default:
	}
	return nil
}
