package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	startTimeout = 3 * time.Minute // a JVM on a busy machine
	stopTimeout  = time.Minute
	readyPoll    = 5 * time.Millisecond
)

// Options describes a broker to start. The zero value is a default broker.
type Options struct {
	Binary   string            // in place of the one from Binary
	DataDir  string            // a temporary folder when empty
	Settings map[string]string // under Kafka's names
	Args     []string          // more flags for `broker serve`, or for Kafka's JVM
	Env      []string          // more variables, as KEY=value

	// Listeners gives the protocol of each listener, by name, to open beside the PLAINTEXT one.
	Listeners map[string]string

	// Customize, in a cluster of ours, is called once for each broker before its first start, when it
	// has its ID and addresses. It may change that broker's Settings, Args and Env, and start proxies
	// and put their addresses in AdvertisedAddr and AdvertisedPeerAddr.
	Customize func(*Broker, *Options)
}

// Broker is a broker process, ours or Apache Kafka. The methods that start or
// end one broker must not be called concurrently.
type Broker struct {
	ID       int32
	Addr     string // the Kafka listener
	PeerAddr string // empty outside a cluster
	HTTPAddr string // empty for Apache Kafka
	DataDir  string

	Listeners map[string]string // the addresses of Options.Listeners

	// What clients and other brokers are told, when that is not Addr and PeerAddr.
	AdvertisedAddr, AdvertisedPeerAddr string

	Process // whose folder also holds the data, unless the caller chose one

	ready func(context.Context) error
}

// newBroker reserves what both kinds of broker need. Preparing, launching and
// waiting are separate steps because the members of a cluster must know each
// other's addresses, and become ready only together.
func newBroker(options Options) (*Broker, error) {
	workDir, err := TempDir("broker")
	if err != nil {
		return nil, err
	}
	b := &Broker{ID: 1, DataDir: options.DataDir, Process: Process{workDir: workDir}}
	if b.DataDir == "" {
		b.DataDir = filepath.Join(workDir, "data")
	}
	b.Addr, err = FreeAddr()
	return b, err
}

// environment keeps the developer's own broker settings from a broker under test.
func environment(more []string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "SILLAGE_") || strings.HasPrefix(variable, "KAFKA_") ||
			strings.HasPrefix(variable, "CLUSTER_ID=")
	}), more...)
}

func (b *Broker) start() error {
	if err := b.Launch(); err != nil {
		return err
	}
	return b.AwaitReady()
}

// AwaitReady returns once a launched broker serves clients. If it ends first, the error has its log.
func (b *Broker) AwaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		err := b.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-b.exited:
			return fmt.Errorf("the broker ended before it was ready (%v):\n%s", b.cmd.ProcessState, b.Log())
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("the broker was not ready after %v: %w\n%s", startTimeout, err, b.Log()), b.Kill())
		case <-time.After(readyPoll):
		}
	}
}

// Ready asks the broker once whether it serves clients. Unlike the methods that start or end it, it may be called at any time.
func (b *Broker) Ready(ctx context.Context) error { return b.ready(ctx) }

// Wipe kills the broker and removes its data folder.
func (b *Broker) Wipe() error { return errors.Join(b.Kill(), os.RemoveAll(b.DataDir)) }

// AddArgs gives our broker more flags from its next start on. Of a repeated flag the last counts.
func (b *Broker) AddArgs(args ...string) { b.argv = append(b.argv, args...) }

// Restart starts the broker again on the same ports and data, and returns when
// it is ready. A running broker is stopped first.
func (b *Broker) Restart() error {
	if b.Running() {
		if err := b.Stop(); err != nil {
			return err
		}
	}
	return b.start()
}

// Close kills the broker and removes its log and its temporary data folder. A
// folder given in Options stays.
func (b *Broker) Close() error {
	return errors.Join(b.Kill(), os.RemoveAll(b.workDir))
}
