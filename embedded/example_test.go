package embedded_test

import (
	"context"
	"fmt"
	"log"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/embedded"
)

func Example() {
	ctx := context.Background()
	broker, err := embedded.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = broker.Close() }()

	client, err := kgo.NewClient(
		kgo.SeedBrokers(broker.Addr()),
		kgo.AllowAutoTopicCreation(),
		kgo.DefaultProduceTopic("greetings"),
		kgo.ConsumeTopics("greetings"),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	if err := client.ProduceSync(ctx, kgo.StringRecord("hello")).FirstErr(); err != nil {
		log.Fatal(err)
	}
	for _, record := range client.PollFetches(ctx).Records() {
		fmt.Println(record.Offset, string(record.Value))
	}
	// Output: 0 hello
}
