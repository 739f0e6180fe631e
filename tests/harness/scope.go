package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
)

// scope ties child processes and temporary files to the life of this process.
// Two shells block on a pipe that only this process can write to. The kernel
// closes it even after a panic or kill -9: one shell then kills the process
// group that all children join, and the other removes the temporary folder.
type scope struct {
	dir      string
	group    int
	lifeline *os.File // held so that the collector does not close it
}

var processScope = sync.OnceValues(func() (*scope, error) {
	dir, err := os.MkdirTemp("", "sillage-test-")
	if err != nil {
		return nil, err
	}
	reader, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()

	killer := exec.Command("sh", "-c", `read -r _; kill -s KILL 0`)
	sweeper := exec.Command("sh", "-c", `read -r _; rm -rf "$0"; sleep 1; rm -rf "$0"`, dir)
	for _, watcher := range []*exec.Cmd{killer, sweeper} {
		watcher.Stdin = reader
		watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		if err := watcher.Start(); err != nil {
			return nil, fmt.Errorf("start the cleanup shell: %w", err)
		}
	}
	return &scope{dir: dir, group: killer.Process.Pid, lifeline: lifeline}, nil
})

// Command is exec.CommandContext for a child that dies with this process.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	s, err := processScope()
	if err != nil {
		cmd.Err = err
		return cmd
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.group}
	return cmd
}

// TempDir makes a folder that is removed when this process ends.
func TempDir(prefix string) (string, error) {
	s, err := processScope()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(s.dir, prefix+"-")
}
