package replication_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const journalDir = "/data/shards/1/journal"

var errRefused = errors.New("the machine refuses")

var check = expect.NoError

var wantError = expect.Error

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// counter is a machine that counts entries, and refuses the entry "refuse".
type counter struct {
	table      storage.Table
	count      atomic.Int64
	applied    atomic.Int64 // since Load
	disk       sync.Mutex   // a test holds it to stall checkpoints
	persistErr error        // guarded by disk
}

func (c *counter) Load() error {
	stored, err := c.table.Get("count")
	count, _ := strconv.ParseInt(string(stored), 10, 64)
	c.count.Store(count)
	return err
}

func (c *counter) Apply(_ uint64, entry []byte) (any, error) {
	if string(entry) == "refuse" {
		return nil, errRefused
	}
	c.applied.Add(1)
	return c.count.Add(1), nil
}

func (c *counter) Capture() (func(*storage.Batch) error, error) {
	count := c.count.Load()
	return func(batch *storage.Batch) error {
		c.disk.Lock()
		defer c.disk.Unlock()
		batch.Put(c.table, "count", fmt.Append(nil, count))
		return c.persistErr
	}, nil
}

func (*counter) HasUnneededFiles() bool { return false }
func (*counter) Sweep() error           { return nil }

func (*counter) ReadFile(string, int64, int) ([]byte, error) { return nil, errRefused }

func (*counter) Pull(rows []storage.Row, _ func(string, int64, int) ([]byte, error)) ([]storage.Row, error) {
	return rows, nil
}

// soleVoter is a shard with one replica, on a simulated disk.
type soleVoter struct {
	*replication.Shard
	t        *testing.T
	machine  *counter
	failures chan error
	stop     func() error
}

func tryStartSoleVoter(t *testing.T, disk *crashfs.FS, limits replication.Limits) (*soleVoter, error) {
	quiet, self := slog.New(slog.DiscardHandler), peer.Identity{Node: 1, Incarnation: "a"}
	folder, err := storage.OpenFolder(disk, "/data", quiet)
	check(t, err)
	v := &soleVoter{t: t, machine: &counter{}, failures: make(chan error, 1)}
	host := replication.NewHost(replication.Config{
		Folder: folder, Self: self, Limits: limits, Logger: quiet, OnFailure: func(err error) { v.failures <- err },
	})
	v.stop = sync.OnceValue(func() error { return errors.Join(host.Close(), folder.Close()) })
	t.Cleanup(func() { check(t, v.stop()) })
	v.Shard, err = host.Start(1, []peer.Identity{self}, func(_ string, table storage.Table) replication.Machine {
		v.machine.table = table
		return v.machine
	})
	return v, err
}

func startSoleVoter(t *testing.T, disk *crashfs.FS, limits replication.Limits) *soleVoter {
	t.Helper()
	v, err := tryStartSoleVoter(t, disk, limits)
	check(t, err)
	eventually(t, "the shard serves", v.serves)
	return v
}

func (v *soleVoter) serves() bool {
	_, serving := v.Serving()
	return serving
}

func (v *soleVoter) add(entry string) error {
	_, err := v.Propose(v.t.Context(), []byte(entry)).Wait(v.t.Context())
	return err
}

func (v *soleVoter) addMany(count int) {
	v.t.Helper()
	for range count {
		check(v.t, v.add("entry"))
	}
}

func (v *soleVoter) wantCount(want int64) {
	v.t.Helper()
	if got := v.machine.count.Load(); got != want {
		v.t.Fatalf("%d entries are applied, want %d", got, want)
	}
}

// wantStopped checks that the replica has reported cause, and neither serves nor writes again, even to shut down.
func (v *soleVoter) wantStopped(disk *crashfs.FS, cause error) {
	v.t.Helper()
	eventually(v.t, "the failure is reported", func() bool { return len(v.failures) > 0 })
	wantError(v.t, <-v.failures, cause)
	disk.Observe(func(op crashfs.Op) {
		if strings.HasPrefix(op.Path, journalDir) {
			v.t.Errorf("%v after the failure", op)
		}
	})
	defer disk.Observe(nil)
	wantError(v.t, v.add("entry"), replication.ErrNotLeader)
	if v.serves() || v.Barrier(v.t.Context()) == nil {
		v.t.Fatal("the failed replica still serves")
	}
	check(v.t, v.stop())
}

func TestProposalsShareSyncsAndEndInOrder(t *testing.T) {
	const count = 200
	disk := crashfs.New()
	v := startSoleVoter(t, disk, replication.Limits{})
	queued, syncs := make(chan struct{}), 0
	disk.Observe(func(op crashfs.Op) {
		if <-queued; op.Kind == crashfs.Sync {
			syncs++
		}
	})
	var proposals []*replication.Proposal
	last := v.LastIndex() + count
	for range count {
		proposals = append(proposals, v.Propose(t.Context(), []byte("entry")))
	}
	// A proposal waits for the disk only once Raft's loop has taken it.
	eventually(t, "every entry waits for the disk", func() bool { return v.LastIndex() >= last })
	v.wantCount(0)
	close(queued)
	for i, proposal := range proposals {
		if result, err := proposal.Wait(t.Context()); err != nil || result != int64(i+1) {
			t.Fatalf("proposal %d gave %v, %v", i, result, err)
		}
	}
	if syncs > 2 {
		t.Fatalf("%d entries that waited together took %d syncs", count, syncs)
	}
}

