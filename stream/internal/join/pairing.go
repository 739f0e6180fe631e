// Package join keeps the state of joins, and decides which records meet. It is not offered to other programs.
package join

import (
	"fmt"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// Side is an input of a join.
type Side int

// The sides, which are also the indexes of the step's inputs.
const (
	Left Side = iota
	Right
)

func (s Side) other() Side { return 1 - s }

// Slots holds one value of each side, so that this package need not know their types. A record's value is in its
// side's slot when a join is given that record.
type Slots interface {
	// Append encodes a slot.
	Append(side Side, dst []byte) ([]byte, error)
	// Decode fills a slot.
	Decode(side Side, data []byte) error
	// Match tests the two values against the join's condition.
	Match() (bool, error)
	// Emit passes on one value, or both.
	Emit(meta *flow.Meta, left, right bool)
}

// Config is what every join needs.
type Config struct {
	Step  *flow.Step
	Slots Slots
	// Keeps says for each side whether a record with no match is emitted alone.
	Keeps [2]bool
}

// pairing is Slots with its failures dealt with.
type pairing struct {
	Config
	out     flow.Meta
	encoded []byte
}

// encode returns a slot's bytes, which last until the next call, or rejects the record.
func (p *pairing) encode(side Side, meta *flow.Meta) (value []byte, ok bool) {
	value, err := p.Slots.Append(side, p.encoded[:0])
	if err != nil {
		p.Step.Reject(meta, err)
		return nil, false
	}
	p.encoded = value
	return value, true
}

// load fills a slot from the state.
func (p *pairing) load(side Side, value []byte) (ok bool) {
	err := p.Slots.Decode(side, value)
	if err != nil {
		p.Step.Fail(fmt.Errorf("reading a stored record: %w", err))
	}
	return err == nil
}

func (p *pairing) match(meta *flow.Meta) bool {
	matched, err := p.Slots.Match()
	if err != nil {
		p.Step.Reject(meta, err)
	}
	return matched && err == nil
}

// emitPair emits the same record whichever of the two came first, so that a retraction equals what it withdraws.
func (p *pairing) emitPair(key []byte, side Side, own, other row, retraction bool) {
	p.out = flow.Meta{Key: key, Headers: own.headers, Time: max(own.id.time, other.id.time), Retraction: retraction}
	if side == Right {
		p.out.Headers = other.headers
	}
	p.Slots.Emit(&p.out, true, true)
}

func (p *pairing) emitAlone(key []byte, side Side, alone row, retraction bool) {
	p.out = flow.Meta{Key: key, Headers: alone.headers, Time: alone.id.time, Retraction: retraction}
	p.Slots.Emit(&p.out, side == Left, side == Right)
}
