package flow

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A repartition's topic holds frames, each with many values for one task, since a Kafka record for each value would
// cost more than most steps do. A frame is:
//
//	version, sender's partition, number of senders, then entries to the end
//	entry: valueEntry or retractionEntry, time, key, headers, value
//	       markEntry, mark
const (
	frameVersion = 1
	frameBytes   = 64 << 10 // a frame is sent when it reaches this
)

const (
	valueEntry = iota
	retractionEntry
	markEntry
)

// Routing says which task of the next stage gets a record.
type Routing string

// The routings.
const (
	Keyed      Routing = "by key"
	RoundRobin Routing = "round robin"
	Broadcast  Routing = "broadcast"
)

// Shuffle is a repartition: the Sends of one node, and the Receives of another. Both have its Name.
type Shuffle struct {
	Name        string
	Routing     Routing
	Parallelism int // 0 leaves it to Plan.Shape
	Sender      *Node
}

type sender struct {
	step        *Step
	topic       string
	header      []byte
	frames      [][]byte // for each receiver
	next        int
	sent        Mark
	partitioner kgo.TopicPartitioner
	probe       kgo.Record
	entry       []byte
}

// Send is the Build of a repartition's first node.
func Send[T any](step *Step, encode func([]byte, T) ([]byte, error)) {
	config, shuffle := step.task.config, step.Node.Sends
	s := &sender{
		step: step, topic: config.ShuffleTopic(shuffle), sent: unheard, next: config.Partition,
		frames: make([][]byte, config.Shape.Partitions[shuffle]),
		// Kafka's own hash, so that a keyed stream can meet a topic that a stock producer partitioned.
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""),
	}
	s.header = binary.AppendUvarint([]byte{frameVersion}, uint64(config.Partition))
	s.header = binary.AppendUvarint(s.header, uint64(config.Shape.Tasks[config.Stage]))
	step.Deliver = s.deliver
	encoded := []byte{}
	Accept(step, 0, func(meta *Meta, value T) {
		data, err := encode(encoded[:0], value)
		if err != nil {
			step.Reject(meta, err)
			return
		}
		encoded = data
		s.route(meta, data)
	})
}

func (s *sender) route(meta *Meta, value []byte) {
	kind := byte(valueEntry)
	if meta.Retraction {
		kind = retractionEntry
	}
	s.entry = binary.AppendVarint(append(s.entry[:0], kind), meta.Time)
	s.entry = AppendBytes(AppendHeaders(AppendBytes(s.entry, meta.Key), meta.Headers), value)
	s.step.Counts.Written++
	switch routing := s.step.Node.Sends.Routing; {
	case routing == Broadcast || len(s.frames) == 1:
		for to := range s.frames {
			s.add(to)
		}
	case routing == Keyed:
		if s.probe.Key = meta.Key; meta.Key == nil {
			s.probe.Key = []byte{}
		}
		s.add(s.partitioner.Partition(&s.probe, len(s.frames)))
	default:
		s.next = (s.next + 1) % len(s.frames)
		s.add(s.next)
	}
}

func (s *sender) add(to int) {
	if len(s.frames[to])+len(s.entry) > frameBytes {
		s.send(to)
	}
	if len(s.frames[to]) == 0 {
		s.frames[to] = append(s.frames[to], s.header...)
	}
	s.frames[to] = append(s.frames[to], s.entry...)
	s.step.Hold(len(s.entry))
}

func (s *sender) send(to int) {
	frame := s.frames[to]
	if len(frame) == 0 {
		return
	}
	task := s.step.task
	record := task.newRecord(s.topic, task.keep(frame))
	record.Partition = int32(to)
	s.frames[to] = frame[:0]
	task.uncommitted -= min(len(frame), task.uncommitted) // write counts it again
	task.write(record)
}

func (s *sender) deliver(context.Context) error {
	mark := s.step.mark
	// With no step to act on it, only the end matters.
	tell := mark != s.sent && (mark.At == Ended || s.step.task.config.Plan.timed[s.step.Node])
	if tell {
		s.sent, s.entry = mark, appendMark(append(s.entry[:0], markEntry), mark)
	}
	for to := range s.frames {
		if tell {
			s.add(to)
		}
		s.send(to)
	}
	return nil
}

