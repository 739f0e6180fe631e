package cluster_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/expect"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/partition"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/protocol/batchtest"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/storage"
	"github.com/sillage-io/sillage/storage/crashfs"
)

const (
	dataPath  = "/data"
	statePath = dataPath + "/shards/1/state"
	patience  = 2 * time.Minute // for a broker's whole life
)

var check = expect.NoError

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// tinyConfig makes a few kilobytes roll the journal, start checkpoints and evict open files.
func tinyConfig() cluster.Config {
	return cluster.Config{
		NodeID: 1, Logger: slog.New(slog.DiscardHandler), OpenFiles: 4,
		Settings: settings.Values{"log.retention.ms": "-1"},
		Limits:   replication.Limits{JournalFileBytes: 24 << 10, CheckpointBytes: 48 << 10},
	}
}

// broker is a cluster of one on a simulated disk.
type broker struct {
	*cluster.Member
	t    *testing.T
	ctx  context.Context
	stop func() error
}

func tryStart(t *testing.T, fsys *crashfs.FS, config cluster.Config) (*broker, error) {
	var err error
	if config.Folder, err = storage.OpenFolder(fsys, dataPath, config.Logger); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	member, err := cluster.Open(ctx, config)
	if err != nil {
		cancel()
		return nil, errors.Join(err, config.Folder.Close())
	}
	return &broker{member, t, ctx, func() error {
		defer cancel()
		return errors.Join(member.Close(), config.Folder.Close())
	}}, nil
}

func start(t *testing.T, fsys *crashfs.FS, config cluster.Config) *broker {
	t.Helper()
	b, err := tryStart(t, fsys, config)
	check(t, err)
	return b
}

func (b *broker) close() {
	b.t.Helper()
	check(b.t, b.stop())
}

func (b *broker) create(name string, partitions int32, configs settings.Values) {
	b.t.Helper()
	check(b.t, b.Update(b.ctx, func(draft *metadata.Draft) error {
		_, err := draft.CreateTopic(metadata.TopicSpec{Name: name, Partitions: partitions, Configs: configs})
		return err
	}))
}

func (b *broker) delete(name string) {
	b.t.Helper()
	check(b.t, b.Update(b.ctx, func(draft *metadata.Draft) error { return draft.DeleteTopic(name) }))
}

func (b *broker) lead(name string, index int) cluster.Replica {
	b.t.Helper()
	topic := b.Image().Topic(name)
	if topic == nil {
		b.t.Fatalf("topic %s is missing", name)
	}
	replica, err := b.Lead(b.ctx, topic, int32(index))
	check(b.t, err)
	return replica
}

func (b *broker) write(replica cluster.Replica, batch protocol.Batch) partition.Result {
	return b.Append(b.ctx, []cluster.Write{{Replica: replica, Batch: batch}}).Wait(b.ctx)[0]
}

func (b *broker) read(replica cluster.Replica) []protocol.Batch {
	b.t.Helper()
	var batches []protocol.Batch
	for offset, end := replica.Bounds(); offset < end; offset = batches[len(batches)-1].LastOffset() + 1 {
		found, err := replica.Read(offset, 3000, true)
		check(b.t, err)
		data, err := found.AppendTo(nil)
		found.Release()
		check(b.t, err)
		if len(data) == 0 {
			b.t.Fatalf("nothing at offset %d, before the end at %d", offset, end)
		}
		batches = append(batches, batchtest.Split(data)...)
	}
	return batches
}
