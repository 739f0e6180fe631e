// Package demo fills a broker with an invented shop, as an ordinary client: orders, their schema, a group that reads
// them and a windowed job. It is not offered to other programs.
package demo

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/sillage-io/sillage/internal/schema/serde"
	"github.com/sillage-io/sillage/internal/sql/session"
	"github.com/sillage-io/sillage/internal/sql/syntax"
)

const (
	ordersTopic, ordersPartitions = "orders", 3
	// history is how far back the first orders are dated, so that charts and windows have something to show at once.
	history = 15 * time.Minute
	// retention keeps a demo that is left running from filling the disk.
	retention = "21600000"
)

//go:embed order.avsc
var orderSchema string

//go:embed job.sql
var jobScript string

// Shop is a demo that has been set up.
type Shop struct {
	options []kgo.Opt
	client  *kgo.Client
	orders  *orders
}

// Open stores the shop's history and starts its job. The caller must Run the shop.
func Open(ctx context.Context, broker, registryURL string) (*Shop, error) {
	s := &Shop{options: []kgo.Opt{kgo.SeedBrokers(broker), kgo.ClientID("sillage-demo")}}
	registry, err := sr.NewClient(sr.URLs(registryURL))
	if err != nil {
		return nil, err
	}
	if s.client, err = kgo.NewClient(s.options...); err != nil {
		return nil, err
	}
	if err := s.setUp(ctx, serde.New(registry)); err != nil {
		s.client.Close()
		return nil, fmt.Errorf("set up the demo: %w", err)
	}
	return s, nil
}

func (s *Shop) setUp(ctx context.Context, registry *serde.Registry) error {
	configs := map[string]*string{"retention.ms": new(retention), "segment.ms": new(retention)}
	if _, err := kadm.NewClient(s.client).CreateTopic(ctx, ordersPartitions, 1, configs, ordersTopic); err != nil {
		return err
	}
	id, _, err := registry.Register(ctx, ordersTopic+"-value", sr.Schema{Schema: orderSchema})
	if err != nil {
		return err
	}
	schema, err := registry.ByID(ctx, id)
	if err != nil {
		return err
	}
	s.orders = &orders{schema: schema, next: time.Now().Add(-history)}
	if err := s.produce(ctx); err != nil {
		return err
	}
	statements, err := syntax.Script(jobScript)
	sql := session.New(s.client, s.options, func() (*serde.Registry, error) { return registry, nil })
	for i := 0; i < len(statements) && err == nil; i++ {
		err = sql.Run(ctx, statements[i], silence{})
	}
	return err
}

func (s *Shop) produce(ctx context.Context) error {
	records, err := s.orders.until(time.Now())
	if err != nil {
		return err
	}
	return s.client.ProduceSync(ctx, records...).FirstErr()
}

// Run has orders come, and a group read them, until ctx ends.
func (s *Shop) Run(ctx context.Context) error {
	defer s.client.Close()
	billing, err := kgo.NewClient(append(s.options, kgo.ConsumerGroup("billing"), kgo.ConsumeTopics(ordersTopic))...)
	if err != nil {
		return err
	}
	defer billing.Close()
	go func() {
		for !billing.PollFetches(context.Background()).IsClientClosed() {
			// Reading is all that the group does.
		}
	}()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if err := s.produce(ctx); err != nil && ctx.Err() == nil {
			return fmt.Errorf("produce the demo's orders: %w", err)
		}
	}
}

type silence struct{}

func (silence) Rows(session.Batch) error { return nil }
func (silence) Text(string) error        { return nil }
func (silence) Note(string)              {}
