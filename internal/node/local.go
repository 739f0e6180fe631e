package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// MaxLocalBrokers keeps the default HTTP ports below the default Kafka port.
const MaxLocalBrokers = 9

// readLocalCluster comes after the listeners and HTTP, whose ports it counts up from.
func (c *Config) readLocalCluster(in *inputs) error {
	size, err := strconv.Atoi(in.localCluster.value)
	if err != nil || size < 1 || size > MaxLocalBrokers {
		return in.localCluster.wrongf("%.30q is not a number of brokers from 1 to %d", in.localCluster.value, MaxLocalBrokers)
	}
	for _, own := range []input{in.settings["node.id"], in.peerListen, in.peerAdvertise, in.peers, in.join} {
		if own.rank == fromOwnFlag || own.rank == fromOwnVariable {
			return in.localCluster.wrongf("a local cluster chooses its own node ids and peer ports; remove %s", own.source)
		}
	}
	for _, name := range []string{"broker.id", "controller.quorum.bootstrap.servers", "controller.quorum.voters", "node.id"} {
		if setting := in.settings[name]; setting.given() {
			c.warn(setting, "setting does not apply to a local cluster and is ignored")
			delete(c.static, name)
		}
	}
	for _, at := range c.addresses() {
		if int(at.port)+size-1 > math.MaxUint16 {
			return in.localCluster.wrongf("there are not %d ports from %d up", size, at.port)
		}
	}
	c.localBrokers = size
	return nil
}

// addresses are those that clients and probes use.
func (c *Config) addresses() []*address {
	var all []*address
	for i := range c.listeners {
		all = append(all, &c.listeners[i].bind, &c.listeners[i].advertised)
	}
	if c.http != nil {
		all = append(all, c.http)
	}
	return all
}

// localBroker returns the configuration of one broker of a local cluster, but for its peers.
func (c *Config) localBroker(id int32) *Config {
	own := *c
	own.nodeID, own.dataDir, own.listeners = id, c.localFolder(int(id)), slices.Clone(c.listeners)
	own.peer = &listener{peerListener, address{host: loopback}, address{host: loopback}, "--peer-listen"}
	if c.http != nil {
		own.http = new(*c.http)
	}
	for _, at := range own.addresses() {
		if at.port != 0 {
			at.port += uint16(id - 1)
		}
	}
	return &own
}

func (c *Config) localFolder(id int) string {
	return filepath.Join(c.dataDir, fmt.Sprintf("node-%d", id))
}

// LocalCluster is several brokers in this process, with ids from 1.
type LocalCluster struct {
	configs []*Config
	addrs   []string
	logger  *slog.Logger
	closed  atomic.Bool

	mu    sync.Mutex
	nodes []*Node // nil where stopped
}

