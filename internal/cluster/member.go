// Package cluster is a broker's part in its cluster. It keeps the metadata,
// runs the shards that the metadata gives this broker, and offers their
// partitions to the request handlers. A single broker is a cluster of one.
//
// Its errors carry Kafka's codes. It is not offered to other programs.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const (
	metadataShard    replication.ShardID = 0
	defaultOpenFiles                     = 2048
)

// Config is what a Member runs with.
type Config struct {
	// Folder stays the caller's to close, after the Member.
	Folder *storage.Folder
	NodeID int32
	// ClusterID is empty to accept the stored one, or to make one.
	ClusterID string
	Rack      string
	Endpoints []metadata.Endpoint
	// Settings are the static broker settings.
	Settings settings.Values
	Logger   *slog.Logger
	Limits   replication.Limits
	// OpenFiles bounds the open segment and index files; 0 takes the default.
	OpenFiles int
}

// Member is one running broker.
type Member struct {
	config   Config
	self     peer.Identity
	host     *replication.Host
	files    *log.Files
	metadata *metadata.Machine

	changed  replication.Signal
	resolved atomic.Pointer[resolvedSettings]
	// settled is the latest revision that this broker's shards have followed.
	settled     atomic.Uint64
	updating    chan struct{} // held by one Update at a time
	producerIDs producerIDBlock

	failOnce sync.Once
	failure  error
	failed   chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Open recovers the broker from its data folder, and returns once it is registered and serves its partitions.
// ctx bounds only the wait.
func Open(ctx context.Context, config Config) (*Member, error) {
	m := &Member{
		config: config, files: log.NewFiles(config.Folder.FS, cmp.Or(config.OpenFiles, defaultOpenFiles)),
		updating: make(chan struct{}, 1), failed: make(chan struct{}),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	stored, err := loadIdentity(config)
	if err != nil {
		return nil, err
	}
	m.self = stored.Identity
	m.host = replication.NewHost(replication.Config{
		Folder: config.Folder, Self: m.self, Limits: config.Limits, Logger: config.Logger,
		OnChange: m.changed.Fire, OnFailure: m.fail,
	})
	_, err = m.host.Start(metadataShard, []peer.Identity{m.self}, func(_ string, table storage.Table) replication.Machine {
		m.metadata = metadata.NewMachine(table, m.changed.Fire)
		return m.metadata
	})
	if err == nil {
		m.running.Go(m.reconcile)
		err = m.register(ctx, stored.ClusterID)
	}
	if err != nil {
		return nil, errors.Join(cmp.Or(m.Err(), err), m.Close())
	}
	m.running.Go(m.enforceRetention)
	m.running.Go(m.expireProducers)
	return m, nil
}

// Close checkpoints and stops the broker's shards.
func (m *Member) Close() error {
	m.cancel()
	m.running.Wait()
	err := m.host.Close()
	m.files.Close()
	return err
}

func (m *Member) fail(err error) {
	m.failOnce.Do(func() {
		m.failure = err
		close(m.failed)
	})
	m.changed.Fire()
}

// Failed is closed when the broker's storage has failed, and it must stop. Err says why.
func (m *Member) Failed() <-chan struct{} { return m.failed }

// Err is nil until Failed is closed.
func (m *Member) Err() error {
	select {
	case <-m.failed:
		return m.failure
	default:
		return nil
	}
}

// ID is this broker's node id.
func (m *Member) ID() int32 { return m.self.Node }

// Folder is this broker's data folder.
func (m *Member) Folder() *storage.Folder { return m.config.Folder }

// Image returns the latest metadata that this broker has. Another may have a later one: see Sync.
func (m *Member) Image() *metadata.Image { return m.metadata.Image() }

// Changed returns a channel that is closed at the next change to the metadata, to a
// leader, or to the partitions that are open here. Take it before looking at them.
func (m *Member) Changed() <-chan struct{} { return m.changed.Next() }

type resolvedSettings struct {
	revision uint64
	all, own settings.Values
	broker   *settings.Broker
}

// Settings returns this broker's settings, the dynamic ones included.
func (m *Member) Settings() *settings.Broker {
	image, known := m.Image(), m.resolved.Load()
	if known != nil && known.revision == image.Revision {
		return known.broker
	}
	next := &resolvedSettings{revision: image.Revision, all: image.BrokerConfigs[metadata.AllBrokers], own: image.BrokerConfigs[m.ID()]}
	if known != nil && maps.Equal(known.all, next.all) && maps.Equal(known.own, next.own) {
		next.broker = known.broker
	} else {
		next.broker = settings.Resolve(m.config.Settings, next.all, next.own)
	}
	m.resolved.Store(next)
	return next.broker
}

var errClosed = errors.New("the broker is stopping")

// await returns once done holds, looking again at every change.
func (m *Member) await(ctx context.Context, done func() bool) error {
	for {
		changed := m.Changed()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-m.failed:
			return m.failure
		case <-m.ctx.Done():
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
