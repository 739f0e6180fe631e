// Package embedded runs a real Sillage broker, or a cluster, inside a Go program
// or test, with no Docker and no other process.
//
//	broker := embedded.StartForTest(t)
//	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()))
//
// It is the code that `broker serve` runs, but it reads neither flags nor the
// environment, and opens no HTTP port.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"testing"

	"github.com/sillage-io/sillage/internal/node"
)

// Broker is a running broker. Its methods are safe for concurrent use.
type Broker struct {
	addr  string
	close func() error
}

// Start starts a broker and returns once it serves clients. With no options it
// takes a free loopback port and a temporary data folder. The context limits
// the start only; the broker runs until Close.
func Start(ctx context.Context, options ...Option) (*Broker, error) {
	running, stop, err := start(ctx, newConfig(options), node.Start)
	if err != nil {
		return nil, err
	}
	return &Broker{running.Addr(), stop}, nil
}

// start also returns the function that stops what it started and removes a temporary folder.
func start[Running io.Closer](
	ctx context.Context, c *config, run func(context.Context, *node.Config, *slog.Logger) (Running, error),
) (running Running, stop func() error, _ error) {
	removeData := func() error { return nil }
	if c.node.DataDir == "" {
		folder, err := os.MkdirTemp("", "sillage-")
		if err != nil {
			return running, nil, wrap(err)
		}
		c.node.DataDir, removeData = folder, func() error { return os.RemoveAll(folder) }
	}
	resolved, err := node.Configure(c.node, nil)
	if err == nil {
		running, err = run(ctx, resolved, c.logger)
	}
	if err != nil {
		return running, nil, errors.Join(wrap(err), removeData())
	}
	return running, sync.OnceValue(func() error { return errors.Join(running.Close(), removeData()) }), nil
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("embedded: %w", err)
}

// StartForTest is Start for a test or benchmark. It fails the test if the
// broker does not start, sends warnings to the test's log, and closes the
// broker when the test ends.
func StartForTest(t testing.TB, options ...Option) *Broker {
	t.Helper()
	broker, err := Start(t.Context(), loggingTo(t, options)...)
	closeAfter(t, broker, err)
	return broker
}

func loggingTo(t testing.TB, options []Option) []Option {
	return append([]Option{WithLogger(warningsTo(t.Output()))}, options...)
}

func closeAfter(t testing.TB, started io.Closer, startErr error) {
	t.Helper()
	if startErr != nil {
		t.Fatal(startErr)
	}
	t.Cleanup(func() {
		if err := started.Close(); err != nil {
			t.Error(wrap(err))
		}
	})
}

// Addr returns the HOST:PORT that Kafka clients connect to.
func (b *Broker) Addr() string { return b.addr }

// Close stops the broker and removes its data folder, unless that came from
// WithDataDir. It also reports a storage failure that stopped the broker
// earlier. Later calls return the same result.
func (b *Broker) Close() error { return b.close() }

// An Option changes how a broker starts. Later options win.
type Option func(*config)

// WithDataDir keeps the data in the given folder, which outlives the broker.
func WithDataDir(path string) Option { return func(c *config) { c.node.DataDir = path } }

// WithListen listens on the given HOST:PORT instead of a free loopback port.
func WithListen(address string) Option { return func(c *config) { c.node.Listen = address } }

// WithSetting gives a broker setting under Kafka's name, such as
// "num.partitions". For the data folder and the listener, use their own options.
func WithSetting(name, value string) Option {
	return func(c *config) { c.node.Set = append(c.node.Set, name+"="+value) }
}

// WithBootstrapUser makes a super user with a password, for a listener that asks for one:
//
//	embedded.WithSetting("listeners", "SASL_PLAINTEXT://:0"), embedded.WithBootstrapUser("admin", password)
func WithBootstrapUser(name, password string) Option {
	return func(c *config) { c.node.BootstrapUser, c.node.BootstrapPassword = name, password }
}

// WithLogger receives the broker's log. Without it, warnings and errors go to
// standard error.
func WithLogger(logger *slog.Logger) Option { return func(c *config) { c.logger = logger } }

type config struct {
	node   node.Options
	logger *slog.Logger
}

func newConfig(options []Option) *config {
	c := &config{node: node.Options{HTTP: node.HTTPOff}}
	// Kafka's three seconds would be spent by every test that joins a group.
	WithSetting("group.initial.rebalance.delay.ms", "0")(c)
	// Half of the reserve is held in a file, and a temporary folder may be in memory.
	WithSetting("disk.reserve.bytes", "16777216")(c)
	for _, option := range options {
		option(c)
	}
	if c.node.Listen == "" {
		c.node.Listen = "127.0.0.1:0"
	}
	if c.logger == nil {
		c.logger = warningsTo(os.Stderr)
	}
	return c
}

func warningsTo(output io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(output, &slog.HandlerOptions{Level: slog.LevelWarn}))
}
