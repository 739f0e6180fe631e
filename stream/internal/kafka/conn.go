// Package kafka is how a pipeline's worker talks to a cluster: topics, offsets, reading and transactions.
// It is not offered to other programs.
package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Partition is one of a topic.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
}

func (p Partition) String() string { return fmt.Sprintf("topic %s, partition %d", p.Topic, p.Index) }

// Compare orders partitions by topic, then by number.
func (p Partition) Compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// ByTopic groups partitions as requests do.
func ByTopic(partitions []Partition) map[string][]int32 {
	topics := map[string][]int32{}
	for _, p := range partitions {
		topics[p.Topic] = append(topics[p.Topic], p.Index)
	}
	return topics
}

// Conn is a client for single requests, and the options from which readers and writers are made.
type Conn struct {
	Client  *kgo.Client
	Admin   *kadm.Client
	options []kgo.Opt
}

// Dial connects, and fails at once if no broker answers. Conn.Client has clientID, unless that is empty.
func Dial(ctx context.Context, options []kgo.Opt, clientID string) (*Conn, error) {
	c := &Conn{options: slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(), // there is no default address
		kgo.ClientID("sillage-stream"),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.RetryBackoffFn(Backoff),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableClientMetrics(),
	}, options)}
	probe, err := kgo.NewClient(c.options...)
	if err != nil {
		return nil, fmt.Errorf("the options Brokers and ClientOptions: %w", err)
	}
	err = probe.Ping(ctx)
	probe.Close()
	if err != nil {
		return nil, fmt.Errorf("connecting to the brokers: %w", err)
	}
	// The login works, so from now on a closed connection means that a broker was killed.
	c.options = append(c.options, kgo.AlwaysRetryEOF())
	own := []kgo.Opt{kgo.ProducerLinger(0)}
	if clientID != "" {
		own = append(own, kgo.ClientID(clientID))
	}
	if c.Client, err = c.newClient(own...); err != nil {
		return nil, err
	}
	c.Admin = kadm.NewClient(c.Client)
	return c, nil
}

func (c *Conn) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(slices.Concat(c.options, options)...)
}

// Close leaves the Conn's readers and writers open.
func (c *Conn) Close() { c.Client.Close() }

// Backoff is how long to wait after some failures in a row: from 20 ms to about a second.
func Backoff(failures int) time.Duration {
	wait := 20 * time.Millisecond << min(max(failures-1, 0), 6)
	return wait - rand.N(wait/4)
}

// Sleep waits, and returns ctx's error if that ends first.
func Sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
