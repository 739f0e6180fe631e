package kafka

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// Transactor is a Writer that is always in a transaction. One with no record costs nothing.
//
// It is not kgo.GroupTransactSession, which commits all that was polled, and skips the group's check of its member when
// no offset has moved.
type Transactor struct {
	*Writer
	id      string
	classic bool // the protocol before KIP-890
}

// Membership is a member's place in one generation of its group.
type Membership struct {
	Group      string
	MemberID   string
	Generation int32
}

// NewTransactor ends whatever an earlier one with this id left open, and fences that one.
func (c *Conn) NewTransactor(ctx context.Context, config WriterConfig, id string, timeout time.Duration) (*Transactor, error) {
	classic, err := c.hasClassicTransactions(ctx)
	if err != nil {
		return nil, err
	}
	// Commit sends a request of its own, so the client must keep to the protocol that is chosen here.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 5)
	if classic {
		versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 4)
	}
	writer, err := c.newWriter(config, kgo.TransactionalID(id), kgo.TransactionTimeout(timeout), kgo.MaxVersions(versions))
	if err != nil {
		return nil, err
	}
	if _, _, err = writer.client.ProducerID(ctx); err == nil {
		err = writer.client.BeginTransaction()
	}
	if err != nil {
		writer.Close()
		return nil, Failed(err, "starting transactions as %s", id)
	}
	return &Transactor{Writer: writer, id: id, classic: classic}, nil
}

func (c *Conn) hasClassicTransactions(ctx context.Context) (bool, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "sillage-stream", "1"
	response, err := request.RequestWith(ctx, c.Client)
	if err != nil {
		return false, Failed(err, "asking for the cluster's features")
	}
	return !slices.ContainsFunc(response.FinalizedFeatures, func(feature kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return feature.Name == "transaction.version" && feature.MaxVersionLevel >= 2
	}), nil
}

// Commit commits what was written, of which there must be some, with at least one offset. It fails if the group has
// gone on to another generation. After an error the outcome is unknown.
//
// Every record is in its partition before the group is asked. So whoever gets a task in a later generation finds, below
// the changelog's high watermark, every transaction of an earlier owner that can still commit.
func (t *Transactor) Commit(ctx context.Context, member Membership, offsets map[Partition]int64) error {
	if err := t.Flush(ctx); err != nil {
		return err
	}
	producerID, epoch, err := t.client.ProducerID(ctx)
	if err == nil && t.classic {
		err = retry(ctx, func() error { return t.addOffsets(ctx, member.Group, producerID, epoch) })
	}
	if err == nil {
		err = retry(ctx, func() error { return t.commitOffsets(ctx, member, offsets, producerID, epoch) })
	}
	if err != nil {
		return Failed(err, "committing the offsets of group %s", member.Group)
	}
	if err := t.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return Failed(err, "committing a transaction")
	}
	return Failed(t.client.BeginTransaction(), "beginning a transaction")
}

func (t *Transactor) addOffsets(ctx context.Context, group string, producerID int64, epoch int16) error {
	request := kmsg.NewPtrAddOffsetsToTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch, request.Group = t.id, producerID, epoch, group
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (t *Transactor) commitOffsets(ctx context.Context, member Membership, offsets map[Partition]int64, producerID int64, epoch int16) error {
	request := kmsg.NewPtrTxnOffsetCommitRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = t.id, producerID, epoch
	request.Group, request.MemberID, request.Generation = member.Group, member.MemberID, member.Generation
	for name, indexes := range ByTopic(slices.Collect(maps.Keys(offsets))) {
		topic := kmsg.TxnOffsetCommitRequestTopic{Topic: name}
		for _, index := range indexes {
			partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
			partition.Partition, partition.Offset = index, offsets[Partition{name, index}]
			topic.Partitions = append(topic.Partitions, partition)
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := request.RequestWith(ctx, t.client)
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if err := kerr.ErrorForCode(partition.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

// Fence aborts the open transaction of an id, and stops its producer from writing.
func (c *Conn) Fence(ctx context.Context, id string) error {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &id, 1000
	return Failed(retry(ctx, func() error {
		response, err := request.RequestWith(ctx, c.Client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	}), "aborting the transaction of %s", id)
}
