package cluster_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/log/logtest"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const tableKeys = 20

var (
	// Records are stamped long ago, so each round of the cleaner ends the last segment and cleans it.
	compactedAtOnce = settings.Values{
		"cleanup.policy": "compact", "internal.segment.bytes": "8000", "max.compaction.lag.ms": "1", "delete.retention.ms": "0",
	}
	cleanedFile = regexp.MustCompile(`/\d{20}-[0-9a-f]{16}\.log$`)
)

func cleanOften(config *cluster.Config) { config.Settings["log.cleaner.backoff.ms"] = "20" }

func cleaningConfig() cluster.Config {
	config := tinyConfig()
	cleanOften(&config)
	return config
}

// randomRecords are values and tombstones for a few keys, numbered from offset.
func randomRecords(random *rand.Rand, offset int64) []protocol.Record {
	records := make([]protocol.Record, 1+random.IntN(4))
	for i := range records {
		records[i] = protocol.Record{Offset: offset + int64(i), Timestamp: 1, Key: fmt.Append(nil, random.IntN(tableKeys))}
		if random.IntN(4) > 0 {
			records[i].Value = bytes.Repeat(fmt.Append(nil, offset%10), 400)
		}
	}
	return records
}

func (b *broker) consume(replica cluster.Replica) logtest.Contents {
	b.t.Helper()
	defer replica.HoldCleaning()()
	contents, err := logtest.Read(replica, 3000)
	check(b.t, err)
	return contents
}

// fullyCleaned reports whether only the last value of each key is left.
func fullyCleaned(contents logtest.Contents) bool {
	return len(contents.Records) == len(logtest.Table(contents.Records))
}

func segmentFiles(t *testing.T, disk *crashfs.FS) (names []string, sizeBytes int64) {
	files, err := crashfs.Files(disk.Clone(), dataPath+"/shards")
	check(t, err)
	for name, contents := range files {
		if strings.HasSuffix(name, ".log") {
			names, sizeBytes = append(names, name), sizeBytes+int64(len(contents))
		}
	}
	return names, sizeBytes
}

// awaitCleaned waits until a lone broker's table is cleaned, and no other segment is left on its disk.
func (b *broker) awaitCleaned(disk *crashfs.FS, checkpoint func()) {
	b.t.Helper()
	eventually(b.t, "the table is cleaned", func() bool { return fullyCleaned(b.consume(b.lead("table", 0))) })
	eventually(b.t, "the old files are gone", func() bool {
		checkpoint()
		_, sizeBytes := segmentFiles(b.t, disk)
		return sizeBytes == b.lead("table", 0).SizeBytes()
	})
}

func TestPowerCutAtEachWriteOfCompaction(t *testing.T) {
	t.Parallel()
	for seed := range *powerCutSeeds {
		type tableCut struct {
			op           crashfs.Op
			disk         *crashfs.FS
			acknowledged int64
		}
		var (
			mu           sync.Mutex
			cuts         []tableCut
			sent         []protocol.Record
			acknowledged int64
		)
		disk, random := crashfs.New(), rand.New(rand.NewPCG(seed, 0))
		b := start(t, disk, cleaningConfig())
		b.create("table", 1, compactedAtOnce)
		disk.Observe(func(op crashfs.Op) {
			mu.Lock()
			defer mu.Unlock()
			if !strings.Contains(op.Path, "/journal") {
				cuts = append(cuts, tableCut{op, disk.Clone(), acknowledged})
			}
		})
		for range 3 {
			for range 14 {
				records := randomRecords(random, int64(len(sent)))
				sent = append(sent, records...)
				check(t, b.write(b.lead("table", 0), protocol.NewBatch(records)).Err)
				mu.Lock()
				acknowledged = int64(len(sent))
				mu.Unlock()
			}
			b.awaitCleaned(disk, b.CheckpointShards)
		}
		b.close()
		for _, kind := range []crashfs.Kind{crashfs.Create, crashfs.Write, crashfs.Sync, crashfs.Remove} {
			if !slices.ContainsFunc(cuts, func(c tableCut) bool { return c.op.Kind == kind && cleanedFile.MatchString(c.op.Path) }) {
				t.Fatalf("the workload never reached a %s of a cleaned segment", kind)
			}
		}

		// reopen returns the disk of a broker that has recovered, and has checkpointed whatever it found.
		reopen := func(c tableCut, disk *crashfs.FS, config cluster.Config) *crashfs.FS {
			b := start(t, disk, config)
			defer b.close()
			replica := b.lead("table", 0)
			_, end := replica.Bounds()
			if got := logtest.Table(b.consume(replica).Records); end < c.acknowledged || !maps.Equal(got, logtest.Table(sent[:end])) {
				t.Fatalf("after a cut before %v, the log ends at %d of %d, with the table %.20v", c.op, end, c.acknowledged, got)
			}
			if config.Settings["log.cleaner.backoff.ms"] != "" {
				b.awaitCleaned(disk, b.CheckpointShards)
			}
			b.CheckpointShards()
			return disk.Clone()
		}
		for i, c := range cuts {
			reopen(c, c.disk.Survivor(seed<<32+uint64(i)), tinyConfig())
			afterKill := tinyConfig()
			if c.op.Kind == crashfs.Sync && cleanedFile.MatchString(c.op.Path) {
				afterKill = cleaningConfig() // The next cleaning must remove the file that this one left.
			}
			reopen(c, reopen(c, c.disk, afterKill).Survivor(seed<<32+uint64(i)), tinyConfig())
		}
		t.Logf("seed %d: survived %d cuts", seed, len(cuts))
	}
}

