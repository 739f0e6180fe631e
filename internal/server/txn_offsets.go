package server

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/group"
	"github.com/sillage-io/sillage/internal/auth/acl"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/txn"
)

var txnOffsetCommitVersions = writeVersions{knowsAbortable: 4, addsPartitions: 5}

func (s *Server) txnOffsetCommit(ctx context.Context, from caller, req *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	plain := group.AsOffsetCommit(req)
	if err := s.authorize(from, acl.Write, acl.TransactionalID(req.TransactionalID)); err != nil {
		return group.AsTxnOffsetCommit(req.Version, group.CommitResponse(plain, protocol.ErrorCode(err)))
	}
	return group.AsTxnOffsetCommit(req.Version, s.commitAuthorized(from, plain, func() (*kmsg.OffsetCommitResponse, error) {
		resp, err := s.commitInTransaction(ctx, req, plain)
		return resp, txnOffsetCommitVersions.refusal(req.Version, err, kerr.CoordinatorLoadInProgress)
	}))
}

func (s *Server) commitInTransaction(
	ctx context.Context, req *kmsg.TxnOffsetCommitRequest, plain *kmsg.OffsetCommitRequest,
) (resp *kmsg.OffsetCommitResponse, _ error) {
	e := entrance{partition: txn.Partition{Topic: offsetsTopic, Index: s.offsetsPartitionOf(req.Group)}}
	partition, err := s.loadedPartition(ctx, e.partition.Index)
	if err != nil {
		return nil, err
	}
	if e.replica, err = s.leadNow(e.partition); err != nil {
		return nil, kerr.NotCoordinator
	}
	producer := txn.Producer{ID: req.ProducerID, Epoch: req.ProducerEpoch}
	s.enter(ctx, verification{TransactionalID: req.TransactionalID, Producer: producer, Protocol: txnOffsetCommitVersions.protocol(req.Version)}, []*entrance{&e})
	if e.err != nil {
		return nil, e.err
	}
	transaction := &coordinator.Transaction{ProducerID: producer.ID, ProducerEpoch: producer.Epoch, Guard: e.guard}
	err = partition.DoInTransaction(ctx, transaction, func(m *groupMachine, now time.Time) {
		// The log would refuse the write too, but at the price of loading the partition again.
		_, end := m.replica.Bounds()
		if m.replica.Producer(producer.ID).Guard != e.guard {
			e.err = errUnverified
			return
		}
		m.noteTransaction(producer.ID, end)
		resp = m.CommitInTransaction(now, req.Version, producer.ID, plain)
	})
	return resp, cmp.Or(err, e.err)
}

// Markers go to __consumer_offsets as to any other topic, not through its coordinator. A group
// machine that is loading replays them; a loaded one finds them in its partition at each tick.

func (m *groupMachine) ReplayInTransaction(producerID int64, record protocol.Record) error {
	m.noteTransaction(producerID, record.Offset)
	return m.Coordinator.ReplayInTransaction(producerID, record)
}

func (m *groupMachine) EndTransaction(producerID int64, commit bool) {
	delete(m.openSince, producerID)
	m.Coordinator.EndTransaction(producerID, commit)
}

func (m *groupMachine) noteTransaction(producerID, offset int64) {
	if _, open := m.openSince[producerID]; !open {
		m.openSince[producerID] = offset
	}
}

// followMarkers ends the transactions whose markers the partition has.
func (m *groupMachine) followMarkers() {
	for producerID, since := range m.openSince {
		if producer := m.replica.Producer(producerID); producer.Guard > since {
			m.EndTransaction(producerID, producer.AbortedEnd <= since)
		}
	}
}
