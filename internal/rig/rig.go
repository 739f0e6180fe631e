// Package rig is the machine under a broker process in the fault tests: a disk that can lose power
// or fail, and a clock that can jump. The test and the broker share a folder, where the test leaves
// its orders. Only a broker built with the tag "faults" includes this package.
//
// It is not offered to other programs.
package rig

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

// Variable is the environment variable that names a broker's rig.
const Variable = "FAULTS_RIG_DIR"

const (
	traceFile    = "disk.trace"
	powerCutFile = "power-cut"
	failureFile  = "failure"
	skewFile     = "skew"

	orderPoll = 40 * time.Millisecond
)

// Rig is the shared folder.
type Rig string

// PowerCut says what becomes of unsynced writes and names.
type PowerCut struct {
	// Seed keeps, drops, tears or reorders those of each file. Zero drops them all.
	Seed uint64
}

// Failure is an I/O error for the next operation of a kind, crashfs.Write or crashfs.Sync, on a path that contains Path.
type Failure struct {
	Kind crashfs.Kind
	Path string
}

// CutPower makes the end of the last broker process a power cut. No broker may be running.
func (r Rig) CutPower(cut PowerCut) error { return r.order(powerCutFile, cut) }

// SetSkew puts the broker's wall clock that far ahead, now and after restarts.
func (r Rig) SetSkew(by time.Duration) error { return r.order(skewFile, by) }

// Arm orders one failure.
func (r Rig) Arm(failure Failure) error { return r.order(failureFile, failure) }

// Armed reports whether the failure is still to come.
func (r Rig) Armed() bool { return r.read(failureFile, new(Failure)) }

// Disarm takes the order away, and reports whether it was still there. The broker does the same before
// it fails an operation, so exactly one of the two gets it.
func (r Rig) Disarm() bool { return os.Remove(r.path(failureFile)) == nil }

func (r Rig) path(name string) string { return filepath.Join(string(r), name) }

func (r Rig) order(name string, order any) error {
	encoded, err := json.Marshal(order)
	if err != nil {
		return err
	}
	if err := os.WriteFile(r.path(name+".tmp"), encoded, 0o600); err != nil {
		return err
	}
	return os.Rename(r.path(name+".tmp"), r.path(name))
}

func (r Rig) read(name string, order any) bool {
	encoded, err := os.ReadFile(r.path(name))
	return err == nil && json.Unmarshal(encoded, order) == nil
}

// Boot is the broker's side. It returns the disk as the last process left it, and follows orders until this one ends.
func (r Rig) Boot(setSkew func(time.Duration), logger *slog.Logger) (storage.FS, error) {
	var armed atomic.Pointer[Failure]
	d, err := r.openDisk(func(kind crashfs.Kind, path string) bool {
		failure := armed.Load()
		fails := failure != nil && failure.Kind == kind && strings.Contains(path, failure.Path) && r.Disarm()
		if fails {
			logger.Info("the rig fails an operation", "kind", kind, "file", path)
		}
		return fails
	})
	if err != nil {
		return nil, err
	}
	d.Observe(func(op crashfs.Op) {
		if op.Kind == crashfs.Create {
			logger.Debug("file created", "file", op.Path)
		}
	})
	follow := func() {
		var skew time.Duration
		if r.read(skewFile, &skew) {
			setSkew(skew)
		}
		failure := new(Failure)
		if !r.read(failureFile, failure) {
			failure = nil
		}
		armed.Store(failure)
	}
	follow()
	go func() {
		for range time.Tick(orderPoll) {
			follow()
		}
	}()
	return d, nil
}

func (r Rig) openDisk(fails func(crashfs.Kind, string) bool) (*disk, error) {
	trace, err := os.OpenFile(r.path(traceFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	d := &disk{state: newState(), trace: trace, fails: fails}
	boot := step{action: restart}
	if cut := new(PowerCut); r.read(powerCutFile, cut) {
		boot = step{action: cutPower, number: int64(cut.Seed)}
	}
	wholeBytes, err := d.replay(trace)
	if err == nil {
		err = trace.Truncate(wholeBytes)
	}
	if err == nil {
		err = d.do(boot)
	}
	if err == nil {
		err = os.RemoveAll(r.path(powerCutFile))
	}
	if err != nil {
		return nil, errors.Join(err, trace.Close())
	}
	return d, nil
}

// Export copies a folder of the rig's disk to the real one, where `broker log` can read it. No broker may be running.
func (r Rig) Export(dir, to string) error {
	d, err := r.openDisk(nil)
	if err != nil {
		return err
	}
	files, err := crashfs.Files(d.FS, dir)
	for name, contents := range files {
		if !strings.HasSuffix(name, "/") {
			err = errors.Join(err, crashfs.WriteFile(storage.OS(), filepath.Join(to, strings.TrimPrefix(name, dir)), []byte(contents)))
		}
	}
	return errors.Join(err, d.trace.Close())
}
