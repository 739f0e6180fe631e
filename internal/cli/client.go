package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/inspect"
)

const (
	defaultBrokers = "127.0.0.1:9092"
	defaultTimeout = 15 * time.Second
	minTimeout     = time.Second
	maxTimeout     = 15 * time.Minute
)

var errInterrupted = errors.New("interrupted")

// clientFlags are the flags that every client command takes.
type clientFlags struct {
	format  string
	timeout time.Duration
}

// addClientFlags gives the flags to cmd and to the commands under it.
func addClientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{format: "text"}
	flags := cmd.PersistentFlags()
	addAccessFlags(flags)
	flags.String("profile", "", "take the brokers and the login from the saved profile `NAME`")
	flags.Var(oneOf(&f.format, "text", "json"), "format", "output format")
	flags.DurationVar(&f.timeout, "timeout", defaultTimeout, "how long to wait for an answer from a broker")
	return f
}

// client is a command's connection to the cluster, and its output.
type client struct {
	*printer
	inspect.Client
	options []kgo.Opt
	// registry returns a client of the schema registry, for commands that have addRegistryFlag. It sends no request.
	registry func() (*sr.Client, error)
	// seesEveryTopic is set once a survey has been checked for that.
	seesEveryTopic bool
}

// run connects and calls command. Commands check their usage first, so that a
// mistake is reported whether or not a broker is up.
func (f *clientFlags) run(cmd *cobra.Command, command func(context.Context, *client) error) error {
	cluster, err := resolveAccess(cmd)
	if err != nil {
		return err
	}
	options, err := f.options(cluster)
	if err != nil {
		return err
	}
	mechanisms, err := cluster.mechanisms(cmd)
	if err != nil {
		return err
	}
	c := &client{printer: newPrinter(cmd, f.format == "json"), options: options}
	c.Client = inspect.Client{Timeout: f.timeout, TimeoutName: "--timeout", Remark: c.remark}
	c.registry = sync.OnceValues(func() (*sr.Client, error) { return cluster.registryClient(cmd, f.timeout) })
	ctx := cmd.Context()
	if err = c.connect(ctx, cluster, mechanisms); err == nil {
		defer c.Kafka.Close()
		c.Use(c.Kafka)
		err = c.checkAdvertised(ctx)
	}
	if err == nil {
		err = command(ctx, c)
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	return err
}

func checkBrokers(addresses []string) error {
	if len(addresses) == 0 {
		return usageErrorf("-b is empty; give HOST:PORT")
	}
	for _, address := range addresses {
		_, port, err := net.SplitHostPort(address)
		if number, _ := strconv.ParseUint(port, 10, 32); err != nil || number == 0 || number > 65535 {
			return usageErrorf("-b %q is not HOST:PORT, such as %s", address, defaultBrokers)
		}
	}
	return nil
}

func (f *clientFlags) checkTimeout() error {
	if f.timeout < minTimeout || f.timeout > maxTimeout {
		return usageErrorf("--timeout must be between %v and %v", minTimeout, maxTimeout)
	}
	return nil
}

func (f *clientFlags) options(cluster access) ([]kgo.Opt, error) {
	if err := checkBrokers(cluster.brokers()); err != nil {
		return nil, err
	}
	if err := f.checkTimeout(); err != nil {
		return nil, err
	}
	// A third each, so that a silent broker leaves time to try the next.
	dialer, err := cluster.dialer(f.timeout / 3)
	if err != nil {
		return nil, err
	}
	return []kgo.Opt{
		dialer,
		kgo.SeedBrokers(cluster.brokers()...),
		kgo.ClientID("sillage-cli"),
		kgo.DisableClientMetrics(),
		kgo.RequestTimeoutOverhead(f.timeout),
		kgo.RetryTimeout(f.timeout),
		kgo.RequestRetries(int(f.timeout / inspect.RetryInterval)),
		kgo.RetryBackoffFn(func(fails int) time.Duration { return min(time.Duration(fails)*inspect.RetryInterval, time.Second) }),
		kgo.MetadataMinAge(inspect.RetryInterval),
		// connect finds a missing login or TLS. After it, a connection that closes unanswered means a broker that is down.
		kgo.AlwaysRetryEOF(),
	}, nil
}

// dial makes another connection to the same cluster, for producing or consuming.
func (c *client) dial(extra ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(extra, c.options...)...)
}

// connect tries each address once, and each mechanism until the broker has one. Ordinary requests
// retry until the timeout, which is right in a failover and tiresome after a typing mistake.
func (c *client) connect(ctx context.Context, cluster access, mechanisms []sasl.Mechanism) (err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	for common := slices.Clip(c.options); ; {
		if len(mechanisms) > 0 {
			c.options, mechanisms = append(common, kgo.SASL(mechanisms[0])), mechanisms[1:]
		}
		if c.Kafka, err = c.dial(); err != nil {
			return err
		}
		if err = c.Kafka.Ping(ctx); err == nil {
			return nil
		}
		c.Kafka.Close()
		if len(mechanisms) == 0 || !errors.Is(err, kerr.UnsupportedSaslMechanism) {
			return cmp.Or(cluster.loginFailure(err), fmt.Errorf("cannot reach a broker at %s: %w; check that one is running there, or give its address with -b",
				strings.Join(cluster.brokers(), ", "), c.connectionCause(err)))
		}
	}
}

func (c *client) checkAdvertised(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	metadata, err := c.Admin.BrokerMetadata(ctx)
	if err != nil {
		return fmt.Errorf("list the cluster's brokers: %w", c.connectionCause(err))
	}
	for _, broker := range metadata.Brokers {
		if _, err = c.Kafka.Broker(int(broker.NodeID)).Request(ctx, kmsg.NewPtrApiVersionsRequest()); err == nil {
			return nil
		}
		address := net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))
		err = fmt.Errorf("the broker answers, but sends clients on to %s, which cannot be reached: %w; correct its --advertise or advertised.listeners", address, c.connectionCause(err))
	}
	return err
}

// connectionCause cuts a network error down to what the user can act on.
func (c *client) connectionCause(err error) error {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup
	}
	if network, ok := errors.AsType[net.Error](err); ok && network.Timeout() {
		return fmt.Errorf("no answer in time (--timeout is %v)", c.Timeout)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return errors.New("the connection was closed, as by a port that wants TLS (--tls) or a login (--username), has no TLS, or does not speak Kafka's protocol")
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}
