package stream

import (
	"encoding/binary"

	"github.com/sillage-io/sillage/stream/internal/flow"
	"github.com/sillage-io/sillage/stream/internal/join"
)

// Pair is a result of a join. A side that it does not have is zero.
type Pair[L, R any] struct {
	Left              L
	Right             R
	HasLeft, HasRight bool
}

const (
	pairHasLeft = 1 << iota
	pairHasRight
)

// pairCodec writes a byte of flags, then the left value after its length, then the right.
func pairCodec[L, R any](left Codec[L], right Codec[R]) Codec[Pair[L, R]] {
	const lengthBytes = 4
	return codec[Pair[L, R]]{"pair(" + left.Name() + ", " + right.Name() + ")",
		func(dst []byte, pair Pair[L, R]) (_ []byte, err error) {
			flags := len(dst)
			dst = append(dst, 0)
			if pair.HasLeft {
				start := len(dst) + lengthBytes
				if dst, err = left.Append(binary.BigEndian.AppendUint32(dst, 0), pair.Left); err != nil {
					return nil, err
				}
				dst[flags] |= pairHasLeft
				binary.BigEndian.PutUint32(dst[flags+1:], uint32(len(dst)-start))
			}
			if !pair.HasRight {
				return dst, nil
			}
			dst[flags] |= pairHasRight
			return right.Append(dst, pair.Right)
		},
		func(data []byte) (pair Pair[L, R], err error) {
			if len(data) == 0 {
				return pair, flow.ErrMalformed
			}
			pair.HasLeft, pair.HasRight, data = data[0]&pairHasLeft != 0, data[0]&pairHasRight != 0, data[1:]
			if pair.HasLeft {
				if len(data) < lengthBytes || int64(binary.BigEndian.Uint32(data)) > int64(len(data)-lengthBytes) {
					return pair, flow.ErrMalformed
				}
				end := lengthBytes + int(binary.BigEndian.Uint32(data))
				pair.Left, err = left.Decode(data[lengthBytes:end:end])
				data = data[end:]
			}
			if pair.HasRight && err == nil {
				pair.Right, err = right.Decode(data)
			}
			return pair, err
		}}
}

// slots implements join.Slots.
type slots[L, R any] struct {
	left        L
	right       R
	leftValues  Codec[L]
	rightValues Codec[R]
	condition   func(L, R) (bool, error) // may be nil
	emit        flow.Emit[Pair[L, R]]
}

func (s *slots[L, R]) Append(side join.Side, dst []byte) ([]byte, error) {
	if side == join.Left {
		return s.leftValues.Append(dst, s.left)
	}
	return s.rightValues.Append(dst, s.right)
}

func (s *slots[L, R]) Decode(side join.Side, data []byte) (err error) {
	if side == join.Left {
		s.left, err = s.leftValues.Decode(data)
	} else {
		s.right, err = s.rightValues.Decode(data)
	}
	return err
}

func (s *slots[L, R]) Match() (bool, error) {
	if s.condition == nil {
		return true, nil
	}
	return s.condition(s.left, s.right)
}

func (s *slots[L, R]) Emit(meta *flow.Meta, left, right bool) {
	pair := Pair[L, R]{HasLeft: left, HasRight: right}
	if left {
		pair.Left = s.left
	}
	if right {
		pair.Right = s.right
	}
	s.emit(meta, pair)
}

// accept passes each record of both of a step's inputs to take, with its value in its slot.
func (s *slots[L, R]) accept(step *flow.Step, take func(join.Side, *flow.Meta)) {
	flow.Accept(step, int(join.Left), func(meta *flow.Meta, value L) {
		s.left = value
		take(join.Left, meta)
	})
	flow.Accept(step, int(join.Right), func(meta *flow.Meta, value R) {
		s.right = value
		take(join.Right, meta)
	})
}

// findIn fills the right slot from a table's state.
func (s *slots[L, R]) findIn(versions *flow.Cells[version[R]], key []byte) bool {
	current, found := versions.Get(key)
	s.right = current.value
	return found
}
