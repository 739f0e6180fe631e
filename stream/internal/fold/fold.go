// Package fold has the accumulators of the built-in aggregations. It is not offered to other programs.
package fold

import "github.com/sillage-io/sillage/stream/internal/flow"

// Fold turns values T into a result R through an accumulator A, whose zero value is empty. An empty one is never merged
// or stored. One task uses a Fold.
type Fold[T, A, R any] struct {
	// Add and Retract leave the accumulator as it was if they fail. Retract and Merge may be nil.
	Add, Retract func(*A, T) error
	Merge        func(into, later *A) error
	// Result shares no memory that can change with the accumulator, which holds n values.
	Result func(acc *A, n int64) (R, error)
	// OfNothing says that Result can be asked with n at 0.
	OfNothing bool

	Append func([]byte, *A) ([]byte, error)
	Decode func([]byte) (A, error)
}

// Count needs no accumulator, as a window knows how many values it holds.
func Count[T any]() Fold[T, struct{}, int64] {
	ignore := func(*struct{}, T) error { return nil }
	return Fold[T, struct{}, int64]{
		Add: ignore, Retract: ignore, OfNothing: true,
		Merge:  func(_, _ *struct{}) error { return nil },
		Result: func(_ *struct{}, n int64) (int64, error) { return n, nil },
		Append: func(dst []byte, _ *struct{}) ([]byte, error) { return dst, nil },
		Decode: func(data []byte) (struct{}, error) { return struct{}{}, (&flow.Reader{Data: data}).Close() },
	}
}
