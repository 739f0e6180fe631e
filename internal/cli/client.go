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
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sr"
)

const (
	defaultBrokers = "127.0.0.1:9092"
	defaultTimeout = 15 * time.Second
	minTimeout     = time.Second
	maxTimeout     = 15 * time.Minute
	retryInterval  = 50 * time.Millisecond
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
	kafka   *kgo.Client
	admin   *kadm.Client
	options []kgo.Opt
	timeout time.Duration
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
	c := &client{printer: newPrinter(cmd, f.format == "json"), options: options, timeout: f.timeout}
	c.registry = sync.OnceValues(func() (*sr.Client, error) { return cluster.registryClient(cmd, f.timeout) })
	ctx := cmd.Context()
	if err = c.connect(ctx, cluster, mechanisms); err == nil {
		defer c.kafka.Close()
		c.admin = kadm.NewClient(c.kafka)
		c.admin.SetTimeoutMillis(int32(f.timeout.Milliseconds()))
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
		kgo.RequestRetries(int(f.timeout / retryInterval)),
		kgo.RetryBackoffFn(func(fails int) time.Duration { return min(time.Duration(fails)*retryInterval, time.Second) }),
		kgo.MetadataMinAge(retryInterval),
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
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	for common := slices.Clip(c.options); ; {
		if len(mechanisms) > 0 {
			c.options, mechanisms = append(common, kgo.SASL(mechanisms[0])), mechanisms[1:]
		}
		if c.kafka, err = c.dial(); err != nil {
			return err
		}
		if err = c.kafka.Ping(ctx); err == nil {
			return nil
		}
		c.kafka.Close()
		if len(mechanisms) == 0 || !errors.Is(err, kerr.UnsupportedSaslMechanism) {
			return cmp.Or(cluster.loginFailure(err), fmt.Errorf("cannot reach a broker at %s: %w; check that one is running there, or give its address with -b",
				strings.Join(cluster.brokers(), ", "), c.connectionCause(err)))
		}
	}
}

func (c *client) checkAdvertised(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	metadata, err := c.admin.BrokerMetadata(ctx)
	if err != nil {
		return fmt.Errorf("list the cluster's brokers: %w", c.connectionCause(err))
	}
	for _, broker := range metadata.Brokers {
		if _, err = c.kafka.Broker(int(broker.NodeID)).Request(ctx, kmsg.NewPtrApiVersionsRequest()); err == nil {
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
		return fmt.Errorf("no answer in time (--timeout is %v)", c.timeout)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return errors.New("the connection was closed, as by a port that wants TLS (--tls) or a login (--username), has no TLS, or does not speak Kafka's protocol")
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// await calls ready until it returns true or an error, or the timeout passes.
func (c *client) await(ctx context.Context, what string, ready func() (bool, error)) error {
	deadline := time.Now().Add(c.timeout)
	for {
		if done, err := ready(); done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up waiting for %s (--timeout is %v)", what, c.timeout)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retryInterval):
		}
	}
}

// retry repeats a request while the broker's error is one that passes, such as a
// coordinator that is still loading. The client leaves some of those to its caller.
func retry[T any](ctx context.Context, c *client, request func() (T, error)) (answer T, err error) {
	gaveUp := c.await(ctx, "an answer", func() (bool, error) {
		answer, err = request()
		cause := err
		if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
			cause = shards.Errs[0].Err
		}
		return !kerr.IsRetriable(cause), nil
	})
	if errors.Is(gaveUp, context.Canceled) {
		return answer, gaveUp
	}
	return answer, err
}

// refusal words a broker's error with the broker's own message if it sent one.
func refusal(err error, message string) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return err
	}
	if isDenial(code) {
		return denial{code, message}
	}
	if message == "" {
		message = code.Description
	}
	return fmt.Errorf("%s (%s)", strings.TrimSuffix(message, "."), code.Message)
}

// brokerError is refusal for a code and a message as a response has them. The code stays in its chain.
func brokerError(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil {
		return nil
	}
	if message == nil {
		message = new("")
	}
	return wordedError{refusal(err, *message), err}
}

type wordedError struct {
	error
	code error
}

func (e wordedError) Unwrap() error { return e.code }
