package txn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

// Records are in Kafka's format. A key starts with the record's type, a value with its version.
const (
	keyType      = 0
	valueVersion = 1
	// lastEpochTag holds what Kafka keeps only in memory, so that a retry also works after a
	// takeover. Kafka's readers skip a tag that they do not know.
	lastEpochTag = 10_000
)

// errNewerFormat marks a record of a type, version or state that this release does not know.
var errNewerFormat = errors.New("written in a newer format than this release reads")

// Replay applies one record. A record that it refuses changes nothing.
func (c *Coordinator) Replay(record protocol.Record) error {
	var key kmsg.TxnMetadataKey
	if err := readVersioned(&key, record.Key, keyType); err != nil {
		return fmt.Errorf("key of a transaction record: %w", err)
	}
	id := key.TransactionalID
	if record.Value == nil {
		delete(c.transactions, id)
		delete(c.ongoing, id)
		return nil
	}
	t, err := decode(id, record.Value)
	if err != nil {
		return fmt.Errorf("value of a transaction record: %w", err)
	}
	c.transactions[id] = t
	if t.state == kmsg.TransactionStateOngoing {
		c.ongoing[id] = true
	} else {
		delete(c.ongoing, id)
	}
	return nil
}

func readVersioned(into interface{ ReadFrom(src []byte) error }, src []byte, newest uint16) error {
	if len(src) < 2 {
		return errors.New("it has no version")
	}
	if version := binary.BigEndian.Uint16(src); version > newest {
		return fmt.Errorf("version %d: %w", version, errNewerFormat)
	}
	return into.ReadFrom(src)
}

func decode(id string, encoded []byte) (transaction, error) {
	var value kmsg.TxnMetadataValue
	if err := readVersioned(&value, encoded, valueVersion); err != nil {
		return transaction{}, err
	}
	if value.State < kmsg.TransactionStateEmpty || value.State > kmsg.TransactionStateCompleteAbort {
		return transaction{}, fmt.Errorf("state %d: %w", value.State, errNewerFormat)
	}
	t := transaction{
		id: id, producer: Producer{value.ProducerID, value.ProducerEpoch}, lastEpoch: noEpoch,
		previousID: value.PreviousProducerID, nextID: value.NextProducerID,
		state: value.State, protocol: Protocol(value.ClientTransactionVersion),
		timeoutMs: value.TimeoutMillis, startedMs: value.StartTimestamp, updatedMs: value.LastUpdateTimestamp,
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		if tag == lastEpochTag && len(field) == 2 {
			t.lastEpoch = int16(binary.BigEndian.Uint16(field))
		}
	})
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			t.partitions = append(t.partitions, Partition{topic.Topic, index})
		}
	}
	t.partitions = asSet(t.partitions)
	return t, nil
}

func asSet(partitions []Partition) []Partition {
	slices.SortFunc(partitions, comparePartitions)
	return slices.Compact(partitions)
}

func recordKey(id string) []byte {
	key := kmsg.TxnMetadataKey{Version: keyType, TransactionalID: id}
	return key.AppendTo(nil)
}

func (t transaction) encode() []byte {
	value := kmsg.TxnMetadataValue{
		Version: valueVersion, ProducerID: t.producer.ID, ProducerEpoch: t.producer.Epoch,
		PreviousProducerID: t.previousID, NextProducerID: t.nextID, NextProducerEpoch: noEpoch,
		State: t.state, ClientTransactionVersion: int16(t.protocol), Topics: t.topics(),
		TimeoutMillis: t.timeoutMs, StartTimestamp: t.startedMs, LastUpdateTimestamp: t.updatedMs,
	}
	if t.state == kmsg.TransactionStateEmpty {
		value.Topics = nil
	}
	if t.lastEpoch != noEpoch {
		value.UnknownTags.Set(lastEpochTag, binary.BigEndian.AppendUint16(nil, uint16(t.lastEpoch)))
	}
	return value.AppendTo(nil)
}

func (t transaction) topics() []kmsg.TxnMetadataValueTopic {
	topics := []kmsg.TxnMetadataValueTopic{}
	for i, p := range t.partitions {
		if i == 0 || p.Topic != t.partitions[i-1].Topic {
			topics = append(topics, kmsg.TxnMetadataValueTopic{Topic: p.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p.Index)
	}
	return topics
}
