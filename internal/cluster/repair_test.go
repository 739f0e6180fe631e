package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/storage/crashfs"
)

func TestAReplicaCopiesADamagedPartitionAnew(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 6, 1, 2, 3)
	f.start(1, 2, 3)
	writes := f.startWriting("t", 1, 3)
	writes.awaitWrites(5)
	f.await("broker 2 has records", func() bool {
		replica, found := writes.replica(2, 0)
		return found && replica.SizeBytes() > 0
	})
	f.stop(2)
	folders, err := f.disks[2].List(statePath)
	check(t, err)
	check(t, f.disks[2].RemoveAll(statePath+"/"+folders[0]))
	f.start(2)
	f.await("broker 2 has the first record again", func() bool {
		replica, found := writes.replica(2, 0)
		if !found {
			return false
		}
		batches, err := replica.Read(0, 1, true)
		batches.Release()
		return err == nil
	})
	f.awaitWhole()
	writes.verify()
}

func TestAFailedSyncOfCopiedFilesStopsTheBroker(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 7, 1)
	f.start(1)
	f.start(2)
	f.startWriting("t", 1, 1).awaitWrites(3)
	f.disks[2].FailOnce(func(op crashfs.Op) bool { return op.Kind == crashfs.Sync && strings.Contains(op.Path, "/state/") })
	f.update(func(draft *metadata.Draft) error { return draft.Reassign("t", 0, []int32{2}) })
	f.await("broker 2 stops", func() bool { return f.broker(2).Err() != nil })
	wantMessage(t, f.broker(2).Err(), "storage")
	if move := f.broker(1).Image().Topic("t").Partitions[0].Move; move == nil || move.Phase == metadata.Proceeding {
		t.Fatalf("the move went on to %+v", move)
	}
}

func TestAWipedFirstBrokerRejoinsTheClusterThatGrewFromIt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, 8, 1)
	f.start(1)
	f.start(2, 3)
	voters := func() int {
		quorum, err := f.any().Quorum(t.Context())
		check(t, err)
		return len(slices.DeleteFunc(quorum.Members, func(member cluster.QuorumMember) bool { return !member.Voter }))
	}
	f.await("three brokers vote", func() bool { return voters() == 3 })
	f.update(func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: "single", Assignments: [][]int32{{1}}})
		return err
	})
	f.stop(1)
	f.disks[1] = crashfs.New()
	f.start(1)
	if got, want := f.broker(1).Image().ID, f.broker(2).Image().ID; got != want {
		t.Fatalf("broker 1 is in cluster %q, and the others in %q", got, want)
	}

	leader := func() int32 {
		view := f.any().View()
		return view.Partition(view.Topic("single"), 0).Leader
	}
	if leader() != cluster.NoBroker {
		t.Fatal("a partition whose records are gone has a leader by itself")
	}
	f.update(func(draft *metadata.Draft) error {
		draft.RestartWiped(draft.Image().Topic("single").ID, 0)
		return nil
	})
	f.await("the emptied partition has a leader", func() bool { return leader() == 1 })

	f.update(func(draft *metadata.Draft) error { return draft.Decommission(3) })
	f.await("one of the two that remain votes", func() bool { return f.any().Image().Broker(3) == nil && voters() == 1 })
}
