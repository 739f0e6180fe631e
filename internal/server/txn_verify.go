package server

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/internal/cluster"
	"github.com/sillage-io/sillage/protocol"
	"github.com/sillage-io/sillage/txn"
)

const (
	// verificationPatience is how long a write waits for a coordinator before its client is told to retry.
	verificationPatience = 3 * time.Second
	// sharedCallPatience is endingPatience for a verification, which others may be waiting behind.
	sharedCallPatience = 100 * time.Millisecond
)

// errUnverified is what each API turns into a code that its clients retry.
var errUnverified = errors.New("the transaction's coordinator has not confirmed the partition yet")

// A verification asks a coordinator whether partitions are in a producer's open transaction.
type verification struct {
	TransactionalID string       `json:"transactionalId"`
	Producer        txn.Producer `json:"producer"`
	// Protocol 2 adds those that are not.
	Protocol   txn.Protocol    `json:"protocol"`
	Partitions []txn.Partition `json:"partitions"`
}

type verdict struct {
	ErrorCode int16 `json:"errorCode"`
	// Missing, unless empty, are the only partitions that the error is about.
	Missing          []txn.Partition `json:"missing,omitempty"`
	CoordinatorEpoch int32           `json:"coordinatorEpoch"`
}

func (v verdict) isRetriable() bool {
	switch v.ErrorCode {
	case kerr.NotCoordinator.Code, kerr.CoordinatorNotAvailable.Code, kerr.CoordinatorLoadInProgress.Code, kerr.ConcurrentTransactions.Code:
		return true
	}
	return false
}

// refusals returns the verdict's error for any partition that was asked about.
func (v verdict) refusals() func(txn.Partition) error {
	missing := make(map[txn.Partition]bool, len(v.Missing))
	for _, p := range v.Missing {
		missing[p] = true
	}
	return func(p txn.Partition) error {
		if len(missing) > 0 && !missing[p] {
			return nil
		}
		return kerr.ErrorForCode(v.ErrorCode)
	}
}

// An entrance is a transaction's way into one partition that this broker leads.
type entrance struct {
	partition txn.Partition
	replica   cluster.Replica
	// guard is what the write must carry, unless err refuses it.
	guard int64
	err   error
}

// enter makes sure that a marker will follow a producer's next write to each partition. A write
// without one would stay open for ever, and hold back every read_committed consumer.
//
// The guard is read before the coordinator is asked. So either the transaction's marker comes
// after the write, or the partition refuses the write for its guard.
func (s *Server) enter(ctx context.Context, ask verification, entrances []*entrance) {
	if entrances = needingVerification(ask.Producer, entrances); len(entrances) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, verificationPatience)
	defer cancel()
	for pause := (backoff{}); len(entrances) > 0; entrances = needingVerification(ask.Producer, entrances) {
		ask.Partitions = make([]txn.Partition, len(entrances))
		for i, e := range entrances {
			ask.Partitions[i], e.err = e.partition, errUnverified
		}
		changed := s.member.Changed()
		answer, overtaken := s.askCoordinator(ctx, ask), false
		if !answer.isRetriable() {
			entrances, overtaken = answer.settle(ask.Producer.ID, entrances)
		}
		if len(entrances) > 0 && !overtaken && !pause.wait(ctx, changed) || ctx.Err() != nil {
			return
		}
	}
}

// needingVerification reads the guards, and settles the entrances that the partitions can decide alone.
func needingVerification(producer txn.Producer, entrances []*entrance) (needing []*entrance) {
	for _, e := range entrances {
		known := e.replica.Producer(producer.ID)
		switch e.guard, e.err = known.Guard, nil; {
		case known.Epoch > producer.Epoch:
			e.err = protocol.Errorf(kerr.InvalidProducerEpoch, "producer %d wrote with epoch %d, and is at epoch %d", producer.ID, producer.Epoch, known.Epoch)
		case known.Epoch < producer.Epoch || known.TransactionStart < 0:
			needing = append(needing, e)
		}
	}
	return needing
}

// settle returns the entrances that the verdict does not hold for, and whether a marker has come since their guards were read.
func (v verdict) settle(producerID int64, entrances []*entrance) (unsettled []*entrance, overtaken bool) {
	refusal := v.refusals()
	for _, e := range entrances {
		switch known, err := e.replica.Producer(producerID), refusal(e.partition); {
		case errors.Is(err, kerr.ProducerFenced):
			e.err = kerr.InvalidProducerEpoch // Clients do not expect the other code of a write.
		case err != nil:
			e.err = err
		case known.Guard != e.guard: // Most likely that of the last transaction, which the coordinator waited for.
			unsettled, overtaken = append(unsettled, e), true
		case known.CoordinatorEpoch > v.CoordinatorEpoch: // The coordinator was deposed, and its successor may have ended the transaction.
			unsettled = append(unsettled, e)
		default:
			e.err = nil
		}
	}
	return unsettled, overtaken
}

func (s *Server) askCoordinator(ctx context.Context, ask verification) verdict {
	view := s.member.View()
	switch broker := coordinatorOf(view, transactionTopic, ask.TransactionalID); {
	case broker == nil:
	case broker.ID == s.member.ID():
		return s.verify(ctx, ask, endingPatience)
	default:
		if answer, err := s.txns.verifications.send(ctx, broker.ID, ask); err == nil {
			return answer
		}
	}
	return verdict{ErrorCode: kerr.CoordinatorNotAvailable.Code}
}

func (s *Server) answerVerifications(ctx context.Context, asked []verification) []verdict {
	answers := make([]verdict, len(asked))
	var answering sync.WaitGroup
	for i := range asked {
		answering.Go(func() { answers[i] = s.verify(ctx, asked[i], sharedCallPatience) })
	}
	answering.Wait()
	return answers
}

// verify is the coordinator's side of a verification.
func (s *Server) verify(ctx context.Context, ask verification, patience time.Duration) (answer verdict) {
	err := s.inTransactionalID(ctx, ask.TransactionalID, patience, func(m *txnMachine, now time.Time) (err error) {
		answer.CoordinatorEpoch = m.replica.LeaderEpoch
		if ask.Protocol == txn.Version2 {
			return m.Add(now, ask.TransactionalID, ask.Producer, ask.Partitions, ask.Protocol)
		}
		if answer.Missing, err = m.Missing(now, ask.TransactionalID, ask.Producer, ask.Partitions); len(answer.Missing) > 0 {
			return kerr.TransactionAbortable
		}
		return err
	})
	if answer.ErrorCode = protocol.ErrorCode(err); !errors.Is(err, kerr.TransactionAbortable) {
		answer.Missing = nil
	}
	return answer
}

// writeVersions are the versions of an API that write in a transaction which changed its rules.
type writeVersions struct{ knowsAbortable, addsPartitions int16 }

func (w writeVersions) protocol(version int16) txn.Protocol {
	if version >= w.addsPartitions {
		return txn.Version2
	}
	return txn.Classic
}

// refusal words an entrance's error for a version of the API, whose clients retry the given code.
func (w writeVersions) refusal(version int16, err error, retriable *kerr.Error) error {
	switch {
	case errors.Is(err, errUnverified):
		return protocol.Errorf(retriable, "%v", err)
	case errors.Is(err, kerr.TransactionAbortable) && version < w.knowsAbortable:
		return protocol.Errorf(kerr.InvalidTxnState, "The partition was not added to the transaction.")
	}
	return err
}
