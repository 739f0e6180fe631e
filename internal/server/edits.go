package server

import (
	"cmp"
	"context"

	"github.com/sillage-io/sillage/internal/cluster/metadata"
)

// editEach makes one metadata change out of the edits that succeed, and
// returns the outcome of each. edit may run more than once for an item.
func (s *Server) editEach(ctx context.Context, timeoutMillis int32, validateOnly bool, count int, edit func(*metadata.Draft, int) error) []error {
	ctx, cancel := withRequestTimeout(ctx, timeoutMillis)
	defer cancel()
	run := s.member.Update
	if validateOnly {
		run = s.member.Preview
	}
	outcomes := make([]error, count)
	err := run(ctx, func(draft *metadata.Draft) error {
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
