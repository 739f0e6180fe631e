package txn

import (
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Init handles InitProducerId: it makes the caller the id's only producer. A caller that was the
// producer before says so in current, and is refused if another has taken over (KIP-360).
//
// An open transaction is aborted first. Until that is done the answer is CONCURRENT_TRANSACTIONS.
func (c *Coordinator) Init(now time.Time, id string, timeoutMs int32, current Producer) (Producer, error) {
	switch {
	case id == "" || len(id) > math.MaxInt16: // The record's key could not hold it.
		return NoProducer, kerr.InvalidRequest
	case timeoutMs <= 0 || int64(timeoutMs) > c.config.MaxTimeout.Milliseconds():
		return NoProducer, kerr.InvalidTransactionTimeout
	}
	t, found := c.find(now, id)
	retried := found && t.wasBumpedFrom(current)
	switch {
	case !found:
		t = transaction{id: id, producer: NoProducer, lastEpoch: noEpoch, previousID: noID}
	case t.isEnding():
		return NoProducer, kerr.ConcurrentTransactions
	case current != NoProducer && current != t.producer && !retried:
		return NoProducer, kerr.ProducerFenced
	case t.state == kmsg.TransactionStateOngoing:
		c.prepare(t, false, Version2)
		return NoProducer, kerr.ConcurrentTransactions
	case !retried:
		t.lastEpoch = current.Epoch
	}
	if !retried {
		if err := c.advance(&t); err != nil {
			return NoProducer, err
		}
	}
	t.state, t.timeoutMs, t.startedMs, t.nextID = kmsg.TransactionStateEmpty, timeoutMs, -1, noID
	c.store(t)
	return t.producer, nil
}

// advance moves to the next epoch, or to a new producer id when there is none.
func (c *Coordinator) advance(t *transaction) error {
	if t.producer != NoProducer && t.producer.Epoch < lastUsableEpoch {
		t.producer.Epoch++
		return nil
	}
	id, err := c.takeSpareID()
	t.previousID, t.producer = t.producer.ID, Producer{ID: id}
	return err
}

// wasBumpedFrom reports whether p became the current producer by a bump that it may have missed.
func (t transaction) wasBumpedFrom(p Producer) bool {
	if t.lastEpoch == noEpoch || p.Epoch != t.lastEpoch {
		return false
	}
	if t.producer.Epoch == 0 {
		return p.ID == t.previousID
	}
	return p.ID == t.producer.ID
}

// identify returns an id's state, if p is its producer.
func (c *Coordinator) identify(now time.Time, id string, p Producer) (transaction, error) {
	t, found := c.find(now, id)
	switch {
	case id == "":
		return t, kerr.InvalidRequest
	case found && t.isEnding() && p == t.successor():
		return t, nil
	case !found || p.ID != t.producer.ID:
		return t, kerr.InvalidProducerIDMapping
	case p.Epoch != t.producer.Epoch:
		return t, kerr.ProducerFenced
	}
	return t, nil
}
