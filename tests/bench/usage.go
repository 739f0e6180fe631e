package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	megabyte = 1_000_000
	gigabyte = 1_000_000_000
)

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

// These read a process's counters, in bytes.
var (
	residentNow  = procField("status", "VmRSS", 1024)
	residentPeak = procField("status", "VmHWM", 1024)
	readFromDisk = procField("io", "read_bytes", 1)
	dirtied      = procField("io", "write_bytes", 1)
)

func procField(file, field string, unit int64) func(pid int) (int64, error) {
	return func(pid int) (int64, error) {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
		if err != nil {
			return 0, err
		}
		_, rest, _ := strings.Cut(string(text), "\n"+field+":")
		var count int64
		if _, err := fmt.Sscanf(rest, "%d", &count); err != nil {
			return 0, fmt.Errorf("read %s of process %d: %w", field, pid, err)
		}
		return count * unit, nil
	}
}

func resetResidentPeak(b *harness.Broker) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", b.PID()), []byte("5"), 0)
}

// writtenToDisk reads the counter of the device under the brokers, which includes the file system's own
// writes. Where no device is to be seen, as in many containers, it counts the pages that the brokers dirtied.
func (c cluster) writtenToDisk() (int64, error) {
	const sectorsWrittenAt, sectorBytes = 6, 512
	var folder unix.Stat_t
	if err := unix.Stat(c[0].DataDir, &folder); err != nil {
		return 0, err
	}
	device := uint64(folder.Dev)
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(device), unix.Minor(device)))
	fields := strings.Fields(string(text))
	if err != nil || len(fields) <= sectorsWrittenAt {
		return sum(c, dirtied)
	}
	sectors, err := strconv.ParseInt(fields[sectorsWrittenAt], 10, 64)
	return sectors * sectorBytes, err
}

// flushDirtyPages keeps the kernel from writing earlier data during the next measurement.
func flushDirtyPages() { unix.Sync() }

// evict drops the brokers' files, and no others, from the page cache.
func (c cluster) evict() error {
	flushDirtyPages()
	return c.each(func(b *harness.Broker) error {
		return filepath.WalkDir(b.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				err = evictFile(path)
			}
			if errors.Is(err, fs.ErrNotExist) { // The broker removed it meanwhile.
				return nil
			}
			return err
		})
	})
}

func inMemory(dir string) bool {
	const tmpfsMagic = 0x01021994
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Type == tmpfsMagic
}
