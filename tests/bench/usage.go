package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	megabyte = 1_000_000
	gigabyte = 1_000_000_000
)

func residentNow(pid int) (int64, error)  { return harness.Memory(pid, harness.ResidentNow) }
func residentPeak(pid int) (int64, error) { return harness.Memory(pid, harness.ResidentPeak) }
func readFromDisk(pid int) (int64, error) { return ioBytes(pid, "read_bytes") }
func dirtied(pid int) (int64, error)      { return ioBytes(pid, "write_bytes") }

func ioBytes(pid int, field string) (count int64, _ error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	if _, err := fmt.Sscanf(rest, "%d", &count); err != nil {
		return 0, fmt.Errorf("read %s of process %d: %w", field, pid, err)
	}
	return count, nil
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
func flushDirtyPages() { unix.Sync() } //nolint:errcheck,nolintlint // Only macOS returns an error.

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
