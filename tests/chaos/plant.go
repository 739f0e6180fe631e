package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sillage-io/sillage/tests/chaos/history"
	"github.com/sillage-io/sillage/tests/harness"
)

// plantedPatience is short because a bug may well leave the cluster stuck.
const plantedPatience = 15 * time.Second

// bug is a change to one source file, which only the compiler sees.
type bug struct {
	name, file string
	edits      map[string]string // the broken text for the sound one
	expected   history.Kind
}

var bugs = []bug{
	{"no-fsync", "replication/journal/journal.go", map[string]string{
		"err := active.Sync()": "err := error(nil)",
		// A full file is still synced, or the broker itself would notice the loss, and refuse to start.
		"active, err := j.fileWithRoom(": `if n := len(j.files); n > 0 && j.files[n-1].end+int64(size) > j.fileBytes.Load() {
			if err := j.files[n-1].Sync(); err != nil { return err }
		}; active, err := j.fileWithRoom(`,
	}, history.Lost},
	{"no-duplicate-check", "partition/partition.go", map[string]string{
		"earlier, err := p.producers.check(batch)": "earlier, err := p.producers.check(batch); earlier = nil",
	}, history.Duplicate},
	{"dropped-abort-marker", "partition/transactions.go", map[string]string{
		"known := p.producers[marker.ProducerID]": "if !marker.Commit { return Result{}, nil }; known := p.producers[marker.ProducerID]",
	}, history.AbortedRead},
}

func bugNames() (names []string) {
	for _, b := range bugs {
		names = append(names, b.name)
	}
	return names
}

// source returns the path of the bug's file, and its text with the bug.
func (b bug) source() (path, text string, _ error) {
	root, err := harness.ModuleRoot()
	if err != nil {
		return "", "", err
	}
	path = filepath.Join(root, b.file)
	contents, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	text = string(contents)
	for sound, broken := range b.edits {
		if count := strings.Count(string(contents), sound); count != 1 {
			return "", "", fmt.Errorf("cannot plant %s: %s has %q %d times, not once; update tests/chaos/plant.go", b.name, b.file, sound, count)
		}
		text = strings.Replace(text, sound, broken, 1)
	}
	return path, text, nil
}

func (b bug) build() (binary string, _ error) {
	path, text, err := b.source()
	if err != nil {
		return "", err
	}
	dir, err := harness.TempDir("bug")
	if err != nil {
		return "", err
	}
	planted, overlay := filepath.Join(dir, "planted.go"), filepath.Join(dir, "overlay.json")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{path: planted}})
	if err := errors.Join(err, os.WriteFile(planted, []byte(text), 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		return "", err
	}
	return harness.TaggedBinary("faults", "-overlay", overlay)
}

// catch runs seeds until one reports the kind of anomaly that the bug should cause.
func (b bug) catch(o options) (err error) {
	fmt.Printf("planting %s in %s\n", b.name, b.file)
	if o.binary, err = b.build(); err != nil {
		return err
	}
	o.patience = min(o.patience, plantedPatience)
	if !o.keepAll {
		o.keepDir = ""
	}
	for _, seed := range o.seeds {
		result := runSeed(seed, o)
		if result.print(seed); result.kindsFound()[string(b.expected)] > 0 {
			fmt.Printf("CAUGHT %s as %s\n\n", b.name, b.expected)
			return nil
		}
	}
	return fmt.Errorf("no seed reported %s as %s", b.name, b.expected)
}

func catchBugs(name string, o options) (err error) {
	if name != "all" && !slices.Contains(bugNames(), name) {
		return fmt.Errorf("-plant: there is no bug %q, only %s", name, strings.Join(bugNames(), ", "))
	}
	for _, b := range bugs {
		if name == "all" || name == b.name {
			err = errors.Join(err, b.catch(o))
		}
	}
	return err
}
