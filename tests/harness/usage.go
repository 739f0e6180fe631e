package harness

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Fields of /proc/PID/status, for Memory.
const (
	ResidentNow  = "VmRSS"
	ResidentPeak = "VmHWM"
)

// CPUTime returns the user and system time of all a process's threads, on Linux. It reads
// the clock that clock_getcpuclockid(3) names, as /proc counts only 10 ms ticks.
func CPUTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var now unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now); err != nil {
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	return time.Duration(now.Nano()), nil
}

// Memory returns a field of a process's status in bytes, on Linux.
func Memory(pid int, field string) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	var kibibytes int64
	if _, err := fmt.Sscanf(rest, "%d kB", &kibibytes); err != nil {
		return 0, fmt.Errorf("read %s of process %d: %w", field, pid, err)
	}
	return kibibytes << 10, nil
}
