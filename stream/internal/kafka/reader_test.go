package kafka

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
)

func TestAReaderPassesGapsButNeverRecords(t *testing.T) {
	ctx, partition := t.Context(), Partition{Topic: "t"}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	conn, err := Dial(ctx, []kgo.Opt{kgo.SeedBrokers(embedded.StartForTest(t).Addr())}, "")
	must(err)
	defer conn.Close()
	_, err = conn.Create(ctx, partition.Topic, 1, nil)
	must(err)
	producer, err := conn.newClient(kgo.TransactionalID("p"))
	must(err)
	defer producer.Close()
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		must(producer.BeginTransaction())
		must(producer.ProduceSync(ctx, &kgo.Record{Topic: partition.Topic}).FirstErr())
		must(producer.EndTransaction(ctx, outcome))
	}
	_, err = conn.Scan(ctx, partition, 0, func(*kgo.Record) error { return nil }) // waits for the last marker
	must(err)

	reader, err := conn.Read(map[Partition]int64{partition: 100}, 1<<20)
	must(err)
	defer reader.Close()
	if atRecord, atGap := reader.skipGap(ctx, partition, 0), reader.skipGap(ctx, partition, 1); atRecord != 0 || atGap != 4 {
		t.Errorf("skipped from 0 to %d and from 1 to %d, want 0 and 4", atRecord, atGap)
	}
	for update := range reader.Updates {
		if errors.Is(update.Err, kerr.OffsetOutOfRange) {
			return
		}
		for _, batch := range update.Batches {
			if len(batch.Records) > 0 {
				t.Fatal("the reader went to another offset")
			}
		}
	}
}
