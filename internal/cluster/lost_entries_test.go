package cluster_test

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/cluster/offline"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

func withoutCheckpoints(config *cluster.Config) {
	config.Limits = replication.Limits{CheckpointBytes: 64 << 20, CheckpointInterval: time.Hour}
}

// kill leaves each broker's disk with all that was written, and no last checkpoint.
func (f *fleet) kill(ids ...int32) {
	for _, id := range ids {
		f.broker(id).CutOff()
	}
	for _, id := range ids {
		f.disks[id] = f.disks[id].Clone()
	}
	for _, id := range ids {
		f.stop(id)
	}
}

// heal does for a stopped broker what a node does when its start finds damage.
func (f *fleet) heal(id int32) {
	f.t.Helper()
	changed, err := offline.Heal(f.disks[id], dataPath, slog.New(slog.NewTextHandler(f.t.Output(), nil)))
	if check(f.t, err); !changed {
		f.t.Fatal("no damage was found")
	}
}

// cutJournal leaves only the header of the last file of a shard's journal, as if no write to it had been synced.
func (f *fleet) cutJournal(id int32, shard string) {
	dir := dataPath + "/shards/" + shard + "/journal/"
	names, err := f.disks[id].List(dir)
	check(f.t, err)
	last := slices.Max(slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".journal") }))
	data, err := crashfs.ReadFile(f.disks[id], dir+last)
	check(f.t, errors.Join(err, crashfs.WriteFile(f.disks[id], dir+last, data[:storage.BlockSize])))
}

func (f *fleet) aside(id int32) []string {
	names, _ := f.disks[id].List(dataPath + "/" + storage.AsideFolder)
	return names
}

// Only brokers 1 and 2 have the last records. If 2 forgot them and still voted, it and 3 would elect a leader without them.
func TestAReplicaThatLostAcknowledgedEntriesDoesNotVote(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 31, 1, 2, 3)
	f.configure = withoutCheckpoints
	f.start(1, 2, 3)
	writes := f.startWriting("t", 1, 3)
	writes.awaitWrites(2)
	f.awaitWhole()
	before := f.broker(2).Image().Broker(2).Incarnation
	f.stop(3)
	writes.awaitWrites(3)
	f.kill(1, 2)
	f.cutJournal(2, "1")
	f.heal(2)

	var starting sync.WaitGroup
	for _, id := range []int32{2, 3} {
		starting.Go(func() {
			if err := f.tryStart(id); err != nil {
				t.Error(err)
			}
		})
	}
	time.Sleep(time.Second) // Their chance to go on without broker 1.
	if len(f.aside(2)) != 1 {
		t.Errorf("broker 2 keeps %q aside", f.aside(2))
	}
	f.start(1)
	starting.Wait()
	writes.verify()
	if f.broker(2).Image().Broker(2).Incarnation == before {
		t.Error("broker 2 came back as its old self")
	}
	f.await("the damaged journal is deleted", func() bool { return len(f.aside(2)) == 0 })
}

func TestAJournalThatWentBackWithItsWitnessHasLostEntries(t *testing.T) {
	t.Parallel()
	const dir = dataPath + "/shards/1/journal/"
	f := newFleet(t, 34, 1)
	f.start(1)
	writes := f.startWriting("t", 1, 1)
	writes.awaitWrites(2)
	f.stop(1)
	earlier := f.disks[1].Clone()
	f.start(1)
	writes.awaitWrites(3)
	writes.stop()
	f.stop(1)

	names, err := earlier.List(dir)
	check(t, errors.Join(err, f.disks[1].RemoveAll(dir), f.disks[1].MkdirAll(dir)))
	for _, name := range names {
		data, err := crashfs.ReadFile(earlier, dir+name)
		check(t, errors.Join(err, crashfs.WriteFile(f.disks[1], dir+name, data)))
	}
	if _, err := offline.Heal(f.disks[1], dataPath, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), "at risk: t/0") {
		t.Fatalf("healing gave %v", err)
	}
}

func TestALostDatabaseKeepsTheOnlyReplicaAside(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 32, 1, 2, 3)
	f.start(1, 2, 3)
	writes := f.startWriting("t", 1, 3)
	f.update(func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: "single", Assignments: [][]int32{{2}}})
		return err
	})
	writes.awaitWrites(3)
	f.stop(2)
	check(t, f.disks[2].RemoveAll(dataPath+"/pebble"))
	f.heal(2)
	f.start(2)
	f.await("only the shard with no other replica is left aside", func() bool {
		names, _ := f.disks[2].List(dataPath + "/damaged/database-1/shards")
		return slices.Equal(names, []string{"2"})
	})
	f.update(func(draft *metadata.Draft) error { return draft.DeleteTopic("single") })
	writes.verify()
}

func TestRecoveryTakesASurvivorThatGaveUpItsVotes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 33, 1, 2, 3)
	f.configure = withoutCheckpoints
	f.start(1, 2, 3)
	writes := f.startWriting("t", 1, 3)
	writes.awaitWrites(2)
	writes.stop()
	f.awaitWhole()
	f.kill(1, 2, 3)
	f.cutJournal(2, "1")
	f.heal(2)
	if recovery := f.recoverFrom(2); len(recovery.Partitions) != 1 || len(f.aside(2)) != 1 {
		t.Fatalf("recovered %+v, with %q aside", recovery, f.aside(2))
	}
}
