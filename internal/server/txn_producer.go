package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/txn"
)

const (
	// initFencedVersion of InitProducerId brought PRODUCER_FENCED, and fencedVersion of the other APIs.
	initFencedVersion, fencedVersion = 4, 2
	// brokersAddVersion and later versions of AddPartitionsToTxn are those that Kafka's brokers send.
	brokersAddVersion = 4
	bumpingEndVersion = 5
	// concurrentAdds lets the transactions of a request share commits.
	concurrentAdds = 128
)

func (s *Server) transactionAPIs() []api {
	return []api{
		handle(0, 5, s.initProducerID),
		handle(0, 5, s.addPartitionsToTxn),
		handle(0, 4, s.addOffsetsToTxn),
		handle(0, 5, s.endTxn),
		handle(0, 6, s.txnOffsetCommit),
		handle(1, 2, s.writeTxnMarkers),
		handle(0, 0, s.describeProducers),
		handle(0, 0, s.describeTransactions),
		handle(0, 2, s.listTransactions),
	}
}

// txnErrorCode is protocol.ErrorCode for clients that may predate PRODUCER_FENCED.
func txnErrorCode(err error, knowsFenced bool) int16 {
	if !knowsFenced && errors.Is(err, kerr.ProducerFenced) {
		return kerr.InvalidProducerEpoch.Code
	}
	return protocol.ErrorCode(err)
}

func (s *Server) initProducerID(ctx context.Context, from caller, req *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	producer, err := s.initProducer(ctx, from, req)
	if err != nil {
		producer = txn.NoProducer
	}
	return &kmsg.InitProducerIDResponse{ProducerID: producer.ID, ProducerEpoch: producer.Epoch, ErrorCode: txnErrorCode(err, req.Version >= initFencedVersion)}
}

func (s *Server) initProducer(ctx context.Context, from caller, req *kmsg.InitProducerIDRequest) (producer txn.Producer, err error) {
	if req.TransactionalID == nil {
		err = s.authorizeIdempotence(from)
	} else {
		err = s.authorize(from, acl.Write, acl.TransactionalID(*req.TransactionalID))
	}
	switch {
	case err != nil:
	case (req.ProducerID == -1) != (req.ProducerEpoch == -1):
		err = kerr.InvalidRequest
	case req.TransactionalID == nil: // As in Kafka, one that asks to bump its epoch gets a new id instead.
		producer.ID, err = s.newProducerID(ctx)
	default:
		err = s.inTransactionalID(ctx, *req.TransactionalID, endingPatience, func(m *txnMachine, now time.Time) (err error) {
			producer, err = m.Init(now, *req.TransactionalID, req.TransactionTimeoutMillis, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch})
			return err
		})
	}
	return producer, err
}

func (s *Server) addPartitionsToTxn(ctx context.Context, from caller, req *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	resp := kmsg.NewPtrAddPartitionsToTxnResponse()
	if req.Version < brokersAddVersion {
		sole := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: req.TransactionalID, ProducerID: req.ProducerID, ProducerEpoch: req.ProducerEpoch}
		for _, topic := range req.Topics {
			sole.Topics = append(sole.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
		}
		for _, answered := range s.addPartitions(ctx, from, req.Version, sole).Topics {
			topic := kmsg.AddPartitionsToTxnResponseTopic{Topic: answered.Topic}
			for _, p := range answered.Partitions {
				topic.Partitions = append(topic.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
			}
			resp.Topics = append(resp.Topics, topic)
		}
		return resp
	}
	if err := s.authorize(from, acl.ClusterAction, acl.Cluster()); err != nil {
		resp.ErrorCode = protocol.ErrorCode(err)
		return resp
	}
	resp.Transactions = make([]kmsg.AddPartitionsToTxnResponseTransaction, len(req.Transactions))
	var adding errgroup.Group
	adding.SetLimit(concurrentAdds)
	for i, asked := range req.Transactions {
		adding.Go(func() error {
			resp.Transactions[i] = s.addPartitions(ctx, from, req.Version, asked)
			return nil
		})
	}
	_ = adding.Wait() // Each error is in its answer.
	return resp
}

func (s *Server) addPartitions(
	ctx context.Context, from caller, version int16, asked kmsg.AddPartitionsToTxnRequestTransaction,
) kmsg.AddPartitionsToTxnResponseTransaction {
	refusal := s.tryAddPartitions(ctx, from, version, asked)
	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	for _, topic := range asked.Topics {
		answered := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{
				Partition: index, ErrorCode: txnErrorCode(refusal(txn.Partition{Topic: topic.Topic, Index: index}), version >= fencedVersion),
			})
		}
		answer.Topics = append(answer.Topics, answered)
	}
	return answer
}

