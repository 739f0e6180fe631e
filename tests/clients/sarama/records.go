package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"github.com/IBM/sarama"
)

func idempotentConfig() *sarama.Config {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Producer.Idempotent = true
	config.Producer.RequiredAcks = sarama.WaitForAll // Idempotence demands this and the next.
	config.Net.MaxOpenRequests = 1
	return config
}

func produce(brokers []string, req request) (reply, error) {
	config := idempotentConfig()
	config.Producer.Compression = req.Codec
	producer, err := sarama.NewSyncProducer(brokers, config)
	if err != nil {
		return nil, err
	}

	var messages []*sarama.ProducerMessage
	for _, r := range req.Records {
		message := &sarama.ProducerMessage{
			Topic: req.Topic, Key: encode(r.Key), Value: encode(r.Value), Timestamp: time.UnixMilli(r.Timestamp),
		}
		for _, h := range r.Headers {
			message.Headers = append(message.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: []byte(h.Value)})
		}
		messages = append(messages, message)
	}
	if err := errors.Join(producer.SendMessages(messages), producer.Close()); err != nil {
		return nil, err
	}

	var acks []reply
	for _, message := range messages {
		acks = append(acks, reply{"partition": message.Partition, "offset": message.Offset})
	}
	return reply{"acks": acks}, nil
}

func consume(brokers []string, req request) (reply, error) {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if level := req.Configs["isolation.level"]; level != nil && *level == "read_committed" {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	group, err := sarama.NewConsumerGroup(brokers, req.Group, config)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	// Consume returns at each rebalance, and leaves it to the application to outlast a broker's restart.
	for ctx.Err() == nil {
		if err := group.Consume(ctx, req.Topics, reporter{}); err != nil {
			log.Print(err)
		}
	}
	return nil, group.Close()
}

// reporter emits a group member's assignments and records.
type reporter struct{}

func (reporter) Setup(session sarama.ConsumerGroupSession) error {
	assigned := []int32{}
	for _, partitions := range session.Claims() {
		assigned = append(assigned, partitions...)
	}
	emit(reply{"assigned": assigned})
	return nil
}

func (reporter) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (reporter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		r := record{
			Topic: message.Topic, Partition: message.Partition, Offset: message.Offset,
			Timestamp: message.Timestamp.UnixMilli(), Key: decode(message.Key), Value: decode(message.Value),
		}
		for _, h := range message.Headers {
			r.Headers = append(r.Headers, header{Key: string(h.Key), Value: string(h.Value)})
		}
		session.MarkMessage(message, "")
		emit(reply{"record": r})
	}
	return nil
}

func encode(text *string) sarama.Encoder {
	if text == nil {
		return nil
	}
	return sarama.StringEncoder(*text)
}

func decode(data []byte) *string {
	if data == nil {
		return nil
	}
	return new(string(data))
}