func TestCleaningFollowsItsSettingsAndFreesTheDiskWithoutFurtherWrites(t *testing.T) {
	t.Parallel()
	disk, random, config := crashfs.New(), rand.New(rand.NewPCG(1, 0)), cleaningConfig()
	config.Settings["log.cleaner.enable"] = "false"
	b := start(t, disk, config)
	b.create("table", 1, settings.Values{"cleanup.policy": "compact", "internal.segment.bytes": "100000"})
	var sent []protocol.Record
	for b.lead("table", 0).SizeBytes() < 1_500_000 {
		var records []protocol.Record
		for len(records) < 100 {
			records = append(records, randomRecords(random, int64(len(sent)+len(records)))...)
		}
		sent = append(sent, records...)
		check(t, b.write(b.lead("table", 0), protocol.NewBatch(records)).Err)
	}
	if got := b.consume(b.lead("table", 0)).Records; len(got) != len(sent) {
		t.Fatalf("with the cleaner off, %d records of %d are left", len(got), len(sent))
	}
	b.close()

	// At this rate, the keys of the first megabyte are all that is read.
	config = cleaningConfig()
	config.Settings["log.cleaner.io.max.bytes.per.second"], config.Settings["log.cleaner.dedupe.buffer.size"] = "1", "500"
	b = start(t, disk, config)
	defer b.close()
	eventually(t, "a cleaning waits for its rate", func() bool { return b.CleaningTokens() < 100_000 })
	check(t, b.Update(b.ctx, func(draft *metadata.Draft) error {
		draft.SetBrokerConfigs(metadata.AllBrokers, settings.Values{"log.cleaner.io.max.bytes.per.second": "1e12", "log.cleaner.dedupe.buffer.size": "1000"})
		return nil
	}))
	eventually(t, "little is left on the disk", func() bool {
		_, sizeBytes := segmentFiles(t, disk)
		return sizeBytes < 200_000
	})
	if got := logtest.Table(b.consume(b.lead("table", 0)).Records); !maps.Equal(got, logtest.Table(sent)) {
		t.Fatalf("the table is %.20v", got)
	}
}

func TestCleaningThatFailsIsTriedAgainAndStopsNothing(t *testing.T) {
	t.Parallel()
	disk := crashfs.New()
	b := start(t, disk, cleaningConfig())
	defer b.close()
	b.create("table", 1, compactedAtOnce)
	failed := make(chan struct{})
	disk.FailOnce(func(op crashfs.Op) bool {
		fails := op.Kind == crashfs.Write && cleanedFile.MatchString(op.Path)
		if fails {
			close(failed)
		}
		return fails
	})
	twice := protocol.NewBatch([]protocol.Record{{Timestamp: 1, Key: []byte("k"), Value: []byte("1")}, {Timestamp: 1, Key: []byte("k"), Value: []byte("2")}})
	check(t, b.write(b.lead("table", 0), twice).Err)
	b.awaitCleaned(disk, b.CheckpointShards)
	<-failed
	check(t, b.Err())
}
