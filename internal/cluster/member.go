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
	"fmt"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/settings"
	"github.com/sillage-io/sillage/log"
	"github.com/sillage-io/sillage/replication"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/storage"
)

const metadataShard replication.ShardID = 0

const defaultOpenFiles = 2048

// Config is what a Member runs with.
type Config struct {
	// Folder stays the caller's to close, after the Member.
	Folder *storage.Folder
	NodeID int32
	// ClusterID is empty to accept the stored one, or to make one.
	ClusterID string
	Rack      string
	Endpoints []metadata.Endpoint
	// PeerListener takes other brokers' connections, and is closed with the Member. It is nil on a broker that stays alone.
	PeerListener net.Listener
	// PeerSecurity, unless nil, secures every connection with another broker.
	PeerSecurity peer.Security
	// PeerAddress is where the others reach PeerListener.
	PeerAddress string
	// Peers are the peer addresses of the brokers that found the cluster together. One that is not among them joins through them.
	Peers map[int32]string
	// Join lists the peer addresses of brokers whose cluster this one joins.
	Join []string
	// Settings are the static broker settings.
	Settings settings.Values
	Logger   *slog.Logger
	Limits   replication.Limits
	// OnSync, if set, hears how long each write of a journal took.
	OnSync func(time.Duration)
	// OpenFiles bounds the open segment and index files; 0 takes the default.
	OpenFiles int
	// MaxVersion, unless 0, lets a test stand in for a release that supports another cluster version.
	MaxVersion int16
}

// Member is one running broker.
type Member struct {
	config   Config
	identity *identityStore
	self     peer.Identity
	network  *peer.Network // nil without a peer port
	host     *replication.Host
	files    *log.Files
	metadata *metadata.Machine
	tenders  sync.Map // of *tender, by the ids of the shards that hold partitions

	founding, recovering bool

	changed     replication.Signal
	resolved    atomic.Pointer[resolvedSettings]
	updating    chan struct{} // held by one Update at a time
	producerIDs producerIDBlock
	moveRate    *rate.Limiter
	cleaning    chan struct{} // held by one shard's cleaner at a time
	cleanRate   *rate.Limiter
	scrubber    scrubber
	healer      healer

	refusedWrites atomic.Int64

	failOnce sync.Once
	failure  error
	failed   chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Open recovers the broker from its data folder, founds or joins its cluster if it has none, and
// returns once it is registered and serves its partitions. ctx bounds only the wait.
func Open(ctx context.Context, config Config) (*Member, error) {
	m, err := newMember(config)
	if err != nil {
		return nil, err
	}
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(cmp.Or(m.Err(), err), m.Close())
	}
	return m, nil
}

func newMember(config Config) (*Member, error) {
	static := settings.Resolve(config.Settings, nil, nil)
	config.Limits = cmp.Or(config.Limits, replication.Limits{CheckpointBytes: static.JournalCheckpointBytes, TrailingBytes: static.JournalRetentionBytes})
	config.Folder.Disk.SetReserve(static.DiskReserveBytes)
	m := &Member{
		config: config, files: log.NewFiles(config.Folder.FS, cmp.Or(config.OpenFiles, defaultOpenFiles)),
		updating: make(chan struct{}, 1), failed: make(chan struct{}), moveRate: rate.NewLimiter(0, replication.MaxReadBytes),
		cleaning: make(chan struct{}, 1), cleanRate: rate.NewLimiter(rate.Inf, log.CleaningChunkBytes),
	}
	m.files.LimitPageCache(static.LogPageCacheBytes)
	var err error
	if m.identity, err = openIdentity(config); err != nil {
		return nil, err
	}
	m.scrubber.member = m
	if err := m.healer.open(m); err != nil {
		return nil, err
	}
	if stored := m.identity.get(); config.PeerListener != nil {
		if m.network, err = peer.Listen(config.PeerListener, config.PeerSecurity, config.PeerAddress, stored.Identity, stored.Membership, config.Folder.Table("peer")); err != nil {
			return nil, err
		}
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m, nil
}

func (m *Member) start(ctx context.Context) error {
	if err := m.enter(ctx); err != nil {
		return err
	}
	if err := m.startMetadata(); err != nil {
		return err
	}
	if err := m.resumeAfterLoss(); err != nil {
		return err
	}
	// A write that waits for space must not outlast an abandoned start.
	watching, stopWatching := context.WithCancel(m.ctx)
	keepWatching := context.AfterFunc(ctx, stopWatching)
	m.running.Go(func() { m.watchDisk(watching) })
	m.running.Go(m.watchDatabase)
	if m.network != nil {
		m.handlePeers()
	}
	m.startTender(m.metadataShard())
	m.running.Go(m.reconcile)
	if err := m.register(ctx); err != nil {
		return err
	}
	if err := m.becomeReady(ctx); err != nil {
		return err
	}
	if !keepWatching() {
		return ctx.Err()
	}
	m.running.Go(m.govern)
	m.running.Go(m.enforceRetention)
	m.running.Go(m.expireProducers)
	m.running.Go(m.scrubber.run)
	m.running.Go(m.healer.run)
	if m.network != nil {
		m.running.Go(m.watchMembership)
		m.running.Go(m.clearAside)
	}
	return nil
}

func (m *Member) startMetadata() error {
	stored := m.identity.get()
	m.self = stored.Identity
	m.host = replication.NewHost(replication.Config{
		Folder: m.config.Folder, Self: m.self, Network: m.network, Limits: m.config.Limits, Logger: m.config.Logger,
		Changed: &m.changed, OnRefusal: m.refused, OnFailure: m.failStorage, OnSync: m.config.OnSync,
	})
	_, err := m.host.Start(metadataShard, stored.Founders, func(_ string, table storage.Table) replication.Machine {
		m.metadata = metadata.NewMachine(table, m.changed.Fire)
		return m.metadata
	})
	return err
}

func (m *Member) metadataShard() *replication.Shard { return m.host.Shard(metadataShard) }

func (m *Member) standing() replication.Standing {
	own, _ := m.host.Standing(m.self)
	return own
}

// Close checkpoints and stops the broker's shards. Call HandOver first, for the clients' sake.
func (m *Member) Close() (err error) {
	m.cancel()
	m.running.Wait()
	if m.network != nil {
		// The peers notice at once, and need not wait for the last checkpoints.
		m.network.Close()
	}
	if m.host != nil {
		err = m.host.Close()
	}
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

func (m *Member) failStorage(err error) {
	m.fail(fmt.Errorf("the storage in %s failed: %w", m.config.Folder.Path, err))
}

// Failed is closed when the broker must stop: its storage has failed, or it no longer belongs to its cluster. Err says why.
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

// awaitBriefly is await, except that running out of time is no error.
func (m *Member) awaitBriefly(ctx context.Context, limit time.Duration, done func() bool) error {
	brief, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if err := m.await(brief, done); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return ctx.Err()
}

// retry repeats attempt until it succeeds: at every change, and after a pause.
func (m *Member) retry(ctx context.Context, attempt func() error) error {
	for succeeded := false; !succeeded; {
		if err := m.awaitBriefly(ctx, reconcileRetry, func() bool {
			succeeded = attempt() == nil
			return succeeded
		}); err != nil {
			return err
		}
	}
	return nil
}
