package server

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/txn"
)

// describeProducers answers from any replica, as Kafka does. A partition that is named twice is answered once.
func (s *Server) describeProducers(ctx context.Context, from caller, req *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	resp, seen := kmsg.NewPtrDescribeProducersResponse(), map[partitionRef]bool{}
	for _, topic := range req.Topics {
		refusal := metadata.ValidateTopicName(topic.Topic)
		if refusal == nil {
			refusal = s.authorize(from, acl.Read, acl.Topic(topic.Topic))
		}
		answered := kmsg.DescribeProducersResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			ref := namedPartition(topic.Topic, index)
			if seen[ref] {
				continue
			}
			seen[ref] = true
			answer, err := kmsg.DescribeProducersResponseTopicPartition{Partition: index}, refusal
			if err == nil {
				answer.ActiveProducers, err = s.activeProducers(ctx, ref)
			}
			answer.ErrorCode, answer.ErrorMessage = protocol.ErrorCode(err), protocol.ErrorMessage(err)
			answered.Partitions = append(answered.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, answered)
	}
	return resp
}

func (s *Server) activeProducers(ctx context.Context, ref partitionRef) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, _ error) {
	replica, err := s.replica(ctx, ref, anyLeaderEpoch, true)
	if err != nil {
		return nil, err
	}
	for _, p := range replica.Producers() {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: p.ID, ProducerEpoch: int32(p.Epoch), LastSequence: p.LastSequence, LastTimestamp: p.LastTimestamp,
			CoordinatorEpoch: p.CoordinatorEpoch, CurrentTxnStartOffset: p.TransactionStart,
		})
	}
	return active, nil
}

// describeTransactions answers an id that is named twice once.
func (s *Server) describeTransactions(ctx context.Context, from caller, req *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	resp, seen := kmsg.NewPtrDescribeTransactionsResponse(), map[string]bool{}
	for _, id := range req.TransactionalIDs {
		if seen[id] {
			continue
		}
		seen[id] = true
		var described kmsg.DescribeTransactionsResponseTransactionState
		err := s.authorize(from, acl.Describe, acl.TransactionalID(id))
		if err == nil {
			err = s.inTransactionalID(ctx, id, 0, func(m *txnMachine, now time.Time) error {
				described = m.Describe(now, id)
				return nil
			})
		}
		if err != nil {
			described = kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: protocol.ErrorCode(err)}
		}
		described.Topics = slices.DeleteFunc(described.Topics, func(topic kmsg.DescribeTransactionsResponseTransactionStateTopic) bool {
			return !s.permits(from, acl.Describe, acl.Topic(topic.Topic))
		})
		resp.TransactionStates = append(resp.TransactionStates, described)
	}
	return resp
}

// listTransactions lists the ids that this broker coordinates. Clients ask every broker.
func (s *Server) listTransactions(ctx context.Context, from caller, req *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	filter, err := txn.NewFilter(req)
	if err != nil {
		return &kmsg.ListTransactionsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	resp := &kmsg.ListTransactionsResponse{UnknownStateFilters: filter.UnknownStates}
	err = s.listLed(transactionTopic, func(index int32) error {
		partition, err := s.loadedTxnPartition(ctx, index)
		if err != nil {
			return err
		}
		return partition.Do(ctx, func(m *txnMachine, now time.Time) {
			resp.TransactionStates = append(resp.TransactionStates, m.List(now, filter)...)
		})
	})
	if err != nil {
		return &kmsg.ListTransactionsResponse{ErrorCode: protocol.ErrorCode(err)}
	}
	resp.TransactionStates = slices.DeleteFunc(resp.TransactionStates, func(listed kmsg.ListTransactionsResponseTransactionState) bool {
		return !s.permits(from, acl.Describe, acl.TransactionalID(listed.TransactionalID))
	})
	return resp
}
