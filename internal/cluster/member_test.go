package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var wantError = expect.Error

func (b *broker) fill(replica cluster.Replica, batches int) {
	b.t.Helper()
	for range batches {
		check(b.t, b.write(replica, batchtest.New(500, 1)).Err)
	}
}

func (b *broker) wantBatches(name string, index, want int) {
	b.t.Helper()
	if got := len(b.read(b.lead(name, index))); got != want {
		b.t.Fatalf("%s-%d has %d batches, want %d", name, index, got, want)
	}
}

// segments returns the paths of a partition's segment files.
func segments(disk *crashfs.FS, replica cluster.Replica) []string {
	dir := fmt.Sprintf("%s/%v.%d/", statePath, replica.ID(), replica.Generation())
	names, _ := disk.List(dir)
	var paths []string
	for _, name := range names {
		if strings.HasSuffix(name, ".log") {
			paths = append(paths, dir+name)
		}
	}
	return paths
}

func TestOneAppendServesManyPartitionsWithBoundedFiles(t *testing.T) {
	const partitions = 200
	disk := crashfs.New()
	b := start(t, disk, tinyConfig())
	defer b.close()
	b.create("wide", partitions, nil)
	before := disk.OpenFiles()
	var writes []cluster.Write
	for index := range partitions {
		writes = append(writes, cluster.Write{Replica: b.lead("wide", index), Batch: batchtest.New(1, int64(index))})
	}
	for index, result := range b.Append(b.ctx, writes).Wait(b.ctx) {
		got := b.read(writes[index].Replica)
		if result.Err != nil || result.BaseOffset != 0 || len(got) != 1 || !bytes.Equal(got[0], batchtest.Stored(writes[index].Batch, 0, 0)) {
			t.Fatalf("partition %d: %+v, with %d batches", index, result, len(got))
		}
	}
	const journalFiles = 2
	// A checkpoint that is under way has files of its own.
	eventually(t, "few more files are open", func() bool { return disk.OpenFiles()-before <= tinyConfig().OpenFiles+journalFiles })
}

func TestBatchLargerThanASegmentIsRefused(t *testing.T) {
	b := start(t, crashfs.New(), tinyConfig())
	defer b.close()
	b.create("t", 1, settings.Values{"internal.segment.bytes": "100"})
	wantError(t, b.write(b.lead("t", 0), batchtest.New(100, 1)).Err, kerr.RecordListTooLarge)
	b.wantBatches("t", 0, 0)
}

// Whichever operation of the disk fails, the broker must stop, and then recover all that it acknowledged.
func TestEachDiskErrorStopsTheBrokerAndLosesNothing(t *testing.T) {
	for folder, kinds := range map[string][]crashfs.Kind{
		"state":   {crashfs.Create, crashfs.Write, crashfs.Sync, crashfs.SyncDir, crashfs.Mkdir, crashfs.Remove},
		"journal": {crashfs.Create, crashfs.Write, crashfs.Sync, crashfs.SyncDir, crashfs.Rename},
		"pebble":  {crashfs.Write, crashfs.Sync},
	} {
		for _, kind := range kinds {
			t.Run(folder+" "+string(kind), func(t *testing.T) {
				disk := crashfs.New()
				b := start(t, disk, tinyConfig())
				b.create("t", 1, settings.Values{"internal.segment.bytes": "2000"})
				disk.FailOnce(func(op crashfs.Op) bool {
					return op.Kind == kind && (strings.Contains(op.Path, "/shards/1/"+folder) || strings.HasPrefix(op.Path, dataPath+"/"+folder))
				})
				replica, acknowledged := b.lead("t", 0), int32(0)
				next := func() protocol.Batch { return batchtest.From(1, 0, acknowledged, batchtest.New(500, 1)) }
				for b.ctx.Err() == nil && b.write(replica, next()).Err == nil {
					if acknowledged++; acknowledged == 4 {
						_, _ = replica.Trim(b.ctx, 3) // It fails if the broker has stopped.
					}
				}
				select { // The shard refuses writes a moment before the broker hears why.
				case <-b.Failed():
				case <-b.ctx.Done():
				}
				wantError(t, b.Err(), syscall.EIO)
				wantError(t, b.write(replica, next()).Err, kerr.NotLeaderForPartition)
				b.close()

				// First a restart, which still reads what a failed sync left in memory, and then a power cut.
				b = start(t, disk, tinyConfig())
				if result := b.write(b.lead("t", 0), next()); result.Err != nil || result.BaseOffset != int64(acknowledged) {
					t.Fatalf("the retry after %d batches gave %+v", acknowledged, result)
				}
				first, _ := b.lead("t", 0).Bounds()
				after := start(t, disk.Survivor(0), tinyConfig())
				defer after.close()
				b.close()
				after.wantBatches("t", 0, int(acknowledged)+1-int(first))
			})
		}
	}
}

