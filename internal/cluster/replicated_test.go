package cluster_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage/crashfs"
)

var stormSeeds = flag.Int("storms", 1, "how many seeds TestPowerCutsAmidMoves runs")

func wantMessage(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one that says %q", err, part)
	}
}

func TestABrokerCatchesUpPastTheJournalAndFromAnEmptyDisk(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 1, 1, 2, 3)
	f.start(1, 2, 3)
	writes := f.startWriting("t", 3, 0)
	writes.awaitWrites(10)
	f.cutPower(1)
	writes.awaitWrites(80)
	f.start(1)
	f.awaitWhole()

	f.cutPower(2)
	f.disks[2] = crashfs.New()
	f.start(2)
	f.awaitWhole()
	f.cutPower(1, 2, 3)
	f.start(1, 2, 3)
	writes.verify()
}

func TestARestoredCopyRejoinsAsANewVoter(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 2, 1, 2, 3)
	f.start(1, 2, 3)
	writes, single := f.startWriting("t", 3, 3), f.startWriting("pair", 3, 2)
	writes.awaitWrites(5)
	before := f.any().Image().Broker(3).Incarnation
	f.stop(3)
	backup := f.disks[3].Clone()
	f.start(3)
	single.awaitWrites(5)
	f.stop(3)
	f.disks[3] = backup
	f.start(3)
	if f.broker(3).Image().Broker(3).Incarnation == before {
		t.Fatal("the copy came back with the votes of its old self")
	}
	writes.verify()
	single.verify()
}

func TestOneBrokerGrowsToFourAndShrinksToThree(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 3, 1)
	f.start(1)
	writes := f.startWriting("t", 4, 0)
	writes.awaitWrites(30)
	f.start(2, 3, 4)
	f.update(func(draft *metadata.Draft) (err error) {
		for index := range int32(4) {
			err = errors.Join(err, draft.Reassign("t", index, []int32{index + 1, (index+1)%4 + 1, (index+2)%4 + 1}))
		}
		return err
	})
	f.awaitWhole()
	f.update(func(draft *metadata.Draft) error { return draft.Decommission(1) })
	f.await("broker 1 learns that it was removed", func() bool { return errors.Is(f.broker(1).Err(), cluster.ErrDecommissioned) })
	f.stop(1)
	wantMessage(t, f.tryStart(1), "removed")
	wantError(t, f.tryUpdate(func(draft *metadata.Draft) error { return draft.Decommission(2) }), kerr.InvalidReplicationFactor)
	f.cutPower(2)
	f.start(2)
	writes.verify()
}

func TestTheVersionRisesOnlyWhenEveryBrokerSupportsIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 4, 1, 2, 3)
	f.start(1, 2, 3)
	restartAs := func(id int32, release int16) error {
		f.stop(id)
		f.configure = func(config *cluster.Config) { config.MaxVersion = release }
		return f.tryStart(id)
	}
	raise := func(draft *metadata.Draft) error { return draft.SetVersion(2) }
	check(t, errors.Join(restartAs(1, 2), restartAs(2, 2), restartAs(3, 2), restartAs(3, 1)))
	wantError(t, f.tryUpdate(raise), kerr.InvalidUpdateVersion)
	check(t, restartAs(3, 2))
	if version := f.any().Image().Version; version != 1 {
		t.Fatalf("the cluster went to version %d by itself", version)
	}
	f.update(raise)
	wantMessage(t, restartAs(3, 1), "the cluster is at version 2")
}

