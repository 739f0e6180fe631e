package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These jobs send bare requests where a client for each group or producer would take more than the broker does.

const jobTopic = "job"

func groupName(n int) string { return fmt.Sprint("group-", n) }

// joinGroups leaves each group with a member and a committed offset.
func joinGroups(ctx context.Context, b *broker, count int) error {
	topic, err := b.admin.CreateTopic(ctx, 1, 1, nil, jobTopic)
	if err != nil {
		return err
	}
	return inParallel(ctx, count, func(ctx context.Context, n int) error {
		const longestSessionMs = 30 * 60 * 1000
		subscription := kmsg.ConsumerMemberMetadata{Topics: []string{jobTopic}}
		joined, err := (&kmsg.JoinGroupRequest{
			Group: groupName(n), InstanceID: new("only"), SessionTimeoutMillis: longestSessionMs, RebalanceTimeoutMillis: longestSessionMs,
			ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
		}).RequestWith(ctx, b.client)
		if err != nil {
			return err
		}
		synced, err := (&kmsg.SyncGroupRequest{
			Group: groupName(n), Generation: joined.Generation, MemberID: joined.MemberID, ProtocolType: joined.ProtocolType, Protocol: joined.Protocol,
		}).RequestWith(ctx, b.client)
		if err != nil {
			return err
		}
		committed, err := (&kmsg.OffsetCommitRequest{
			Group: groupName(n), Generation: joined.Generation, MemberID: joined.MemberID,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: jobTopic, TopicID: topic.ID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: int64(n)}}}},
		}).RequestWith(ctx, b.client)
		if err != nil {
			return err
		}
		return errors.Join(kerr.ErrorForCode(joined.ErrorCode), kerr.ErrorForCode(synced.ErrorCode), kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode))
	})
}

func verifyGroups(ctx context.Context, b *broker, count int) error {
	return inParallel(ctx, count, func(ctx context.Context, n int) error {
		offsets, err := b.admin.FetchOffsets(ctx, groupName(n))
		if offset, found := offsets.Lookup(jobTopic, 0); err == nil && (!found || offset.At != int64(n)) {
			return fmt.Errorf("%s committed offset %d, and has %v", groupName(n), n, offsets)
		}
		return err
	})
}

// writeAsProducers has each producer write to the same partition, whose state then holds them all.
func writeAsProducers(ctx context.Context, b *broker, count int) error {
	topic, err := b.admin.CreateTopic(ctx, 1, 1, nil, jobTopic)
	if err != nil {
		return err
	}
	return inParallel(ctx, count, func(ctx context.Context, _ int) error {
		producer, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, b.client)
		if err != nil {
			return err
		}
		produced, err := (&kmsg.ProduceRequest{Topics: []kmsg.ProduceRequestTopic{{
			Topic: jobTopic, TopicID: topic.ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: firstBatchOf(producer.ProducerID)}},
		}}}).RequestWith(ctx, b.client)
		if err != nil {
			return err
		}
		return errors.Join(kerr.ErrorForCode(producer.ErrorCode), kerr.ErrorForCode(produced.Topics[0].Partitions[0].ErrorCode))
	})
}

// firstBatchOf returns a batch of one empty record, at sequence 0.
func firstBatchOf(producerID int64) []byte {
	const lengthAt, checksumAt, emptyRecordBytes = 8, 17, 6
	nowMs := time.Now().UnixMilli()
	batch := (&kmsg.RecordBatch{
		Magic: 2, FirstTimestamp: nowMs, MaxTimestamp: nowMs, ProducerID: producerID,
		NumRecords: 1, Records: (&kmsg.Record{Length: emptyRecordBytes}).AppendTo(nil),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(batch[lengthAt:], uint32(len(batch[lengthAt+4:])))
	binary.BigEndian.PutUint32(batch[checksumAt:], crc32.Checksum(batch[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return batch
}

func verifyProducers(ctx context.Context, b *broker, count int) error {
	described, err := (&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: jobTopic, Partitions: []int32{0}}}}).RequestWith(ctx, b.client)
	if err != nil {
		return err
	}
	if partition := described.Topics[0].Partitions[0]; len(partition.ActiveProducers) != count {
		return fmt.Errorf("the partition knows %d producers, with the error code %d", len(partition.ActiveProducers), partition.ErrorCode)
	}
	return nil
}

const recordsPerMegabyte = 100

// storeMegabytes uses the smallest segments, so that the partition has as many as one of a thousand times the size.
func storeMegabytes(ctx context.Context, b *broker, count int) error {
	if err := b.createTopic(ctx, jobTopic, 1, "segment.bytes=1048576"); err != nil {
		return err
	}
	records := make([]*kgo.Record, recordsPerMegabyte)
	values := make([]byte, megabyte)
	for n := range count {
		for i := range records {
			value := values[i*megabyte/recordsPerMegabyte:][:megabyte/recordsPerMegabyte]
			binary.BigEndian.PutUint64(value, uint64(n*recordsPerMegabyte+i))
			records[i] = &kgo.Record{Topic: jobTopic, Value: value}
		}
		if err := b.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

func verifyMegabytes(ctx context.Context, b *broker, count int) error {
	return b.consume(ctx, count*recordsPerMegabyte, func(record *kgo.Record) bool {
		return len(record.Value) == megabyte/recordsPerMegabyte && int64(binary.BigEndian.Uint64(record.Value)) == record.Offset
	}, jobTopic)
}
