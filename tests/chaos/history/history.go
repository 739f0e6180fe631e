// Package history holds what the clients of a fault run were told, and checks it against Kafka's promises.
// It is not offered to other programs.
package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// History is all that one run's clients did and saw. Its times count from the start of the run, on one monotonic clock.
type History struct {
	Topics []Topic
	// Writes are in the order in which they were first sent.
	Writes       []*Write
	Transactions []*Transaction
	Polls        []Poll
	Commits      []Commit
	Lookups      []Lookup
	// Finals are the reads of every replica, once all clients have stopped.
	Finals []Final
	// Stalls say what did not recover after the faults, and Errors what a client was told that no fault excuses.
	Stalls, Errors []string
}

// Topic says which records the broker may remove.
type Topic struct {
	Name       string
	Partitions int32
	Compacted  bool
	// Trimmed lets retention move the start, as long as KeptBytes remain.
	Trimmed   bool
	KeptBytes int
}

// Partition names one partition of a topic.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

// Span is when a request was first sent, and when its client stopped waiting.
type Span struct{ Began, Ended time.Duration }

func (s Span) String() string {
	return fmt.Sprintf("%.3fs to %.3fs", s.Began.Seconds(), s.Ended.Seconds())
}

// Outcome is what a client knows of a request.
type Outcome string

// The outcomes of a write or a commit.
const (
	OK Outcome = "ok"
	// Failed means that every attempt was refused for good, so it must never take effect.
	Failed Outcome = "failed"
	// Unknown means that it may take effect at any later time, or never.
	Unknown Outcome = "unknown"
)

// Record is a record's content. No two writes have the same ID.
type Record struct {
	ID        string
	Key       string `json:",omitempty"`
	Checksum  uint32 `json:",omitempty"`
	Tombstone bool   `json:",omitempty"`
	// Marker is set on the broker's own records, which end transactions.
	Marker bool `json:",omitempty"`
}

// Entry is a record as a reader got it.
type Entry struct {
	Offset int64
	Record
}

// Write is one record that an idempotent or transactional producer sent, however many times.
type Write struct {
	Record
	Span
	Producer    string
	Partition   Partition
	Transaction string `json:",omitempty"`
	Outcome     Outcome
	// Offsets has one for each acknowledgement: an acknowledged batch may be sent again on purpose.
	Offsets []int64
	// Delayed means that it was first sent after its transaction had ended, under an epoch that had passed.
	Delayed bool   `json:",omitempty"`
	Error   string `json:",omitempty"`
}

// Ending is what a producer knows of its transaction.
type Ending string

// The endings of a transaction.
const (
	Committed Ending = "committed"
	// Aborted means that its producer never asked to commit it.
	Aborted Ending = "aborted"
	Refused Ending = "refused"
	InDoubt Ending = "in doubt"
)

// Transaction is one transaction. Its producer asks to commit only if all of its writes were acknowledged.
type Transaction struct {
	ID            string
	ProducerID    int64
	ProducerEpoch int16
	Ending        Ending
	// CommitAsked is when the first request to commit was sent.
	CommitAsked time.Duration
	// Fenced means that a successor had been started before then.
	Fenced bool `json:",omitempty"`
	// Abandoned means that it was left to its timeout.
	Abandoned   bool         `json:",omitempty"`
	DelayedEnds []DelayedEnd `json:",omitempty"`
	Error       string       `json:",omitempty"`
}

// DelayedEnd is an EndTxn of an earlier epoch, sent to a coordinator that had just described a later transaction as open.
type DelayedEnd struct {
	Epoch   int16
	Commit  bool
	Outcome Outcome
}

// Poll is a reader's claim that Entries are all that it may see from offset From up to Next.
type Poll struct {
	Reader        string
	Group         string `json:",omitempty"`
	Partition     Partition
	ReadCommitted bool
	At            time.Duration
	From, Next    int64
	// LogStart is the partition's start according to the same answer.
	LogStart int64
	Entries  []Entry
}

// Final is a read of all of one replica, markers included. Next is the partition's end.
type Final struct {
	Poll
	LastStable int64
	Bytes      int
}

// Commit is one attempt to commit a group's offset, or all attempts in one transaction.
type Commit struct {
	Span
	Group       string
	Partition   Partition
	Offset      int64
	Transaction string `json:",omitempty"`
	Outcome     Outcome
	// Zombie means that it names a generation which its sender knew to have passed.
	Zombie bool `json:",omitempty"`
}

// NoOffset is the offset of a group that has committed none.
const NoOffset = -1

// Lookup is an answer to an OffsetFetch that required stable offsets.
type Lookup struct {
	Span
	Group     string
	Partition Partition
	Offset    int64
}

// WriteTo writes one event on each line, as its type and its JSON.
func (h *History) WriteTo(w io.Writer) (int64, error) {
	var lines bytes.Buffer
	appendLines(&lines, "topic", h.Topics)
	appendLines(&lines, "write", h.Writes)
	appendLines(&lines, "transaction", h.Transactions)
	appendLines(&lines, "poll", h.Polls)
	appendLines(&lines, "commit", h.Commits)
	appendLines(&lines, "lookup", h.Lookups)
	appendLines(&lines, "final", h.Finals)
	appendLines(&lines, "stall", h.Stalls)
	appendLines(&lines, "error", h.Errors)
	return lines.WriteTo(w)
}

func appendLines[Event any](lines *bytes.Buffer, name string, events []Event) {
	encoder := json.NewEncoder(lines)
	for _, event := range events {
		lines.WriteString(name + " ")
		_ = encoder.Encode(event) // Events are plain data, and a buffer takes every write.
	}
}