func TestDamagedPartitionTakesWritesAndServesWhatIsIntact(t *testing.T) {
	disk := crashfs.New()
	b := start(t, disk, tinyConfig())
	b.create("t", 2, nil)
	b.fill(b.lead("t", 0), 2)
	damaged := segments(disk, b.lead("t", 0))[0]
	b.close()
	check(t, crashfs.WriteFile(disk, damaged, []byte("short")))

	b = start(t, disk, tinyConfig())
	batch := batchtest.New(1, 1)
	results := b.Append(b.ctx, []cluster.Write{{Replica: b.lead("t", 0), Batch: batch}, {Replica: b.lead("t", 1), Batch: batch}}).Wait(b.ctx)
	check(t, errors.Join(results[0].Err, results[1].Err, b.Err()))
	eventually(t, "the new batch is served", func() bool {
		batches, err := b.lead("t", 0).Read(results[0].BaseOffset, 1000, true)
		defer batches.Release()
		return err == nil && batches.Len() == len(batch)
	})
	b.close()

	b = start(t, disk, tinyConfig())
	defer b.close()
	_, err := b.lead("t", 0).Read(0, 1000, true)
	if wantError(t, err, kerr.KafkaStorageError); !strings.Contains(err.Error(), damaged) {
		t.Errorf("%q does not name the file", err)
	}
	b.wantBatches("t", 1, 1)
	b.delete("t")
	b.create("t", 1, nil)
	b.fill(b.lead("t", 0), 1)
}

func TestDeletedTopicFencesItsWritersAndSparesItsReaders(t *testing.T) {
	disk := crashfs.New()
	b := start(t, disk, tinyConfig())
	defer b.close()
	b.create("t", 1, nil)
	old := b.lead("t", 0)
	b.fill(old, 1)
	pinned, err := old.Read(0, 1000, true)
	check(t, err)
	defer pinned.Release()

	b.delete("t")
	b.create("t", 1, nil)
	wantError(t, b.write(old, batchtest.New(1, 1)).Err, kerr.NotLeaderForPartition)
	b.wantBatches("t", 0, 0)
	eventually(t, "the files are removed", func() bool { return len(segments(disk, old)) == 0 })
	if got, err := pinned.AppendTo(nil); err != nil || !protocol.Batch(got).ChecksumOK() {
		t.Fatalf("the pinned range gave %d bytes, %v", len(got), err)
	}
}

func TestRetentionTrimsOnlyTopicsThatAskForIt(t *testing.T) {
	disk, config := crashfs.New(), tinyConfig()
	config.Settings["log.retention.check.interval.ms"] = "5"
	b := start(t, disk, config)
	topics := []struct {
		name    string
		configs settings.Values
		kept    int
	}{
		{"compacted", settings.Values{"cleanup.policy": "compact", "retention.ms": "1"}, 5},
		{"unlimited", settings.Values{}, 5},
		{"by-size", settings.Values{"retention.bytes": "1000"}, 2},
		{"by-time", settings.Values{"retention.ms": "1"}, 0},
	}
	for _, topic := range topics {
		topic.configs["internal.segment.bytes"] = "600"
		b.create(topic.name, 1, topic.configs)
		b.fill(b.lead(topic.name, 0), 5)
	}
	eventually(t, "the expired topic is empty", func() bool { return b.lead("by-time", 0).SizeBytes() == 0 })
	b.close()

	b = start(t, disk, tinyConfig())
	defer b.close()
	for _, topic := range topics {
		replica := b.lead(topic.name, 0)
		if first, end := replica.Bounds(); int(end-first) != topic.kept || end != 5 || len(segments(disk, replica)) != topic.kept {
			t.Errorf("%s holds %d to %d in %q", topic.name, first, end, segments(disk, replica))
		}
	}
}

func TestIdleProducersExpire(t *testing.T) {
	config := tinyConfig()
	config.Settings["producer.id.expiration.ms"], config.Settings["producer.id.expiration.check.interval.ms"] = "1", "5"
	b := start(t, crashfs.New(), config)
	defer b.close()
	b.create("t", 1, nil)
	check(t, b.write(b.lead("t", 0), batchtest.From(1, 0, 0, batchtest.New(1, 1))).Err)
	eventually(t, "a gap in the sequence is accepted", func() bool {
		return b.write(b.lead("t", 0), batchtest.From(1, 0, 9, batchtest.New(1, 1))).Err == nil
	})
}

func TestLeaderEpochStartsAtZeroAndRisesAtEachRestart(t *testing.T) {
	disk := crashfs.New()
	for restarts := range 3 {
		b := start(t, disk, tinyConfig())
		b.create(fmt.Sprint(restarts), 1, nil)
		for created := range restarts + 1 {
			name := fmt.Sprint(created)
			told := b.View().Partition(b.Image().Topic(name), 0).LeaderEpoch
			if got := b.lead(name, 0).LeaderEpoch; got != int32(restarts-created) || told != got {
				t.Errorf("topic %s has epoch %d after %d restarts, and clients are told %d", name, got, restarts, told)
			}
		}
		b.close()
	}
}

func TestFolderOfAnotherNodeOrClusterIsRefused(t *testing.T) {
	disk := crashfs.New()
	start(t, disk, tinyConfig()).close()
	for mention, change := range map[string]func(*cluster.Config){
		"node":    func(config *cluster.Config) { config.NodeID++ },
		"cluster": func(config *cluster.Config) { config.ClusterID = "another" },
	} {
		config := tinyConfig()
		change(&config)
		if _, err := tryStart(t, disk, config); err == nil || !strings.Contains(err.Error(), "belongs to "+mention) {
			t.Errorf("another %s gave %v", mention, err)
		}
	}
}
