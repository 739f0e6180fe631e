package console

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/internal/inspect"
	"github.com/sillage-io/sillage/internal/schema/serde"
)

type produceRequest struct {
	Topic     string  `json:"topic"`
	Partition *int32  `json:"partition"`
	Key       *string `json:"key"`
	Value     *string `json:"value"`
	Headers   []struct {
		Key   string `json:"key"`
		Value string `json:"value"`
	} `json:"headers"`
	// Encode takes the value as JSON, and encodes it with the latest schema of the topic's values.
	Encode bool `json:"encode"`
}

func (v *visit) produce(ctx context.Context) (any, error) {
	var request produceRequest
	if err := readJSON(v.request, &request); err != nil {
		return nil, err
	}
	record, err := v.recordOf(ctx, request)
	if err != nil {
		return nil, err
	}
	// The broker judges the record's size, by the topic's own limit.
	options := []kgo.Opt{kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(2 * maxBodyBytes), kgo.RecordDeliveryTimeout(askTimeout)}
	if request.Partition != nil {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	producer, err := v.dial(options...)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	defer context.AfterFunc(ctx, producer.Close)() // A record in flight outlasts its context.
	if err := producer.ProduceSync(ctx, record).FirstErr(); err != nil {
		return nil, fmt.Errorf("cannot write to topic %q: %w", request.Topic, inspect.Refusal(err, ""))
	}
	return map[string]int64{"partition": int64(record.Partition), "offset": record.Offset}, nil
}

func (v *visit) recordOf(ctx context.Context, request produceRequest) (*kgo.Record, error) {
	topic, err := v.Topic(ctx, request.Topic)
	if err != nil {
		return nil, err
	}
	record := &kgo.Record{Topic: topic.Topic, Key: bytesOf(request.Key), Value: bytesOf(request.Value)}
	if request.Partition != nil {
		record.Partition = *request.Partition
		if err := checkPartition(topic, record.Partition); err != nil {
			return nil, err
		}
	}
	for _, header := range request.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: header.Key, Value: []byte(header.Value)})
	}
	if request.Encode && record.Value != nil {
		record.Value, err = v.encode(ctx, topic.Topic+"-value", record.Value)
	}
	return record, err
}

func (v *visit) encode(ctx context.Context, subject string, document []byte) ([]byte, error) {
	registry, err := v.registry()
	if err != nil {
		return nil, err
	}
	schema, err := registry.BySubject(ctx, subject, serde.Latest)
	if err != nil {
		return nil, err
	}
	encoded, err := schema.AppendRecord(nil, document)
	if err != nil {
		return nil, fmt.Errorf("the value does not fit schema %d: %w", schema.ID, err)
	}
	return encoded, nil
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}
