package fold

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/sillage-io/sillage/stream/internal/flow"
)

// ErrNotHeld is the fault of a retraction that matches nothing.
var ErrNotHeld = errors.New("it retracts a value that its window does not hold")

// Ranking is a multiset, with the best value first.
type Ranking[V any] []rank[V]

type rank[V any] struct {
	value V
	times int64
}

// Values says how a ranking stores its values.
type Values[V any] struct {
	Append func([]byte, V) ([]byte, error)
	Decode func([]byte) (V, error)
	// KeepAll keeps the values that are out of the running too, since a retraction can bring them back into it.
	KeepAll bool
}

type ranker[V any] struct {
	Values[V]
	places  int
	order   func(a, b V) int // negative if a is better; 0 only if they are the same
	scratch []byte
}

func (k *ranker[V]) find(r Ranking[V], value V) (int, bool) {
	return slices.BinarySearchFunc(r, value, func(held rank[V], value V) int { return k.order(held.value, value) })
}

func (k *ranker[V]) add(r *Ranking[V], value V, times int64) {
	if !k.KeepAll && len(*r) == k.places {
		last := k.places - 1
		if k.order((*r)[last].value, value) < 0 {
			return
		}
		if _, held := k.find(*r, value); !held {
			*r = (*r)[:last]
		}
	}
	if i, held := k.find(*r, value); held {
		(*r)[i].times += times
	} else {
		*r = slices.Insert(*r, i, rank[V]{value, times})
	}
}

func (k *ranker[V]) retract(r *Ranking[V], value V) error {
	i, held := k.find(*r, value)
	if !held {
		return ErrNotHeld
	}
	if (*r)[i].times--; (*r)[i].times == 0 {
		*r = slices.Delete(*r, i, i+1)
	}
	return nil
}

func (k *ranker[V]) merge(r, later *Ranking[V]) error {
	for _, held := range *later {
		k.add(r, held.value, held.times)
	}
	return nil
}

func (k *ranker[V]) append(dst []byte, r *Ranking[V]) ([]byte, error) {
	for _, held := range *r {
		var err error
		if k.scratch, err = k.Append(k.scratch[:0], held.value); err != nil {
			return nil, err
		}
		dst = flow.AppendBytes(binary.AppendUvarint(dst, uint64(held.times)), k.scratch)
	}
	return dst, nil
}

func (k *ranker[V]) decode(data []byte) (Ranking[V], error) {
	var ranking Ranking[V]
	for r := (flow.Reader{Data: data}); len(r.Data) > 0; {
		times, encoded := int64(r.Uint()), r.Bytes()
		if r.Failed() || times <= 0 {
			return nil, flow.ErrMalformed
		}
		value, err := k.Decode(encoded)
		if err != nil {
			return nil, err
		}
		ranking = append(ranking, rank[V]{value, times})
	}
	// A redeploy may have changed the order, or the fields that break its ties.
	slices.SortStableFunc(ranking, func(a, b rank[V]) int { return k.order(a.value, b.value) })
	return ranking, nil
}

// Extreme finds the least value if sign is 1, and the greatest if it is -1.
func Extreme[T any, V cmp.Ordered](of func(T) V, sign int, values Values[V]) Fold[T, Ranking[V], V] {
	k := &ranker[V]{Values: values, places: 1, order: func(a, b V) int { return sign * cmp.Compare(a, b) }}
	return Fold[T, Ranking[V], V]{
		Add: func(r *Ranking[V], value T) error {
			v := of(value)
			if isNaN(v) {
				return errors.New("its value is NaN, which has no place in an order")
			}
			k.add(r, v, 1)
			return nil
		},
		Retract: func(r *Ranking[V], value T) error { return k.retract(r, of(value)) },
		Result:  func(r *Ranking[V], _ int64) (V, error) { return (*r)[0].value, nil },
		Merge:   k.merge, Append: k.append, Decode: k.decode,
	}
}

func isNaN[V cmp.Ordered](v V) bool { return v != v }

// Top finds the n greatest values. Their encodings break ties, so that the order of arrival does not.
func Top[T any](n int, compare func(a, b T) int, values Values[T]) Fold[T, Ranking[T], []T] {
	var left, right []byte
	k := &ranker[T]{Values: values, places: n, order: func(a, b T) int {
		if order := compare(b, a); order != 0 {
			return order
		}
		// A value that cannot be encoded fails the commit that would store it.
		left, _ = values.Append(left[:0], a)
		right, _ = values.Append(right[:0], b)
		return bytes.Compare(left, right)
	}}
	return Fold[T, Ranking[T], []T]{
		Add: func(r *Ranking[T], value T) error { k.add(r, value, 1); return nil },
		Result: func(r *Ranking[T], held int64) ([]T, error) {
			top := make([]T, 0, min(int64(n), held))
			for _, best := range (*r)[:min(n, len(*r))] {
				for range min(best.times, int64(n-len(top))) {
					top = append(top, best.value)
				}
			}
			return top, nil
		},
		Retract: k.retract, Merge: k.merge, Append: k.append, Decode: k.decode,
	}
}
