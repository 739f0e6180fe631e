// Package txn is the coordinator for one partition of __transaction_state: the transactional ids
// that hash to it, with their producers and transactions. It is not offered to other programs.
//
// A [Coordinator] is a state machine with no sockets, files or clock. Its caller
//
//  1. feeds it the partition's records through [Coordinator.Replay],
//  2. calls [Coordinator.Start],
//  3. passes it requests, one at a time, and calls [Coordinator.Tick] at [Coordinator.Deadline],
//  4. appends what [Coordinator.TakeRecords] returns after each of those calls,
//  5. once those have committed, writes the markers that [Coordinator.TakeEndings] asks for, and
//     reports back through [Coordinator.MarkersWritten].
//
// As in package group, the state runs ahead of the log. The caller must hold back each reply until
// every record taken so far has committed, and must discard the Coordinator if an append fails.
package txn

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sillage-io/sillage/protocol"
)

const (
	// maxPartitions bounds the partitions of one transaction, which every record of it lists.
	maxPartitions = 100_000

	// lastUsableEpoch leaves room for the bump that fences its holder.
	lastUsableEpoch = math.MaxInt16 - 1
	noID            = -1
	noEpoch         = -1
)

// ErrNeedsProducerID refuses a request, with nothing changed, until [Coordinator.Supply] is called.
var ErrNeedsProducerID = errors.New("the request needs a producer id that was never used")

// Config holds the broker settings that govern transactions.
type Config struct {
	MaxTimeout           time.Duration // transaction.max.timeout.ms
	TimeoutCheckInterval time.Duration // transaction.abort.timed.out.transaction.cleanup.interval.ms
	IDExpiration         time.Duration // transactional.id.expiration.ms
	ExpiryCheckInterval  time.Duration // transaction.remove.expired.transaction.cleanup.interval.ms
}

// Producer is one holder of a transactional id.
type Producer struct {
	ID    int64 `json:"id"`
	Epoch int16 `json:"epoch"`
}

// NoProducer stands where a request or a reply names none.
var NoProducer = Producer{ID: noID, Epoch: noEpoch}

// Partition names a partition that a transaction writes to.
type Partition struct {
	Topic string `json:"topic"`
	Index int32  `json:"index"`
}

func comparePartitions(a, b Partition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// Protocol is the version of the transaction protocol that a request belongs to.
type Protocol int16

const (
	// Classic producers add each partition themselves, and keep their epoch.
	Classic Protocol = 0
	// Version2 producers get a new epoch with each transaction (KIP-890).
	Version2 Protocol = 2
)

// transaction is the latest record of a transactional id.
type transaction struct {
	id       string
	producer Producer
	// lastEpoch is that of a producer which may not have heard of its bump yet, and may ask again.
	lastEpoch int16
	// previousID and nextID are the producer ids on either side of one whose epochs run out.
	previousID, nextID int64

	state      kmsg.TransactionState
	protocol   Protocol
	partitions []Partition // in order; never changed in place

	timeoutMs            int32
	startedMs, updatedMs int64
}

func (t transaction) isEnding() bool {
	return t.state == kmsg.TransactionStatePrepareCommit || t.state == kmsg.TransactionStatePrepareAbort
}

func (t transaction) commits() bool {
	return t.state == kmsg.TransactionStatePrepareCommit || t.state == kmsg.TransactionStateCompleteCommit
}

// Coordinator holds the transactional ids of one partition. It is not safe for concurrent use.
type Coordinator struct {
	config Config
	logger *slog.Logger

	transactions map[string]transaction
	ongoing      map[string]bool
	// marked are the ids whose markers are all written, and whose records do not say so yet.
	marked  map[string]bool
	spareID int64

	now                                   time.Time // of the call in progress
	completeAt, checkTimeoutsAt, expireAt time.Time

	records []protocol.Record
	endings []Ending
	failure error
}

// New returns an empty coordinator.
func New(config Config, logger *slog.Logger) *Coordinator {
	return &Coordinator{
		config: config, logger: logger, spareID: noID,
		transactions: map[string]transaction{}, ongoing: map[string]bool{}, marked: map[string]bool{},
	}
}

// Start ends recovery, and asks again for the markers of each transaction that was ending.
func (c *Coordinator) Start(now time.Time) {
	c.now = now
	c.checkTimeoutsAt, c.expireAt = now.Add(c.config.TimeoutCheckInterval), now.Add(c.config.ExpiryCheckInterval)
	for _, id := range sortedKeys(c.transactions) {
		if t := c.transactions[id]; t.isEnding() {
			c.askForMarkers(t)
		}
	}
}

// Supply gives the coordinator a producer id that no one has had.
func (c *Coordinator) Supply(producerID int64) { c.spareID = producerID }

func (c *Coordinator) takeSpareID() (int64, error) {
	id := c.spareID
	if c.spareID = noID; id == noID {
		return noID, ErrNeedsProducerID
	}
	return id, nil
}

// TakeRecords returns the records written since the last call, in order. An error means that
// one of them could not be replayed: none may be appended, and the coordinator is unusable.
func (c *Coordinator) TakeRecords() ([]protocol.Record, error) {
	records := c.records
	c.records = nil
	return records, c.failure
}

// find returns an id's state for a request.
func (c *Coordinator) find(now time.Time, id string) (transaction, bool) {
	c.now = now
	if c.marked[id] {
		c.complete(id)
	}
	t, found := c.transactions[id]
	return t, found
}

func (c *Coordinator) store(t transaction) {
	t.updatedMs = c.now.UnixMilli()
	c.write(t.id, t.encode())
}

// write is the only way in which a request changes durable state. A nil value is a tombstone.
func (c *Coordinator) write(id string, value []byte) {
	record := protocol.Record{Timestamp: c.now.UnixMilli(), Key: recordKey(id), Value: value}
	if err := c.Replay(record); err != nil {
		c.failure = err
	}
	c.records = append(c.records, record)
}

// sortedKeys keeps replies and records in the same order from run to run.
func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
