package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// completionDelay is how long the record of a completion waits for the id's next request, so that
// both share a sync. Nothing rests on that record: without it, a takeover writes the markers again.
const completionDelay = 100 * time.Millisecond

// Ending is a transaction whose outcome is decided, and whose partitions each need a marker.
type Ending struct {
	ID         string
	Producer   Producer
	Commit     bool
	Partitions []Partition
}

// End handles EndTxn, and returns the producer of the next transaction. The outcome is final once
// the record has committed, so the reply does not wait for the markers.
func (c *Coordinator) End(now time.Time, id string, p Producer, commit bool, version Protocol) (Producer, error) {
	t, err := c.identify(now, id, p)
	decided := t.state != kmsg.TransactionStateEmpty && t.state != kmsg.TransactionStateOngoing
	// A classic producer keeps its epoch, so a request that finds the outcome decided is a retry.
	retried := decided && (version == Classic && err == nil || version == Version2 && t.wasBumpedFrom(p))
	switch {
	case retried && commit == t.commits():
		return t.successor(), nil
	case retried:
		return NoProducer, kerr.InvalidTxnState
	case err != nil:
		return NoProducer, err
	case t.isEnding():
		return NoProducer, kerr.ConcurrentTransactions
	case t.state == kmsg.TransactionStateOngoing:
	case commit || version == Classic:
		return NoProducer, kerr.InvalidTxnState
	default: // The producer cannot know whether its writes began a transaction, and the bump stops those on their way.
		if err := c.begin(&t); err != nil {
			return NoProducer, err
		}
	}
	return c.prepare(t, commit, version), nil
}

// prepare decides the outcome of an open transaction, and returns the producer of the next one.
func (c *Coordinator) prepare(t transaction, commit bool, version Protocol) Producer {
	t.state, t.protocol = kmsg.TransactionStatePrepareAbort, version
	if commit {
		t.state = kmsg.TransactionStatePrepareCommit
	}
	if version == Version2 {
		t.lastEpoch = t.producer.Epoch
		t.producer.Epoch++
	} else {
		t.nextID = noID
	}
	c.store(t)
	c.askForMarkers(t)
	return t.successor()
}

// successor is the id's producer once the markers are written.
func (t transaction) successor() Producer {
	if t.isEnding() && t.nextID != noID {
		return Producer{ID: t.nextID}
	}
	return t.producer
}

func (c *Coordinator) askForMarkers(t transaction) {
	if len(t.partitions) == 0 {
		c.complete(t.id)
		return
	}
	c.endings = append(c.endings, Ending{ID: t.id, Producer: t.producer, Commit: t.commits(), Partitions: t.partitions})
}

// TakeEndings returns the transactions that were decided since the last call.
func (c *Coordinator) TakeEndings() []Ending {
	endings := c.endings
	c.endings = nil
	return endings
}

// MarkersWritten lets an id go on to its next transaction. Call it once for each Ending.
func (c *Coordinator) MarkersWritten(now time.Time, id string) {
	if len(c.marked) == 0 {
		c.completeAt = now.Add(completionDelay)
	}
	c.marked[id] = true
}

func (c *Coordinator) complete(id string) {
	delete(c.marked, id)
	t := c.transactions[id]
	if next := t.successor(); next != t.producer {
		t.previousID, t.producer, t.nextID = t.producer.ID, next, noID
	}
	if t.commits() {
		t.state = kmsg.TransactionStateCompleteCommit
	} else {
		t.state = kmsg.TransactionStateCompleteAbort
	}
	t.partitions = nil
	c.store(t)
}

func (c *Coordinator) completeAll() {
	for _, id := range sortedKeys(c.marked) {
		c.complete(id)
	}
}
