package stream_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/stream"
)

func TestAJobJoinsATableThatWasPartitionedOtherwise(t *testing.T) {
	t.Parallel()
	const keys = 300
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	broker := embedded.StartForTest(t, embedded.WithSetting("group.initial.rebalance.delay.ms", "0"))
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumeTopics("out"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	must(err)
	defer client.Close()
	for topic, partitions := range map[string]int32{"left": 2, "right": 3, "out": 1} {
		_, err := kadm.NewClient(client).CreateTopic(ctx, partitions, 1, nil, topic)
		must(err)
	}
	var records []*kgo.Record
	want := map[string]bool{}
	for n := range keys {
		key := strconv.Itoa(n)
		last := arrival{side: 1, item: item{Key: key, N: 2, At: 2}, gone: n%10 == 0}
		for _, a := range []arrival{{item: item{Key: key, At: 1}}, {side: 1, item: item{Key: key, N: 1, At: 1}}, last} {
			record := a.tableRecord()
			record.Partition, record.Timestamp = int32(n%(2+a.side)), time.Time{}
			records = append(records, record)
		}
		if last.gone {
			want[key+"0@1 -"] = true
		} else {
			want[fmt.Sprintf("%s0@1 %s2@2", key, key)] = true
		}
	}
	must(client.ProduceSync(ctx, records...).FirstErr())

	p := stream.New("joins")
	table := itemTable(p, "right", stream.Parallelism(2))
	writePairs(stream.JoinTable(itemsOf(p, "left", stream.Parallelism(2)), table, "join", stream.LeftJoin))
	job, err := p.Start(ctx, stream.Brokers(broker.Addr()), stream.CommitInterval(10*time.Millisecond), stream.Logger(slog.New(slog.DiscardHandler)))
	must(err)
	defer func() {
		cancel()
		must(job.Wait())
	}()
	for len(want) > 0 {
		fetches := client.PollFetches(ctx)
		must(fetches.Err())
		for record := range fetches.RecordsAll() {
			if !want[string(record.Value)] {
				t.Fatalf("%q is wrong, or came twice", record.Value)
			}
			delete(want, string(record.Value))
		}
	}
	for n := range keys {
		got, found, err := table.Lookup(ctx, job, strconv.Itoa(n))
		if must(err); found != (n%10 != 0) || found && got != (item{Key: strconv.Itoa(n), N: 2, At: 2}) {
			t.Fatalf("key %d is %v, %t", n, got, found)
		}
	}
}
