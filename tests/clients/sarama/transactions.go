package main

import (
	"errors"
	"strconv"

	"github.com/IBM/sarama"
)

func transact(brokers []string, req request) (reply, error) {
	config := idempotentConfig()
	config.Producer.Transaction.ID = req.Group
	config.Producer.Partitioner = sarama.NewManualPartitioner
	producer, err := sarama.NewSyncProducer(brokers, config)
	if err != nil {
		return nil, err
	}
	for number, commit := range req.Commits {
		var messages []*sarama.ProducerMessage
		for partition := range req.Partitions {
			messages = append(messages, &sarama.ProducerMessage{Topic: req.Topic, Partition: partition, Value: sarama.StringEncoder(strconv.Itoa(number))})
		}
		offsets := map[string][]*sarama.PartitionOffsetMetadata{req.Topic: {{Offset: int64(number), LeaderEpoch: -1}}}
		end := producer.AbortTxn
		if commit {
			end = producer.CommitTxn
		}
		if err := errors.Join(producer.BeginTxn(), producer.SendMessages(messages), producer.AddOffsetsToTxn(offsets, req.Group), end()); err != nil {
			return nil, err
		}
	}
	return nil, producer.Close()
}
