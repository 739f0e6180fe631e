package host

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sillage-io/sillage/internal/sql/catalog"
)

const (
	// stopPatience is how long a process has to commit and leave its group.
	stopPatience = 5 * time.Second
	memoryPoll   = 100 * time.Millisecond
	// maxSilentPolls is a minute without a report. Counting polls, and not time, forgives a machine that was suspended.
	maxSilentPolls = 600
	maxTextBytes   = 1024
)

// maxReportBytes bounds a line from a process.
const maxReportBytes = 8 << 20

var errEnded = errors.New("its process ended")

// A process is one run of a job's worker, or a query.
type process struct {
	host *Host
	// name is for whoever lists the processes, and label for the broker's log.
	name, label string
	logger      *slog.Logger
	// order says what to do and where. The rest of it is filled in.
	order   Order
	connect Connector
	update  func(func(*catalog.Worker))
	// note takes each report. An error ends the process.
	note func(Report) error

	cmd           *exec.Cmd
	reportedBytes atomic.Int64
	silentPolls   atomic.Int64
	failure       error // as it reported
	stderr        head
}

// run returns why the process ended, once it has. The end of ctx stops it.
func (p *process) run(ctx context.Context) error {
	if err := p.host.Unable(); err != nil {
		return err
	}
	config, order := &p.host.config, p.order
	order.Version, order.Seed, order.MemoryBytes, order.MinSession = formatVersion, config.Seed, config.MemoryBytes(), config.MinSession
	if err := os.MkdirAll(order.Dir, 0o700); err != nil {
		return err
	}
	link, farEnd, err := newLink()
	if err != nil {
		return err
	}
	defer func() { _, _ = link.Close(), farEnd.Close() }()

	orders, reports, err := p.start(ctx, farEnd)
	if err != nil {
		return fmt.Errorf("start its process: %w", err)
	}
	_ = farEnd.Close()
	alive, end := context.WithCancel(context.Background())
	var helping sync.WaitGroup
	var killedFor error
	helping.Go(func() { _ = newEncoder(orders).Encode(order) }) // It fails only if the process has ended.
	helping.Go(func() { p.serveDials(alive, link) })
	helping.Go(func() {
		if killedFor = p.watch(alive); killedFor != nil {
			_ = p.cmd.Process.Kill()
		}
	})
	p.readReports(reports)
	exit := p.cmd.Wait()
	end()
	_ = link.Close()
	helping.Wait()
	return p.cause(killedFor, exit)
}

func (p *process) start(ctx context.Context, link *os.File) (orders io.Writer, reports io.Reader, _ error) {
	binary, err := ownBinary()
	if err != nil {
		return nil, nil, err
	}
	p.cmd = exec.CommandContext(ctx, binary)
	p.cmd.Args = append(append([]string{os.Args[0]}, p.host.config.Command...), p.name)
	p.cmd.Env, p.cmd.ExtraFiles, p.cmd.Stderr = environment(), []*os.File{link}, &p.stderr
	p.cmd.Cancel, p.cmd.WaitDelay = func() error { return p.cmd.Process.Signal(syscall.SIGTERM) }, stopPatience
	// Ctrl-C at the broker's terminal must not look like the job's failure.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if orders, err = p.cmd.StdinPipe(); err != nil {
		return nil, nil, err
	}
	if reports, err = p.cmd.StdoutPipe(); err != nil {
		return nil, nil, err
	}
	if err = p.cmd.Start(); err != nil {
		return nil, nil, err
	}
	p.update(func(w *catalog.Worker) { w.PID = p.cmd.Process.Pid })
	return orders, reports, nil
}

// environment leaves out the broker's settings, which may hold passwords.
func environment() []string {
	kept := []string{} // With nil, the child would get them all.
	for _, name := range []string{"GOMAXPROCS", "GORACE", "GOCOVERDIR", "TMPDIR"} {
		if value, set := os.LookupEnv(name); set {
			kept = append(kept, name+"="+value)
		}
	}
	return kept
}

func (p *process) readReports(reports io.Reader) {
	lines := bufio.NewScanner(reports)
	lines.Buffer(nil, maxReportBytes)
	for lines.Scan() {
		var report Report
		if err := decode(lines.Bytes(), &report); err != nil {
			p.failure = fmt.Errorf("its process's report: %w", err)
			break
		}
		p.silentPolls.Store(0)
		p.reportedBytes.Store(report.MemoryBytes)
		if err := p.note(report); err != nil {
			p.failure = err
			break
		}
		if report.Failure != "" {
			p.failure = errors.New(report.Failure)
		} else if report.Finished {
			p.failure = errEnded
		}
	}
	if err := lines.Err(); err != nil {
		p.failure = fmt.Errorf("its process's report: %w", err)
	}
	// One that has closed its output is ending anyway. Any other could no longer be heard.
	_ = p.cmd.Process.Kill()
}

// watch returns why the process must be killed, or nil once it has ended.
func (p *process) watch(alive context.Context) error {
	ticker := time.NewTicker(memoryPoll)
	defer ticker.Stop()
	for {
		select {
		case <-alive.Done():
			return nil
		case <-ticker.C:
		}
		used, measured := residentBytes(p.cmd.Process.Pid)
		if !measured {
			used = p.reportedBytes.Load()
		}
		p.update(func(w *catalog.Worker) { w.MemoryBytes = used })
		if limit := p.host.config.MemoryBytes(); used > limit {
			return fmt.Errorf("it took %s of memory, over the %s of sql.job.memory.bytes", humanize.IBytes(uint64(used)), humanize.IBytes(uint64(limit)))
		}
		if p.silentPolls.Add(1) > maxSilentPolls {
			return errors.New("its process stopped reporting")
		}
	}
}

func (p *process) cause(killedFor, exit error) error {
	switch said := strings.TrimSpace(string(p.stderr)); {
	case killedFor != nil:
		return killedFor
	case p.failure != nil:
		return p.failure
	case said != "":
		return fmt.Errorf("its process ended (%v): %s", p.cmd.ProcessState, said)
	case exit != nil:
		return fmt.Errorf("its process ended (%w)", exit)
	}
	return errEnded
}

// head keeps the start of what is written to it, which is where a crash names its cause.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxTextBytes-len(*h))]...)
	return len(p), nil
}

func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "") }