// tryAddPartitions adds all of the partitions or none, and returns each one's error.
func (s *Server) tryAddPartitions(ctx context.Context, from caller, version int16, asked kmsg.AddPartitionsToTxnRequestTransaction) func(txn.Partition) error {
	fromClient := version < brokersAddVersion
	if fromClient {
		if err := s.authorize(from, acl.Write, acl.TransactionalID(asked.TransactionalID)); err != nil {
			return func(txn.Partition) error { return err }
		}
	}
	ask := verification{TransactionalID: asked.TransactionalID, Producer: txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch}}
	image, refused := s.member.Image(), map[txn.Partition]error{}
	for _, topic := range asked.Topics {
		var denied error
		if fromClient && metadata.IsInternal(topic.Topic) {
			denied = kerr.TopicAuthorizationFailed
		} else if fromClient {
			denied = s.authorize(from, acl.Write, acl.Topic(topic.Topic))
		}
		for _, index := range topic.Partitions {
			p := txn.Partition{Topic: topic.Topic, Index: index}
			if ask.Partitions = append(ask.Partitions, p); denied != nil || !hasPartition(image.Topic(topic.Topic), index) {
				refused[p] = cmp.Or[error](denied, kerr.UnknownTopicOrPartition)
			}
		}
	}
	switch {
	case len(refused) > 0:
		return func(p txn.Partition) error { return cmp.Or[error](refused[p], kerr.OperationNotAttempted) }
	case !fromClient && !asked.VerifyOnly:
		ask.Protocol = txn.Version2
		fallthrough
	case !fromClient:
		return s.verify(ctx, ask, endingPatience).refusals()
	}
	err := s.addClassic(ctx, ask.TransactionalID, ask.Producer, ask.Partitions)
	return func(txn.Partition) error { return err }
}

func (s *Server) addClassic(ctx context.Context, id string, producer txn.Producer, partitions []txn.Partition) error {
	return s.inTransactionalID(ctx, id, endingPatience, func(m *txnMachine, now time.Time) error {
		return m.Add(now, id, producer, partitions, txn.Classic)
	})
}

func (s *Server) addOffsetsToTxn(ctx context.Context, from caller, req *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	err := s.authorize(from, acl.Write, acl.TransactionalID(req.TransactionalID))
	if err == nil {
		err = s.authorize(from, acl.Read, acl.Group(req.Group))
	}
	if err == nil {
		err = s.ensureOffsetsTopic(ctx)
	}
	if err == nil {
		offsets := txn.Partition{Topic: offsetsTopic, Index: s.offsetsPartitionOf(req.Group)}
		err = s.addClassic(ctx, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, []txn.Partition{offsets})
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: txnErrorCode(err, req.Version >= fencedVersion)}
}

func (s *Server) endTxn(ctx context.Context, from caller, req *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	version, next := txn.Classic, txn.NoProducer
	if req.Version >= bumpingEndVersion {
		version = txn.Version2
	}
	err := s.authorize(from, acl.Write, acl.TransactionalID(req.TransactionalID))
	if err == nil {
		err = s.inTransactionalID(ctx, req.TransactionalID, endingPatience, func(m *txnMachine, now time.Time) (err error) {
			next, err = m.End(now, req.TransactionalID, txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}, req.Commit, version)
			return err
		})
	}
	if err != nil {
		next = txn.NoProducer
	}
	return &kmsg.EndTxnResponse{ProducerID: next.ID, ProducerEpoch: next.Epoch, ErrorCode: txnErrorCode(err, req.Version >= fencedVersion)}
}
