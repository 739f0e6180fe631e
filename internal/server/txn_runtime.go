package server

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/internal/cluster/metadata"
	"github.com/sillage-io/sillage/internal/server/coordinator"
	"github.com/sillage-io/sillage/internal/wallclock"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/replication/peer"
	"github.com/sillage-io/sillage/txn"
)

const (
	transactionTopic = metadata.TransactionTopic

	txnCommitTimeout = 5 * time.Second
	// txnAtomicBytes may be any size, as each record holds all of its transactional id's state.
	txnAtomicBytes = 1 << 20
	// endingPatience is how long a request waits for the markers of its id's last transaction.
	// Clients back off for 20 ms or more after CONCURRENT_TRANSACTIONS, which is far longer than markers take.
	endingPatience = time.Second
)

type txnPartition = coordinator.Partition[*txnMachine]

// transactions is a broker's part in transactions: as their coordinator, and as the leader of their partitions.
type transactions struct {
	runtime       *coordinator.Runtime[*txnMachine]
	verifications *courier[verification, verdict]
	markers       *courier[markerOrder, []int16]
}

// startTransactions keeps the partitions of __transaction_state that this broker leads loaded.
func (s *Server) startTransactions() {
	s.txns.markers = newCourier(s.member, peer.WriteMarkers, s.writeMarkers)
	s.txns.runtime = coordinator.New(coordinator.Config[*txnMachine]{
		Topic:         s.transactionTopic(),
		NewMachine:    s.newTxnMachine,
		Attend:        s.finishTransactions,
		CommitTimeout: txnCommitTimeout,
		AtomicBytes:   txnAtomicBytes,
		Stopping:      s.stopping,
		Logger:        s.logger.With("topic", transactionTopic),
	})
	s.txns.verifications = newCourier(s.member, peer.VerifyTransactions, s.answerVerifications)
	s.followLeadership(s.txns.runtime.Reconcile)
}

func (t transactions) close() {
	t.runtime.Close()
	t.markers.close()
	t.verifications.close()
}

func (s *Server) transactionTopic() internalTopic { return internalTopic{s.member, transactionTopic} }

// ensureTransactionTopic creates __transaction_state unless it exists.
func (s *Server) ensureTransactionTopic(ctx context.Context) error {
	broker := s.member.Settings()
	spec := compactedTopic(transactionTopic, broker.TransactionTopicPartitions, broker.TransactionTopicReplicationFactor, broker.TransactionTopicSegmentBytes)
	spec.Configs["compression.type"], spec.Configs["min.insync.replicas"] = "uncompressed", strconv.Itoa(int(broker.TransactionTopicMinInSync))
	return s.ensureInternalTopic(ctx, spec)
}

func (s *Server) loadedTxnPartition(ctx context.Context, index int32) (*txnPartition, error) {
	return loadedPartitionOf(ctx, s.transactionTopic(), s.txns.runtime, index)
}

// inTransactionalID runs op on an id's coordinator. It runs op again once that has what it lacked:
// a producer id, or the end of the last transaction, for which it waits no longer than patience.
func (s *Server) inTransactionalID(ctx context.Context, id string, patience time.Duration, op func(*txnMachine, time.Time) error) error {
	if id == "" {
		return kerr.InvalidRequest
	}
	partition, err := s.loadedTxnPartition(ctx, s.transactionTopic().partitionOf(id))
	giveUpAt, freshID := time.Now().Add(patience), int64(-1)
	for err == nil {
		var refusal error
		var marked <-chan struct{}
		err = partition.Do(ctx, func(m *txnMachine, now time.Time) {
			if freshID >= 0 {
				m.Supply(freshID)
			}
			freshID, refusal = -1, op(m, now)
			m.collectEndings()
			marked = m.marking[id]
		})
		switch {
		case err != nil || refusal == nil:
			return err
		case errors.Is(refusal, txn.ErrNeedsProducerID):
			freshID, err = s.newProducerID(ctx)
		case !errors.Is(refusal, kerr.ConcurrentTransactions):
			// A deposed coordinator would refuse a producer that has moved on, and refusals are fatal.
			return cmp.Or(partition.Barrier(ctx), refusal)
		case marked != nil:
			select {
			case <-marked:
			case <-time.After(time.Until(giveUpAt)):
				return refusal
			case <-ctx.Done():
				return refusal
			}
		}
	}
	return err
}

