package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
	"github.com/sillage-io/sillage/tests/harness"
)

const fleetPatience = 90 * time.Second

// fleet is a cluster of brokers on simulated disks, which talk over loopback.
type fleet struct {
	t         *testing.T
	random    *rand.Rand
	founders  map[int32]string
	addresses map[int32]string
	disks     map[int32]*crashfs.FS
	configure func(*cluster.Config)

	mu      sync.Mutex
	running map[int32]*broker
}

func newFleet(t *testing.T, seed uint64, founders ...int32) *fleet {
	f := &fleet{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), configure: func(*cluster.Config) {},
		founders: map[int32]string{}, addresses: map[int32]string{}, disks: map[int32]*crashfs.FS{}, running: map[int32]*broker{},
	}
	for id := int32(1); id <= 5; id++ {
		address, err := harness.FreeAddr()
		check(t, err)
		f.addresses[id], f.disks[id] = address, crashfs.New()
	}
	for _, id := range founders {
		f.founders[id] = f.addresses[id]
	}
	t.Cleanup(func() {
		for _, id := range f.up() {
			f.stop(id)
		}
	})
	return f
}

func (f *fleet) tryStart(id int32) error {
	config := tinyConfig()
	config.NodeID, config.Peers, config.PeerAddress = id, f.founders, f.addresses[id]
	config.OpenFiles, config.Limits.TrailingBytes = 32, 64<<10
	config.Logger = slog.New(slog.NewTextHandler(f.t.Output(), nil)).With("broker", id)
	f.configure(&config)
	var err error
	if config.PeerListener, err = net.Listen("tcp", config.PeerAddress); err != nil {
		return err
	}
	started, err := tryStart(f.t, f.disks[id], config)
	if err == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.running[id] = started
	}
	return err
}

func (f *fleet) start(ids ...int32) {
	f.t.Helper()
	errs := make([]error, len(ids))
	var starting sync.WaitGroup
	for i, id := range ids {
		starting.Go(func() { errs[i] = f.tryStart(id) })
	}
	starting.Wait()
	check(f.t, errors.Join(errs...))
}

func (f *fleet) broker(id int32) *broker {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.running[id]
}

func (f *fleet) up() []int32 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.running))
}

func (f *fleet) stop(id int32) {
	stopped := f.broker(id)
	f.mu.Lock()
	delete(f.running, id)
	f.mu.Unlock()
	stopped.close()
}

// cutPower leaves each broker's disk with what was synced, and some of what was not.
func (f *fleet) cutPower(ids ...int32) {
	for _, id := range ids {
		f.broker(id).CutOff()
	}
	for _, id := range ids {
		f.disks[id] = f.disks[id].Survivor(f.random.Uint64())
	}
	for _, id := range ids {
		f.stop(id)
	}
}

func (f *fleet) any() *broker { return f.broker(f.up()[0]) }

func (f *fleet) tryUpdate(edit func(*metadata.Draft) error) error {
	ctx, cancel := context.WithTimeout(f.t.Context(), fleetPatience)
	defer cancel()
	return f.any().Update(ctx, edit)
}

func (f *fleet) update(edit func(*metadata.Draft) error) {
	f.t.Helper()
	check(f.t, f.tryUpdate(edit))
}