// wakeGraceMillis holds the watermark when the first of several idle senders wakes. Records often reach all their
// partitions at once, and the first to be heard would make the others' late.
const wakeGraceMillis = 1000

// maxSenders bounds what a frame can make its receiver allocate.
const maxSenders = 1 << 17

type receiver struct {
	step      *Step
	emit      func(*Meta, []byte)
	stored    *Cells[[]Mark]
	marks     []Mark
	last      Mark
	heldUntil int64
	meta      Meta
}

// Receive is the Build of a repartition's second node.
func Receive[T any](step *Step, decode func([]byte) (T, error)) {
	emit := Output[T](step, 0)
	r := &receiver{step: step, last: unheard, stored: NewCells(step, "#senders", appendMarks, decodeMarks)}
	r.marks, _ = r.stored.Get(nil)
	r.emit = func(meta *Meta, data []byte) {
		if value, err := decode(data); err != nil {
			step.Reject(meta, err)
		} else {
			emit(meta, value)
		}
	}
	step.input = &Input{Step: step, Topic: step.task.config.ShuffleTopic(step.Node.Receives), receiver: r}
}

func (r *receiver) take(record *kgo.Record) {
	r.step.task.cause = cause{record: record}
	if err := r.read(record); err != nil {
		r.step.Fail(fmt.Errorf("%s: %w", r.step.task.cause.origin(), err))
	}
}

func (r *receiver) read(record *kgo.Record) error {
	frame := Reader{Data: record.Value}
	if version := frame.Byte(); version > frameVersion {
		return fmt.Errorf("the record has format version %d, and this release reads up to %d", version, frameVersion)
	}
	from, senders := frame.Uint(), frame.Uint()
	if from >= senders || senders > maxSenders {
		return ErrMalformed
	}
	for uint64(len(r.marks)) < senders {
		r.marks = append(r.marks, unheard)
	}
	for len(frame.Data) > 0 && !r.step.Failed() {
		kind := frame.Byte()
		if kind == markEntry {
			r.marks[from] = frame.mark()
			r.stored.Put(nil, r.marks)
			continue
		}
		r.meta = Meta{Retraction: kind == retractionEntry, Time: frame.Int(), Key: frame.Bytes(), Headers: frame.Headers()}
		value := frame.Bytes()
		if kind > markEntry || frame.Failed() {
			return ErrMalformed
		}
		r.step.Counts.Read++
		r.step.task.cause = cause{record: record, meta: &r.meta, value: value}
		r.emit(&r.meta, value)
	}
	return frame.Close()
}

// HoldsValues says whether a repartition's record may have more in it than watermarks.
func HoldsValues(record []byte) bool {
	frame := Reader{Data: record}
	version, _, _ := frame.Byte(), frame.Uint(), frame.Uint()
	for len(frame.Data) > 0 {
		if frame.Byte() != markEntry {
			return true
		}
		frame.mark()
	}
	return version != frameVersion || frame.Failed()
}

func (r *receiver) mark() Mark {
	if len(r.marks) == 0 {
		return unheard
	}
	mark, now := Combine(r.marks), r.step.task.now
	if r.last.Idle && !mark.Idle && len(r.marks) > 1 {
		r.heldUntil = now + wakeGraceMillis
	}
	if now < r.heldUntil && mark.At != Ended {
		mark.At = min(mark.At, r.last.At)
	}
	r.last = mark
	return mark
}

func appendMarks(dst []byte, marks []Mark) ([]byte, error) {
	for _, mark := range marks {
		dst = appendMark(dst, mark)
	}
	return dst, nil
}

func decodeMarks(data []byte) ([]Mark, error) {
	var marks []Mark
	r := Reader{Data: data}
	for len(r.Data) > 0 {
		marks = append(marks, r.mark())
	}
	return marks, r.Close()
}