func TestRecoveryFromOneSurvivor(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 5, 1, 2, 3)
	f.start(1, 2, 3)
	writes := f.startWriting("t", 3, 3)
	f.startWriting("single", 3, 1).verify()
	writes.verify()
	f.cutPower(1, 2, 3)

	recovery := f.recoverFrom(2)
	emptied := 0
	for _, p := range recovery.Partitions {
		if p.Emptied {
			emptied++
		}
		if p.Topic == "t" && (p.Emptied || p.End < int64(writes.counts()[p.Index])) {
			t.Errorf("the survivor had %d batches of partition %d, and reports %+v", writes.counts()[p.Index], p.Index, p)
		}
	}
	if emptied != 2 {
		t.Errorf("%d partitions were emptied, want the two that only the lost brokers had", emptied)
	}
	f.start(2)
	f.update(func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: "early", Assignments: [][]int32{{1, 3, 2}}})
		return err
	})
	f.await("a new shard has a leader while the other brokers are missing", func() bool {
		view := f.any().View()
		return view.Partition(view.Topic("early"), 0).Leader == 2
	})
	wantMessage(t, f.tryStart(1), "recovered without node 1")
	f.disks[1], f.disks[3] = crashfs.New(), crashfs.New()
	f.start(1, 3)
	f.startWriting("after", 3, 3).verify()
	for index, acknowledged := range writes.counts() {
		f.await("the new broker has the old records", func() bool {
			replica, found := writes.replica(3, int32(index))
			return found && len(f.broker(3).read(replica)) >= acknowledged
		})
	}
}

func TestPowerCutsAmidMoves(t *testing.T) {
	t.Parallel()
	for seed := range uint64(*stormSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFleet(t, seed, 1, 2, 3)
			f.start(1, 2, 3)
			f.start(4)
			writes := f.startWriting("t", 4, 3)
			for range 8 {
				for index := range int32(4) {
					var replicas []int32
					for _, id := range f.random.Perm(4)[:3] {
						replicas = append(replicas, int32(id+1))
					}
					if err := f.tryUpdate(func(draft *metadata.Draft) error { return draft.Reassign("t", index, replicas) }); !errors.Is(err, kerr.ReassignmentInProgress) {
						check(t, err)
					}
				}
				victims := f.cutPowerAmidMoves()
				if len(victims) == 1 {
					writes.awaitWrites(1 + f.random.IntN(20))
				}
				f.start(victims...)
			}
			writes.verify()
		})
	}
}

// cutPowerAmidMoves waits for a random phase of a move, and takes one of four brokers down, or all.
func (f *fleet) cutPowerAmidMoves() (victims []int32) {
	awaited := []metadata.Phase{metadata.Copying, metadata.Sealing, metadata.Proceeding}[f.random.IntN(3)]
	f.await("a move is "+string(awaited), func() bool {
		moves := slices.Collect(f.any().Image().Moves())
		return len(moves) == 0 || slices.ContainsFunc(moves, func(moving metadata.Moving) bool { return moving.Move.Phase == awaited })
	})
	victims = []int32{f.random.Int32N(4) + 1}
	if f.random.IntN(3) == 0 {
		victims = f.up()
	}
	f.cutPower(victims...)
	return victims
}

func TestAnEntryThatTheLeaderHasNotSyncedIsNotCommitted(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 9, 1, 2, 3)
	f.start(1, 2, 3)
	f.update(func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: "t", Assignments: [][]int32{{1, 2, 3}}})
		return err
	})
	f.awaitWhole()
	local := func(id int32) cluster.Replica {
		replica, _ := f.broker(id).Local(f.broker(id).Image().Topic("t"), 0)
		return replica
	}
	f.await("broker 1 leads", func() bool { return local(1).Leads && local(2).Partition != nil })
	f.stop(3)
	journalSync := func(op crashfs.Op) bool {
		return op.Kind == crashfs.Sync && strings.Contains(op.Path, "shards/1/journal")
	}
	var followerSyncs atomic.Int32
	f.disks[2].Observe(func(op crashfs.Op) {
		if journalSync(op) {
			followerSyncs.Add(1)
		}
	})
	stuck := make(chan struct{})
	release := sync.OnceFunc(func() { close(stuck) })
	defer release()
	f.disks[1].Observe(func(op crashfs.Op) {
		if journalSync(op) {
			<-stuck
		}
	})

	// Each further write makes the leader send the follower its commit index.
	var first *cluster.Appending
	for range 5 {
		before := followerSyncs.Load()
		first = cmp.Or(first, f.broker(1).Append(t.Context(), []cluster.Write{{Replica: local(1), Batch: batchtest.New(10, 1)}}))
		f.await("the follower has the write", func() bool { return followerSyncs.Load() > before })
	}
	if _, end := local(2).Bounds(); end > 0 || first.Done() {
		t.Fatalf("with one synced copy, the follower applied %d writes, and acknowledged is %t", end, first.Done())
	}
	release()
	check(t, first.Wait(t.Context())[0].Err)
}
