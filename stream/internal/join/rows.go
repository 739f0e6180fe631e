package join

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

const (
	// maxInlineBytes bounds what a new row makes its key write again, for each side.
	maxInlineBytes = 1024
	// A scan's pages grow, since many end at their first row.
	firstPageRows, maxPageRows = 8, 1024
)

// rowID orders the rows of one side of a key.
type rowID struct {
	hash   uint32 // of the value, in a join that must find rows by it
	time   int64
	serial uint64
}

const rowIDBytes = 4 + flow.TimeBytes + 8

var (
	firstID = rowID{time: math.MinInt64}
	lastID  = rowID{math.MaxUint32, math.MaxInt64, math.MaxUint64}
)

func (a rowID) compare(b rowID) int {
	return cmp.Or(cmp.Compare(a.hash, b.hash), cmp.Compare(a.time, b.time), cmp.Compare(a.serial, b.serial))
}

// row is a record that waits for matches.
type row struct {
	id      rowID
	matched bool // kept up to date only on a side whose unmatched records are emitted
	headers []kgo.RecordHeader
	value   []byte
}

func appendRow(dst []byte, r row) []byte {
	return append(flow.AppendHeaders(appendFlag(dst, r.matched), r.headers), r.value...)
}

func appendFlag(dst []byte, set bool) []byte {
	if set {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// summary is what a key's cell holds.
type summary struct {
	nextSerial uint64
	sides      [2]shelf
}

type shelf struct {
	inlineID rowID
	inline   []byte // nil, or a row
	spilled  uint64
}

func (s *shelf) holds(id rowID) bool { return s.inline != nil && s.inlineID == id }
func (s *shelf) empty() bool         { return s.inline == nil && s.spilled == 0 }

func appendSummary(dst []byte, s summary) ([]byte, error) {
	dst = binary.AppendUvarint(dst, s.nextSerial)
	for _, side := range s.sides {
		dst = flow.AppendBytes(binary.AppendUvarint(dst, side.spilled), side.inline)
		if side.inline != nil {
			dst = binary.AppendUvarint(dst, uint64(side.inlineID.hash))
			dst = binary.AppendUvarint(binary.AppendVarint(dst, side.inlineID.time), side.inlineID.serial)
		}
	}
	return dst, nil
}

func decodeSummary(data []byte) (summary, error) {
	r := flow.Reader{Data: data}
	s := summary{nextSerial: r.Uint()}
	for i := range s.sides {
		side := &s.sides[i]
		if side.spilled, side.inline = r.Uint(), r.Bytes(); side.inline != nil {
			side.inlineID = rowID{uint32(r.Uint()), r.Int(), r.Uint()}
		}
	}
	return s, r.Close()
}

// rows stores both sides of a join of streams. A key's cell has a count and one row of each side, so the usual probe,
// of a side with one row or none, is answered from the cache. Further rows spill into an entry each, so that adding
// one writes the same however many the key has.
//
// It works on one key at a time, from open to save.
type rows struct {
	step      *flow.Step
	summaries *flow.Cells[summary]
	spills    [2]*flow.Sorted

	key     []byte
	summary summary

	from, to, data []byte // scratch
}

func newRows(step *flow.Step) *rows {
	return &rows{
		step: step, summaries: flow.NewCells(step, "keys", appendSummary, decodeSummary),
		spills: [2]*flow.Sorted{flow.NewSorted(step, "left"), flow.NewSorted(step, "right")},
	}
}

func (s *rows) open(key []byte) {
	s.key = key
	s.summary, _ = s.summaries.Get(key)
}

func (s *rows) save() {
	if s.empty(Left) && s.empty(Right) {
		s.summaries.Delete(s.key)
	} else {
		s.summaries.Put(s.key, s.summary)
	}
}

func (s *rows) empty(side Side) bool { return s.summary.sides[side].empty() }

func (s *rows) spillKey(dst []byte, id rowID) []byte {
	dst = append(binary.AppendUvarint(dst[:0], uint64(len(s.key))), s.key...)
	return binary.BigEndian.AppendUint64(flow.AppendTime(binary.BigEndian.AppendUint32(dst, id.hash), id.time), id.serial)
}

// add stores a row under a new serial number, which it returns.
func (s *rows) add(side Side, r row) uint64 {
	r.id.serial = s.summary.nextSerial
	s.summary.nextSerial++
	s.data = appendRow(s.data[:0], r)
	if shelf := &s.summary.sides[side]; shelf.inline == nil && len(s.data) <= maxInlineBytes {
		shelf.inlineID, shelf.inline = r.id, bytes.Clone(s.data)
	} else {
		shelf.spilled++
		s.from = s.spillKey(s.from, r.id)
		s.spills[side].Add(s.from, s.data)
	}
	return r.id.serial
}

func (s *rows) setMatched(side Side, r row, matched bool) {
	r.matched = matched
	s.data = appendRow(s.data[:0], r)
	if shelf := &s.summary.sides[side]; shelf.holds(r.id) {
		shelf.inline = bytes.Clone(s.data) // a decoded value may share the old bytes
	} else {
		s.from = s.spillKey(s.from, r.id)
		s.spills[side].Put(s.from, s.data)
	}
}

func (s *rows) remove(side Side, id rowID) {
	if shelf := &s.summary.sides[side]; shelf.holds(id) {
		shelf.inline = nil
	} else {
		shelf.spilled--
		s.from = s.spillKey(s.from, id)
		s.spills[side].Delete(s.from)
	}
}

// scan visits the rows from first to last, both included, until visit returns false. visit may scan, and setMatched.
func (s *rows) scan(side Side, first, last rowID, visit func(row) bool) {
	shelf := s.summary.sides[side]
	if shelf.inline != nil && first.compare(shelf.inlineID) <= 0 && shelf.inlineID.compare(last) <= 0 {
		if r, ok := s.decode(shelf.inlineID, shelf.inline); !ok || !visit(r) || first == last {
			return
		}
	}
	for limit := firstPageRows; shelf.spilled > 0 && !s.step.Failed(); limit = min(4*limit, maxPageRows) {
		s.from, s.to = s.spillKey(s.from, first), append(s.spillKey(s.to, last), 0)
		page := s.spills[side].Range(s.from, s.to, limit)
		for _, entry := range page {
			id := entry.Key[len(entry.Key)-rowIDBytes:]
			first = rowID{binary.BigEndian.Uint32(id), flow.TimeOf(id[4:]), binary.BigEndian.Uint64(id[4+flow.TimeBytes:])}
			if r, ok := s.decode(first, entry.Value); !ok || !visit(r) {
				return
			}
		}
		if len(page) < limit {
			return
		}
		first.serial++
	}
}

func (s *rows) decode(id rowID, data []byte) (_ row, ok bool) {
	r := flow.Reader{Data: data}
	decoded := row{id: id, matched: r.Byte() == 1, headers: r.Headers()}
	decoded.value = r.Data
	if r.Failed() {
		s.step.Fail(fmt.Errorf("reading the state of key %q: %w", s.key, flow.ErrMalformed))
	}
	return decoded, !r.Failed()
}
