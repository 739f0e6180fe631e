package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
)

func connect(t *testing.T, broker *embedded.Broker, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(broker.Addr()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestBrokersAreSeparateAndIgnoreTheEnvironment(t *testing.T) {
	t.Setenv("KAFKA_NUM_PARTITIONS", "9")
	for want, broker := range map[int32]*embedded.Broker{
		1: embedded.StartForTest(t),
		3: embedded.StartForTest(t, embedded.WithSetting("num.partitions", "3")),
	} {
		created, err := kadm.NewClient(connect(t, broker)).CreateTopic(t.Context(), -1, -1, nil, "same-name")
		if err != nil || created.NumPartitions != want {
			t.Errorf("got %d partitions, want %d: %v", created.NumPartitions, want, err)
		}
	}
}

func TestDataOutlivesTheBrokerInAGivenFolder(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	folder := embedded.WithDataDir(t.TempDir())
	first := embedded.StartForTest(t, folder)
	producer := connect(t, first, kgo.AllowAutoTopicCreation(), kgo.DefaultProduceTopic("kept"))
	if err := producer.ProduceSync(ctx, kgo.StringRecord("before")).FirstErr(); err != nil {
		t.Fatal(err)
	}
	if _, err := embedded.Start(ctx, folder); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second broker in the folder: %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}

	second := embedded.StartForTest(t, folder)
	records := connect(t, second, kgo.ConsumeTopics("kept"), kgo.ConsumerGroup("readers")).PollFetches(ctx).Records()
	if len(records) != 1 || string(records[0].Value) != "before" {
		t.Errorf("read %v", records)
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = taken.Close() }()
	for want, option := range map[string]embedded.Option{
		"address already in use": embedded.WithListen(taken.Addr().String()),
		"num.partitions":         embedded.WithSetting("num.partitions", "0"),
	} {
		if _, err := embedded.Start(t.Context(), option); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := embedded.Start(ended); !errors.Is(err, context.Canceled) {
		t.Errorf("with an ended context: %v", err)
	}
	if err := embedded.StartForTest(t).Close(); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestBrokerOutlivesTheContextOfItsStart(t *testing.T) {
	var log bytes.Buffer
	ctx, cancel := context.WithCancel(t.Context())
	broker, err := embedded.Start(ctx, embedded.WithSetting("num.partition", "2"), embedded.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	_, err = kadm.NewClient(connect(t, broker)).CreateTopic(t.Context(), 1, 1, nil, "later")
	if err := errors.Join(err, broker.Close()); err != nil {
		t.Error(err)
	}
	if !strings.Contains(log.String(), "did you mean num.partitions?") {
		t.Errorf("the log is %s", &log)
	}
}
