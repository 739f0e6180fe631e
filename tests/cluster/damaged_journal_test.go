//go:build faults

package cluster

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var everyDamage = flag.Bool("every-damage", false, "damage each kind of file in each way, not only in one")

// damages are done to the last file that a pattern matches.
var damages = []struct {
	name string
	do   func(path string, data []byte) error
}{
	{"flip", func(path string, data []byte) error {
		// In a journal, this is in the last write. Elsewhere it is in the first record or block.
		position := min(20, len(data)-1)
		if strings.HasSuffix(path, ".journal") {
			position = len(strings.TrimRight(string(data), "\x00")) - 1
		}
		data[position] ^= 4
		return os.WriteFile(path, data, 0o600)
	}},
	{"truncate", func(path string, data []byte) error { return os.Truncate(path, int64(min(len(data)/2, 5000))) }},
	{"remove", func(path string, _ []byte) error { return os.Remove(path) }},
}

func (c *cluster) damage(id int32, pattern string, way int) {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(c.node(id).DataDir, pattern))
	must(c.t, err)
	for i := len(paths) - 1; i >= 0; i-- {
		if data, _ := os.ReadFile(paths[i]); len(data) > 0 {
			c.t.Logf("%s %s %s", clock(), damages[way].name, paths[i])
			must(c.t, damages[way].do(paths[i], data))
			return
		}
	}
	c.t.Fatalf("no file matches %s", pattern)
}

func (c *cluster) awaitNothingAside(id int32) {
	c.t.Helper()
	await(c.t, "the originals to be deleted", func() error {
		left, _ := os.ReadDir(filepath.Join(c.node(id).DataDir, "damaged"))
		return unless(len(left) == 0, "%v are left", left)
	})
}

func TestAStartHealsADamagedJournalOrDatabase(t *testing.T) {
	c := startCluster(t, 3, options{})
	w := c.startWorkload()
	patterns := []string{"shards/1/journal/*.journal", "pebble/*.log"}
	if *everyDamage {
		patterns = append(patterns, "shards/0/journal/*.journal", "pebble/*.sst", "pebble/MANIFEST-*", "pebble/OPTIONS-*", "sillage.format", "sillage.commits", "sillage.identity", "shards/1/journal/synced")
	}
	for i, pattern := range patterns {
		for way := range damages {
			if way != i && !*everyDamage {
				continue
			}
			id := c.ids()[(i+way)%3]
			c.kill(id)
			c.damage(id, pattern, way)
			c.start(id)
			c.awaitHealthy()
			c.awaitVoters(3)
			c.awaitNothingAside(id)
			w.awaitProgress()
		}
	}
	c.expectInLog(3, "the other replicas have made up for a damaged database")
	w.finish()
}

func TestTheScrubHealsAJournalAndADatabase(t *testing.T) {
	c := startCluster(t, 3, options{settings: eagerScrub})
	w := c.startWorkload()
	c.damage(2, "shards/1/journal/*.journal", 1)
	c.expectInLog(2, "the next checkpoint replaces that part")
	await(t, "the damaged file to go", func() error {
		_, err := os.Stat(filepath.Join(c.node(2).DataDir, "shards/1/journal/0000000000000001.journal"))
		return unless(err != nil, "it is there")
	})
	c.damage(2, "pebble/MANIFEST-*", 1)
	c.expectInLog(2, "wrote the database anew")
	w.awaitProgress()
	c.awaitReady(2)
	c.awaitHealthy()
	w.finish()
	c.expectVerified(2)
	if log := c.node(2).Log(); strings.Contains(log, "without a vote") {
		t.Errorf("broker 2 had all that it needed, and asked its peers:\n%s", log)
	}
}
