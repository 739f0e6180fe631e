package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/protocol/batchtest"
)

// lastClientsAddPartitions is the newest version of AddPartitionsToTxn that is not for brokers.
const lastClientsAddPartitions = 3

func (s *scene) initProducer() *kmsg.InitProducerIDRequest {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = &s.transactionalID, 10*timeoutMillis
	return request
}

func (s *scene) addPartitions() *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: s.transactionalID, ProducerID: s.producerID, ProducerEpoch: s.producerEpoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: s.topic, Partitions: []int32{0}}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: s.transactionalID, ProducerID: s.producerID, ProducerEpoch: s.producerEpoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: s.topic, Partitions: []int32{0}}},
		}},
	}
}

func (s *scene) produceInTransaction() kmsg.Request {
	request := s.produce()
	sent := &request.Topics[0].Partitions[0]
	batch := batchtest.From(s.producerID, s.producerEpoch, 0, sent.Records)
	batch.MakeTransactional(s.producerID, s.producerEpoch)
	request.TransactionID, sent.Records = &s.transactionalID, batch
	return request
}

func (s *scene) describeTransaction() kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.transactionalID}}
}

func (s *scene) transactionIsOpen() bool {
	return succeed[*kmsg.DescribeTransactionsResponse](s.admin, s.describeTransaction()).TransactionStates[0].State == "Ongoing"
}

func withTransactionCoordinator(s *scene) {
	withCoordinator(s)
	succeed[kmsg.Response](s.admin, findCoordinator(1, s.transactionalID))
}

func withProducer(s *scene) {
	withTransactionCoordinator(s)
	producer := succeed[*kmsg.InitProducerIDResponse](s.admin, s.initProducer())
	s.producerID, s.producerEpoch = producer.ProducerID, producer.ProducerEpoch
}

func withTransaction(s *scene) {
	withProducer(s)
	succeed[kmsg.Response](s.admin, s.produceInTransaction())
}

func transactionRows() []row {
	writeID := need{acl.Write, transactionalID}
	return []row{{
		api: kmsg.FindCoordinator, variant: "of a transaction", since: 1, needs: []need{{acl.Describe, transactionalID}},
		request: func(s *scene) kmsg.Request { return findCoordinator(1, s.transactionalID) },
	}, {
		api: kmsg.InitProducerID, variant: "transactional", needs: []need{writeID}, prepare: withTransactionCoordinator,
		request: func(s *scene) kmsg.Request { return s.initProducer() },
	}, {
		api: kmsg.Produce, variant: "in a transaction", needs: []need{writeID, {acl.Write, topic}}, prepare: withProducer,
		request: (*scene).produceInTransaction, done: (*scene).transactionIsOpen,
	}, {
		api: kmsg.AddPartitionsToTxn, before: lastClientsAddPartitions + 1, needs: []need{writeID, {acl.Write, topic}}, prepare: withProducer,
		request: func(s *scene) kmsg.Request { return s.addPartitions() }, done: (*scene).transactionIsOpen,
	}, {
		api: kmsg.AddPartitionsToTxn, variant: "as a broker", since: lastClientsAddPartitions + 1, needs: []need{{acl.ClusterAction, cluster}},
		prepare: withProducer, request: func(s *scene) kmsg.Request { return s.addPartitions() }, done: (*scene).transactionIsOpen,
	}, {
		api: kmsg.AddOffsetsToTxn, needs: []need{writeID, {acl.Read, group}}, prepare: withProducer, done: (*scene).transactionIsOpen,
		request: func(s *scene) kmsg.Request {
			return &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.transactionalID, ProducerID: s.producerID, ProducerEpoch: s.producerEpoch, Group: s.group}
		},
	}, {
		api: kmsg.TxnOffsetCommit, needs: []need{writeID, {acl.Read, group}, {acl.Read, topic}}, prepare: withProducer, done: (*scene).transactionIsOpen,
		request: func(s *scene) kmsg.Request {
			return &kmsg.TxnOffsetCommitRequest{
				TransactionalID: s.transactionalID, ProducerID: s.producerID, ProducerEpoch: s.producerEpoch, Group: s.group, Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{
					Topic: s.topic, TopicID: s.topicID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}},
				}},
			}
		},
	}, {
		api: kmsg.EndTxn, needs: []need{writeID}, prepare: withTransaction,
		request: func(s *scene) kmsg.Request {
			return &kmsg.EndTxnRequest{TransactionalID: s.transactionalID, ProducerID: s.producerID, ProducerEpoch: s.producerEpoch, Commit: true}
		},
		done: func(s *scene) bool { return !s.transactionIsOpen() },
	}, {
		api: kmsg.WriteTxnMarkers, needs: alterCluster, or: [][]need{{{acl.ClusterAction, cluster}}}, prepare: withTransaction,
		request: func(s *scene) kmsg.Request {
			return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
				ProducerID: s.producerID, ProducerEpoch: s.producerEpoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: s.topic, Partitions: []int32{0}}},
			}}}
		},
		done: func(s *scene) bool { return s.offsetAt(latest) > 2 },
	}, {
		api: kmsg.DescribeProducers, needs: []need{{acl.Read, topic}},
		request: func(s *scene) kmsg.Request {
			return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}}
		},
	}, {
		api: kmsg.DescribeTransactions, needs: []need{{acl.Describe, transactionalID}}, prepare: withTransaction, request: (*scene).describeTransaction,
	}, {
		api: kmsg.DescribeTransactions, variant: "with its topics", needs: []need{{acl.Describe, transactionalID}, {acl.Describe, topic}},
		lists: topic, prepare: withTransaction, request: (*scene).describeTransaction,
	}, {
		api: kmsg.ListTransactions, needs: []need{{acl.Describe, transactionalID}}, lists: transactionalID, prepare: withProducer,
		request: func(*scene) kmsg.Request { return kmsg.NewPtrListTransactionsRequest() },
	}}
}
