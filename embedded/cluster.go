package embedded

import (
	"context"
	"fmt"
	"strconv"
	"testing"

	"github.com/sillage-io/sillage/internal/node"
)

// Cluster is several running brokers, with node ids from 1. Its methods are
// safe for concurrent use; those that stop and start brokers take turns.
type Cluster struct {
	brokers *node.LocalCluster
	close   func() error
}

// StartCluster starts from 1 to 9 brokers as one cluster, and returns once all
// serve clients. The options apply to each: WithDataDir holds a subfolder for
// each broker, and WithListen gives the first of consecutive ports.
func StartCluster(ctx context.Context, size int, options ...Option) (*Cluster, error) {
	if size < 1 || size > node.MaxLocalBrokers {
		return nil, fmt.Errorf("embedded: a cluster has from 1 to %d brokers, not %d", node.MaxLocalBrokers, size)
	}
	c := newConfig(options)
	c.node.LocalCluster = strconv.Itoa(size)
	brokers, stop, err := start(ctx, c, node.StartLocalCluster)
	if err != nil {
		return nil, err
	}
	return &Cluster{brokers, stop}, nil
}

// StartClusterForTest is to StartCluster what StartForTest is to Start.
func StartClusterForTest(t testing.TB, size int, options ...Option) *Cluster {
	t.Helper()
	cluster, err := StartCluster(t.Context(), size, loggingTo(t, options)...)
	closeAfter(t, cluster, err)
	return cluster
}

// Addrs returns each broker's HOST:PORT, that of node 1 first. They stay the
// same when a broker is stopped and started.
func (c *Cluster) Addrs() []string { return c.brokers.Addrs() }

// StopBrokers stops brokers as SIGTERM would: each hands over its leadership
// first. Their data stays. One that is already stopped is passed over.
func (c *Cluster) StopBrokers(ids ...int32) error { return wrap(c.brokers.StopBrokers(ids)) }

// StartBrokers starts stopped brokers again, and returns once they serve
// clients. That takes a majority, so name together as many as make one.
func (c *Cluster) StartBrokers(ctx context.Context, ids ...int32) error {
	return wrap(c.brokers.StartBrokers(ctx, ids))
}

// Close stops every broker, and is otherwise like Broker.Close.
func (c *Cluster) Close() error { return c.close() }
