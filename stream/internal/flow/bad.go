package flow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// BadRecords says what becomes of a record that cannot be decoded or processed. The zero value fails the task.
type BadRecords struct {
	Skip   bool
	Topic  string      // for dead letters
	Notify func(error) // told of each record that is skipped or dead-lettered; may be nil
}

// badRecordError is a record that a step rejected.
type badRecordError struct {
	Origin string // empty if a timer made the record
	Err    error
}

func (e *badRecordError) Error() string {
	if e.Origin == "" {
		return fmt.Sprintf("bad record: %v", e.Err)
	}
	return fmt.Sprintf("bad record at %s: %v", e.Origin, e.Err)
}

func (e *badRecordError) Unwrap() error { return e.Err }

// cause is the input that the task is working on, as it arrived.
type cause struct {
	record *kgo.Record // nil for a timer or a custom source
	meta   *Meta
	value  []byte
}

func (c cause) origin() string {
	if c.record == nil {
		return ""
	}
	return fmt.Sprintf("topic %s, partition %d, offset %d", c.record.Topic, c.record.Partition, c.record.Offset)
}

const maxReasonBytes = 1024

func (c cause) deadLetter(topic string, meta *Meta, step *Step, err error) *kgo.Record {
	if c.meta != nil {
		meta = c.meta
	}
	reason := fmt.Sprintf("%v: %v", step.Node, err)
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
	letter := step.task.newRecord(topic, c.value)
	letter.Key = meta.Key
	letter.Headers = append(slices.Clip(meta.Headers),
		kgo.RecordHeader{Key: "sillage-error", Value: []byte(reason)},
		kgo.RecordHeader{Key: "sillage-origin", Value: []byte(c.origin())})
	return letter
}
