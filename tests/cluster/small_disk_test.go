//go:build faults

package cluster

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sillage-io/sillage/tests/harness"
)

var fileSystem = flag.String("filesystem", "tmpfs", "the kind of small disk to fill: tmpfs, or as root one that mkfs can make, such as ext4")

const smallDiskBytes = 96 << 20

// A smallDisk is a file system in a mount namespace of its own, which is reached through the process that holds it.
type smallDisk struct {
	t    *testing.T
	root string
}

func mountSmallDisk(t *testing.T) *smallDisk {
	dir, err := harness.TempDir("disk")
	must(t, err)
	namespaces, mount := "-Urm", `mount -t tmpfs -o size="$1" tmpfs "$0"`
	if *fileSystem != "tmpfs" {
		namespaces, mount = "-m", `truncate -s "$1" "$0/image" && mkfs -t "$2" -q "$0/image" && mount -o loop "$0/image" "$0"`
	}
	holder := harness.Command(context.Background(), "unshare", namespaces, "sh", "-c", mount+" && echo mounted && read -r _", dir, fmt.Sprint(smallDiskBytes), *fileSystem)
	var complaint bytes.Buffer
	holder.Stderr = &complaint
	lifeline, err := holder.StdinPipe()
	must(t, err)
	output, err := holder.StdoutPipe()
	must(t, err)
	if err := holder.Start(); err != nil {
		t.Skipf("no file system can be mounted here: %v", err)
	}
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "mounted\n" {
		_ = lifeline.Close()
		t.Skipf("mounting a file system is not permitted here: %v: %s", holder.Wait(), &complaint)
	}
	t.Cleanup(func() {
		_ = lifeline.Close()
		_ = holder.Wait() // The shell reports the end of its input.
	})
	return &smallDisk{t, fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, dir)}
}

func (d *smallDisk) dataDir() string { return filepath.Join(d.root, "data") }

// hog is another program that takes every byte of the disk, and again whenever some are freed. It
// returns once the disk is full. The first result stops it, and the second also removes what it wrote.
func (d *smallDisk) hog() (stop, remove func()) {
	file, err := os.CreateTemp(d.root, "hog")
	must(d.t, err)
	fill := func() error {
		for size := 1 << 20; size > 0; size /= 16 {
			var err error
			for junk := make([]byte, size); err == nil; {
				_, err = file.Write(junk)
			}
			if !errors.Is(err, syscall.ENOSPC) {
				return err
			}
		}
		return nil
	}
	must(d.t, fill())
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if err := fill(); err != nil {
				d.t.Error(err)
				return
			}
		}
	})
	stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		must(d.t, file.Close())
	})
	d.t.Cleanup(stop)
	return stop, func() {
		stop()
		must(d.t, os.Remove(file.Name()))
	}
}
