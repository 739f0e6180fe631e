package groups

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/tests/harness"
)

const (
	topic    = "orders"
	patience = 2 * time.Minute // for a whole test
)

// site is a broker with one topic of two partitions, and an admin client.
type site struct {
	*harness.Broker
	t     *testing.T
	ctx   context.Context
	admin *kadm.Client
}

func newSite(t *testing.T, more ...map[string]string) *site {
	t.Parallel()
	settings := map[string]string{
		"group.consumer.assignment.interval.ms": "0",
		"group.initial.rebalance.delay.ms":      "0",
		"group.min.session.timeout.ms":          "500",
		"log.cleaner.backoff.ms":                "100",
		"offsets.retention.check.interval.ms":   "100",
	}
	for _, extra := range more {
		maps.Copy(settings, extra)
	}
	broker, err := harness.Start(harness.Options{Settings: settings})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	s := &site{Broker: broker, t: t, ctx: ctx}
	t.Cleanup(func() {
		cancel()
		if t.Failed() {
			t.Log(broker.Log())
		}
		s.check(broker.Close())
	})
	s.admin = kadm.NewClient(s.client())
	s.createTopic(topic)
	return s
}

// eachWayDown runs a test once with a clean stop and once with kill -9.
func eachWayDown(t *testing.T, test func(s *site, restart func())) {
	for name, down := range map[string]func(*harness.Broker) error{"stop": (*harness.Broker).Stop, "kill": (*harness.Broker).Kill} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			test(s, func() {
				s.check(down(s.Broker))
				s.restart()
			})
		})
	}
}

// restart replaces the admin client too, whose connections have gone.
func (s *site) restart() {
	s.t.Helper()
	s.check(s.Restart())
	s.admin = kadm.NewClient(s.client())
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) client(options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(s.Addr),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.WithContext(s.ctx),
		kgo.AlwaysRetryEOF(), // Or a kill before a connection's first answer is taken for a missing login.
	}, options...)...)
	s.check(err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *site) createTopic(name string) {
	s.t.Helper()
	_, err := s.admin.CreateTopic(s.ctx, 2, 1, nil, name)
	s.check(err)
}

func (s *site) commit(group, topic string, partition int32, offset int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, Partition: partition, At: offset, LeaderEpoch: -1})
	s.check(s.admin.CommitAllOffsets(s.ctx, group, offsets))
}

func (s *site) offsets(group string) string {
	s.t.Helper()
	fetched, err := s.admin.FetchOffsets(s.ctx, group)
	s.check(err)
	var offsets []string
	for _, o := range fetched.Sorted() {
		offsets = append(offsets, fmt.Sprintf("%s/%d=%d", o.Topic, o.Partition, o.At))
	}
	return fmt.Sprint(offsets)
}

func (s *site) groups() string {
	s.t.Helper()
	listed, err := s.admin.ListGroups(s.ctx)
	s.check(err)
	var groups []string
	for _, g := range listed.Sorted() {
		groups = append(groups, g.Group+":"+g.State)
	}
	return fmt.Sprint(groups)
}

func (s *site) expect(got, want any) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("got %v, want %v", got, want)
	}
}

func (s *site) await(get func() string, want string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience / 2); get() != want; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("got %s, want %s", get(), want)
		}
	}
}

// ask sends a request on a new connection, so that it never meets one from before a restart.
func ask[R kmsg.Response](s *site, req kmsg.Request, options ...kgo.Opt) R {
	s.t.Helper()
	resp, err := s.client(options...).Request(s.ctx, req)
	s.check(err)
	return resp.(R)
}