// StartLocalCluster returns once every broker serves clients. config comes from Options.LocalCluster.
func StartLocalCluster(ctx context.Context, config *Config, logger *slog.Logger) (*LocalCluster, error) {
	config.logWarnings(logger)
	if _, err := os.Stat(config.localFolder(config.localBrokers + 1)); err == nil {
		return nil, fmt.Errorf("the data folder %s holds more than %d brokers; start them all, or choose another folder", config.dataDir, config.localBrokers)
	}
	c := &LocalCluster{nodes: make([]*Node, config.localBrokers)}
	c.logger = slog.New(mutable{logger.Handler(), &c.closed})
	bound, peers := map[int32]*ports{}, map[int32]address{}
	for id := int32(1); int(id) <= config.localBrokers; id++ {
		own := config.localBroker(id)
		p, err := bindPorts(own)
		if err != nil {
			closeAll(bound)
			return nil, err
		}
		// A broker that is started again takes the ports that it had.
		for i, client := range p.clients {
			own.listeners[i] = client.listener
		}
		own.peer, own.peers = &p.peer.listener, peers
		bound[id], peers[id] = p, p.peer.advertised
		c.configs, c.addrs = append(c.configs, own), append(c.addrs, p.clients[0].advertised.String())
	}
	if err := c.startOn(ctx, bound); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func closeAll(bound map[int32]*ports) {
	for _, p := range bound {
		p.close()
	}
}

// startOn starts brokers together, since none is ready without a majority.
func (c *LocalCluster) startOn(ctx context.Context, bound map[int32]*ports) error {
	starting, ctx := errgroup.WithContext(ctx)
	for id, p := range bound {
		starting.Go(func() (err error) {
			if c.nodes[id-1], err = startOn(ctx, p, c.configs[id-1], c.logger.With("broker", id)); err != nil {
				return fmt.Errorf("broker %d: %w", id, err)
			}
			return nil
		})
	}
	return starting.Wait()
}

// Addrs returns the address that each broker advertises, in the order of their ids.
func (c *LocalCluster) Addrs() []string { return slices.Clone(c.addrs) }

func (c *LocalCluster) check(ids []int32) error {
	if c.closed.Load() {
		return errors.New("the cluster is closed")
	}
	for _, id := range ids {
		if id < 1 || int(id) > len(c.nodes) {
			return fmt.Errorf("there is no broker %d: the ids are 1 to %d", id, len(c.nodes))
		}
	}
	return nil
}

// StartBrokers starts those of the brokers that are stopped, and returns once they serve clients.
func (c *LocalCluster) StartBrokers(ctx context.Context, ids []int32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.check(ids); err != nil {
		return err
	}
	bound := map[int32]*ports{}
	for _, id := range ids {
		if c.nodes[id-1] != nil || bound[id] != nil {
			continue
		}
		p, err := bindPorts(c.configs[id-1])
		if err != nil {
			closeAll(bound)
			return err
		}
		bound[id] = p
	}
	return c.startOn(ctx, bound)
}

// StopBrokers stops those of the brokers that run, one after another.
func (c *LocalCluster) StopBrokers(ids []int32) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.check(ids); err != nil {
		return err
	}
	for _, id := range ids {
		if n := c.nodes[id-1]; n != nil {
			err, c.nodes[id-1] = errors.Join(err, n.Close()), nil
		}
	}
	return err
}

// Close stops all the brokers at once, and reports failures that stopped any earlier.
func (c *LocalCluster) Close() error {
	c.closed.Store(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	failures := make([]error, len(c.nodes))
	var stopping sync.WaitGroup
	for i, n := range c.nodes {
		if n != nil {
			n.noSuccessors.Store(true)
			stopping.Go(func() { failures[i] = n.Close() })
		}
	}
	stopping.Wait()
	return errors.Join(failures...)
}

// runLocalCluster goes on without a broker that is decommissioned, but not without one that fails.
func runLocalCluster(ctx context.Context, config *Config, logger *slog.Logger) error {
	c, err := StartLocalCluster(ctx, config, logger)
	if err != nil {
		return err
	}
	logger.Info("cluster ready", "bootstrap", strings.Join(c.addrs, ","))
	config.announceReady(logger)
	running, ctx := errgroup.WithContext(ctx)
	for _, n := range c.nodes {
		running.Go(func() error {
			select {
			case <-ctx.Done():
				return nil
			case <-n.stopping:
				return n.Close()
			}
		})
	}
	_ = running.Wait() // Close reports it
	return c.Close()
}

// mutable drops the warnings of brokers that lose each other because all are stopping.
type mutable struct {
	slog.Handler
	muted *atomic.Bool
}

func (h mutable) Enabled(ctx context.Context, level slog.Level) bool {
	return (level > slog.LevelWarn || !h.muted.Load()) && h.Handler.Enabled(ctx, level)
}

func (h mutable) WithAttrs(attrs []slog.Attr) slog.Handler {
	return mutable{h.Handler.WithAttrs(attrs), h.muted}
}
