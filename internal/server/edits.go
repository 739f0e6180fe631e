package server

import (
	"cmp"
	"context"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
)

// edit makes one metadata change, or only tries it. edit may run more than once.
func (s *Server) edit(ctx context.Context, timeoutMillis int32, validateOnly bool, edit func(*metadata.Draft) error) error {
	ctx, cancel := withRequestTimeout(ctx, timeoutMillis)
	defer cancel()
	if validateOnly {
		return s.member.Preview(ctx, edit)
	}
	return s.member.Update(ctx, edit)
}

// editEach makes one metadata change out of the edits that succeed, and
// returns the outcome of each. edit may run more than once for an item.
func (s *Server) editEach(ctx context.Context, timeoutMillis int32, validateOnly bool, count int, edit func(*metadata.Draft, int) error) []error {
	outcomes := make([]error, count)
	err := s.edit(ctx, timeoutMillis, validateOnly, func(draft *metadata.Draft) error {
		for i := range outcomes {
			outcomes[i] = edit(draft, i)
		}
		return nil
	})
	for i := range outcomes {
		outcomes[i] = cmp.Or(outcomes[i], err)
	}
	return outcomes
}

// distinct returns the first item with each key, and which keys came more than once.
func distinct[Item any, Key comparable](items []Item, key func(Item) Key) (firsts []Item, repeated map[Key]bool) {
	repeated = make(map[Key]bool, len(items))
	for _, item := range items {
		_, seen := repeated[key(item)]
		repeated[key(item)] = seen
		if !seen {
			firsts = append(firsts, item)
		}
	}
	return firsts, repeated
}
