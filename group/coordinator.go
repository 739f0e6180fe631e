// Package group is the coordinator for one partition of __consumer_offsets: the groups that
// hash to it, their members and their committed offsets. It is not offered to other programs.
//
// A [Coordinator] is a state machine with no sockets, files or clock. Its caller
//
//  1. feeds it the partition's records through [Coordinator.Replay],
//  2. calls [Coordinator.Start],
//  3. passes it requests, one at a time, and calls [Coordinator.Tick] at [Coordinator.Deadline],
//  4. appends what [Coordinator.TakeRecords] returns after each of those calls.
//
// A write takes effect in memory at once, through the same Replay that recovery uses, so the
// state runs ahead of the log. The caller must therefore hold back each reply until every record
// taken so far has committed, and must discard the Coordinator if an append fails.
package group

import (
	"io"
	"iter"
	"log/slog"
	"math"
	"time"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sillage-io/sillage/protocol"
)

const (
	// MaxWriteBytes bounds the keys and values that must be stored together: those of one
	// offset commit, or a group's members with their subscriptions and assignments.
	MaxWriteBytes = 8 << 20

	// maxStringBytes is the longest string that Kafka's record formats can hold.
	maxStringBytes = math.MaxInt16
)

// Config holds the broker settings that govern groups.
type Config struct {
	InitialRebalanceDelay  time.Duration // group.initial.rebalance.delay.ms
	MinSessionTimeout      time.Duration // group.min.session.timeout.ms
	MaxSessionTimeout      time.Duration // group.max.session.timeout.ms
	MaxSize                int           // group.max.size
	OffsetMetadataMaxSize  int           // offset.metadata.max.bytes
	OffsetsRetention       time.Duration // offsets.retention.minutes
	RetentionCheckInterval time.Duration // offsets.retention.check.interval.ms

	Consumer ConsumerConfig
	// Share gives the settings that are in force for a share group.
	Share func(groupID string) ShareSettings
}

// Topic is what a coordinator needs to know about a topic.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions int32
}

// Topics is an unchanging view of the cluster's topics.
type Topics interface {
	ByName(name string) (Topic, bool)
	ByID(id [16]byte) (Topic, bool)
	// All yields every topic, in the order of their names.
	All() iter.Seq[Topic]
}

// commitClaim is who a commit says it comes from, and what it is for.
type commitClaim struct {
	memberID   string
	instanceID *string
	generation int32 // the member's epoch, in a consumer group
	// version is that of OffsetCommit, or of TxnOffsetCommit if transactional is set.
	version       int16
	transactional bool
	partitions    []topicPartition
}

// group is what offsets and the admin requests need from a group of any type.
type group interface {
	// summary gives the group's type, state and protocol type, as ListGroups spells them.
	summary() (groupType, state, protocolType string)
	isEmpty() bool
	// admitCommit decides whether this client may commit offsets now.
	admitCommit(claim commitClaim) *kerr.Error
	admitOffsetDelete() *kerr.Error
	subscribesTo(topic string) bool
	// retainedSinceMs gives the time from which the retention of an offset counts, or false
	// while the group keeps its offsets however old they are.
	retainedSinceMs(offset committedOffset) (int64, bool)
	// recordKeys lists the keys to tombstone when the group is deleted.
	recordKeys() [][]byte
	// resume starts the timers of a group that was just loaded; stop cancels them all.
	resume()
	stop()
}

// Coordinator holds the groups and offsets of one partition. It is not safe for concurrent use.
type Coordinator struct {
	config Config
	random io.Reader
	logger *slog.Logger

	groups  map[string]group
	offsets offsetStore
	pending pendingOffsets
	topics  Topics
	// topicsView rises with each SetTopics, so that a group can tell when to look at them again.
	topicsView uint64

	now         time.Time // of the call in progress
	timers      timerQueue
	expiryTimer timer

	records []protocol.Record
	failure error
}

// New returns an empty coordinator. Member ids are drawn from random, which must not fail.
func New(config Config, random io.Reader, logger *slog.Logger) *Coordinator {
	return &Coordinator{
		config:  config,
		random:  random,
		logger:  logger,
		groups:  map[string]group{},
		offsets: newOffsetStore(),
		pending: newPendingOffsets(),
	}
}

// Start ends recovery. Every member gets a full session in which to find its new coordinator.
// Offsets of topics missing from topics are deleted, so the view must be no older than the
// records that were replayed.
func (c *Coordinator) Start(now time.Time, topics Topics) {
	c.SetTopics(now, topics)
	for _, id := range sortedKeys(c.groups) {
		c.groups[id].resume()
	}
	c.scheduleExpiry()
}

// Deadline reports when Tick next has work to do. A started coordinator always has some.
func (c *Coordinator) Deadline() time.Time {
	return c.timers.earliest()
}

// Tick acts on every timeout that has passed.
func (c *Coordinator) Tick(now time.Time) {
	c.now = now
	c.timers.fireDue(now)
}

// TakeRecords returns the records written since the last call, in order. An error means that
// one of them could not be replayed: none may be appended, and the coordinator is unusable.
func (c *Coordinator) TakeRecords() ([]protocol.Record, error) {
	records := c.records
	c.records = nil
	return records, c.failure
}

// write is the only way in which a request changes durable state. A nil value is a tombstone.
func (c *Coordinator) write(key, value []byte) { c.writeThrough(c.Replay, key, value) }

func (c *Coordinator) writeThrough(replay func(protocol.Record) error, key, value []byte) {
	record := protocol.Record{Timestamp: c.now.UnixMilli(), Key: key, Value: value}
	if err := replay(record); err != nil {
		c.failure = err
	}
	c.records = append(c.records, record)
}

func (c *Coordinator) after(delay time.Duration, t *timer, fire func()) {
	c.timers.set(t, c.now.Add(delay), fire)
}

// PartitionFor returns the partition of __consumer_offsets that holds a group. It is Kafka's
// choice, which rests on Java's hash of a string.
func PartitionFor(groupID string, partitions int32) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(groupID)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % partitions
}

// code gives the wire code of an error that may be nil.
func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}
