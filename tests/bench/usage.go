package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	megabyte = 1_000_000
	gigabyte = 1_000_000_000
)

// Fields of /proc/PID/status.
const (
	residentNow  = "VmRSS"
	residentPeak = "VmHWM"
)

// cost is what some work took.
type cost struct{ elapsed, brokerCPU, clientCPU time.Duration }

func measure(brokers cluster, work func() error) (cost, error) {
	flushDirtyPages()
	start := time.Now()
	read := func() (cost, error) {
		brokerCPU, brokerErr := brokers.cpuTime()
		clientCPU, clientErr := cpuTime(os.Getpid())
		return cost{time.Since(start), brokerCPU, clientCPU}, errors.Join(brokerErr, clientErr)
	}
	before, err := read()
	if err != nil {
		return cost{}, err
	}
	if err := work(); err != nil {
		return cost{}, err
	}
	after, err := read()
	return cost{after.elapsed - before.elapsed, after.brokerCPU - before.brokerCPU, after.clientCPU - before.clientCPU}, err
}

func (c cost) figures(phase string, bytes int64) []figure {
	gigabytes := float64(bytes) / gigabyte
	return []figure{
		{phase, "MB/s", float64(bytes) / megabyte / c.elapsed.Seconds()},
		{phase + " broker CPU", "s/GB", c.brokerCPU.Seconds() / gigabytes},
		{phase + " client CPU", "s/GB", c.clientCPU.Seconds() / gigabytes},
	}
}

// cpuTime returns the user and system time of all a process's threads. It reads
// the clock that clock_getcpuclockid(3) names, as /proc counts only 10 ms ticks.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var now unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now); err != nil {
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	return time.Duration(now.Nano()), nil
}

// memory returns a field of a process's status, in bytes.
func memory(pid int, field string) (int64, error) {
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

func inMemory(dir string) bool {
	const tmpfsMagic = 0x01021994
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == tmpfsMagic
}