func (s *Server) newProducerID(ctx context.Context) (int64, error) {
	ctx, cancel := withRequestTimeout(ctx, 0)
	defer cancel()
	id, err := s.member.NewProducerID(ctx)
	if err != nil {
		return -1, kerr.CoordinatorLoadInProgress // Every client retries this code; some give up on a timeout.
	}
	return id, nil
}

// txnMachine is a transaction coordinator that hands its endings to finishTransactions.
type txnMachine struct {
	*txn.Coordinator
	// replica is the machine's partition. Its leader epoch is the coordinator's epoch.
	replica cluster.Replica
	// decided holds a token while there are endings.
	decided chan struct{}
	endings []txn.Ending
	// marking has a channel for each id that is ending, which is closed when its markers are written.
	marking map[string]chan struct{}
}

func (s *Server) newTxnMachine(log coordinator.Log) *txnMachine {
	settings := s.member.Settings()
	return &txnMachine{
		replica: log.(internalLog).replica, decided: make(chan struct{}, 1), marking: map[string]chan struct{}{},
		Coordinator: txn.New(txn.Config{
			MaxTimeout:           settings.TransactionMaxTimeout,
			TimeoutCheckInterval: settings.TransactionTimeoutCheckInterval,
			IDExpiration:         settings.TransactionalIDExpiration,
			ExpiryCheckInterval:  settings.TransactionalIDExpiryCheckInterval,
		}, s.logger),
	}
}

func (m *txnMachine) Start(context.Context) error {
	m.Coordinator.Start(wallclock.Now())
	return nil
}

func (m *txnMachine) TakeRecords() ([]protocol.Record, error) {
	m.collectEndings()
	return m.Coordinator.TakeRecords()
}

func (m *txnMachine) collectEndings() {
	for _, ending := range m.TakeEndings() {
		m.endings, m.marking[ending.ID] = append(m.endings, ending), make(chan struct{})
		select {
		case m.decided <- struct{}{}:
		default:
		}
	}
}

// finishTransactions writes the markers of each transaction whose outcome has committed, for as long as a partition is loaded.
func (s *Server) finishTransactions(ctx context.Context, p *txnPartition, m *txnMachine) {
	var finishing sync.WaitGroup
	defer finishing.Wait()
	for {
		select {
		case <-m.decided:
		case <-ctx.Done():
			return
		}
		var endings []txn.Ending
		take := func(m *txnMachine, _ time.Time) { endings, m.endings = append(endings, m.endings...), nil }
		for pause := (backoff{}); p.Do(ctx, take) != nil; {
			if !pause.wait(ctx, nil) {
				return
			}
		}
		// An id's next outcome is recorded only after these markers, so its serial will be higher.
		_, serial := m.replica.Bounds()
		for _, ending := range endings {
			marker := protocol.Marker{
				ProducerID: ending.Producer.ID, ProducerEpoch: ending.Producer.Epoch, Commit: ending.Commit, CoordinatorEpoch: m.replica.LeaderEpoch,
			}
			finishing.Go(func() { s.finishTransaction(ctx, p, ending.ID, markerOrder{marker, serial, ending.Partitions}) })
		}
	}
}

func (s *Server) finishTransaction(ctx context.Context, p *txnPartition, id string, order markerOrder) {
	if !s.deliverMarkers(ctx, order) {
		return
	}
	// Do fails without running this only if the log is stuck or the partition is being unloaded.
	for told, pause := false, (backoff{}); !told; {
		_ = p.Do(ctx, func(m *txnMachine, now time.Time) {
			m.MarkersWritten(now, id)
			close(m.marking[id])
			delete(m.marking, id)
			told = true
		})
		if !told && !pause.wait(ctx, nil) {
			return
		}
	}
}
