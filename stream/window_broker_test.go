package stream_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/stream"
)

func TestABoundedJobFindsThousandsOfSessionsInShuffledRecords(t *testing.T) {
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	broker := embedded.StartForTest(t, embedded.WithSetting("group.initial.rebalance.delay.ms", "0"))
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()),
		kgo.ConsumeTopics("sessions"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(err)
	defer client.Close()
	for _, topic := range []string{"ticks", "sessions"} {
		_, err := kadm.NewClient(client).CreateTopic(ctx, 2, 1, nil, topic)
		must(err)
	}
	random, kind := rand.New(rand.NewPCG(1, 2)), tickKinds["sessions until"]
	var events []tick
	var records []*kgo.Record
	for id := range 5000 {
		e := tick{ID: id, Key: []string{"a", "b"}[id%2], Millis: 1 + random.Int64N(25_000), Closes: random.IntN(8) == 0}
		value, err := json.Marshal(e)
		must(err)
		events, records = append(events, e), append(records, &kgo.Record{Topic: "ticks", Value: value})
	}
	must(client.ProduceSync(ctx, records...).FirstErr())

	p := stream.New("sessions")
	ticks := stream.From(p, "ticks", stream.JSON[tick](), stream.EventTime(func(e tick) time.Time { return time.UnixMilli(e.Millis) }, 0))
	stream.Aggregate(stream.KeyBy(ticks, "by-key", tick.key), "ids", kind.window(), tickIDs).To("sessions", stream.JSON[tickPane]())
	// Small commits send most of the sessions to disk and back.
	must(p.Run(ctx, stream.Brokers(broker.Addr()), stream.Bounded(), stream.MaxInFlight(64<<10), stream.CommitInterval(10*time.Millisecond),
		stream.Logger(slog.New(slog.DiscardHandler))))

	for want := kind.batch(events); len(want) > 0; {
		fetches := client.PollFetches(ctx)
		must(fetches.Err())
		for record := range fetches.RecordsAll() {
			var pane tickPane
			must(json.Unmarshal(record.Value, &pane))
			if span := tickSpanOf(pane); !reflect.DeepEqual(pane.Value, want[span]) {
				t.Fatalf("%v has %v, want %v", span, pane.Value, want[span])
			}
			delete(want, tickSpanOf(pane))
		}
	}
}
