package harness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Cluster is several broker processes. Its methods must not be called concurrently.
type Cluster struct {
	Brokers []*Broker // node n is at n-1

	options Options
}

// StartCluster founds a cluster of ours with --peers, and returns when every broker is ready.
// Options.DataDir must be empty.
func StartCluster(size int, options Options) (*Cluster, error) {
	c, err := NewCluster(size, options)
	if err != nil {
		return nil, err
	}
	return c.started()
}

// NewCluster is StartCluster, but launches no broker.
func NewCluster(size int, options Options) (*Cluster, error) {
	c := &Cluster{options: options}
	var peers []string
	for range size {
		b, err := c.prepare()
		if err != nil {
			return nil, err
		}
		peers = append(peers, fmt.Sprintf("%d@%s", b.ID, b.peerAddress()))
	}
	for _, b := range c.Brokers {
		b.AddArgs("--peers", strings.Join(peers, ","))
	}
	return c, nil
}

func (c *Cluster) started() (*Cluster, error) {
	if err := c.Start(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Add starts a broker with the next id, which joins through the running ones, and returns when it is ready.
func (c *Cluster) Add() (*Broker, error) {
	var seeds []string
	for _, b := range c.running() {
		seeds = append(seeds, b.peerAddress())
	}
	b, err := c.prepare()
	if err != nil {
		return nil, err
	}
	b.AddArgs("--join", strings.Join(seeds, ","))
	return b, b.start()
}

func (c *Cluster) prepare() (*Broker, error) {
	options := c.options
	options.Settings = map[string]string{}
	maps.Copy(options.Settings, c.options.Settings)
	options.Args, options.Env = slices.Clone(options.Args), slices.Clone(options.Env)
	b, err := newSillage(options)
	if err != nil {
		return nil, err
	}
	if b.PeerAddr, err = FreeAddr(); err != nil {
		return nil, err
	}
	b.ID = int32(len(c.Brokers) + 1)
	if options.Customize != nil {
		options.Customize(b, &options)
	}
	b.AddArgs("--node-id", fmt.Sprint(b.ID), "--advertise", b.clientAddress(), "--peer-listen", b.PeerAddr, "--peer-advertise", b.peerAddress())
	b.configure(options)
	c.Brokers = append(c.Brokers, b)
	return b, nil
}

func (b *Broker) clientAddress() string { return cmp.Or(b.AdvertisedAddr, b.Addr) }
func (b *Broker) peerAddress() string   { return cmp.Or(b.AdvertisedPeerAddr, b.PeerAddr) }

// StartTogether launches those brokers that are not running, and only then waits for all: none is ready without a majority.
func StartTogether(brokers ...*Broker) error {
	for _, b := range brokers {
		if b.Running() {
			continue
		}
		if err := b.Launch(); err != nil {
			return err
		}
	}
	for _, b := range brokers {
		if err := b.AwaitReady(); err != nil {
			return fmt.Errorf("node %d: %w", b.ID, err)
		}
	}
	return nil
}

// Start is StartTogether for every broker.
func (c *Cluster) Start() error { return StartTogether(c.Brokers...) }

// Broker returns the broker with a node id.
func (c *Cluster) Broker(id int32) *Broker { return c.Brokers[id-1] }

// Addrs returns the addresses that the brokers advertise to clients.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, b := range c.Brokers {
		addrs = append(addrs, b.clientAddress())
	}
	return addrs
}

// Log returns all that the brokers have printed, one after another.
func (c *Cluster) Log() string {
	var log strings.Builder
	for _, b := range c.Brokers {
		fmt.Fprintf(&log, "--- node %d\n%s", b.ID, b.Log())
	}
	return log.String()
}

// Close closes every broker.
func (c *Cluster) Close() error {
	var err error
	for _, b := range c.Brokers {
		err = errors.Join(err, b.Close())
	}
	return err
}

func (c *Cluster) running() []*Broker {
	return slices.DeleteFunc(slices.Clone(c.Brokers), func(b *Broker) bool { return !b.Running() })
}
