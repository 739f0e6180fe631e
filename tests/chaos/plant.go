package main

import (
	"cmp"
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
const plantedPatience = 30 * time.Second

// bug is a change to the sources that only the compiler sees.
type bug struct {
	name     string
	expected history.Kind
	edits    []edit
	// noTearing keeps a broker from noticing the bug by itself, as damage, before any client can.
	noTearing bool
}

type edit struct{ file, sound, broken string }

const journalSource = "replication/journal/journal.go"

var bugs = []bug{
	{name: "no-fsync", expected: history.Lost, noTearing: true, edits: []edit{
		{journalSource, "err := active.Sync()", "err := error(nil)"},
		// A full file and a checkpoint still sync, or the broker would find a gap and refuse to start.
		{journalSource, "func (j *Journal) nextIndex()", `
			func (j *Journal) SyncLate() error { j.writing.Lock(); defer j.writing.Unlock(); return j.syncLate(1 << 40) }
			func (j *Journal) syncLate(size int) error {
				if n := len(j.files); n > 0 && j.files[n-1].end+int64(size) > j.fileBytes.Load() { return j.files[n-1].Sync() }
				return nil
			}
			func (j *Journal) nextIndex()`},
		{journalSource, "active, err := j.fileWithRoom(", "if err := j.syncLate(size); err != nil { return err }; active, err := j.fileWithRoom("},
		{"replication/checkpoint.go", "batch := s.table.NewBatch()", "if err := s.journal.SyncLate(); err != nil { return err }; batch := s.table.NewBatch()"},
	}},
	{name: "no-duplicate-check", expected: history.Duplicate, edits: []edit{
		{"partition/partition.go", "earlier, err := p.producers.check(batch)", "earlier, err := p.producers.check(batch); earlier = nil"},
	}},
	{name: "dropped-abort-marker", expected: history.AbortedRead, edits: []edit{
		{"partition/transactions.go", "known := p.producers[marker.ProducerID]", "if !marker.Commit { return Result{}, nil }; known := p.producers[marker.ProducerID]"},
	}},
}

func bugNames() (names []string) {
	for _, b := range bugs {
		names = append(names, b.name)
	}
	return names
}

// sources returns the broken text of the bug's files, by their paths.
func (b bug) sources() (map[string]string, error) {
	root, err := harness.ModuleRoot()
	if err != nil {
		return nil, err
	}
	texts := map[string]string{}
	for _, e := range b.edits {
		path := filepath.Join(root, e.file)
		sound, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if count := strings.Count(string(sound), e.sound); count != 1 {
			return nil, fmt.Errorf("cannot plant %s: %s has %q %d times, not once; update tests/chaos/plant.go", b.name, e.file, e.sound, count)
		}
		texts[path] = strings.Replace(cmp.Or(texts[path], string(sound)), e.sound, e.broken, 1)
	}
	return texts, nil
}

func (b bug) build() (binary string, _ error) {
	texts, err := b.sources()
	if err != nil {
		return "", err
	}
	dir, err := harness.TempDir("bug")
	if err != nil {
		return "", err
	}
	overlay, planted := filepath.Join(dir, "overlay.json"), map[string]string{}
	for path, text := range texts {
		planted[path] = filepath.Join(dir, fmt.Sprintf("%d.go", len(planted)))
		if err := os.WriteFile(planted[path], []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	encoded, err := json.Marshal(map[string]any{"Replace": planted})
	if err := errors.Join(err, os.WriteFile(overlay, encoded, 0o600)); err != nil {
		return "", err
	}
	return harness.TaggedBinary("faults", "-overlay", overlay)
}

// catch runs seeds until one reports the kind of anomaly that the bug should cause.
func (b bug) catch(o options) (err error) {
	fmt.Printf("planting %s\n", b.name)
	if o.binary, err = b.build(); err != nil {
		return err
	}
	o.patience, o.noTearing = min(o.patience, plantedPatience), b.noTearing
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