func TestRecoveryReplaysOnlyWhatFollowsTheCheckpointBeforeItServes(t *testing.T) {
	disk := crashfs.New()
	v := startSoleVoter(t, disk, replication.Limits{})
	v.addMany(5)
	v.Checkpoint()
	v.addMany(3)

	recovered := startSoleVoter(t, disk.Survivor(0), replication.Limits{})
	recovered.wantCount(8)
	if replayed := recovered.machine.applied.Load(); replayed != 3 || recovered.Term() <= v.Term() {
		t.Fatalf("replayed %d entries, in term %d after term %d", replayed, recovered.Term(), v.Term())
	}
	check(t, v.stop())
	restarted := startSoleVoter(t, disk, replication.Limits{})
	if restarted.wantCount(8); restarted.machine.applied.Load() != 0 {
		t.Fatal("a clean shutdown left entries to replay")
	}
}

func TestFailedJournalWriteOrSyncStopsTheReplica(t *testing.T) {
	for _, kind := range []crashfs.Kind{crashfs.Write, crashfs.Sync} {
		t.Run(string(kind), func(t *testing.T) {
			disk := crashfs.New()
			v := startSoleVoter(t, disk, replication.Limits{})
			v.addMany(2)
			disk.FailOnce(func(op crashfs.Op) bool { return op.Kind == kind && strings.HasPrefix(op.Path, journalDir) })
			wantError(t, v.add("entry"), replication.ErrOutcomeUnknown)
			v.wantStopped(disk, syscall.EIO)
			v.wantCount(2)
			startSoleVoter(t, disk.Survivor(0), replication.Limits{}).wantCount(2)
		})
	}
}

func TestEntryThatCannotBeAppliedIsNeverSkipped(t *testing.T) {
	disk := crashfs.New()
	v := startSoleVoter(t, disk, replication.Limits{})
	v.addMany(1)
	refused := v.Propose(t.Context(), []byte("refuse"))
	if v.add("entry") == nil {
		t.Fatal("the entry after it succeeded")
	}
	_, err := refused.Wait(t.Context())
	wantError(t, err, replication.ErrOutcomeUnknown)
	v.wantStopped(disk, errRefused)
	v.wantCount(1)

	again, err := tryStartSoleVoter(t, disk, replication.Limits{})
	check(t, err)
	again.wantStopped(disk, errRefused)
	again.wantCount(1)
}

func TestFailedCheckpointStopsTheReplicaAndKeepsTheJournal(t *testing.T) {
	disk, limits := crashfs.New(), replication.Limits{JournalFileBytes: 16 << 10}
	v := startSoleVoter(t, disk, limits)
	v.addMany(20)
	v.machine.disk.Lock()
	v.machine.persistErr = syscall.EIO
	v.machine.disk.Unlock()
	v.Checkpoint()
	v.wantStopped(disk, syscall.EIO)
	recovered := startSoleVoter(t, disk, limits)
	if recovered.wantCount(20); recovered.machine.applied.Load() != 20 {
		t.Fatal("the failed checkpoint was stored")
	}
}

func TestProposalsAreHeldBackAtTheJournalCap(t *testing.T) {
	const capBlocks = 16
	limits := replication.Limits{JournalFileBytes: 4 * storage.BlockSize, CheckpointBytes: capBlocks / 2 * storage.BlockSize}
	disk := crashfs.New()
	v := startSoleVoter(t, disk, limits)
	v.machine.disk.Lock()
	resume := sync.OnceFunc(v.machine.disk.Unlock)
	defer resume()

	// Each entry takes a block. One that is held back fails when its context ends, and is never applied.
	accepted := int64(0)
	for ; ; accepted++ {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		_, err := v.Propose(ctx, []byte("entry")).Wait(t.Context())
		cancel()
		if err != nil {
			wantError(t, err, context.DeadlineExceeded)
			break
		}
		if accepted > capBlocks {
			t.Fatal("the journal grows past its cap")
		}
	}
	held := make(chan error)
	go func() { held <- v.add("entry") }()
	resume()
	check(t, <-held)
	v.addMany(10 * capBlocks)
	v.wantCount(accepted + 1 + 10*capBlocks)
	check(t, v.stop())
	if files, _ := disk.List(journalDir); len(files) > 8 {
		t.Fatalf("the journal was not trimmed: %q", files)
	}
}

func TestQuietShardCheckpointsByTime(t *testing.T) {
	disk := crashfs.New()
	v := startSoleVoter(t, disk, replication.Limits{CheckpointInterval: 5 * time.Millisecond})
	v.addMany(1)
	eventually(t, "the entry is checkpointed", func() bool {
		stored, err := v.machine.table.Get("count")
		return err == nil && string(stored) == "1"
	})
}

func TestLostJournalIsRefused(t *testing.T) {
	for _, checkpointed := range []bool{false, true} {
		disk := crashfs.New()
		v := startSoleVoter(t, disk, replication.Limits{})
		if v.addMany(3); checkpointed {
			v.Checkpoint()
		}
		disk = disk.Clone()
		check(t, disk.RemoveAll(journalDir))
		_, err := tryStartSoleVoter(t, disk, replication.Limits{})
		wantError(t, err, storage.ErrCorrupt)
	}
}