func (f *fleet) await(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(fleetPatience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			for _, id := range f.up() {
				view := f.broker(id).View()
				for topic := range view.Topics() {
					for index, placed := range topic.Partitions {
						f.t.Logf("broker %d, revision %d: %s-%d %+v %+v %+v", id, view.Revision, topic.Name, index, placed, placed.Move, view.Partition(topic, int32(index)))
					}
				}
			}
			f.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitWhole waits until nothing moves and every replica is in sync.
func (f *fleet) awaitWhole() {
	f.t.Helper()
	f.await("every replica is in sync", func() bool {
		for _, id := range f.up() {
			view := f.broker(id).View()
			for topic := range view.Topics() {
				for index, placed := range topic.Partitions {
					if status := view.Partition(topic, int32(index)); placed.Move != nil || len(status.InSync) != len(status.Replicas) {
						return false
					}
				}
			}
		}
		return true
	})
}

// recoverFrom runs the offline recovery on a stopped broker's disk.
func (f *fleet) recoverFrom(id int32) cluster.Recovery {
	config := tinyConfig()
	var err error
	config.Folder, err = storage.OpenFolder(f.disks[id], dataPath, config.Logger)
	check(f.t, err)
	ctx, cancel := context.WithTimeout(f.t.Context(), fleetPatience)
	defer cancel()
	recovery, err := cluster.Recover(ctx, config)
	check(f.t, errors.Join(err, config.Folder.Close()))
	return recovery
}

// ledger is an idempotent producer for each partition of a topic, and what has been acknowledged to it.
type ledger struct {
	fleet   *fleet
	topic   string
	stop    func()
	mu      sync.Mutex
	batches [][]protocol.Batch
}

func (f *fleet) startWriting(topic string, partitions int32, factor int16) *ledger {
	f.update(func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{
			Name: topic, Partitions: partitions, ReplicationFactor: factor, Configs: settings.Values{"internal.segment.bytes": "40000"},
		})
		return err
	})
	l := &ledger{fleet: f, topic: topic, batches: make([][]protocol.Batch, partitions)}
	ctx, cancel := context.WithCancel(f.t.Context())
	var writing sync.WaitGroup
	for index := range partitions {
		writing.Go(func() { l.write(ctx, index) })
	}
	l.stop = func() { cancel(); writing.Wait() }
	f.t.Cleanup(l.stop)
	return l
}

func (l *ledger) write(ctx context.Context, index int32) {
	for sequence := int32(0); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		value := bytes.Repeat(fmt.Append(nil, index, sequence), 500)
		batch := batchtest.From(int64(index), 0, sequence, protocol.NewBatch([]protocol.Record{{Timestamp: 1, Value: value}}))
		for _, id := range l.fleet.up() {
			b := l.fleet.broker(id)
			replica, found := l.replica(id, index)
			if b == nil || !found || !replica.Leads {
				continue
			}
			result := b.Append(ctx, []cluster.Write{{Replica: replica, Batch: batch}}).Wait(ctx)[0]
			if result.Err != nil {
				continue
			}
			if result.BaseOffset != int64(sequence) {
				l.fleet.t.Errorf("batch %d of partition %d was acknowledged at offset %d", sequence, index, result.BaseOffset)
			}
			l.mu.Lock()
			l.batches[index] = append(l.batches[index], batch)
			l.mu.Unlock()
			sequence++
			break
		}
	}
}

func (l *ledger) replica(id, index int32) (cluster.Replica, bool) {
	b := l.fleet.broker(id)
	if b == nil || b.Image().Topic(l.topic) == nil {
		return cluster.Replica{}, false
	}
	replica, err := b.Local(b.Image().Topic(l.topic), index)
	return replica, err == nil
}

func (l *ledger) counts() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts := make([]int, len(l.batches))
	for index, batches := range l.batches {
		counts[index] = len(batches)
	}
	return counts
}

// awaitWrites waits until every partition has taken more batches.
func (l *ledger) awaitWrites(more int) {
	l.fleet.t.Helper()
	before := l.counts()
	l.fleet.await("every partition takes writes", func() bool {
		return slices.EqualFunc(l.counts(), before, func(now, before int) bool { return now >= before+more })
	})
}

// verify checks that every replica has the same bytes, with each acknowledged batch at its offset.
func (l *ledger) verify() {
	f := l.fleet
	f.t.Helper()
	l.awaitWrites(2)
	l.stop()
	f.awaitWhole()
	for index, acknowledged := range l.batches {
		var first []protocol.Batch
		f.await(fmt.Sprintf("the replicas of partition %d are the same", index), func() bool {
			view := f.any().View()
			for i, id := range view.Partition(view.Topic(l.topic), int32(index)).Replicas {
				replica, found := l.replica(id, int32(index))
				if !found {
					return false
				}
				if stored := f.broker(id).read(replica); i == 0 {
					first = stored
				} else if !slices.EqualFunc(first, stored, func(a, b protocol.Batch) bool { return bytes.Equal(a, b) }) {
					return false
				}
			}
			return len(first) >= len(acknowledged)
		})
		for offset, batch := range acknowledged {
			if !bytes.Equal(first[offset], batchtest.Stored(batch, int64(offset), first[offset].LeaderEpoch())) {
				f.t.Fatalf("partition %d has another batch at offset %d than was acknowledged", index, offset)
			}
			if offset > 0 && first[offset].LeaderEpoch() < first[offset-1].LeaderEpoch() {
				f.t.Fatalf("the leader epoch of partition %d falls at offset %d", index, offset)
			}
		}
	}
}
