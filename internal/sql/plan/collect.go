package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sillage-io/sillage/internal/sql/value"
	"github.com/sillage-io/sillage/stream"
)

// maxKeptBytes bounds the state of one group. That of a job must fit in one record of its changelog.
func (p *planner) maxKeptBytes() int {
	if p.Bounded {
		return 256 << 20
	}
	return 6 << 20
}

// collection is the stored forms of some rows, in the order that they came. Its first value is a count of their bytes.
type collection = value.Row

const storedRowOverheadBytes = 4

// collect keeps whole rows. If they take too many bytes it drops them, and has no result.
func collect(p *planner, name string, result func(stored value.Row) (value.Row, error)) stream.Aggregator[value.Row, value.Row] {
	limit := int64(p.maxKeptBytes())
	grow := func(c *collection, bytes int64, stored ...value.Value) {
		if *c == nil {
			*c = collection{value.OfInt(0)}
		}
		if *c = append(*c, stored...); (*c)[0].Int()+bytes > limit {
			*c = collection{(*c)[0]}
		}
		(*c)[0] = value.OfInt((*c)[0].Int() + bytes)
	}
	size := func(stored value.Value) int64 { return int64(len(stored.Str()) + storedRowOverheadBytes) }
	return stream.Custom(stream.Fold[value.Row, collection, value.Row]{
		Name: name,
		Add: func(c *collection, row value.Row) error {
			stored := value.OfBytes(row.Stored())
			grow(c, size(stored), stored)
			return nil
		},
		Retract: func(c *collection, row value.Row) error {
			stored := value.OfBytes(row.Stored())
			if i := slices.Index(*c, stored); i >= 0 {
				*c = slices.Delete(*c, i, i+1)
				grow(c, -size(stored))
			} else if (*c)[0].Int() <= limit {
				return errors.New("it takes back a row that was not kept")
			}
			return nil
		},
		Merge: func(c, later *collection) error {
			grow(c, (*later)[0].Int(), (*later)[1:]...)
			return nil
		},
		Result: func(c *collection) (value.Row, error) {
			if (*c)[0].Int() > limit {
				return nil, fmt.Errorf("more than %d MiB of rows would be kept for one session or key", limit>>20)
			}
			return result((*c)[1:])
		},
	})
}

// lastStanding emits each key's last row that has not been retracted.
func (p *planner) lastStanding(changes keyed, name string, window stream.Window) stream.Stream[value.Row] {
	last := collect(p, "last standing", func(stored value.Row) (value.Row, error) { return value.ParseRow(stored[len(stored)-1].Str()) })
	return stream.Map(stream.Aggregate(changes, name, window, last), func(pane stream.Pane[string, value.Row]) value.Row { return pane.Value })
}
