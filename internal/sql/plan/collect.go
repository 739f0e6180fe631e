package plan

import (
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// maxCollected bounds the rows that are kept whole for one session or one key.
const maxCollected = 100_000

// collection is the stored forms of some rows, as strings, in the order that they came.
type collection = value.Row

func collect[R any](name string, result func(collection) (R, error)) stream.Aggregator[value.Row, R] {
	return stream.Custom(stream.Fold[value.Row, collection, R]{
		Name: name,
		Add: func(c *collection, row value.Row) error {
			if len(*c) >= maxCollected {
				return fmt.Errorf("more than %d rows would be kept for one session or key", maxCollected)
			}
			*c = append(*c, value.OfBytes(row.Stored()))
			return nil
		},
		Retract: func(c *collection, row value.Row) error {
			i := slices.Index(*c, value.OfBytes(row.Stored()))
			if i < 0 {
				return fmt.Errorf("it takes back a row that was not kept")
			}
			*c = slices.Delete(*c, i, i+1)
			return nil
		},
		Merge:  func(c, later *collection) error { *c = append(*c, *later...); return nil },
		Result: func(c *collection) (R, error) { return result(*c) },
	})
}

// lastStanding emits each key's last row that has not been retracted.
func lastStanding(changes keyed, name string, window stream.Window) stream.Stream[value.Row] {
	last := collect("last standing", func(c collection) (value.Row, error) { return value.ParseRow(c[len(c)-1].Str()) })
	return stream.Map(stream.Aggregate(changes, name, window, last), func(pane stream.Pane[string, value.Row]) value.Row { return pane.Value })
}
