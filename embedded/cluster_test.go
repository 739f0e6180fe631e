package embedded_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
	"github.com/sillage-io/sillage/internal/expect"
)

var must = expect.NoError

func connectToAll(t *testing.T, cluster *embedded.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(10*time.Millisecond), kgo.AlwaysRetryEOF())...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func TestAClusterKeepsItsRecordsThroughEveryKindOfRestart(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	folder := embedded.WithDataDir(t.TempDir())
	cluster := embedded.StartClusterForTest(t, 3, folder)
	producer := connectToAll(t, cluster, kgo.DefaultProduceTopic("kept"))
	created, err := kadm.NewClient(producer).CreateTopic(ctx, 1, -1, nil, "kept")
	if err != nil || created.ReplicationFactor != 3 {
		t.Fatalf("created %+v: %v", created, err)
	}

	for id := int32(1); id <= 3; id++ {
		must(t, cluster.StopBrokers(id))
		must(t, producer.ProduceSync(ctx, kgo.StringRecord(fmt.Sprint("without ", id))).FirstErr())
		must(t, cluster.StartBrokers(ctx, id))
	}
	must(t, cluster.StopBrokers(1, 2, 3))
	must(t, cluster.StartBrokers(ctx, 2, 3))
	must(t, producer.ProduceSync(ctx, kgo.StringRecord("with two back")).FirstErr())
	must(t, cluster.Close())

	consumer := connectToAll(t, embedded.StartClusterForTest(t, 3, folder), kgo.ConsumeTopics("kept"))
	var values []string
	for len(values) < 4 && ctx.Err() == nil {
		consumer.PollFetches(ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
	}
	if got, want := strings.Join(values, ", "), "without 1, without 2, without 3, with two back"; got != want {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestAClusterRefusesWhatItCannotDo(t *testing.T) {
	cluster := embedded.StartClusterForTest(t, 1)
	_, noBrokers := embedded.StartCluster(t.Context(), 0)
	noSuchBroker := cluster.StopBrokers(2)
	must(t, cluster.Close())
	for want, err := range map[string]error{
		"from 1 to 9 brokers, not 0": noBrokers,
		"there is no broker 2":       noSuchBroker,
		"the cluster is closed":      cluster.StartBrokers(t.Context(), 1),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
